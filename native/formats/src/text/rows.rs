//! Infers types from the records of a chunk, and parses them into batches.

use std::{
    cell::Cell,
    ops::{ControlFlow, Range},
    sync::Arc,
};

use arrow_array::{BooleanArray, cast::AsArray};
use lancewright_file::{
    Code, Error, Phrase, Result, Term,
    arrays::{Batch, Step, with_column},
    phrase,
};
use serde::Serialize;

use super::{
    BatchLayout, Chunk, Context, Form, InferredSchema, ParsePlan, Value,
    builder::{BadValue, BatchState, BuildError, Builder, Problem},
    count_lines,
    datetime::patterns_for,
    fractions::Fractions,
    inferred::InferenceContext,
    key_lists::KeyListBuilder,
    records::{Record, each_record},
    scalar::{A_DATE, A_TIMESTAMP, NEEDS_OFFSET, ZONE_PROBLEMS},
};
use crate::{
    errors::{excerpt, invalid, limit_exceeded},
    options::Options,
    types::MAX_FIELDS,
};

/// A batch ends early once it has this many bytes or `MAX_REJECTS` rejects, because a megabyte of
/// text can need gigabytes.
const BATCH_BYTES: usize = 16 << 20;
const MAX_REJECTS: usize = 1000;

/// The number of records after which the builders reserve capacity for the rest of the chunk.
const RESERVE_AFTER: usize = 64;

pub enum Outcome {
    Rows(Rows),
    /// A value in the chunk does not match the plan, so types must be inferred again.
    PlanMismatch,
}

/// A record's number within its batch, counting rejected records, and its byte range in the chunk.
pub type RecordSpan = (u32, Range<u32>);

pub struct Rows {
    pub batch: Batch,
    /// The record of each row of the batch.
    pub records: Vec<RecordSpan>,
    pub rejects: Vec<Reject>,
    /// The offset at which parsing must continue, if the batch filled before the chunk ended.
    pub rest: Option<usize>,
    /// How the floats of each column were spelt.
    pub fractions: Vec<Fractions>,
}

/// A record that was refused.
#[derive(Serialize)]
pub struct Reject {
    /// The record's number within its batch, counting rejected records.
    pub record: u32,
    pub line: u64,
    pub text: String,
    pub code: Code,
    pub problem: String,
    /// The options under which the record may be a good one.
    pub remedy: Vec<Phrase>,
    pub path: Vec<Step>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<String>,
}

/// Updates `inferred` with the records of `chunk` from the offset `from` on.
pub fn infer(chunk: &Chunk, from: usize, mut inferred: InferredSchema) -> Result<InferredSchema> {
    let (start, lines) = (Cell::new(0), Lines::new(chunk));
    let line = || Some(lines.at(start.get()));
    let (context, file, ignores_new) = (chunk.context(), &chunk.file.label, inferred.ignores_new);
    let mut inference = InferenceContext {
        context,
        file,
        line: &line,
        ignores_new,
        room: (MAX_FIELDS + 1).saturating_sub(inferred.count()),
    };
    let (names, width) = chunk.file.columns();
    for name in &names[..width] {
        inferred.column(name.as_bytes(), &mut inference);
    }

    let _ = each_record(chunk, from, |span, record| {
        start.set(span.start);
        match record {
            Record::Malformed(..) => {}
            Record::Object(object) => {
                object
                    .members()
                    .for_each(|(key, value)| inferred.observe_member(key, value, &mut inference));
            }
            Record::Flat(template, values) => {
                for (key, &value) in template.keys.iter().zip(values) {
                    inferred.observe_member(key, value, &mut inference);
                }
            }
            Record::SheetRow(values) => {
                for &(index, value) in values {
                    if let Some(column) = inferred.column(names[index].as_bytes(), &mut inference) {
                        column.observe(value, &mut inference);
                    }
                }
            }
            Record::Cells(table, cells) => {
                for (index, name) in table.names.iter().enumerate().take(cells.len()) {
                    let value = cells.value(&chunk.bytes, index, context.options);
                    if (index < table.width || !value.text.trim_ascii().is_empty())
                        && let Some(column) = inferred.column(name.as_bytes(), &mut inference)
                    {
                        column.observe(value, &mut inference);
                    }
                }
            }
        }
        if inference.room == 0 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    })?;
    if inference.room == 0 {
        let error =
            limit_exceeded(format!("there are more than {MAX_FIELDS} columns and nested fields."));
        let remedy = phrase![
            "if an object's keys are data, such as ids, give its column the type ",
            Term::method("t.map(t.string(), t.json())"),
            " or ",
            Term::method("t.json()"),
            " in ",
            Term::option("types")
        ];
        return Err(error.with_remedy(remedy).at(file, line()));
    }
    Ok(inferred)
}

