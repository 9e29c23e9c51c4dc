//! Encodes pages of strings and binary values.

mod chunks;
mod dictionary;
mod strings;
mod training;

use arrow_array::{Array, OffsetSizeTrait, cast::AsArray, types::ByteArrayType};

pub use self::dictionary::dictionary_of;
use self::{
    chunks::{ChunkWriter, push_chunk},
    strings::{PageStrings, StringSlice, concat_values},
    training::train,
};
use crate::{
    Options, Page,
    codec::Codec,
    fsst::Fsst,
    full_zip,
    levels::Levels,
    mini_block::{ChunkLimit, MiniBlockBuilder},
    proto,
    segments::middle,
    words::MIN_CODEC_BYTES,
};

/// The mean length from which LZ4 or zstd compresses each value well on its own.
const LONG_VALUE: usize = 4 << 10;

/// Encodes a page of strings or binary values. Returns `None` for long values inside lists. A page
/// with nulls must be a single array.
pub fn encode<T: ByteArrayType>(
    segments: &[&dyn Array],
    levels: &Levels,
    options: Options,
) -> Option<Page> {
    let text = PageStrings::new(
        segments.iter().map(|segment| (StringSlice::of(segment.as_bytes::<T>()), segment.len())),
    );
    let (strings, _) = text.locate(0);
    let mut hides_bytes = false;
    levels.for_each_null_run(|rows| hides_bytes |= !strings.span(rows).is_empty());
    match &levels.nulls {
        Some(nulls) if hides_bytes => {
            let values = (0..levels.rows).map(|row| match nulls.is_valid(row) {
                true => strings.value(row),
                false => &[],
            });
            let (offsets, bytes) = concat_values::<T::Offset>(values);
            let text =
                PageStrings::one(StringSlice { offsets: &offsets, bytes: &bytes }, levels.rows);
            encode_text(&text, levels, options)
        }
        _ => encode_text(&text, levels, options),
    }
}

fn encode_text<O: OffsetSizeTrait>(
    text: &PageStrings<O>,
    levels: &Levels,
    options: Options,
) -> Option<Page> {
    let (text_bytes, longest) = (text.text_bytes(), text.longest());
    if let Some(page) = dictionary::encode(text, longest, levels, options) {
        return Some(page);
    }

    let codec = Codec::of(options.compression).filter(|_| text_bytes >= MIN_CODEC_BYTES);
    // A chunk holds at least two values, and FSST can double a value's size.
    let fits_chunks = longest < if options.large_chunks { 1 << 20 } else { 4 << 10 };
    let small = if codec == Some(Codec::Zstd) { LONG_VALUE } else { full_zip::MIN_VALUE_BYTES };
    if fits_chunks && text_bytes / text.rows() < small {
        Some(encode_chunks(text, codec, levels, options))
    } else {
        let zipped = || text.with_rows(0..text.rows(), |all| encode_zipped(all, codec, levels));
        levels.lists.is_none().then(zipped)
    }
}

fn encode_chunks<O: OffsetSizeTrait>(
    text: &PageStrings<O>,
    codec: Option<Codec>,
    levels: &Levels,
    options: Options,
) -> Page {
    let mut fsst = codec.and_then(|_| train(text));
    let codec = codec.filter(|&codec| match codec {
        // LZ4 adds little after FSST, and would stop readers from decoding single values.
        Codec::Lz4 if fsst.is_some() => false,
        _ => {
            let width = text.text_bytes() / text.rows() + size_of::<O>();
            let rows = middle(text.rows(), ChunkLimit::new(Some(codec), options).values_of(width));
            text.with_rows(rows, |sample| try_codec(sample, codec, &mut fsst))
        }
    });

    let text_bytes = fsst.as_ref().map_or(text.text_bytes(), |(_, bytes)| *bytes);
    let mut page =
        MiniBlockBuilder::new(levels, options, text_bytes + text.rows() * size_of::<O>());
    let limit = ChunkLimit::new(codec, options);
    let mut chunks = ChunkWriter { page: &mut page, codec, limit, scratch: Vec::new() };
    for rows in text.ranges(limit.values) {
        if let Some((fsst, _)) = &mut fsst {
            fsst.compress(text.slices(rows).map(|segment| (segment.offsets, segment.bytes)));
            chunks.write::<O, _>(&fsst.offsets, &fsst.codes);
        } else {
            text.with_rows(rows, |segment| chunks.write::<O, _>(segment.offsets, segment.bytes));
        }
    }
    let mut encoding = proto::variable(size_of::<O>());
    if let Some((fsst, _)) = fsst {
        encoding = proto::fsst(fsst.table(), encoding);
    }
    page.finish(proto::compressed(codec, encoding), None)
}

