//! A strand is the part of a column that is paged and encoded on its own: one field of a struct,
//! with the structs around it. In 2.0, where structs have columns too, it is a whole column.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, cast::AsArray};
use lance_core::datatypes as lance;
use lance_file::version::ConcreteFileVersion;

use super::budget::{Gauge, Held};
use crate::{
    Column, Result,
    arrays::{self, fixed_width, weight},
    schema::is_stored_whole,
};

/// What holding an array costs beyond its values. It keeps a flood of tiny batches bounded.
const ARRAY_OVERHEAD: usize = 256;

/// What a strand holds.
pub struct Shape {
    /// The top-level field, with each struct on the way cut down to one child.
    pub stored: lance::Field,
    pub column: Column,
    /// The names from the top-level field down.
    pub path: Vec<String>,
}

impl Shape {
    pub fn all_in(schema: &lance::Schema, version: ConcreteFileVersion) -> Vec<Self> {
        let strands = schema.fields.iter().flat_map(|field| prune(field, version));
        strands.map(|(path, stored)| Self { column: Column::of(&stored), stored, path }).collect()
    }
}

/// Values that wait for their page to fill.
pub struct Strand {
    pub shape: Arc<Shape>,
    /// Of the strand's type, or of one that the schema had before it grew.
    pub gathered: Vec<ArrayRef>,
    pub held: Held,
    /// The open file's rows that have left for pages.
    pub paged_rows: u64,
    /// Names the strand to the open file, whatever columns are added before it.
    pub key: usize,
}

impl Strand {
    pub fn new(shape: Arc<Shape>, key: usize, gauge: &Arc<Gauge>) -> Self {
        Self { shape, gathered: Vec::new(), held: gauge.hold(0), paged_rows: 0, key }
    }

    pub fn gather(&mut self, array: ArrayRef) {
        self.held.add(self.weight_of(&array) + ARRAY_OVERHEAD);
        self.gathered.push(array);
    }

    /// What `array` weighs once it has the strand's type.
    pub fn weight_of(&self, array: &dyn Array) -> usize {
        weight(array).max(array.len() * fixed_width(self.shape.column.data_type()))
    }
}

/// Splits the `columns` of `fields` into arrays in the order of [`Shape::all_in`].
pub fn split(
    fields: &[lance::Field],
    columns: &[ArrayRef],
    version: ConcreteFileVersion,
) -> Result<Vec<(String, ArrayRef)>> {
    let mut strands = Vec::with_capacity(fields.len());
    for (field, array) in fields.iter().zip(columns) {
        if !is_split(field, version) {
            strands.push((field.name.clone(), array.clone()));
            continue;
        }
        for inner in split(&field.children, array.as_struct().columns(), version)? {
            let wrapped = arrays::struct_of(vec![inner], array.nulls().cloned(), array.len())?;
            strands.push((field.name.clone(), Arc::new(wrapped) as ArrayRef));
        }
    }
    Ok(strands)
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
