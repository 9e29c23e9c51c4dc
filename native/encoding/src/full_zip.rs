//! The full-zip layout, for large values. Each row's definition level and bytes are stored
//! together, so that one read fetches one row.

use arrow_buffer::Buffer;
use lance_encoding::format::pb21::{
    CompressiveEncoding, FullZipLayout, full_zip_layout::Details, page_layout::Layout,
};

use crate::{Page, levels::Levels, proto};

/// The value size from which a page uses the full-zip layout.
pub const MIN_VALUE_BYTES: usize = 256;

/// Encodes a page of values of `width` bytes each. Without nulls, the page's buffer is `values`
/// itself.
pub fn fixed(values: Buffer, width: usize, encoding: CompressiveEncoding, levels: &Levels) -> Page {
    let zipped = match control_bytes(levels) {
        None => values,
        Some(controls) => {
            let mut zipped = Vec::with_capacity(values.len() + controls.len());
            for (control, value) in controls.into_iter().zip(values.chunks_exact(width)) {
                zipped.push(control);
                zipped.extend_from_slice(value);
            }
            Buffer::from_vec(zipped)
        }
    };
    page(Details::BitsPerValue(width as u32 * 8), encoding, levels, vec![zipped])
}

/// Encodes a page of variable-length values. `write` appends the bytes of the given row.
pub fn variable(
    length_bytes: usize,
    expected_bytes: usize,
    encoding: CompressiveEncoding,
    levels: &Levels,
    mut write: impl FnMut(usize, &mut Vec<u8>),
) -> Page {
    let controls = control_bytes(levels);
    let mut zipped = Vec::with_capacity(expected_bytes + levels.rows * (length_bytes + 1));
    let mut row_starts = Vec::with_capacity(levels.rows + 1);
    for row in 0..levels.rows {
        row_starts.push(zipped.len());
        let control = controls.as_ref().map(|controls| controls[row]);
        zipped.extend(control);
        if control.unwrap_or(0) == 0 {
            let length_at = zipped.len();
            zipped.resize(length_at + length_bytes, 0);
            write(row, &mut zipped);
            let length = (zipped.len() - length_at - length_bytes) as u64;
            zipped[length_at..][..length_bytes]
                .copy_from_slice(&length.to_le_bytes()[..length_bytes]);
        }
    }
    row_starts.push(zipped.len());

    let index = row_starts.into_iter().map(|start| u32::try_from(start).expect("under 4 GiB"));
    let buffers = vec![Buffer::from_vec(zipped), index.collect()];
    page(Details::BitsPerOffset(length_bytes as u32 * 8), encoding, levels, buffers)
}

fn control_bytes(levels: &Levels) -> Option<Vec<u8>> {
    (levels.width() > 0).then(|| {
        let mut wide = vec![0; levels.rows];
        levels.fill(0, &mut wide);
        wide.into_iter().map(|level| u8::try_from(level).expect("under 256 layers")).collect()
    })
}

fn page(size: Details, values: CompressiveEncoding, levels: &Levels, buffers: Vec<Buffer>) -> Page {
    let layout = FullZipLayout {
        bits_rep: 0,
        bits_def: levels.width() as u32,
        details: Some(size),
        num_items: levels.rows as u32,
        num_visible_items: levels.rows as u32,
        value_compression: Some(values),
        layers: levels.layers.clone(),
    };
    Page { layout: proto::page(Layout::FullZipLayout(layout)), buffers, distinct_rows: None }
}
