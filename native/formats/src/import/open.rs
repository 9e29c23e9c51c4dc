//! Detects a file's format, and opens it.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use futures::{StreamExt, TryStreamExt, stream::BoxStream};
use lancewright_file::{Result, Term, phrase, runtime::lock};

use super::{Detected, Format, Job};
use crate::{
    columnar::{self, RawBatch},
    errors::{invalid, unsupported},
    input::Reader,
    text::{self, Chunk},
    types::Field,
    workbook,
};

/// The magic bytes of unsupported formats that people often try to import, each with what it is and
/// a remedy.
const OTHER_FORMATS: [(&[u8], &str, &str); 6] = [
    (
        b"\xd0\xcf\x11\xe0",
        "an .xls workbook, or one with a password",
        "save it as .xlsx, without a password",
    ),
    (b"\xfd7zXZ\0", "packed with xz", REPACK),
    (b"\x04\x22\x4d\x18", "packed with lz4", REPACK),
    (b"\x1f\x8b", "packed twice", "unpack it once"),
    (b"SQLite format 3\0", "an SQLite database", "export a table as CSV"),
    (b"%PDF-", "a PDF document", "export its table as CSV"),
];
const REPACK: &str = "unpack it, or use gzip or zstd";

const ZIP_MAGIC: &[u8] = b"PK\x03\x04";

/// The names with which the first part of a workbook starts, and their offset in the zip archive.
const WORKBOOK_PARTS: [&[u8]; 5] =
    [b"[Content_Types]", b"_rels/", b"docProps/", b"xl/", b"mimetype"];
const FIRST_NAME_AT: usize = 30;

const HEAD_BYTES: usize = 512;

pub struct OpenFile {
    pub detected: Arc<Mutex<Detected>>,
    /// The file's fields, if its format carries a schema.
    pub fields: Option<Arc<Vec<Field>>>,
    pub units: BoxStream<'static, Result<WorkUnit>>,
}

/// The part of a file that one task processes.
pub enum WorkUnit {
    Text(Arc<Chunk>),
    /// The fields of a file that carries a schema. This unit precedes the file's rows.
    Schema(Arc<Vec<Field>>),
    Columns(RawBatch),
}

pub async fn open(job: Arc<Job>, index: usize) -> Result<OpenFile> {
    let input = &job.inputs[index];
    let max_wait = job
        .options
        .max_wait_ms
        .filter(|_| input.source.size().is_none())
        .map(Duration::from_millis);
    let mut reader = Reader::open(input.label.clone(), input.source.clone(), max_wait).await?;
    reader.fill_or_time_out(HEAD_BYTES).await?;
    let format = format_of(&reader.buffer, job.options.format, input.hint);
    let format = format.map_err(|error| error.at(&input.label, None))?;
    let detected = Arc::new(Mutex::new(Detected {
        file: input.label.to_string(),
        format,
        compression: reader.compression,
        encoding: None,
        delimiter: None,
        header: None,
        skip_rows: None,
        trim: None,
        at: None,
        sheet: None,
        quote: None,
        split_points: Vec::new(),
        names: Vec::new(),
        remarks: Vec::new(),
    }));

    if format == Format::Xlsx {
        let chunks = workbook::open(reader, job.options.clone(), &job.declared, &detected).await?;
        let units = chunks.map_ok(|chunk| WorkUnit::Text(Arc::new(chunk))).boxed();
        return Ok(OpenFile { detected, fields: None, units });
    }
    if format.is_text() {
        let chunks = text::open(reader, input, job.options.clone(), detected.clone()).await?;
        let units = chunks.map_ok(|chunk| WorkUnit::Text(Arc::new(chunk))).boxed();
        return Ok(OpenFile { detected, fields: None, units });
    }
    let file = columnar::open(format, reader, input).await?;
    lock(&detected).split_points = file.split_points;
    lock(&detected).names = file.names;
    lock(&detected).remarks = file.notes;
    let units = file.batches.map_ok(WorkUnit::Columns).boxed();
    Ok(OpenFile { detected, fields: Some(file.fields), units })
}

/// Chooses a file's format. Magic bytes outrank the `hint` from its name, and must agree with a
/// `declared` format. Which kind of text a file holds is settled once it has been decoded.
fn format_of(head: &[u8], declared: Option<Format>, hint: Option<Format>) -> Result<Format> {
    let is_named_workbook = declared.or(hint) == Some(Format::Xlsx);
    let first_name = head.get(FIRST_NAME_AT..).unwrap_or_default();
    let is_workbook =
        is_named_workbook || WORKBOOK_PARTS.iter().any(|part| first_name.starts_with(part));
    let other = OTHER_FORMATS.iter().find(|(start, ..)| head.starts_with(start));
    let other = other.map(|&(_, what, remedy)| (what, remedy)).or(match head {
        [b'B', b'Z', b'h', _, b'1', b'A', b'Y', ..] => Some(("packed with bzip2", REPACK)),
        _ if head.starts_with(ZIP_MAGIC) && !is_workbook => Some(("a zip archive", "unpack it")),
        _ if head.get(257..263).is_some_and(|magic| magic == b"ustar\0" || magic == b"ustar ")
            && head[99] == 0 =>
        {
            Some(("a tar archive", "unpack it"))
        }
        _ => None,
    });
    if head.starts_with(b"version https://git-lfs.github.com/spec/") {
        return Err(unsupported("the file is a Git LFS pointer, not the data that it points to.")
            .with_remedy("fetch the data with `git lfs pull`"));
    }
    if let Some((what, remedy)) = other {
        return Err(unsupported(format!("the file is {what}.")).with_remedy(remedy));
    }

    let found = match head {
        [b'P', b'A', b'R', b'1' | b'E', next, ..]
            if !b"\t\n\r".contains(next) && !(b' '..=b'~').contains(next) =>
        {
            Some(Format::Parquet)
        }
        [b'O', b'b', b'j', 1, ..] => Some(Format::Avro),
        [b'A', b'R', b'R', b'O', b'W', b'1', 0, ..] | [0xff, 0xff, 0xff, 0xff, ..] => {
            Some(Format::Arrow)
        }
        // Before Arrow 0.15, a stream began with its schema's length and the offset of its table.
        [length, _, _, 0, 4 | 8 | 12 | 16 | 20, 0, 0, 0, ..] if length % 4 == 0 => {
            Some(Format::Arrow)
        }
        _ if head.starts_with(ZIP_MAGIC) => Some(Format::Xlsx),
        _ if is_named_workbook && !head.is_empty() => {
            let remedy = phrase!["if it is CSV, pass ", Term::option("format").set_to("csv")];
            return Err(invalid("the file is no workbook.").with_remedy(remedy));
        }
        _ => None,
    };
    if let Some((found, declared)) =
        found.zip(declared).filter(|(found, declared)| found != declared)
    {
        let [found, declared] =
            [found, declared].map(|format| format!("{format:?}").to_lowercase());
        let [own, any] = [format!("from.{found}"), "from.file".into()].map(Term::method);
        return Err(invalid(format!("the file is {found}, not {declared}."))
            .with_remedy(phrase!["read it with ", own, " or ", any])
            .with_remedy(phrase!["pass ", Term::option("format").set_to(&*found)]));
    }
    Ok(declared.or(found).or(hint).unwrap_or(Format::Csv))
}
