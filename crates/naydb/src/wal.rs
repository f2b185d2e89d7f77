//! The write-ahead log: every batch, in order, until its memtables are flushed.
//!
//! ```text
//! log     = preface record*
//! record  = header payload
//! header  = checksum:u32 place:u8 payload_checksum:u32 payload_len:varint unsynced:varint
//! payload = nothing (a marker) | first_seq:varint write*
//! write   = (keyspace << 4 | kind):varint key:sized [value:sized]
//! ```
//!
//! The [`preface`] holds the log's random id. Both checksums of a record are salted with that id and
//! the header's offset, so a record of any other log fails them. The writes of a batch take
//! consecutive sequence numbers. A tombstone has no value.
//!
//! Unsynced blocks reach the disk in any order, so a good record after a bad one does not prove
//! damage. Each record therefore says how many bytes before it were `unsynced` when it was
//! written, and a marker follows each sync. A bad record is damage if a later record, the preface or
//! the manifest says that it was synced. Any other is the torn end of the log. `place` is the low
//! byte of the salt, which lets the search for later records pass over most offsets without
//! computing a checksum, whatever the values hold.
//!
//! A log that takes many writes between syncs is mapped in advance, so that a write is only a copy. A
//! log that is synced after small writes gets its blocks in advance, so that a sync need not also
//! record a new file length. Zeroes may then follow the last record, and count as a torn end.
//!
//! A new log is started without syncing the old one, so a power loss can cut the old and spare the
//! new. Sequence numbers have no gaps, which shows that, and recovery stops at the first gap.
//!
//! Logs of formats 1 and 2 have no preface, and their number stands for their id. All writes of a
//! batch share its one sequence number. In format 1, a header is `checksum:u32 payload_checksum:u32
//! payload_len:u32 synced_len:u64`, a write starts with `keyspace << 1 | has_value`, and sequence
//! numbers may have gaps.

mod batch;
pub(crate) mod preface;
mod reader;
mod writer;

pub(crate) use self::batch::{MAX_WRITE_OVERHEAD_BYTES, WriteBatch, Writes};
pub(crate) use self::reader::{LogReader, LoggedBatch};
pub(crate) use self::writer::Log;
use crate::base::encoding::{Encode, Format, Salt};

/// The most that a header and a sequence number take.
pub(crate) const MAX_RECORD_OVERHEAD_BYTES: usize = 32;

/// The largest write buffer and the largest batch together come to 3 GiB, so no log grows this long.
pub(crate) const MAX_LOG_BYTES: u64 = 4 << 30;

#[inline]
pub(crate) fn encode_header(header: &mut Vec<u8>, salt: Salt, payload: &[u8], unsynced: u64) {
    header.clear();
    header.extend([0, 0, 0, 0, salt.low_byte()]);
    header.extend(salt.checksum(payload).to_le_bytes());
    header.varints([payload.len() as u64, unsynced]);
    salt.write_checksum(header);
}

/// A live log, as the manifest lists it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct LogMeta {
    pub number: u64,
    /// It tells the log from any other of its number, such as one from before a restore.
    pub id: u64,
    pub format: Format,
    /// At least this much is durable.
    pub synced_len: u64,
    /// The log ends at `synced_len`, and its file never changes again. Whatever follows is a torn end
    /// that recovery has dropped.
    pub is_final: bool,
}

impl LogMeta {
    /// That of a log that has no records yet.
    pub fn new(number: u64, id: u64, format: Format) -> Self {
        Self {
            number,
            id,
            format,
            synced_len: preface::len_in(format),
            is_final: false,
        }
    }

    /// Where the first record starts.
    pub fn start(&self) -> u64 {
        preface::len_in(self.format)
    }

    /// The size of the records that are known to be durable.
    pub fn record_bytes(&self) -> u64 {
        self.synced_len - self.start()
    }

    /// The same log, durable up to `len` and ending there.
    pub fn ending_at(self, len: u64) -> Self {
        Self {
            synced_len: len,
            is_final: true,
            ..self
        }
    }
}