/// Tries `codec` on a sample chunk, with and without FSST. Returns whether the codec is worthwhile,
/// and sets `fsst` to `None` if the codec does better alone.
fn try_codec<O: OffsetSizeTrait>(
    sample: StringSlice<O>,
    codec: Codec,
    fsst: &mut Option<(Fsst, usize)>,
) -> bool {
    let mut chunk = Vec::new();
    push_chunk::<O, _>(sample.offsets, sample.bytes, &mut chunk);
    let (plain, alone) = (chunk.len(), codec.compressed_len(&chunk, 1));
    if let Some((table, _)) = fsst {
        table.compress([(sample.offsets, sample.bytes)]);
        chunk.clear();
        push_chunk::<O, _>(&table.offsets, &table.codes, &mut chunk);
        let both = codec.compressed_len(&chunk, 1);
        if both.min(chunk.len()) < alone {
            return codec.is_worthwhile(chunk.len(), both);
        }
        *fsst = None;
    }
    codec.is_worthwhile(plain, alone)
}

fn encode_zipped<O: OffsetSizeTrait>(
    strings: StringSlice<O>,
    codec: Option<Codec>,
    levels: &Levels,
) -> Page {
    let text = strings.all();
    let mean = text.len() / strings.rows();
    let plain = proto::variable(size_of::<O>());
    let zip = |bytes, encoding, write: &mut dyn FnMut(usize, &mut Vec<u8>)| {
        full_zip::variable(size_of::<O>(), bytes, encoding, levels, write)
    };

    // On long values zstd always beats FSST, but LZ4 may not. So FSST is still tried against LZ4.
    let is_long = mean >= LONG_VALUE;
    let trained = codec
        .filter(|&codec| codec == Codec::Lz4 || !is_long)
        .and_then(|_| train(&PageStrings::one(strings, strings.rows())));
    // A null row stores no bytes, and the LZ4 decoder of Lance 14 fails on it for lack of a length.
    let is_readable = |&codec: &Codec| codec != Codec::Lz4 || levels.nulls.is_none();
    if let Some(codec) = codec.filter(|_| is_long).filter(is_readable) {
        let sample = &text[middle(text.len(), mean.min(64 << 10))];
        let compressed = codec.compressed_len(sample, 1);
        let beats_fsst = trained
            .as_ref()
            .is_none_or(|(_, bytes)| compressed * text.len() / sample.len() < *bytes);
        if beats_fsst && codec.is_worthwhile(sample.len(), compressed) {
            let encoding = proto::compressed(Some(codec), plain);
            return zip(text.len(), encoding, &mut |row, out| {
                codec.compress(strings.value(row), 1, out);
            });
        }
    }
    if let Some((mut fsst, bytes)) = trained {
        let encoding = proto::fsst(fsst.table(), plain);
        fsst.compress([(strings.offsets, strings.bytes)]);
        let Fsst { codes, offsets, .. } = fsst;
        return zip(bytes, encoding, &mut |row, out| {
            out.extend_from_slice(&codes[offsets[row] as usize..offsets[row + 1] as usize]);
        });
    }
    zip(text.len(), plain, &mut |row, out| out.extend_from_slice(strings.value(row)))
}
