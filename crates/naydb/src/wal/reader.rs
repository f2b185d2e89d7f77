//! Reads a log back, and tells a torn end from damage.

use std::path::Path;

use super::{LogMeta, Writes, preface};
use crate::base::encoding::{Decoder, Format, Salt, below};
use crate::base::entry::SeqNo;
use crate::base::error::{Decoded, Malformed, Result, ensure};
use crate::base::limits::{MAX_AMOUNT, MAX_COUNTER};

const CUT_SHORT: Malformed = Malformed("the log was cut short");
const BAD_HEADER: &str = "a log record's header fails its checksum";

/// One record that holds a batch.
pub(crate) struct LoggedBatch<'a> {
    /// Where it starts in the log.
    pub offset: u64,
    /// Its header's checksum, which tells it from any other batch at that place.
    pub checksum: [u8; 4],
    pub first_seq: SeqNo,
    pub last_seq: SeqNo,
    pub writes: Writes<'a>,
    format: Format,
}

impl LoggedBatch<'_> {
    /// Whether it cannot follow the write numbered `seq`. A repair by an earlier release could give two
    /// batches one number.
    pub fn is_before(&self, seq: SeqNo) -> bool {
        self.first_seq < seq + u64::from(self.format == Format::V3)
    }

    /// Whether a change is missing between the one numbered `last_seq` and this batch. Format 1
    /// synced each log before it started the next, and does have gaps after a repair.
    pub fn leaves_gap_after(&self, last_seq: SeqNo) -> bool {
        self.format != Format::V1 && self.first_seq > last_seq + 1
    }
}

struct Header {
    payload_checksum: u32,
    payload_start: u64,
    payload_len: u64,
    synced_len: u64,
}

pub(crate) struct LogReader<'a> {
    path: &'a Path,
    meta: LogMeta,
    /// The log from `start` on.
    bytes: &'a [u8],
    start: u64,
    offset: u64,
    /// How many of `bytes` come before the zeroes that were allocated ahead.
    used: usize,
}

impl<'a> LogReader<'a> {
    /// `bytes` are the log from `start` on, which must be where a record starts. `meta` should have
    /// been through [`preface::check`].
    pub fn new(path: &'a Path, meta: LogMeta, start: u64, mut bytes: &'a [u8]) -> Self {
        if meta.is_final {
            let len = meta.synced_len.saturating_sub(start);
            bytes = &bytes[..len.min(bytes.len() as u64) as usize];
        }
        Self {
            path,
            meta,
            bytes,
            start,
            offset: start,
            used: bytes
                .iter()
                .rposition(|&byte| byte != 0)
                .map_or(0, |last| last + 1),
        }
    }

    /// Describes a log that no manifest lists, by the first header that is sound in any format.
    pub fn guess_meta(number: u64, bytes: &[u8]) -> LogMeta {
        let id = preface::unverified_id(bytes).unwrap_or_default();
        let metas = Format::ALL.map(|format| match format {
            Format::V1 | Format::V2 => LogMeta::new(number, number, format),
            Format::V3 => LogMeta::new(number, id, format),
        });
        let readers = metas.map(|meta| LogReader::new(Path::new(""), meta, 0, bytes));
        (0..bytes.len() as u64)
            .find_map(|at| readers.iter().find(|reader| reader.header_at(at).is_ok()))
            .map_or(LogMeta::new(number, id, Format::CURRENT), |reader| {
                reader.meta
            })
    }

    /// Where the last good record ends.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// Where the log ends, any torn part included.
    pub fn end(&self) -> u64 {
        self.start + self.bytes.len() as u64
    }

    /// How much has been written from `offset` on. Zeroes that were allocated ahead do not count.
    pub fn written_after(&self, offset: u64) -> u64 {
        match self.meta.format {
            Format::V1 => self.end() - offset,
            Format::V2 | Format::V3 => (self.start + self.used as u64).saturating_sub(offset),
        }
    }

    /// How much the manifest and the records so far have said to be durable.
    pub fn synced_len(&self) -> u64 {
        self.meta.synced_len
    }

