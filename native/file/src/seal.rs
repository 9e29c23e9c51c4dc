//! What our data files carry beyond the format: checksums, and the range of values in each page.
//!
//! Both are text in the file's own schema metadata, which other readers pass over. An extra global
//! buffer would be neater, but stops upstream's compaction from copying the file's pages.
//!
//! The *notes* hold a checksum for each block of each page buffer. The *seal* is a checksum of all
//! that follows the pages, the notes included. It is the last 16 bytes of the file's descriptor,
//! and counts as zeros in its own sum. That much holds for every version of the notes.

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

/// A read is widened to whole blocks, so they are small.
pub const BLOCK_BYTES: usize = 64 << 10;

#[derive(Default)]
pub struct Notes {
    /// For the blocks of all page buffers, in the order of the file.
    pub checksums: Vec<u32>,
    /// By column. A column is listed with all its pages or not at all.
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

/// What to append to a file's descriptor: the notes, then a blank seal. Protobuf merges these
/// messages into the one before them.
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

/// Fills in the seal. `metadata` runs from the descriptor to the end of the file.
pub fn close(metadata: &mut [u8], descriptor_bytes: usize) {
    let place = descriptor_bytes - SEAL_BYTES..descriptor_bytes;
    let seal = seal_of(metadata, place.clone());
    metadata[place].copy_from_slice(seal.as_bytes());
}

/// Checks the seal, and gives the notes unless they are of a later version. Else says what is wrong.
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
