//! Views of a page's strings.

use std::ops::Range;

use arrow_array::{GenericByteArray, OffsetSizeTrait, types::ByteArrayType};

use crate::segments::Segments;

/// The offsets and bytes of one string or binary array.
#[derive(Clone, Copy)]
pub struct StringSlice<'a, O> {
    pub offsets: &'a [O],
    pub bytes: &'a [u8],
}

/// The strings of a page, which may come from several arrays.
pub type PageStrings<'a, O> = Segments<StringSlice<'a, O>>;

impl<'a, O: OffsetSizeTrait> StringSlice<'a, O> {
    pub fn of<T: ByteArrayType<Offset = O>>(array: &'a GenericByteArray<T>) -> Self {
        Self { offsets: array.value_offsets(), bytes: array.value_data() }
    }

    pub fn rows(self) -> usize {
        self.offsets.len() - 1
    }

    pub fn slice(self, rows: Range<usize>) -> Self {
        Self { offsets: &self.offsets[rows.start..=rows.end], ..self }
    }

    pub fn span(self, rows: Range<usize>) -> &'a [u8] {
        &self.bytes[self.offsets[rows.start].as_usize()..self.offsets[rows.end].as_usize()]
    }

    pub fn value(self, row: usize) -> &'a [u8] {
        self.span(row..row + 1)
    }

    /// The bytes of all values.
    pub fn all(self) -> &'a [u8] {
        self.span(0..self.rows())
    }
}

impl<'a, O: OffsetSizeTrait> PageStrings<'a, O> {
    pub fn value(&self, row: usize) -> &'a [u8] {
        let (segment, row) = self.locate(row);
        segment.value(row)
    }

    pub fn text_bytes(&self) -> usize {
        self.iter().map(|(segment, _)| segment.all().len()).sum()
    }

    /// An upper bound on the length of the longest value, less than twice that length. A bitwise OR
    /// of the lengths is much faster than their maximum.
    pub fn longest(&self) -> usize {
        let longest = |StringSlice { offsets, .. }: StringSlice<O>| {
            let ends = offsets.iter().zip(&offsets[1..]);
            ends.fold(0, |all, (&start, &end)| all | (end - start).as_usize() as u32)
        };
        self.iter().fold(0, |all, (segment, _)| all | longest(segment)) as usize
    }

    /// The values of `rows`, as one slice for each segment that they overlap.
    pub fn slices(&self, rows: Range<usize>) -> impl Iterator<Item = StringSlice<'a, O>> {
        self.runs(rows).map(|(segment, run)| segment.slice(run))
    }

    /// Calls `read` with the values of `rows` as one slice. They are copied only if they span
    /// segments.
    pub fn with_rows<R>(&self, rows: Range<usize>, read: impl FnOnce(StringSlice<O>) -> R) -> R {
        let (segment, start) = self.locate(rows.start);
        if start + rows.len() <= segment.rows() {
            return read(segment.slice(start..start + rows.len()));
        }
        let (mut offsets, mut bytes) = (vec![O::zero()], Vec::new());
        for segment in self.slices(rows) {
            let (first, base) = (segment.offsets[0], O::usize_as(bytes.len()));
            offsets.extend(segment.offsets[1..].iter().map(|&end| end - first + base));
            bytes.extend_from_slice(segment.all());
        }
        read(StringSlice { offsets: &offsets, bytes: &bytes })
    }
}

pub fn concat_values<'a, O: OffsetSizeTrait>(
    values: impl Iterator<Item = &'a [u8]>,
) -> (Vec<O>, Vec<u8>) {
    let (mut offsets, mut bytes) = (vec![O::zero()], Vec::new());
    for value in values {
        bytes.extend_from_slice(value);
        offsets.push(O::usize_as(bytes.len()));
    }
    (offsets, bytes)
}
