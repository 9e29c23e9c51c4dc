//! The task that writes one data file, page by page, while later pages are being encoded.

use std::{
    collections::HashMap,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use lance_core::datatypes as lance;
use lance_file::{version::ConcreteFileVersion, versions};
use serde::Serialize;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::{
    budget::MemoryReservation,
    container::{Container, PageEntry},
    leaf_buffer::LeafSchema,
    pages::Encoded,
    sink::Destination,
};
use crate::{
    Error, Result, Schema,
    runtime::{self, Task},
    schema::is_stored_whole,
};

/// What a manifest needs to know of a finished file.
#[derive(Serialize)]
pub struct WrittenFile {
    pub name: String,
    pub rows: u64,
    pub bytes: u64,
    /// The index of the file's schema among those that the writer has had, from 0.
    pub schema: usize,
    /// The size of each of the file's blob files, which are numbered from 1.
    pub blobs: Vec<u64>,
}

/// The bytes written and the first failure, shared by all files of one writer.
#[derive(Default)]
pub struct Status {
    pub bytes: AtomicU64,
    pub failure: OnceLock<Error>,
}

impl Status {
    pub fn add_bytes(&self, bytes: u64) {
        self.bytes.fetch_add(bytes, Relaxed);
    }
}

/// The next pages of one leaf column, which are still being encoded.
pub struct Pages {
    pub leaf: usize,
    pub task: Task<Encoded>,
    /// The pages' memory in the writer's pool and in the shared pool. It is released once they are
    /// written.
    pub reservation: [MemoryReservation; 2],
}

/// What is needed to write a file's metadata. The schema may change until then.
pub struct FileEnd {
    pub schema: Arc<Schema>,
    pub schema_number: usize,
    /// The id and schema of each leaf column, in schema order.
    pub leaves: Vec<(usize, Arc<LeafSchema>)>,
    pub rows: u64,
    /// Memory that is reserved until the file is closed, which bounds the number of open files.
    pub _reservation: MemoryReservation,
}

enum Message {
    Pages(Pages),
    End(FileEnd),
}

/// A handle to the task that writes one file. Dropping it without [`Self::end`] abandons the file.
pub struct DataFile {
    queue: UnboundedSender<Message>,
    written: Arc<AtomicU64>,
}

impl DataFile {
    pub fn start(
        name: String,
        destination: Arc<dyn Destination>,
        version: ConcreteFileVersion,
        status: Arc<Status>,
    ) -> (Self, Task<WrittenFile>) {
        let (queue, messages) = unbounded_channel();
        let written = Arc::new(AtomicU64::new(0));
        let file = Self { queue, written: written.clone() };
        let task = runtime::spawn(async move {
            let mut messages = messages;
            let result = write(name, destination, version, &mut messages, &written, &status).await;
            // `messages` is dropped only after the failure is recorded, because releasing the
            // queued pages wakes the writer.
            result.inspect_err(|error| drop(status.failure.set(error.clone())))
        });
        (file, task)
    }

    /// The bytes written so far.
    pub fn written(&self) -> u64 {
        self.written.load(Relaxed)
    }

    /// Queues pages for writing. They are written in the order of these calls, whichever is encoded
    /// first.
    pub fn send(&self, pages: Pages) {
        // The queue is closed only if the file has failed, and `Status` reports that.
        let _ = self.queue.send(Message::Pages(pages));
    }

    pub fn end(self, file_end: FileEnd) {
        let _ = self.queue.send(Message::End(file_end));
    }
}

async fn write(
    name: String,
    destination: Arc<dyn Destination>,
    version: ConcreteFileVersion,
    messages: &mut UnboundedReceiver<Message>,
    written: &AtomicU64,
    status: &Status,
) -> Result<WrittenFile> {
    let mut container = Container::new(destination.create(&name)?);
    let mut entries: HashMap<(usize, usize), Vec<PageEntry>> = HashMap::new();
    let mut statistics: HashMap<usize, Vec<_>> = HashMap::new();
    let report = |size: u64| status.add_bytes(size - written.swap(size, Relaxed));

    let file_end = loop {
        let message = messages.recv().await;
        if let Some(failure) = status.failure.get() {
            return Err(failure.clone());
        }
        match message.ok_or_else(Error::closed)? {
            Message::End(file_end) => break file_end,
            Message::Pages(Pages { leaf, task, reservation: _reservation }) => {
                let Encoded { pages, statistics: page_statistics } = task.await?;
                statistics.entry(leaf).or_default().push(page_statistics);
                for (column, page) in pages {
                    let entry = container.write_page(page).await?;
                    entries.entry((leaf, column)).or_default().push(entry);
                }
                report(container.size());
            }
        }
    };

    let mut columns = Vec::new();
    for (leaf, leaf_schema) in &file_end.leaves {
        let first = columns.len();
        for column in 0..versions::physical_column_count(version, &leaf_schema.stored) {
            columns.push(entries.remove(&(*leaf, column)).unwrap_or_default());
        }
        if let Some(statistics) = statistics.remove(leaf).and_then(|all| all.into_iter().collect())
        {
            container.page_metadata.statistics.insert(columns.len() as u32 - 1, statistics);
        }
        if version == ConcreteFileVersion::V2_0 {
            merge_struct_pages(&leaf_schema.stored, &mut columns[first..].iter_mut());
        }
    }
    let bytes = container.finish(&file_end.schema.stored, file_end.rows, columns, version).await?;
    report(bytes);
    Ok(WrittenFile {
        name,
        rows: file_end.rows,
        bytes,
        schema: file_end.schema_number,
        blobs: Vec::new(),
    })
}

/// Merges the pages of each struct's own column, which in 2.0 must be one empty page for all rows.
fn merge_struct_pages(field: &lance::Field, columns: &mut std::slice::IterMut<Vec<PageEntry>>) {
    let Some(pages) = columns.next() else { return };
    if field.logical_type.is_struct() && !field.is_packed_struct() && !pages.is_empty() {
        pages[0].length = pages.iter().map(|page| page.length).sum();
        pages.truncate(1);
    }
    if !is_stored_whole(field) {
        field.children.iter().for_each(|child| merge_struct_pages(child, columns));
    }
}
