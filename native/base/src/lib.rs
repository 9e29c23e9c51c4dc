//! Code that the core addon and the SQL addon share. It depends on neither Lance nor N-API.

pub mod casts;
mod error;
pub mod runtime;
pub mod types;

pub use error::{Code, Error, Result, panic_text};
