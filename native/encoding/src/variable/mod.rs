//! Pages of strings and byte strings.

use std::ops::Range;

use arrow_array::{
    ArrayRef, GenericByteArray, OffsetSizeTrait, cast::AsArray, types::ByteArrayType,
};
use arrow_buffer::ArrowNativeType;

use crate::{
    Options, Page,
    codec::Codec,
    describe,
    dictionary::{Key, Numbered},
    fsst::{self, Fsst},
    full_zip,
    levels::Levels,
    mini_block::{ChunkLimit, Dictionary, MiniBlock},
    parts::Parts,
    words::{self, MIN_CODEC_BYTES},
};

/// Text that a table is trained on, and the longest piece taken from one value.
const SAMPLE_BYTES: usize = 16 << 10;
const SAMPLE_PIECE: usize = 512;

/// In a smaller page the table and its training cost more than they save.
const MIN_FSST_BYTES: usize = 32 << 10;

/// From this mean length on, a value has enough repeats of its own for a codec to work with.
const LONG_VALUE: usize = 4 << 10;

/// Values up to this mean length are often codes or labels.
const SHORT_VALUE: usize = 16;

/// `None` for long values inside lists.
pub fn encode<T: ByteArrayType>(
    array: &GenericByteArray<T>,
    levels: &Levels,
    options: Options,
) -> Option<Page> {
    let strings = Strings { offsets: array.value_offsets(), bytes: array.value_data() };
    let mut hides_bytes = false;
    levels.for_each_null_run(|rows| hides_bytes |= !strings.span(rows).is_empty());
    match &levels.nulls {
        Some(nulls) if hides_bytes => {
            let values = (0..levels.rows).map(|row| match nulls.is_valid(row) {
                true => strings.value(row),
                false => &[],
            });
            let (offsets, bytes) = gather::<T::Offset>(values);
            Strings { offsets: &offsets, bytes: &bytes }.encode(levels, options)
        }
        _ => strings.encode(levels, options),
    }
}

/// A dictionary page of arrays without nulls, if their values are short and that pays.
pub fn encode_repeats<T: ByteArrayType>(
    arrays: &[ArrayRef],
    levels: &Levels,
    options: Options,
) -> Option<Page> {
    let parts = Parts::new(arrays.iter().map(|array| {
        let array = array.as_bytes::<T>();
        let strings = Strings { offsets: array.value_offsets(), bytes: array.value_data() };
        (strings, strings.rows())
    }));
    if Strings::text_bytes(&parts) > parts.rows() * SHORT_VALUE {
        return None;
    }
    let longest = parts.iter().fold(0, |all, (part, _)| all | part.longest());
    Strings::by_dictionary(&parts, longest, levels, options)
}

#[derive(Clone, Copy)]
struct Strings<'a, O> {
    offsets: &'a [O],
    bytes: &'a [u8],
}

impl<'a, O: OffsetSizeTrait> Strings<'a, O> {
    const OFFSET_BYTES: usize = size_of::<O>();

    fn rows(self) -> usize {
        self.offsets.len() - 1
    }

