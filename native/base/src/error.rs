//! The error type of all native code. TypeScript turns it into a `LanceError`.

use std::{any::Any, fmt, io};

use arrow_schema::ArrowError;
use serde::Serialize;

use crate::{
    panics::{panic_text, with_panic_location},
    wording::Phrase,
};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The `LanceError` codes that native work can end with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Code {
    InvalidArgument,
    InvalidValue,
    SchemaMismatch,
    NotFound,
    Conflict,
    Storage,
    Corrupt,
    Unsupported,
    LimitExceeded,
    Closed,
    Internal,
}

#[derive(Clone, Debug, Serialize)]
pub struct Error {
    pub code: Code,
    /// The problem, in whole sentences. It names no option: advice goes in `remedy`.
    pub message: String,
    /// The ways out, the likeliest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub remedy: Vec<Phrase>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<u64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub path: Vec<String>,
}

impl Error {
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self {
            code,
            message: message.into(),
            remedy: Vec::new(),
            file: None,
            line: None,
            path: Vec::new(),
        }
    }

    /// Adds a way out: a clause in lower case without a full stop. Several are joined by "or".
    pub fn with_remedy(mut self, way_out: impl Into<Phrase>) -> Self {
        self.remedy.push(way_out.into());
        self
    }

    /// Sets the error's `file` field. The message is unchanged, so it should name the file already.
    pub fn about(self, file: impl fmt::Display) -> Self {
        Self { file: Some(file.to_string()), ..self }
    }

    /// Sets the error's `file` and `line`, and puts both before its message.
    pub fn at(self, file: &str, line: Option<u64>) -> Self {
        let place = line.map_or(file.to_owned(), |line| format!("{file}, line {line}"));
        Self { message: format!("{place}: {}", self.message), line, ..self }.about(file)
    }

    pub fn internal(cause: impl fmt::Display) -> Self {
        let message = format!("Internal error: {cause}. This is a bug in lancewright.");
        Self::new(Code::Internal, message)
    }

    pub fn closed() -> Self {
        Self::new(Code::Closed, "The operation was stopped.")
    }

    /// An I/O error that occurred on `file`. `action` is a verb for the message, such as "read".
    pub fn io(action: &str, file: impl fmt::Display, cause: &io::Error) -> Self {
        let code = match cause.kind() {
            io::ErrorKind::NotFound if action == "read" => Code::NotFound,
            io::ErrorKind::UnexpectedEof => return Self::corrupt(file, "it ends too early"),
            _ => Code::Storage,
        };
        Self::new(code, format!("Cannot {action} {file}: {cause}.")).about(file)
    }

    pub fn corrupt(file: impl fmt::Display, cause: impl fmt::Display) -> Self {
        Self::new(Code::Corrupt, format!("{file} is damaged: {cause}."))
            .with_remedy("restore it from a copy")
            .with_remedy("open a version that does not use it")
            .about(file)
    }

    /// An internal error with a caught panic's message and location.
    pub fn from_panic(payload: &(dyn Any + Send)) -> Self {
        Self::internal(with_panic_location(panic_text(payload)))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        Self::internal(error)
    }
}
