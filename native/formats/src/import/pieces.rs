//! Opens an import's inputs ahead of their use, and gives their work units as one stream.

use std::{
    collections::HashSet,
    sync::{Arc, Mutex},
};

use futures::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use lancewright_file::{
    Code, Error, Result,
    runtime::{self, lock},
};

use super::{
    Detected, Job, Options,
    open::{OpenFile, Piece, open},
};
use crate::{
    failure::{invalid, shown},
    types::{Field, unite},
};

const FILES_OPEN_AHEAD: usize = 4;
pub const MAX_TASKS: usize = 16;

/// A stream of work units, each with the index of its input.
pub type Pieces = BoxStream<'static, Result<(usize, Piece)>>;

/// What has been detected in the files that are open so far.
#[derive(Default)]
pub struct Log {
    pub files: Vec<Arc<Mutex<Detected>>>,
    pub schemas: Vec<Arc<Vec<Field>>>,
    /// The column names of the CSV files so far.
    names: HashSet<String>,
}

impl Log {
    /// Records an opened file. Fails for a CSV file that shares no column with earlier ones,
    /// because its header was then probably detected wrongly.
    fn add(&mut self, file: &OpenFile, options: &Options) -> Result<()> {
        let detected = lock(&file.detected);
        if detected.header.is_some() && options.header.is_none() {
            if !self.names.is_empty()
                && !detected.names.iter().any(|(_, name)| self.names.contains(name))
            {
                let message = "it has none of the columns of earlier files. Set the option header to say whether the files have headers.";
                return Err(invalid(message).at(&detected.file, None));
            }
            self.names.extend(detected.names.iter().map(|(_, name)| name.clone()));
        }
        self.files.push(file.detected.clone());
        self.schemas
            .extend(file.fields.clone().filter(|fields| self.schemas.last() != Some(fields)));
        Ok(())
    }
}

/// The work units of all inputs, in order. Without `wants_columns`, files that carry a schema are
/// opened but give no units.
pub fn pieces_of(job: &Arc<Job>, log: &Arc<Mutex<Log>>, wants_columns: bool) -> Pieces {
    let (job, log, options) = (job.clone(), log.clone(), job.options.clone());
    let files = stream::iter(0..job.inputs.len())
        .map(move |input| runtime::spawn(open(job.clone(), input)));
    let pieces = files.buffered(FILES_OPEN_AHEAD).enumerate().map(move |(input, file)| {
        let (file, mut log) = (file?, lock(&log));
        if input == log.files.len() {
            log.add(&file, &options)?;
        }
        let pieces = match file.fields {
            Some(_) if !wants_columns => stream::empty().boxed(),
            Some(fields) => stream::iter([Ok(Piece::Schema(fields))]).chain(file.pieces).boxed(),
            None => file.pieces,
        };
        Result::<_>::Ok(pieces.map_ok(move |piece| (input, piece)))
    });
    pieces.try_flatten().boxed()
}

/// Merges the schemas of all files that carry one, so that the first file need not have the widest
/// types.
pub async fn unite_schemas(job: &Arc<Job>) -> Result<Vec<Field>> {
    let may_have_schema = |&input: &usize| {
        let input = &job.inputs[input];
        let is_text = job.options.format.or(input.hint).is_some_and(|format| format.is_text());
        job.inputs.len() > 1 && input.origin.size().is_some() && !is_text
    };
    let inputs: Vec<_> = (0..job.inputs.len()).filter(may_have_schema).collect();
    let shared = job.clone();
    let files =
        stream::iter(inputs.clone()).map(move |input| runtime::spawn(open(shared.clone(), input)));
    let mut files = files.buffered(MAX_TASKS).zip(stream::iter(inputs));

    let mut united: Option<Vec<Field>> = None;
    while let Some((file, input)) = files.next().await {
        let Some(fields) = file?.fields else { continue };
        let as_stored = |field: &Field| {
            job.held.iter().find(|held| held.name == field.name).unwrap_or(field).clone()
        };
        let fields: Vec<_> = fields.iter().map(as_stored).collect();
        united = Some(match united {
            None => fields,
            Some(known) => unite(&known, &fields).map_err(|clash| {
                let (name, known, new) = *clash;
                let message = format!(
                    "column {} is {new} here, but {known} in earlier files. Import them apart.",
                    shown(&name)
                );
                Error { path: vec![name], ..Error::new(Code::SchemaMismatch, message) }
                    .at(&job.inputs[input].label, None)
            })?,
        });
    }
    Ok(united.unwrap_or_default())
}

/// Takes about `bytes` of text from the start of the stream. An error ends the sample and is its
/// last element, so it is reported after the rows before it.
pub async fn take_sample(pieces: &mut Pieces, mut bytes: usize) -> Vec<Result<(usize, Piece)>> {
    let mut sample = Vec::new();
    while bytes > 0
        && let Some(piece) = pieces.next().await
    {
        bytes = match &piece {
            Ok((_, Piece::Text(chunk))) => bytes.saturating_sub(chunk.bytes.len().max(4 << 10)),
            _ => 0,
        };
        sample.push(piece);
    }
    if bytes > 0 {
        *pieces = stream::empty().boxed();
    }
    sample
}
