//! Trains an FSST table on a sample of a page's strings.

use std::ops::RangeInclusive;

use arrow_array::OffsetSizeTrait;

use super::strings::{PageStrings, concat_values};
use crate::fsst::{self, Fsst};

/// The training sample is this share of a page's text, within these sizes. Training takes as long
/// as compressing a hundred times the sample, which a small commit would mostly wait for.
const SAMPLE_SHARE: usize = 32;
const SAMPLE_BYTES: RangeInclusive<usize> = 3 << 10..=16 << 10;

/// The most bytes that one piece of the sample takes from a value.
const SAMPLE_PIECE: usize = 512;

/// The least text for which FSST saves more than its symbol table and training cost.
const MIN_FSST_BYTES: usize = 32 << 10;

/// Trains a symbol table, and predicts the compressed size of the page's text. Returns `None`
/// unless FSST saves at least a fifth.
pub fn train<O: OffsetSizeTrait>(text: &PageStrings<O>) -> Option<(Fsst, usize)> {
    let text_bytes = text.text_bytes();
    if text_bytes < MIN_FSST_BYTES {
        return None;
    }
    let sample = sample(text);
    let (offsets, sampled) = concat_values::<i32>(sample.iter().copied());
    if looks_random(&sampled) {
        return None;
    }
    let mut fsst = Fsst::train(&sample);
    fsst.compress([(&offsets[..], &sampled[..])]);
    let predicted = text_bytes * fsst.codes.len() / sampled.len() + fsst::TABLE_BYTES;
    (predicted * 5 < text_bytes * 4).then_some((fsst, predicted))
}

/// Samples pieces of values at even distances in bytes, so that nulls and empty values have no
/// influence.
fn sample<'a, O: OffsetSizeTrait>(text: &PageStrings<'a, O>) -> Vec<&'a [u8]> {
    let wanted =
        (text.text_bytes() / SAMPLE_SHARE).clamp(*SAMPLE_BYTES.start(), *SAMPLE_BYTES.end());
    let spread = text.text_bytes() / wanted;
    let (mut sample, mut ahead) = (Vec::new(), 0);
    for (segment, rows) in text.iter() {
        let (mut at, end) =
            (segment.offsets[0].as_usize() + ahead, segment.offsets[rows].as_usize());
        while at < end {
            let row = segment.offsets.partition_point(|offset| offset.as_usize() <= at) - 1;
            let skipped = (at - segment.offsets[row].as_usize()) / SAMPLE_PIECE * SAMPLE_PIECE;
            let rest = &segment.value(row)[skipped..];
            let piece = &rest[..rest.len().min(SAMPLE_PIECE)];
            sample.push(piece);
            at += piece.len() * (spread + 1);
        }
        ahead = at - end;
    }
    sample
}

/// Whether the bytes are evenly distributed, as compressed data is. Training on such data is slow
/// and finds nothing.
fn looks_random(sample: &[u8]) -> bool {
    let mut counts = [0; 256];
    sample.iter().for_each(|&byte| counts[usize::from(byte)] += 1);
    counts.iter().all(|&count| count * 128 < sample.len())
}
