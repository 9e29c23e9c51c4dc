//! Writes one partition of a full-text segment: its documents, its posting lists and its tokens. A
//! partition numbers its own documents and tokens from 0, and is searched by itself.

use std::sync::Arc;

use arrow_array::{
    Array, ArrayRef, LargeBinaryArray, UInt32Array, UInt64Array, cast::AsArray, types::UInt32Type,
};
use arrow_schema::{DataType, Field};
use futures::TryStreamExt;
use lancewright_file::{
    Compression, Error, Result,
    arrays::{Batch, memory_size},
};

use super::{
    invert::Inverted,
    postings::{self, BLOCK, Documents, PostingColumns, PostingList},
};
use crate::{
    Limits, SegmentFiles,
    btree::copy_of,
    rows::batch_of,
    segment_files::{Metadata, OpenFile},
    sort::{Runs, groups_of, whole_groups},
};

/// The memory that encoding a posting list takes, as a multiple of its occurrences' size in the runs.
const POSTING_EXPANSION: usize = 5;

pub struct Partition {
    number: usize,
    with_position: bool,
    limits: Limits,
    docs_file: OpenFile,
    documents: Documents,
    runs: Runs,
    /// An upper bound of what `finish` cannot spill: the documents' lengths, the map of tokens, and
    /// the longest posting list.
    resident_bytes: usize,
}

impl Partition {
    pub fn new(
        number: usize,
        with_position: bool,
        files: &SegmentFiles,
        limits: Limits,
    ) -> Result<Self> {
        let fields = vec![
            Field::new("_rowid", DataType::UInt64, false),
            Field::new("_num_tokens", DataType::UInt32, false),
        ];
        Ok(Self {
            number,
            with_position,
            limits,
            docs_file: files.create(
                format!("part_{number}_docs.lance"),
                fields,
                Compression::Fast,
            )?,
            documents: Documents { lengths: Vec::new(), total_tokens: 0 },
            runs: Runs::new(limits),
            resident_bytes: 0,
        })
    }

    pub fn is_full(&self) -> bool {
        // The first limit keeps document numbers and the offsets of positions within 32 bits.
        self.resident_bytes >= self.limits.held_bytes.min(1 << 30)
    }

    pub async fn push(&mut self, Inverted { addresses, lengths, tokens }: Inverted) -> Result<()> {
        let longest = tokens.column(1).as_binary::<i64>().offsets().lengths().max().unwrap_or(0);
        self.resident_bytes +=
            size_of_val(&lengths[..]) + memory_size(tokens.column(0)) + longest * POSTING_EXPANSION;
        let first_document = self.documents.lengths.len() as u32;
        let first_documents = Arc::new(UInt32Array::from_value(first_document, tokens.len()));
        self.runs.push(&batch_of([tokens.columns(), &[first_documents]].concat())?)?;
        self.documents.lengths.extend(&lengths);
        self.documents.total_tokens += lengths.iter().map(|&it| u64::from(it)).sum::<u64>();
        let columns: [ArrayRef; 2] =
            [Arc::new(UInt64Array::from(addresses)), Arc::new(UInt32Array::from(lengths))];
        self.docs_file.write(&columns).await
    }

    pub async fn finish(self, files: &mut SegmentFiles) -> Result<()> {
        let Self { number, with_position, limits, docs_file, documents, runs, .. } = self;
        let docs_metadata = vec![("total_tokens", documents.total_tokens.to_string())];
        let name = format!("part_{number}_invert.lance");
        let mut invert_file =
            files.create(name, postings::fields(with_position), Compression::None)?;

        let (merged, documents) =
            (whole_groups(runs.merge().await?, usize::MAX), Arc::new(documents));
        let mut encoded =
            limits.in_parallel(merged, move |batch| encode(&batch, &documents, with_position));
        let (mut map, mut count, mut total_length) = (fst::MapBuilder::memory(), 0, 0);
        while let Some((tokens, columns)) = encoded.try_next().await? {
            invert_file.write(&columns).await?;
            for token in tokens.as_binary::<i32>().iter().flatten() {
                map.insert(token, count).map_err(Error::internal)?;
                (count, total_length) = (count + 1, total_length + token.len() as u64);
            }
        }

        let fields = vec![
            Field::new("_token_fst_bytes", DataType::LargeBinary, false),
            Field::new("_token_next_id", DataType::UInt32, false),
            Field::new("_token_total_length", DataType::UInt64, false),
        ];
        let name = format!("part_{number}_tokens.lance");
        let mut tokens_file = files.create(name, fields, Compression::None)?;
        let columns: [ArrayRef; 3] = [
            Arc::new(LargeBinaryArray::from_iter_values([map
                .into_inner()
                .map_err(Error::internal)?])),
            Arc::new(UInt32Array::from(vec![count as u32])),
            Arc::new(UInt64Array::from(vec![total_length])),
        ];
        tokens_file.write(&columns).await?;
        let all = vec![
            (docs_file, docs_metadata, Vec::new()),
            (invert_file, posting_format(with_position), Vec::new()),
            (tokens_file, Vec::new(), Vec::new()),
        ];
        files.finish(all).await
    }
}

/// The metadata that names the encodings of `invert.lance`.
pub fn posting_format(with_position: bool) -> Metadata {
    let mut metadata = vec![
        ("format_version", "2".into()),
        ("posting_block_size", BLOCK.to_string()),
        ("posting_tail_codec", "varint_delta_v1".into()),
    ];
    if with_position {
        metadata.push(("positions_layout", "shared_stream_v2".into()));
        metadata.push(("positions_codec", "packed_delta_v1".into()));
    }
    metadata
}

/// Joins each token's rows of the merged runs into one posting list. Returns the distinct tokens, and
/// their columns of `invert.lance`.
fn encode(
    merged: &Batch,
    documents: &Documents,
    with_position: bool,
) -> Result<(ArrayRef, Vec<ArrayRef>)> {
    let occurrences = merged.column(1).as_binary::<i64>();
    let first_documents = merged.column(2).as_primitive::<UInt32Type>();
    let (mut columns, mut list) = (PostingColumns::default(), PostingList::default());
    let groups = groups_of(merged)?;
    for group in &groups {
        list.clear();
        for row in group.clone() {
            let first = first_documents.value(row);
            let words = occurrences.value(row).as_chunks().0;
            for occurrence in words.chunks_exact(1 + usize::from(with_position)) {
                let position = occurrence.get(1).map(|&word| u32::from_ne_bytes(word));
                list.push(first + u32::from_ne_bytes(occurrence[0]), position);
            }
        }
        columns.push(&list, documents);
    }
    let tokens = copy_of(merged.column(0), groups.iter().map(|group| group.start))?;
    Ok((tokens, columns.finish(with_position)))
}
