//! The SQL addon: parses, plans and runs statements with DataFusion. It touches no file but to
//! spill. JavaScript, its *host*, finds each table, supplies its rows and stores the results.
//! `lib/sql/engine.ts` declares the same exports for TypeScript.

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

/// That of the package which it belongs to.
#[napi]
pub fn version() -> &'static str {
    env!("CARGO_PKG_VERSION")
}

/// Sizes the engine's thread pool. Only the first call counts.
#[napi]
pub fn configure(threads: u32) {
    lancewright_bridge::configure(Pool {
        // A thread waits for each call of a user's function, and that may run statements too.
        waiting_threads: 512,
        // Planning recurses once for each operator of an expression.
        stack_bytes: 64 << 20,
        ..Pool::of(threads as usize)
    });
}

/// JSON: the statements that a semicolon ends, and the text after them.
#[napi(catch_unwind)]
pub fn split_script(text: String) -> String {
    to_json(&syntax::split_script(&text))
}

#[napi(catch_unwind)]
pub fn is_built_in(function: String) -> bool {
    session::is_built_in(&function)
}
