//! Appends to a log and syncs it, sharing one sync among the threads that wait for it.

use std::process;
use std::sync::OnceLock;

use parking_lot::{FairMutex, Mutex};

use super::{LogMeta, LoggedWrite, MAX_RECORD_OVERHEAD_BYTES, encode_header};
use crate::base::encoding::{Encode, Salt};
use crate::base::entry::SeqNo;
use crate::base::error::{Error, Result};
use crate::base::options::{Options, ReadMode};
use crate::fs::{Directory, FileName, OutFile};

/// A buffer that one large batch grew is cut back to this.
const KEPT_BUFFER_BYTES: usize = 1 << 20;

/// The log is mapped ahead once this much has been appended with no sync, or this part of a write
/// buffer. So a store that syncs often, or writes little, maps nothing.
const MAP_FROM_BYTES: u64 = 256 << 10;
const BUFFER_PART: u64 = 16;
/// Mapping this much holds up one write for about half a millisecond.
const MAX_MAPPED_BYTES: u64 = 1 << 20;
/// Beside copying a larger record, a system call costs nothing.
const MAX_MAPPED_RECORD_BYTES: u64 = 16 << 10;

/// A longer sync starts a new block, which the file system must record whether or not it was
/// allocated ahead.
const BLOCK_BYTES: u64 = 4 << 10;
/// A follower reads these zeroes at each refresh.
const MAX_ALLOCATED_BYTES: u64 = 64 << 10;

pub(crate) struct Log {
    pub number: u64,
    file: OutFile,
    /// The process that created it.
    owner: u32,
    /// How much must be unsynced for it to be mapped ahead.
    map_from: u64,
    /// How long it must be for a sync to allocate ahead.
    allocate_from: u64,
    tail: Mutex<Tail>,
    /// Held for the whole of a sync, while appends go on. Fair, so that those whom a sync covered
    /// leave before the thread that made it can start another.
    syncing: FairMutex<()>,
    /// A sync failed, and may have dropped the pages that it was to write; or half a record could
    /// not be cut off again. Nothing more is tried after either.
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
    /// Room for a header, then the payload being written.
    record: Vec<u8>,
    header: Vec<u8>,
}

impl Log {
    /// Its name is not durable until the directory is synced.
    /// It is never mapped or allocated ahead without a store's `options`.
    pub fn create(dir: &Directory, number: u64, options: Option<&Options>) -> Result<Self> {
        let threshold = |options: Option<&Options>, most: u64| match options {
            Some(options) => most.min(options.memtable_bytes as u64 / BUFFER_PART),
            None => u64::MAX,
        };
        let mapping = options.filter(|it| it.read_mode == ReadMode::Mmap);
        Ok(Self {
            number,
            map_from: threshold(mapping, MAP_FROM_BYTES),
            allocate_from: threshold(options, BLOCK_BYTES),
            file: dir.create(FileName::Log(number))?,
            owner: process::id(),
            tail: Mutex::default(),
            syncing: FairMutex::new(()),
            failure: OnceLock::new(),
        })
    }

    /// How much has been written, synced or not.
    pub fn written_len(&self) -> u64 {
        self.tail.lock().len
    }

    /// Why nobody knows what the file holds, if that is so.
    pub fn failure(&self) -> Option<&Error> {
        self.failure.get()
    }

