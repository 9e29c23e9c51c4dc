//! What the core and the SQL engine have in common. Knows nothing of Lance or of JavaScript.

pub mod casts;
mod error;
pub mod runtime;
pub mod types;

pub use error::{Code, Error, Result, panic_text};
