//! Calls JavaScript functions from the thread pool.

use std::{ptr::null_mut, sync::Arc};

use napi::{Env, JsValue, bindgen_prelude::Unknown, check_status, sys};

use crate::{
    handle_of,
    mailbox::{Mailbox, Opaque},
};

/// A JavaScript function that any thread can call. It does not keep the event loop alive.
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

    /// Queues a call of the function on its JavaScript thread, where `arguments` makes the argument
    /// values. If that thread has ended, `arguments` is dropped and no call is made.
    pub fn call(
        self: &Arc<Self>,
        arguments: impl FnOnce(&Env) -> napi::Result<Vec<sys::napi_value>> + Send + 'static,
    ) {
        let this = self.clone();
        self.mailbox.post(move |env| _ = arguments(env).and_then(|all| this.invoke(env, &all)));
    }

    fn invoke(&self, env: &Env, arguments: &[sys::napi_value]) -> napi::Result<()> {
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
