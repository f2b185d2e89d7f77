//! Reads a log back, and tells a torn end from damage.

use std::path::Path;

use super::{HEADER_BYTES, LogMeta, LoggedWrite};
use crate::base::encoding::{Decoder, Salt};
use crate::base::error::{Decoded, Malformed, Result, ensure};
use crate::base::key::SeqNo;
use crate::base::limits::{MAX_AMOUNT, MAX_COUNTER, check_entry};

/// The writes of one record.
#[derive(Debug)]
pub(crate) struct LoggedBatch<'a> {
    pub seq: SeqNo,
    pub writes: Vec<LoggedWrite<'a>>,
}

struct Header {
    payload_checksum: u32,
    payload_len: usize,
    synced_len: u64,
}

pub(crate) struct LogReader<'a> {
    path: &'a Path,
    meta: LogMeta,
    bytes: &'a [u8],
    offset: usize,
}

impl<'a> LogReader<'a> {
    pub fn new(path: &'a Path, meta: LogMeta, bytes: &'a [u8]) -> Self {
        Self {
            path,
            meta,
            bytes,
            offset: 0,
        }
    }

    /// Where the last good record ends.
    pub fn offset(&self) -> u64 {
        self.offset as u64
    }

    /// The next batch, or `None` at the end of the log, be it clean or torn.
    pub fn next_batch(&mut self) -> Result<Option<LoggedBatch<'a>>> {
        loop {
            let start = self.offset();
            let payload = match self.payload() {
                Ok(payload) => payload,
                Err(problem) if self.was_synced() => return Err(problem.at(self.path, start)),
                Err(_) => return Ok(None),
            };
            self.offset += HEADER_BYTES + payload.len();
            if !payload.is_empty() {
                return decode_batch(payload)
                    .map(Some)
                    .map_err(|problem| problem.at(self.path, start));
            }
        }
    }

    /// Moves to the first record after the damaged one at `offset`, and says whether there is one.
    pub fn skip_damage(&mut self, offset: u64) -> bool {
        let next =
            (offset as usize + 1..self.bytes.len()).find(|&next| self.header_at(next).is_ok());
        self.offset = next.unwrap_or(self.bytes.len());
        next.is_some()
    }

    fn header_at(&self, offset: usize) -> Decoded<Header> {
        let header = self
            .bytes
            .get(offset..offset + HEADER_BYTES)
            .ok_or(Malformed("the log was cut short"))?;
        let salt = Salt::new(self.meta.number, offset as u64);
        let mut fields = Decoder(salt.unseal(header, "a log record's header fails its checksum")?);
        Ok(Header {
            payload_checksum: fields.u32()?,
            payload_len: fields.u32()? as usize,
            synced_len: fields.u64()?,
        })
    }

    fn payload(&self) -> Decoded<&'a [u8]> {
        let header = self.header_at(self.offset)?;
        let rest = &self.bytes[self.offset + HEADER_BYTES..];
        let payload = rest
            .get(..header.payload_len)
            .ok_or(Malformed("the log was cut short"))?;
        let checksum = Salt::new(self.meta.number, self.offset()).checksum(payload);
        ensure(
            checksum == header.payload_checksum,
            "a log record fails its checksum",
        )?;
        Ok(payload)
    }

    /// Whether the manifest or any later record says that the bytes here had been synced.
    fn was_synced(&self) -> bool {
        // A record cannot vouch for bytes after its own start, which rules out chance matches.
        let vouches = |later: usize| {
            let covered = self.offset() + 1..=later as u64;
            self.header_at(later)
                .is_ok_and(|header| covered.contains(&header.synced_len))
        };
        self.offset() < self.meta.synced_len || (self.offset + 1..self.bytes.len()).any(vouches)
    }
}

fn decode_batch(payload: &[u8]) -> Decoded<LoggedBatch<'_>> {
    let mut fields = Decoder(payload);
    let mut batch = LoggedBatch {
        seq: fields.varint_below(MAX_COUNTER)?,
        writes: Vec::new(),
    };
    while !fields.0.is_empty() {
        let tag = fields.varint_below(MAX_AMOUNT << 1)?;
        let key = fields.sized()?;
        let value = (tag & 1 == 1).then(|| fields.sized()).transpose()?;
        ensure(
            check_entry(key, value).is_ok(),
            "a logged write is too large",
        )?;
        batch.writes.push(LoggedWrite {
            keyspace: tag >> 1,
            key,
            value,
        });
    }
    Ok(batch)
}
