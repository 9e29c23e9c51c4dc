//! The one way from the pool back to a JavaScript thread.
//!
//! Each environment has a single thread-safe function. It holds the event loop open only while a
//! promise is pending. When a worker exits, Node frees that function whatever other threads are
//! doing, so it is kept behind a lock and taken away first.

use std::{
    cell::RefCell,
    collections::HashMap,
    ffi::c_void,
    panic::{AssertUnwindSafe, catch_unwind},
    ptr::{self, null_mut},
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use futures::FutureExt;
use lancewright_base::{
    Error, Result,
    runtime::{self, lock},
};
use napi::{
    Env,
    bindgen_prelude::{PromiseRaw, ToNapiValue},
    check_status, sys,
};

use crate::values::{handle_of, to_js};

type Job = Box<dyn FnOnce(&Env) + Send>;

thread_local! {
    static MAILBOXES: RefCell<HashMap<sys::napi_env, Arc<Mailbox>>> = RefCell::default();
}

/// An N-API pointer that other threads may store and pass on, but not dereference.
pub struct SendPtr<T>(pub *mut T);

// SAFETY: other threads only carry the pointer, or pass it to the one call that N-API makes
// thread-safe. Every other use is inside a job, which runs on the pointer's own thread.
unsafe impl<T> Send for SendPtr<T> {}
// SAFETY: a shared reference gives only a copy of the pointer, whose uses `Send` covers.
unsafe impl<T> Sync for SendPtr<T> {}

impl<T> SendPtr<T> {
    /// Returns the pointer. It is a method so that a closure captures the whole wrapper, which is
    /// `Send`, rather than the field, which is not.
    pub fn get(&self) -> *mut T {
        self.0
    }
}

pub struct Mailbox {
    function: Mutex<Option<SendPtr<sys::napi_threadsafe_function__>>>,
    pending_promises: AtomicUsize,
}

/// Runs `work` on the thread pool, and returns a JavaScript promise of its result. A panic rejects
/// the promise.
pub fn promise<'env, T: ToNapiValue + Send + 'static>(
    env: &'env Env,
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<PromiseRaw<'env, T>> {
    let mailbox = Mailbox::of(env).map_err(Error::internal)?;
    let (mut deferred, mut promise) = (null_mut(), null_mut());
    // SAFETY: the environment is alive and the out-pointers are valid.
    check_status!(unsafe { sys::napi_create_promise(env.raw(), &mut deferred, &mut promise) })
        .map_err(Error::internal)?;
    if mailbox.pending_promises.fetch_add(1, Relaxed) == 0 {
        mailbox.keep_loop_alive(env, true);
    }

    let deferred = SendPtr(deferred);
    runtime::spawn_detached(async move {
        let result = AssertUnwindSafe(work).catch_unwind().await;
        let result = result.unwrap_or_else(|panic| Err(Error::from_panic(panic.as_ref())));
        mailbox.clone().post(move |env| {
            if mailbox.pending_promises.fetch_sub(1, Relaxed) == 1 {
                mailbox.keep_loop_alive(env, false);
            }
            settle(env, deferred.get(), result);
        });
    });
    Ok(PromiseRaw::new(env.raw(), promise))
}

/// Resolves or rejects a promise. That fails only in an environment that is being torn down, where
/// no code is left to see the failure.
fn settle(env: &Env, deferred: sys::napi_deferred, result: Result<impl ToNapiValue>) {
    match result.map_err(to_js).and_then(|value| handle_of(env, value)) {
        // SAFETY: this is the promise's own thread, and the only use of `deferred`.
        Ok(value) => _ = unsafe { sys::napi_resolve_deferred(env.raw(), deferred, value) },
        Err(error) => {
            if let Ok(error) = handle_of(env, error) {
                // SAFETY: this is the promise's own thread, and the only use of `deferred`.
                unsafe { sys::napi_reject_deferred(env.raw(), deferred, error) };
            }
        }
    }
}

impl Mailbox {
    pub fn of(env: &Env) -> napi::Result<Arc<Self>> {
        if let Some(mailbox) = MAILBOXES.with_borrow(|all| all.get(&env.raw()).cloned()) {
            return Ok(mailbox);
        }
        let (name, mut function) = (handle_of(env, "lancewright")?, null_mut());
        // SAFETY: the environment is alive, `deliver` needs neither a JavaScript function nor a
        // context, and the out-pointer is valid.
        check_status!(unsafe {
            let (js, resource, data, context) = (null_mut(), null_mut(), null_mut(), null_mut());
            sys::napi_create_threadsafe_function(
                env.raw(),
                js,
                resource,
                name,
                0,
                1,
                data,
                None,
                context,
                Some(deliver),
                &mut function,
            )
        })?;
        let function = Mutex::new(Some(SendPtr(function)));
        let mailbox = Arc::new(Self { function, pending_promises: AtomicUsize::new(0) });
        mailbox.keep_loop_alive(env, false);
        // Hooks run last in, first out, so this one precedes the hook that frees the function.
        // SAFETY: `close` uses its argument only as a key.
        check_status!(unsafe {
            sys::napi_add_env_cleanup_hook(env.raw(), Some(close), env.raw().cast())
        })?;
        MAILBOXES.with_borrow_mut(|all| all.insert(env.raw(), mailbox.clone()));
        Ok(mailbox)
    }

    /// Runs `job` on the JavaScript thread, or drops it if that thread has ended.
    pub fn post(&self, job: impl FnOnce(&Env) + Send + 'static) {
        let job: *mut Job = Box::into_raw(Box::new(Box::new(job)));
        let mut function = lock(&self.function);
        let status = function.as_ref().map(|function| {
            let mode = sys::ThreadsafeFunctionCallMode::nonblocking;
            // SAFETY: the function is not freed before `close` has taken it, under this lock.
            unsafe { sys::napi_call_threadsafe_function(function.get(), job.cast(), mode) }
        });
        if status != Some(sys::Status::napi_ok) {
            // The queue is unbounded, so a failed call means that the function is closing. It must
            // not be used again.
            *function = None;
            drop(function);
            // SAFETY: the job was not queued, so this is still its only pointer.
            drop(unsafe { Box::from_raw(job) });
        }
    }

    fn keep_loop_alive(&self, env: &Env, hold: bool) {
        let Some(function) = &*lock(&self.function) else { return };
        // SAFETY: this is the function's own thread, and the lock shows that it is alive.
        unsafe {
            match hold {
                true => sys::napi_ref_threadsafe_function(env.raw(), function.get()),
                false => sys::napi_unref_threadsafe_function(env.raw(), function.get()),
            }
        };
    }
}

/// The thread-safe function's callback, which runs one job. Node passes a null `env` if the
/// environment is being torn down.
///
/// # Safety
///
/// `job` must be a pointer that `Mailbox::post` queued, and is passed here only once.
unsafe extern "C" fn deliver(
    env: sys::napi_env,
    _: sys::napi_value,
    _: *mut c_void,
    job: *mut c_void,
) {
    // SAFETY: `post` made this pointer with `Box::into_raw`, and Node delivers each job once.
    let job = unsafe { Box::from_raw(job.cast::<Job>()) };
    if !ptr::eq(env, null_mut()) {
        // Unwinding into Node would end the process.
        let _ = catch_unwind(AssertUnwindSafe(|| job(&Env::from_raw(env))));
    }
}

/// The environment's cleanup hook, which takes the thread-safe function away from other threads.
///
/// It is `unsafe` only to match N-API's signature: `env` is used as a key, and never dereferenced.
unsafe extern "C" fn close(env: *mut c_void) {
    if let Ok(Some(mailbox)) = MAILBOXES.try_with(|all| all.borrow_mut().remove(&env.cast())) {
        *lock(&mailbox.function) = None;
    }
}
