//! The write-ahead log: every batch, in order, until its memtables are flushed.
//!
//! ```text
//! record  = header payload
//! header  = checksum:u32 place:u8 payload_checksum:u32 payload_len:varint unsynced:varint
//! payload = nothing (a marker) | seq:varint write*
//! write   = (keyspace << 4 | kind):varint key:sized [value:sized]
//! ```
//!
//! Both checksums are salted with the header's offset. A tombstone has no value.
//!
//! Unsynced blocks reach the disk in any order, so a good record after a bad one does not prove
//! damage. Each record therefore says how many bytes before it were `unsynced` when it was
//! written, and a marker follows each sync. A bad record within what any later one, or the
//! manifest, knows to be synced is damage; any other is the torn end of the log. `place` is the low
//! byte of the salt, which lets the search for later records pass over most offsets without
//! computing a checksum, whatever the values hold.
//!
//! A log that takes many writes between syncs is mapped ahead, so that a write is only a copy. One
//! that takes few is allocated ahead, so that a sync need not record a new length. Zeroes may then
//! follow its last record, and fail their checksum as any torn end does.
//!
//! A new log is started without syncing the old one, so a power loss can cut the old and spare the
//! new. Sequence numbers have no gaps, which shows that, and recovery stops at the first gap.
//!
//! In format 1, a header is `checksum:u32 payload_checksum:u32 payload_len:u32 synced_len:u64`, a
//! write starts with `keyspace << 1 | has_value`, and sequence numbers may have gaps.

mod reader;
mod writer;

pub(crate) use self::reader::{LogReader, LoggedBatch, Writes};
pub(crate) use self::writer::Log;
use crate::base::encoding::{Encode, Format, Salt};
use crate::base::entry::{KeyspaceId, Kind};

/// The most that a header and a sequence number take.
pub(crate) const MAX_RECORD_OVERHEAD_BYTES: usize = 32;
/// The most that the log adds to a write's key and value.
pub(crate) const MAX_WRITE_OVERHEAD_BYTES: usize = 16;

#[inline]
pub(crate) fn encode_header(header: &mut Vec<u8>, salt: Salt, payload: &[u8], unsynced: u64) {
    header.clear();
    header.extend([0, 0, 0, 0, salt.low_byte()]);
    header.extend(salt.checksum(payload).to_le_bytes());
    header.varints([payload.len() as u64, unsynced]);
    salt.write_checksum(header);
}

/// One write, as the log holds it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct LoggedWrite<'a> {
    pub keyspace: KeyspaceId,
    pub key: &'a [u8],
    pub kind: Kind,
    pub value: &'a [u8],
}

impl LoggedWrite<'_> {
    #[inline]
    pub fn encode(&self, out: &mut Vec<u8>) {
        out.varint(self.kind.pack(self.keyspace));
        out.sized(self.key);
        if self.kind != Kind::Tombstone {
            out.sized(self.value);
        }
    }
}

/// A live log, as the manifest lists it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct LogMeta {
    pub number: u64,
    pub format: Format,
    /// At least this much is durable.
    pub synced_len: u64,
    /// The log ends at `synced_len`. Whatever follows is a torn end that recovery has dropped.
    pub is_final: bool,
}

impl LogMeta {
    pub fn empty(number: u64) -> Self {
        Self {
            number,
            format: Format::CURRENT,
            synced_len: 0,
            is_final: false,
        }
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
