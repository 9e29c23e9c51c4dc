//! A native stream that JavaScript reads, with one promise for each item.

use std::sync::Arc;

use futures::{
    StreamExt,
    stream::{AbortHandle, BoxStream, abortable},
};
use lancewright_base::{Result, runtime};
use napi::{
    Env,
    bindgen_prelude::{PromiseRaw, ToNapiValue},
};
use tokio::sync::Mutex;

use crate::mailbox::promise;

pub struct JsStream<T> {
    items: Arc<Mutex<BoxStream<'static, Result<T>>>>,
    stop: AbortHandle,
}

impl<T: Send + 'static> JsStream<T> {
    pub fn new(items: BoxStream<'static, Result<T>>) -> Self {
        let (items, stop) = abortable(items);
        Self { items: Arc::new(Mutex::new(items.boxed())), stop }
    }

    /// Returns a promise of the next item, converted by `wrap`, or of null at the end of the
    /// stream.
    pub fn next<'env, Wrapped: ToNapiValue + Send + 'static>(
        &self,
        env: &'env Env,
        wrap: fn(T) -> Wrapped,
    ) -> Result<PromiseRaw<'env, Option<Wrapped>>> {
        let items = self.items.clone();
        promise(env, async move { Ok(items.lock().await.next().await.transpose()?.map(wrap)) })
    }

    /// Drops the stream, and with it its open files and read-ahead. A pending `next` resolves to
    /// null.
    pub fn close(&self) {
        self.stop.abort();
        let items = self.items.clone();
        runtime::spawn_detached(
            async move { *items.lock().await = futures::stream::empty().boxed() },
        );
    }
}
