//! The file version and compression of a write.

use arrow_schema::DataType;
use lance_file::version::ConcreteFileVersion;
use lancewright_encoding::Options;

use crate::{Column, Compression, Result, Schema, upstream::unexpected};

#[derive(Clone, Copy)]
pub struct Format {
    pub version: ConcreteFileVersion,
    pub compression: Compression,
}

impl Format {
    /// The column that batches must be conformed to before they are pushed, for this file version.
    pub fn requirements(self, schema: &Schema) -> Column {
        // 2.0 has no way to store a null struct.
        let no_null_structs = self.version == ConcreteFileVersion::V2_0;
        schema.root.map(&|column| {
            column.required |= no_null_structs && matches!(column.data_type(), DataType::Struct(_));
        })
    }

    /// The options for our own encoder. `None` if it cannot write this file version.
    pub(super) fn encoder_options(self) -> Option<Options> {
        (self.version != ConcreteFileVersion::V2_0).then_some(Options {
            compression: self.compression,
            large_chunks: self.version == ConcreteFileVersion::V2_2,
        })
    }

    pub fn new(version: &str, compression: Compression) -> Result<Self> {
        Ok(Self {
            version: ConcreteFileVersion::from_manifest_string(version).map_err(unexpected)?,
            compression,
        })
    }
}
