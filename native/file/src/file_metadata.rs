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

use crate::statistics::PageStatistics;

const PAGE_METADATA_KEY: &str = "lancewright:notes";
const FOOTER_CHECKSUM_KEY: &str = "lancewright:seal";
const PAGE_METADATA_VERSION: u32 = 1;
const FOOTER_CHECKSUM_BYTES: usize = 16;

/// The bytes that one block checksum covers. Reads are widened to whole blocks, so blocks are
/// small.
pub const BLOCK_BYTES: usize = 64 << 10;

#[derive(Default)]
pub struct PageMetadata {
    /// The checksum of each block of each page buffer, in file order.
    pub checksums: Vec<u32>,
    /// The statistics of each page, by column index. A column has statistics for all its pages or
    /// is absent.
    pub statistics: BTreeMap<u32, Vec<PageStatistics>>,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    checksums: String,
    #[serde(rename = "ranges")]
    statistics: BTreeMap<u32, Vec<PageStatistics>>,
}

pub fn checksum(block: &[u8]) -> u32 {
    xxh3_64(block) as u32
}

/// The bytes to append to an encoded file descriptor: the page metadata, then a placeholder for the
/// footer checksum. Protobuf merges concatenated messages into one.
pub fn descriptor_suffix(page_metadata: PageMetadata) -> Vec<u8> {
    let sums: Vec<u8> = page_metadata.checksums.iter().flat_map(|sum| sum.to_le_bytes()).collect();
    let stored = Stored {
        version: PAGE_METADATA_VERSION,
        checksums: BASE64.encode(sums),
        statistics: page_metadata.statistics,
    };
    let text = serde_json::to_vec(&stored).expect("plain data has a JSON form");
    let entry = |key: &str, value| {
        let schema = pb::Schema { fields: Vec::new(), metadata: [(key.to_owned(), value)].into() };
        pb::FileDescriptor { schema: Some(schema), length: 0 }.encode_to_vec()
    };
    [entry(PAGE_METADATA_KEY, text), entry(FOOTER_CHECKSUM_KEY, vec![b'0'; FOOTER_CHECKSUM_BYTES])]
        .concat()
}

/// Computes the footer checksum, and stores it over its placeholder. `metadata` runs from the file
/// descriptor to the end of the file.
pub fn write_footer_checksum(metadata: &mut [u8], descriptor_bytes: usize) {
    let span = descriptor_bytes - FOOTER_CHECKSUM_BYTES..descriptor_bytes;
    let digest = footer_checksum(metadata, span.clone());
    metadata[span].copy_from_slice(digest.as_bytes());
}

/// Verifies the footer checksum, and parses the page metadata. Returns `None` if that has an
/// unknown version. The error says how the file is corrupt.
pub fn read_verified(
    metadata: &[u8],
    descriptor_bytes: usize,
) -> Result<Option<PageMetadata>, &'static str> {
    const BROKEN: &str = "its metadata does not match its checksum";
    let span = descriptor_bytes.checked_sub(FOOTER_CHECKSUM_BYTES).ok_or(BROKEN)?..descriptor_bytes;
    if metadata.get(span.clone()).ok_or(BROKEN)? != footer_checksum(metadata, span).as_bytes() {
        return Err(BROKEN);
    }

    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }
    let descriptor =
        pb::FileDescriptor::decode(&metadata[..descriptor_bytes]).map_err(|_| BROKEN)?;
    let text =
        descriptor.schema.and_then(|mut s| s.metadata.remove(PAGE_METADATA_KEY)).ok_or(BROKEN)?;
    if serde_json::from_slice::<Versioned>(&text).map_err(|_| BROKEN)?.version
        != PAGE_METADATA_VERSION
    {
        return Ok(None);
    }
    let stored: Stored = serde_json::from_slice(&text).map_err(|_| BROKEN)?;
    let sums = BASE64.decode(stored.checksums).map_err(|_| BROKEN)?;
    let checksums = sums.as_chunks().0.iter().map(|&sum| u32::from_le_bytes(sum)).collect();
    Ok(Some(PageMetadata { checksums, statistics: stored.statistics }))
}

fn footer_checksum(metadata: &[u8], span: Range<usize>) -> String {
    let mut hasher = Xxh3Default::new();
    hasher.update(&metadata[..span.start]);
    hasher.update(&[b'0'; FOOTER_CHECKSUM_BYTES]);
    hasher.update(&metadata[span.end..]);
    format!("{:016x}", hasher.digest())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn metadata() -> (Vec<u8>, usize) {
        let statistics = [(3, vec![PageStatistics(10, 1, Some((-5, 7)))])].into();
        let mut bytes =
            descriptor_suffix(PageMetadata { checksums: vec![1, u32::MAX], statistics });
        let descriptor_bytes = bytes.len();
        bytes.extend_from_slice(b"the rest of the footer");
        write_footer_checksum(&mut bytes, descriptor_bytes);
        (bytes, descriptor_bytes)
    }

    #[test]
    fn page_metadata_keeps_its_stored_form() {
        let (bytes, descriptor_bytes) = metadata();
        let stored = r#"{"version":1,"checksums":"AQAAAP////8","ranges":{"3":[[10,1,[-5,7]]]}}"#;
        for part in ["lancewright:notes", stored, "lancewright:seal"] {
            assert!(String::from_utf8_lossy(&bytes).contains(part), "{part}");
        }
        let read =
            read_verified(&bytes, descriptor_bytes).expect("intact").expect("a known version");
        assert_eq!((read.checksums, read.statistics[&3][0].2), (vec![1, u32::MAX], Some((-5, 7))));
    }

    #[test]
    fn every_flipped_bit_is_detected() {
        let (bytes, descriptor_bytes) = metadata();
        for bit in 0..bytes.len() * 8 {
            let mut damaged = bytes.clone();
            damaged[bit / 8] ^= 1 << (bit % 8);
            assert!(read_verified(&damaged, descriptor_bytes).is_err(), "bit {bit}");
        }
    }
}
