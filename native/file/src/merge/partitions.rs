//! Divides rows into partitions, which spill to a temporary file once they outgrow a memory limit.

use std::{
    fs::File,
    io::{Read, Seek, SeekFrom, Write},
    ops::Range,
};

use arrow_array::{Array, RecordBatch, UInt32Array, cast::AsArray};
use arrow_ipc::{reader::StreamReader, writer::StreamWriter};
use arrow_select::{concat::concat, take::take};

use crate::{
    Error, Result,
    arrays::{Batch, memory_size},
};

pub struct Partitions {
    partitions: Vec<Partition>,
    limit: usize,
    /// The bytes of the batches that are in memory.
    held: usize,
    /// Has no name, so the system removes it even if the process is killed.
    file: Option<File>,
}

#[derive(Default)]
struct Partition {
    /// The Arrow IPC streams in the file that hold the partition's earlier rows.
    spilled: Vec<Range<u64>>,
    batches: Vec<Batch>,
}

impl Partitions {
    pub fn new(count: usize, limit: usize) -> Self {
        let partitions = (0..count).map(|_| Partition::default()).collect();
        Self { partitions, limit, held: 0, file: None }
    }

    pub fn count(&self) -> usize {
        self.partitions.len()
    }

    /// Adds each row of `batch` to the partition that `number_of` gives for it.
    pub fn push(&mut self, batch: Batch, number_of: impl Fn(usize) -> usize) -> Result<()> {
        self.held += memory_size(&batch);
        if let [only] = &mut self.partitions[..] {
            only.batches.push(batch);
        } else {
            let mut rows = vec![Vec::new(); self.count()];
            (0..batch.len()).for_each(|row| rows[number_of(row)].push(row as u32));
            for (partition, rows) in self.partitions.iter_mut().zip(rows) {
                if !rows.is_empty() {
                    let rows = take(&batch, &UInt32Array::from(rows), None)?;
                    partition.batches.push(rows.as_struct().clone());
                }
            }
        }
        if self.held > self.limit { self.spill() } else { Ok(()) }
    }

    /// Takes out all rows of a partition, in the order in which they were added.
    pub fn take(&mut self, number: usize) -> Result<Option<Batch>> {
        let Partition { spilled, batches } = std::mem::take(&mut self.partitions[number]);
        let mut all = Vec::new();
        for range in spilled {
            let file = self.file.as_mut().expect("spilling made the file");
            let mut bytes = vec![0; (range.end - range.start) as usize];
            let read =
                file.seek(SeekFrom::Start(range.start)).and_then(|_| file.read_exact(&mut bytes));
            read.map_err(|cause| failed("read", &cause))?;
            for batch in StreamReader::try_new(&bytes[..], None)? {
                all.push(batch?.into());
            }
        }
        self.held = self.held.saturating_sub(batches.iter().map(|batch| memory_size(batch)).sum());
        all.extend(batches);
        joined(&all)
    }

    fn spill(&mut self) -> Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(tempfile::tempfile().map_err(|cause| failed("create", &cause))?),
        };
        for partition in &mut self.partitions {
            let Some(batch) = joined(&std::mem::take(&mut partition.batches))? else { continue };
            let batch = RecordBatch::from(batch);
            let mut stream = StreamWriter::try_new(Vec::new(), &batch.schema())?;
            stream.write(&batch)?;
            let bytes = stream.into_inner()?;
            let written = file
                .seek(SeekFrom::End(0))
                .and_then(|start| file.write_all(&bytes).map(|()| start));
            let start = written.map_err(|cause| failed("write", &cause))?;
            partition.spilled.push(start..start + bytes.len() as u64);
        }
        self.held = 0;
        Ok(())
    }
}

fn joined(batches: &[Batch]) -> Result<Option<Batch>> {
    let arrays: Vec<_> = batches.iter().map(|batch| batch as &dyn Array).collect();
    let all = (!arrays.is_empty()).then(|| concat(&arrays)).transpose()?;
    Ok(all.map(|all| all.as_struct().clone()))
}

fn failed(action: &str, cause: &std::io::Error) -> Error {
    Error::io(action, format_args!("a temporary file in {}", std::env::temp_dir().display()), cause)
}