    fn span(self, rows: Range<usize>) -> &'a [u8] {
        &self.bytes[self.offsets[rows.start].as_usize()..self.offsets[rows.end].as_usize()]
    }

    fn value(self, row: usize) -> &'a [u8] {
        self.span(row..row + 1)
    }

    /// Under twice the longest length, and much quicker to find.
    fn longest(self) -> u32 {
        let ends = self.offsets.iter().zip(&self.offsets[1..]);
        ends.fold(0, |all, (&start, &end)| all | (end - start).as_usize() as u32)
    }

    fn text_bytes(parts: &Parts<Self>) -> usize {
        parts.iter().map(|(part, rows)| part.span(0..rows).len()).sum()
    }

    fn encode(self, levels: &Levels, options: Options) -> Option<Page> {
        let text_bytes = self.span(0..self.rows()).len();
        let longest = self.longest();
        let by_dictionary =
            Self::by_dictionary(&Parts::one(self, self.rows()), longest, levels, options);
        if by_dictionary.is_some() {
            return by_dictionary;
        }

        let codec = Codec::of(options.compression).filter(|_| text_bytes >= MIN_CODEC_BYTES);
        let mean = text_bytes / self.rows();
        // A chunk holds at least two values, and FSST can double them.
        let fits_chunks = longest < if options.large_chunks { 1 << 20 } else { 4 << 10 };
        let small = if codec == Some(Codec::Zstd) { LONG_VALUE } else { full_zip::MIN_VALUE_BYTES };
        if fits_chunks && mean < small {
            Some(self.encode_chunks(codec, levels, options))
        } else {
            levels.lists.is_none().then(|| self.encode_zipped(codec, mean, levels))
        }
    }

    fn by_dictionary(
        parts: &Parts<Self>,
        longest: u32,
        levels: &Levels,
        options: Options,
    ) -> Option<Page> {
        match longest as usize {
            // Codes all have one length, so their offsets need not be read.
            length @ 1..8 if Self::text_bytes(parts) == length * parts.rows() => {
                let key = |part: Self, row| {
                    u64::from_le_bytes(part.bytes_at(part.offsets[0].as_usize() + row * length))
                        & (u64::MAX >> (64 - length * 8))
                };
                Self::dictionary_page(parts, key, levels, options)
            }
            0..8 => Self::dictionary_page(parts, Self::short_key, levels, options),
            8..16 => Self::dictionary_page(parts, Self::medium_key, levels, options),
            _ => Self::dictionary_page(parts, Self::value, levels, options),
        }
    }

    /// A value of under 8 bytes as one integer: its bytes, then its length.
    #[inline]
    fn short_key(self, row: usize) -> u64 {
        let (word, length) = self.word_at(row);
        (u64::from_le_bytes(word) << 8 << (56 - length % 8 * 8)) | length as u64
    }

    /// The same for a value of under 16 bytes.
    #[inline]
    fn medium_key(self, row: usize) -> u128 {
        let (word, length) = self.word_at(row);
        (u128::from_le_bytes(word) << 8 << (120 - length % 16 * 8)) | length as u128
    }

    /// The `N` bytes that a short value starts with, and its length.
    #[inline]
    fn word_at<const N: usize>(self, row: usize) -> ([u8; N], usize) {
        let (start, end) = (self.offsets[row].as_usize(), self.offsets[row + 1].as_usize());
        (self.bytes_at(start), end - start)
    }

    #[inline]
    fn bytes_at<const N: usize>(self, start: usize) -> [u8; N] {
        let padded = || std::array::from_fn(|at| self.bytes.get(start + at).copied().unwrap_or(0));
        self.bytes[start..].first_chunk().copied().unwrap_or_else(padded)
    }

    fn dictionary_page<K: Key>(
        parts: &Parts<Self>,
        key_at: impl Fn(Self, usize) -> K,
        levels: &Levels,
        options: Options,
    ) -> Option<Page> {
        let (rows, text_bytes) = (parts.rows(), Self::text_bytes(parts));
        // What the other encodings make of ordinary text: half, and the offsets.
        let rival_bytes = text_bytes / 2 + rows * Self::OFFSET_BYTES;
        let item_bytes = text_bytes / rows + Self::OFFSET_BYTES;
        let numbered = Numbered::if_promising(parts, key_at, item_bytes, rival_bytes, options)?;

        let items = numbered.first_rows.iter().map(|&row| parts.locate(row as usize));
        let (offsets, text) = gather::<O>(items.map(|(part, row)| part.value(row)));
        let text_start = (2 + offsets.len()) * Self::OFFSET_BYTES;
        let mut block = Vec::with_capacity(text_start + text.len());
        let header = [Self::OFFSET_BYTES * 8, text_start];
        push_offsets::<O>(
            header.into_iter().chain(offsets.iter().map(|o| o.as_usize())),
            &mut block,
        );
        block.extend_from_slice(&text);

        let encoding = describe::variable(Self::OFFSET_BYTES);
        let dictionary = Dictionary::new(offsets.len() - 1, encoding, block, options);
        numbered.encode(dictionary, rival_bytes, levels, options)
    }

    /// A table for this page and the size that it predicts for the text, if it saves a fifth.
    fn train(self) -> Option<(Fsst, usize)> {
        let text_bytes = self.span(0..self.rows()).len();
        if text_bytes < MIN_FSST_BYTES {
            return None;
        }
        let sample = self.sample();
        let (offsets, sampled) = gather::<i32>(sample.iter().copied());
        if looks_random(&sampled) {
            return None;
        }
        let mut fsst = Fsst::train(&sample);
        fsst.compress(&offsets, &sampled);
        let predicted = text_bytes * fsst.codes.len() / sampled.len() + fsst::TABLE_BYTES;
        (predicted * 5 < text_bytes * 4).then_some((fsst, predicted))
    }

    /// Pieces of values, spread evenly over the text so that nulls and empty values do not count.
    fn sample(self) -> Vec<&'a [u8]> {
        let (first, end) = (self.offsets[0].as_usize(), self.offsets[self.rows()].as_usize());
        let spread = (end - first) / SAMPLE_BYTES;
        let mut sample = Vec::new();
        let mut at = first;
        while at < end {
            let row = self.offsets.partition_point(|offset| offset.as_usize() <= at) - 1;
            let skipped = (at - self.offsets[row].as_usize()) / SAMPLE_PIECE * SAMPLE_PIECE;
            let rest = &self.value(row)[skipped..];
            let piece = &rest[..rest.len().min(SAMPLE_PIECE)];
            sample.push(piece);
            at += piece.len() * (spread + 1);
        }
        sample
    }

    fn encode_chunks(self, codec: Option<Codec>, levels: &Levels, options: Options) -> Page {
        let mut fsst = codec.and_then(|_| self.train());
        let codec = codec.filter(|&codec| match codec {
            // FSST finds what LZ4 would, and a reader can decode one value of it alone.
            Codec::Lz4 if fsst.is_some() => false,
            _ => self.try_codec(codec, &mut fsst, options),
        });

        let text_bytes = fsst.as_ref().map_or(self.span(0..self.rows()).len(), |(_, bytes)| *bytes);
        let mut page = MiniBlock::new(levels, options, text_bytes + size_of_val(self.offsets));
        let limit = ChunkLimit::new(codec, options);
        let mut chunks = Chunks { page: &mut page, codec, limit, scratch: Vec::new() };
        for start in (0..self.rows()).step_by(limit.values) {
            let end = self.rows().min(start + limit.values);
            if let Some((fsst, _)) = &mut fsst {
                fsst.compress(&self.offsets[start..=end], self.bytes);
                chunks.write::<O, _>(&fsst.offsets, &fsst.codes);
            } else {
                chunks.write::<O, _>(&self.offsets[start..=end], self.bytes);
            }
        }
        let mut encoding = describe::variable(Self::OFFSET_BYTES);
        if let Some((fsst, _)) = fsst {
            encoding = describe::fsst(fsst.table(), encoding);
        }
        page.finish(describe::under(codec, encoding), None)
    }

    /// Tries `codec` on one chunk, with and without `fsst`. Says whether it pays, and drops the
    /// table if the codec does better alone.
    fn try_codec(self, codec: Codec, fsst: &mut Option<(Fsst, usize)>, options: Options) -> bool {
        let width = self.span(0..self.rows()).len() / self.rows() + Self::OFFSET_BYTES;
        let count = ChunkLimit::new(Some(codec), options).values_of(width);
        let sample = Self { offsets: words::middle(self.offsets, count + 1), bytes: self.bytes };

        let mut chunk = Vec::new();
        push_chunk::<O, _>(sample.offsets, sample.bytes, &mut chunk);
        let (plain, alone) = (chunk.len(), codec.compressed_len(&chunk, 1));
        if let Some((table, _)) = fsst {
            table.compress(sample.offsets, sample.bytes);
            chunk.clear();
            push_chunk::<O, _>(&table.offsets, &table.codes, &mut chunk);
            let both = codec.compressed_len(&chunk, 1);
            if both.min(chunk.len()) < alone {
                return codec.pays(chunk.len(), both);
            }
            *fsst = None;
        }
        codec.pays(plain, alone)
    }

    fn encode_zipped(self, codec: Option<Codec>, mean: usize, levels: &Levels) -> Page {
        let text = self.span(0..self.rows());
        let plain = describe::variable(Self::OFFSET_BYTES);
        let zip = |bytes, encoding, write: &mut dyn FnMut(usize, &mut Vec<u8>)| {
            full_zip::variable(Self::OFFSET_BYTES, bytes, encoding, levels, write)
        };

        // zstd does better than FSST on any long value. LZ4 does not on prose.
        let is_long = mean >= LONG_VALUE;
        let trained =
            codec.filter(|&codec| codec == Codec::Lz4 || !is_long).and_then(|_| self.train());
        if let Some(codec) = codec.filter(|_| is_long) {
            let sample = words::middle(text, mean.min(64 << 10));
            let compressed = codec.compressed_len(sample, 1);
            let beats_fsst = trained
                .as_ref()
                .is_none_or(|(_, bytes)| compressed * text.len() / sample.len() < *bytes);
            if beats_fsst && codec.pays(sample.len(), compressed) {
                let encoding = describe::under(Some(codec), plain);
                return zip(text.len(), encoding, &mut |row, out| {
                    codec.compress(self.value(row), 1, out);
                });
            }
        }
        if let Some((mut fsst, bytes)) = trained {
            let encoding = describe::fsst(fsst.table(), plain);
            fsst.compress(self.offsets, self.bytes);
            let Fsst { codes, offsets, .. } = fsst;
            return zip(bytes, encoding, &mut |row, out| {
                out.extend_from_slice(&codes[offsets[row] as usize..offsets[row + 1] as usize]);
            });
        }
        zip(text.len(), plain, &mut |row, out| out.extend_from_slice(self.value(row)))
    }
}