    /// Hands one batch of at most `bytes` to the operating system, after which it survives a
    /// killed process. An error leaves the log as it was, unless there is a
    /// [`failure`](Self::failure).
    pub fn append<'a>(
        &self,
        seq: SeqNo,
        writes: impl Iterator<Item = LoggedWrite<'a>>,
        bytes: usize,
    ) -> Result<()> {
        let mut tail = self.tail.lock();
        let reserved = tail
            .record
            .try_reserve(2 * MAX_RECORD_OVERHEAD_BYTES + bytes);
        reserved.map_err(|_| Error::out_of_memory(self.file.path()))?;
        if tail.len + bytes as u64 > tail.mapped_len {
            self.map_ahead(&mut tail, bytes as u64);
        }
        self.write_record(&mut tail, |payload| {
            payload.varint(seq);
            writes.for_each(|write| write.encode(payload));
        })?;
        tail.batches_end = tail.len;
        Ok(())
    }

    /// The next sync also writes the zeroes that are left, so those stay fewer than the records.
    fn map_ahead(&self, tail: &mut Tail, record_bytes: u64) {
        let unsynced = tail.len - tail.synced_len;
        let bytes = MAX_MAPPED_BYTES.min(unsynced);
        if unsynced >= self.map_from
            && record_bytes <= MAX_MAPPED_RECORD_BYTES.min(bytes)
            && self.failure().is_none()
        {
            self.file.map_ahead(bytes);
            tail.mapped_len = tail.len + bytes;
            tail.allocated_len = tail.allocated_len.max(tail.mapped_len);
        }
    }

    /// This sync records the new length, which spares the next ones a write to the device.
    fn allocate_ahead(&self, tail: &mut Tail) {
        if tail.len >= self.allocate_from.max(tail.allocated_len)
            && tail.len - tail.synced_len < BLOCK_BYTES
            && self.failure().is_none()
        {
            let bytes = MAX_ALLOCATED_BYTES.min(tail.len);
            self.file.allocate_ahead(bytes);
            tail.allocated_len = tail.len + bytes;
        }
    }

    /// Makes every batch appended before the call durable.
    pub fn sync(&self) -> Result<()> {
        let needed = self.tail.lock().batches_end;
        let _syncing = self.syncing.lock();
        // Whoever held the lock before may have covered our batch too.
        if self.tail.lock().synced_len >= needed {
            return Ok(());
        }
        // A forked child does not know where its parent has got to, so it adds nothing.
        let is_owner = self.owner == process::id();
        if is_owner {
            self.allocate_ahead(&mut self.tail.lock());
        }
        self.sync_written()?;
        // A marker only helps to tell damage from a torn end, so a full disk may do without it.
        if is_owner {
            let _ = self.write_record(&mut self.tail.lock(), |_marker| ());
        }
        self.check_sound()
    }

    /// Syncs the log to its very end. No marker follows: the manifest takes the length instead.
    pub fn finish(&self) -> Result<LogMeta> {
        let _syncing = self.syncing.lock();
        let synced_len = self.sync_written()?;
        if self.tail.lock().allocated_len > synced_len {
            // Zeroes that stay cost only their space.
            let _ = self.file.truncate(synced_len);
        }
        Ok(LogMeta {
            synced_len,
            ..LogMeta::empty(self.number)
        })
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

    fn write_record(&self, tail: &mut Tail, fill: impl FnOnce(&mut Vec<u8>)) -> Result<()> {
        self.check_sound()?;
        let Tail { record, header, .. } = tail;
        let salt = Salt::new(self.number, tail.len);
        record.resize(MAX_RECORD_OVERHEAD_BYTES, 0);
        fill(record);

        let (room, payload) = record.split_at_mut(MAX_RECORD_OVERHEAD_BYTES);
        encode_header(header, salt, payload, tail.len - tail.synced_len);
        let start = room.len() - header.len();
        room[start..].copy_from_slice(header);

        let written = self.file.append(&record[start..]);
        match &written {
            Ok(()) => tail.len += (record.len() - start) as u64,
            Err(error) if self.file.truncate(tail.len).is_err() => self.fail(error),
            Err(_) => {}
        }
        record.clear();
        record.shrink_to(KEPT_BUFFER_BYTES);
        written
    }

    fn check_sound(&self) -> Result<()> {
        self.failure().cloned().map_or(Ok(()), Err)
    }

    fn fail(&self, error: &Error) {
        self.failure.get_or_init(|| error.clone());
    }
}
