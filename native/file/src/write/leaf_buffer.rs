//! Splits columns into *leaves*, which are buffered and encoded independently.
//!
//! A leaf is one non-struct field, wrapped in the structs that enclose it. A list is one leaf,
//! whatever it holds. In 2.0, where structs have columns of their own, a leaf is a whole top-level
//! column.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, cast::AsArray};
use lance_core::datatypes as lance;
use lance_file::version::ConcreteFileVersion;

use super::budget::{MemoryPool, MemoryReservation};
use crate::{
    Column, Result,
    arrays::{self, fixed_width, memory_size},
    schema::is_stored_whole,
};

/// The bytes that are counted for each buffered array in addition to its values. This bounds the
/// memory of many tiny batches.
const ARRAY_OVERHEAD: usize = 256;

/// The field and Arrow type of one leaf.
pub struct LeafSchema {
    /// The top-level field, with each enclosing struct pruned to the one child that leads to the
    /// leaf.
    pub stored: lance::Field,
    pub column: Column,
    /// The field names from the top-level field down to the leaf.
    pub path: Vec<String>,
}

impl LeafSchema {
    pub fn all_in(schema: &lance::Schema, version: ConcreteFileVersion) -> Vec<Self> {
        let leaves = schema.fields.iter().flat_map(|field| prune(field, version));
        leaves.map(|(path, stored)| Self { column: Column::of(&stored), stored, path }).collect()
    }
}

/// The values of one leaf that wait for their page to fill.
pub struct LeafBuffer {
    pub leaf_schema: Arc<LeafSchema>,
    /// The buffered arrays. Those from before a schema change still have the earlier type.
    pub buffered: Vec<ArrayRef>,
    pub reservation: MemoryReservation,
    /// The number of the open file's rows that have already been flushed to pages.
    pub flushed_rows: u64,
    /// Identifies the leaf within the open file. Unlike its index, it stays the same when columns
    /// are added.
    pub id: usize,
}

impl LeafBuffer {
    pub fn new(leaf_schema: Arc<LeafSchema>, id: usize, pool: &Arc<MemoryPool>) -> Self {
        Self {
            leaf_schema,
            buffered: Vec::new(),
            reservation: pool.reserve(0),
            flushed_rows: 0,
            id,
        }
    }

    pub fn push(&mut self, array: ArrayRef) {
        self.reservation.add(self.memory_size_of(&array) + ARRAY_OVERHEAD);
        self.buffered.push(array);
    }

    /// The bytes that `array` takes once it is converted to the leaf's type.
    pub fn memory_size_of(&self, array: &dyn Array) -> usize {
        memory_size(array).max(array.len() * fixed_width(self.leaf_schema.column.data_type()))
    }
}

/// Splits `columns`, which hold `fields`, into one array for each leaf, in the order of
/// [`LeafSchema::all_in`].
pub fn split(
    fields: &[lance::Field],
    columns: &[ArrayRef],
    version: ConcreteFileVersion,
) -> Result<Vec<(String, ArrayRef)>> {
    let mut leaves = Vec::with_capacity(fields.len());
    for (field, array) in fields.iter().zip(columns) {
        if !is_split(field, version) {
            leaves.push((field.name.clone(), array.clone()));
            continue;
        }
        for inner in split(&field.children, array.as_struct().columns(), version)? {
            let wrapped = arrays::struct_of(vec![inner], array.nulls().cloned(), array.len())?;
            leaves.push((field.name.clone(), Arc::new(wrapped) as ArrayRef));
        }
    }
    Ok(leaves)
}

fn is_split(field: &lance::Field, version: ConcreteFileVersion) -> bool {
    version != ConcreteFileVersion::V2_0
        && field.logical_type.is_struct()
        && !is_stored_whole(field)
}

fn prune(field: &lance::Field, version: ConcreteFileVersion) -> Vec<(Vec<String>, lance::Field)> {
    if !is_split(field, version) {
        return vec![(vec![field.name.clone()], field.clone())];
    }
    let childless = lance::Field { children: Vec::new(), ..field.clone() };
    let inner = field.children.iter().flat_map(|child| prune(child, version));
    inner
        .map(|(mut path, child)| {
            path.insert(0, field.name.clone());
            (path, lance::Field { children: vec![child], ..childless.clone() })
        })
        .collect()
}
