//! Code that the core addon and the SQL addon share. It depends on neither Lance nor N-API.

pub mod casts;
pub mod decimal;
mod error;
mod panics;
pub mod runtime;
pub mod types;
mod wording;

pub use error::{Code, Error, Result};
pub use panics::{panic_text, with_panic_location};
pub use wording::{Phrase, Setting, Term};
