//! Reads many files as one stream of batches.

mod folders;
mod open;
mod options;
mod pieces;
mod run;

use std::sync::Arc;

use futures::{StreamExt, stream::BoxStream};
use lancewright_file::{Result, arrays::Batch, runtime};
use tokio::sync::mpsc;

pub use crate::{input::Origin, text::Reject};
use crate::{
    text::{Chunk, Place},
    types::Field,
};
pub use options::{DateFormat, Detected, Format, Header, Options, Order, Report};

pub struct Job {
    pub inputs: Vec<Input>,
    pub options: Arc<Options>,
    /// The columns whose types the dataset or the caller has declared, and which are not inferred.
    pub held: Vec<Field>,
    /// Whether columns and nested fields that are not in `declared` are skipped.
    pub ignores_new: bool,
    pub mode: Mode,
}

pub struct Input {
    /// The input's name in error messages.
    pub label: Arc<str>,
    pub origin: Origin,
    /// The format that the file's name suggests.
    pub hint: Option<Format>,
    /// The keys and values of the `key=value` folders in the file's path.
    pub folders: Vec<(String, Option<String>)>,
    /// Ascending byte offsets. The import reports a [`SplitPoint`] near each.
    pub cuts_near: Vec<u64>,
    /// If set, only this split of the file is read.
    pub section: Option<Section>,
}

/// The start of a record, at which a file can be split: a byte offset and its line in text, or a
/// row number in Parquet.
#[derive(Clone, Copy, Default, serde::Serialize, serde::Deserialize)]
pub struct Cut {
    pub at: u64,
    pub line: u64,
}

#[derive(Clone, Copy, serde::Deserialize)]
pub struct Section {
    pub start: Cut,
    pub end: Option<u64>,
}

/// How the types of text columns are inferred. If any input is a stream, every mode infers from a
/// sample at the start, because a stream cannot be read twice.
#[derive(Clone, Copy, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Mode {
    /// Infer from a sample at the start. If later text contradicts it, the import ends with
    /// [`Event::Restart`].
    Optimistic,
    /// Infer from all the text, and then read it again for the rows.
    Surveyed,
    /// Infer from all the text, and produce only the report.
    Inspect,
}

pub enum Event {
    Rows(Part),
    /// Earlier rows were given the wrong types. The caller must repeat the import with
    /// [`Mode::InferFirst`].
    Restart,
    End(Report),
}

pub struct Part {
    pub batch: Batch,
    /// The batch's fields, if they differ from those of the batch before.
    pub fields: Option<Vec<Field>>,
    pub input: usize,
    /// The import's progress from 0 to 1, if every input has a size.
    pub fraction: Option<f64>,
    pub rejects: Vec<Reject>,
    /// For text: the chunk that the batch was parsed from, and each row's record in it.
    source: Option<(Arc<Chunk>, Vec<Place>)>,
}

impl Part {
    /// For a row that was parsed from text: its record number within the batch, its line, and its
    /// text.
    pub fn origin_of(&self, row: usize) -> Option<(u32, u64, String)> {
        let (chunk, records) = self.source.as_ref()?;
        let (number, span) = records.get(row)?;
        let text = String::from_utf8_lossy(&chunk.bytes[span.start as usize..span.end as usize]);
        Some((*number, chunk.line_at(span.start as usize), text.into()))
    }
}

/// Starts an import. Work begins at once, runs a few batches ahead, and stops when the stream is
/// dropped.
pub fn start(job: Job) -> BoxStream<'static, Result<Event>> {
    let (sender, events) = mpsc::channel(2);
    let task = runtime::spawn(run::run(Arc::new(job), sender));
    let next = async |state: Option<(mpsc::Receiver<Event>, runtime::Task<Event>)>| {
        let (mut events, task) = state?;
        Some(match events.recv().await {
            Some(event) => (Ok(event), Some((events, task))),
            None => (task.await, None),
        })
    };
    futures::stream::unfold(Some((events, task)), next).boxed()
}
