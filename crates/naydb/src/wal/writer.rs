//! Appends to a log and syncs it, sharing one sync among the threads that wait for it.

use std::sync::OnceLock;
use std::time::{Duration, Instant};

use parking_lot::{FairMutex, Mutex};

use super::{LogMeta, MAX_RECORD_OVERHEAD_BYTES, WriteBatch, encode_header, preface};
use crate::base::encoding::{Encode, Format, Salt, random_id};
use crate::base::entry::SeqNo;
use crate::base::error::{Error, Result};
use crate::base::options::{Options, ReadMode};
use crate::fs::{Directory, FileName, OutFile};

/// The log is mapped ahead once this much has been appended with no sync, or this part of a write
/// buffer. So a store that syncs often, or writes little, maps nothing.
const MAP_FROM_BYTES: u64 = 256 << 10;
const BUFFER_PART: u64 = 16;
/// Mapping this much holds up one write for about half a millisecond.
const MAX_MAPPED_BYTES: u64 = 1 << 20;
/// Beside copying a larger record, a system call costs nothing.
const MAX_MAPPED_RECORD_BYTES: u64 = 16 << 10;

/// A sync of more bytes than this starts a new block, which the file system must record whether or
/// not it was allocated ahead.
const BLOCK_BYTES: u64 = 4 << 10;
/// A follower reads these zeroes at each refresh.
const MAX_ALLOCATED_BYTES: u64 = 64 << 10;

/// Noting the synced length in the preface costs the next sync one more block. So the note is renewed only
/// when that length has grown by this part, or this much time has passed.
const NOTE_GROWTH_PART: u64 = 4;
const NOTE_PERIOD: Duration = Duration::from_secs(1);

pub(crate) struct Log {
    /// As it was when the log was created.
    pub meta: LogMeta,
    file: OutFile,
    /// How much must be unsynced for the log to be mapped ahead.
    map_from: u64,
    /// How long the log must be for a sync to allocate ahead.
    allocate_from: u64,
    tail: Mutex<Tail>,
    /// Held for the whole of a sync, while appends go on. It is fair, so that the threads whose
    /// writes a sync covered leave before the thread that made it can start another.
    last_note: FairMutex<Note>,
    /// Set if a sync failed, and so may have dropped the pages that it was to write, or if half a
    /// record could not be cut off again. Nothing more is tried after either.
    failure: OnceLock<Error>,
}

#[derive(Default)]
struct Tail {
    len: u64,
    /// Where the last batch ends; only markers follow.
    batches_end: u64,
    synced_len: u64,
    /// Where the part that was mapped ahead ends, or 0 if a sync has ended that.
    mapped_len: u64,
    /// Zeroes may follow the records up to here.
    allocated_len: u64,
    /// How much the disk can spare for such zeroes.
    spare_bytes: u64,
    /// The size of all copies that checkpoints have made of the log.
    copied_bytes: u64,
    scratch: Vec<u8>,
}

struct Note {
    synced_len: u64,
    written_at: Instant,
}

impl Log {
    /// Creates the file and syncs its preface. Its name is not durable until the directory is synced.
    pub fn create(dir: &Directory, number: u64, options: &Options) -> Result<Self> {
        let (name, meta) = (
            FileName::Log(number),
            LogMeta::new(number, random_id(), Format::CURRENT),
        );
        let file = dir.create(name)?;
        if let Err(error) = file
            .append(&preface::encode(meta))
            .and_then(|()| file.sync())
        {
            drop(file);
            dir.discard(name);
            return Err(error);
        }
        let buffer_part = options.memtable_bytes as u64 / BUFFER_PART;
        Ok(Self {
            meta,
            file,
            map_from: match options.read_mode {
                ReadMode::Mmap => MAP_FROM_BYTES.min(buffer_part),
                ReadMode::Pread => u64::MAX,
            },
            allocate_from: BLOCK_BYTES.min(buffer_part),
            tail: Mutex::new(Tail {
                len: meta.synced_len,
                synced_len: meta.synced_len,
                ..Tail::default()
            }),
            last_note: FairMutex::new(Note {
                synced_len: 0,
                written_at: Instant::now(),
            }),
            failure: OnceLock::new(),
        })
    }

    /// How much has been written, synced or not.
    pub fn written_len(&self) -> u64 {
        self.tail.lock().len
    }

    /// Counts one more copy of the log as it is now, and returns the size of all.
    pub fn count_copy(&self) -> u64 {
        let tail = &mut *self.tail.lock();
        tail.copied_bytes += tail.len;
        tail.copied_bytes
    }

    /// Why nobody knows what the file holds, if that is so.
    pub fn failure(&self) -> Option<&Error> {
        self.failure.get()
    }

    /// Hands a batch that is not empty to the operating system, after which it survives a killed
    /// process. Up to `spare_bytes` of the disk may be taken ahead of the records. An error leaves the
    /// log as it was, unless there is a [`failure`](Self::failure).
    #[inline]
    pub fn append(&self, batch: &mut WriteBatch, first_seq: SeqNo, spare_bytes: u64) -> Result<()> {
        let (tail, record) = (&mut *self.tail.lock(), batch.record_mut());
        tail.spare_bytes = spare_bytes;
        if tail.len + record.len() as u64 > tail.mapped_len {
            self.map_ahead(tail, record.len() as u64);
        }
        tail.scratch.clear();
        tail.scratch.varint(first_seq);
        let payload_start = put_before(record, MAX_RECORD_OVERHEAD_BYTES, &tail.scratch);
        self.write_record(tail, record, payload_start)?;
        tail.batches_end = tail.len;
        Ok(())
    }

