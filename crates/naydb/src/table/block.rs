//! A data block: records, and a header that lists them in key order and leads straight to one.
//!
//! ```text
//! block  = header record*
//! header = checksum:u32 count:u16 first_key_len:u32 tag:u8*count start:u16*count first_key
//! record = checksum:u32 shared:varint suffix_len:varint value_len:varint seq_and_kind:varint
//!          suffix value
//! ```
//!
//! A tag is the low byte of the key's hash. A key is the first `shared` bytes of the block's
//! first key, then its suffix, so any record decodes without its neighbours. A sequence number of 0
//! stands for the table's base, which nearly all records have.
//!
//! The records themselves lie in the order of their tags. So a lookup knows roughly where its
//! record is from the hash alone, and fetches it along with the header instead of after it. No
//! answer may rest on that order. Tags and starts are in key order, and a `start` counts from the end
//! of the header.
//!
//! A lookup verifies the header and each record whose tag matches, and nothing else: that is all
//! that its answer rests on, even when the answer is "absent".
//!
//! In format 1, a record is `checksum:u32 shared suffix_len value_size seq suffix value`, where
//! `value_size` is 0 for a tombstone and otherwise one more than the length.

mod builder;
pub(crate) mod frame;
#[cfg(feature = "zstd")]
mod packed;

use std::ops::{Deref, Range};

pub(crate) use self::builder::BlockBuilder;
use crate::base::encoding::{Decoder, Format, Salt};
use crate::base::entry::{Found, InternalKey, Kind, Query, SeqNo};
use crate::base::error::{Decoded, Malformed, ensure};
use crate::structures::prefetch;

/// The header up to its tags.
const FIXED_BYTES: usize = 10;
/// A tag and a start.
const SLOT_BYTES: usize = 3;
/// Enough for the header of a block of 100-byte values.
pub(crate) const TYPICAL_HEADER_BYTES: usize = 176;

#[inline]
pub(crate) fn tag_of(hash: u64) -> u8 {
    hash as u8
}

/// The count of records and the length of the first key, unverified.
#[inline(always)]
fn decode_fixed(fields: &mut Decoder<'_>) -> Decoded<(usize, usize)> {
    let _checksum = fields.u32()?;
    Ok((fields.u16()?.into(), fields.u32()? as usize))
}

/// Starts loading the header of a block of about one page, and the stretch where the record with
/// `hash` most likely lies.
#[inline]
pub(crate) fn prefetch_lookup(block: *const u8, hash: u64) {
    /// Makes a hit 15% faster. Half as much again gains nothing more.
    const STRETCH_BYTES: usize = 1024;
    const RECORDS_BYTES: usize = 4096 - TYPICAL_HEADER_BYTES;
    let middle = usize::from(tag_of(hash)) * RECORDS_BYTES / 256;
    let start = TYPICAL_HEADER_BYTES
        + middle
            .saturating_sub(STRETCH_BYTES / 2)
            .min(RECORDS_BYTES - STRETCH_BYTES);
    prefetch::lines(block, TYPICAL_HEADER_BYTES);
    prefetch::lines(block.wrapping_add(start), STRETCH_BYTES);
}

/// Starts loading the record that a lookup of `hash` will read first. This is only a hint, so the
/// header is not verified.
#[inline]
pub(crate) fn prefetch_record(block: &[u8], hash: u64) -> Decoded<()> {
    let mut fields = Decoder(block);
    let (count, first_key_len) = decode_fixed(&mut fields)?;
    let (tags, starts) = (fields.bytes(count)?, fields.bytes(2 * count)?.as_chunks().0);
    if let Some(index) = memchr::memchr(tag_of(hash), tags) {
        let records = fields.0.as_ptr().wrapping_add(first_key_len);
        prefetch::lines(
            records.wrapping_add(u16::from_le_bytes(starts[index]).into()),
            128,
        );
    }
    Ok(())
}

/// What must be known of a block's table and place to read or write the block.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Context {
    pub salt: Salt,
    pub format: Format,
    pub base_seq: SeqNo,
}

/// A block whose header has been verified.
pub(crate) struct Block<B> {
    bytes: B,
    context: Context,
    count: usize,
    header_len: usize,
}

pub(crate) struct Record<'a> {
    /// The key is `head`, then `suffix`.
    pub head: &'a [u8],
    pub suffix: &'a [u8],
    pub seq: SeqNo,
    pub kind: Kind,
    /// Where the value lies in the block.
    pub value: Range<usize>,
    /// Where the whole record lies.
    pub span: Range<usize>,
}

