//! The SQL addon: parses, plans and runs statements with DataFusion. Its only file I/O is spilling.
//! JavaScript, its *host*, finds each table, supplies its rows and stores the results.

mod catalog;
mod columns;
mod corrections;
mod failure;
mod filter;
mod functions;
mod host;
mod memory;
mod plan;
mod run;
mod session;
mod statement;
mod syntax;
mod table;

use lancewright_base::runtime::PoolConfig;
use lancewright_bridge::{guard, to_json};
use napi_derive::napi;

/// The version of lancewright that this addon was built from.
#[napi]
pub fn version() -> &'static str {
    env!("CARGO_PKG_VERSION")
}

/// Sets the size of the SQL engine's thread pool. Only the first call has an effect.
#[napi]
pub fn configure(threads: u32) {
    lancewright_bridge::configure(PoolConfig {
        // Each call of a user-defined function blocks a thread, and the function may run statements
        // itself.
        blocking_threads: 512,
        // Planning recurses once for each operator of an expression.
        stack_bytes: 64 << 20,
        ..PoolConfig::of(threads as usize)
    });
}

/// Splits a script at its semicolons. Returns JSON with the complete statements and the remaining
/// text.
#[napi(catch_unwind)]
pub fn split_script(text: String) -> napi::Result<String> {
    guard(|| Ok(to_json(&syntax::split_script(&text))))
}

/// Whether the engine has a function of this name.
#[napi(catch_unwind)]
pub fn is_built_in(name: String) -> napi::Result<bool> {
    guard(|| Ok(session::is_built_in(&name)))
}
