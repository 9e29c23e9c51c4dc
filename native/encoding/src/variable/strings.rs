//! Views of a page's strings.

use std::ops::Range;

use arrow_array::{GenericByteArray, OffsetSizeTrait, types::ByteArrayType};

use crate::parts::Parts;

/// The offsets and bytes of one string or binary array.
#[derive(Clone, Copy)]
pub struct Strings<'a, O> {
    pub offsets: &'a [O],
    pub bytes: &'a [u8],
}

/// The strings of a page, which may come from several arrays.
pub type Text<'a, O> = Parts<Strings<'a, O>>;

impl<'a, O: OffsetSizeTrait> Strings<'a, O> {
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

impl<'a, O: OffsetSizeTrait> Text<'a, O> {
    pub fn value(&self, row: usize) -> &'a [u8] {
        let (part, row) = self.locate(row);
        part.value(row)
    }

    pub fn text_bytes(&self) -> usize {
        self.iter().map(|(part, _)| part.all().len()).sum()
    }

    /// An upper bound on the length of the longest value, less than twice that length. A bitwise OR
    /// of the lengths is much faster than their maximum.
    pub fn longest(&self) -> usize {
        let longest = |Strings { offsets, .. }: Strings<O>| {
            let ends = offsets.iter().zip(&offsets[1..]);
            ends.fold(0, |all, (&start, &end)| all | (end - start).as_usize() as u32)
        };
        self.iter().fold(0, |all, (part, _)| all | longest(part)) as usize
    }

    /// The values of `rows`, as one slice for each segment that they overlap.
    pub fn slices(&self, rows: Range<usize>) -> impl Iterator<Item = Strings<'a, O>> {
        self.runs(rows).map(|(part, run)| part.slice(run))
    }

    /// Calls `read` with the values of `rows` as one slice. They are copied only if they span
    /// segments.
    pub fn with_rows<R>(&self, rows: Range<usize>, read: impl FnOnce(Strings<O>) -> R) -> R {
        let (part, start) = self.locate(rows.start);
        if start + rows.len() <= part.rows() {
            return read(part.slice(start..start + rows.len()));
        }
        let (mut offsets, mut bytes) = (vec![O::zero()], Vec::new());
        for part in self.slices(rows) {
            let (first, base) = (part.offsets[0], O::usize_as(bytes.len()));
            offsets.extend(part.offsets[1..].iter().map(|&end| end - first + base));
            bytes.extend_from_slice(part.all());
        }
        read(Strings { offsets: &offsets, bytes: &bytes })
    }
}

pub fn gather<'a, O: OffsetSizeTrait>(values: impl Iterator<Item = &'a [u8]>) -> (Vec<O>, Vec<u8>) {
    let (mut offsets, mut bytes) = (vec![O::zero()], Vec::new());
    for value in values {
        bytes.extend_from_slice(value);
        offsets.push(O::usize_as(bytes.len()));
    }
    (offsets, bytes)
}
