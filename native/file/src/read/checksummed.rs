//! Reads the bytes of a data file, and verifies their checksums if lancewright wrote the file.

use std::{
    ops::Range,
    sync::{Arc, OnceLock},
};

use bytes::Bytes;
use lance_file::format::pbfile::ColumnMetadata;

use super::StoredFile;
use crate::{
    Error, Result,
    file_metadata::{self, BLOCK_BYTES, PageMetadata},
};

const FOOTER_BYTES: u64 = 40;

/// The offset within the footer of the position of the global buffer table.
const BUFFER_TABLE_AT: usize = 16;

/// The least bytes that the first read takes from the end of a file. They cover most files'
/// metadata, and all of a small file.
const MIN_TAIL_BYTES: u64 = 32 << 10;

/// The size of each read when a whole file is verified.
const CHECK_BYTES: u64 = 8 << 20;

pub struct ChecksummedFile {
    pub file: StoredFile,
    pub footer: Footer,
}

/// What has been read from the end of a file. It is cheap to clone.
#[derive(Clone, Default)]
pub struct Footer {
    pub page_metadata: Option<Arc<PageMetadata>>,
    /// The end of the file. Its metadata has been verified, but any pages in it have not.
    pub tail: Bytes,
    /// The byte range that each block checksum covers. Unset until the column metadata has been
    /// read.
    blocks: Arc<OnceLock<Vec<Range<u64>>>>,
}

impl ChecksummedFile {
    pub async fn open(file: StoredFile) -> Result<Self> {
        let mut this = Self { file, footer: Footer::default() };
        let size = this.file.size;
        if size < FOOTER_BYTES {
            return Err(this.corrupt("it is too short to be a data file"));
        }
        this.extend_tail(size.saturating_sub(MIN_TAIL_BYTES.max(this.file.source.coalesce_gap())))
            .await?;
        if !this.file.has_checksums {
            return Ok(this);
        }

        let table = this.number_at(size - FOOTER_BYTES + BUFFER_TABLE_AT as u64).await?;
        let (start, length) =
            (this.number_at(table).await?, this.number_at(table.saturating_add(8)).await?);
        // A damaged position must not make this read a whole large file into memory.
        if start > size
            || length > size - start
            || size - start > length.saturating_mul(64) + (64 << 20)
        {
            return Err(this.corrupt("its footer points outside its metadata"));
        }
        this.extend_tail(start).await?;
        let metadata = &this.footer.tail[(start - this.tail_start()) as usize..];
        this.footer.page_metadata = file_metadata::read_verified(metadata, length as usize)
            .map_err(|cause| this.corrupt(cause))?
            .map(Arc::new);
        Ok(this)
    }

    /// Works out which bytes each block checksum covers. Later reads of pages are verified.
    pub fn locate_blocks(&self, columns: &[ColumnMetadata]) -> Result<()> {
        let Some(page_metadata) = &self.footer.page_metadata else { return Ok(()) };
        let pages = columns.iter().flat_map(|column| &column.pages);
        let mut blocks: Vec<_> = pages
            .flat_map(|page| page.buffer_offsets.iter().zip(&page.buffer_sizes))
            .flat_map(|(&start, &size)| {
                let end = start.saturating_add(size).min(self.file.size);
                (start..end)
                    .step_by(BLOCK_BYTES)
                    .map(move |at| at..end.min(at + BLOCK_BYTES as u64))
            })
            .collect();
        blocks.sort_by_key(|block| block.start);
        if blocks.len() != page_metadata.checksums.len() {
            return Err(self.corrupt("its pages do not agree with its checksums"));
        }
        let _ = self.footer.blocks.set(blocks);
        Ok(())
    }

    pub async fn read(&self, range: Range<u64>) -> Result<Bytes> {
        let (start, bytes) = self.read_blocks(range.clone()).await?;
        Ok(bytes.slice((range.start - start) as usize..(range.end - start) as usize))
    }

    /// Reads `range` with the rest of the checksum blocks that it touches. Also gives the position
    /// of the first byte.
    pub async fn read_blocks(&self, range: Range<u64>) -> Result<(u64, Bytes)> {
        let (Some(blocks), Some(page_metadata), false) =
            (self.footer.blocks.get(), &self.footer.page_metadata, range.is_empty())
        else {
            return Ok((range.start, self.read_unchecked(range).await?));
        };
        let first = blocks.partition_point(|block| block.end <= range.start);
        let touched =
            &blocks[first..blocks.partition_point(|block| block.start < range.end).max(first)];
        let start = touched.first().map_or(range.start, |block| block.start.min(range.start));
        let end = touched.last().map_or(range.end, |block| block.end.max(range.end));

        let bytes = self.read_unchecked(start..end).await?;
        let within = |part: &Range<u64>| (part.start - start) as usize..(part.end - start) as usize;
        for (block, &checksum) in touched.iter().zip(&page_metadata.checksums[first..]) {
            if file_metadata::checksum(&bytes[within(block)]) != checksum {
                let Range { start, end } = block;
                return Err(
                    self.corrupt(&format!("bytes {start} to {end} do not match their checksum"))
                );
            }
        }
        Ok((start, bytes))
    }

    /// Verifies the checksums of every page, including those of dropped columns.
    pub async fn check_all(&self) -> Result<()> {
        let end =
            self.footer.blocks.get().and_then(|blocks| blocks.last()).map_or(0, |block| block.end);
        for start in (0..end).step_by(CHECK_BYTES as usize) {
            self.read(start..end.min(start + CHECK_BYTES)).await?;
        }
        Ok(())
    }

    /// The number of the file's columns, which is at least 1.
    pub fn columns(&self) -> usize {
        self.file.columns.len().max(1)
    }

    /// Whether a read is a request to another machine, which costs more than a checksum block does.
    pub fn is_remote(&self) -> bool {
        !self.is_in_memory() && self.file.source.coalesce_gap() > BLOCK_BYTES as u64
    }

    /// Whether the whole file has been read along with its metadata.
    pub fn is_in_memory(&self) -> bool {
        self.tail_start() == 0
    }

    pub fn corrupt(&self, cause: &str) -> Error {
        Error::corrupt(&self.file.label, cause)
    }

    async fn read_unchecked(&self, range: Range<u64>) -> Result<Bytes> {
        if range.start > range.end || range.end > self.file.size {
            return Err(self.corrupt("it refers to bytes past its end"));
        }
        match range.start.checked_sub(self.tail_start()) {
            _ if range.is_empty() => Ok(Bytes::new()),
            Some(at) => {
                Ok(self.footer.tail.slice(at as usize..(range.end - self.tail_start()) as usize))
            }
            None => self.file.source.read(range).await,
        }
    }

    fn tail_start(&self) -> u64 {
        self.file.size - self.footer.tail.len() as u64
    }

    async fn extend_tail(&mut self, start: u64) -> Result<()> {
        if start < self.tail_start() {
            let more = self.file.source.read(start..self.tail_start()).await?;
            self.footer.tail = if self.footer.tail.is_empty() {
                more
            } else {
                [more, self.footer.tail.clone()].concat().into()
            };
        }
        Ok(())
    }

    async fn number_at(&self, position: u64) -> Result<u64> {
        let bytes = self.read_unchecked(position..position.saturating_add(8)).await?;
        let number =
            bytes.first_chunk().ok_or_else(|| self.corrupt("its footer points past its end"))?;
        Ok(u64::from_le_bytes(*number))
    }
}
