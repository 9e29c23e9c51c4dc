//! Reads many files as one stream of batches.

mod open;
mod partitions;

mod run;
mod units;
mod vectors;

use std::sync::Arc;

use futures::{StreamExt, stream::BoxStream};
use lancewright_file::{Result, arrays::Batch, runtime};
use tokio::sync::mpsc;

pub use crate::{
    input::{Input, InputSource},
    options::{Detected, Format, Options, Report},
    text::Reject,
};
use crate::{
    text::{Chunk, RecordSpan},
    types::Field,
};

pub struct Job {
    pub inputs: Vec<Input>,
    pub options: Arc<Options>,
    /// The columns whose types the dataset or the caller has declared, and which are not inferred.
    pub declared: Vec<Field>,
    /// Whether columns and nested fields that are not in `declared` are skipped.
    pub ignores_new: bool,
    pub mode: Mode,
    pub layout: crate::text::BatchLayout,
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
    #[serde(rename = "surveyed")]
    InferFirst,
    /// Infer from all the text, and produce only the report.
    Inspect,
}

pub enum Event {
    Rows(ImportedBatch),
    /// Earlier rows were given the wrong types. The caller must repeat the import with
    /// [`Mode::InferFirst`].
    Restart,
    End(Report),
}

pub struct ImportedBatch {
    pub batch: Batch,
    /// The batch's fields, if they differ from those of the batch before.
    pub fields: Option<Vec<Field>>,
    pub input: usize,
    /// The import's progress from 0 to 1, if every input has a size.
    pub fraction: Option<f64>,
    pub rejects: Vec<Reject>,
    /// For text: the chunk that the batch was parsed from, and each row's record in it.
    source: Option<(Arc<Chunk>, Vec<RecordSpan>)>,
}

impl ImportedBatch {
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
