//! Runs one import: infers the types of text, parses in parallel, and sends the batches in order.

use std::sync::{Arc, Mutex};

use arrow_array::new_empty_array;
use futures::{StreamExt, TryStreamExt, stream};
use lancewright_file::{
    Code, Error, Result,
    arrays::{Batch, struct_of},
    runtime::{self, lock},
};
use tokio::sync::mpsc::Sender;

use super::{
    Event, ImportedBatch, Job, Mode, Report,
    open::WorkUnit,
    partitions::PartitionColumns,
    units::{MAX_TASKS, OpenedFiles, WorkUnits, merge_file_schemas, take_sample, units_of},
    vectors::ListLengths,
};
use crate::{
    text::{self, Chunk, InferredSchema, Outcome, ParsePlan, Rows, Spellings},
    types::{Field, Kind, merge_schemas},
};

/// The text from which types are inferred before any is parsed. A stream cannot be read again, so
/// its sample is larger.
const SAMPLE_BYTES: usize = 1 << 20;
const STREAM_SAMPLE_BYTES: usize = 16 << 20;

/// Sends all rows to `sender`, and returns the event that ends the import.
pub async fn run(job: Arc<Job>, sender: Sender<Event>) -> Result<Event> {
    job.options.time_zone.iter().try_for_each(|zone| zone.check())?;
    let is_replayable = job.inputs.iter().all(|input| input.source.size().is_some());
    let opened = Arc::new(Mutex::new(OpenedFiles::default()));
    let partitions = PartitionColumns::new(job.clone())?;
    let merged = merge_file_schemas(&job).await?;

    let is_free = |field: &&Field| job.declared.iter().all(|declared| declared.name != field.name);
    let declared: Vec<_> =
        job.declared.iter().chain(merged.iter().filter(is_free)).cloned().collect();
    let mut inferred = InferredSchema::new(&declared, job.ignores_new);
    let mut units = units_of(&job, &opened, true);
    let has_inferred_all = is_replayable && job.mode != Mode::Optimistic;
    let mut stream_sample = Vec::new();
    if has_inferred_all {
        inferred = infer(|| units_of(&job, &opened, false), inferred).await?;
    } else {
        let sample_bytes = match job.options.max_wait_ms {
            _ if is_replayable => SAMPLE_BYTES,
            Some(_) => 1,
            None => STREAM_SAMPLE_BYTES,
        };
        let sample = take_sample(&mut units, sample_bytes).await;
        let chunks = sample.iter().flatten().filter_map(|(input, unit)| match unit {
            WorkUnit::Text(chunk) => Some((*input, chunk.clone())),
            _ => None,
        });
        let chunks: Vec<_> = chunks.collect();
        let as_unit = |(input, chunk): (usize, Arc<Chunk>)| Ok((input, WorkUnit::Text(chunk)));
        inferred = infer(|| stream::iter(chunks.clone()).map(as_unit).boxed(), inferred).await?;
        if !is_replayable {
            stream_sample = chunks;
        }
        if job.mode == Mode::Inspect
            && let Some(Err(error)) = sample.last()
        {
            return Err(error.clone());
        }
        units = stream::iter(sample).chain(units).boxed();
    }

    let may_restart = is_replayable && !has_inferred_all;
    let plan = match ParsePlan::new(inferred, &job.options) {
        Err(_) if may_restart => return Ok(Event::Restart),
        plan => Arc::new(plan?),
    };
    let mut spellings = Spellings::new(&plan);
    let suspects = spellings.suspects(&plan);
    for (_, chunk) in stream_sample {
        spellings.compare(&chunk, &plan, &suspects)?;
    }
    if has_inferred_all {
        compare_spellings(&job, &opened, &plan, &mut spellings).await?;
    }
    let mut import = Import {
        sizes_before: sizes_before(&job),
        layout: Arc::new(job.layout.clone().with_columns(&partitions.after(&[]))),
        job,
        sender,
        partitions,
        plan: Arc::new(Mutex::new(plan)),
        spellings,
        suspects,
        may_restart,
        last_fields: None,
        list_lengths: ListLengths::default(),
    };
    if import.job.mode == Mode::Inspect {
        import.observe_first_rows(units).await;
    } else if !import.read(&merged, units).await? {
        return Ok(Event::Restart);
    }

    let plan = import.plan();
    if may_restart {
        compare_spellings(&import.job, &opened, &plan, &mut import.spellings).await?;
    }

    let opened = lock(&opened);
    let mut fields = merged;
    for more in opened
        .schemas
        .iter()
        .map(|fields| &fields[..])
        .chain([&plan.fields[..]])
        .filter(|more| !more.is_empty())
    {
        fields = if fields.is_empty() {
            more.to_vec()
        } else {
            merge_schemas(&fields, more).unwrap_or(fields)
        };
    }
    let files: Vec<_> = opened.files.iter().map(|detected| lock(detected).clone()).collect();
    let notes = files.iter().flat_map(|file| file.notes(&import.job.options)).collect();
    let mut report =
        Report { fields: import.partitions.after(&fields), files, notes, ..Report::default() };
    plan.explain(&mut report);
    report.notes.extend(import.list_lengths.notes(&import.job.declared));
    Ok(Event::End(report))
}

