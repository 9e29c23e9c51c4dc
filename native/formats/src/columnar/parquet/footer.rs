//! Reads a Parquet file's footer, and corrects the known mistakes of its writers.

use std::ops::Range;

use bytes::Buf;
use lancewright_file::Result;
use parquet::file::metadata::{FileMetaData, ParquetMetaData, ParquetMetaDataReader};

use super::{
    FORMAT,
    thrift::{I32, I64, LIST, STRUCT, Thrift},
};
use crate::{
    errors::{damaged, decoding, unsupported},
    input::Seekable,
};

pub async fn read(file: &Seekable, label: &str) -> Result<ParquetMetaData> {
    let cut = || damaged(label, FORMAT, "it does not end with a footer");
    let end = file.size.checked_sub(8).ok_or_else(cut)?;
    let mut tail = file.read(end..file.size).await?.ok_or_else(cut)?;
    let length = u64::from(tail.get_u32_le());
    match &tail[..] {
        b"PAR1" => {}
        b"PARE" => {
            let error = unsupported("the file is encrypted.").with_remedy("decrypt it first");
            return Err(error.at(label, None));
        }
        _ => return Err(cut()),
    }
    let footer = file.read(end.checked_sub(length).ok_or_else(cut)?..end).await?.ok_or_else(cut)?;
    let decode =
        |footer: &[u8]| decoding(label, FORMAT, || ParquetMetaDataReader::decode_metadata(footer));
    let stored =
        decode(&footer).or_else(|error| decode(&without_foreign_fields(&footer).ok_or(error)?))?;
    decoding(label, FORMAT, || corrected(stored))
}

/// Early writers leave the file's row count at 0, and some give the offset 0 to a dictionary page
/// that does not exist.
fn corrected(stored: ParquetMetaData) -> parquet::errors::Result<ParquetMetaData> {
    let file = stored.file_metadata();
    let file = FileMetaData::new(
        file.version(),
        stored.row_groups().iter().fold(0, |rows, group| group.num_rows().saturating_add(rows)),
        file.created_by().map(Into::into),
        file.key_value_metadata().cloned(),
        file.schema_descr_ptr(),
        file.column_orders().cloned(),
    );
    let mut groups = stored.into_builder().take_row_groups();
    for column in groups.iter_mut().flat_map(|group| group.columns_mut()) {
        if column.dictionary_page_offset() == Some(0) {
            *column = column.clone().into_builder().set_dictionary_page_offset(None).build()?;
        }
    }
    Ok(ParquetMetaData::new(file, groups))
}

/// Removes the fields that a writer such as Dremio added to its column metadata, under numbers that
/// Parquet has since given to fields of other types. Thrift readers are meant to skip those, but the
/// `parquet` crate misreads them. Returns `None` if there are none.
fn without_foreign_fields(footer: &[u8]) -> Option<Vec<u8>> {
    /// The fields `row_groups`, `columns` and `meta_data`.
    const PATH: [(i64, u8); 3] = [(4, LIST), (1, LIST), (3, STRUCT)];
    let mut foreign = Vec::new();
    find_foreign_fields(&mut Thrift::new(footer), &PATH, &mut foreign)?;
    let (mut kept, mut from) = (Vec::new(), 0);
    for range in &foreign {
        kept.extend_from_slice(&footer[from..range.start]);
        from = range.end;
    }
    kept.extend_from_slice(&footer[from..]);
    (!foreign.is_empty()).then_some(kept)
}

fn find_foreign_fields(
    thrift: &mut Thrift,
    path: &[(i64, u8)],
    found: &mut Vec<Range<usize>>,
) -> Option<()> {
    /// The optional fields at the end of the column metadata, none of which an import uses.
    const LATE_FIELDS: [(i64, u8); 4] = [(14, I64), (15, I32), (16, STRUCT), (17, STRUCT)];
    let mut first = None;
    thrift.fields(|thrift, field| match path {
        [step, rest @ ..] if *step == (field.id, field.kind) => match field.kind {
            LIST => thrift.items(|thrift, _| find_foreign_fields(thrift, rest, found)),
            _ => find_foreign_fields(thrift, rest, found),
        },
        [] if LATE_FIELDS.iter().any(|&(id, kind)| id == field.id && kind != field.kind) => {
            first.get_or_insert(field.start);
            thrift.skip(field.kind)
        }
        _ => thrift.skip(field.kind),
    })?;
    // Each field's number is relative to the one before, so all that follow are removed too.
    found.extend(first.map(|start| start..thrift.at - 1));
    Some(())
}
