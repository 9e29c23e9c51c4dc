//! The classes that write data files.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, BooleanArray, cast::AsArray};
use lancewright_bridge::{Callback, guard, promise, to_json};
use lancewright_file::{
    Column, Compression, Error, Result, Schema,
    arrays::{self, Conformed},
    blobs::{self, Descriptor},
    write::{self, Destination, Folder, Format, Settings, Writer},
};
use napi::{Env, bindgen_prelude::PromiseRaw};
use napi_derive::napi;

use crate::{
    batch::Batch,
    remote::{Upload, Uploads},
    values::TypedArray,
};

/// A memory limit that several writers share.
#[napi]
pub struct Budget(Arc<write::Budget>);

#[napi]
impl Budget {
    #[napi(constructor)]
    pub fn new(limit: i64, compression: String) -> Self {
        Self(Arc::new(write::Budget::new(limit as usize, compression_of(&compression))))
    }
}

/// Where and how a writer stores its data files.
#[napi(object, object_to_js = false)]
pub struct FileWriterSettings<'env> {
    /// Where files are created, round-robin.
    pub destinations: Vec<FileDestination<'env>>,
    /// The start of each file's name. The file's number and `.lance` follow.
    pub name_prefix: String,
    pub file_version: String,
    /// `none`, `fast` or `small`.
    pub compression: String,
    /// The most rows in one file.
    pub max_rows: i64,
    /// The size below which a file ends.
    pub max_bytes: i64,
}

/// Where files go: to `upload` if that is given, and otherwise into the local `folder`.
#[napi(object, object_to_js = false)]
pub struct FileDestination<'env> {
    pub upload: Option<Upload<'env>>,
    pub folder: Option<String>,
    /// Whether each local file is synced to disk before it counts as finished.
    pub fsync: Option<bool>,
}

/// The outcome of pushing a batch to a `FileWriter`.
#[napi(object, object_from_js = false)]
pub struct PushResult {
    /// If false, the memory budget is full, and `drain` must be awaited before any other call.
    pub has_room: bool,
    /// JSON that lists the values which the schema cannot hold.
    pub faults: String,
}

/// Where a blob's bytes are, as a data file says it.
#[napi(object, object_to_js = false)]
pub struct BlobDescriptor {
    pub kind: u8,
    pub position: i64,
    pub size: i64,
    pub blob_id: u32,
    pub blob_uri: String,
}

/// Writes the data files of one write. Wherever it takes `fields`, that is an encoded `FieldList`.
#[napi]
pub struct FileWriter {
    writer: Arc<Writer>,
    format: Format,
    requirements: Column,
}

#[napi]
impl FileWriter {
    #[napi(constructor, catch_unwind)]
    pub fn new(
        env: &Env,
        settings: FileWriterSettings,
        fields: TypedArray,
        budget: &Budget,
    ) -> napi::Result<Self> {
        guard(|| {
            let settings = settings_of(env, settings, budget)?;
            let (format, schema) = (settings.format, Schema::decode(&fields.to_vec())?);
            let requirements = format.requirements(&schema);
            Ok(Self {
                writer: Arc::new(Writer::new(settings, Arc::new(schema))),
                format,
                requirements,
            })
        })
    }

    /// Changes the schema for later batches. It must have every field of the current one.
    #[napi(catch_unwind)]
    pub fn evolve_schema(&mut self, fields: TypedArray) -> napi::Result<()> {
        guard(|| {
            let schema = Schema::decode(&fields.to_vec())?;
            self.requirements = self.format.requirements(&schema);
            self.writer.evolve_schema(Arc::new(schema))
        })
    }

    /// Conforms `batch` to the schema and writes it. With `skipFaults` only the rows with faults
    /// are left out. Without it, one fault keeps out the whole batch. The rows in `refused` count
    /// as having a fault.
    #[napi(catch_unwind)]
    pub fn push(
        &self,
        batch: &Batch,
        skip_faults: bool,
        refused: Vec<u32>,
    ) -> napi::Result<PushResult> {
        guard(|| {
            let (rows, faults) = self.fitting_rows(batch, skip_faults, refused)?;
            Ok(PushResult { has_room: self.writer.push(rows)?, faults: to_json(&faults) })
        })
    }

    /// For a schema with blobs, the first half of `push`: gives the rows to write, and JSON that lists
    /// the faults. Pass the rows to `reserveRows`.
    #[napi(catch_unwind)]
    pub fn conform(
        &self,
        batch: &Batch,
        skip_faults: bool,
        refused: Vec<u32>,
    ) -> napi::Result<(Batch, String)> {
        guard(|| {
            let (rows, faults) = self.fitting_rows(batch, skip_faults, refused)?;
            let rows = arrays::without_runs(&(Arc::new(rows) as ArrayRef))?;
            Ok((Batch::new(rows.as_struct().clone()), to_json(&faults)))
        })
    }

