//! Converts Rust values and errors to JavaScript ones.

use lancewright_base::Error;
use napi::{Env, bindgen_prelude::ToNapiValue, sys};

/// Converts an error for N-API. The JavaScript error's message is JSON, from which TypeScript makes
/// a `LanceError`.
pub fn to_js(error: Error) -> napi::Error {
    napi::Error::from_reason(to_json(&error))
}

pub fn to_json(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).expect("plain data has a JSON form")
}

/// Converts `value` to JavaScript, and returns its N-API handle.
pub fn handle_of(env: &Env, value: impl ToNapiValue) -> napi::Result<sys::napi_value> {
    // SAFETY: an `Env` exists only on its own thread, while it is alive.
    unsafe { ToNapiValue::to_napi_value(env.raw(), value) }
}
