//! Encodes posting lists as the rows of `invert.lance`, in version 2 of Lance's format.

use std::sync::Arc;

use arrow_array::{
    ArrayRef,
    builder::{Float32Builder, LargeBinaryBuilder, ListBuilder, UInt32Builder},
};
use arrow_buffer::ToByteSlice;
use arrow_schema::{DataType, Field};
use lance_bitpacking::pack_postings;

/// The documents in a block of a posting list, and the values in a bit-packed block.
pub const BLOCK: usize = 128;

/// The blocks that one entry of the second level of impacts sums up.
const BLOCKS_PER_GROUP: usize = 32;

/// The parameters of BM25.
const K1: f32 = 1.2;
const B: f32 = 0.75;

/// The documents of one partition.
pub struct Documents {
    /// The number of tokens in each document.
    pub lengths: Vec<u32>,
    pub total_tokens: u64,
}

/// The occurrences of one token.
#[derive(Default)]
pub struct PostingList {
    documents: Vec<u32>,
    frequencies: Vec<u32>,
    /// For each occurrence, the distance from the one before it in its document, or from the start.
    position_gaps: Vec<u32>,
    last_position: u32,
}

impl PostingList {
    /// Adds an occurrence. They must come by document, and within that by position.
    pub fn push(&mut self, document: u32, position: Option<u32>) {
        match self.frequencies.last_mut() {
            Some(frequency) if self.documents.last() == Some(&document) => *frequency += 1,
            _ => {
                self.documents.push(document);
                self.frequencies.push(1);
                self.last_position = 0;
            }
        }
        if let Some(position) = position {
            self.position_gaps.push(position - self.last_position);
            self.last_position = position;
        }
    }

    pub fn clear(&mut self) {
        self.documents.clear();
        self.frequencies.clear();
        self.position_gaps.clear();
    }
}

pub fn fields(with_position: bool) -> Vec<Field> {
    let list = |name, item| Field::new_list(name, Field::new_list_field(item, true), false);
    let mut fields = vec![
        list("_posting", DataType::LargeBinary),
        Field::new("_max_score", DataType::Float32, false),
        Field::new("_length", DataType::UInt32, false),
        list("_impacts", DataType::LargeBinary),
    ];
    if with_position {
        fields.push(Field::new("_compressed_position", DataType::LargeBinary, false));
        fields.push(list("_position_block_offset", DataType::UInt32));
    }
    fields
}

/// Builds the columns that [`fields`] names.
#[derive(Default)]
pub struct PostingColumns {
    blocks: ListBuilder<LargeBinaryBuilder>,
    max_scores: Float32Builder,
    lengths: UInt32Builder,
    impacts: ListBuilder<LargeBinaryBuilder>,
    positions: LargeBinaryBuilder,
    position_offsets: ListBuilder<UInt32Builder>,
    bytes: Vec<u8>,
    pairs: Vec<(u32, u8)>,
}

impl PostingColumns {
    pub fn push(&mut self, list: &PostingList, documents: &Documents) {
        self.push_blocks(list, documents);
        for size in [BLOCK, BLOCK * BLOCKS_PER_GROUP] {
            for (ids, frequencies) in list.documents.chunks(size).zip(list.frequencies.chunks(size))
            {
                self.push_impacts(ids, frequencies, documents);
            }
        }
        self.impacts.append(true);
        if !list.position_gaps.is_empty() {
            self.push_positions(list);
        }
    }

    pub fn finish(mut self, with_position: bool) -> Vec<ArrayRef> {
        let mut columns: Vec<ArrayRef> = vec![
            Arc::new(self.blocks.finish()),
            Arc::new(self.max_scores.finish()),
            Arc::new(self.lengths.finish()),
            Arc::new(self.impacts.finish()),
        ];
        if with_position {
            columns.push(Arc::new(self.positions.finish()));
            columns.push(Arc::new(self.position_offsets.finish()));
        }
        columns
    }

