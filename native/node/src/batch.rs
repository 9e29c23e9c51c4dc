//! The `Batch` class: a record batch in native memory.

use std::{collections::BTreeSet, sync::Arc};

use arrow_array::{Array, ArrayRef, RecordBatch, StringArray, cast::AsArray};
use arrow_ipc::{
    MetadataVersion,
    reader::StreamReader,
    writer::{IpcWriteOptions, StreamWriter},
};
use lancewright_bridge::{FfiBatch, guard};
use lancewright_file::{Error, Result, arrays};
use napi::bindgen_prelude::{Buffer, ClassInstance, Object, Uint32Array};
use napi_derive::napi;

use crate::{
    export::{ExportedArray, export, export_packed},
    import_arrow, import_rows,
    values::{TypedArray, field, malformed},
};

/// A record batch in native memory. The garbage collector does not know its size, so its owner must
/// call `close`.
#[napi]
pub struct Batch(Option<arrays::Batch>);

#[napi]
impl Batch {
    /// Copies the first `rows` slots of a tree of row builders. `import_rows.rs` reads the tree.
    #[napi(factory, catch_unwind)]
    pub fn from_rows(root: Object, rows: u32) -> napi::Result<Self> {
        guard(|| Self::of(import_rows::import(&root, rows as usize)))
    }

    /// Copies `rows` rows from `start` of a tree of Arrow buffers. `import_arrow.rs` reads the
    /// tree.
    #[napi(factory, catch_unwind)]
    pub fn from_arrow(root: Object, start: i64, rows: u32) -> napi::Result<Self> {
        guard(|| {
            let rows = start as usize..start as usize + rows as usize;
            Self::of(import_arrow::import(&root, rows, dictionary_of))
        })
    }

    /// Reads a batch from the Arrow IPC stream that `encode` wrote.
    #[napi(factory, catch_unwind)]
    pub fn decode(bytes: TypedArray) -> napi::Result<Self> {
        guard(|| {
            let read = |bytes: &[u8]| {
                let mut batches = StreamReader::try_new(bytes, None)?;
                batches
                    .next()
                    .ok_or_else(|| Error::internal("a stream has no batch"))?
                    .map_err(Error::from)
            };
            Ok(Self::new(bytes.with_bytes(read)?.into()))
        })
    }

    /// Imports a batch from the SQL addon without copying it.
    #[napi(factory, catch_unwind)]
    pub fn from_ffi(ffi_batch: FfiBatch) -> napi::Result<Self> {
        guard(|| Ok(Self::new(ffi_batch.0)))
    }

    /// Exports the batch to the SQL addon without copying it. This batch stays open.
    #[napi(catch_unwind)]
    pub fn to_ffi(&self) -> napi::Result<FfiBatch> {
        guard(|| Ok(FfiBatch(self.get()?.clone())))
    }

    /// Serialises the batch as an Arrow IPC stream.
    #[napi(catch_unwind)]
    pub fn encode(&self) -> napi::Result<Buffer> {
        guard(|| {
            let batch = RecordBatch::from(self.get()?);
            let options = IpcWriteOptions::try_new(8, false, MetadataVersion::V5)?;
            let mut stream =
                StreamWriter::try_new_with_options(Vec::new(), &batch.schema(), options)?;
            stream.write(&batch)?;
            Ok(stream.into_inner()?.into())
        })
    }

    /// The approximate size of the rows in memory.
    #[napi(getter)]
    pub fn bytes(&self) -> f64 {
        self.0.as_ref().map_or(0, |batch| arrays::memory_size(batch)) as f64
    }

    /// Returns a new batch with the rows of this batch, followed by those of `next`.
    #[napi(catch_unwind)]
    pub fn concat(&self, next: &Batch) -> napi::Result<Self> {
        guard(|| {
            Self::of(arrow_select::concat::concat(&[self.get()?, next.get()?]).map_err(malformed))
        })
    }

    /// Returns a new batch whose column `name` has `text` wherever it is null or missing.
    #[napi(catch_unwind)]
    pub fn with_text(&self, name: String, text: String) -> napi::Result<Self> {
        guard(|| {
            let batch = self.get()?;
            let texts = match batch.column_by_name(&name).and_then(|it| it.as_string_opt::<i32>()) {
                Some(own) => {
                    StringArray::from_iter_values(own.iter().map(|it| it.unwrap_or(&text)))
                }
                None => StringArray::new_repeated(text, batch.len()),
            };
            Ok(Self::new(arrays::with_column(batch, &name, Arc::new(texts))?))
        })
    }

