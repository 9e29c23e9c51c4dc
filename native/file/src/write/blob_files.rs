//! Writes the blobs of a data file to the blob files beside it. All are of Lance's packed kind: they
//! lie one after another, each followed by its checksums.

use std::{collections::VecDeque, sync::Arc};

use arrow_buffer::Buffer;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use xxhash_rust::xxh3::Xxh3Default;

use super::{Settings, budget::MemoryReservation, data_file::Status, sink::Destination};
use crate::{
    Error, Result,
    blobs::{BLOCK_BYTES, Blob, CHECKSUM_BYTES, Descriptor, checksum_of},
    runtime::{self, Task},
};

/// The `kind` of a descriptor whose blob shares a file with others.
const PACKED: u8 = 1;

/// The size from which the next blob starts a new file.
const FULL_BYTES: u64 = 1 << 30;

/// The memory that a queued piece takes beside its bytes.
const PIECE_OVERHEAD: usize = 128;

/// The most pieces in one write.
const PIECES_PER_WRITE: usize = 256;

pub struct BlobFiles {
    settings: Settings,
    status: Arc<Status>,
    /// The number of the data file that takes the next rows.
    data_file: usize,
    /// The queue of the last of `files`, while it is open.
    open: Option<UnboundedSender<Message>>,
    /// The bytes so far of the blob that is being appended.
    blob_bytes: u64,
    /// Computed as the bytes arrive, while they are in the CPU's cache and the file is being written.
    checksums: Checksums,
    /// The descriptors for the references in the next batch.
    referenced: VecDeque<Descriptor>,
    /// Every file started so far.
    pub files: Vec<BlobFile>,
}

pub struct BlobFile {
    pub data_file: usize,
    pub name: String,
    pub bytes: u64,
    pub task: Task<()>,
    number: u32,
}

enum Message {
    Piece(Buffer, MemoryReservation),
    EndOfFile,
}

impl BlobFiles {
    pub fn new(settings: Settings, status: Arc<Status>) -> Self {
        let (checksums, referenced, files) = Default::default();
        Self {
            settings,
            status,
            data_file: 0,
            open: None,
            blob_bytes: 0,
            checksums,
            referenced,
            files,
        }
    }

    /// Says which data file will hold the descriptors of the next blobs.
    pub fn set_data_file(&mut self, number: usize) {
        if std::mem::replace(&mut self.data_file, number) != number {
            self.end_file();
        }
    }

    /// Adds bytes to the current blob.
    pub fn append(&mut self, bytes: Buffer) {
        if bytes.is_empty() {
            return;
        }
        self.blob_bytes += bytes.len() as u64;
        self.checksums.add(&bytes);
        self.send(bytes);
    }

    /// Ends the blob for the next reference, or takes an `external` one in its place.
    pub fn end_referenced(&mut self, external: Option<Descriptor>) {
        let descriptor = external.unwrap_or_else(|| self.end_blob());
        self.referenced.push_back(descriptor);
    }

    /// The descriptor for one value of a batch.
    pub fn store(&mut self, blob: Blob) -> Result<Descriptor> {
        let Blob::Bytes(bytes) = blob else {
            return self.referenced.pop_front().ok_or_else(|| Error::internal("a blob is missing"));
        };
        self.append(bytes);
        Ok(self.end_blob())
    }

    pub fn end_file(&mut self) {
        if let Some(queue) = self.open.take() {
            let _ = queue.send(Message::EndOfFile);
        }
    }

    /// Abandons the open file.
    pub fn abandon(&mut self) {
        self.open = None;
    }

    fn end_blob(&mut self) -> Descriptor {
        let size = std::mem::take(&mut self.blob_bytes);
        if size == 0 {
            return Descriptor::default();
        }
        let checksums = self.checksums.finish();
        self.send(checksums);
        let file = self.files.last_mut().expect("sending starts a file");
        let (position, blob_id) = (file.bytes, file.number);
        file.bytes += size + size.div_ceil(BLOCK_BYTES as u64) * CHECKSUM_BYTES as u64;
        if file.bytes >= FULL_BYTES {
            self.end_file();
        }
        Descriptor { kind: PACKED, position, size, blob_id, blob_uri: String::new() }
    }

