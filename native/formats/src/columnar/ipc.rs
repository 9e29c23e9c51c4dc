//! Arrow's IPC formats: the stream, and the file, which is also called Feather.

use std::sync::Arc;

use arrow_array::StructArray;
use arrow_buffer::Buffer;
use arrow_ipc::{
    Block, Endianness, Message, MetadataVersion, convert::fb_to_schema, reader::FileDecoder,
};
use arrow_schema::Schema;
use bytes::{Buf, Bytes};
use futures::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use lancewright_file::{Error, Result};

use super::{Decoded, Opened, pandas::RangeIndex};
use crate::{
    errors::{damaged, decoding, limit_exceeded, unsupported},
    input::{Reader, Seekable},
};

const FORMAT: &str = "Arrow";
const MAGIC: &[u8] = b"ARROW1";

/// The limit on one block or message, which is decoded whole. Arrow's 32-bit offsets reach no
/// further.
const MAX_BLOCK_BYTES: u64 = i32::MAX as u64;

/// The marker before a message's length. Streams from before Arrow 0.15 lack it.
const CONTINUATION: [u8; 4] = [0xff; 4];

/// One IPC message: its bytes, the offset of its body, and the bytes of the file that have been
/// read so far.
type Frame = (Bytes, usize, u64);
type Frames = BoxStream<'static, Result<Frame>>;

pub async fn open(mut reader: Reader) -> Result<Opened> {
    let label = reader.label.clone();
    reader.fill(MAGIC.len()).await?;
    let (schema, rows, frames) = match reader.buffer.starts_with(MAGIC) {
        true => open_file(Seekable::new(reader).await?, label.clone()).await?,
        false => open_stream(reader).await?,
    };
    let schema = Arc::new(schema);
    // A decoder for version 1 accepts messages of every version.
    let mut decoder = FileDecoder::new(schema.clone(), MetadataVersion::V1);
    let batches =
        frames.try_filter_map(move |frame| std::future::ready(decode(&mut decoder, frame, &label)));
    Ok(Opened { schema, rows, batches: batches.boxed() })
}

fn schema_of(stored: Option<arrow_ipc::Schema>, label: &str) -> Result<Schema> {
    // The decoder would take the bytes of each number in the wrong order.
    if stored.is_some_and(|stored| stored.endianness() != Endianness::Little) {
        let error = unsupported("the Arrow data is big-endian.")
            .with_remedy("read it and write it again with pyarrow, which converts it");
        return Err(error.at(label, None));
    }
    decoding(label, FORMAT, || stored.map(fb_to_schema).ok_or("it has no schema"))
}

fn decode(
    decoder: &mut FileDecoder,
    (bytes, head, progress): Frame,
    label: &str,
) -> Result<Option<Decoded>> {
    let message = message_of(&bytes[..head], label)?;
    let dictionary = message.header_as_dictionary_batch();
    let batch =
        dictionary.and_then(|dictionary| dictionary.data()).or(message.header_as_record_batch());
    if let Some(batch) = batch.filter(|batch| batch.compression().is_some()) {
        let buffers = batch.buffers().into_iter().flatten().filter(|buffer| buffer.length() > 0);
        let sizes = buffers
            .filter_map(|buffer| bytes[head..].get(buffer.offset() as usize..)?.first_chunk());
        let unpacked = sizes
            .fold(0u64, |sum, &size| sum.saturating_add(i64::from_le_bytes(size).max(0) as u64));
        if unpacked > MAX_BLOCK_BYTES {
            return Err(too_large(label));
        }
    }
    let (block, buffer) =
        (Block::new(0, head as i32, message.bodyLength()), Buffer::from(bytes.clone()));
    decoding(label, FORMAT, || match dictionary {
        Some(_) => decoder.read_dictionary(&block, &buffer).map(|()| None),
        None => decoder.read_record_batch(&block, &buffer),
    })
    .map(|batch| batch.map(|batch| (StructArray::from(batch), progress)))
}

