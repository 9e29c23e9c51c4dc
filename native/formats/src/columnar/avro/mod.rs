//! Reads Avro container files. This module splits and decompresses the blocks, and `arrow-avro`
//! decodes them in parallel.

mod lists;

use std::{
    collections::HashMap,
    io::{self, Read},
    num::NonZero,
    sync::Arc,
};

use arrow_array::{StructArray, cast::AsArray, types::Decimal256Type};
use arrow_avro::reader::ReaderBuilder;
use arrow_schema::{ArrowError, DECIMAL256_MAX_PRECISION, DataType};
use futures::{StreamExt, TryStreamExt, stream};
use lancewright_file::{Error, Result, arrays::fixed_width, runtime};
use serde_json::Value;

use self::lists::Shape;
use super::{
    Decoded, Opened,
    normalize::map_leaves,
    size::{MAX_ROW_BYTES, row_too_large},
    spark::SparkCalendar,
};
use crate::{
    errors::{damaged, decoding, excerpt, limit_exceeded, unsupported},
    input::Reader,
};

const FORMAT: &str = "Avro";
const MAGIC: &[u8] = b"Obj\x01";
const SYNC_BYTES: usize = 16;
const MAX_BLOCK_BYTES: usize = 256 << 20;

/// The limit on the decoded rows of one task. A null takes one byte in Avro, but its type's whole
/// width in Arrow.
const MAX_DECODED_BYTES: usize = 2 << 30;

/// The stored bytes of the blocks that one task decodes.
const TASK_BYTES: usize = 256 << 10;

pub async fn open(reader: Reader) -> Result<Opened> {
    let mut block_reader = BlockReader { reader, at: 0 };
    let container = Arc::new(block_reader.header().await?);
    let schema = ReaderBuilder::new()
        .build(&container.plain_header[..])
        .map_err(|cause| {
            unsupported(format!(
                "its Avro schema is no record, refers to itself, or cannot be read ({cause})."
            ))
            .at(&container.label, None)
        })?
        .schema();

    let tasks = stream::try_unfold(block_reader, move |mut block_reader| {
        let container = container.clone();
        async move {
            let blocks = block_reader.blocks(&container.sync).await?;
            let progress = block_reader.reader.progress();
            let decode = |blocks| runtime::spawn(async move { container.decode(blocks, progress) });
            Ok((!blocks.is_empty()).then(|| (decode(blocks), block_reader)))
        }
    });
    let batches = tasks.try_buffered(runtime::threads());
    let batches = batches.try_filter_map(|batch| std::future::ready(Ok(batch))).boxed();
    Ok(Opened { schema, rows: None, batches })
}

struct Container {
    label: Arc<str>,
    codec: Vec<u8>,
    sync: Vec<u8>,
    /// The file's header, rewritten without a codec, to put before decompressed blocks.
    plain_header: Vec<u8>,
    calendar: SparkCalendar,
    shape: Option<Arc<Shape>>,
    /// Whether the schema has a decimal with more digits than Arrow allows.
    has_wide_decimals: bool,
}

struct Block {
    rows: usize,
    bytes: Vec<u8>,
}

impl Container {
    fn decode(&self, blocks: Vec<Block>, progress: u64) -> Result<Option<Decoded>> {
        let (mut rows, mut bytes) = (0, Vec::new());
        for block in &blocks {
            bytes.extend(decoding(&self.label, FORMAT, || self.decompress(&block.bytes))?);
            rows += block.rows;
            if bytes.len() >= MAX_BLOCK_BYTES {
                return Err(too_large(&self.label));
            }
        }
        if bytes.is_empty() && rows == 0 {
            return Ok(None);
        }
        // `arrow-avro` loops forever on a block with bytes after its last row. So the block is
        // declared to have twice its rows, and the reader must run out of bytes after the first
        // batch.
        let mut file = self.plain_header.clone();
        push_length(rows * 2, &mut file);
        push_bytes(&bytes, &mut file);
        file.extend_from_slice(&self.sync);
        let mut batches =
            decoding(&self.label, FORMAT, || match (1..=bytes.len()).contains(&rows) {
                true => ReaderBuilder::new().with_batch_size(rows).build(&file[..]),
                false => Err(miscounted()),
            })?;
        let schema = batches.schema();
        let width = fixed_width(&DataType::Struct(schema.fields().clone()));
        if rows.saturating_mul(width).saturating_add(self.list_bytes(&bytes, rows)?)
            > MAX_DECODED_BYTES
        {
            let message = "the rows of an Avro block unpack to more than the limit of 2 GiB.";
            return Err(limit_exceeded(message).at(&self.label, None));
        }
        let batch = decoding(&self.label, FORMAT, || {
            let batch = batches.next().ok_or_else(miscounted)??;
            batches.next().map_or(Ok(StructArray::from(batch)), |_| Err(miscounted()))
        })?;
        let batch = if self.has_wide_decimals { check_decimals(batch) } else { Ok(batch) };
        let batch = batch.and_then(|batch| self.calendar.rebase(batch, &schema, &[]));
        Ok(Some((batch.map_err(|error| error.at(&self.label, None))?, progress)))
    }

