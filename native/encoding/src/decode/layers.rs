//! Turns repetition and definition levels back into the validity and offsets of a leaf and of the
//! structs and lists around it.

use std::ops::Range;

use arrow_buffer::{BooleanBuffer, NullBuffer, NullBufferBuilder, OffsetBuffer};
use lance_encoding::format::pb21::{CompressiveEncoding, RepDefLayer};

use super::{read_le, words::push_run};
use crate::{
    bitpack::{self, BLOCK},
    proto,
};

/// The validity of a struct, a list or the leaf, and the offsets of a list. Offsets start at 0.
pub struct Layer {
    pub nulls: Option<NullBuffer>,
    pub offsets: Option<OffsetBuffer<i32>>,
}

/// How a page stores one kind of levels.
#[derive(Clone, Copy)]
pub enum LevelEncoding {
    Bitpacked(usize),
    Rle,
}

/// What the levels of one page mean for one layer.
#[derive(Clone, Copy)]
pub struct LayerLevels {
    pub is_list: bool,
    /// The highest definition level of the layers inside this one.
    inside: u16,
    /// The level of a list that is empty but not null. It is 0 if there is none.
    empty: u16,
    /// The highest definition level at which an entry has a slot in this layer. Higher ones belong
    /// to an enclosing list that is null or empty.
    visible: u16,
    /// The least repetition level at which an entry starts a slot in this layer.
    pub starts_slot: u16,
    may_be_null: bool,
}

/// Collects one layer, chunk by chunk.
pub struct LayerBuilder {
    nulls: NullBufferBuilder,
    /// For a list: where each slot's items start.
    starts: Option<Vec<i32>>,
    items: i32,
    /// The validity of the current chunk's slots, a byte each.
    scratch: Vec<u8>,
}

impl LevelEncoding {
    pub fn of(encoding: &CompressiveEncoding) -> Option<Self> {
        let width = (1..=8).find(|&width| *encoding == proto::packed_levels(width));
        width.map(Self::Bitpacked).or((*encoding == proto::run_lengths(16)).then_some(Self::Rle))
    }

    /// Decodes `count` levels, replacing the contents of `levels`.
    pub fn decode(self, stored: &[u8], count: usize, levels: &mut Vec<u16>) {
        let words = |bytes| <[u8]>::as_chunks(bytes).0.iter().map(|&two| u16::from_le_bytes(two));
        match self {
            Self::Rle => {
                let (heads, lengths) = stored[8..].split_at(read_le(&stored[..8]));
                levels.clear();
                for (level, &length) in words(heads).zip(lengths) {
                    push_run(level, length, levels);
                }
            }
            Self::Bitpacked(width) => {
                levels.resize(count.next_multiple_of(BLOCK), 0);
                let mut rest = stored;
                for (block, start) in levels.chunks_mut(BLOCK).zip((0..).step_by(BLOCK)) {
                    // A short last block may be stored unpacked, which only its length shows.
                    if count - start < BLOCK && rest.len() == (count - start) * 2 {
                        block.iter_mut().zip(words(rest)).for_each(|(level, word)| *level = word);
                    } else {
                        bitpack::unpack(rest, width, block);
                        rest = &rest[BLOCK * width / 8..];
                    }
                }
                levels.truncate(count);
            }
        }
        assert_eq!(levels.len(), count, "a chunk holds a level for each entry");
    }
}

impl LayerLevels {
    /// Interprets a page's `RepDefLayer`s. Both they and the result go from the leaf outwards.
    pub fn all_of(layers: &[i32]) -> Option<Vec<Self>> {
        use RepDefLayer::*;
        let (mut all, mut inside, mut starts_slot) = (Vec::<Self>::new(), 0, 0);
        for &layer in layers {
            let (is_list, may_be_null, may_be_empty) = match RepDefLayer::try_from(layer).ok()? {
                RepdefAllValidItem => (false, false, false),
                RepdefNullableItem => (false, true, false),
                RepdefAllValidList => (true, false, false),
                RepdefNullableList => (true, true, false),
                RepdefEmptyableList => (true, false, true),
                RepdefNullAndEmptyList => (true, true, true),
                RepdefUnspecified => return None,
            };
            if is_list {
                starts_slot += 1;
                all.iter_mut().for_each(|inner| inner.visible = inner.visible.min(inside));
            }
            let highest = inside + u16::from(may_be_null) + u16::from(may_be_empty);
            let empty = if may_be_empty { highest } else { 0 };
            all.push(Self { is_list, inside, empty, visible: u16::MAX, starts_slot, may_be_null });
            inside = highest;
        }
        // A slot is also null where a struct around it is.
        for index in (1..all.len()).rev() {
            all[index - 1].may_be_null |= all[index].may_be_null && !all[index].is_list;
        }
        Some(all)
    }
}

