//! Decodes deletion files.

use std::{io::Cursor, panic::catch_unwind};

use arrow_array::{cast::AsArray, types::UInt32Type};
use arrow_ipc::{reader::FileReader, root_as_footer, root_as_message};
use roaring::RoaringBitmap;

use crate::{Error, Result, RowSet, panic_text};

/// A deletion file's content, and what the manifest says of it.
pub struct DeletionFile {
    pub label: String,
    pub bytes: Vec<u8>,
    /// Whether the file is an Arrow IPC file of row offsets, rather than a Roaring bitmap.
    pub is_arrow: bool,
    /// The number of deleted rows according to the manifest, or 0 if it does not say.
    pub rows: u64,
}

impl DeletionFile {
    pub fn decode(&self, physical_rows: u64) -> Result<RowSet> {
        let decoded = catch_unwind(|| match self.is_arrow {
            true => decode_arrow(&self.bytes, physical_rows),
            false => decode_bitmap(&self.bytes),
        });
        let rows = decoded.unwrap_or_else(|panic| Err(panic_text(panic.as_ref()).to_owned()));
        let rows = rows.map_err(|cause| Error::corrupt(&self.label, cause))?;
        if rows.max().is_some_and(|last| u64::from(last) >= physical_rows)
            || (self.rows != 0 && self.rows != rows.len())
        {
            return Err(Error::corrupt(&self.label, "its rows do not agree with the manifest"));
        }
        Ok(RowSet(rows))
    }
}

/// Decodes a Roaring bitmap. Trailing bytes are an error, because they mean that a length or a
/// checksum was damaged.
fn decode_bitmap(mut bytes: &[u8]) -> Result<RoaringBitmap, String> {
    let rows = RoaringBitmap::deserialize_from(&mut bytes).map_err(|error| error.to_string())?;
    if bytes.is_empty() { Ok(rows) } else { Err("it goes on after its bitmap".into()) }
}

fn decode_arrow(bytes: &[u8], physical_rows: u64) -> Result<RoaringBitmap, String> {
    check_sizes(bytes, physical_rows).ok_or("its sizes do not add up")?;
    let mut rows = RoaringBitmap::new();
    for batch in FileReader::try_new(Cursor::new(bytes), None).map_err(|e| e.to_string())? {
        let batch = batch.map_err(|error| error.to_string())?;
        let offsets = batch.columns().first().and_then(|c| c.as_primitive_opt::<UInt32Type>());
        rows.extend(offsets.ok_or("it has no column of row offsets")?.values());
    }
    Ok(rows)
}

/// Checks that every size in an Arrow IPC file is plausible, because Arrow's reader allocates
/// whatever a file asks for.
fn check_sizes(bytes: &[u8], physical_rows: u64) -> Option<()> {
    let part = |bytes, start: i64, length: i64| {
        <[u8]>::get(bytes, usize::try_from(start).ok()?..)?.get(..usize::try_from(length).ok()?)
    };
    // The file ends with its footer, the footer's 4-byte length, and the 6-byte magic.
    let (rest, end) = bytes.split_last_chunk::<10>()?;
    let footer_bytes = i64::from(i32::from_le_bytes(*end.first_chunk()?));
    let footer =
        root_as_footer(part(rest, rest.len() as i64 - footer_bytes, footer_bytes)?).ok()?;
    if footer.dictionaries().is_some_and(|blocks| !blocks.is_empty()) {
        return None;
    }
    for block in footer.recordBatches()? {
        let header = part(bytes, block.offset(), block.metaDataLength().into())?;
        let body = part(bytes, block.offset() + header.len() as i64, block.bodyLength())?;
        let prefix = if header.starts_with(&[0xFF; 4]) { 8 } else { 4 };
        let batch = root_as_message(header.get(prefix..)?).ok()?.header_as_record_batch()?;
        for buffer in batch.buffers()? {
            let stored = part(body, buffer.offset(), buffer.length())?;
            // A compressed buffer starts with its uncompressed size.
            let unpacked =
                batch.compression().and(stored.first_chunk()).map(|&size| i64::from_le_bytes(size));
            if unpacked.is_some_and(|size| size > (physical_rows as i64 + 64) * 4) {
                return None;
            }
        }
    }
    Some(())
}