impl Record<'_> {
    /// Puts the key together in `buffer`.
    #[inline]
    pub fn key_in<'b>(&self, buffer: &'b mut Vec<u8>) -> InternalKey<'b> {
        buffer.clear();
        buffer.extend_from_slice(self.head);
        buffer.extend_from_slice(self.suffix);
        InternalKey {
            key: buffer,
            seq: self.seq,
            kind: self.kind,
        }
    }

    #[inline]
    fn has_key(&self, key: &[u8]) -> bool {
        key.split_at_checked(self.head.len())
            .is_some_and(|(head, suffix)| suffix == self.suffix && head == self.head)
    }

    fn is_before(&self, key: &[u8]) -> bool {
        (self.head, self.suffix) < key.split_at(self.head.len().min(key.len()))
    }
}

impl<B: Deref<Target = [u8]>> Block<B> {
    #[inline]
    pub fn new(bytes: B, context: Context) -> Decoded<Self> {
        let (count, first_key_len) = decode_fixed(&mut Decoder(&bytes))?;
        let header_len = (FIXED_BYTES + SLOT_BYTES * count).saturating_add(first_key_len);
        context.salt.verify(
            bytes.get(..header_len).unwrap_or_default(),
            "a block's header fails its checksum",
        )?;
        ensure(count > 0, "a block is empty")?;
        Ok(Self {
            bytes,
            context,
            count,
            header_len,
        })
    }

    #[inline]
    pub fn count(&self) -> usize {
        self.count
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    #[inline]
    pub fn tags(&self) -> &[u8] {
        &self.bytes[FIXED_BYTES..][..self.count]
    }

    /// The newest version of the key that the query may see.
    #[inline]
    pub fn find(&self, query: &Query<'_>) -> Decoded<Found<'_>> {
        let mut found = Found::Nothing;
        for index in memchr::memchr_iter(tag_of(query.hash), self.tags()) {
            let record = self.verified_record(index)?;
            if record.has_key(query.key) {
                if record.seq <= query.seq {
                    let (seq, kind, value) = (record.seq, record.kind, &self.bytes[record.value]);
                    return Ok(Found::Entry { seq, kind, value });
                }
                found = Found::TooNew;
            }
        }
        Ok(found)
    }

    /// How many records sort before `key`. The frame must have been verified.
    pub fn count_before(&self, key: &[u8]) -> Decoded<usize> {
        let mut unknown = 0..self.count;
        while !unknown.is_empty() {
            let middle = unknown.start.midpoint(unknown.end);
            if self.record(middle)?.is_before(key) {
                unknown.start = middle + 1;
            } else {
                unknown.end = middle;
            }
        }
        Ok(unknown.start)
    }

    #[inline]
    pub fn verified_record(&self, index: usize) -> Decoded<Record<'_>> {
        let record = self.record(index)?;
        self.context.salt.verify(
            &self.bytes[record.span.clone()],
            "a record fails its checksum",
        )?;
        Ok(record)
    }

    /// Decodes a record without its own checksum, for callers that verified the frame's.
    #[inline(always)]
    pub fn record(&self, index: usize) -> Decoded<Record<'_>> {
        let start = self.start(index);
        let mut fields = Decoder(self.bytes.get(start..).unwrap_or_default());
        let (_checksum, shared, suffix_len) = (fields.u32()?, fields.size()?, fields.size()?);
        let (value_len, (seq, kind)) = match (self.context.format, fields.size()?) {
            (Format::V2 | Format::V3, len) => (len, Kind::unpack(fields.varint()?)?),
            // Format 1 has no kinds. It stores one more than the length, and 0 for a tombstone.
            (Format::V1, 0) => (0, (fields.varint()?, Kind::Tombstone)),
            (Format::V1, size) => (size - 1, (fields.varint()?, Kind::Value)),
        };
        let suffix = fields.bytes(suffix_len)?;
        fields.bytes(value_len)?;
        let end = self.bytes.len() - fields.0.len();
        let first_key = &self.bytes[FIXED_BYTES + SLOT_BYTES * self.count..self.header_len];
        Ok(Record {
            head: first_key
                .get(..shared)
                .ok_or(Malformed("a key shares more than there is"))?,
            suffix,
            seq: if seq == 0 { self.context.base_seq } else { seq },
            kind,
            value: end - value_len..end,
            span: start..end,
        })
    }

    #[inline]
    fn start(&self, index: usize) -> usize {
        let starts = self.bytes[FIXED_BYTES + self.count..][..2 * self.count]
            .as_chunks()
            .0;
        self.header_len + usize::from(u16::from_le_bytes(starts[index]))
    }
}