/// Training takes longest on bytes that are compressed already, and finds nothing.
fn looks_random(sample: &[u8]) -> bool {
    let mut counts = [0; 256];
    sample.iter().for_each(|&byte| counts[usize::from(byte)] += 1);
    counts.iter().all(|&count| count * 128 < sample.len())
}

/// Cuts values into chunks that keep to a limit.
struct Chunks<'a, 'b> {
    page: &'a mut MiniBlock<'b>,
    codec: Option<Codec>,
    limit: ChunkLimit,
    scratch: Vec<u8>,
}

impl Chunks<'_, '_> {
    /// Halving keeps each chunk but the page's last a power of two. `O` is the stored offset type.
    fn write<O: OffsetSizeTrait, I: ArrowNativeType>(&mut self, offsets: &[I], bytes: &[u8]) {
        let count = offsets.len() - 1;
        let size = offsets[count].as_usize() - offsets[0].as_usize() + count * size_of::<O>();
        if size > self.limit.bytes && count > 2 {
            let half = count.next_power_of_two() / 2;
            self.write::<O, I>(&offsets[..=half], bytes);
            self.write::<O, I>(&offsets[half..], bytes);
        } else if let Some(codec) = self.codec {
            self.scratch.clear();
            push_chunk::<O, I>(offsets, bytes, &mut self.scratch);
            self.page.chunk(count, |out| codec.compress(&self.scratch, 1, out));
        } else {
            self.page.chunk(count, |out| push_chunk::<O, I>(offsets, bytes, out));
        }
    }
}

