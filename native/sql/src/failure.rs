//! The errors of parsing, planning and running a statement, with their position in its text.

use datafusion::{
    arrow::error::ArrowError,
    common::{DataFusionError, SchemaError},
    sql::sqlparser::{parser::ParserError, tokenizer::Span},
};
use lancewright_base::{Code, Error, Phrase, Term, phrase, with_panic_location};
use serde::Serialize;

const MAX_MESSAGE_BYTES: usize = 400;

/// The result of parsing or planning.
pub type PlanResult<T> = Result<T, Box<Failure>>;

#[derive(Debug, Serialize)]
pub struct Failure {
    pub code: Code,
    /// The problem, in whole sentences.
    pub message: String,
    /// The ways out, the likeliest first.
    pub remedy: Vec<Phrase>,
    /// The line and column in the statement, both counted from 1.
    pub at: Option<(u64, u64)>,
    /// An unknown name, and the names that exist. The host suggests the nearest of those.
    pub unknown: Option<(String, Vec<String>)>,
}

impl Failure {
    pub fn new(code: Code, message: impl Into<String>) -> Box<Self> {
        Box::new(Self {
            code,
            message: message.into(),
            remedy: Vec::new(),
            at: None,
            unknown: None,
        })
    }

    pub fn invalid(message: impl Into<String>) -> Box<Self> {
        Self::new(Code::InvalidArgument, message)
    }

    pub fn unsupported(what: &str) -> Box<Self> {
        Self::new(Code::Unsupported, format!("{what} is not supported."))
    }

    /// Adds a way out: a clause in lower case without a full stop. Several are joined by "or".
    pub fn with_remedy(mut self: Box<Self>, way_out: impl Into<Phrase>) -> Box<Self> {
        self.remedy.push(way_out.into());
        self
    }

    pub fn unknown_column(name: &str, known: Vec<String>) -> Box<Self> {
        Self::invalid(format!("There is no column {name:?}.")).among(name, known)
    }

    pub fn ambiguous_column(name: &str) -> Box<Self> {
        Self::invalid(format!("More than one table has a column {name:?}."))
            .with_remedy("put a table's name before it")
    }

    /// Sets the failure's position, unless it has one already.
    pub fn at(mut self: Box<Self>, Span { start, .. }: Span) -> Box<Self> {
        self.at = self.at.or((start.line > 0).then_some((start.line, start.column)));
        self
    }

    pub fn among(mut self: Box<Self>, name: &str, known: Vec<String>) -> Box<Self> {
        self.unknown = Some((name.to_owned(), known));
        self
    }

    /// Converts a message of `sqlparser`, moving the position at its end into `at`.
    fn of_syntax(text: &str) -> Box<Self> {
        let split = || {
            let (problem, position) = text.rsplit_once(" at Line: ")?;
            let (line, column) = position.split_once(", Column: ")?;
            Some((problem, Some((line.parse().ok()?, column.parse().ok()?))))
        };
        let (problem, at) = split().unwrap_or((text, None));
        let problem = problem
            .replace("found: EOF", "found: the end")
            .replacen("Expected:", "Expected", 1)
            .replacen("found:", "but found", 1);
        Box::new(Self { at, ..*Self::invalid(sentence(&problem)) })
    }
}

impl From<Error> for Box<Failure> {
    fn from(error: Error) -> Self {
        Box::new(Failure { remedy: error.remedy, ..*Failure::new(error.code, error.message) })
    }
}

impl From<ParserError> for Box<Failure> {
    fn from(error: ParserError) -> Self {
        match error {
            ParserError::TokenizerError(text) | ParserError::ParserError(text) => {
                Failure::of_syntax(&text)
            }
            ParserError::RecursionLimitExceeded => {
                Failure::new(Code::LimitExceeded, "The statement is nested too deeply.")
                    .with_remedy("split it with WITH")
            }
        }
    }
}

impl From<DataFusionError> for Box<Failure> {
    fn from(all: DataFusionError) -> Self {
        let error = all.iter().next().unwrap_or(&all);
        let mut failure = match error.find_root() {
            DataFusionError::SQL(cause, _) => (**cause).clone().into(),
            DataFusionError::SchemaError(cause, _) => of_schema(cause),
            _ => from_datafusion(error).into(),
        };
        let span = error.diagnostic().and_then(|diagnostic| diagnostic.span);
        failure.at = failure.at.or(span.map(|span| (span.start.line, span.start.column)));
        failure
    }
}

