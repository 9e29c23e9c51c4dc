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
const KEPT_FILE_BYTES: usize = 8 << 20;

/// The most bytes that one request fetches for scattered rows, unless one row has more.
const MAX_REQUEST_BYTES: u64 = 8 << 20;

type SharedPage = Arc<OnceCell<PageDecoder>>;

/// Bytes of a file, with the position of the first.
type Fetched = (u64, Bytes);

/// The pages of one column. It does not depend on how the file is reached, so reads can share it.
pub struct ColumnPages {
    pub info: Arc<ColumnInfo>,
    data_type: DataType,
    layouts: Vec<PageLayout>,
    /// The exclusive end row of each page.
    ends: Vec<usize>,
    /// A slot for every page, for random access. Without those, only the `recent` pages are kept.
    all: Vec<SharedPage>,
    recent: Mutex<VecDeque<(usize, SharedPage)>>,
}

pub struct ColumnReader {
    pub pages: Arc<ColumnPages>,
    /// The last small read. Reads are widened to whole checksum blocks, so the next batch often
    /// finds its chunks here.
    last_read: Mutex<Fetched>,
}

/// The chunks of one page that hold some rows.
struct Located {
    page: SharedPage,
    numbers: Range<usize>,
    /// The chunks' position in the file.
    bytes: Range<u64>,
    /// The first row of the column that they have any part of.
    first_row: usize,
}

impl ColumnPages {
    /// Returns `None` for a column with a page that only the Lance crates can decode. `lists` says
    /// which of the layers around the leaf `field` are lists, from the leaf outwards.
    pub fn new(
        field: &Field,
        lists: &[bool],
        info: &Arc<ColumnInfo>,
        stored: &pbfile::ColumnMetadata,
        keeps_all: bool,
    ) -> Option<Self> {
        let (data_type, pages) = (field.data_type(), &info.page_infos);
        let known = |page| {
            layout_of(page).filter(|layout| PageDecoder::supports(layout, &data_type, lists))
        };
        let layouts = stored.pages.iter().map(known).collect::<Option<_>>()?;
        let ends = pages.iter().scan(0, |end, page| {
            *end += page.num_rows as usize;
            Some(*end)
        });
        let all = pages.iter().filter(|_| keeps_all).map(|_| SharedPage::default()).collect();
        let (info, ends, recent) = (info.clone(), ends.collect(), Mutex::default());
        Some(Self { info, data_type, layouts, ends, all, recent })
    }

    /// Whether the column was opened as a leaf of this type.
    pub fn is_of(&self, field: &Field) -> bool {
        self.data_type == field.data_type()
    }

    async fn locate(&self, file: &ChecksummedFile, rows: Range<usize>) -> Result<Vec<Located>> {
        let page_of = |row| self.ends.partition_point(|&end| end <= row);
        let pages = (page_of(rows.start)..=page_of(rows.end - 1)).map(|n| (n, self.shared(n)));
        try_join_all(pages.map(async |(number, page): (usize, SharedPage)| {
            let (info, layout) = (&self.info.page_infos[number], &self.layouts[number]);
            let decoder = page.get_or_try_init(|| Box::pin(open(file, info, layout))).await?;
            let (start, end) = (self.ends[number] - info.num_rows as usize, self.ends[number]);
            let (numbers, bytes, row) =
                decoder.locate(rows.start.max(start) - start..rows.end.min(end) - start);
            let buffer = info.buffer_offsets_and_sizes.get(PageDecoder::buffer_of_chunks(layout));
            let at = buffer.map_or(0, |&(start, _)| start);
            let bytes = at + bytes.start as u64..at + bytes.end as u64;
            Ok(Located { page, numbers, bytes, first_row: start + row })
        }))
        .await
    }

    fn shared(&self, number: usize) -> SharedPage {
        if let Some(page) = self.all.get(number) {
            return page.clone();
        }
        let mut recent = lock(&self.recent);
        if let Some((_, page)) = recent.iter().find(|(kept, _)| *kept == number) {
            return page.clone();
        }
        recent.truncate(KEPT_PAGES - 1);
        recent.push_front((number, SharedPage::default()));
        recent[0].1.clone()
    }
}

impl ColumnReader {
    pub fn new(pages: Arc<ColumnPages>) -> Self {
        Self { pages, last_read: Mutex::default() }
    }

