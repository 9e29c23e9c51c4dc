//! Writes the Lance file container: the page buffers, then the metadata and the footer.

use arrow_buffer::Buffer;
use lance_core::datatypes as lance;
use lance_encoding::encoder::EncodedColumn;
use lance_file::{
    datatypes::FieldsWithMeta,
    format::{MAGIC, pb, pbfile},
    version::ConcreteFileVersion,
};
use prost::{Message, Name};
use prost_types::Any;

use super::sink::Sink;
use crate::{
    Error, Result,
    file_metadata::{self, BLOCK_BYTES, PageMetadata},
};

const ALIGNMENT: u64 = 64;

/// An encoded page that has not been written yet, from either our encoder or upstream's.
pub struct Page {
    pub first_row: u64,
    pub rows: u64,
    pub encoding: pbfile::Encoding,
    buffers: Vec<Buffer>,
    checksums: Vec<u32>,
}

impl Page {
    /// Computes the buffers' checksums. Call it on the thread that encoded them, while they are in
    /// its cache.
    pub fn new(
        first_row: u64,
        rows: u64,
        encoding: pbfile::Encoding,
        buffers: Vec<Buffer>,
    ) -> Self {
        let checksums = buffers
            .iter()
            .flat_map(|buffer| buffer.chunks(BLOCK_BYTES))
            .map(file_metadata::checksum)
            .collect();
        Self { first_row, rows, encoding, buffers, checksums }
    }
}

/// A page's entry in the column metadata: its buffers' offsets and sizes, and its encoding.
pub type PageEntry = pbfile::column_metadata::Page;

/// Wraps an encoding's message as the direct encoding that column metadata stores.
pub fn encoding_of<M: Name>(message: &M) -> Result<pbfile::Encoding> {
    let encoding = Any::from_msg(message).map_err(Error::internal)?.encode_to_vec();
    let direct = pbfile::encoding::Location::Direct(pbfile::DirectEncoding { encoding });
    Ok(pbfile::Encoding { location: Some(direct) })
}

pub struct Container {
    sink: Box<dyn Sink>,
    size: u64,
    /// The position and size of each global buffer after the first, which is the schema.
    global_buffers: Vec<[u64; 2]>,
    pub page_metadata: PageMetadata,
}

impl Container {
    pub fn new(sink: Box<dyn Sink>) -> Self {
        Self { sink, size: 0, global_buffers: Vec::new(), page_metadata: PageMetadata::default() }
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    pub async fn write_page(&mut self, page: Page) -> Result<PageEntry> {
        let mut entry = PageEntry {
            length: page.rows,
            priority: page.first_row,
            encoding: Some(page.encoding),
            ..Default::default()
        };
        self.page_metadata.checksums.extend(page.checksums);
        let mut pieces = Vec::with_capacity(page.buffers.len() * 2);
        for buffer in page.buffers {
            let end = self.size + buffer.len() as u64;
            entry.buffer_offsets.push(self.size);
            entry.buffer_sizes.push(buffer.len() as u64);
            self.size = end.next_multiple_of(ALIGNMENT);
            pieces.extend([buffer, Buffer::from_vec(vec![0u8; (self.size - end) as usize])]);
        }
        self.sink.write(pieces).await?;
        Ok(entry)
    }

    /// Writes the next global buffer. They are numbered from 1, and have no checksums.
    pub async fn write_global_buffer(&mut self, bytes: Vec<u8>) -> Result<()> {
        let end = self.size + bytes.len() as u64;
        self.global_buffers.push([self.size, bytes.len() as u64]);
        self.size = end.next_multiple_of(ALIGNMENT);
        let padding = vec![0u8; (self.size - end) as usize];
        self.sink.write(vec![Buffer::from_vec(bytes), Buffer::from_vec(padding)]).await
    }

    /// Writes the schema, the column metadata and the footer. Returns the file's size.
    pub async fn finish(
        mut self,
        schema: &lance::Schema,
        rows: u64,
        columns: Vec<Vec<PageEntry>>,
        version: ConcreteFileVersion,
    ) -> Result<u64> {
        let mut tail = Vec::new();
        let mut append = |bytes: &[u8]| {
            tail.extend_from_slice(bytes);
            [self.size + (tail.len() - bytes.len()) as u64, bytes.len() as u64]
        };
        let table = |spans: &[[u64; 2]]| -> Vec<u8> {
            spans.as_flattened().iter().flat_map(|number| number.to_le_bytes()).collect()
        };

        let FieldsWithMeta { fields, metadata } = FieldsWithMeta::from(schema);
        let schema = Some(pb::Schema { fields: fields.0, metadata });
        let descriptor = pb::FileDescriptor { schema, length: rows }.encode_to_vec();
        let descriptor =
            append(&[descriptor, file_metadata::descriptor_suffix(self.page_metadata)].concat());

        let encoding = encoding_of(&EncodedColumn::default().encoding)?;
        let spans: Vec<_> = columns
            .into_iter()
            .map(|pages| pbfile::ColumnMetadata {
                pages,
                encoding: Some(encoding.clone()),
                ..Default::default()
            })
            .map(|column| append(&column.encode_to_vec()))
            .collect();
        let [column_table, _] = append(&table(&spans));
        let global_buffers = [&[descriptor], &self.global_buffers[..]].concat();
        let [buffer_table, _] = append(&table(&global_buffers));

        let (major, minor) = version.to_standard_footer_numbers();
        for position in [descriptor[0] + descriptor[1], column_table, buffer_table] {
            append(&position.to_le_bytes());
        }
        append(&(global_buffers.len() as u32).to_le_bytes());
        append(&(spans.len() as u32).to_le_bytes());
        append(&major.to_le_bytes());
        append(&minor.to_le_bytes());
        append(MAGIC);
        file_metadata::write_footer_checksum(&mut tail, descriptor[1] as usize);

        let size = self.size + tail.len() as u64;
        self.sink.write(vec![Buffer::from_vec(tail)]).await?;
        self.sink.finish().await?;
        Ok(size)
    }
}
