//! Converts runs that are given by their ends to the byte-sized lengths of run-length encoding.

use std::ops::Range;

/// The runs that overlap `rows`: each one's number, and how many of those rows it has.
pub fn runs_in(ends: &[u32], rows: Range<usize>) -> impl Iterator<Item = (usize, usize)> {
    let (first, mut at) = (ends.partition_point(|&end| end as usize <= rows.start), rows.start);
    ends[first..].iter().zip(first..).map_while(move |(&end, run)| {
        let start = std::mem::replace(&mut at, rows.end.min(end as usize));
        (start < at).then_some((run, at - start))
    })
}

/// Appends a run, in several pieces if one byte cannot hold its length.
pub fn push_run<T: Copy>(head: T, length: usize, heads: &mut Vec<T>, lengths: &mut Vec<u8>) {
    let mut rest = length;
    while rest > 0 {
        let piece = rest.min(u8::MAX.into());
        heads.push(head);
        lengths.push(piece as u8);
        rest -= piece;
    }
}
