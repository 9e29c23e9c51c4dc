//! The `Batch` class: a record batch in native memory.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, RecordBatch, cast::AsArray};
use arrow_ipc::{
    MetadataVersion,
    reader::StreamReader,
    writer::{IpcWriteOptions, StreamWriter},
};
use lancewright_bridge::{Parcel, to_js};
use lancewright_file::{Error, Result, arrays};
use napi::{
    Env,
    bindgen_prelude::{Buffer, Object},
};
use napi_derive::napi;

use crate::{
    export, import_arrow, import_rows,
    values::{TypedArray, malformed},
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
        Self::of(import_rows::import(&root, rows as usize))
    }

    /// Copies `rows` rows from `start` of a tree of Arrow buffers. `import_arrow.rs` reads the
    /// tree.
    #[napi(factory, catch_unwind)]
    pub fn from_arrow(root: Object, start: i64, rows: u32) -> napi::Result<Self> {
        Self::of(import_arrow::import(&root, start as usize..start as usize + rows as usize))
    }

    /// Reads a batch from the Arrow IPC stream that `encode` wrote.
    #[napi(factory, catch_unwind)]
    pub fn decode(bytes: TypedArray) -> napi::Result<Self> {
        let read = |bytes: &[u8]| {
            let mut batches = StreamReader::try_new(bytes, None)?;
            batches
                .next()
                .ok_or_else(|| Error::internal("a stream has no batch"))?
                .map_err(Error::from)
        };
        Ok(Self::new(bytes.with_bytes(read).map_err(to_js)?.into()))
    }

    #[napi(factory, catch_unwind)]
    pub fn from_parcel(parcel: Parcel) -> Self {
        Self::new(parcel.0)
    }

    #[napi(catch_unwind)]
    pub fn to_parcel(&self) -> napi::Result<Parcel> {
        Ok(Parcel(self.get().map_err(to_js)?.clone()))
    }

    /// Serialises the batch as an Arrow IPC stream.
    #[napi(catch_unwind)]
    pub fn encode(&self) -> napi::Result<Buffer> {
        let write = || -> Result<_> {
            let batch = RecordBatch::from(self.get()?);
            let options = IpcWriteOptions::try_new(8, false, MetadataVersion::V5)?;
            let mut stream =
                StreamWriter::try_new_with_options(Vec::new(), &batch.schema(), options)?;
            stream.write(&batch)?;
            Ok(stream.into_inner()?)
        };
        Ok(write().map_err(to_js)?.into())
    }

    /// The approximate size of the rows in memory.
    #[napi(getter)]
    pub fn bytes(&self) -> f64 {
        self.0.as_ref().map_or(0, |batch| arrays::weight(batch)) as f64
    }

    /// Returns a new batch with the rows of this batch, followed by those of `next`.
    #[napi(catch_unwind)]
    pub fn concat(&self, next: &Batch) -> napi::Result<Self> {
        let join = || arrow_select::concat::concat(&[self.get()?, next.get()?]).map_err(malformed);
        Self::of(join())
    }

    #[napi(getter)]
    pub fn rows(&self) -> u32 {
        self.0.as_ref().map_or(0, |batch| batch.len() as u32)
    }

    /// Copies `rows` rows from `start` into a tree of new JavaScript buffers.
    #[napi(catch_unwind)]
    pub fn export<'env>(
        &self,
        env: &'env Env,
        start: u32,
        rows: u32,
    ) -> napi::Result<Object<'env>> {
        export::export(
            env,
            Arc::new(self.get().map_err(to_js)?.slice(start as usize, rows as usize)),
        )
    }

    /// Exports all rows and closes the batch. Large buffers are not copied, and so cannot be
    /// transferred to another thread.
    #[napi(catch_unwind)]
    pub fn hand_over<'env>(&mut self, env: &'env Env) -> napi::Result<Object<'env>> {
        let rows = Arc::new(self.get().map_err(to_js)?.clone());
        self.close();
        export::export(env, rows)
    }

    /// Moves the rows to a new batch, which closes this one.
    #[napi]
    pub fn take(&mut self) -> Self {
        Self(self.0.take())
    }

    /// Drops all but the first `rows` rows.
    #[napi(catch_unwind)]
    pub fn truncate(&mut self, rows: u32) {
        self.0 = self.0.take().map(|batch| batch.slice(0, batch.len().min(rows as usize)));
    }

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

    fn of(array: Result<ArrayRef>) -> napi::Result<Self> {
        Ok(Self::new(array.map_err(to_js)?.as_struct().clone()))
    }
}