    /// Decodes each of the ascending `spans` of rows.
    pub async fn read(&self, file: &ChecksummedFile, spans: &[Range<usize>]) -> Result<Vec<Leaf>> {
        let located = spans.iter().map(|rows| self.pages.locate(file, rows.clone()));
        let located = try_join_all(located).await?;
        // Requests are joined and sent at once. A disk is read span by span, while each is decoded
        // from the CPU's cache.
        let requests = if file.is_remote() { requests_for(&located, file) } else { Vec::new() };
        let fetched =
            try_join_all(requests.into_iter().map(|range| self.fetch(file, range))).await?;

        let mut leaves = Vec::with_capacity(spans.len());
        for (rows, runs) in spans.iter().zip(&located) {
            let mut stored = Vec::with_capacity(runs.len());
            for Located { bytes, .. } in runs {
                let near = fetched.partition_point(|(start, _)| *start <= bytes.start);
                stored.push(match fetched[..near].iter().rev().find_map(|it| part_of(it, bytes)) {
                    Some(bytes) => bytes,
                    None => part_of(&self.fetch(file, bytes.clone()).await?, bytes)
                        .expect("a read covers its range"),
                });
            }
            let chunks = runs.iter().zip(&stored).map(|(run, bytes)| ChunkRange {
                page: run.page.get().expect("a located page is open"),
                numbers: run.numbers.clone(),
                bytes,
            });
            let rows = rows.start - runs[0].first_row..rows.end - runs[0].first_row;
            let leaf = decode(&chunks.collect::<Vec<_>>(), rows, &self.pages.data_type);
            leaves.push(leaf.map_err(|error| file.corrupt(&error.to_string()))?);
        }
        Ok(leaves)
    }

    async fn fetch(&self, file: &ChecksummedFile, range: Range<u64>) -> Result<Fetched> {
        let last = lock(&self.last_read).clone();
        if part_of(&last, &range).is_some() {
            return Ok(last);
        }
        let fetched = file.read_blocks(range).await?;
        if fetched.1.len() <= KEPT_READ_BYTES.min(KEPT_FILE_BYTES / file.columns()) {
            *lock(&self.last_read) = fetched.clone();
        }
        Ok(fetched)
    }
}

/// The stored size of a column.
pub fn stored_bytes(column: &ColumnInfo) -> u64 {
    let buffers = column.page_infos.iter().flat_map(|page| page.buffer_offsets_and_sizes.iter());
    buffers.map(|&(_, size)| size).sum()
}

/// The ranges to fetch for the `located` chunks, with near ones joined.
fn requests_for(located: &[Vec<Located>], file: &ChecksummedFile) -> Vec<Range<u64>> {
    let mut requests = Vec::<Range<u64>>::new();
    for Located { bytes, .. } in located.iter().flatten().filter(|run| !run.bytes.is_empty()) {
        match requests.last_mut() {
            Some(last)
                if (last.start..last.end + file.file.source.coalesce_gap())
                    .contains(&bytes.start)
                    && bytes.end - last.start <= MAX_REQUEST_BYTES =>
            {
                last.end = last.end.max(bytes.end);
            }
            _ => requests.push(bytes.clone()),
        }
    }
    requests
}

fn part_of((start, bytes): &Fetched, range: &Range<u64>) -> Option<Bytes> {
    if range.is_empty() {
        return Some(Bytes::new());
    }
    let (from, to) = (range.start.checked_sub(*start)? as usize, (range.end - start) as usize);
    (to <= bytes.len()).then(|| bytes.slice(from..to))
}

fn layout_of(page: &pbfile::column_metadata::Page) -> Option<PageLayout> {
    let Location::Direct(direct) = page.encoding.as_ref()?.location.as_ref()? else { return None };
    Any::decode(&direct.encoding[..]).ok()?.to_msg().ok()
}

async fn open(file: &ChecksummedFile, page: &PageInfo, layout: &PageLayout) -> Result<PageDecoder> {
    let buffers = page.buffer_offsets_and_sizes.iter().enumerate();
    let shared = buffers.filter(|&(number, _)| number != PageDecoder::buffer_of_chunks(layout));
    let shared = try_join_all(shared.map(|(_, &(start, size))| file.read(start..start + size)));
    let shared = shared.await?;
    PageDecoder::new(layout, &shared.iter().map(|buffer| &buffer[..]).collect::<Vec<_>>())
        .ok_or_else(|| file.corrupt("a page has an unknown layout"))
}
