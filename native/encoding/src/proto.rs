//! Builds the protobuf messages that tell a reader how a page is encoded.

use bytes::Bytes;
use lance_encoding::format::pb21::{
    self, CompressiveEncoding as Encoding, PageLayout, RepDefLayer,
    compressive_encoding::Compression as Kind, page_layout::Layout,
};

use crate::codec::Codec;

fn of(kind: Kind) -> Encoding {
    Encoding { compression: Some(kind) }
}

fn inner(encoding: Encoding) -> Option<Box<Encoding>> {
    Some(Box::new(encoding))
}

pub fn page(layout: Layout) -> PageLayout {
    PageLayout { layout: Some(layout) }
}

pub fn all_null() -> PageLayout {
    let layers = vec![RepDefLayer::RepdefNullableItem.into()];
    page(Layout::ConstantLayout(pb21::ConstantLayout { layers, ..Default::default() }))
}

pub fn flat(bits: usize) -> Encoding {
    of(Kind::Flat(pb21::Flat { bits_per_value: bits as u64, data: None }))
}

pub fn variable(offset_bytes: usize) -> Encoding {
    let offsets = inner(flat(offset_bytes * 8));
    of(Kind::Variable(Box::new(pb21::Variable { offsets, values: None })))
}

pub fn inline_bitpacking(bits: usize) -> Encoding {
    let uncompressed_bits_per_value = bits as u64;
    of(Kind::InlineBitpacking(pb21::InlineBitpacking { uncompressed_bits_per_value, values: None }))
}

pub fn packed_levels(width: usize) -> Encoding {
    of(Kind::OutOfLineBitpacking(Box::new(pb21::OutOfLineBitpacking {
        uncompressed_bits_per_value: 16,
        values: inner(flat(width)),
    })))
}

pub fn run_lengths(bits: usize) -> Encoding {
    of(Kind::Rle(Box::new(pb21::Rle { values: inner(flat(bits)), run_lengths: inner(flat(8)) })))
}

pub fn byte_stream_split(bits: usize) -> Encoding {
    of(Kind::ByteStreamSplit(Box::new(pb21::ByteStreamSplit { values: inner(flat(bits)) })))
}

pub fn fsst(symbol_table: Bytes, codes: Encoding) -> Encoding {
    of(Kind::Fsst(Box::new(pb21::Fsst { symbol_table, values: inner(codes) })))
}

pub fn vector(items: usize, item: Encoding) -> Encoding {
    of(Kind::FixedSizeList(Box::new(pb21::FixedSizeList {
        items_per_value: items as u64,
        has_validity: false,
        values: inner(item),
    })))
}

/// Wraps the encoding `values` in general compression with `codec`, if there is one.
pub fn compressed(codec: Option<Codec>, values: Encoding) -> Encoding {
    let scheme = match codec {
        None => return values,
        Some(Codec::Lz4) => pb21::CompressionScheme::CompressionAlgorithmLz4,
        Some(Codec::Zstd) => pb21::CompressionScheme::CompressionAlgorithmZstd,
    };
    let compression = Some(pb21::BufferCompression { scheme: scheme.into(), level: None });
    of(Kind::General(Box::new(pb21::General { compression, values: inner(values) })))
}
