//! Detects a text file's format and dialect, and cuts the file into chunks of whole records.

use std::sync::{Arc, Mutex};

use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use lancewright_file::{Error, Result, Term, phrase, runtime::lock};

use super::{
    Chunk, MAX_RECORD_BYTES, TextFile, content, count_lines, csv,
    encoding::{Transcoder, require_utf8},
    json,
};
use crate::{
    errors::limit_exceeded,
    input::{Input, PIECE_BYTES, Reader},
    options::{Detected, FileSplit, Format, Options, SplitPoint},
};

/// Opens a text file as a stream of chunks, and fills in `detected`. Its split points are added as
/// the stream is read.
pub async fn open(
    mut reader: Reader,
    input: &Input,
    options: Arc<Options>,
    detected: Arc<Mutex<Detected>>,
) -> Result<BoxStream<'static, Result<Chunk>>> {
    let label = reader.label.clone();
    reader.fill_or_time_out(PIECE_BYTES).await?;
    let is_unbounded = reader.max_wait.is_some();
    let marked_bytes = reader.buffer.len();
    let transcoder = Transcoder::new(&mut reader.buffer, options.encoding.as_deref());
    let transcoder = transcoder.map_err(|error| error.at(&label, None))?;
    let is_encoding_named = transcoder.is_named;
    lock(&detected).encoding = Some(transcoder.name());
    let mut text = Text {
        offset: (marked_bytes - reader.buffer.len()) as u64,
        reader,
        transcoder,
        bytes: Vec::new(),
        line: 1,
        is_at_end: false,
        detected: detected.clone(),
    };
    text.read_more().await?;

    content::require_table(&text.bytes, &options, is_encoding_named)
        .map_err(|error| error.at(&label, None))?;
    if !is_encoding_named {
        require_utf8(&text.bytes, text.is_at_end)
            .map_err(|(offset, error)| text.locate(offset, error))?;
    }
    let format = match options.format {
        Some(format) => format,
        None => {
            content::format_of(&text.bytes, input.hint).map_err(|error| error.at(&label, None))?
        }
    };
    lock(&detected).format = format;

    let (syntax, table) = match format {
        Format::Csv => {
            // One line cannot show whether it is a header.
            while is_unbounded
                && options.header.is_none()
                && !text.is_at_end
                && count_lines(&text.bytes) < 2
            {
                text.grow().await?;
            }
            let (table, length) = loop {
                let sniffed = csv::sniff(&text.bytes, text.is_at_end, &options, &detected);
                match sniffed.map_err(|(offset, error)| text.locate(offset, error))? {
                    Some(found) => break found,
                    None => text.grow().await?,
                }
            };
            text.take(length);
            (Syntax::Csv, Some(table))
        }
        _ => {
            // In an unbounded stream more objects may follow the first, so it is read as one object
            // to a line.
            let format = if is_unbounded { Format::Ndjson } else { format };
            let layout = loop {
                let layout =
                    json::sniff(&text.bytes, text.is_at_end, format, options.at.as_deref());
                match layout.map_err(|(offset, error)| text.locate(offset, error))? {
                    json::Layout::Lines => break None,
                    json::Layout::Values(splitter) => break Some(splitter),
                    json::Layout::Unknown => text.grow().await?,
                }
            };
            let mut detected = lock(&detected);
            detected.format = if layout.is_some() { Format::Json } else { Format::Ndjson };
            detected.at = layout.as_ref().and_then(json::Splitter::at);
            (layout.map_or(Syntax::Lines, Syntax::Json), None)
        }
    };
    if let Some(split) = input.split {
        text.jump_to(split);
    }
    let split_offsets = input
        .split_offsets
        .iter()
        .rev()
        .copied()
        .filter(|_| !matches!(syntax, Syntax::Json(_)))
        .collect();
    let file = Arc::new(TextFile { label, options, table, sheet: None, is_encoding_named });
    let chunker = Chunker { text, syntax, file, split_offsets, is_done: false };
    let next = async |mut chunker: Chunker| Ok(chunker.next().await?.map(|chunk| (chunk, chunker)));
    Ok(stream::try_unfold(chunker, next).boxed())
}

enum Syntax {
    Csv,
    Lines,
    Json(json::Splitter),
}

struct Chunker {
    text: Text,
    syntax: Syntax,
    file: Arc<TextFile>,
    /// The byte offsets near which split points are still to be reported, in descending order.
    split_offsets: Vec<u64>,
    is_done: bool,
}