    fn send(&mut self, bytes: Buffer) {
        if self.open.is_none() {
            self.start_file();
        }
        let reservation = self.settings.budget.in_flight.reserve(bytes.len() + PIECE_OVERHEAD);
        // The queue is closed only if the file has failed, and `Status` reports that.
        if let Some(queue) = &self.open {
            let _ = queue.send(Message::Piece(bytes, reservation));
        }
    }

    fn start_file(&mut self) {
        let data_file = self.data_file;
        let earlier = self.files.last().filter(|file| file.data_file == data_file);
        let number = earlier.map_or(1, |file| file.number + 1);
        let prefix = &self.settings.name_prefix;
        let name = format!("{prefix}{data_file}/{:032b}.blob", number.reverse_bits());
        let destination = self.settings.destination_of(data_file).clone();
        let ((queue, mut messages), status, own) =
            (unbounded_channel(), self.status.clone(), name.clone());
        let task = runtime::spawn(async move {
            let result = write(&own, destination, &mut messages, &status).await;
            // `messages` is dropped only after the failure is recorded, because releasing the
            // queued pieces wakes the writer.
            result.inspect_err(|error| drop(status.failure.set(error.clone())))
        });
        self.files.push(BlobFile { data_file, name, bytes: 0, task, number });
        self.open = Some(queue);
    }
}

async fn write(
    name: &str,
    destination: Arc<dyn Destination>,
    queue: &mut UnboundedReceiver<Message>,
    status: &Status,
) -> Result<()> {
    let mut sink = destination.create(name)?;
    loop {
        let (mut messages, mut buffers, mut reservations) = (Vec::new(), Vec::new(), Vec::new());
        if queue.recv_many(&mut messages, PIECES_PER_WRITE).await == 0 {
            return Err(Error::closed());
        } else if let Some(failure) = status.failure.get() {
            return Err(failure.clone());
        }
        let is_last = matches!(messages.last(), Some(Message::EndOfFile));
        for message in messages {
            if let Message::Piece(bytes, reservation) = message {
                buffers.push(bytes);
                reservations.push(reservation);
            }
        }
        status.add_bytes(buffers.iter().map(|buffer| buffer.len() as u64).sum());
        if !buffers.is_empty() {
            sink.write(buffers).await?;
        }
        if is_last {
            return sink.finish().await;
        }
    }
}

/// Computes the checksums of a blob that comes in pieces of any size.
#[derive(Default)]
struct Checksums {
    stored: Vec<u8>,
    block: Box<Xxh3Default>,
    block_bytes: usize,
}

impl Checksums {
    fn add(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let (part, rest) = bytes.split_at(bytes.len().min(BLOCK_BYTES - self.block_bytes));
            self.block.update(part);
            (self.block_bytes, bytes) = (self.block_bytes + part.len(), rest);
            if self.block_bytes == BLOCK_BYTES {
                self.end_block();
            }
        }
    }

    fn finish(&mut self) -> Buffer {
        if self.block_bytes > 0 {
            self.end_block();
        }
        std::mem::take(&mut self.stored).into()
    }

    fn end_block(&mut self) {
        self.stored.extend(checksum_of(self.block.digest()));
        self.block.reset();
        self.block_bytes = 0;
    }
}

#[cfg(test)]
mod tests {
    use lancewright_testing::{check, pick};

    use super::*;
    use crate::blobs::has_checksums;

    #[test]
    fn checksums_do_not_depend_on_the_pieces_and_show_a_flipped_bit() {
        let mut checksums = Checksums::default();
        check(40, |rng| {
            let length = pick(rng, &[1, BLOCK_BYTES - 1, BLOCK_BYTES, 3 * BLOCK_BYTES + 1]);
            let mut blob: Vec<_> = (0..length).map(|_| rng.u8(..)).collect();
            blob.chunks(rng.usize(1..100_000)).for_each(|piece| checksums.add(piece));
            let stored = checksums.finish();
            assert!(has_checksums(&blob, &stored) && stored[0] == 1);
            blob[rng.usize(..length)] ^= 1;
            assert!(!has_checksums(&blob, &stored));
        });
    }
}
