//! Converts Rust values and errors to JavaScript ones.

use std::panic::{AssertUnwindSafe, catch_unwind};

use lancewright_base::{Error, Result};
use napi::{Env, bindgen_prelude::ToNapiValue, sys};

/// Converts an error for N-API. The JavaScript error's message is JSON, from which TypeScript makes
/// a `LanceError`.
pub fn to_js(error: Error) -> napi::Error {
    napi::Error::from_reason(to_json(&error))
}

/// Runs the body of a synchronous export, and converts its error for JavaScript. A panic becomes an
/// internal error with its location, which the `catch_unwind` attribute of `#[napi]` would lose.
pub fn guard<T>(body: impl FnOnce() -> Result<T>) -> napi::Result<T> {
    let result = catch_unwind(AssertUnwindSafe(body));
    result.unwrap_or_else(|panic| Err(Error::from_panic(panic.as_ref()))).map_err(to_js)
}

pub fn to_json(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).expect("plain data has a JSON form")
}

/// Converts `value` to JavaScript, and returns its N-API handle.
pub fn handle_of(env: &Env, value: impl ToNapiValue) -> napi::Result<sys::napi_value> {
    // SAFETY: an `Env` exists only on its own thread, while it is alive.
    unsafe { ToNapiValue::to_napi_value(env.raw(), value) }
}

#[cfg(test)]
mod tests {
    use lancewright_base::runtime::{PoolConfig, configure};

    use super::*;

    #[test]
    fn a_panic_in_an_export_is_an_internal_error_with_its_location() {
        let print = std::panic::take_hook();
        configure(PoolConfig::of(1));
        let (line, result) = (line!(), guard::<()>(|| panic!("on purpose")));
        std::panic::set_hook(print);
        let reason = result.expect_err("the body panics").reason.clone();
        assert!(reason.starts_with(r#"{"code":"INTERNAL""#), "{reason}");
        assert!(
            reason.contains(&format!("on purpose (at bridge/src/values.rs:{line})")),
            "{reason}"
        );
    }
}