    /// The distinct values of the string column `name`.
    #[napi(catch_unwind)]
    pub fn distinct_texts(&self, name: String) -> napi::Result<Vec<Option<String>>> {
        guard(|| {
            let column = self.get()?.column_by_name(&name).and_then(|it| it.as_string_opt::<i32>());
            let mut texts: Vec<_> =
                column.ok_or_else(|| Error::internal("no such column"))?.iter().collect();
            texts.dedup();
            let distinct: BTreeSet<_> = texts.into_iter().collect();
            Ok(distinct.into_iter().map(|text| text.map(str::to_owned)).collect())
        })
    }

    /// Returns a new batch with the columns of both, which have as many rows and no name in common.
    #[napi(catch_unwind)]
    pub fn beside(&self, other: &Batch) -> napi::Result<Self> {
        guard(|| arrays::side_by_side(&[self.get()?.clone(), other.get()?.clone()]).map(Self::new))
    }

    #[napi]
    pub fn has_column(&self, name: String) -> bool {
        self.0.as_ref().is_some_and(|batch| batch.column_by_name(&name).is_some())
    }

    /// Returns a new batch of `rows` rows from `start`, which shares this one's memory.
    #[napi(catch_unwind)]
    pub fn slice(&self, start: u32, rows: u32) -> napi::Result<Self> {
        guard(|| Ok(Self::new(self.get()?.slice(start as usize, rows as usize))))
    }

    /// Returns a new batch with the rows of `values`, which has the same types, at these ascending
    /// positions.
    #[napi(catch_unwind)]
    pub fn splice(&self, values: &Batch, positions: Uint32Array) -> napi::Result<Self> {
        guard(|| arrays::splice(self.get()?, values.get()?, &positions).map(Self::new))
    }

    /// The number of rows, which is 0 once the batch is closed.
    #[napi(getter)]
    pub fn rows(&self) -> u32 {
        self.0.as_ref().map_or(0, |batch| batch.len() as u32)
    }

    /// Copies `rows` rows from `start` into a tree of new JavaScript buffers.
    #[napi(catch_unwind)]
    pub fn export(&self, start: u32, rows: u32) -> napi::Result<ExportedArray> {
        guard(|| {
            let rows: ArrayRef = Arc::new(self.get()?.slice(start as usize, rows as usize));
            Ok(export(arrays::without_runs(&rows)?))
        })
    }

    /// Like `export`, for decoding as rows: a mostly null array comes with `positions`.
    #[napi(catch_unwind)]
    pub fn export_packed(&self, start: u32, rows: u32) -> napi::Result<ExportedArray> {
        guard(|| Ok(export_packed(Arc::new(self.get()?.slice(start as usize, rows as usize)))))
    }

    /// Exports all rows and closes the batch. Large buffers are not copied, and so cannot be
    /// transferred to another thread.
    #[napi(catch_unwind)]
    pub fn export_and_close(&mut self) -> napi::Result<ExportedArray> {
        guard(|| {
            let rows = Arc::new(self.get()?.clone());
            self.close();
            Ok(export(rows))
        })
    }

    /// Moves the rows to a new batch, which closes this one.
    #[napi]
    pub fn take(&mut self) -> Self {
        Self(self.0.take())
    }

    /// Drops all but the first `rows` rows.
    #[napi(catch_unwind)]
    pub fn truncate(&mut self, rows: u32) -> napi::Result<()> {
        guard(|| {
            self.0 = self.0.take().map(|batch| batch.slice(0, batch.len().min(rows as usize)));
            Ok(())
        })
    }

    /// Frees the rows.
    #[napi]
    pub fn close(&mut self) {
        self.0 = None;
    }
}

impl Batch {
    pub fn new(batch: arrays::Batch) -> Self {
        Self(Some(batch))
    }

    pub fn get(&self) -> Result<&arrays::Batch> {
        self.0.as_ref().ok_or_else(|| Error::internal("a batch was used after it was closed"))
    }

    fn of(array: Result<ArrayRef>) -> Result<Self> {
        Ok(Self::new(array?.as_struct().clone()))
    }
}

/// The values of a dictionary node, which JavaScript has imported as a batch of one column.
fn dictionary_of(node: &Object) -> Result<ArrayRef> {
    Ok(field::<ClassInstance<Batch>>(node, "dictionary")?.get()?.column(0).clone())
}
