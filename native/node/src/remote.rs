//! Files in a store that only JavaScript can reach. Rust hands over parts and asks for ranges.

use std::{ops::Range, ptr::null_mut, sync::Arc};

use arrow_buffer::Buffer;
use async_trait::async_trait;
use bytes::Bytes;
use lancewright_file::{
    Code, Error, Result,
    read::Source,
    write::{Destination, Sink},
};
use napi::{
    Env, JsValue,
    bindgen_prelude::{ToNapiValue, Unknown},
    check_status, sys,
};
use napi_derive::napi;
use tokio::sync::oneshot;

use crate::{
    mailbox::{Mailbox, Opaque},
    values::{Copied, TypedArray, handle_of},
};

/// Smaller writes are gathered, because each hand-over takes a turn of the event loop.
const PART_BYTES: usize = 1 << 20;

/// A request costs about as much as transferring this much.
const GAP_BYTES: u64 = 256 << 10;

/// How JavaScript answers a call. It keeps the cause of a failure to itself.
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

/// A JavaScript function `(reply, first, second, third)` that any thread can call. It does not
/// keep the event loop alive.
pub struct Callback {
    mailbox: Arc<Mailbox>,
    reference: Opaque<sys::napi_ref__>,
}

impl Callback {
    pub fn new(env: &Env, function: Unknown) -> napi::Result<Arc<Self>> {
        let (mailbox, mut reference) = (Mailbox::of(env)?, null_mut());
        // SAFETY: the handle belongs to the current call, and the out-pointer is valid.
        check_status!(unsafe {
            sys::napi_create_reference(env.raw(), function.raw(), 1, &mut reference)
        })?;
        Ok(Arc::new(Self { mailbox, reference: Opaque(reference) }))
    }

    pub async fn call(
        self: &Arc<Self>,
        arguments: impl FnOnce(&Env) -> napi::Result<Vec<sys::napi_value>> + Send + 'static,
    ) -> Result<Vec<u8>> {
        let (sender, answer) = oneshot::channel();
        let this = self.clone();
        // If the call cannot be made, the reply is dropped, and that reads as a failure.
        self.mailbox.post(move |env| {
            let _ = arguments(env).and_then(|rest| this.invoke(env, Reply(Some(sender)), rest));
        });
        answer.await.map_err(|_| Error::new(Code::Storage, "The store failed."))
    }

    fn invoke(
        &self,
        env: &Env,
        reply: impl ToNapiValue,
        mut arguments: Vec<sys::napi_value>,
    ) -> napi::Result<()> {
        arguments.insert(0, handle_of(env, reply)?);
        let (this, mut function) = (handle_of(env, ())?, null_mut());
        // SAFETY: this is the reference's own thread, and `self` keeps it from being deleted. All
        // handles were made in the current scope.
        unsafe {
            check_status!(sys::napi_get_reference_value(
                env.raw(),
                self.reference.get(),
                &mut function
            ))?;
            check_status!(sys::napi_call_function(
                env.raw(),
                this,
                function,
                arguments.len(),
                arguments.as_ptr(),
                null_mut()
            ))
        }
    }
}

impl Drop for Callback {
    fn drop(&mut self) {
        let reference = Opaque(self.reference.get());
        self.mailbox.post(move |env| {
            // SAFETY: the job runs on the reference's own thread, and nothing else has the reference.
            unsafe { sys::napi_delete_reference(env.raw(), reference.get()) };
        });
    }
}

/// Calls `(reply, name, bytes, isLast)` for each part of each file.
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

    /// JavaScript has seen every name, and deletes through the store.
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
        self.callback.call(arguments).await.map(drop)
    }
}

#[async_trait]
impl Sink for Upload {
    async fn write(&mut self, buffers: Vec<Buffer>) -> Result<()> {
        // Sending only when more follows lets a small file go in one piece.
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

/// Calls `(reply, start, end)` for each range.
pub struct Ranges {
    pub callback: Arc<Callback>,
    pub label: String,
}

#[async_trait]
impl Source for Ranges {
    async fn read(&self, Range { start, end }: Range<u64>) -> Result<Bytes> {
        let arguments =
            move |env: &Env| Ok(vec![handle_of(env, start as f64)?, handle_of(env, end as f64)?]);
        let bytes = self.callback.call(arguments).await?;
        if bytes.len() as u64 != end - start {
            return Err(Error::corrupt(&self.label, "it ends too early"));
        }
        Ok(bytes.into())
    }

    fn gap_bytes(&self) -> u64 {
        GAP_BYTES
    }
}