fn of_schema(error: &SchemaError) -> Box<Failure> {
    match error {
        SchemaError::FieldNotFound { field, valid_fields } => {
            // If the column exists under another table, names are qualified. Otherwise the unknown
            // name would be suggested for itself.
            let is_elsewhere = valid_fields.iter().any(|valid| valid.name == field.name);
            let name = |column: &datafusion::common::Column| match is_elsewhere {
                true => column.flat_name(),
                false => column.name.clone(),
            };
            let mut known: Vec<_> = valid_fields.iter().map(name).collect();
            let mut seen = foldhash::HashSet::default();
            known.retain(|name| seen.insert(name.clone()));
            Failure::unknown_column(&name(field), known)
        }
        SchemaError::AmbiguousReference { field } => Failure::ambiguous_column(&field.name),
        other => Failure::invalid(sentence(&other.to_string())),
    }
}

/// Converts a DataFusion error to one with our code and wording.
pub fn from_datafusion(error: &DataFusionError) -> Error {
    let root = error.find_root();
    let said = |code, text: &str| Error::new(code, sentence(text));
    match root {
        DataFusionError::External(cause) => cause
            .downcast_ref::<Error>()
            .cloned()
            .unwrap_or_else(|| said(Code::InvalidValue, &cause.to_string())),
        DataFusionError::ArrowError(cause, _) => match &**cause {
            ArrowError::IoError(_, cause) => spill_error(cause),
            ArrowError::DivideByZero => {
                Error::new(Code::InvalidValue, "A number is divided by zero.")
                    .with_remedy("divide by nullif(x, 0) to get null instead")
            }
            ArrowError::ArithmeticOverflow(text) => {
                said(Code::InvalidValue, &format!("A result is too large for its type. {text}"))
                    .with_remedy("CAST an operand to a larger type")
            }
            ArrowError::CastError(text)
            | ArrowError::ComputeError(text)
            | ArrowError::ParseError(text)
            | ArrowError::InvalidArgumentError(text) => said(Code::InvalidValue, text),
            cause => said(Code::InvalidValue, &cause.to_string()),
        },
        DataFusionError::IoError(cause) => spill_error(cause),
        DataFusionError::ResourcesExhausted(cause) => Error::new(
            Code::LimitExceeded,
            format!(
                "The statement needs more memory than it may use. {}",
                sentence(cause.split(" with ").next().unwrap_or(cause))
            ),
        )
        .with_remedy(phrase!["raise ", Term::option("memoryLimit")]),
        DataFusionError::NotImplemented(text) => said(Code::Unsupported, text),
        DataFusionError::Execution(text) => said(Code::InvalidValue, text),
        DataFusionError::ExecutionJoin(cause) => {
            Error::internal(with_panic_location(&cause.to_string()))
        }
        // DataFusion also reports a function call with wrong argument types as an internal error.
        DataFusionError::Plan(text) | DataFusionError::Internal(text) => {
            said(Code::InvalidArgument, text)
        }
        other => said(Code::InvalidArgument, &other.message()),
    }
}

/// Wraps one of our errors so that it passes through DataFusion, and `from_datafusion` recovers it.
pub fn external_error(error: Error) -> DataFusionError {
    DataFusionError::External(Box::new(error))
}

/// An error of ours, with its remedy, for code that must return DataFusion's.
pub fn refusal(code: Code, problem: impl Into<String>, remedy: &str) -> DataFusionError {
    external_error(Error::new(code, problem).with_remedy(remedy))
}

fn spill_error(cause: &std::io::Error) -> Error {
    Error::new(Code::Storage, format!("Cannot spill to disk: {cause}."))
        .with_remedy(phrase!["check ", Term::option("spillDirectory")])
}

/// Formats `text` as one line of bounded length that ends with a full stop.
fn sentence(text: &str) -> String {
    let lines = text.lines().map(str::trim);
    let lines =
        lines.filter(|line| !line.is_empty() && !line.starts_with("This issue was likely caused"));
    let mut text = lines.collect::<Vec<_>>().join(" ");
    // DataFusion's messages can include a whole expression tree.
    if text.len() > MAX_MESSAGE_BYTES {
        text.truncate(text.floor_char_boundary(MAX_MESSAGE_BYTES));
        text.push_str("..");
    }
    if !text.ends_with(['.', '?']) {
        text.push('.');
    }
    text
}
