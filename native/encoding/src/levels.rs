//! Definition levels: which rows of a leaf are null, and at which depth.

use std::ops::Range;

use arrow_array::{Array, cast::AsArray};
use arrow_buffer::NullBuffer;
use lance_encoding::format::pb21::{CompressiveEncoding, RepDefLayer};

use crate::{
    bitpack::{self, BLOCK},
    list_levels::ListLevels,
    proto,
    run_lengths::{push_run, runs_in},
};

/// The definition levels of one page of a leaf column.
///
/// Level 0 means a value. The leaf and each struct around it is a *layer*. Each layer that has
/// nulls in this page takes the next level, from the leaf outwards, and a null row has the level of
/// its outermost null.
pub struct Levels {
    pub rows: usize,
    /// The `RepDefLayer` of each layer, innermost first.
    pub layers: Vec<i32>,
    /// The rows that are null at any depth.
    pub nulls: Option<NullBuffer>,
    /// The validity of the layers that have nulls, innermost first.
    masks: Vec<NullBuffer>,
    /// Set if the leaf is inside lists. The page then stores these levels, which include the leaf's
    /// nulls.
    pub lists: Option<ListLevels>,
    /// Set if the page was given as runs. The masks then have a bit for each run, and `nulls` is
    /// unset.
    runs: Option<LevelRuns>,
}

/// Definition levels as runs of equal levels.
struct LevelRuns {
    ends: Vec<u32>,
    levels: Vec<u16>,
    /// Whether storing the runs takes fewer bytes than bit-packing.
    are_stored: bool,
}

impl Levels {
    /// Descends through single-field structs to the leaf array. Returns the leaf and its levels.
    pub fn of(column: &dyn Array) -> (&dyn Array, Self) {
        let mut leaf = column;
        let mut validity = vec![leaf.logical_nulls()];
        while let Some([only]) = leaf.as_struct_opt().map(|parent| parent.columns()) {
            leaf = only.as_ref();
            validity.push(leaf.logical_nulls());
        }
        let mut levels = Self {
            rows: column.len(),
            layers: vec![],
            nulls: None,
            masks: vec![],
            lists: None,
            runs: None,
        };
        for mask in validity.into_iter().rev() {
            let mask = mask.filter(|mask| mask.null_count() > 0);
            levels.layers.push(match mask {
                Some(_) => RepDefLayer::RepdefNullableItem.into(),
                None => RepDefLayer::RepdefAllValidItem.into(),
            });
            levels.nulls = NullBuffer::union(levels.nulls.as_ref(), mask.as_ref());
            levels.masks.extend(mask);
        }
        (leaf, levels)
    }

    /// The levels of a top-level column without nulls.
    pub fn all_valid(rows: usize) -> Self {
        let layers = vec![RepDefLayer::RepdefAllValidItem.into()];
        Self { rows, layers, nulls: None, masks: vec![], lists: None, runs: None }
    }

    /// The levels of a page in which each of these rows is repeated up to its entry of `ends`.
    pub fn repeated(&self, ends: &[u32]) -> Self {
        let mut each = vec![0; self.rows];
        self.fill(0, &mut each);
        let changes = (0..each.len()).filter(|&run| each.get(run + 1) != Some(&each[run]));
        let (ends, levels): (Vec<_>, Vec<_>) = changes.map(|run| (ends[run], each[run])).unzip();
        let rows = ends.last().map_or(0, |&end| end as usize);
        let are_stored = (ends.len() + rows / 255) * 3 < rows * self.width() / 8;
        let (layers, masks) = (self.layers.clone(), self.masks.clone());
        let runs = Some(LevelRuns { ends, levels, are_stored });
        Self { rows, layers, nulls: None, masks, lists: None, runs }
    }

    /// How [`Self::pack`] stores the levels. `None` if the page needs none.
    pub fn encoding(&self) -> Option<CompressiveEncoding> {
        match &self.runs {
            _ if self.width() == 0 => None,
            Some(runs) if runs.are_stored => Some(proto::run_lengths(16)),
            _ => Some(proto::packed_levels(self.width())),
        }
    }

    /// Whether this is a top-level column in which every row is null.
    pub fn is_null_column(&self) -> bool {
        self.layers.len() == 1 && self.nulls.as_ref().is_some_and(|n| n.null_count() == self.rows)
    }

    /// The bits that one level takes; 0 if the page needs no levels.
    pub fn width(&self) -> usize {
        width_of(self.masks.len())
    }

    /// Calls `visit` with each run of rows that are null at any depth.
    pub fn for_each_null_run(&self, visit: impl FnMut(Range<usize>)) {
        if let Some(nulls) = &self.nulls {
            (!nulls.inner()).set_slices().map(|(start, end)| start..end).for_each(visit);
        }
    }

    /// Fills `out` with the definition levels of the rows from `start` on.
    pub fn fill(&self, start: usize, out: &mut [u16]) {
        if let Some(LevelRuns { ends, levels, .. }) = &self.runs {
            // Most runs that have a value are one row long, and most other runs are of one level.
            let (mut at, common) = (0, self.masks.len().min(1) as u16);
            out.fill(common);
            for (run, length) in runs_in(ends, start..start + out.len()) {
                match (levels[run], length) {
                    (level, _) if level == common => {}
                    (level, 1) => out[at] = level,
                    (level, _) => out[at..at + length].fill(level),
                }
                at += length;
            }
            return;
        }
        out.fill(0);
        for (level, mask) in (1..).zip(&self.masks) {
            let words = mask.inner().slice(start, out.len());
            for (rows, valid) in out.chunks_mut(64).zip(words.bit_chunks().iter_padded()) {
                let mut nulls = !valid & (u64::MAX >> (64 - rows.len()));
                while nulls != 0 {
                    rows[nulls.trailing_zeros() as usize] = level;
                    nulls &= nulls - 1;
                }
            }
        }
    }

    /// Appends the stored levels of `rows`.
    pub fn pack(&self, rows: Range<usize>, out: &mut Vec<u8>) {
        if let Some(LevelRuns { ends, levels, are_stored: true }) = &self.runs {
            let (mut heads, mut lengths) = (Vec::new(), Vec::new());
            for (run, length) in runs_in(ends, rows) {
                push_run(levels[run], length, &mut heads, &mut lengths);
            }
            out.extend((size_of_val(&heads[..]) as u64).to_le_bytes());
            out.extend_from_slice(bytemuck::cast_slice(&heads));
            out.extend_from_slice(&lengths);
            return;
        }
        let mut block = [0; BLOCK];
        for start in rows.clone().step_by(BLOCK) {
            let block = &mut block[..BLOCK.min(rows.end - start)];
            self.fill(start, block);
            pack(block, self.width(), out);
        }
    }
}

/// The bits needed for levels up to `max_level`.
pub fn width_of(max_level: usize) -> usize {
    (usize::BITS - max_level.leading_zeros()) as usize
}

/// Appends `levels`, bit-packed.
pub fn pack(levels: &[u16], width: usize, out: &mut Vec<u8>) {
    let mut packed = Vec::new();
    for block in levels.chunks(BLOCK) {
        // A short last block may be stored unpacked. Readers tell which it is by its length, and
        // take it as unpacked if both lengths are equal.
        if block.len() <= BLOCK * width / 16 {
            packed.extend_from_slice(block);
        } else {
            bitpack::pack(block, width, &mut packed);
        }
    }
    out.extend_from_slice(bytemuck::cast_slice(&packed));
}
