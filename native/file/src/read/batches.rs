//! Plans a scan's batches: divides a fragment's rows into ranges of bounded size, from page
//! metadata alone.

use std::ops::Range;

use lance_encoding::{
    decoder::{ColumnInfo, PageEncoding},
    format::metadata::{RepDefLayer, page_layout::Layout},
};

use crate::runtime;

const MAX_ROWS: usize = 1 << 16;

/// The fewest scattered rows that are worth a task of their own.
const MIN_GROUP_ROWS: usize = 64;

/// The target size of a batch. It bounds both the stored bytes and the decoded bytes of fixed-width
/// columns.
const TARGET_BYTES: usize = 8 << 20;

/// The usual number of rows in a mini-block chunk, which is decoded whole.
const CHUNK_ROWS: usize = 4096;

/// Each array has a cost of its own, above all on its way to JavaScript. So the target size grows
/// for wide tables until a batch holds this much of each column.
const COLUMN_BYTES: usize = 128 << 10;
const MAX_TARGET_BYTES: usize = 32 << 20;

/// Divides `wanted_rows` into one range for each batch. `row_width` is the least size of a decoded
/// row.
///
/// A page can decode to far more than its stored size, but writers limit a page's decoded size. So
/// no range extends past the end of the next page in any column.
pub fn plan<'a>(
    columns: impl Iterator<Item = &'a ColumnInfo>,
    physical_rows: usize,
    wanted_rows: Vec<Range<usize>>,
    row_width: usize,
) -> Vec<Range<usize>> {
    let columns: Vec<_> = columns.map(|column| pages_of(column, physical_rows)).collect();
    let target_bytes = (columns.len() * COLUMN_BYTES).clamp(TARGET_BYTES, MAX_TARGET_BYTES);
    let max_rows = match (target_bytes / row_width.max(1)).clamp(1, MAX_ROWS) {
        // Such short arrays are all copied on their way to JavaScript, which doubles their memory.
        few @ ..CHUNK_ROWS if target_bytes == MAX_TARGET_BYTES => few.div_ceil(2),
        few @ ..CHUNK_ROWS => few,
        many => many - many % CHUNK_ROWS,
    };
    let mut ranges = Vec::new();
    let mut wanted: Vec<_> = wanted_rows.into_iter().rev().filter(|run| !run.is_empty()).collect();
    while let Some(Range { start, end: run_end }) = wanted.pop() {
        let mut end = run_end.min(start + max_rows);
        let near: Vec<_> =
            columns
                .iter()
                .map(|pages| &pages[pages.partition_point(|page| page.rows.end <= start)..])
                .map(|pages| {
                    &pages[..pages.len().min(
                        if pages.get(1).is_some_and(|next| next.starts_batch) { 1 } else { 2 },
                    )]
                })
                .collect();
        for page in near.iter().filter_map(|pages| pages.last()) {
            end = end.min(page.rows.end);
        }
        let stored =
            |end| near.iter().copied().flatten().map(|p| p.bytes_in(start..end)).sum::<usize>();
        while end - start > 1 && stored(end) > target_bytes {
            end = start.midpoint(end);
        }
        ranges.push(start..end);
        wanted.extend((end < run_end).then_some(end..run_end));
    }
    ranges
}

/// Divides the ascending `offsets` of scattered rows into groups, as ranges of their indexes. There
/// are enough groups to keep all threads busy.
pub fn plan_scattered<'a>(
    columns: impl Iterator<Item = &'a ColumnInfo>,
    physical_rows: usize,
    offsets: &[u32],
) -> Vec<Range<usize>> {
    if offsets.len() == 1 {
        return std::iter::once(0..1).collect();
    }
    let (mut bytes, mut starts_group) = (vec![0; offsets.len()], vec![false; offsets.len() + 1]);
    let index_of = |row: usize| offsets.partition_point(|&offset| (offset as usize) < row);
    for page in columns.flat_map(|column| pages_of(column, physical_rows)) {
        let inside = index_of(page.rows.start)..index_of(page.rows.end);
        starts_group[inside.start] |= page.starts_batch;
        bytes[inside].iter_mut().for_each(|sum| *sum += page.bytes / page.rows.len());
    }
    let most = (offsets.len() / (runtime::threads() * 2)).clamp(MIN_GROUP_ROWS, 2 * CHUNK_ROWS);
    let (mut groups, mut sum) = (Vec::<Range<usize>>::new(), 0);
    for (index, bytes) in bytes.into_iter().enumerate() {
        sum += bytes;
        match groups.last_mut() {
            Some(last) if !starts_group[index] && last.len() < most && sum <= TARGET_BYTES => {
                last.end += 1;
            }
            _ => {
                groups.push(index..index + 1);
                sum = bytes;
            }
        }
    }
    groups
}

struct Page {
    rows: Range<usize>,
    bytes: usize,
    /// A batch must not span this page and the one before, because the `lance-encoding` decoder
    /// would miscount its rows.
    starts_batch: bool,
}

impl Page {
    fn bytes_in(&self, rows: Range<usize>) -> usize {
        let shared = rows.end.min(self.rows.end).saturating_sub(rows.start.max(self.rows.start));
        (self.bytes as f64 * shared as f64 / self.rows.len() as f64) as usize
    }
}

/// The row range and stored size of each page of a column. In 2.0 the pages of a list's items count
/// items rather than rows, so the items are assumed to be spread evenly over the rows.
fn pages_of(column: &ColumnInfo, rows: usize) -> Vec<Page> {
    let total: u128 = column.page_infos.iter().map(|page| u128::from(page.num_rows)).sum();
    let (mut pages, mut counted, mut start, mut bytes) = (Vec::new(), 0, 0, 0usize);
    let mut last_nulls = Vec::new();
    for page in column.page_infos.iter() {
        counted += u128::from(page.num_rows);
        let sizes = page.buffer_offsets_and_sizes.iter().map(|&(_, size)| size as u32 as usize);
        bytes += sizes.sum::<usize>();
        let end = (counted * rows as u128 / total.max(1)) as usize;
        if end > start {
            let nulls = null_layers_around_lists(&page.encoding);
            pages.push(Page { rows: start..end, bytes, starts_batch: nulls != last_nulls });
            last_nulls = nulls;
            (start, bytes) = (end, 0);
        }
    }
    pages
}

/// For each layer from the innermost list outwards, whether it is a struct with a null level.
fn null_layers_around_lists(encoding: &PageEncoding) -> Vec<bool> {
    let PageEncoding::Structural(page) = encoding else { return Vec::new() };
    let layers = match &page.layout {
        Some(Layout::MiniBlockLayout(layout)) => &layout.layers[..],
        Some(Layout::FullZipLayout(layout)) => &layout.layers,
        Some(Layout::ConstantLayout(layout)) => &layout.layers,
        _ => &[],
    };
    let (valid, nullable) =
        (RepDefLayer::RepdefAllValidItem as i32, RepDefLayer::RepdefNullableItem as i32);
    let outer = layers.iter().skip_while(|&&layer| layer == valid || layer == nullable);
    outer.map(|&layer| layer == nullable).collect()
}
