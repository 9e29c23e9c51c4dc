//! Writes batches to one file, or to a folder of them.

mod avro;
mod column;
mod file;
mod formulas;
mod partitions;
mod text;
mod workbook;

use std::{collections::VecDeque, sync::Arc};

use arrow_array::Array;
use lancewright_file::{
    Result,
    arrays::{Batch, rows_within, struct_of},
    write::Destination,
};
use serde::Deserialize;

use self::{file::OpenFile, partitions::Partitions};
use crate::{options::Format, types::Field};

const MAX_OPEN_FILES: usize = 16;

/// The most data that is encoded at once, because encoding makes copies of it.
const MAX_STEP_BYTES: usize = 4 << 20;

/// The memory limit of the Parquet row groups of all open files. Each is buffered until it ends.
const MAX_BUFFERED_BYTES: usize = 32 << 20;

/// The least number of times that a file's size is checked before it reaches its limit.
const STEPS_PER_FILE: usize = 8;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Settings {
    pub format: Format,
    pub fields: Vec<Field>,
    /// The parts of a file's name before and after its number. Without the second part, the first
    /// is the whole name.
    pub name: (String, Option<String>),
    pub partition_by: Vec<String>,
    /// The `key=value` names that the destination has already, at any depth.
    pub existing_folders: Vec<String>,
    pub max_rows_per_file: Option<usize>,
    pub max_bytes_per_file: Option<usize>,
    pub compression: String,
    pub row_group_size: usize,
    pub delimiter: char,
    pub header: bool,
    pub null_value: String,
    /// Whether CSV disarms text that a spreadsheet would run. With `None`, such text is an error.
    pub escape_formulas: Option<bool>,
    /// The name of a workbook's sheet.
    pub sheet: Option<String>,
    /// A `strftime` pattern for timestamps in text formats.
    pub timestamp_format: Option<String>,
}

pub struct Export {
    settings: Arc<Settings>,
    /// The columns that are written to the files, which excludes partition columns.
    fields: Arc<Vec<Field>>,
    destination: Arc<dyn Destination>,
    partitions: Partitions,
    /// The open file of each partition folder, least recently used first.
    open: VecDeque<(String, OpenFile)>,
    files_begun: usize,
    written: Vec<String>,
}

impl Export {
    pub fn new(settings: Settings, destination: Arc<dyn Destination>) -> Result<Self> {
        text::check(&settings)?;
        let is_stored = |field: &&Field| !settings.partition_by.contains(&field.name);
        let fields = Arc::new(settings.fields.iter().filter(is_stored).cloned().collect());
        let settings = Arc::new(settings);
        let (partitions, open) = (Partitions::new(settings.clone()), VecDeque::new());
        Ok(Self {
            settings,
            fields,
            destination,
            partitions,
            open,
            files_begun: 0,
            written: Vec::new(),
        })
    }

    pub async fn write(&mut self, batch: Batch) -> Result<()> {
        if self.settings.partition_by.is_empty() {
            return self.write_to("", batch).await;
        }
        self.partitions.add(&batch)?;
        while let Some((folder, batches)) = self.partitions.take_if_full() {
            self.write_all(&folder, batches).await?;
        }
        Ok(())
    }

    /// Completes all files, and returns their names. An export without rows writes one file that
    /// has only the schema.
    pub async fn finish(&mut self) -> Result<Vec<String>> {
        while let Some((folder, batches)) = self.partitions.take_first() {
            self.write_all(&folder, batches).await?;
            let file = self.take_open(&folder);
            self.close(file).await?;
        }
        if self.files_begun == 0 {
            self.fields = Arc::new(self.settings.fields.clone());
            let file = self.begin("")?;
            self.close(Some(file)).await?;
        }
        while let Some((_, file)) = self.open.pop_front() {
            self.close(Some(file)).await?;
        }
        Ok(std::mem::take(&mut self.written))
    }

    async fn write_all(&mut self, folder: &str, batches: Vec<Batch>) -> Result<()> {
        for batch in batches {
            let stored = self.fields.iter().filter_map(|field| {
                Some((field.name.clone(), batch.column_by_name(&field.name)?.clone()))
            });
            self.write_to(folder, struct_of(stored.collect(), None, batch.len())?).await?;
        }
        Ok(())
    }

    async fn write_to(&mut self, folder: &str, mut batch: Batch) -> Result<()> {
        let max_rows = self.settings.max_rows_per_file.unwrap_or(usize::MAX);
        let max_bytes = self.settings.max_bytes_per_file.unwrap_or(usize::MAX);
        while !batch.is_empty() {
            let mut file = match self.take_open(folder) {
                Some(file) => file,
                None => {
                    let oldest = (self.open.len() == MAX_OPEN_FILES)
                        .then(|| self.open.pop_front())
                        .flatten();
                    self.close(oldest.map(|(_, file)| file)).await?;
                    self.begin(folder)?
                }
            };
            let step = MAX_STEP_BYTES.min(max_bytes / STEPS_PER_FILE);
            let rows = rows_within(&batch, step).clamp(1, max_rows - file.rows);
            file.write(batch.slice(0, rows)).await?;
            batch = batch.slice(rows, batch.len() - rows);
            match file.rows == max_rows || file.reaches(max_bytes)? {
                true => self.close(Some(file)).await?,
                false => self.open.push_back((folder.into(), file)),
            }
            self.limit_buffers().await?;
        }
        Ok(())
    }

    /// Ends the largest row groups until the rest fit their limit.
    async fn limit_buffers(&mut self) -> Result<()> {
        let mut files: Vec<_> =
            self.open.iter_mut().map(|(_, file)| (file.buffered_bytes(), file)).collect();
        files.sort_by_key(|(bytes, _)| *bytes);
        let mut total = 0;
        for (bytes, file) in files {
            total += bytes;
            if total > MAX_BUFFERED_BYTES {
                file.end_row_group().await?;
            }
        }
        Ok(())
    }

    fn take_open(&mut self, folder: &str) -> Option<OpenFile> {
        let index = self.open.iter().position(|(open, _)| open == folder)?;
        self.open.remove(index).map(|(_, file)| file)
    }

    fn begin(&mut self, folder: &str) -> Result<OpenFile> {
        let name = match &self.settings.name {
            (before, Some(after)) => format!("{folder}{before}{:05}{after}", self.files_begun),
            (name, None) => name.clone(),
        };
        self.files_begun += 1;
        OpenFile::new(name, &*self.destination, self.fields.clone(), self.settings.clone())
    }

    async fn close(&mut self, file: Option<OpenFile>) -> Result<()> {
        if let Some(file) = file {
            self.written.push(file.finish().await?);
        }
        Ok(())
    }
}
