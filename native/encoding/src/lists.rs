//! The levels of a leaf inside lists. A repetition level says which lists an entry begins, and a
//! definition level what is null or empty there. An entry for a null or empty list has no value.

use std::{cell::Cell, ops::Range, sync::Arc};

use lance_encoding::{
    format::pb21::RepDefLayer,
    repdef::{DefinitionInterpretation as Meaning, SerializedRepDefs},
};

pub struct Lists {
    pub repetitions: Arc<[u16]>,
    pub definitions: Option<Arc<[u16]>>,
    /// Innermost first, as `RepDefLayer` numbers.
    pub layers: Vec<i32>,
    /// The repetition level that begins a row.
    pub depth: u16,
    pub max_definition: u16,
    /// Entries up to this definition level have a value, be it null.
    max_with_value: u16,
    /// Set once a chunk has more entries than its header can count. The page is then of no use.
    pub has_overflowed: Cell<bool>,
}

impl Lists {
    pub fn of(levels: SerializedRepDefs) -> Option<Self> {
        let meanings = &levels.def_meaning;
        let layers = meanings.iter().map(|meaning| match meaning {
            Meaning::AllValidItem => RepDefLayer::RepdefAllValidItem,
            Meaning::NullableItem => RepDefLayer::RepdefNullableItem,
            Meaning::AllValidList => RepDefLayer::RepdefAllValidList,
            Meaning::NullableList => RepDefLayer::RepdefNullableList,
            Meaning::EmptyableList => RepDefLayer::RepdefEmptyableList,
            Meaning::NullableAndEmptyableList => RepDefLayer::RepdefNullAndEmptyList,
        });
        Some(Self {
            layers: layers.map(i32::from).collect(),
            depth: meanings.iter().filter(|meaning| meaning.is_list()).count() as u16,
            max_definition: meanings.iter().map(Meaning::num_def_levels).sum(),
            max_with_value: levels.max_visible_level?,
            repetitions: levels.repetition_levels?,
            definitions: levels.definition_levels,
            has_overflowed: Cell::new(false),
        })
    }

    /// The entries from `start` up to and including that of so many values.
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

    /// A chunk's place in the index that finds rows: those that end in it, and the entries after them.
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
