//! Calls JavaScript functions from the thread pool.

use std::{marker::PhantomData, ptr::null_mut, sync::Arc};

use lancewright_base::{Error, Result};
use napi::{
    Env, JsValue,
    bindgen_prelude::{FnArgs, Function, JsValuesTupleIntoVec},
    check_status, sys,
};

use crate::{
    mailbox::{Mailbox, SendPtr},
    values::handle_of,
};

/// A JavaScript function that any thread can call with the tuple `Args`. It does not keep the event
/// loop alive.
pub struct Callback<Args> {
    mailbox: Arc<Mailbox>,
    reference: SendPtr<sys::napi_ref__>,
    arguments: PhantomData<fn(Args)>,
}

impl<Args: Send + 'static> Callback<Args>
where
    FnArgs<Args>: JsValuesTupleIntoVec,
{
    pub fn new(env: &Env, function: Function<FnArgs<Args>, ()>) -> Result<Arc<Self>> {
        let (mailbox, mut reference) = (Mailbox::of(env).map_err(Error::internal)?, null_mut());
        // SAFETY: the handle belongs to the current call, and the out-pointer is valid.
        let status =
            unsafe { sys::napi_create_reference(env.raw(), function.raw(), 1, &mut reference) };
        check_status!(status).map_err(Error::internal)?;
        Ok(Arc::new(Self { mailbox, reference: SendPtr(reference), arguments: PhantomData }))
    }

    /// Queues a call of the function on its JavaScript thread. If that thread has ended,
    /// `arguments` is dropped and no call is made.
    pub fn call(self: &Arc<Self>, arguments: Args) {
        let this = self.clone();
        self.mailbox.post(move |env| {
            let handles = FnArgs::from(arguments).into_vec(env.raw());
            _ = handles.and_then(|handles| this.invoke(env, &handles));
        });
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

impl<Args> Drop for Callback<Args> {
    fn drop(&mut self) {
        let reference = SendPtr(self.reference.get());
        self.mailbox.post(move |env| {
            // SAFETY: the job runs on the reference's own thread, and nothing else has the
            // reference.
            unsafe { sys::napi_delete_reference(env.raw(), reference.get()) };
        });
    }
}