/// Parses records from `from` on, until the chunk ends or the batch is full.
pub fn parse(
    chunk: &Chunk,
    from: usize,
    plan: &ParsePlan,
    layout: &BatchLayout,
) -> Result<Outcome> {
    let (context, lines) = (chunk.context(), Lines::new(chunk));
    let mut state = BatchState { context, inferred: &plan.inferred, memory_size: 0 };
    let is_json = chunk.file.table.is_none() && chunk.file.sheet.is_none();
    let mut root = Builder::new(&plan.root);
    if is_json && layout.allows_runs {
        root.make_sparse();
    }
    let mut key_lists = layout.key_lists.as_ref().map(|asked| KeyListBuilder::new(asked, plan));

    let (names, width) = chunk.file.columns();
    let columns: Vec<_> =
        names.iter().map(|name| plan.root.children.get_index_of(name.as_bytes())).collect();
    let is_wanted =
        |name: &String| !plan.inferred.ignores_new || plan.inferred.is_declared(name.as_bytes());
    let mut named = names[..width].iter().zip(&columns);
    if named.any(|(name, column)| column.is_none() && is_wanted(name)) {
        return Ok(Outcome::PlanMismatch);
    }

    let (mut records, mut rejects, mut keep) = (Vec::new(), Vec::new(), Vec::new());
    // The number of the last template, and the columns of its keys.
    let mut flat_columns = (0, None);
    let ended = each_record(chunk, from, |span, record| {
        let number = (records.len() + rejects.len()) as u32;
        if state.memory_size > BATCH_BYTES || rejects.len() == MAX_REJECTS {
            return ControlFlow::Break(Ok(Some(span.start)));
        }
        if number as usize == RESERVE_AFTER {
            root.reserve(span.start - from, chunk.bytes.len() - from);
        }
        let reject = |Error { code, message, remedy, .. }| Reject {
            record: number,
            line: lines.at(span.start),
            text: String::from_utf8_lossy(&chunk.bytes[span.clone()]).into(),
            code,
            problem: message,
            remedy,
            path: Vec::new(),
            value: None,
        };
        let added = match record {
            Record::Malformed(error) => {
                rejects.push(reject(*error));
                return ControlFlow::Continue(());
            }
            Record::Object(object) => {
                root.push_members(object.members(), true, &mut state).inspect(|()| {
                    key_lists
                        .iter_mut()
                        .for_each(|lists| lists.push(object.members().map(|(key, _)| key)))
                })
            }
            Record::Flat(template, values) => {
                let keys = || template.keys.iter().map(|key| &key[..]);
                if flat_columns.0 != template.number {
                    flat_columns = (template.number, root.columns_of(keys(), &state));
                }
                let added = match &flat_columns.1 {
                    Some(indexes) => root.push_columns(indexes, &template.keys, values, &mut state),
                    None => root.push_members(keys().zip(values.iter().copied()), true, &mut state),
                };
                added.inspect(|()| key_lists.iter_mut().for_each(|lists| lists.push(keys())))
            }
            Record::SheetRow(values) => root.begin(&mut state).and_then(|slot| {
                values.iter().try_for_each(|&(index, value)| {
                    let Some(column) = columns[index] else { return Ok(()) };
                    let set = root.children[column].set(slot, value, &mut state);
                    set.map_err(|error| error.inside(Step::Name(names[index].clone())))
                })
            }),
            Record::Cells(table, cells) => root.begin(&mut state).and_then(|slot| {
                for (index, column) in columns.iter().enumerate().take(cells.len()) {
                    let (value, name) =
                        (cells.value(&chunk.bytes, index, context.options), &table.names[index]);
                    match column {
                        _ if index >= table.width && value.text.trim_ascii().is_empty() => {}
                        Some(column) => root.children[*column]
                            .set(slot, value, &mut state)
                            .map_err(|error| error.inside(Step::Name(name.clone())))?,
                        None if is_wanted(name) => return Err(BuildError::PlanMismatch),
                        None => {}
                    }
                }
                Ok(())
            }),
        };
        keep.push(added.is_ok());
        match added {
            Ok(()) => records.push((number, span.start as u32..span.end as u32)),
            Err(BuildError::PlanMismatch) => return ControlFlow::Break(Ok(None)),
            Err(BuildError::TooLarge) => {
                let error = limit_exceeded("with a null for each key that its objects lack, the record is larger than the limit of 500 MB.")
                    .with_remedy(phrase!["give such a column the type ", Term::method("t.json()"), " in ", Term::option("types")]);
                return ControlFlow::Break(Err(
                    error.at(&chunk.file.label, Some(lines.at(span.start)))
                ));
            }
            Err(BuildError::BadValue(bad_value)) => {
                let rejected = reject(describe(&bad_value, context.options));
                rejects.push(Reject {
                    path: bad_value.path,
                    value: Some(String::from_utf8_lossy(&bad_value.text).into()),
                    ..rejected
                });
            }
        }
        ControlFlow::Continue(())
    })?;
    let rest = match ended.break_value().transpose()? {
        Some(None) => return Ok(Outcome::PlanMismatch),
        rest => rest.flatten(),
    };

    let fractions = root.children.iter().map(|column| column.fractions).collect();
    let mut batch = root.finish(keep.len())?;
    if records.len() < keep.len() {
        batch = arrow_select::filter::filter(&batch, &BooleanArray::from(keep))?;
    }
    let mut batch = batch.as_struct().clone();
    if let Some(lists) = key_lists.as_mut().filter(|_| !is_json) {
        lists.push_table(names, records.len());
    }
    if let Some((name, lists)) = key_lists.and_then(|it| Some((&it.request.column, it.finish()?))) {
        batch = with_column(&batch, name, lists)?;
    }
    Ok(Outcome::Rows(Rows { batch, records, rejects, rest, fractions }))
}

