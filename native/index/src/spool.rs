//! Keeps batches in memory up to a limit, and further ones in a temporary file.

use std::{fs::File, io::Write, ops::Range, sync::Arc};

use arrow_array::RecordBatch;
use arrow_ipc::{reader::StreamReader, writer::StreamWriter};
use lancewright_file::{
    Error, Result,
    arrays::{Batch, memory_size},
    read::LocalSource,
};

pub struct Spool {
    /// The bytes that may still be kept in memory.
    room: usize,
    file: Option<SpillFile>,
}

/// It has no name, so the system removes it even if the process is killed.
struct SpillFile {
    writer: File,
    reader: Arc<LocalSource>,
    size: u64,
}

/// A batch that was given to a [`Spool`]. It stays readable after the spool is dropped.
#[derive(Clone)]
pub enum Spooled {
    InMemory(Batch),
    /// The range of the file holds an Arrow IPC stream.
    Spilled(Arc<LocalSource>, Range<u64>),
}

impl Spool {
    pub fn new(held_bytes: usize) -> Self {
        Self { room: held_bytes, file: None }
    }

    pub fn push(&mut self, batch: Batch) -> Result<Spooled> {
        // Once one batch has spilled all do, because a small slice could keep a large buffer alive.
        if let Some(room) = self.room.checked_sub(memory_size(&batch))
            && self.file.is_none()
        {
            self.room = room;
            return Ok(Spooled::InMemory(batch));
        }
        let batch = RecordBatch::from(batch);
        let mut stream = StreamWriter::try_new(Vec::new(), &batch.schema())?;
        stream.write(&batch)?;
        let bytes = stream.into_inner()?;
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(SpillFile::new().map_err(|cause| failed("create", &cause))?),
        };
        file.writer.write_all(&bytes).map_err(|cause| failed("write", &cause))?;
        let start = file.size;
        file.size += bytes.len() as u64;
        Ok(Spooled::Spilled(file.reader.clone(), start..file.size))
    }
}

impl Spooled {
    /// Call it only once nothing more is pushed to its spool: on Windows a read moves the position of
    /// the next write.
    pub fn load(self) -> Result<Batch> {
        match self {
            Self::InMemory(batch) => Ok(batch),
            Self::Spilled(file, range) => {
                let bytes = file.read_now(range)?;
                let batch = StreamReader::try_new(&bytes[..], None)?.next();
                Ok(batch.ok_or_else(|| Error::internal("a spilled stream has no batch"))??.into())
            }
        }
    }
}

impl SpillFile {
    fn new() -> std::io::Result<Self> {
        let writer = tempfile::tempfile()?;
        let reader = Arc::new(LocalSource::of(writer.try_clone()?, std::env::temp_dir()));
        Ok(Self { writer, reader, size: 0 })
    }
}

fn failed(action: &str, cause: &std::io::Error) -> Error {
    Error::io(action, format_args!("a temporary file in {}", std::env::temp_dir().display()), cause)
}
