//! The repetition and definition levels of a leaf inside lists.
//!
//! An *entry* is one pair of levels. There is an entry for each item, and one without a value for
//! each null or empty list.

use std::{cell::Cell, ops::Range, sync::Arc};

use lance_encoding::{
    format::pb21::RepDefLayer,
    repdef::{DefinitionInterpretation as Interpretation, SerializedRepDefs},
};

pub struct ListLevels {
    pub repetitions: Arc<[u16]>,
    pub definitions: Option<Arc<[u16]>>,
    /// The `RepDefLayer` of each layer, innermost first.
    pub layers: Vec<i32>,
    /// The repetition level that begins a row.
    pub depth: u16,
    pub max_definition: u16,
    /// The highest definition level at which an entry has a slot in the values, even if that is
    /// null.
    max_with_value: u16,
    /// Set when a chunk has more entries than its header can count. The page must then be
    /// discarded.
    pub has_overflowed: Cell<bool>,
}

impl ListLevels {
    pub fn of(levels: SerializedRepDefs) -> Option<Self> {
        let interpretations = &levels.def_meaning;
        let layers = interpretations.iter().map(|interpretation| match interpretation {
            Interpretation::AllValidItem => RepDefLayer::RepdefAllValidItem,
            Interpretation::NullableItem => RepDefLayer::RepdefNullableItem,
            Interpretation::AllValidList => RepDefLayer::RepdefAllValidList,
            Interpretation::NullableList => RepDefLayer::RepdefNullableList,
            Interpretation::EmptyableList => RepDefLayer::RepdefEmptyableList,
            Interpretation::NullableAndEmptyableList => RepDefLayer::RepdefNullAndEmptyList,
        });
        Some(Self {
            layers: layers.map(i32::from).collect(),
            depth: interpretations.iter().filter(|interpretation| interpretation.is_list()).count()
                as u16,
            max_definition: interpretations.iter().map(Interpretation::num_def_levels).sum(),
            max_with_value: levels.max_visible_level?,
            repetitions: levels.repetition_levels?,
            definitions: levels.definition_levels,
            has_overflowed: Cell::new(false),
        })
    }

    /// The range of entries that begins at `start` and covers the next `values` values.
    pub fn entries_of(&self, start: usize, mut values: usize) -> Range<usize> {
        let Some(definitions) = &self.definitions else { return start..start + values };
        let mut end = start;
        while values > 0 {
            let next = &definitions[end..end + values];
            end += values;
            values = next.iter().filter(|&&level| level > self.max_with_value).count();
        }
        start..end
    }

    /// A chunk's pair in the repetition index: the number of rows that end in the chunk, and the
    /// number of entries after the last of those.
    pub fn index_of(&self, Range { start, end }: Range<usize>) -> [u64; 2] {
        let own = &self.repetitions[start..end];
        let begins_row = |&level: &u16| level == self.depth;
        let ended = own[1..].iter().filter(|level| begins_row(level)).count() as u64;
        match self.repetitions.get(end).is_none_or(begins_row) {
            true => [ended + 1, 0],
            false => [ended, (own.len() - own.iter().rposition(begins_row).unwrap_or(0)) as u64],
        }
    }
}
