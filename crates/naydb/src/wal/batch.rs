//! Writes that are to be applied together, packed as the log holds them.
//!
//! Every write reaches the store in one of these, whether it is a single put, or part of a user's
//! batch or transaction.

use std::collections::TryReserveError;

use super::MAX_RECORD_OVERHEAD_BYTES;
use crate::base::encoding::{Decoder, Encode, Format, below};
use crate::base::entry::{Entry, KeyspaceId, Kind, SeqNo};
use crate::base::error::{Decoded, ensure};
use crate::base::limits::MAX_AMOUNT;
use crate::base::write::Write;

/// The most that the log adds to a write's key and value.
pub(crate) const MAX_WRITE_OVERHEAD_BYTES: usize = 16;

/// A batch that is used again gives back any memory beyond this.
const KEPT_BYTES: usize = 1 << 20;
/// Room for a few small writes, so that most batches allocate once.
const FIRST_BYTES: usize = 512;

#[derive(Default)]
pub(crate) struct WriteBatch {
    /// Room for the record's header and sequence number, then the writes. So the log needs no copy.
    record: Vec<u8>,
}

impl WriteBatch {
    #[inline]
    pub fn push(&mut self, keyspace: KeyspaceId, write: Write<'_>) -> Result<(), TryReserveError> {
        let record = &mut self.record;
        let bytes = write.key.len() + write.stored_len() + MAX_WRITE_OVERHEAD_BYTES;
        if record.is_empty() {
            record.try_reserve(FIRST_BYTES.max(MAX_RECORD_OVERHEAD_BYTES + bytes))?;
            record.extend([0; MAX_RECORD_OVERHEAD_BYTES]);
        }
        record.try_reserve(bytes)?;
        record.varint(write.kind.pack(keyspace));
        record.sized(write.key);
        if write.kind != Kind::Tombstone {
            record.varint(write.stored_len() as u64);
            write.store_in(record);
        }
        Ok(())
    }

    #[inline]
    pub fn clear(&mut self) {
        self.record.clear();
        self.record.shrink_to(KEPT_BYTES);
    }

    /// The writes, numbered from `first_seq`.
    #[inline]
    pub fn writes(&self, first_seq: SeqNo) -> Writes<'_> {
        self.writes_after(0, first_seq)
    }

    /// The same for those that were pushed after its [`len`](Self::len) was `len`.
    #[inline]
    pub fn writes_after(&self, len: usize, first_seq: SeqNo) -> Writes<'_> {
        let bytes = self.record.get(MAX_RECORD_OVERHEAD_BYTES + len..);
        Writes::new(bytes.unwrap_or_default(), Format::CURRENT, first_seq)
    }

    /// The size of the packed writes.
    pub fn len(&self) -> usize {
        self.record.len().saturating_sub(MAX_RECORD_OVERHEAD_BYTES)
    }

    pub(super) fn record_mut(&mut self) -> &mut [u8] {
        &mut self.record
    }
}

/// Unpacks the writes of a batch, each as the entry that it makes in its keyspace.
#[derive(Clone)]
pub(crate) struct Writes<'a> {
    fields: Decoder<'a>,
    format: Format,
    next_seq: SeqNo,
}

impl<'a> Writes<'a> {
    #[inline]
    pub(super) fn new(bytes: &'a [u8], format: Format, first_seq: SeqNo) -> Self {
        Self {
            fields: Decoder(bytes),
            format,
            next_seq: first_seq,
        }
    }

    /// Checks writes that were read from a file, and returns the sequence number of the last.
    pub(super) fn check(mut self) -> Decoded<SeqNo> {
        let mut last_seq = self.next_seq;
        while !self.fields.0.is_empty() {
            let (_, entry) = self.decode()?;
            let is_possible = entry.kind.allows(entry.key, entry.value);
            ensure(is_possible, "a logged write has an impossible size")?;
            last_seq = entry.seq;
        }
        Ok(last_seq)
    }

    #[inline(always)]
    fn decode(&mut self) -> Decoded<(KeyspaceId, Entry<'a>)> {
        let packed = self.fields.varint()?;
        let (keyspace, kind) = match self.format {
            Format::V1 if packed % 2 == 0 => (packed / 2, Kind::Tombstone),
            Format::V1 => (packed / 2, Kind::Value),
            Format::V2 | Format::V3 => Kind::unpack(packed)?,
        };
        let entry = Entry {
            key: self.fields.sized()?,
            seq: self.next_seq,
            kind,
            value: match kind {
                Kind::Tombstone => &[],
                _ => self.fields.sized()?,
            },
        };
        self.next_seq += u64::from(self.format == Format::V3);
        Ok((below(keyspace, MAX_AMOUNT)?, entry))
    }
}

impl<'a> Iterator for Writes<'a> {
    type Item = (KeyspaceId, Entry<'a>);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        self.decode().ok()
    }
}