/// Infers from the text that `units` gives. It is read a second time if two keys shared a column.
async fn infer(units: impl Fn() -> WorkUnits, start: InferredSchema) -> Result<InferredSchema> {
    let inferred = infer_once(units(), start).await?;
    match inferred.with_keys_apart() {
        Some(start) => infer_once(units(), start).await,
        None => Ok(inferred),
    }
}

/// Reads the files again, if a column may have one number in two spellings.
async fn compare_spellings(
    job: &Arc<Job>,
    opened: &Arc<Mutex<OpenedFiles>>,
    plan: &ParsePlan,
    spellings: &mut Spellings,
) -> Result<()> {
    let suspects = spellings.suspects(plan);
    let mut units = units_of(job, opened, false);
    while !suspects.is_empty()
        && let Some((_, unit)) = units.try_next().await?
    {
        if let WorkUnit::Text(chunk) = unit {
            spellings.compare(&chunk, plan, &suspects)?;
        }
    }
    Ok(())
}

async fn infer_once(units: WorkUnits, inferred: InferredSchema) -> Result<InferredSchema> {
    let inferred = Arc::new(Mutex::new(inferred));
    let known = inferred.clone();
    let mut inferences = units
        .map_ok(move |(_, unit)| {
            let known = lock(&known).clone();
            runtime::spawn(async move {
                match unit {
                    WorkUnit::Text(chunk) => text::infer(&chunk, 0, known),
                    _ => Ok(known),
                }
            })
        })
        .try_buffered(tasks());
    while let Some(later) = inferences.try_next().await? {
        lock(&inferred).merge(later);
    }
    Ok(lock(&inferred).clone())
}

fn tasks() -> usize {
    (runtime::threads() + 1).min(MAX_TASKS)
}

/// The total size of the inputs before each input, followed by the size of all. `None` if any size
/// is unknown.
fn sizes_before(job: &Job) -> Option<Vec<u64>> {
    let mut sums = vec![0];
    for input in &job.inputs {
        sums.push(sums[sums.len() - 1] + input.source.size()?);
    }
    Some(sums)
}

enum Work {
    Text(Arc<Chunk>, Arc<ParsePlan>, Outcome),
    Columns(Batch, Arc<Vec<Field>>, u64),
}

struct Import {
    job: Arc<Job>,
    layout: Arc<text::BatchLayout>,
    sender: Sender<Event>,
    partitions: PartitionColumns,
    plan: Arc<Mutex<Arc<ParsePlan>>>,
    spellings: Spellings,
    /// In a stream: the columns whose spellings have been compared from the start.
    suspects: Vec<usize>,
    may_restart: bool,
    sizes_before: Option<Vec<u64>>,
    last_fields: Option<Vec<Field>>,
    list_lengths: ListLengths,
}

impl Import {
    fn plan(&self) -> Arc<ParsePlan> {
        lock(&self.plan).clone()
    }

    /// Looks at the first batch for the notes of an inspection. An error in it is left to the write.
    async fn observe_first_rows(&mut self, mut units: WorkUnits) {
        let plan = self.plan();
        let has_lists = |fields: &[Field]| {
            fields.iter().any(|field| matches!(field.ty.kind, Kind::List { .. }))
        };
        let batch = loop {
            match units.next().await {
                Some(Ok((_, WorkUnit::Schema(fields)))) if has_lists(&fields) => {}
                Some(Ok((_, WorkUnit::Columns(rows)))) => {
                    break rows.decode().map(|(batch, _)| batch);
                }
                Some(Ok((_, WorkUnit::Text(chunk)))) if has_lists(&plan.fields) => {
                    let Ok(Outcome::Rows(rows)) = text::parse(&chunk, 0, &plan, &self.layout)
                    else {
                        return;
                    };
                    break Ok(rows.batch);
                }
                _ => return,
            }
        };
        batch.iter().for_each(|batch| self.list_lengths.observe(batch));
    }

