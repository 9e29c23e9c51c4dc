//! Writes and reads files in object stores, which only JavaScript can reach, by calling back into
//! it.

use std::{ops::Range, sync::Arc};

use arrow_buffer::Buffer;
use async_trait::async_trait;
use bytes::Bytes;
use lancewright_bridge::Callback;
use lancewright_file::{
    Code, Error, Result,
    read::Source,
    write::{Destination, Sink},
};
use napi::bindgen_prelude::{FnArgs, Function, JsValuesTupleIntoVec};
use napi_derive::napi;
use tokio::sync::oneshot;

use crate::values::{CopiedBuffer, TypedArray};

/// The least bytes in each call of the upload callback, because each call takes a turn of the event
/// loop.
const PART_BYTES: usize = 1 << 20;

/// The gap below which two ranges are fetched in one request. A request costs about as much time as
/// transferring this many bytes.
const COALESCE_GAP: u64 = 256 << 10;

/// Answers one call from the addon. JavaScript calls `resolve` or `reject` exactly once, and keeps
/// the cause of a rejection itself.
#[napi]
pub struct Reply(Option<oneshot::Sender<Vec<u8>>>);

#[napi]
impl Reply {
    #[napi]
    pub fn resolve(&mut self, bytes: Option<TypedArray>) {
        if let Some(sender) = self.0.take() {
            let _ = sender.send(bytes.map(|bytes| bytes.to_vec()).unwrap_or_default());
        }
    }

    #[napi]
    pub fn reject(&mut self) {
        self.0 = None;
    }
}

/// Stores the next part of a file: `(reply, name, bytes, isLast)`.
#[napi]
pub type Upload<'env> = Function<'env, FnArgs<(Reply, String, CopiedBuffer, bool)>, ()>;

/// Replies with the bytes of a file from an offset up to another: `(reply, start, end)`.
#[napi]
pub type ReadRange<'env> = Function<'env, FnArgs<(Reply, f64, f64)>, ()>;

/// Calls a JavaScript function with `arguments`, which include a reply, and waits for that reply's
/// bytes.
pub async fn call_js<Args: Send + 'static>(
    callback: &Arc<Callback<Args>>,
    arguments: impl FnOnce(Reply) -> Args,
) -> Result<Vec<u8>>
where
    FnArgs<Args>: JsValuesTupleIntoVec,
{
    let (sender, answer) = oneshot::channel();
    // If the call cannot be made, the sender is dropped, which the receiver sees as a failure.
    callback.call(arguments(Reply(Some(sender))));
    answer.await.map_err(|_| Error::new(Code::Storage, "The store failed."))
}

/// A destination that calls a JavaScript function with `(reply, name, bytes, isLast)` for each part
/// of each file.
pub struct Uploads(pub Arc<Callback<(Reply, String, CopiedBuffer, bool)>>);

impl Destination for Uploads {
    fn create(&self, name: &str) -> Result<Box<dyn Sink>> {
        Ok(Box::new(UploadSink {
            callback: self.0.clone(),
            name: name.into(),
            pieces: Vec::new(),
            bytes: 0,
        }))
    }

    /// Does nothing: JavaScript knows every file's name, and deletes the files through the store.
    fn discard(&self, _: &str) {}
}

struct UploadSink {
    callback: Arc<Callback<(Reply, String, CopiedBuffer, bool)>>,
    name: String,
    pieces: Vec<Buffer>,
    bytes: usize,
}

impl UploadSink {
    async fn send(&mut self, is_last: bool) -> Result<()> {
        let (name, pieces) = (self.name.clone(), std::mem::take(&mut self.pieces));
        self.bytes = 0;
        call_js(&self.callback, |reply| (reply, name, CopiedBuffer(pieces), is_last))
            .await
            .map(drop)
    }
}

#[async_trait]
impl Sink for UploadSink {
    async fn write(&mut self, buffers: Vec<Buffer>) -> Result<()> {
        // A part is sent only once more bytes follow it, so that a small file is uploaded in one
        // call.
        if self.bytes >= PART_BYTES {
            self.send(false).await?;
        }
        self.bytes += buffers.iter().map(Buffer::len).sum::<usize>();
        self.pieces.extend(buffers);
        Ok(())
    }

    async fn finish(mut self: Box<Self>) -> Result<()> {
        self.send(true).await
    }
}

/// A source that calls a JavaScript function with `(reply, start, end)` for each byte range.
pub struct RemoteSource {
    pub callback: Arc<Callback<(Reply, f64, f64)>>,
    pub label: String,
}

#[async_trait]
impl Source for RemoteSource {
    async fn read(&self, Range { start, end }: Range<u64>) -> Result<Bytes> {
        let bytes = call_js(&self.callback, |reply| (reply, start as f64, end as f64)).await?;
        if bytes.len() as u64 != end - start {
            return Err(Error::corrupt(&self.label, "it ends too early"));
        }
        Ok(bytes.into())
    }

    fn coalesce_gap(&self) -> u64 {
        COALESCE_GAP
    }
}
