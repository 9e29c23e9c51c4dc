//! Decodes chunks of strings and binary values.

use std::sync::Arc;

use arrow_array::{ArrayRef, GenericBinaryArray, GenericStringArray, OffsetSizeTrait};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_schema::{ArrowError, DataType};

use super::{
    ArrayDecoder, Chunk,
    value_encoding::{Method, ValueEncoding},
    words::push_run,
};
use crate::{fsst::Decompressed, utf8::strings};

/// Dictionary items up to this length are copied with one fixed-size copy, which is faster than a
/// copy of variable length.
const SHORT_ITEM: usize = 16;

/// `OFFSET` is the size in bytes of a stored offset.
pub struct StringDecoder<const OFFSET: usize> {
    /// The number of rows that the array will have.
    rows: usize,
    offsets: Vec<i32>,
    bytes: Vec<u8>,
    decompressed: Decompressed,
}

impl<const OFFSET: usize> StringDecoder<OFFSET> {
    /// Reserves `bytes` for the next `count` rows, and an estimate for the array's remaining rows.
    fn reserve(&mut self, count: usize, bytes: usize) {
        let needed = self.bytes.len() + bytes;
        assert!(needed <= i32::MAX as usize, "a batch is bounded in bytes");
        if needed > self.bytes.capacity() {
            let predicted = needed * self.rows / (self.offsets.len() - 1 + count).max(1);
            let wanted = (predicted + predicted / 16).clamp(needed, needed + (16 << 20));
            self.bytes.reserve(wanted - self.bytes.len());
        }
    }

    /// Appends the dictionary `items` at `indices`. Each item is padded, and has its length in its
    /// last byte.
    fn push_short(&mut self, items: &[[u8; SHORT_ITEM]], indices: &[u32]) {
        let (base, text) = (self.bytes.len(), &mut self.decompressed.text);
        text.resize(text.len().max(indices.len() * SHORT_ITEM), 0);
        let (out, mut at) = (&mut text[..], 0);
        let count = self.offsets.len();
        self.offsets.resize(count + indices.len(), 0);
        for (&index, end) in indices.iter().zip(&mut self.offsets[count..]) {
            let item = &items[index as usize];
            out[at..at + SHORT_ITEM].copy_from_slice(item);
            at += usize::from(item[SHORT_ITEM - 1]);
            *end = (base + at) as i32;
        }
        self.reserve(0, at);
        self.bytes.extend_from_slice(&self.decompressed.text[..at]);
    }
}

impl<const OFFSET: usize> ArrayDecoder for StringDecoder<OFFSET> {
    fn with_capacity(rows: usize) -> Self {
        let mut offsets = Vec::with_capacity(rows + 64);
        offsets.push(0);
        Self { rows, offsets, bytes: Vec::new(), decompressed: Decompressed::default() }
    }

    fn push(&mut self, value_encoding: &ValueEncoding, &Chunk { count, first, .. }: &Chunk) {
        let stored = &first.as_chunks::<OFFSET>().0[..=count];
        let (start, base) = (offset(stored[0]), self.bytes.len());
        let ends = stored[1..].iter().map(|&end| offset(end) - start);
        let values = &first[start..offset(stored[count])];
        if let Method::Fsst(symbols) = &value_encoding.method {
            symbols.decompress(values, &mut self.decompressed);
            let length = self.decompressed.positions[values.len()] as usize;
            self.reserve(count, length);
            let Decompressed { text, positions } = &self.decompressed;
            self.offsets.extend(ends.map(|end| base as i32 + positions[end] as i32));
            self.bytes.extend_from_slice(&text[..length]);
        } else {
            self.reserve(count, values.len());
            self.offsets.extend(ends.map(|end| (base + end) as i32));
            self.bytes.extend_from_slice(values);
        }
    }

    fn push_items(&mut self, dictionary: &[u8], indices: &[u32]) {
        let (offsets, text) = split_dictionary::<OFFSET>(dictionary);
        let span =
            |index: u32| offset(offsets[index as usize])..offset(offsets[index as usize + 1]);
        // With many more rows than dictionary items, padding the items for fixed-size copies saves
        // time.
        if offsets.len() <= indices.len() / 4
            && (1..offsets.len()).all(|end| span(end as u32 - 1).len() < SHORT_ITEM)
        {
            let padded = |index| {
                let (mut item, span) = ([0; SHORT_ITEM], span(index as u32));
                item[SHORT_ITEM - 1] = span.len() as u8;
                item[..span.len()].copy_from_slice(&text[span]);
                item
            };
            return self
                .push_short(&(0..offsets.len() - 1).map(padded).collect::<Vec<_>>(), indices);
        }
        let length = indices.iter().map(|&index| span(index).len()).sum::<usize>();
        self.reserve(indices.len(), length + SHORT_ITEM);

        let mut at = self.bytes.len();
        self.bytes.resize(at + length + SHORT_ITEM, 0);
        let out = &mut self.bytes[..];
        self.offsets.extend(indices.iter().map(|&index| {
            let span = span(index);
            match text[span.start..].first_chunk::<SHORT_ITEM>() {
                Some(more) if span.len() <= SHORT_ITEM => {
                    out[at..][..SHORT_ITEM].copy_from_slice(more)
                }
                _ => out[at..][..span.len()].copy_from_slice(&text[span.clone()]),
            }
            at += span.len();
            at as i32
        }));
        self.bytes.truncate(at);
    }