    /// Parses and sends all rows. Returns false if the import must restart with other types.
    async fn read(&mut self, merged: &[Field], units: WorkUnits) -> Result<bool> {
        if !merged.is_empty() {
            self.send(0, 0, merged, ImportedBatch::of(no_rows(merged)?)).await?;
        }
        let (current, layout) = (self.plan.clone(), self.layout.clone());
        let start = move |unit: Result<(usize, WorkUnit)>| {
            let (plan, layout) = (lock(&current).clone(), layout.clone());
            runtime::spawn(async move {
                let (input, unit) = unit?;
                let work = match unit {
                    WorkUnit::Text(chunk) => {
                        let outcome = text::parse(&chunk, 0, &plan, &layout)?;
                        Work::Text(chunk, plan, outcome)
                    }
                    WorkUnit::Schema(fields) => Work::Columns(no_rows(&fields)?, fields, 0),
                    WorkUnit::Columns(rows) => {
                        let (progress, (batch, fields)) = (rows.progress, rows.decode()?);
                        Work::Columns(batch, fields, progress)
                    }
                };
                Ok((input, work))
            })
        };
        let mut results = units.map(start).buffered(tasks());
        while let Some((input, work)) = results.try_next().await? {
            match work {
                Work::Columns(batch, fields, progress) => {
                    self.send(input, progress, &fields, ImportedBatch::of(batch)).await?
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
        let (mut from, mut has_inferred_all) = (0, false);
        loop {
            let plan = self.plan();
            match first.take().map_or_else(|| text::parse(&chunk, from, &plan, &self.layout), Ok)? {
                Outcome::Rows(Rows { batch, records, rejects, rest, fractions }) => {
                    self.spellings.add(&fractions);
                    if rest.is_none() && self.sizes_before.is_none() {
                        self.compare_in_stream(&chunk, &plan)?;
                    }
                    let imported = ImportedBatch {
                        rejects,
                        source: Some((chunk.clone(), records)),
                        ..ImportedBatch::of(batch)
                    };
                    self.send(input, chunk.progress, &plan.fields, imported).await?;
                    let Some(rest) = rest else { return Ok(true) };
                    from = rest;
                }
                Outcome::PlanMismatch if has_inferred_all => {
                    return Err(Error::internal("a survey missed a value"));
                }
                Outcome::PlanMismatch => {
                    let later = ParsePlan::new(
                        text::infer(&chunk, from, plan.inferred.clone())?,
                        &self.job.options,
                    );
                    match later.and_then(|later| plan.outdated_by(&later).map_or(Ok(later), Err)) {
                        Ok(later) => {
                            (*lock(&self.plan), has_inferred_all) = (Arc::new(later), true)
                        }
                        Err(_) if self.may_restart => return Ok(false),
                        Err(_) if self.sizes_before.is_some() => {
                            let error =
                                Error::new(Code::Conflict, "the file changed while it was read.");
                            return Err(error
                                .with_remedy("import it again")
                                .at(&chunk.file.label, None));
                        }
                        Err(error) => return Err(error),
                    }
                }
            }
        }
    }

    /// Compares the spellings of numbers as they pass, because a stream cannot be read again. One
    /// that never ends has no sample to tell which columns need it.
    fn compare_in_stream(&mut self, chunk: &Chunk, plan: &ParsePlan) -> Result<()> {
        if self.job.options.max_wait_ms.is_some() {
            return self.spellings.compare(chunk, plan, &Spellings::floats(plan));
        }
        let suspects = self.spellings.suspects(plan);
        self.spellings.compare(chunk, plan, &suspects)?;
        let late = suspects.into_iter().find(|column| self.suspects.binary_search(column).is_err());
        late.map_or(Ok(()), |column| Err(Spellings::too_late(chunk, plan, column)))
    }

    async fn send(
        &mut self,
        input: usize,
        progress: u64,
        fields: &[Field],
        imported: ImportedBatch,
    ) -> Result<()> {
        self.list_lengths.observe(&imported.batch);
        let is_new = self.last_fields.as_deref() != Some(fields);
        if is_new {
            self.last_fields = Some(fields.to_vec());
        }
        let fraction =
            |sums: &Vec<u64>| (sums[input] + progress) as f64 / sums[sums.len() - 1].max(1) as f64;
        let imported = ImportedBatch {
            batch: self.partitions.add_to(imported.batch, input)?,
            fields: is_new.then(|| self.partitions.after(fields)),
            input,
            fraction: self.sizes_before.as_ref().map(fraction).map(|fraction| fraction.min(1.0)),
            ..imported
        };
        self.sender.send(Event::Rows(imported)).await.map_err(|_| Error::closed())
    }
}

impl ImportedBatch {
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
