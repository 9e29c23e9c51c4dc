//! Splits columns into *leaves*, which are buffered and encoded independently.
//!
//! A leaf is one non-struct field, wrapped in the structs that enclose it. A list is one leaf,
//! whatever it holds. In 2.0, where structs have columns of their own, a leaf is a whole top-level
//! column.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, cast::AsArray};
use arrow_schema::DataType;
use lance_core::datatypes as lance;
use lance_file::version::ConcreteFileVersion;

use lancewright_encoding::{Compression, Options, can_encode_runs};

use super::{
    budget::{MemoryPool, MemoryReservation},
    format::Format,
};
use crate::{
    Column, Result,
    arrays::{self, Runs, fixed_width, memory_size, without_runs},
    schema::is_stored_whole,
};

/// The bytes that are counted for each buffered array in addition to its values. This bounds the
/// memory of many tiny batches.
const ARRAY_OVERHEAD: usize = 256;

/// The fewest rows of an array for which runs save more memory than their own overhead.
const MIN_ROWS_FOR_RUNS: usize = 64;

/// The size at which a mostly null leaf is encoded. Hundreds of them would otherwise all wait for
/// the end of the file, when no rows come in meanwhile.
const SPARSE_PAGE_BYTES: usize = 64 << 10;

/// The size from which one array of vectors is a page. Vectors are written as they are, so joining
/// arrays would cost more than all the rest of their encoding.
const UNCOPIED_PAGE_BYTES: usize = 1 << 20;

/// The field and Arrow type of one leaf.
pub struct LeafSchema {
    /// The top-level field, with each enclosing struct pruned to the one child that leads to the
    /// leaf.
    pub stored: lance::Field,
    pub column: Column,
    /// The field names from the top-level field down to the leaf.
    pub path: Vec<String>,
    /// The options for our own encoder. `None` if the Lance crates must encode the leaf.
    pub options: Option<Options>,
    /// Whether a page can be encoded from runs, without a slot for each null.
    pub takes_runs: bool,
}

impl LeafSchema {
    pub fn all_in(schema: &lance::Schema, format: Format) -> Vec<Self> {
        let leaves = schema.fields.iter().flat_map(|field| prune(field, format.version));
        leaves.map(|(path, stored)| Self::new(path, stored, format)).collect()
    }

    /// The bytes that a null row takes before its page is encoded.
    pub fn null_bytes(&self) -> usize {
        if self.takes_runs { 0 } else { fixed_width(self.column.data_type()) }
    }

    fn new(path: Vec<String>, stored: lance::Field, format: Format) -> Self {
        let column = Column::of(&stored);
        let options = format.encoder_options();
        let options = options.filter(|_| !has_dictionary(&stored) && !is_packed(&stored));
        let leaf = (1..path.len()).fold(&column, |parent, _| &parent.children[0]);
        let takes_runs = options.is_some_and(|options| can_encode_runs(leaf.data_type(), options));
        Self { stored, column, path, options, takes_runs }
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

    /// Whether the buffered values fill a page, which for most leaves has `page_bytes`.
    pub fn is_full(&self, page_bytes: usize) -> bool {
        let is_runs = |array: &ArrayRef| matches!(array.data_type(), DataType::RunEndEncoded(..));
        let (bytes, overhead) = (self.reservation.bytes(), self.buffered.len() * ARRAY_OVERHEAD);
        bytes >= page_bytes
            || (bytes >= UNCOPIED_PAGE_BYTES
                && matches!(&self.buffered[..], [only] if only.as_fixed_size_list_opt().is_some()))
            || (self.leaf_schema.options.is_some_and(|it| it.compression == Compression::Fast)
                && bytes >= SPARSE_PAGE_BYTES + overhead
                && self.buffered.iter().all(is_runs))
    }

    pub fn push(&mut self, mut array: ArrayRef) -> Result<()> {
        if self.leaf_schema.takes_runs
            && array.len() >= MIN_ROWS_FOR_RUNS
            && !matches!(array.data_type(), DataType::RunEndEncoded(..))
            && let Some(runs) = Runs::of_mostly_null(&array)?
        {
            array = runs.into_array()?;
        }
        let bytes = memory_size(&array).max(array.len() * self.leaf_schema.null_bytes());
        self.reservation.add(bytes + ARRAY_OVERHEAD);
        self.buffered.push(array);
        Ok(())
    }
}

/// Splits `columns`, which hold `fields`, into one array for each leaf, in the order of
/// [`LeafSchema::all_in`]. A leaf that is run-end encoded at any depth becomes so as a whole.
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
        let runs = Runs::of(array);
        let parent = runs.as_ref().map_or(array, |runs| &runs.values).as_struct();
        for (name, inner) in split(&field.children, parent.columns(), version)? {
            let mut leaf = match Runs::of(&inner) {
                Some(inner) => inner.inside_struct(name, parent.nulls())?.into_array()?,
                None => {
                    let nulls = parent.nulls().cloned();
                    Arc::new(arrays::struct_of(vec![(name, inner)], nulls, parent.len())?)
                }
            };
            if let Some(Runs { ends, .. }) = &runs {
                leaf = Runs { ends: ends.clone(), values: without_runs(&leaf)? }.into_array()?;
            }
            leaves.push((field.name.clone(), leaf));
        }
    }
    Ok(leaves)
}

pub fn has_dictionary(field: &lance::Field) -> bool {
    match field.children.is_empty() {
        true => matches!(field.data_type(), DataType::Dictionary(..)),
        false => field.children.iter().any(has_dictionary),
    }
}

fn is_packed(field: &lance::Field) -> bool {
    field.is_packed_struct() || field.children.iter().any(is_packed)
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
    let mut childless = field.clone();
    childless.children = Vec::new();
    let inner = field.children.iter().flat_map(|child| prune(child, version));
    inner
        .map(|(mut path, child)| {
            path.insert(0, field.name.clone());
            (path, lance::Field { children: vec![child], ..childless.clone() })
        })
        .collect()
}