    /// The next sync also writes the zeroes that are left, so those stay fewer than the records.
    fn map_ahead(&self, tail: &mut Tail, record_bytes: u64) {
        let unsynced = tail.len - tail.synced_len;
        let bytes = MAX_MAPPED_BYTES.min(unsynced);
        if unsynced >= self.map_from
            && record_bytes <= MAX_MAPPED_RECORD_BYTES.min(bytes)
            && bytes <= tail.spare_bytes
            && self.failure().is_none()
        {
            self.file.map_ahead(bytes);
            tail.mapped_len = tail.len + bytes;
            tail.allocated_len = tail.allocated_len.max(tail.mapped_len);
        }
    }

    /// The sync that follows records the new length, which spares the next ones a write to the device.
    fn allocate_ahead(&self, tail: &mut Tail) {
        let bytes = MAX_ALLOCATED_BYTES.min(tail.len);
        if tail.len >= self.allocate_from.max(tail.allocated_len)
            && tail.len - tail.synced_len < BLOCK_BYTES
            && bytes <= tail.spare_bytes
            && self.failure().is_none()
        {
            self.file.allocate_ahead(bytes);
            tail.allocated_len = tail.len + bytes;
        }
    }

    /// Makes every batch appended before the call durable.
    pub fn sync(&self) -> Result<()> {
        let needed = self.tail.lock().batches_end;
        let mut note = self.last_note.lock();
        // Whoever held the lock before may have covered our batch too.
        if self.tail.lock().synced_len >= needed {
            return Ok(());
        }
        self.allocate_ahead(&mut self.tail.lock());
        let synced_len = self.sync_written()?;

        // The marker and the note only help to tell damage from a torn end, so a full disk may do
        // without them.
        let marker = &mut [0; MAX_RECORD_OVERHEAD_BYTES];
        let _ = self.write_record(&mut self.tail.lock(), marker, MAX_RECORD_OVERHEAD_BYTES);
        if synced_len - note.synced_len >= note.synced_len / NOTE_GROWTH_PART
            || note.written_at.elapsed() >= NOTE_PERIOD
        {
            self.write_note(&mut note);
        }
        self.check_sound()
    }

    /// Notes the last sync, which may have come too soon after another to note itself.
    pub fn renew_note(&self) {
        let mut note = self.last_note.lock();
        if note.synced_len < self.tail.lock().synced_len && self.failure().is_none() {
            self.write_note(&mut note);
        }
    }

    fn write_note(&self, note: &mut Note) {
        let tail = self.tail.lock();
        (note.synced_len, note.written_at) = (tail.synced_len, Instant::now());
        let bytes = preface::encode(self.meta.ending_at(tail.synced_len));
        let _ = self.file.overwrite(0, &bytes);
    }

    /// Syncs the log to its very end. No marker follows: the manifest takes the length instead.
    pub fn finish(&self) -> Result<LogMeta> {
        let _syncing = self.last_note.lock();
        let synced_len = self.sync_written()?;
        if self.tail.lock().allocated_len > synced_len {
            // Zeroes that stay cost only their space.
            let _ = self.file.truncate(synced_len);
        }
        Ok(self.meta.ending_at(synced_len))
    }

    fn sync_written(&self) -> Result<u64> {
        let (len, synced_len) = {
            let tail = self.tail.lock();
            (tail.len, tail.synced_len)
        };
        self.check_sound()?;
        if len > synced_len {
            self.file.sync().inspect_err(|error| self.fail(error))?;
        }
        let mut tail = self.tail.lock();
        (tail.synced_len, tail.mapped_len) = (len, 0);
        Ok(len)
    }

    /// `record` has room for the header before `payload_start`.
    #[inline]
    fn write_record(&self, tail: &mut Tail, record: &mut [u8], payload_start: usize) -> Result<()> {
        self.check_sound()?;
        let (salt, unsynced) = (
            Salt::new(self.meta.id, tail.len),
            tail.len - tail.synced_len,
        );
        encode_header(&mut tail.scratch, salt, &record[payload_start..], unsynced);
        let start = put_before(record, payload_start, &tail.scratch);

        let written = self.file.append(&record[start..]);
        match &written {
            Ok(()) => tail.len += (record.len() - start) as u64,
            Err(error) if self.file.truncate(tail.len).is_err() => self.fail(error),
            Err(_) => {}
        }
        written
    }

    #[inline]
    fn check_sound(&self) -> Result<()> {
        self.failure().cloned().map_or(Ok(()), Err)
    }

    fn fail(&self, error: &Error) {
        self.failure.get_or_init(|| error.clone());
    }
}

/// Copies `bytes` into `record` so that they end at `end`, and returns where they start.
#[inline]
fn put_before(record: &mut [u8], end: usize, bytes: &[u8]) -> usize {
    let start = end - bytes.len();
    record[start..end].copy_from_slice(bytes);
    start
}