    /// The bytes that the lists of `rows` take once they are decoded, or 0 if that cannot be many.
    fn list_bytes(&self, mut bytes: &[u8], rows: usize) -> Result<usize> {
        let may_be_large =
            |shape: &&Shape| shape.expansion.saturating_mul(bytes.len()) > MAX_ROW_BYTES;
        let Some(shape) = self.shape.as_deref().filter(may_be_large) else { return Ok(0) };
        (0..rows).try_fold(0usize, |sum, _| match shape.list_bytes(&mut bytes) {
            Some(size @ ..=MAX_ROW_BYTES) => Ok(sum.saturating_add(size)),
            Some(_) => Err(row_too_large().at(&self.label, None)),
            None => Err(damaged(&self.label, FORMAT, "a row does not match its schema")),
        })
    }

    /// Decompresses a block, up to `MAX_BLOCK_BYTES`.
    fn decompress(&self, stored: &[u8]) -> io::Result<Vec<u8>> {
        let reader: Box<dyn Read> = match &self.codec[..] {
            b"deflate" => Box::new(flate2::bufread::DeflateDecoder::new(stored)),
            b"zstandard" => Box::new(zstd::Decoder::with_buffer(stored)?),
            b"bzip2" => Box::new(bzip2::bufread::BzDecoder::new(stored)),
            b"snappy" => return decompress_snappy(stored),
            _ => Box::new(stored),
        };
        let mut bytes = Vec::new();
        reader.take(MAX_BLOCK_BYTES as u64).read_to_end(&mut bytes)?;
        Ok(bytes)
    }
}

fn miscounted() -> ArrowError {
    ArrowError::AvroError("a block does not hold the rows that it claims".into())
}

/// Lowers each decimal's precision to the most that Arrow has, and returns whether there was one to
/// lower. BigQuery declares 77 digits for a BIGNUMERIC, of which few values use the first.
fn narrow_decimals(schema: &mut Value) -> bool {
    let is_wide = schema["logicalType"] == "decimal"
        && schema["precision"].as_u64() > Some(DECIMAL256_MAX_PRECISION.into());
    if is_wide {
        schema["precision"] = DECIMAL256_MAX_PRECISION.into();
    }
    let narrow = |found: bool, part: &mut Value| narrow_decimals(part) || found;
    match schema {
        Value::Array(parts) => parts.iter_mut().fold(is_wide, narrow),
        Value::Object(parts) => parts.values_mut().fold(is_wide, narrow),
        _ => false,
    }
}

/// Fails for a value that needs the digits which [`narrow_decimals`] took away.
fn check_decimals(rows: StructArray) -> Result<StructArray> {
    let fields = rows.fields().clone();
    map_leaves(rows, &mut |column, array| {
        let decimals = array.as_primitive_opt::<Decimal256Type>();
        if decimals
            .is_none_or(|all| all.validate_decimal_precision(DECIMAL256_MAX_PRECISION).is_ok())
        {
            return Ok(array);
        }
        let name = fields[column].name();
        let message = format!(
            "column {} has a decimal of more than {DECIMAL256_MAX_PRECISION} digits, which Lance cannot store.",
            excerpt(name)
        );
        let error = unsupported(message).with_remedy("export the column as a string");
        Err(Error { path: vec![name.clone()], ..error })
    })
}

fn decompress_snappy(stored: &[u8]) -> io::Result<Vec<u8>> {
    let (packed, checksum) = stored.split_last_chunk().ok_or(io::ErrorKind::UnexpectedEof)?;
    if snap::raw::decompress_len(packed)? > MAX_BLOCK_BYTES {
        return Err(io::Error::other("a block is too large"));
    }
    let (bytes, mut crc) = (snap::raw::Decoder::new().decompress_vec(packed)?, flate2::Crc::new());
    crc.update(&bytes);
    match crc.sum() == u32::from_be_bytes(*checksum) {
        true => Ok(bytes),
        false => Err(io::Error::other("a block does not match its checksum")),
    }
}

struct BlockReader {
    reader: Reader,
    /// The read position in the reader's buffer.
    at: usize,
}

