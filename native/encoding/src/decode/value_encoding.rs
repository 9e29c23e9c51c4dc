//! Parses the `CompressiveEncoding` messages that the `proto` module builds.

use lance_encoding::format::pb21::{
    CompressionScheme, CompressiveEncoding, compressive_encoding::Compression as Kind,
};

use crate::{codec::Codec, fsst::SymbolTable, proto};

pub struct ValueEncoding {
    codec: Option<Codec>,
    pub method: Method,
    /// The width of one value in bits, or 0 for strings.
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
        let strings = proto::variable(size_of::<i32>());
        let (method, bits) = match encoding.compression.as_ref()? {
            Kind::General(general) => {
                let codec = match general.compression?.scheme() {
                    CompressionScheme::CompressionAlgorithmLz4 => Codec::Lz4,
                    CompressionScheme::CompressionAlgorithmZstd => Codec::Zstd,
                    _ => return None,
                };
                return Some(Self { codec: Some(codec), ..Self::of(general.values.as_ref()?)? });
            }
            Kind::Flat(flat) => (Method::Flat, flat.bits_per_value),
            Kind::InlineBitpacking(packed) => {
                (Method::Bitpacked, packed.uncompressed_bits_per_value)
            }
            Kind::Rle(runs) => (Method::Rle, bits_of(&runs.values)?),
            Kind::ByteStreamSplit(split) => (Method::ByteStreamSplit, bits_of(&split.values)?),
            Kind::Variable(_) if *encoding == strings => (Method::Strings, 0),
            Kind::Fsst(fsst) if fsst.values.as_deref() == Some(&strings) => {
                (Method::Fsst(Box::new(SymbolTable::read(&fsst.symbol_table)?)), 0)
            }
            _ => return None,
        };
        Some(Self { codec: None, method, bits })
    }

    /// Undoes LZ4 or zstd, using `scratch`. Returns `stored` itself if the encoding has neither.
    pub fn unpack<'a>(&self, stored: &'a [u8], scratch: &'a mut Vec<u8>) -> &'a [u8] {
        match self.codec {
            Some(codec) => codec.decompress(stored, scratch),
            None => stored,
        }
    }
}