    /// Each block has its highest score, its documents as gaps, and their frequencies.
    fn push_blocks(&mut self, list: &PostingList, Documents { lengths, total_tokens }: &Documents) {
        let (all, matching) = (lengths.len() as f32, list.documents.len() as f32);
        let idf = ((all - matching + 0.5) / (matching + 0.5) + 1.0).ln();
        let mean_length = *total_tokens as f32 / all;
        let weight = |(&id, &frequency): (&u32, &u32)| {
            let norm = K1 * (1.0 - B + B * lengths[id as usize] as f32 / mean_length);
            frequency as f32 / (frequency as f32 + norm)
        };
        let (mut max_score, bytes) = (0f32, &mut self.bytes);
        for (ids, frequencies) in list.documents.chunks(BLOCK).zip(list.frequencies.chunks(BLOCK)) {
            let best = ids.iter().zip(frequencies).map(weight).fold(0.0, f32::max);
            let score = best * (idf * (K1 + 1.0));
            max_score = max_score.max(score);
            bytes.clear();
            bytes.extend(score.to_le_bytes());
            let gaps = ids.windows(2).map(|pair| pair[1] - pair[0]);
            if ids.len() == BLOCK {
                bytes.extend(ids[0].to_le_bytes());
                let mut block = [0; BLOCK];
                block[1..].iter_mut().zip(gaps).for_each(|(slot, gap)| *slot = gap);
                pack(&block, bytes);
                pack(frequencies, bytes);
            } else {
                let values = [ids[0]].into_iter().chain(gaps).chain(frequencies.iter().copied());
                values.for_each(|value| varint(value.into(), bytes));
            }
            self.blocks.values().append_value(&bytes);
        }
        self.blocks.append(true);
        self.max_scores.append_value(max_score);
        self.lengths.append_value(list.documents.len() as u32);
    }

    /// An entry of impacts has the pairs of a frequency and a document length that no other document
    /// beats in both. A search bounds the documents' scores by them, whatever its mean length.
    fn push_impacts(&mut self, ids: &[u32], frequencies: &[u32], documents: &Documents) {
        // The pairs ascend by frequency, and so by length too.
        let pairs = &mut self.pairs;
        pairs.clear();
        for (&id, &frequency) in ids.iter().zip(frequencies) {
            let code = length_code(documents.lengths[id as usize]);
            if !pairs.iter().any(|&(other, its_code)| other >= frequency && its_code <= code) {
                pairs.retain(|&(other, its_code)| other > frequency || its_code < code);
                pairs.insert(pairs.partition_point(|it| it.0 < frequency), (frequency, code));
            }
        }
        let bytes = &mut self.bytes;
        bytes.clear();
        varint(ids[ids.len() - 1].into(), bytes);
        varint(pairs.len() as u64, bytes);
        let mut previous = (0, 0);
        for &(frequency, code) in pairs.iter() {
            let code_step = code - previous.1;
            varint(u64::from(frequency - previous.0 - 1) << 1 | u64::from(code_step != 1), bytes);
            bytes.extend((code_step != 1).then_some(code_step));
            previous = (frequency, code);
        }
        self.impacts.values().append_value(&bytes);
    }

    fn push_positions(&mut self, list: &PostingList) {
        let (bytes, mut rest) = (&mut self.bytes, &list.position_gaps[..]);
        bytes.clear();
        for frequencies in list.frequencies.chunks(BLOCK) {
            self.position_offsets.values().append_value(bytes.len() as u32);
            let gaps;
            (gaps, rest) = rest.split_at(frequencies.iter().map(|&it| it as usize).sum());
            let (blocks, tail) = gaps.as_chunks::<BLOCK>();
            blocks.iter().for_each(|block| pack(block, bytes));
            tail.iter().for_each(|&gap| varint(gap.into(), bytes));
        }
        self.position_offsets.append(true);
        self.positions.append_value(&bytes);
    }
}

/// A document's length in one byte, rounded down to its four leading bits.
fn length_code(length: u32) -> u8 {
    let bits = u32::BITS - length.leading_zeros();
    (if length < 8 { length } else { (bits - 3) << 3 | (length >> (bits - 4)) & 7 }) as u8
}

/// Appends a byte for the bit width, and then a block of values at that width.
fn pack(block: &[u32], bytes: &mut Vec<u8>) {
    let width = u32::BITS - block.iter().fold(0, |all, value| all | value).leading_zeros();
    let packed = &mut [0; BLOCK][..width as usize * BLOCK / u32::BITS as usize];
    pack_postings(width as usize, block, packed);
    bytes.push(width as u8);
    bytes.extend_from_slice(packed.to_byte_slice());
}

fn varint(value: u64, bytes: &mut Vec<u8>) {
    prost::encoding::encode_varint(value, bytes);
}
