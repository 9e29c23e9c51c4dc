//! Runs one import: infers the types of text, parses in parallel, and sends the batches in order.

use std::sync::{Arc, Mutex};

use arrow_array::new_empty_array;
use futures::{StreamExt, TryStreamExt, stream};
use lancewright_file::{
    Error, Result,
    arrays::{Batch, struct_of},
    runtime::{self, lock},
};
use tokio::sync::mpsc::Sender;

use super::{
    Event, Job, Mode, Part, Report,
    folders::Folders,
    open::Piece,
    pieces::{Log, MAX_TASKS, Pieces, pieces_of, take_sample, unite_schemas},
};
use crate::{
    failure::invalid,
    text::{self, Chunk, Outcome, Plan, Rows, Shape},
    types::{Field, unite},
};

/// The text from which types are inferred before any is parsed. A stream cannot be read again, so
/// its sample is larger.
const SAMPLE_BYTES: usize = 1 << 20;
const STREAM_SAMPLE_BYTES: usize = 16 << 20;

/// Sends all rows to `sender`, and returns the event that ends the import.
pub async fn run(job: Arc<Job>, sender: Sender<Event>) -> Result<Event> {
    let is_replayable = job.inputs.iter().all(|input| input.origin.size().is_some());
    let log = Arc::new(Mutex::new(Log::default()));
    let folders = Folders::new(job.clone())?;
    let united = unite_schemas(&job).await?;

    let is_free = |field: &&Field| job.held.iter().all(|held| held.name != field.name);
    let held: Vec<_> = job.held.iter().chain(united.iter().filter(is_free)).cloned().collect();
    let mut shape = Shape::new(&held, job.ignores_new);
    let mut pieces = pieces_of(&job, &log, true);
    let is_surveyed = is_replayable && job.mode != Mode::Optimistic;
    if is_surveyed {
        shape = survey(pieces_of(&job, &log, false), shape).await?;
    } else {
        let sample_bytes = match job.options.patience_ms {
            _ if is_replayable => SAMPLE_BYTES,
            Some(_) => 1,
            None => STREAM_SAMPLE_BYTES,
        };
        let sample = take_sample(&mut pieces, sample_bytes).await;
        let chunks = sample.iter().flatten().filter_map(|(input, piece)| match piece {
            Piece::Text(chunk) => Some(Ok((*input, Piece::Text(chunk.clone())))),
            _ => None,
        });
        shape = survey(stream::iter(chunks.collect::<Vec<_>>()).boxed(), shape).await?;
        if job.mode == Mode::Inspect
            && let Some(Err(error)) = sample.last()
        {
            return Err(error.clone());
        }
        pieces = stream::iter(sample).chain(pieces).boxed();
    }

    let may_restart = is_replayable && !is_surveyed;
    let plan = match Plan::new(shape, &job.options) {
        Err(_) if may_restart => return Ok(Event::Restart),
        plan => Arc::new(Mutex::new(Arc::new(plan?))),
    };
    let mut import = Import {
        sizes_before: sizes_before(&job),
        job,
        sender,
        folders,
        plan,
        may_restart,
        last_fields: None,
    };
    if import.job.mode != Mode::Inspect && !import.read(&united, pieces).await? {
        return Ok(Event::Restart);
    }

    let (log, plan) = (lock(&log), import.plan());
    let mut fields = united;
    for more in log
        .schemas
        .iter()
        .map(|fields| &fields[..])
        .chain([&plan.fields[..]])
        .filter(|more| !more.is_empty())
    {
        fields =
            if fields.is_empty() { more.to_vec() } else { unite(&fields, more).unwrap_or(fields) };
    }
    let files: Vec<_> = log.files.iter().map(|detected| lock(detected).clone()).collect();
    let notes = files.iter().flat_map(|file| file.notes(&import.job.options)).collect();
    let mut report =
        Report { fields: import.folders.after(&fields), files, notes, ..Report::default() };
    plan.explain(&mut report);
    Ok(Event::End(report))
}

async fn survey(pieces: Pieces, shape: Shape) -> Result<Shape> {
    let shape = Arc::new(Mutex::new(shape));
    let known = shape.clone();
    let mut surveys = pieces
        .map_ok(move |(_, piece)| {
            let known = lock(&known).clone();
            runtime::spawn(async move {
                match piece {
                    Piece::Text(chunk) => text::survey(&chunk, 0, known),
                    _ => Ok(known),
                }
            })
        })
        .try_buffered(tasks());
    while let Some(learnt) = surveys.try_next().await? {
        lock(&shape).merge(learnt);
    }
    Ok(lock(&shape).clone())
}

fn tasks() -> usize {
    (runtime::threads() + 1).min(MAX_TASKS)
}

/// The total size of the inputs before each input, followed by the size of all. `None` if any size
/// is unknown.
fn sizes_before(job: &Job) -> Option<Vec<u64>> {
    let mut sums = vec![0];
    for input in &job.inputs {
        sums.push(sums[sums.len() - 1] + input.origin.size()?);
    }
    Some(sums)
}

