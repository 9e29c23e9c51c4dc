//! Writes and reads files in object stores, which only JavaScript can reach, by calling back into
//! it.

use std::{ops::Range, sync::Arc};

use arrow_buffer::Buffer;
use async_trait::async_trait;
use bytes::Bytes;
use lancewright_bridge::{Callback, handle_of};
use lancewright_file::{
    Code, Error, Result,
    read::Source,
    write::{Destination, Sink},
};
use napi::{Env, sys};
use napi_derive::napi;
use tokio::sync::oneshot;

use crate::values::{Copied, TypedArray};

/// The least bytes in each call of the upload callback, because each call takes a turn of the event
/// loop.
const PART_BYTES: usize = 1 << 20;

/// The gap below which two ranges are fetched in one request. A request costs about as much time as
/// transferring this many bytes.
const GAP_BYTES: u64 = 256 << 10;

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

/// Calls the JavaScript function with `(reply, ...arguments)`, and waits for the bytes of its
/// reply.
pub async fn ask(
    callback: &Arc<Callback>,
    arguments: impl FnOnce(&Env) -> napi::Result<Vec<sys::napi_value>> + Send + 'static,
) -> Result<Vec<u8>> {
    let (sender, answer) = oneshot::channel();
    // If the call cannot be made, the sender is dropped, which the receiver sees as a failure.
    callback.call(move |env| {
        Ok([vec![handle_of(env, Reply(Some(sender)))?], arguments(env)?].concat())
    });
    answer.await.map_err(|_| Error::new(Code::Storage, "The store failed."))
}

/// A destination that calls a JavaScript function with `(reply, name, bytes, isLast)` for each part
/// of each file.
pub struct Uploads(pub Arc<Callback>);

impl Destination for Uploads {
    fn create(&self, name: &str) -> Result<Box<dyn Sink>> {
        Ok(Box::new(Upload {
            callback: self.0.clone(),
            name: name.into(),
            pieces: Vec::new(),
            bytes: 0,
        }))
    }

    /// Does nothing: JavaScript knows every file's name, and deletes the files through the store.
    fn discard(&self, _: &str) {}
}

struct Upload {
    callback: Arc<Callback>,
    name: String,
    pieces: Vec<Buffer>,
    bytes: usize,
}

impl Upload {
    async fn send(&mut self, is_last: bool) -> Result<()> {
        let (name, pieces) = (self.name.clone(), std::mem::take(&mut self.pieces));
        self.bytes = 0;
        let arguments = move |env: &Env| {
            Ok(vec![
                handle_of(env, name)?,
                handle_of(env, Copied(&pieces))?,
                handle_of(env, is_last)?,
            ])
        };
        ask(&self.callback, arguments).await.map(drop)
    }
}

#[async_trait]
impl Sink for Upload {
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
pub struct Ranges {
    pub callback: Arc<Callback>,
    pub label: String,
}

#[async_trait]
impl Source for Ranges {
    async fn read(&self, Range { start, end }: Range<u64>) -> Result<Bytes> {
        let arguments =
            move |env: &Env| Ok(vec![handle_of(env, start as f64)?, handle_of(env, end as f64)?]);
        let bytes = ask(&self.callback, arguments).await?;
        if bytes.len() as u64 != end - start {
            return Err(Error::corrupt(&self.label, "it ends too early"));
        }
        Ok(bytes.into())
    }

    fn gap_bytes(&self) -> u64 {
        GAP_BYTES
    }
}
