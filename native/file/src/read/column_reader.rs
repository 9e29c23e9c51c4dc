//! Reads one column of a file that lancewright wrote, with the decoder of `lancewright-encoding`.

use std::{
    collections::VecDeque,
    ops::Range,
    sync::{Arc, Mutex},
};

use arrow_schema::DataType;
use bytes::Bytes;
use futures::future::try_join_all;
use lance_core::datatypes::Field;
use lance_encoding::{
    decoder::{ColumnInfo, PageInfo},
    format::pb21::PageLayout,
};
use lance_file::format::pbfile::{self, encoding::Location};
use lancewright_encoding::decode::{ChunkRange, Leaf, PageDecoder, decode};
use prost::Message;
use prost_types::Any;
use tokio::sync::OnceCell;

use super::checksummed::ChecksummedFile;
use crate::{Result, file_metadata::BLOCK_BYTES, runtime::lock};

/// The number of pages whose chunk table and dictionary are cached. Concurrent batches are
/// adjacent, so a few are enough.
const KEPT_PAGES: usize = 4;

/// The most bytes that a column keeps of its last read, and that all of a file's columns keep.
const KEPT_READ_BYTES: usize = 2 * BLOCK_BYTES;
const KEPT_FILE_BYTES: usize = 32 << 20;

type SharedPage = Arc<OnceCell<PageDecoder>>;

pub struct ColumnReader {
    pub info: Arc<ColumnInfo>,
    data_type: DataType,
    layouts: Vec<PageLayout>,
    /// The exclusive end row of each page.
    ends: Vec<usize>,
    recent: Mutex<VecDeque<(usize, SharedPage)>>,
    /// The last small read, with its position. Reads are widened to whole checksum blocks, so the
    /// next batch often finds its chunks here.
    last_read: Mutex<(u64, Bytes)>,
}

impl ColumnReader {
    /// Returns `None` for a column that the Lance crates should decode: one without checksums, with
    /// an unsupported page, or too small for requests of its own. `lists` says which of the layers
    /// around the leaf `field` are lists, from the leaf outwards.
    pub fn new(
        file: &ChecksummedFile,
        field: &Field,
        lists: &[bool],
        info: &Arc<ColumnInfo>,
        stored: &pbfile::ColumnMetadata,
    ) -> Option<Self> {
        let (data_type, pages) = (field.data_type(), &info.page_infos);
        let buffers = pages.iter().flat_map(|page| page.buffer_offsets_and_sizes.iter());
        // The Lance reader coalesces small adjacent columns into one request, which this reader
        // does not.
        let is_worth_requests = file.is_in_memory()
            || file.file.source.coalesce_gap() <= BLOCK_BYTES as u64
            || buffers.map(|&(_, size)| size).sum::<u64>() >= file.file.source.coalesce_gap();
        if file.page_metadata.is_none() || !is_worth_requests {
            return None;
        }
        let known = |page| {
            layout_of(page).filter(|layout| PageDecoder::supports(layout, &data_type, lists))
        };
        let layouts = stored.pages.iter().map(known).collect::<Option<_>>()?;
        let ends = pages.iter().scan(0, |end, page| {
            *end += page.num_rows as usize;
            Some(*end)
        });
        let (info, ends) = (info.clone(), ends.collect());
        let (recent, last_read) = Default::default();
        Some(Self { info, data_type, layouts, ends, recent, last_read })
    }

    pub async fn read(&self, file: &ChecksummedFile, rows: Range<usize>) -> Result<Leaf> {
        let page_of = |row| self.ends.partition_point(|&end| end <= row);
        let first = page_of(rows.start);
        let pages: Vec<_> = (first..=page_of(rows.end - 1)).map(|n| (n, self.shared(n))).collect();
        let runs = try_join_all(pages.iter().map(async |(number, shared)| {
            let (info, end) = (&self.info.page_infos[*number], self.ends[*number]);
            let page = shared.get_or_try_init(|| open(file, info, &self.layouts[*number])).await?;
            let start = end - info.num_rows as usize;
            let (numbers, bytes, row) =
                page.locate(rows.start.max(start) - start..rows.end.min(end) - start);
            let at = info.buffer_offsets_and_sizes.get(1).map_or(0, |&(start, _)| start);
            let bytes = self.fetch(file, at + bytes.start as u64..at + bytes.end as u64).await?;
            Result::<_>::Ok((page, numbers, bytes, start + row))
        }))
        .await?;

        let chunks = runs.iter().map(|(page, numbers, bytes, _)| ChunkRange {
            page,
            numbers: numbers.clone(),
            bytes,
        });
        let rows = rows.start - runs[0].3..rows.end - runs[0].3;
        let leaf = decode(&chunks.collect::<Vec<_>>(), rows, &self.data_type);
        leaf.map_err(|error| file.corrupt(&error.to_string()))
    }

    async fn fetch(&self, file: &ChecksummedFile, range: Range<u64>) -> Result<Bytes> {
        let (mut start, mut bytes) = lock(&self.last_read).clone();
        if range.start < start || range.end > start + bytes.len() as u64 {
            (start, bytes) = file.read_blocks(range.clone()).await?;
            if bytes.len() <= KEPT_READ_BYTES.min(KEPT_FILE_BYTES / file.columns()) {
                *lock(&self.last_read) = (start, bytes.clone());
            }
        }
        Ok(bytes.slice((range.start - start) as usize..(range.end - start) as usize))
    }

    fn shared(&self, number: usize) -> SharedPage {
        let mut recent = lock(&self.recent);
        if let Some((_, page)) = recent.iter().find(|(kept, _)| *kept == number) {
            return page.clone();
        }
        recent.truncate(KEPT_PAGES - 1);
        recent.push_front((number, SharedPage::default()));
        recent[0].1.clone()
    }
}

fn layout_of(page: &pbfile::column_metadata::Page) -> Option<PageLayout> {
    let Location::Direct(direct) = page.encoding.as_ref()?.location.as_ref()? else { return None };
    Any::decode(&direct.encoding[..]).ok()?.to_msg().ok()
}

async fn open(file: &ChecksummedFile, page: &PageInfo, layout: &PageLayout) -> Result<PageDecoder> {
    let buffers = page.buffer_offsets_and_sizes.iter().enumerate();
    let shared = buffers.filter(|&(number, _)| number != 1);
    let shared = try_join_all(shared.map(|(_, &(start, size))| file.read(start..start + size)));
    let shared = shared.await?;
    PageDecoder::new(layout, &shared.iter().map(|buffer| &buffer[..]).collect::<Vec<_>>())
        .ok_or_else(|| file.corrupt("a page has an unknown layout"))
}
