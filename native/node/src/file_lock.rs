//! File locks, which the appender's write-ahead log needs and Node lacks.

use std::fs::{File, TryLockError};

use lancewright_bridge::guard;
use lancewright_file::Error;
use napi_derive::napi;

/// An exclusive lock on a file. The operating system releases it when the process ends, even after
/// a crash.
#[napi]
pub struct FileLock(Option<File>);

#[napi]
impl FileLock {
    /// Creates the file if necessary, and tries to lock it without waiting. `isHeld` tells whether
    /// that succeeded.
    #[napi(constructor, catch_unwind)]
    pub fn new(path: String) -> napi::Result<Self> {
        guard(|| {
            let failed = |cause| Error::io("lock", &path, &cause);
            let file = File::options().create(true).write(true).truncate(false).open(&path);
            let file = file.map_err(failed)?;
            match file.try_lock() {
                Ok(()) => Ok(Self(Some(file))),
                Err(TryLockError::WouldBlock) => Ok(Self(None)),
                Err(TryLockError::Error(cause)) => Err(failed(cause)),
            }
        })
    }

    #[napi(getter)]
    pub fn is_held(&self) -> bool {
        self.0.is_some()
    }

    #[napi]
    pub fn release(&mut self) {
        // A child between fork and exec shares the descriptor, so closing alone might not unlock.
        if let Some(file) = self.0.take() {
            let _ = file.unlock();
        }
    }
}