impl BlockReader {
    async fn header(&mut self) -> Result<Container> {
        let label = self.reader.label.clone();
        if self.bytes(MAGIC.len()).await? != MAGIC {
            return Err(damaged(
                &label,
                FORMAT,
                "it does not start as an Avro container file does",
            ));
        }
        let (mut schema, mut codec) = (Vec::new(), b"null".to_vec());
        let mut spark = HashMap::new();
        while let Some(entries) = NonZero::new(self.long().await?).map(i64::from) {
            if entries < 0 {
                self.long().await?;
            }
            for _ in 0..entries.unsigned_abs() {
                match (&self.counted_bytes().await?[..], self.counted_bytes().await?) {
                    (b"avro.schema", value) => schema = value,
                    (b"avro.codec", value) => codec = value,
                    _ if self.at > MAX_BLOCK_BYTES => return Err(too_large(&label)),
                    (key, value) if key.starts_with(b"org.apache.spark.") => {
                        spark.insert(key.to_vec(), String::from_utf8_lossy(&value).into_owned());
                    }
                    _ => {}
                }
            }
        }
        if !matches!(&codec[..], b"null" | b"deflate" | b"snappy" | b"zstandard" | b"bzip2") {
            let error = unsupported(format!("its Avro codec is {}.", excerpt(&codec)))
                .with_remedy("save it with deflate, snappy, zstandard or bzip2");
            return Err(error.at(&label, None));
        }
        let sync = self.bytes(SYNC_BYTES).await?;
        let mut plain_header = MAGIC.to_vec();
        push_length(1, &mut plain_header);
        push_bytes(b"avro.schema", &mut plain_header);
        // `arrow-avro` cannot read names with JSON escapes, so the schema is parsed and serialised
        // again.
        let mut schema: Value = decoding(&label, FORMAT, || serde_json::from_slice(&schema))?;
        let has_wide_decimals = narrow_decimals(&mut schema);
        push_bytes(schema.to_string().as_bytes(), &mut plain_header);
        push_length(0, &mut plain_header);
        plain_header.extend_from_slice(&sync);
        let calendar = SparkCalendar::of(|key| spark.get(key.as_bytes()).map(String::as_str));
        Ok(Container {
            label,
            codec,
            sync,
            plain_header,
            calendar,
            shape: Shape::of(&schema),
            has_wide_decimals,
        })
    }

    /// Reads the blocks for one task. The result is empty at the end of the file.
    async fn blocks(&mut self, sync: &[u8]) -> Result<Vec<Block>> {
        self.reader.buffer.drain(..std::mem::take(&mut self.at));
        let mut blocks = Vec::new();
        while self.at < TASK_BYTES && self.reader.fill(self.at + 1).await? {
            blocks.push(Block { rows: self.length().await?, bytes: self.counted_bytes().await? });
            if self.bytes(SYNC_BYTES).await? != sync {
                return Err(damaged(
                    &self.reader.label,
                    FORMAT,
                    "a block does not end with the file's marker",
                ));
            }
        }
        Ok(blocks)
    }

    async fn counted_bytes(&mut self) -> Result<Vec<u8>> {
        let length = self.length().await?;
        self.bytes(length).await
    }

    async fn length(&mut self) -> Result<usize> {
        match self.long().await? {
            ..0 => Err(damaged(&self.reader.label, FORMAT, "a length is negative")),
            length if length as usize > MAX_BLOCK_BYTES => Err(too_large(&self.reader.label)),
            length => Ok(length as usize),
        }
    }

    async fn long(&mut self) -> Result<i64> {
        let mut zigzag = 0u64;
        for shift in (0..64).step_by(7) {
            let byte = self.bytes(1).await?[0];
            zigzag |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                break;
            }
        }
        Ok((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
    }

    async fn bytes(&mut self, length: usize) -> Result<Vec<u8>> {
        if !self.reader.fill(self.at + length).await? {
            return Err(damaged(&self.reader.label, FORMAT, "it ends too early"));
        }
        self.at += length;
        Ok(self.reader.buffer[self.at - length..self.at].to_vec())
    }
}

fn push_length(length: usize, out: &mut Vec<u8>) {
    let mut zigzag = length << 1;
    while zigzag >= 0x80 {
        out.push(zigzag as u8 | 0x80);
        zigzag >>= 7;
    }
    out.push(zigzag as u8);
}

fn push_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    push_length(bytes.len(), out);
    out.extend_from_slice(bytes);
}

fn too_large(label: &str) -> Error {
    let message = format!(
        "an Avro block is larger than the limit of {} MiB, or is damaged.",
        MAX_BLOCK_BYTES >> 20
    );
    limit_exceeded(message).at(label, None)
}
