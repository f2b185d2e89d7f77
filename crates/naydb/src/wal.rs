//! The write-ahead log: every batch, in order, until its memtables are flushed.
//!
//! ```text
//! record  = header payload
//! header  = checksum:u32 payload_checksum:u32 payload_len:u32 synced_len:u64
//! payload = nothing (a marker) | seq:varint write*
//! write   = (keyspace << 1 | has_value):varint key:sized [value:sized]
//! ```
//!
//! Unsynced blocks reach the disk in any order, so a good record after a bad one does not prove
//! damage. Each record therefore says how much of the log was synced when it was written, and a
//! marker follows each sync. A bad record below any such length, or below the one in the
//! manifest, is damage; any other is the torn end of the log.

mod reader;
mod writer;

pub(crate) use self::reader::LogReader;
pub(crate) use self::writer::Log;
use crate::base::key::KeyspaceId;

const HEADER_BYTES: usize = 20;

/// One put or delete, as the log holds it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct LoggedWrite<'a> {
    pub keyspace: KeyspaceId,
    pub key: &'a [u8],
    pub value: Option<&'a [u8]>,
}

/// A live log, as the manifest lists it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct LogMeta {
    pub number: u64,
    /// At least this much is durable.
    pub synced_len: u64,
}