impl LayerBuilder {
    pub fn new(is_list: bool, rows: usize) -> Self {
        let starts = is_list.then(|| Vec::with_capacity(rows + 1));
        Self { nulls: NullBufferBuilder::new(rows), starts, items: 0, scratch: Vec::new() }
    }

    /// Adds `count` slots of a leaf without levels.
    pub fn push_all(&mut self, count: usize, is_valid: bool) {
        match is_valid {
            true => self.nulls.append_n_non_nulls(count),
            false => self.nulls.append_n_nulls(count),
        }
    }

    /// Adds the slots of one chunk. `repetitions` is empty for a leaf outside lists.
    pub fn push(&mut self, layer: LayerLevels, repetitions: &[u16], definitions: &[u16]) {
        let LayerLevels { inside, empty, visible, starts_slot, may_be_null, .. } = layer;
        let is_valid = |level: u16| u8::from((level <= inside) | (level == empty));
        if repetitions.is_empty() {
            if !may_be_null {
                return self.nulls.append_n_non_nulls(definitions.len());
            }
            self.scratch.clear();
            self.scratch.extend(definitions.iter().map(|&level| is_valid(level)));
            return self.push_scratch();
        }

        // These loops write at every entry and advance only at a slot, so that they need no branch.
        let entries = || repetitions.iter().copied().zip(definitions.iter().copied());
        let is_slot = |rep: u16, def: u16| usize::from((rep >= starts_slot) & (def <= visible));
        if let Some(starts) = &mut self.starts {
            let (mut slot, mut items) = (starts.len(), self.items);
            starts.resize(slot + repetitions.len() + 1, 0);
            for (rep, def) in entries() {
                starts[slot] = items;
                slot += is_slot(rep, def);
                items += i32::from((rep + 1 >= starts_slot) & (def <= inside));
            }
            starts.truncate(slot);
            self.items = items;
        }
        if !may_be_null {
            return self.nulls.append_n_non_nulls(entries().map(|(r, d)| is_slot(r, d)).sum());
        }
        self.scratch.resize(repetitions.len() + 1, 0);
        let mut slot = 0;
        for (rep, def) in entries() {
            self.scratch[slot] = is_valid(def);
            slot += is_slot(rep, def);
        }
        self.scratch.truncate(slot);
        self.push_scratch();
    }

    /// Takes all slots' validity, for a leaf.
    pub fn into_nulls(self) -> Option<NullBuffer> {
        self.nulls.build()
    }

    /// Gives the layer for `slots`, and the slots of the layer inside it that those cover.
    pub fn finish(self, slots: Range<usize>) -> (Layer, Range<usize>) {
        let nulls = self.nulls.build().map(|nulls| nulls.slice(slots.start, slots.len()));
        let nulls = nulls.filter(|nulls| nulls.null_count() > 0);
        let Some(mut starts) = self.starts else { return (Layer { nulls, offsets: None }, slots) };
        starts.push(self.items);
        let (first, end) = (starts[slots.start], starts[slots.end]);
        let offsets = starts[slots.start..=slots.end].iter().map(|start| start - first).collect();
        (Layer { nulls, offsets: Some(OffsetBuffer::new(offsets)) }, first as usize..end as usize)
    }

    fn push_scratch(&mut self) {
        let count = self.scratch.len();
        self.scratch.resize(count.next_multiple_of(8), 0);
        // The multiplication gathers the low bit of each of eight bytes into the top byte.
        let bits = self.scratch.as_chunks().0.iter().map(|&eight| {
            (u64::from_le_bytes(eight).wrapping_mul(0x0102_0408_1020_4080) >> 56) as u8
        });
        let bits = BooleanBuffer::new(bits.collect::<Vec<_>>().into(), 0, count);
        self.nulls.append_buffer(&bits.into());
    }
}