    /// The next batch, or `None` at the end of the log, be it clean or torn.
    pub fn next_batch(&mut self) -> Result<Option<LoggedBatch<'a>>> {
        loop {
            let offset = self.offset;
            let (header, payload) = match self.record() {
                Ok(record) => record,
                Err(problem) if self.was_synced(offset) => {
                    return Err(problem.at(self.path, offset));
                }
                Err(_) => return Ok(None),
            };
            self.offset = header.payload_start + header.payload_len;
            self.meta.synced_len = self.meta.synced_len.max(header.synced_len);
            if !payload.is_empty() {
                return match self.decode_batch(offset, payload) {
                    Ok(batch) => Ok(Some(batch)),
                    Err(problem) => Err(problem.at(self.path, offset)),
                };
            }
        }
    }

    /// Moves to the first record after the damaged one at `offset`, and says whether there is one.
    pub fn skip_damage(&mut self, offset: u64) -> bool {
        let next = self.next_header(offset + 1);
        self.offset = next.as_ref().map_or(self.end(), |(offset, _)| *offset);
        next.is_some()
    }

    /// Whether the manifest or any record from `offset` on says that the byte there was synced.
    pub fn was_synced(&self, offset: u64) -> bool {
        if offset < self.meta.synced_len {
            return true;
        }
        let mut from = offset;
        while let Some((_, header)) = self.next_header(from) {
            if offset < header.synced_len {
                return true;
            }
            from = header.payload_start + header.payload_len;
        }
        false
    }

    fn next_header(&self, from: u64) -> Option<(u64, Header)> {
        let (id, has_place) = (self.meta.id, self.meta.format != Format::V1);
        let places = self.bytes.get((from - self.start) as usize + 4..)?;
        for (&place, offset) in places.iter().zip(from..self.start + self.used as u64) {
            if (!has_place || place == Salt::new(id, offset).low_byte())
                && let Ok(header) = self.header_at(offset)
            {
                return Some((offset, header));
            }
        }
        None
    }

    fn header_at(&self, offset: u64) -> Decoded<Header> {
        let salt = Salt::new(self.meta.id, offset);
        let rest = &self.bytes[(offset - self.start) as usize..];
        let mut fields = Decoder(rest.get(4..).ok_or(CUT_SHORT)?);
        let (payload_checksum, payload_len, synced_len) = match self.meta.format {
            Format::V1 => (fields.u32()?, fields.u32()?.into(), fields.u64()?),
            Format::V2 | Format::V3 => {
                ensure(fields.u8()? == salt.low_byte(), BAD_HEADER)?;
                let (checksum, len) = (fields.u32()?, fields.varint_below(MAX_AMOUNT)?);
                (checksum, len, offset.wrapping_sub(fields.varint()?))
            }
        };
        ensure(synced_len <= offset, BAD_HEADER)?;
        let header_len = rest.len() - fields.0.len();
        salt.verify(&rest[..header_len], BAD_HEADER)?;
        Ok(Header {
            payload_checksum,
            payload_start: offset + header_len as u64,
            payload_len,
            synced_len,
        })
    }

    fn record(&self) -> Decoded<(Header, &'a [u8])> {
        let header = self.header_at(self.offset)?;
        ensure(
            header.payload_start + header.payload_len <= self.end(),
            CUT_SHORT.0,
        )?;
        let rest = &self.bytes[(header.payload_start - self.start) as usize..];
        let payload = &rest[..header.payload_len as usize];
        ensure(
            Salt::new(self.meta.id, self.offset).checksum(payload) == header.payload_checksum,
            "a log record fails its checksum",
        )?;
        Ok((header, payload))
    }

    fn decode_batch(&self, offset: u64, payload: &'a [u8]) -> Decoded<LoggedBatch<'a>> {
        let mut fields = Decoder(payload);
        let (first_seq, format) = (fields.varint_below(MAX_COUNTER)?, self.meta.format);
        let writes = Writes::new(fields.0, format, first_seq);
        Ok(LoggedBatch {
            offset,
            checksum: Decoder(&self.bytes[(offset - self.start) as usize..]).array()?,
            first_seq,
            last_seq: below(writes.clone().check()?, MAX_COUNTER)?,
            writes,
            format,
        })
    }
}
