//! Addresses the rows of several arrays as one sequence, without concatenating them.

use std::{borrow::Cow, ops::Range};

/// A page's rows, in one *segment* for each input array. `P` is a view of one segment's values.
pub struct Segments<P> {
    items: Vec<P>,
    /// The first row of each segment, followed by the total number of rows.
    starts: Vec<usize>,
}

impl<P: Copy> Segments<P> {
    /// Takes each segment with its number of rows.
    pub fn new(segments: impl IntoIterator<Item = (P, usize)>) -> Self {
        let (mut items, mut starts, mut end) = (Vec::new(), vec![0], 0);
        for (item, rows) in segments {
            end += rows;
            items.push(item);
            starts.push(end);
        }
        Self { items, starts }
    }

    pub fn one(item: P, rows: usize) -> Self {
        Self::new([(item, rows)])
    }

    pub fn rows(&self) -> usize {
        self.starts[self.items.len()]
    }

    /// The segment that holds a row of the page, and the row's index in that segment.
    pub fn locate(&self, row: usize) -> (P, usize) {
        let index = self.starts.partition_point(|&start| start <= row) - 1;
        (self.items[index], row - self.starts[index])
    }

    /// Iterates over each segment and its number of rows.
    pub fn iter(&self) -> impl Iterator<Item = (P, usize)> {
        self.items.iter().zip(self.starts.windows(2)).map(|(&item, ends)| (item, ends[1] - ends[0]))
    }

    /// The segments that overlap `rows`, each with the overlap as a range of its own rows.
    pub fn runs(&self, rows: Range<usize>) -> impl Iterator<Item = (P, Range<usize>)> {
        let first = self.starts.partition_point(|&start| start <= rows.start) - 1;
        let segments = self.items[first..].iter().zip(self.starts[first..].windows(2));
        segments.take_while(move |(_, ends)| ends[0] < rows.end).map(move |(&item, ends)| {
            (item, rows.start.max(ends[0]) - ends[0]..rows.end.min(ends[1]) - ends[0])
        })
    }

    /// Divides the page's rows into consecutive ranges of `count` rows. The last may be shorter.
    pub fn ranges(&self, count: usize) -> impl Iterator<Item = Range<usize>> + use<P> {
        let rows = self.rows();
        (0..rows).step_by(count).map(move |start| start..rows.min(start + count))
    }
}

impl<'a, T: Copy> Segments<&'a [T]> {
    pub fn of(slices: impl IntoIterator<Item = &'a [T]>) -> Self {
        Self::new(slices.into_iter().map(|slice| (slice, slice.len())))
    }

    /// The values of `rows`. They are copied only if they span segments.
    pub fn slice(&self, rows: Range<usize>) -> Cow<'a, [T]> {
        let (segment, start) = self.locate(rows.start);
        match segment.get(start..start + rows.len()) {
            Some(whole) => whole.into(),
            None => self
                .runs(rows)
                .map(|(segment, run)| &segment[run])
                .collect::<Vec<_>>()
                .concat()
                .into(),
        }
    }

    pub fn chunks(&self, count: usize) -> impl Iterator<Item = Cow<'a, [T]>> {
        self.ranges(count).map(|rows| self.slice(rows))
    }

    /// A sample of up to `count` consecutive values from the middle of the page.
    pub fn middle(&self, count: usize) -> Cow<'a, [T]> {
        self.slice(middle(self.rows(), count))
    }
}

/// A range of up to `count` indices in the middle of `0..length`.
pub(crate) fn middle(length: usize, count: usize) -> Range<usize> {
    let start = length.saturating_sub(count) / 2;
    start..length.min(start + count)
}
