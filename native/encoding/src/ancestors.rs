//! The lists and structs around a leaf, from which its repetition and definition levels are made.

use arrow_buffer::{NullBuffer, OffsetBuffer};
use lance_encoding::repdef::RepDefBuilder;

/// The layers around a leaf, added from the outermost in.
///
/// Unlike a plain `RepDefBuilder`, it can give a null level to a struct that has no nulls. The
/// builder drops a struct's bitmap if all bits are set, but when it concatenates batches it keeps a
/// bitmap for every layer in which any batch has one. So the rows are preceded by an empty batch
/// that has the bitmap.
#[derive(Clone, Default)]
pub struct Ancestors {
    rows: RepDefBuilder,
    /// The same layers, without rows.
    empty: RepDefBuilder,
    has_unused_null_level: bool,
}

impl Ancestors {
    /// Adds a list. It gets a null level if `nulls` is given, even if no list is null.
    pub fn add_list(&mut self, offsets: OffsetBuffer<i32>, nulls: Option<NullBuffer>) {
        self.rows.add_offsets(offsets, nulls);
        self.empty.add_offsets(OffsetBuffer::<i32>::new_empty(), None);
    }

    /// Adds a struct, or the leaf itself. It gets a null level only if it has nulls.
    pub fn add_validity(&mut self, nulls: Option<NullBuffer>, rows: usize) {
        match nulls {
            Some(nulls) => self.rows.add_validity_bitmap(nulls),
            None => self.rows.add_no_null(rows),
        }
        self.empty.add_no_null(0);
    }

    /// Adds a struct that has no nulls, and gives it a null level all the same.
    pub fn add_unused_null_level(&mut self, rows: usize) {
        self.rows.add_no_null(rows);
        // Only `add_fsl` keeps a bitmap without nulls. A concatenated layer takes its kind from the
        // last batch, so the result is a struct's layer.
        self.empty.add_fsl(Some(NullBuffer::new_valid(0)), 1, 0);
        self.has_unused_null_level = true;
    }

    /// The levels of the empty batch, if one is needed, and of the rows. They must be encoded in
    /// this order, in one page.
    pub fn into_batches(self) -> (Option<RepDefBuilder>, RepDefBuilder) {
        (self.has_unused_null_level.then_some(self.empty), self.rows)
    }
}

#[cfg(test)]
mod tests {
    use lance_encoding::repdef::DefinitionInterpretation::{
        AllValidItem, AllValidList, NullableItem,
    };

    use super::*;

    #[test]
    fn a_struct_without_nulls_gets_a_null_level_that_no_row_has() {
        let mut ancestors = Ancestors::default();
        ancestors.add_unused_null_level(2);
        ancestors.add_list(OffsetBuffer::from_lengths([1, 2]), None);
        ancestors.add_validity(None, 3);
        let (empty, rows) = ancestors.into_batches();
        let levels = RepDefBuilder::serialize(empty.into_iter().chain([rows]).collect());
        assert_eq!(levels.def_meaning, [AllValidItem, AllValidList, NullableItem]);
        assert_eq!(levels.repetition_levels.as_deref(), Some(&[1, 1, 0][..]));
        assert_eq!(levels.definition_levels.as_deref(), Some(&[0, 0, 0][..]));
    }
}
