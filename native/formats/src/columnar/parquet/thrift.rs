//! Steps through Thrift's compact protocol, in which Parquet stores its footer and page headers.
//! The `parquet` crate keeps its own reader private. Each method gives `None` for malformed input.

pub const FALSE: u8 = 2;
pub const I32: u8 = 5;
pub const I64: u8 = 6;
pub const LIST: u8 = 9;
pub const STRUCT: u8 = 12;

const MAX_DEPTH: usize = 32;

pub struct Thrift<'a> {
    bytes: &'a [u8],
    pub at: usize,
}

pub struct FieldHeader {
    pub id: i64,
    pub kind: u8,
    /// The offset of the header's first byte.
    pub start: usize,
}

impl<'a> Thrift<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, at: 0 }
    }

    /// Calls `visit` for each field of a struct. It must read or skip the field's value.
    pub fn fields(
        &mut self,
        mut visit: impl FnMut(&mut Self, FieldHeader) -> Option<()>,
    ) -> Option<()> {
        let mut id = 0i64;
        loop {
            let (start, byte) = (self.at, self.byte()?);
            id = match byte >> 4 {
                _ if byte == 0 => return Some(()),
                0 => self.integer()?,
                step => id.checked_add(step.into())?,
            };
            visit(self, FieldHeader { id, kind: byte & 0xf, start })?;
        }
    }

    /// Calls `visit` with the kind of each item of a list. It must read or skip the item.
    pub fn items(&mut self, mut visit: impl FnMut(&mut Self, u8) -> Option<()>) -> Option<()> {
        let byte = self.byte()?;
        let count = if byte >> 4 == 0xf { self.varint()? } else { u64::from(byte >> 4) };
        (0..count).try_for_each(|_| visit(self, byte & 0xf))
    }

    pub fn integer(&mut self) -> Option<i64> {
        self.varint().map(|zigzag| (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
    }

    /// Reads an unsigned LEB128 number.
    pub fn varint(&mut self) -> Option<u64> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.byte()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(value);
            }
        }
        None
    }

    pub fn take(&mut self, length: u64) -> Option<&'a [u8]> {
        let bytes = self.bytes[self.at..].get(..usize::try_from(length).ok()?)?;
        self.at += bytes.len();
        Some(bytes)
    }

    /// Skips the value of a struct's field.
    pub fn skip(&mut self, kind: u8) -> Option<()> {
        self.skip_within(kind, MAX_DEPTH)
    }

    fn skip_within(&mut self, kind: u8, depth: usize) -> Option<()> {
        let depth = depth.checked_sub(1)?;
        match kind {
            // A field's header holds its boolean, but a list has a byte for each.
            1 | FALSE => Some(()),
            3 => self.byte().map(drop),
            4..=I64 => self.varint().map(drop),
            7 => self.take(8).map(drop),
            8 => self.varint().and_then(|length| self.take(length)).map(drop),
            LIST | 10 => self.items(|this, kind| this.skip_within(kind.max(3), depth)),
            STRUCT => self.fields(|this, field| this.skip_within(field.kind, depth)),
            _ => None,
        }
    }

    fn byte(&mut self) -> Option<u8> {
        self.take(1).map(|bytes| bytes[0])
    }
}