/// The keys and values of a file's `key=value` folders.
type PartitionValues = [(String, Option<String>)];

pub fn infer_partition_values(
    named: &PartitionValues,
    file: &Arc<str>,
    options: &Options,
    inferred: &mut InferredSchema,
) {
    let context = Context { options, delimiter: None };
    let mut inference = InferenceContext {
        context,
        file,
        line: &|| None,
        ignores_new: inferred.ignores_new,
        room: MAX_FIELDS,
    };
    for (name, value) in named {
        if let Some(column) = inferred.column(name.as_bytes(), &mut inference) {
            column.observe(partition_value(value), &mut inference);
        }
    }
}

/// Parses a file's partition values as one row. `plan` must have been inferred from them.
pub fn parse_partition_values(
    named: &PartitionValues,
    file: &str,
    options: &Options,
    plan: &ParsePlan,
) -> Result<Batch> {
    let mut state = BatchState {
        context: Context { options, delimiter: None },
        inferred: &plan.inferred,
        memory_size: 0,
    };
    let mut root = Builder::new(&plan.root);
    let _ = root.begin(&mut state);
    for (name, value) in named {
        let Some(column) = plan.root.children.get_index_of(&plan.inferred.name_of(name.as_bytes()))
        else {
            continue;
        };
        if let Err(BuildError::BadValue(bad_value)) =
            root.children[column].set(0, partition_value(value), &mut state)
        {
            let error = describe(&bad_value, options);
            let message = format!("in the folder for column {}, {error}.", excerpt(name));
            return Err(Error { message, ..error }.with_remedy("rename the folder").at(file, None));
        }
    }
    Ok(root.finish(1)?.as_struct().clone())
}

fn partition_value(value: &Option<String>) -> Value<'_> {
    value
        .as_ref()
        .map_or(Value::new(Form::Null, b""), |text| Value::new(Form::Cell, text.as_bytes()))
}

/// The error for a bad value. Its message is a clause without a full stop.
fn describe(bad_value: &BadValue, options: &Options) -> Error {
    let value = excerpt(&bad_value.text);
    match bad_value.problem {
        Problem::Expected(NEEDS_OFFSET) => invalid(format!("{value} is not {NEEDS_OFFSET}"))
            .with_remedy(phrase!["name the zone of such times in ", Term::option("timeZone")])
            .with_remedy(phrase![
                "use a type without a zone, such as ",
                Term::method("t.timestamp('ms', null)")
            ]),
        Problem::Expected(takes) if ZONE_PROBLEMS.contains(&takes) => {
            invalid(format!("{value} is not {takes}"))
                .with_remedy("write its offset after it")
                .with_remedy(phrase![
                    "leave out ",
                    Term::option("timeZone"),
                    " to store local times"
                ])
        }
        Problem::Expected(takes @ (A_DATE | A_TIMESTAMP)) if options.date_format.is_none() => {
            let error = invalid(format!("{value} is not {takes}"));
            patterns_for(bad_value.text.trim_ascii()).fold(error, |error, pattern| {
                error.with_remedy(phrase!["pass ", Term::option("dateFormat").set_to(pattern)])
            })
        }
        Problem::Expected(takes) => invalid(format!("{value} is not {takes}")),
        Problem::RepeatedKey => invalid("the key is there twice, or two keys make one column name"),
    }
}

impl Chunk {
    pub(super) fn context(&self) -> Context<'_> {
        let of_csv = self.file.table.as_ref().map(|table| table.dialect.delimiter);
        let of_sheet = self.file.sheet.as_ref().map(|_| super::sheet::LIKE_DELIMITER);
        Context { options: &self.file.options, delimiter: of_csv.or(of_sheet) }
    }
}

/// Converts ascending byte offsets to line numbers, without counting any line twice.
struct Lines<'a>(&'a [u8], Cell<(usize, u64)>);

impl<'a> Lines<'a> {
    fn new(chunk: &'a Chunk) -> Self {
        Self(&chunk.bytes, Cell::new((0, chunk.first_line)))
    }

    fn at(&self, offset: usize) -> u64 {
        let (counted, line) = self.1.get();
        self.1.set((offset, line + count_lines(&self.0[counted..offset])));
        self.1.get().1
    }
}
