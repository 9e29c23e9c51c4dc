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
    /// Columns whose type is fixed.
    pub held: Vec<Field>,
    /// Columns and fields that `held` lacks need not be read.
    pub ignores_new: bool,
    pub mode: Mode,
}

pub struct Input {
    /// Names it in errors.
    pub label: Arc<str>,
    pub origin: Origin,
    /// The format that its name suggests.
    pub hint: Option<Format>,
    /// The keys and values of its `key=value` folders.
    pub folders: Vec<(String, Option<String>)>,
    /// Ascending offsets, near each of which a [`Cut`] is wanted.
    pub cuts_near: Vec<u64>,
    /// Only this part of it is read.
    pub section: Option<Section>,
}

/// Where a record begins: in text a byte and its line, in Parquet a row.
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

/// How the types of text are found. With a stream among the inputs, its start is all there is to go by.
#[derive(Clone, Copy, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Mode {
    /// From the start of the text. If they prove wrong, the import ends with [`Event::Restart`].
    Optimistic,
    /// From all the text, which is then read again.
    Surveyed,
    /// From all the text. No rows follow.
    Inspect,
}

pub enum Event {
    Rows(Part),
    /// Earlier rows have the wrong types. The import must be done again, as [`Mode::Surveyed`].
    Restart,
    End(Report),
}

pub struct Part {
    pub batch: Batch,
    /// Present where they differ from the last part's.
    pub fields: Option<Vec<Field>>,
    pub input: usize,
    /// From 0 to 1, if every input has a size.
    pub fraction: Option<f64>,
    pub rejects: Vec<Reject>,
    /// Of text.
    source: Option<(Arc<Chunk>, Vec<Place>)>,
}

impl Part {
    /// For a row of text: its number among the part's records, its line, and the record itself.
    pub fn origin_of(&self, row: usize) -> Option<(u32, u64, String)> {
        let (chunk, records) = self.source.as_ref()?;
        let (number, span) = records.get(row)?;
        let text = String::from_utf8_lossy(&chunk.bytes[span.start as usize..span.end as usize]);
        Some((*number, chunk.line_at(span.start as usize), text.into()))
    }
}

/// Work starts at once, runs a few batches ahead, and stops when the stream is dropped.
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