    /// Gives how many leading rows go into one data file, and the references to blobs in them. Call
    /// `appendBlob` and `endBlob` for each of those in turn, and then `push` the rows.
    #[napi(catch_unwind)]
    pub fn reserve_rows(&self, batch: &Batch) -> napi::Result<(u32, Vec<String>)> {
        guard(|| {
            let rows = self.writer.reserve_rows(batch.get()?)?;
            Ok((
                rows as u32,
                blobs::references_in(&batch.get()?.slice(0, rows), &self.requirements)?,
            ))
        })
    }

    /// Copies the next bytes of a blob. If it gives false, await `drainBlobs` before any other call.
    #[napi(catch_unwind)]
    pub fn append_blob(&self, bytes: TypedArray) -> napi::Result<bool> {
        guard(|| self.writer.append_blob(bytes.to_vec().into()))
    }

    /// Ends a blob, or stores the descriptor of an `external` one in its place.
    #[napi(catch_unwind)]
    pub fn end_blob(&self, external: Option<BlobDescriptor>) -> napi::Result<()> {
        guard(|| {
            self.writer.end_blob(external.map(|it| Descriptor {
                kind: it.kind,
                position: it.position as u64,
                size: it.size as u64,
                blob_id: it.blob_id,
                blob_uri: it.blob_uri,
            }))
        })
    }

    /// Waits until the memory budget has room for more bytes of a blob.
    #[napi(catch_unwind)]
    pub fn drain_blobs<'env>(&self, env: &'env Env) -> napi::Result<PromiseRaw<'env, ()>> {
        guard(|| {
            let writer = self.writer.clone();
            promise(env, async move { writer.drain_blobs().await })
        })
    }

    #[napi(getter)]
    pub fn bytes_written(&self) -> f64 {
        self.writer.bytes_written() as f64
    }

    /// Waits until the memory budget has had room for all pushed rows.
    #[napi(catch_unwind)]
    pub fn drain<'env>(&self, env: &'env Env) -> napi::Result<PromiseRaw<'env, ()>> {
        guard(|| {
            let writer = self.writer.clone();
            promise(env, async move { writer.drain().await })
        })
    }

    /// Completes the files. Resolves to JSON that lists them.
    #[napi(catch_unwind)]
    pub fn finish<'env>(&self, env: &'env Env) -> napi::Result<PromiseRaw<'env, String>> {
        guard(|| {
            let writer = self.writer.clone();
            promise(env, async move { Ok(to_json(&writer.finish().await?)) })
        })
    }

    /// Stops the work, and removes the local files unless they were finished.
    #[napi(catch_unwind)]
    pub fn abort<'env>(&self, env: &'env Env) -> napi::Result<PromiseRaw<'env, ()>> {
        guard(|| {
            let writer = self.writer.clone();
            promise(env, async move {
                writer.abort().await;
                Ok(())
            })
        })
    }
}

impl FileWriter {
    fn fitting_rows(
        &self,
        batch: &Batch,
        skip_faults: bool,
        refused: Vec<u32>,
    ) -> Result<(arrays::Batch, Vec<arrays::Fault>)> {
        let rows: ArrayRef = Arc::new(batch.get()?.clone());
        let Conformed { mut array, mut faults } = arrays::conform(&rows, &self.requirements)?;
        let fault = |row| arrays::Fault {
            row: row as usize,
            path: Vec::new(),
            problem: arrays::Problem::Refused,
        };
        faults.extend(refused.into_iter().map(fault));
        faults.sort_by_key(|fault| fault.row);
        faults.dedup_by_key(|fault| fault.row);
        if !faults.is_empty() {
            if !skip_faults {
                faults.truncate(1);
                return Ok((array.as_struct().slice(0, 0), faults));
            }
            let mut keep = vec![true; array.len()];
            faults.iter().for_each(|fault| keep[fault.row] = false);
            array = arrow_select::filter::filter(&array, &BooleanArray::from(keep))?;
        }
        Ok((array.as_struct().clone(), faults))
    }
}

pub(crate) fn destination_of(
    env: &Env,
    destination: FileDestination,
) -> Result<Arc<dyn Destination>> {
    Ok(match destination {
        FileDestination { upload: Some(upload), .. } => {
            Arc::new(Uploads(Callback::new(env, upload)?))
        }
        FileDestination { folder: Some(path), fsync: Some(fsync), .. } => {
            Arc::new(Folder { path: path.into(), fsync })
        }
        _ => return Err(Error::internal("folder or fsync is missing")),
    })
}

fn settings_of(env: &Env, settings: FileWriterSettings, budget: &Budget) -> Result<Settings> {
    let destinations = settings.destinations.into_iter().map(|given| destination_of(env, given));
    Ok(Settings {
        destinations: destinations.collect::<Result<_>>()?,
        name_prefix: settings.name_prefix,
        format: Format::new(&settings.file_version, compression_of(&settings.compression))?,
        max_rows: settings.max_rows as usize,
        max_bytes: settings.max_bytes as usize,
        budget: budget.0.clone(),
    })
}

fn compression_of(name: &str) -> Compression {
    match name {
        "none" => Compression::None,
        "small" => Compression::Small,
        _ => Compression::Fast,
    }
}
