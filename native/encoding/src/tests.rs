//! Round trips of whole pages through the encoders and our own decoder. The tests of
//! `lancewright-file` read the other kinds of page with the Lance crates.

use std::{collections::BTreeSet, sync::Arc};

use arrow_array::{
    Array, ArrayRef, BinaryArray, Int8Array, Int16Array, Int32Array, Int64Array, StringArray,
    make_array,
};
use arrow_buffer::NullBuffer;
use lancewright_testing::{Rng, check, pick};

use crate::{
    Compression, MIN_SEGMENT_ROWS, Options, Page,
    decode::{ChunkRange, PageDecoder, decode},
    encode_page,
};

/// Numbers in one of the patterns that different encodings are meant for.
fn numbers(rng: &mut Rng, rows: usize) -> Vec<i64> {
    let (pattern, shift, run) = (rng.u8(..5), rng.u32(..64), rng.usize(1..700));
    let items: Vec<i64> = (0..pick(rng, &[1, 5, 300])).map(|_| rng.i64(..)).collect();
    let number = |row: usize| match pattern {
        0 => (rng.u64(..) >> shift) as i64,
        1 => pick(rng, &items),
        2 => (row / run) as i64 * 1_000_003,
        3 => items[0].wrapping_add(row as i64),
        _ => (row % run) as i64 - 300,
    };
    (0..rows).map(number).collect()
}

fn array(rng: &mut Rng, rows: usize) -> ArrayRef {
    let numbers = numbers(rng, rows).into_iter();
    let (prefix, length) =
        (pick(rng, &["", "é€", "the same words in every row "]), rng.usize(1..24));
    let text = |number: i64| {
        prefix.chars().chain(number.to_string().chars().take(length)).collect::<String>()
    };
    match rng.u8(..7) {
        0 => Arc::new(Int8Array::from_iter_values(numbers.map(|number| number as i8))),
        1 => Arc::new(Int16Array::from_iter_values(numbers.map(|number| number as i16))),
        2 => Arc::new(Int32Array::from_iter_values(numbers.map(|number| number as i32))),
        3 => Arc::new(Int64Array::from_iter_values(numbers)),
        4 => Arc::new(BinaryArray::from_iter_values(
            numbers.map(|number| number.to_le_bytes().repeat(length % 4)),
        )),
        _ => Arc::new(StringArray::from_iter_values(numbers.map(text))),
    }
}

/// Makes some rows null, and leaves their old values in the buffers.
fn with_nulls(rng: &mut Rng, array: &ArrayRef) -> ArrayRef {
    let one_in = pick(rng, &[2, 50]);
    let nulls: NullBuffer = (0..array.len()).map(|row| row == 0 || rng.u8(..one_in) > 0).collect();
    make_array(array.to_data().into_builder().nulls(Some(nulls)).build().expect("a valid array"))
}

fn options(rng: &mut Rng) -> Options {
    let compression = pick(rng, &[Compression::None, Compression::Fast, Compression::Small]);
    Options { compression, large_chunks: rng.bool() }
}

fn encode(arrays: &[ArrayRef], options: Options) -> Page {
    encode_page(arrays, options).expect("a supported type")
}

#[test]
fn any_range_of_a_page_decodes_to_its_values() {
    let mut seen = BTreeSet::new();
    let encodings = [
        "Flat",
        "InlineBitpacking",
        "Rle",
        "ByteStreamSplit",
        "General",
        "Fsst",
        "dictionary: Some",
    ];
    check(600, |rng| {
        let rows = pick(rng, &[1, 2, 64, 65, 1023, 1025, 4097, 20_000, 40_000]);
        let all = array(rng, rows + 3).slice(3, rows);
        let all = if rng.bool() { with_nulls(rng, &all) } else { all };
        let Page { layout, buffers, .. } = encode(std::slice::from_ref(&all), options(rng));
        seen.extend(encodings.iter().filter(|name| format!("{layout:?}").contains(**name)));

        assert!(PageDecoder::supports(&layout, all.data_type(), &[]), "{layout:?}");
        let shared: Vec<_> = buffers[..1].iter().chain(&buffers[2..]).map(|it| &it[..]).collect();
        let page = &PageDecoder::new(&layout, &shared).expect("a supported layout");
        let start = rng.usize(..rows);
        for wanted in [0..rows, start..rng.usize(start + 1..=rows)] {
            let (numbers, bytes, first_row) = page.locate(wanted.clone());
            let chunks = ChunkRange { page, numbers, bytes: &buffers[1][bytes] };
            let rows = wanted.start - first_row..wanted.end - first_row;
            let decoded = decode(&[chunks], rows, all.data_type()).expect("a valid page").values;
            decoded.to_data().validate_full().expect("a valid array");
            assert!(decoded == all.slice(wanted.start, wanted.len()));
        }
    });
    assert_eq!(seen, encodings.iter().collect(), "the cases reach every encoding");
}

#[test]
fn a_page_is_the_same_however_its_rows_are_split() {
    check(150, |rng| {
        let rows = 3 * MIN_SEGMENT_ROWS + rng.usize(..5000);
        let (all, options) = (array(rng, rows), options(rng));
        let first = rng.usize(1..rows - 1);
        let second = rng.usize(first + 1..rows);
        let segments =
            [0..first, first..second, second..rows].map(|rows| all.slice(rows.start, rows.len()));
        let (whole, split) = (encode(&[all], options), encode(&segments, options));
        assert_eq!(whole.layout, split.layout);
        assert!(whole.buffers == split.buffers);
    });
}

#[test]
fn the_bytes_under_a_null_do_not_reach_the_page() {
    check(100, |rng| {
        let nulls: NullBuffer = (0..3000).map(|row| row == 0 || rng.bool()).collect();
        let (values, options) = (numbers(rng, nulls.len()), options(rng));
        let page_with = |hidden: i64| {
            let values = || {
                values
                    .iter()
                    .zip(&nulls)
                    .map(|(&value, is_valid)| if is_valid { value } else { hidden })
            };
            let (offsets, bytes, _) =
                StringArray::from_iter_values(values().map(|value| value.to_string())).into_parts();
            let arrays: [ArrayRef; 2] = [
                Arc::new(Int64Array::new(values().collect(), Some(nulls.clone()))),
                Arc::new(StringArray::new(offsets, bytes, Some(nulls.clone()))),
            ];
            arrays.map(|array| encode(&[array], options).buffers)
        };
        assert!(page_with(1) == page_with(-123_456_789));
    });
}
