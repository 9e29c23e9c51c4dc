//! The SQL addon: parses, plans and runs statements with DataFusion. Its only file I/O is spilling.
//! JavaScript, its *host*, finds each table, supplies its rows and stores the results.

mod catalog;
mod corrections;
mod failure;
mod functions;
mod host;
mod memory;
mod plan;
mod run;
mod session;
mod statement;
mod syntax;
mod table;

use lancewright_base::runtime::Pool;
use lancewright_bridge::to_json;
use napi_derive::napi;

/// The version of lancewright that this addon was built from.
#[napi]
pub fn version() -> &'static str {
    env!("CARGO_PKG_VERSION")
}

/// Sets the size of the SQL engine's thread pool. Only the first call has an effect.
#[napi]
pub fn configure(threads: u32) {
    lancewright_bridge::configure(Pool {
        // Each call of a user-defined function blocks a thread, and the function may run statements
        // itself.
        waiting_threads: 512,
        // Planning recurses once for each operator of an expression.
        stack_bytes: 64 << 20,
        ..Pool::of(threads as usize)
    });
}

/// Splits a script at its semicolons. Returns JSON with the complete statements and the remaining
/// text.
#[napi(catch_unwind)]
pub fn split_script(text: String) -> String {
    to_json(&syntax::split_script(&text))
}

#[napi(catch_unwind)]
pub fn is_built_in(function: String) -> bool {
    session::is_built_in(&function)
}
