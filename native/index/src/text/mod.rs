//! Writes an INVERTED (full-text) segment.

mod invert;
mod params;
mod partition;
mod postings;
mod vocabulary;

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use arrow_array::BinaryArray;
use arrow_schema::{DataType, Field};
use futures::TryStreamExt;
use lancewright_file::{Compression, Result, runtime::lock};
use roaring::RoaringBitmap;

pub use self::params::Params;
use self::{
    invert::invert,
    partition::{Partition, posting_format},
    vocabulary::Vocabulary,
};
use crate::{Limits, Rows, SegmentFiles, segment_files::Metadata};

/// The parameters of a segment, from the metadata of its `metadata.lance`. `None` unless this crate
/// writes the same tokens in the same format.
pub fn params_in(metadata: &HashMap<String, String>) -> Option<&str> {
    let json = metadata.get("params")?;
    let ours = format_of(Params::parse(json)?.with_position);
    ours.iter().all(|(key, value)| metadata.get(*key) == Some(value)).then_some(json)
}

pub(crate) async fn write(
    rows: Rows,
    params: Params,
    files: &mut SegmentFiles,
    limits: Limits,
) -> Result<()> {
    let (with_position, json) = (params.with_position, params.json.clone());
    let idle = Arc::new(Mutex::new(Vec::new()));
    let mut batches = limits.in_parallel(rows, move |rows| {
        let reused = lock(&idle).pop();
        let mut vocabulary = reused.unwrap_or_else(|| Vocabulary::new(params.clone()));
        let inverted = invert(&rows, &mut vocabulary, with_position);
        if vocabulary.memory_size() < limits.task_bytes * 2 {
            lock(&idle).push(vocabulary);
        }
        inverted
    });

    let (mut open, mut count) = (None, 0);
    while let Some(inverted) = batches.try_next().await? {
        if inverted.lengths.is_empty() {
            continue;
        }
        let mut partition = match open.take() {
            Some(partition) => partition,
            None => Partition::new(count, with_position, files, limits)?,
        };
        partition.push(inverted).await?;
        if partition.is_full() {
            partition.finish(files).await?;
            count += 1;
        } else {
            open = Some(partition);
        }
    }
    drop(batches);
    if let Some(partition) = open {
        partition.finish(files).await?;
        count += 1;
    }

    let fields = vec![Field::new("deleted_fragments", DataType::Binary, false)];
    let mut file = files.create("metadata.lance", fields, Compression::None)?;
    let mut no_fragments = Vec::new();
    RoaringBitmap::new().serialize_into(&mut no_fragments).expect("a vector takes every write");
    file.write(&[Arc::new(BinaryArray::from_iter_values([no_fragments]))]).await?;
    let mut metadata = format_of(with_position);
    metadata.push(("params", json));
    metadata.push(("partitions", serde_json::Value::from_iter(0..count).to_string()));
    files.finish(vec![(file, metadata, Vec::new())]).await
}

fn format_of(with_position: bool) -> Metadata {
    [posting_format(with_position), vec![("token_set_format", "fst".into())]].concat()
}
