//! Measures a row group from its page headers before it is decoded. A few bytes of Parquet can stand
//! for gigabytes, and the `parquet` crate allocates whatever they claim.

use std::{
    io::{self, Read},
    sync::Arc,
};

use lancewright_file::{Error, Result};
use parquet::{
    basic::{Compression, Encoding, Type as PhysicalType},
    column::page::Page,
    file::{metadata::ColumnChunkMetaData, serialized_reader::SerializedPageReader},
};

use super::{
    FORMAT,
    thrift::{FALSE, I32, STRUCT, Thrift},
};
use crate::{
    columnar::{
        BATCH_BYTES,
        size::{MAX_ROW_BYTES, row_too_large},
    },
    errors::{damaged, decoding, limit_exceeded},
    input::{MAX_EXPANSION, Window},
};

/// The pages that are held at once, one of each column, may unpack to `MAX_EXPANSION` times the row
/// group's stored size, plus this.
const PAGES_ALLOWANCE: u64 = 512 << 20;

/// The sizes of the reads that are tried for one page header. Statistics can make it long.
const HEADER_READS: [u64; 3] = [256, 64 << 10, 64 << 20];

/// The most that a byte of deflate can unpack to.
const MAX_GZIP_RATIO: u64 = 1032;

/// Returns the most rows of `columns` that one batch should have. Fails if their pages, or one of
/// their `rows`, would unpack past a limit.
pub fn batch_rows(
    window: &Window,
    columns: &[ColumnChunkMetaData],
    rows: usize,
    label: &str,
) -> Result<usize> {
    let (mut stored, mut held, mut list_bytes, mut longest_row) = (0, 0, 0u64, 0u64);
    let mut compact_lists = Vec::new();
    for column in columns {
        let (size, width) = (measure(window, column, label)?, value_width(column));
        (stored, held) = (stored + size.stored, held + size.largest_page);
        let bytes = size.values.saturating_mul(width);
        if column.column_descr().max_rep_level() == 0 {
            longest_row = longest_row.saturating_add(width);
            continue;
        }
        list_bytes = list_bytes.saturating_add(bytes);
        if bytes > size.stored * MAX_EXPANSION + BATCH_BYTES as u64 {
            compact_lists.push((column, width));
        }
    }
    if held > stored * MAX_EXPANSION + PAGES_ALLOWANCE {
        return Err(pages_too_large(label));
    }
    for (column, width) in compact_lists {
        let values = decoding(label, FORMAT, || most_values_in_a_row(window, column, rows))?;
        longest_row = longest_row.saturating_add(values.saturating_mul(width));
    }
    if longest_row > MAX_ROW_BYTES as u64 {
        return Err(row_too_large().at(label, None));
    }
    let usual = BATCH_BYTES as u64 / (list_bytes / rows.max(1) as u64).max(1);
    Ok(usual.min(MAX_ROW_BYTES as u64 / longest_row.max(1)) as usize)
}

#[derive(Default)]
struct ChunkSize {
    stored: u64,
    /// The unpacked bytes of the largest page.
    largest_page: u64,
    /// The values of all data pages, nulls included.
    values: u64,
}

#[derive(Default)]
struct PageHeader {
    length: u64,
    stored: u64,
    unpacked: u64,
    values: u64,
    /// The bytes of levels that a version 2 page has before its compressed part.
    levels: u64,
    is_plain: bool,
}

fn measure(window: &Window, column: &ColumnChunkMetaData, label: &str) -> Result<ChunkSize> {
    let malformed = || damaged(label, FORMAT, "a page header is malformed");
    let (start, length) = column.byte_range();
    let (mut size, end) = (ChunkSize::default(), (start + length).min(window.range.end));
    while start + size.stored < end {
        let at = start + size.stored;
        let mut headers = HEADER_READS.iter().filter_map(|length| {
            let bytes = window.read(at..end.min(at + length));
            bytes.map(|bytes| PageHeader::parse(&bytes?)).transpose()
        });
        let header = headers.next().ok_or_else(malformed)??;
        let body = at + header.length..at + header.length + header.stored;
        if body.end > end {
            return Err(malformed());
        }
        size.stored = body.end - start;
        size.largest_page = size.largest_page.max(header.unpacked);
        size.values += header.values;
        if header.is_plain || header.unpacked > PAGES_ALLOWANCE + header.stored * MAX_EXPANSION {
            continue;
        }
        // These two codecs are read to their end, whatever size the header claims.
        let packed = || {
            let bytes = window.read(body.start + header.levels..body.end)?;
            bytes.map(io::Cursor::new).ok_or_else(malformed)
        };
        let unpacking: Box<dyn Read> = match column.compression() {
            Compression::BROTLI(_) => Box::new(brotli::Decompressor::new(packed()?, 4096)),
            Compression::GZIP(_) if header.stored * MAX_GZIP_RATIO > PAGES_ALLOWANCE => {
                Box::new(flate2::bufread::MultiGzDecoder::new(packed()?))
            }
            _ => continue,
        };
        let unpacked = io::copy(&mut unpacking.take(header.unpacked + 1), &mut io::sink());
        if unpacked.is_ok_and(|unpacked| unpacked > header.unpacked) {
            return Err(damaged(label, FORMAT, "a page is larger than its header says"));
        }
    }
    Ok(size)
}

