//! Groups rows by their Hive partition, which is a path of `key=value` folders. Rows are buffered
//! for as long as memory allows, so that a small partition becomes one file even if its rows are
//! scattered.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use arrow_array::{Array, UInt32Array, cast::AsArray};
use lancewright_file::{
    Error, Result,
    arrays::{Batch, memory_size},
};

use super::{Settings, column::Column};
use crate::errors::{excerpt, limit_exceeded};

const MAX_WAITING_BYTES: usize = 64 << 20;

/// The bytes that are counted for each buffered array in addition to its values.
const ARRAY_BYTES: usize = 256;

/// The longest folder name that common file systems allow.
const MAX_NAME_BYTES: usize = 255;

const NULL_NAME: &str = "__HIVE_DEFAULT_PARTITION__";

pub struct Partitions {
    settings: Arc<Settings>,
    waiting: BTreeMap<String, (Vec<Batch>, usize)>,
    bytes: usize,
    /// While memory is being freed: the partitions still to flush, largest last.
    to_free: Vec<String>,
    spellings: Spellings,
}

/// The first spelling of each folder's value, by the folder's name with that value in lower case.
#[derive(Default)]
struct Spellings(HashMap<(String, String), String>);

impl Partitions {
    pub fn new(settings: Arc<Settings>) -> Self {
        let mut spellings = Spellings::default();
        for (name, value) in
            settings.existing_folders.iter().filter_map(|folder| folder.split_once('='))
        {
            spellings.distinct(name, value);
        }
        Self { settings, waiting: BTreeMap::new(), bytes: 0, to_free: Vec::new(), spellings }
    }

    pub fn add(&mut self, batch: &Batch) -> Result<()> {
        let key_of = |name: &String| {
            let index = self.settings.fields.iter().position(|field| field.name == *name)?;
            Some((
                name.clone(),
                Column::new(batch.column(index), &self.settings.fields[index].ty, None),
            ))
        };
        let keys: Vec<_> = self.settings.partition_by.iter().filter_map(key_of).collect();
        let mut rows_by_folder: HashMap<Vec<u8>, Vec<u32>, foldhash::fast::RandomState> =
            HashMap::default();
        let (mut folder, mut value) = (Vec::new(), Vec::new());
        for row in 0..batch.len() {
            folder.clear();
            for (name, column) in &keys {
                value.clear();
                let value = column.write_plain(row, &mut value)?.then_some(&value[..]);
                push_folder(name, value, &mut folder);
            }
            match rows_by_folder.get_mut(&folder) {
                Some(rows) => rows.push(row as u32),
                None => _ = rows_by_folder.insert(folder.clone(), vec![row as u32]),
            }
        }

        let mut rows_by_folder: Vec<_> = rows_by_folder.into_iter().collect();
        rows_by_folder.sort_unstable_by_key(|(_, rows)| rows[0]);
        for (folder, rows) in rows_by_folder {
            let folder = self.distinct_path(&String::from_utf8_lossy(&folder))?;
            let rows = arrow_select::take::take(batch, &UInt32Array::from(rows), None)?;
            let bytes = memory_size(&rows) + batch.num_columns() * ARRAY_BYTES;
            let (batches, waiting_bytes) = self.waiting.entry(folder).or_default();
            batches.push(rows.as_struct().clone());
            *waiting_bytes += bytes;
            self.bytes += bytes;
        }
        if self.bytes > MAX_WAITING_BYTES {
            self.to_free = self.waiting.keys().cloned().collect();
            self.to_free.sort_by_key(|folder| self.waiting[folder].1);
        }
        Ok(())
    }

    /// Respells `path` so that it differs in more than case from the paths of all other values.
    fn distinct_path(&mut self, path: &str) -> Result<String> {
        let folders = path.split('/').filter_map(|folder| folder.split_once('='));
        let respell = |((name, value), column): ((&str, &str), &String)| {
            let folder = format!("{name}={}", self.spellings.distinct(name, value));
            if folder.len() <= MAX_NAME_BYTES {
                return Ok(folder + "/");
            }
            let message = format!(
                "The value {} of column {} is too long to name a folder.",
                excerpt(value),
                excerpt(column)
            );
            let error = limit_exceeded(message).with_remedy("partition by another column");
            Err(Error { path: vec![column.clone()], ..error })
        };
        folders.zip(&self.settings.partition_by).map(respell).collect()
    }

    /// Takes the next partition to flush. Once the buffers are full, it returns the largest
    /// partitions until half the memory is free.
    pub fn take_if_full(&mut self) -> Option<(String, Vec<Batch>)> {
        if self.bytes <= MAX_WAITING_BYTES / 2 {
            self.to_free.clear();
        }
        let folder = self.to_free.pop()?;
        self.take(folder)
    }

    pub fn take_first(&mut self) -> Option<(String, Vec<Batch>)> {
        self.take(self.waiting.keys().next()?.clone())
    }

    fn take(&mut self, folder: String) -> Option<(String, Vec<Batch>)> {
        let (batches, bytes) = self.waiting.remove(&folder)?;
        self.bytes -= bytes;
        Some((folder, batches))
    }
}

impl Spellings {
    /// Percent-encodes the letters of `value` whose case differs from its first spelling. All other
    /// characters are ASCII or encoded already, so Unicode normalisation cannot join two folders.
    fn distinct(&mut self, name: &str, value: &str) -> String {
        let key = (name.to_owned(), value.to_ascii_lowercase());
        let first = self.0.entry(key).or_insert_with(|| value.to_owned());
        let mut distinct = String::new();
        for ((at, own), other) in value.char_indices().zip(first.chars()) {
            let is_hex_digit = value.as_bytes()[at.saturating_sub(2)..at].contains(&b'%');
            match own == other || is_hex_digit {
                true => distinct.push(own),
                false => distinct.push_str(&format!("%{:02X}", u32::from(own))),
            }
        }
        distinct
    }
}

/// Appends one `name=value/` path segment, with both parts percent-encoded.
fn push_folder(name: &str, value: Option<&[u8]>, out: &mut Vec<u8>) {
    // Readers skip folders whose names start with `_` or `.`, so such a first character is escaped.
    escape(name.as_bytes(), name.starts_with(['_', '.']), out);
    out.push(b'=');
    match value {
        None => out.extend_from_slice(NULL_NAME.as_bytes()),
        Some(value) => {
            // DuckDB also reads `NULL` as null, in any case.
            let is_word = |word: &&str| value.eq_ignore_ascii_case(word.as_bytes());
            escape(value, [NULL_NAME, "null"].iter().any(is_word), out);
        }
    }
    out.push(b'/');
}

fn escape(text: &[u8], escapes_first: bool, out: &mut Vec<u8>) {
    for (index, &byte) in text.iter().enumerate() {
        // Windows drops a dot at the end of a name.
        let is_plain = byte.is_ascii_alphanumeric()
            || b"-_".contains(&byte)
            || (byte == b'.' && index + 1 < text.len());
        match is_plain && !(escapes_first && index == 0) {
            true => out.push(byte),
            false => out.extend_from_slice(format!("%{byte:02X}").as_bytes()),
        }
    }
}