async fn open_file(file: Seekable, label: Arc<str>) -> Result<(Schema, Option<u64>, Frames)> {
    let cut = || damaged(&label, FORMAT, "it does not end with a footer");
    let end = file.size.checked_sub(10).ok_or_else(cut)?;
    let mut tail =
        file.read(end..file.size).await?.filter(|tail| tail.ends_with(MAGIC)).ok_or_else(cut)?;
    let start = end.checked_sub(tail.get_u32_le().into()).ok_or_else(cut)?;
    let footer = file.read(start..end).await?.ok_or_else(cut)?;
    let footer = decoding(&label, FORMAT, || arrow_ipc::root_as_footer(&footer))?;
    let schema = schema_of(footer.schema(), &label)?;
    let blocks = [footer.dictionaries(), footer.recordBatches()].into_iter().flatten().flatten();
    let blocks: Vec<Block> = blocks.copied().collect();

    let mut rows = RangeIndex::of(&schema).map(|_| 0u64);
    for block in &blocks {
        let Some(rows) = &mut rows else { break };
        let start = block.offset() as u64;
        let head = file.read(start..start.saturating_add(block.metaDataLength() as u64)).await?;
        let batch =
            message_of(head.as_deref().unwrap_or_default(), &label)?.header_as_record_batch();
        *rows = rows.saturating_add(batch.map_or(0, |batch| batch.length() as u64));
    }

    let file = Arc::new(file);
    let frames = stream::iter(blocks).then(move |block| {
        let (file, label) = (file.clone(), label.clone());
        async move {
            let (start, head) = (block.offset() as u64, block.metaDataLength() as u32);
            let length = u64::from(head).saturating_add(block.bodyLength() as u64);
            let end = start.saturating_add(length);
            if length > MAX_BLOCK_BYTES && end <= file.size {
                return Err(too_large(&label));
            }
            let bytes = file.read(start..end).await?;
            Ok((
                bytes.ok_or_else(|| damaged(&label, FORMAT, "a batch lies past its end"))?,
                head as usize,
                end,
            ))
        }
    });
    Ok((schema, rows, frames.boxed()))
}

async fn open_stream(mut reader: Reader) -> Result<(Schema, Option<u64>, Frames)> {
    let label = reader.label.clone();
    fill(&mut reader, 1).await?;
    let first = next_frame(&mut reader).await?;
    let schema =
        first.as_ref().map(|(bytes, head, _)| message_of(&bytes[..*head], &label)).transpose()?;
    let schema = schema_of(schema.and_then(|message| message.header_as_schema()), &label)?;
    let next =
        async |mut reader: Reader| Ok(next_frame(&mut reader).await?.map(|frame| (frame, reader)));
    Ok((schema, None, stream::try_unfold(reader, next).boxed()))
}

/// Reads a stream's next message, or `None` at its end. The format makes the end marker optional.
async fn next_frame(reader: &mut Reader) -> Result<Option<Frame>> {
    if !reader.fill(1).await? {
        return Ok(None);
    }
    fill(reader, 4).await?;
    let prefix = if reader.buffer.starts_with(&CONTINUATION) { 8 } else { 4 };
    fill(reader, prefix).await?;
    let length = (&reader.buffer[prefix as usize - 4..]).get_u32_le();
    if length == 0 {
        return match reader.fill(prefix as usize + 1).await? {
            true => Err(damaged(&reader.label, FORMAT, "more follows the end of its stream")),
            false => Ok(None),
        };
    }
    let head = prefix + u64::from(length);
    fill(reader, head).await?;
    let body = message_of(&reader.buffer[..head as usize], &reader.label)?.bodyLength() as u64;
    fill(reader, head.saturating_add(body)).await?;
    Ok(Some((reader.take((head + body) as usize).into(), head as usize, reader.progress())))
}

async fn fill(reader: &mut Reader, bytes: u64) -> Result<()> {
    if bytes > MAX_BLOCK_BYTES {
        return Err(too_large(&reader.label));
    }
    match reader.fill(bytes as usize).await? {
        true => Ok(()),
        false => Err(damaged(&reader.label, FORMAT, "it ends inside a message")),
    }
}

fn message_of<'a>(head: &'a [u8], label: &str) -> Result<Message<'a>> {
    let prefix = if head.starts_with(&CONTINUATION) { 8 } else { 4 };
    decoding(label, FORMAT, || arrow_ipc::root_as_message(head.get(prefix..).unwrap_or_default()))
}

fn too_large(label: &str) -> Error {
    limit_exceeded("an Arrow batch is larger than the limit of 2 GiB, or is damaged.")
        .at(label, None)
}
