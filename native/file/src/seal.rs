//! The checksums and page statistics that lancewright adds to the data files that it writes.
//!
//! They are two text entries in the file's own schema metadata, which other readers ignore. An
//! extra global buffer would stop Lance's compaction from copying the file's pages.
//!
//! `lancewright:notes` is the [`PageMetadata`]: a checksum for each block of each page buffer, and
//! the statistics of each page.
//!
//! `lancewright:seal` is the *footer checksum*, which covers everything after the pages. It takes
//! the last 16 bytes of the file descriptor, which count as the digit 0 while it is computed. Its
//! definition is the same for every version of the page metadata.

use std::{collections::BTreeMap, ops::Range};

use base64::{Engine, prelude::BASE64_STANDARD_NO_PAD as BASE64};
use lance_file::format::pb;
use prost::Message;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{Xxh3Default, xxh3_64};

use crate::ranges::PageRange;

const NOTES_KEY: &str = "lancewright:notes";
const SEAL_KEY: &str = "lancewright:seal";
const NOTES_VERSION: u32 = 1;
const SEAL_BYTES: usize = 16;

/// The bytes that one block checksum covers. Reads are widened to whole blocks, so blocks are
/// small.
pub const BLOCK_BYTES: usize = 64 << 10;

#[derive(Default)]
pub struct Notes {
    /// The checksum of each block of each page buffer, in file order.
    pub checksums: Vec<u32>,
    /// The statistics of each page, by column index. A column has statistics for all its pages or
    /// is absent.
    pub ranges: BTreeMap<u32, Vec<PageRange>>,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    checksums: String,
    ranges: BTreeMap<u32, Vec<PageRange>>,
}

pub fn checksum(block: &[u8]) -> u32 {
    xxh3_64(block) as u32
}

/// The bytes to append to an encoded file descriptor: the page metadata, then a placeholder for the
/// footer checksum. Protobuf merges concatenated messages into one.
pub fn descriptor_suffix(notes: Notes) -> Vec<u8> {
    let sums: Vec<u8> = notes.checksums.iter().flat_map(|sum| sum.to_le_bytes()).collect();
    let stored =
        Stored { version: NOTES_VERSION, checksums: BASE64.encode(sums), ranges: notes.ranges };
    let text = serde_json::to_vec(&stored).expect("plain data has a JSON form");
    let entry = |key: &str, value| {
        let schema = pb::Schema { fields: Vec::new(), metadata: [(key.to_owned(), value)].into() };
        pb::FileDescriptor { schema: Some(schema), length: 0 }.encode_to_vec()
    };
    [entry(NOTES_KEY, text), entry(SEAL_KEY, vec![b'0'; SEAL_BYTES])].concat()
}

/// Computes the footer checksum, and stores it over its placeholder. `metadata` runs from the file
/// descriptor to the end of the file.
pub fn close(metadata: &mut [u8], descriptor_bytes: usize) {
    let place = descriptor_bytes - SEAL_BYTES..descriptor_bytes;
    let seal = seal_of(metadata, place.clone());
    metadata[place].copy_from_slice(seal.as_bytes());
}

/// Verifies the footer checksum, and parses the page metadata. Returns `None` if that has an
/// unknown version. The error says how the file is corrupt.
pub fn open(metadata: &[u8], descriptor_bytes: usize) -> Result<Option<Notes>, &'static str> {
    const BROKEN: &str = "its metadata does not match its checksum";
    let place = descriptor_bytes.checked_sub(SEAL_BYTES).ok_or(BROKEN)?..descriptor_bytes;
    if metadata.get(place.clone()).ok_or(BROKEN)? != seal_of(metadata, place).as_bytes() {
        return Err(BROKEN);
    }

    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }
    let descriptor =
        pb::FileDescriptor::decode(&metadata[..descriptor_bytes]).map_err(|_| BROKEN)?;
    let text = descriptor.schema.and_then(|mut s| s.metadata.remove(NOTES_KEY)).ok_or(BROKEN)?;
    if serde_json::from_slice::<Versioned>(&text).map_err(|_| BROKEN)?.version != NOTES_VERSION {
        return Ok(None);
    }
    let stored: Stored = serde_json::from_slice(&text).map_err(|_| BROKEN)?;
    let sums = BASE64.decode(stored.checksums).map_err(|_| BROKEN)?;
    let checksums = sums.as_chunks().0.iter().map(|&sum| u32::from_le_bytes(sum)).collect();
    Ok(Some(Notes { checksums, ranges: stored.ranges }))
}

fn seal_of(metadata: &[u8], place: Range<usize>) -> String {
    let mut hasher = Xxh3Default::new();
    hasher.update(&metadata[..place.start]);
    hasher.update(&[b'0'; SEAL_BYTES]);
    hasher.update(&metadata[place.end..]);
    format!("{:016x}", hasher.digest())
}
