//! Notices list columns that look like embeddings, which Lance can search only as vectors.

use std::collections::BTreeMap;

use arrow_array::{Array, cast::AsArray};
use lancewright_file::arrays::Batch;

use crate::{errors::excerpt, types::Field};

/// Shorter lists of floats are more often coordinates.
const MIN_SIZE: usize = 4;

/// For each column of float lists: the length of all its lists so far, or `None` if they differ.
#[derive(Default)]
pub struct ListLengths(BTreeMap<String, Option<usize>>);

impl ListLengths {
    pub fn observe(&mut self, batch: &Batch) {
        for (name, column) in batch.column_names().into_iter().zip(batch.columns()) {
            let lists = column.as_list_opt::<i32>();
            let Some(lists) = lists.filter(|lists| lists.value_type().is_floating()) else {
                continue;
            };
            let mut lengths = (0..lists.len())
                .filter(|&row| lists.is_valid(row))
                .map(|row| lists.value_length(row) as usize);
            let Some(first) = lengths.next() else { continue };
            let known = self.0.entry(name.into()).or_insert(Some(first));
            *known = known.filter(|&known| known == first && lengths.all(|next| next == first));
        }
    }

    /// A note for each such column whose type is not among the `declared`.
    pub fn notes(&self, declared: &[Field]) -> impl Iterator<Item = String> {
        self.0.iter().filter_map(|(name, length)| {
            let is_free = declared.iter().all(|field| field.name != *name);
            let size = length.filter(|&size| size >= MIN_SIZE && is_free)?;
            Some(format!(
                "Column {} holds lists of {size} floats. A vector search needs it to have the type vector({size}).",
                excerpt(name)
            ))
        })
    }
}
