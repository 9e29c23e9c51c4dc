//! Opens an import's inputs ahead of their use, and gives their work units as one stream.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex},
};

use futures::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use lancewright_file::{
    Code, Error, Result, Term, phrase,
    runtime::{self, lock},
};

use super::{
    Detected, Format, Job, Options,
    open::{OpenFile, WorkUnit, open},
};
use crate::{
    errors::{excerpt, invalid},
    types::{Field, column_name, merge_schemas},
};

const FILES_OPEN_AHEAD: usize = 4;
pub const MAX_TASKS: usize = 16;

/// A stream of work units, each with the index of its input.
pub type WorkUnits = BoxStream<'static, Result<(usize, WorkUnit)>>;

/// What has been detected in the files that are open so far.
#[derive(Default)]
pub struct OpenedFiles {
    pub files: Vec<Arc<Mutex<Detected>>>,
    pub schemas: Vec<Arc<Vec<Field>>>,
    /// The column names of the CSV files so far.
    names: HashSet<String>,
    /// For each column so far, the name that it has in the files.
    origins: HashMap<String, String>,
}

impl OpenedFiles {
    /// Records an opened file. Fails for a CSV file that shares no column with earlier ones,
    /// because its header was then probably detected wrongly.
    fn add(&mut self, file: &OpenFile, options: &Options) -> Result<()> {
        let detected = lock(&file.detected);
        if detected.header.is_some() && options.header.is_none() {
            if !self.names.is_empty()
                && !detected.names.iter().any(|(_, name)| self.names.contains(name))
            {
                let error =
                    invalid("it has none of the columns of earlier files.").with_remedy(phrase![
                        "say whether the files have headers with ",
                        Term::option("header")
                    ]);
                return Err(error.at(&detected.file, None));
            }
            self.names.extend(detected.names.iter().map(|(_, name)| name.clone()));
        }
        // A name that Lance forbids is changed, and may then be that of another file's column.
        for (own, name) in detected.names.iter().filter(|(own, name)| column_name(own) == **name) {
            let has_column = |other: &str| detected.names.iter().any(|(_, name)| name == other);
            options
                .check_renaming(own, name, has_column)
                .map_err(|error| error.at(&detected.file, None))?;
            let earlier = self.origins.entry(name.clone()).or_insert_with(|| own.clone());
            if earlier != own {
                let [own, earlier, name] = [own, &*earlier, name].map(excerpt);
                let problem = format!(
                    "its column {own} and the column {earlier} of an earlier file would both be named {name}."
                );
                let mut error = Error::new(Code::SchemaMismatch, problem);
                if detected.header.is_some() {
                    let header = Term::option("header");
                    error =
                        error.with_remedy(phrase!["import it apart, with other names in ", header]);
                }
                return Err(error.with_remedy("rename one of them").at(&detected.file, None));
            }
        }
        self.files.push(file.detected.clone());
        self.schemas
            .extend(file.fields.clone().filter(|fields| self.schemas.last() != Some(fields)));
        Ok(())
    }
}

/// The work units of all inputs, in order. Without `wants_columns`, files that carry a schema are
/// opened but give no units.
pub fn units_of(
    job: &Arc<Job>,
    opened: &Arc<Mutex<OpenedFiles>>,
    wants_columns: bool,
) -> WorkUnits {
    let (job, opened, options) = (job.clone(), opened.clone(), job.options.clone());
    let files = stream::iter(0..job.inputs.len())
        .map(move |input| runtime::spawn(open(job.clone(), input)));
    let units = files.buffered(FILES_OPEN_AHEAD).enumerate().map(move |(input, file)| {
        let (file, mut opened) = (file?, lock(&opened));
        if input == opened.files.len() {
            opened.add(&file, &options)?;
        }
        let units = match file.fields {
            Some(_) if !wants_columns => stream::empty().boxed(),
            Some(fields) => stream::iter([Ok(WorkUnit::Schema(fields))]).chain(file.units).boxed(),
            None => file.units,
        };
        Result::<_>::Ok(units.map_ok(move |unit| (input, unit)))
    });
    units.try_flatten().boxed()
}

/// Merges the schemas of all files that carry one, so that the first file need not have the widest
/// types.
pub async fn merge_file_schemas(job: &Arc<Job>) -> Result<Vec<Field>> {
    let may_have_schema = |&input: &usize| {
        let input = &job.inputs[input];
        let format = job.options.format.or(input.hint);
        job.inputs.len() > 1
            && input.source.size().is_some()
            && format.is_none_or(Format::has_schema)
    };
    let inputs: Vec<_> = (0..job.inputs.len()).filter(may_have_schema).collect();
    let shared = job.clone();
    let files =
        stream::iter(inputs.clone()).map(move |input| runtime::spawn(open(shared.clone(), input)));
    let mut files = files.buffered(MAX_TASKS).zip(stream::iter(inputs));

    let mut merged: Option<Vec<Field>> = None;
    while let Some((file, input)) = files.next().await {
        let Some(fields) = file?.fields else { continue };
        let as_stored = |field: &Field| {
            job.declared
                .iter()
                .find(|declared| declared.name == field.name)
                .unwrap_or(field)
                .clone()
        };
        let fields: Vec<_> = fields.iter().map(as_stored).collect();
        merged = Some(match merged {
            None => fields,
            Some(known) => merge_schemas(&known, &fields).map_err(|conflict| {
                let (name, known, new) = *conflict;
                let message = format!(
                    "column {} is {new} here, but {known} in earlier files. Import them apart.",
                    excerpt(&name)
                );
                Error { path: vec![name], ..Error::new(Code::SchemaMismatch, message) }
                    .at(&job.inputs[input].label, None)
            })?,
        });
    }
    Ok(merged.unwrap_or_default())
}

/// Takes about `bytes` of text from the start of the stream. An error ends the sample and is its
/// last element, so it is reported after the rows before it.
pub async fn take_sample(
    units: &mut WorkUnits,
    mut bytes: usize,
) -> Vec<Result<(usize, WorkUnit)>> {
    let mut sample = Vec::new();
    while bytes > 0
        && let Some(unit) = units.next().await
    {
        bytes = match &unit {
            Ok((_, WorkUnit::Text(chunk))) => bytes.saturating_sub(chunk.bytes.len().max(4 << 10)),
            _ => 0,
        };
        sample.push(unit);
    }
    if bytes > 0 {
        *units = stream::empty().boxed();
    }
    sample
}
