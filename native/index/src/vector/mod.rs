//! Writes an IVF segment: each vector goes to the partition of its nearest centroid, in the codes of a
//! quantizer.

mod input;
mod model;
mod nearest;
mod options;
mod quantizer;
mod rabit;
mod simd;
mod train;

use std::sync::Arc;

use arrow_array::{
    Array, ArrayRef, UInt32Array, UInt64Array, cast::AsArray, new_empty_array, types::UInt32Type,
};
use arrow_schema::{DataType, Field};
use futures::TryStreamExt;
use lancewright_file::{Compression, Result, arrays::Batch};
use prost::Message;
use serde_json::json;

use self::{
    input::indexable,
    model::{IVF_BUFFER, Ivf},
};
pub use self::{
    model::Model,
    options::{Metric, Training},
    train::train,
};
use crate::{
    Limits, Rows, SegmentFiles,
    rows::{batch_of, lists_of},
    sort::{Runs, sorted, whole_groups},
};

pub(crate) async fn write(
    rows: Rows,
    model: Arc<Model>,
    files: &mut SegmentFiles,
    limits: Limits,
) -> Result<()> {
    let shared = model.clone();
    let runs = limits.in_parallel(rows, move |rows| sorted(&encode(&rows, &shared)?));
    let merged = Runs::collect(runs, limits).await?.merge().await?;
    let (merged, shared) = (whole_groups(merged, model.quantizer.arranged_rows()), model.clone());
    let mut arranged = limits.in_parallel(merged, move |rows| shared.quantizer.arrange(rows));

    let mut auxiliary = files.create("auxiliary.idx", fields_of(&model)?, Compression::None)?;
    let partitions = model.partitions();
    let mut lengths = vec![0; partitions];
    while let Some(rows) = arranged.try_next().await? {
        for &partition in rows.column(0).as_primitive::<UInt32Type>().values() {
            lengths[partition as usize] += 1;
        }
        auxiliary.write(&rows.columns()[1..]).await?;
    }

    let stored = &model.stored;
    let ivf_entry = ("lance:ivf", IVF_BUFFER.to_string());
    let starts =
        lengths.iter().scan(0, |end, &rows| Some(std::mem::replace(end, *end + u64::from(rows))));
    let ivf = Ivf { offsets: starts.collect(), lengths, centroids: None };
    let codebook = stored.codebook.iter().map(Message::encode_to_vec);
    let auxiliary_buffers = [ivf.encode_to_vec()].into_iter().chain(codebook).collect();
    let auxiliary_metadata = vec![
        ivf_entry.clone(),
        ("distance_type", json!(model.metric).as_str().unwrap_or_default().to_owned()),
        ("storage_metadata", json!([stored.storage.to_string()]).to_string()),
    ];

    // Only a graph within each partition would give this file rows.
    let marker = Field::new("__flat_marker", DataType::UInt64, false);
    let index = files.create("index.idx", vec![marker], Compression::None)?;
    let centroids = Some(stored.centroids.clone());
    let ivf = Ivf { offsets: vec![0; partitions], lengths: vec![0; partitions], centroids };
    let index_metadata = vec![
        ivf_entry,
        ("lance:index", json!(stored.index_type).to_string()),
        ("lance:flat", json!(vec![""; partitions]).to_string()),
    ];
    let both = vec![
        (auxiliary, auxiliary_metadata, auxiliary_buffers),
        (index, index_metadata, vec![ivf.encode_to_vec()]),
    ];
    files.finish(both).await
}

/// The partition, the address and the quantizer's columns of each row that the index holds.
fn encode(rows: &Batch, model: &Model) -> Result<Batch> {
    let (rows, vectors) = indexable(rows, model.metric)?;
    let partitions = model.nearest.of(&vectors);
    let codes = model.quantizer.encode(
        model.metric,
        &model.centroids,
        rows.column(0),
        &vectors,
        &partitions,
    )?;
    let keys: [ArrayRef; 2] = [Arc::new(UInt32Array::from(partitions)), rows.column(1).clone()];
    batch_of([&keys[..], &codes].concat())
}

/// The fields of `auxiliary.idx`, with the types that encoding gives.
fn fields_of(model: &Model) -> Result<Vec<Field>> {
    let no_vectors = lists_of(new_empty_array(&model.element_type), model.dimensions)?;
    let no_rows = encode(&batch_of(vec![no_vectors, Arc::new(UInt64Array::new_null(0))])?, model)?;
    let names = ["_rowid"].iter().chain(model.quantizer.column_names());
    // Lance declares the one column of IVF_FLAT as not nullable, and all others as nullable.
    let field = |(&name, array): (&&str, &ArrayRef)| {
        Field::new(name, array.data_type().clone(), name != "flat")
    };
    Ok(names.zip(&no_rows.columns()[1..]).map(field).collect())
}