impl Chunker {
    /// Returns the next chunk. The last may be empty, so that a file without rows still reports its
    /// columns.
    async fn next(&mut self) -> Result<Option<Chunk>> {
        if self.is_done {
            return Ok(None);
        }
        let text = &mut self.text;
        if text.bytes.len() < PIECE_BYTES / 2 && text.reader.max_wait.is_none() {
            text.read_more().await?;
        }
        loop {
            let is_last = text.is_at_end && text.bytes.len() <= 2 * PIECE_BYTES;
            let mut window = &text.bytes[..text.bytes.len().min(2 * PIECE_BYTES)];
            let mut cut = self.syntax.cut(&self.file, window, is_last);
            if matches!(cut, Ok((0, _))) && window.len() < text.bytes.len() {
                window = &text.bytes;
                cut = self.syntax.cut(&self.file, window, text.is_at_end);
            }
            let (length, spans) = cut.map_err(|(offset, error)| text.locate(offset, error))?;
            let is_closed = !matches!(&self.syntax, Syntax::Json(splitter) if !splitter.may_end());
            self.is_done = text.is_at_end && length == text.bytes.len() && is_closed;
            if length > 0 || self.is_done {
                let (mut start, mut line) = (0, text.line);
                let is_here = |near: &mut u64| self.is_done || *near < text.offset + length as u64;
                while let Some(near) = self.split_offsets.pop_if(is_here) {
                    let before = &text.bytes
                        [start..(near.saturating_sub(text.offset) as usize).clamp(start, length)];
                    let whole =
                        self.syntax.cut(&self.file, before, false).map_or(0, |(whole, _)| whole);
                    (start, line) = (start + whole, line + count_lines(&before[..whole]));
                    lock(&text.detected)
                        .split_points
                        .push(SplitPoint { at: text.offset + start as u64, line });
                }
                let (first_line, progress) = (text.line, text.reader.progress());
                let file = self.file.clone();
                return Ok(Some(Chunk {
                    file,
                    bytes: text.take(length),
                    first_line,
                    spans,
                    progress,
                }));
            }
            text.grow().await?;
        }
    }
}

impl Syntax {
    /// Finds the length of the whole records at the start of `text`.
    fn cut(&mut self, file: &TextFile, text: &[u8], is_last: bool) -> json::Records {
        // Carriage returns at the very end may be part of a line end.
        let open = text.iter().rev().take(2).take_while(|&&byte| byte == b'\r').count();
        let settled = if is_last { text } else { &text[..text.len() - open] };
        let length = match (self, &file.table) {
            (Self::Json(splitter), _) => return splitter.cut(settled, is_last),
            (_, None) if is_last => text.len(),
            (_, None) => memchr::memrchr2(b'\n', b'\r', settled).map_or(0, |end| end + 1),
            (_, Some(table)) => match table.dialect.whole_records(settled) {
                (_, None) if is_last => text.len(),
                (length, open_quote) => match (table.settled_length(&text[..length]), open_quote) {
                    (0, Some(quote)) if is_last => {
                        return Err((quote, table.unclosed_quote(&text[length..], &file.options)));
                    }
                    (length, _) => length,
                },
            },
        };
        Ok((length, None))
    }
}

/// The UTF-8 text that has been read but not yet cut into chunks.
struct Text {
    reader: Reader,
    transcoder: Transcoder,
    bytes: Vec<u8>,
    /// The line number of the first byte. `offset` is that byte's offset, if the file is
    /// uncompressed UTF-8.
    line: u64,
    offset: u64,
    is_at_end: bool,
    detected: Arc<Mutex<Detected>>,
}

impl Text {
    async fn read_more(&mut self) -> Result<()> {
        if self.is_at_end {
            return Ok(());
        }
        self.reader.fill_or_time_out(PIECE_BYTES / 2).await?;
        self.reader.deadline = None;
        self.is_at_end = self.reader.is_at_end;
        let input = std::mem::take(&mut self.reader.buffer);
        let done = self.transcoder.transcode(input, self.is_at_end, &mut self.bytes);
        done.map_err(|error| self.locate(self.bytes.len(), error))
    }

    /// Reads more text, for when it holds no whole record. Doubling it keeps the total rescanning
    /// linear.
    async fn grow(&mut self) -> Result<()> {
        if self.bytes.len() > MAX_RECORD_BYTES {
            return Err(self.locate(0, too_large()));
        }
        if self.is_at_end {
            return Err(Error::internal("the end of a file was not cut"));
        }
        let wanted = match self.reader.max_wait {
            Some(_) => self.bytes.len() + 1,
            None => (self.bytes.len() * 2).clamp(1, MAX_RECORD_BYTES + 1),
        };
        while self.bytes.len() < wanted && !self.is_at_end {
            self.read_more().await?;
        }
        Ok(())
    }

    /// Continues with only one split of the file, once the dialect has been detected from the
    /// file's start.
    fn jump_to(&mut self, FileSplit { start, end }: FileSplit) {
        if start.at > self.offset {
            (self.offset, self.line) = (start.at, start.line);
        }
        self.reader.jump_to(self.offset..end.unwrap_or(u64::MAX));
        (self.bytes, self.is_at_end) = (Vec::new(), false);
    }

    fn take(&mut self, length: usize) -> Vec<u8> {
        let mut rest = Vec::with_capacity(self.bytes.len() - length + PIECE_BYTES);
        rest.extend_from_slice(&self.bytes[length..]);
        let mut taken = std::mem::replace(&mut self.bytes, rest);
        taken.truncate(length);
        self.line += count_lines(&taken);
        self.offset += length as u64;
        taken
    }

    fn locate(&self, offset: usize, error: Error) -> Error {
        error.at(&self.reader.label, Some(self.line + count_lines(&self.bytes[..offset])))
    }
}

fn too_large() -> Error {
    let limit = MAX_RECORD_BYTES >> 20;
    limit_exceeded(format!("a record is larger than the limit of {limit} MiB."))
        .with_remedy("look for a quote or a bracket that is never closed")
        .with_remedy(phrase![
            "if CSV cells are never quoted, pass ",
            Term::option("quote").set_to("")
        ])
        .with_remedy(phrase![
            "if the rows are an array inside a JSON object, name it in ",
            Term::option("at")
        ])
}
