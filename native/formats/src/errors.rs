//! Makes the errors of imports and exports. [`Error::at`] adds the file and line.

use std::{fmt::Display, panic::AssertUnwindSafe};

use lancewright_file::{Code, Error, Result, panic_text};

/// The most characters of a value that an error message shows.
const MAX_EXCERPT_CHARS: usize = 60;

pub fn invalid(message: impl Into<String>) -> Error {
    Error::new(Code::InvalidValue, message)
}

pub fn limit_exceeded(message: impl Into<String>) -> Error {
    Error::new(Code::LimitExceeded, message)
}

pub fn unsupported(message: impl Into<String>) -> Error {
    Error::new(Code::Unsupported, message)
}

pub fn damaged(file: &str, format: &str, cause: impl Display) -> Error {
    let cause = cause.to_string();
    let cause = cause.trim_end_matches('.');
    invalid(format!("the {format} data is cut short or damaged ({cause}). Get the file anew."))
        .at(file, None)
}

/// Runs a library's decoder, and reports any error or panic in it as a damaged file.
pub fn decoding<T, E: Display>(
    file: &str,
    format: &str,
    decode: impl FnOnce() -> Result<T, E>,
) -> Result<T> {
    let cause = match std::panic::catch_unwind(AssertUnwindSafe(decode)) {
        Ok(Ok(value)) => return Ok(value),
        Ok(Err(cause)) => cause.to_string(),
        Err(panic) => panic_text(panic.as_ref()).to_owned(),
    };
    let message = format!(
        "the {format} data is cut short, damaged, or of a kind that cannot be decoded ({cause})."
    );
    Err(invalid(message).at(file, None))
}

/// Formats text for an error message: truncated, quoted, and with control characters escaped.
pub fn excerpt(text: impl AsRef<[u8]>) -> String {
    let text = text.as_ref();
    let text = String::from_utf8_lossy(&text[..text.len().min(MAX_EXCERPT_CHARS * 4 + 4)]);
    match text.char_indices().nth(MAX_EXCERPT_CHARS) {
        Some((end, _)) => format!("{:?}…", &text[..end]),
        None => format!("{text:?}"),
    }
}
