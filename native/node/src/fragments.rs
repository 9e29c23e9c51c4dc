//! The fragments and files that JavaScript describes for a scan.

use lancewright_bridge::Callback;
use lancewright_file::{
    Error, Result,
    read::{self, DeletionFile, Fragment, LocalSource, Source},
};
use napi::Env;
use napi_derive::napi;

use crate::{
    remote::{ReadRange, RemoteSource},
    values::TypedArray,
};

/// A fragment, with all that is needed to read it.
#[napi(object, object_to_js = false)]
pub struct FragmentFiles<'env> {
    pub id: u32,
    pub physical_rows: i64,
    pub files: Vec<StoredFile<'env>>,
    pub deletions: Option<DeletionBytes<'env>>,
}

/// A data file. It is read through `read` if that is given, and otherwise from the local `path`.
#[napi(object, object_to_js = false)]
pub struct StoredFile<'env> {
    pub path: Option<String>,
    pub read: Option<ReadRange<'env>>,
    /// The file's name in error messages.
    pub label: String,
    pub size: i64,
    /// Whether the file's name shows that lancewright wrote it, so that it must have checksums.
    pub has_checksums: bool,
    /// The ids of the fields that the file holds.
    pub fields: Vec<i32>,
    /// The column index of each of `fields`.
    pub columns: Vec<i32>,
    /// The start of the reference that a scan gives for each of the file's blobs.
    pub blob_origin: Option<String>,
}

/// A deletion file's content, and what the manifest says of it.
#[napi(object, object_to_js = false)]
pub struct DeletionBytes<'env> {
    /// The file's name in error messages.
    pub label: String,
    pub bytes: TypedArray<'env>,
    /// Whether the file is an Arrow IPC file of row offsets, rather than a Roaring bitmap.
    pub is_arrow: bool,
    /// The number of deleted rows, or 0 if it is not known.
    pub rows: i64,
}

pub fn fragments_of(env: &Env, fragments: Vec<FragmentFiles>) -> Result<Vec<Fragment>> {
    fragments.into_iter().map(|fragment| fragment_of(env, fragment)).collect()
}

pub fn fragment_of(env: &Env, fragment: FragmentFiles) -> Result<Fragment> {
    let FragmentFiles { id, physical_rows, files, deletions } = fragment;
    Ok(Fragment {
        id,
        files: files.into_iter().map(|file| file_of(env, file)).collect::<Result<_>>()?,
        physical_rows: physical_rows as u64,
        deletions: deletions.map(deletions_of),
    })
}

pub fn file_of(env: &Env, file: StoredFile) -> Result<read::StoredFile> {
    let StoredFile { path, read, label, size, has_checksums, fields, columns, blob_origin } = file;
    let source: Box<dyn Source> = match (read, path) {
        (Some(read), _) => {
            Box::new(RemoteSource { callback: Callback::new(env, read)?, label: label.clone() })
        }
        (None, Some(path)) => Box::new(LocalSource::new(path.into())),
        (None, None) => return Err(Error::internal("path is missing")),
    };
    Ok(read::StoredFile {
        label,
        source,
        size: size as u64,
        has_checksums,
        fields,
        columns,
        blob_origin,
    })
}

pub fn deletions_of(DeletionBytes { label, bytes, is_arrow, rows }: DeletionBytes) -> DeletionFile {
    DeletionFile { label, bytes: bytes.to_vec(), is_arrow, rows: rows as u64 }
}