    fn push_item_runs(&mut self, dictionary: &[u8], indices: &[u32], lengths: &[u8]) {
        let (offsets, text) = split_dictionary::<OFFSET>(dictionary);
        for (&index, &length) in indices.iter().zip(lengths) {
            let item = &text[offset(offsets[index as usize])..offset(offsets[index as usize + 1])];
            if item.is_empty() {
                push_run(self.bytes.len() as i32, length, &mut self.offsets);
                continue;
            }
            self.reserve(length.into(), item.len() * usize::from(length));
            for _ in 0..length {
                self.bytes.extend_from_slice(item);
                self.offsets.push(self.bytes.len() as i32);
            }
        }
    }

    fn push_value(&mut self, method: &Method, stored: &[u8]) {
        if let Method::Fsst(symbols) = method {
            symbols.decompress(stored, &mut self.decompressed);
            let length = self.decompressed.positions[stored.len()] as usize;
            self.reserve(1, length);
            self.bytes.extend_from_slice(&self.decompressed.text[..length]);
        } else {
            self.reserve(1, stored.len());
            self.bytes.extend_from_slice(stored);
        }
        self.offsets.push(self.bytes.len() as i32);
    }

    fn push_nulls(&mut self, count: usize) {
        self.offsets.resize(self.offsets.len() + count, self.bytes.len() as i32);
    }

    fn finish(
        self,
        nulls: Option<NullBuffer>,
        data_type: &DataType,
    ) -> Result<ArrayRef, ArrowError> {
        let is_text = matches!(data_type, DataType::Utf8 | DataType::LargeUtf8);
        if OFFSET == size_of::<i32>() {
            return byte_array(self.offsets, self.bytes, nulls, is_text);
        }
        byte_array(self.offsets.into_iter().map(i64::from).collect(), self.bytes, nulls, is_text)
    }
}

/// `offsets` must start with a 0.
fn byte_array<O: OffsetSizeTrait>(
    offsets: Vec<O>,
    bytes: Vec<u8>,
    nulls: Option<NullBuffer>,
    is_text: bool,
) -> Result<ArrayRef, ArrowError> {
    let ends = offsets.iter().zip(&offsets[1..]);
    let ascend =
        ends.fold(offsets[0] == O::default(), |ascend, (start, end)| ascend & (start <= end));
    assert!(ascend, "offsets ascend");
    // SAFETY: the offsets were just found to start at 0, and to ascend.
    let offsets = unsafe { OffsetBuffer::new_unchecked(offsets.into()) };
    let binary = GenericBinaryArray::try_new(offsets, bytes.into(), nulls)?;
    Ok(match is_text {
        true => Arc::new(strings(binary).or_else(GenericStringArray::try_from_binary)?),
        false => Arc::new(binary),
    })
}

/// Splits a dictionary into its items' offsets and their bytes.
fn split_dictionary<const OFFSET: usize>(dictionary: &[u8]) -> (&[[u8; OFFSET]], &[u8]) {
    let (header, text) = dictionary.split_at(offset(dictionary.as_chunks::<OFFSET>().0[1]));
    (&header.as_chunks().0[2..], text)
}

/// Reads the low half of a 64-bit offset, which is all of it in a chunk or a dictionary.
fn offset<const OFFSET: usize>(stored: [u8; OFFSET]) -> usize {
    u32::from_le_bytes([stored[0], stored[1], stored[2], stored[3]]) as usize
}

#[cfg(test)]
mod tests {
    use super::*;

    fn finish(offsets: &[i32], bytes: &[u8]) -> Result<ArrayRef, ArrowError> {
        byte_array(offsets.into(), bytes.into(), None, true)
    }

    #[test]
    #[should_panic(expected = "offsets ascend")]
    fn descending_offsets_panic_before_the_unchecked_call() {
        let _ = finish(&[0, 2, 1], b"ab");
    }

    #[test]
    fn offsets_past_the_end_or_inside_a_character_are_errors() {
        assert!(finish(&[0, 2], "é".as_bytes()).is_ok());
        assert!(finish(&[0, 3], "é".as_bytes()).is_err());
        assert!(finish(&[0, 1, 2], "é".as_bytes()).is_err());
    }
}
