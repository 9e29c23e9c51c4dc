//! Parses the `CompressiveEncoding` messages that the `proto` module builds.

use arrow_schema::DataType;
use lance_encoding::format::pb21::{
    CompressionScheme, CompressiveEncoding, compressive_encoding::Compression as Kind,
};

use crate::{codec::Codec, fsst::SymbolTable, proto};

pub struct ValueEncoding {
    codec: Option<Codec>,
    pub method: Method,
    /// The width in bits of one value or, for strings, of one offset.
    pub bits: u64,
}

pub enum Method {
    Flat,
    Bitpacked,
    Rle,
    ByteStreamSplit,
    Strings,
    Fsst(Box<SymbolTable>),
}

impl ValueEncoding {
    pub fn of(encoding: &CompressiveEncoding) -> Option<Self> {
        let bits_of =
            |inner: &Option<Box<CompressiveEncoding>>| Some(Self::of(inner.as_ref()?)?.bits);
        let offset_bits = |encoding: &CompressiveEncoding| {
            [32, 64].into_iter().find(|&bits| *encoding == proto::variable(bits as usize / 8))
        };
        let (method, bits) = match encoding.compression.as_ref()? {
            Kind::General(general) => {
                let codec = match general.compression?.scheme() {
                    CompressionScheme::CompressionAlgorithmLz4 => Codec::Lz4,
                    CompressionScheme::CompressionAlgorithmZstd => Codec::Zstd,
                    _ => return None,
                };
                return Some(Self { codec: Some(codec), ..Self::of(general.values.as_ref()?)? });
            }
            Kind::Flat(flat) if flat.data.is_none() => (Method::Flat, flat.bits_per_value),
            Kind::InlineBitpacking(packed) if packed.values.is_none() => {
                (Method::Bitpacked, packed.uncompressed_bits_per_value)
            }
            Kind::Rle(runs) if bits_of(&runs.run_lengths)? == 8 => {
                (Method::Rle, bits_of(&runs.values)?)
            }
            Kind::ByteStreamSplit(split) => (Method::ByteStreamSplit, bits_of(&split.values)?),
            Kind::Variable(_) => (Method::Strings, offset_bits(encoding)?),
            Kind::Fsst(fsst) => (
                Method::Fsst(Box::new(SymbolTable::read(&fsst.symbol_table)?)),
                offset_bits(fsst.values.as_ref()?)?,
            ),
            _ => return None,
        };
        Some(Self { codec: None, method, bits })
    }

    /// Whether the encoded values can be decoded as `data_type`.
    pub fn holds(&self, data_type: &DataType) -> bool {
        use DataType::*;
        match (&self.method, data_type) {
            (Method::Strings | Method::Fsst(_), Utf8 | Binary) => self.bits == 32,
            (Method::Strings | Method::Fsst(_), LargeUtf8 | LargeBinary) => self.bits == 64,
            (Method::Strings | Method::Fsst(_), _) => false,
            (Method::Flat, Boolean) => self.bits == 1,
            (method, _) => {
                data_type.primitive_width().is_some_and(|width| width as u64 * 8 == self.bits)
                    && (self.bits <= 64 || matches!(method, Method::Flat))
            }
        }
    }

    /// Undoes LZ4 or zstd, using `scratch`. Returns `stored` itself if the encoding has neither.
    pub fn unpack<'a>(&self, stored: &'a [u8], scratch: &'a mut Vec<u8>) -> &'a [u8] {
        match self.codec {
            Some(codec) => codec.decompress(stored, scratch),
            None => stored,
        }
    }
}