impl PageHeader {
    fn parse(bytes: &[u8]) -> Option<Self> {
        let (mut thrift, mut header) = (Thrift::new(bytes), Self::default());
        let count = |thrift: &mut Thrift| u32::try_from(thrift.integer()?).ok().map(u64::from);
        thrift.fields(|thrift, outer| {
            match (outer.id, outer.kind) {
                (2, I32) => header.unpacked = count(thrift)?,
                (3, I32) => header.stored = count(thrift)?,
                // The headers of data pages, in versions 1 and 2.
                (5 | 8, STRUCT) => thrift.fields(|thrift, inner| {
                    match (outer.id, inner.id, inner.kind) {
                        (_, 1, I32) => header.values = count(thrift)?,
                        (8, 5 | 6, I32) => header.levels += count(thrift)?,
                        (8, 7, FALSE) => header.is_plain = true,
                        _ => thrift.skip(inner.kind)?,
                    }
                    Some(())
                })?,
                _ => thrift.skip(outer.kind)?,
            }
            Some(())
        })?;
        Some(Self { length: thrift.at as u64, ..header })
    }
}

/// The bytes that one decoded value takes. A string is a view.
fn value_width(column: &ColumnChunkMetaData) -> u64 {
    match column.column_type() {
        PhysicalType::BOOLEAN | PhysicalType::INT32 | PhysicalType::FLOAT => 4,
        PhysicalType::INT64 | PhysicalType::DOUBLE => 8,
        PhysicalType::INT96 | PhysicalType::BYTE_ARRAY => 16,
        PhysicalType::FIXED_LEN_BYTE_ARRAY => column.column_descr().type_length().max(4) as u64,
    }
}

/// Counts from the repetition levels of a list column, in which a 0 starts each row.
fn most_values_in_a_row(
    window: &Window,
    column: &ColumnChunkMetaData,
    rows: usize,
) -> parquet::errors::Result<u64> {
    let bits = u64::from(column.column_descr().max_rep_level().ilog2() + 1);
    let (mut most, mut current) = (0, 0u64);
    let mut add = |starts_rows: bool, count: u64| {
        current = if starts_rows { 1 } else { current + count };
        most = most.max(current);
    };
    for page in SerializedPageReader::new(Arc::new(window.clone()), column, rows, None)? {
        let page = page?;
        let mut left = u64::from(page.num_values());
        let levels = match &page {
            Page::DictionaryPage { .. } => continue,
            Page::DataPage { buf, rep_level_encoding: Encoding::RLE, .. } => buf.get(4..),
            Page::DataPageV2 { buf, .. } => Some(&buf[..]),
            Page::DataPage { .. } => None,
        };
        let mut runs = Thrift::new(levels.unwrap_or_default());
        while left > 0
            && let Some(head) = runs.varint()
        {
            let (is_packed, count) = (head & 1 == 1, (head >> 1).min(left));
            let length = if is_packed { count * bits } else { bits.div_ceil(8) };
            let Some(run) = runs.take(length) else { break };
            let count = if is_packed { (count * 8).min(left) } else { count };
            let is_clear = |bit: u64| run[(bit / 8) as usize] >> (bit % 8) & 1 == 0;
            let is_zero = |index: u64| (index * bits..(index + 1) * bits).all(is_clear);
            match is_packed {
                true => (0..count).for_each(|index| add(is_zero(index), 1)),
                false => add(count > 0 && is_zero(0), count),
            }
            left -= count;
        }
        // Levels that could not be followed may all belong to one row.
        add(false, left);
    }
    Ok(most)
}

fn pages_too_large(label: &str) -> Error {
    let message = format!(
        "its Parquet pages unpack to more than the limit of {} MiB plus {MAX_EXPANSION} times their size.",
        PAGES_ALLOWANCE >> 20
    );
    limit_exceeded(message).with_remedy("save it with smaller pages").at(label, None)
}
