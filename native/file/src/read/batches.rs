//! Cuts a fragment's rows into ranges that are bounded in bytes, before any is decoded.

use std::ops::Range;

use lance_encoding::{
    decoder::{ColumnInfo, PageEncoding},
    format::metadata::{RepDefLayer, page_layout::Layout},
};

const MAX_ROWS: usize = 1 << 16;

/// What a batch should take, both as stored and in its fixed-width columns once decoded.
const TARGET_BYTES: usize = 8 << 20;

/// A chunk is decoded whole, so a wide table's batches are larger, to hold one of each column.
const CHUNK_ROWS: usize = 4096;
const MAX_TARGET_BYTES: usize = 32 << 20;

/// `row_width` is what a decoded row takes at least.
///
/// A page can decode to far more than it stores, but writers cut pages by decoded size. So a range
/// also reaches no further than the end of the next page, in any column.
pub fn plan<'a>(
    columns: impl Iterator<Item = &'a ColumnInfo>,
    physical_rows: usize,
    wanted_rows: Vec<Range<usize>>,
    row_width: usize,
) -> Vec<Range<usize>> {
    let columns: Vec<_> = columns.map(|column| pages_of(column, physical_rows)).collect();
    let target_bytes = (columns.len() * CHUNK_ROWS * 8).clamp(TARGET_BYTES, MAX_TARGET_BYTES);
    let max_rows = match (target_bytes / row_width.max(1)).clamp(1, MAX_ROWS) {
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
                        if pages.get(1).is_some_and(|next| next.stands_apart) { 1 } else { 2 },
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

struct Page {
    rows: Range<usize>,
    bytes: usize,
    /// Upstream's decoder can miscount a batch that spans this page and the one before.
    stands_apart: bool,
}

impl Page {
    fn bytes_in(&self, rows: Range<usize>) -> usize {
        let shared = rows.end.min(self.rows.end).saturating_sub(rows.start.max(self.rows.start));
        (self.bytes as f64 * shared as f64 / self.rows.len() as f64) as usize
    }
}

/// In 2.0 the pages of a list's items count items. Those are spread evenly over the rows.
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
            pages.push(Page { rows: start..end, bytes, stands_apart: nulls != last_nulls });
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