/// Appends offsets that count from their own start, then the bytes, padded to the offset size.
fn push_chunk<O: OffsetSizeTrait, I: ArrowNativeType>(
    offsets: &[I],
    bytes: &[u8],
    out: &mut Vec<u8>,
) {
    let (first, end) = (offsets[0].as_usize(), offsets[offsets.len() - 1].as_usize());
    let (start, header) = (out.len(), offsets.len() * size_of::<O>());
    push_offsets::<O>(offsets.iter().map(|offset| offset.as_usize() - first + header), out);
    out.extend_from_slice(&bytes[first..end]);
    out.resize(start + (out.len() - start).next_multiple_of(size_of::<O>()), 0);
}

fn push_offsets<O: OffsetSizeTrait>(offsets: impl Iterator<Item = usize>, out: &mut Vec<u8>) {
    if O::IS_LARGE {
        out.extend(offsets.flat_map(|offset| (offset as u64).to_le_bytes()));
    } else {
        out.extend(offsets.flat_map(|offset| (offset as u32).to_le_bytes()));
    }
}

fn gather<'a, O: OffsetSizeTrait>(values: impl Iterator<Item = &'a [u8]>) -> (Vec<O>, Vec<u8>) {
    let (mut offsets, mut bytes) = (vec![O::zero()], Vec::new());
    for value in values {
        bytes.extend_from_slice(value);
        offsets.push(O::usize_as(bytes.len()));
    }
    (offsets, bytes)
}