enum Work {
    Text(Arc<Chunk>, Arc<Plan>, Outcome),
    Columns(Batch, Arc<Vec<Field>>, u64),
}

struct Import {
    job: Arc<Job>,
    sender: Sender<Event>,
    folders: Folders,
    plan: Arc<Mutex<Arc<Plan>>>,
    may_restart: bool,
    sizes_before: Option<Vec<u64>>,
    last_fields: Option<Vec<Field>>,
}

impl Import {
    fn plan(&self) -> Arc<Plan> {
        lock(&self.plan).clone()
    }

    /// Parses and sends all rows. Returns false if the import must restart with other types.
    async fn read(&mut self, united: &[Field], pieces: Pieces) -> Result<bool> {
        if !united.is_empty() {
            self.send(0, 0, united, Part::of(no_rows(united)?)).await?;
        }
        let current = self.plan.clone();
        let start = move |piece: Result<(usize, Piece)>| {
            let plan = lock(&current).clone();
            runtime::spawn(async move {
                let (input, piece) = piece?;
                let work = match piece {
                    Piece::Text(chunk) => {
                        let outcome = text::parse(&chunk, 0, &plan)?;
                        Work::Text(chunk, plan, outcome)
                    }
                    Piece::Schema(fields) => Work::Columns(no_rows(&fields)?, fields, 0),
                    Piece::Columns(rows) => {
                        let (progress, (batch, fields)) = (rows.progress, rows.decode()?);
                        Work::Columns(batch, fields, progress)
                    }
                };
                Ok((input, work))
            })
        };
        let mut results = pieces.map(start).buffered(tasks());
        while let Some((input, work)) = results.try_next().await? {
            match work {
                Work::Columns(batch, fields, progress) => {
                    self.send(input, progress, &fields, Part::of(batch)).await?
                }
                Work::Text(chunk, plan, outcome) => {
                    let outcome = Some(outcome).filter(|_| Arc::ptr_eq(&plan, &self.plan()));
                    if !self.send_chunk(input, chunk, outcome).await? {
                        return Ok(false);
                    }
                }
            }
        }
        Ok(true)
    }

    /// Sends the rows of a text chunk, and updates the plan if they do not match it. `first` is the
    /// result of parsing the chunk with the current plan, if that has been done. Returns false if
    /// the import must restart.
    async fn send_chunk(
        &mut self,
        input: usize,
        chunk: Arc<Chunk>,
        mut first: Option<Outcome>,
    ) -> Result<bool> {
        let (mut from, mut is_surveyed) = (0, false);
        loop {
            let plan = self.plan();
            match first.take().map_or_else(|| text::parse(&chunk, from, &plan), Ok)? {
                Outcome::Rows(Rows { batch, records, rejects, rest }) => {
                    let part =
                        Part { rejects, source: Some((chunk.clone(), records)), ..Part::of(batch) };
                    self.send(input, chunk.progress, &plan.fields, part).await?;
                    let Some(rest) = rest else { return Ok(true) };
                    from = rest;
                }
                Outcome::Surprised if is_surveyed => {
                    return Err(Error::internal("a survey missed a value"));
                }
                Outcome::Surprised => {
                    let later = Plan::new(
                        text::survey(&chunk, from, plan.shape.clone())?,
                        &self.job.options,
                    );
                    match later.and_then(|later| plan.outdated_by(&later).map_or(Ok(later), Err)) {
                        Ok(later) => (*lock(&self.plan), is_surveyed) = (Arc::new(later), true),
                        Err(_) if self.may_restart => return Ok(false),
                        Err(_) if self.sizes_before.is_some() => {
                            return Err(invalid(
                                "the file changed while it was read. Import it again.",
                            )
                            .at(&chunk.file.label, None));
                        }
                        Err(error) => return Err(error),
                    }
                }
            }
        }
    }

    async fn send(
        &mut self,
        input: usize,
        progress: u64,
        fields: &[Field],
        part: Part,
    ) -> Result<()> {
        let is_new = self.last_fields.as_deref() != Some(fields);
        if is_new {
            self.last_fields = Some(fields.to_vec());
        }
        let fraction =
            |sums: &Vec<u64>| (sums[input] + progress) as f64 / sums[sums.len() - 1].max(1) as f64;
        let part = Part {
            batch: self.folders.add_to(part.batch, input)?,
            fields: is_new.then(|| self.folders.after(fields)),
            input,
            fraction: self.sizes_before.as_ref().map(fraction).map(|fraction| fraction.min(1.0)),
            ..part
        };
        self.sender.send(Event::Rows(part)).await.map_err(|_| Error::closed())
    }
}

impl Part {
    fn of(batch: Batch) -> Self {
        Self { batch, fields: None, input: 0, fraction: None, rejects: Vec::new(), source: None }
    }
}

fn no_rows(fields: &[Field]) -> Result<Batch> {
    struct_of(
        fields
            .iter()
            .map(|field| (field.name.clone(), new_empty_array(&field.ty.to_arrow())))
            .collect(),
        None,
        0,
    )
}
