//! A data block: records, and a header that lists them in key order and leads straight to one.
//!
//! ```text
//! block  = header record*
//! header = checksum:u32 count:u16 first_key_len:u24 3:u8 tag:u8*count start:u16*count first_key
//! ```
//!
//! A tag is the low byte of the key's hash. A key is the first `shared` bytes of the block's first key,
//! then its suffix, so any [record] decodes without its neighbours.
//!
//! The records themselves lie in the order of their tags. So a lookup knows roughly where its
//! record is from the hash alone, and fetches it along with the header instead of after it. No
//! answer may rest on that order. Tags and starts are in key order, and a `start` counts from the end
//! of the header.
//!
//! A lookup verifies only what its answer rests on. A record that is marked as the newest version of
//! its key proves a hit by itself. Any other answer also rests on the header, and on each record whose
//! tag matches.
//!
//! In formats 1 and 2, the header has 0 in place of the 3.

mod builder;
pub(crate) mod frame;
#[cfg(feature = "zstd")]
mod packed;
pub(crate) mod record;

use std::iter;
use std::ops::Deref;

use wide::u8x16;

pub(crate) use self::builder::BlockBuilder;
use self::record::{Fields, Record};
use crate::base::encoding::{Decoder, Format, Salt};
use crate::base::entry::{Encoding, Found, Query, SeqNo};
use crate::base::error::{Decoded, Malformed, ensure};
use crate::structures::prefetch;

/// The header up to its tags.
const FIXED_BYTES: usize = 10;
/// A tag and a start.
const SLOT_BYTES: usize = 3;
/// Enough for the header of a block of 100-byte values.
pub(crate) const TYPICAL_HEADER_BYTES: usize = 176;
/// This many tags are compared at once. That is all of most blocks, so the CPU has no branch to predict.
const TAGS_AT_ONCE: usize = u64::BITS as usize;

/// A longer record seldom lies within the stretch that [`prefetch_lookup`] asks for.
const LONG_RECORD_BYTES: usize = 384;

const BAD_HEADER: Malformed = Malformed("a block's header fails its checksum");

#[inline]
pub(crate) fn tag_of(hash: u64) -> u8 {
    hash as u8
}

/// Starts loading the header of a block of about one page, and the stretch where the record with
/// `hash` most likely lies.
#[inline(always)]
pub(crate) fn prefetch_lookup(block: *const u8, hash: u64) {
    /// Asking for this much makes a hit 15% faster. A stretch half as long again gains nothing more.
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
pub(crate) fn prefetch_record(block: &[u8], context: Context, hash: u64) -> Option<()> {
    let block = Block::unverified(block, context).ok()?;
    let start = block.start(block.tagged(hash).next()?)?;
    prefetch::lines(block.bytes.as_ptr().wrapping_add(start), 128);
    Some(())
}

/// The stored value of `key` in the block that starts `bytes`, if a record of the short form proves it.
/// Otherwise [`Block::find`] must be asked, which also reports any damage.
#[inline(always)]
pub(crate) fn find_short<'a>(
    bytes: &'a [u8],
    context: Context,
    key: &[u8],
    hash: u64,
) -> Option<(Encoding, &'a [u8])> {
    let block = Block::unverified(bytes, context).ok();
    let block = block.filter(|it| it.context.format == Format::V3)?;
    // The checksum tells the key's record from others with its tag, since it covers the key's hash.
    for index in block.tagged(hash) {
        let record = Record::short(
            bytes,
            block.start(index)?,
            block.first_key(bytes),
            block.context,
        )?;
        // The lines of a long record would otherwise arrive one after the other.
        if record.bytes.len() > LONG_RECORD_BYTES {
            prefetch::lines(record.bytes.as_ptr(), record.bytes.len().min(4096));
        }
        if record.is_sound(hash, block.context) {
            return record
                .has_key(key)
                .then_some((record.encoding, record.value));
        }
    }
    None
}

/// What must be known of a block's table and place to read or write the block.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Context {
    pub salt: Salt,
    pub format: Format,
    pub base_seq: SeqNo,
}

pub(crate) struct Block<B> {
    bytes: B,
    context: Context,
    /// These are narrow, so that the compiler sees that no sum of them overflows.
    count: u16,
    header_len: u32,
}

impl<B: Deref<Target = [u8]>> Block<B> {
    #[inline]
    pub fn new(bytes: B, context: Context) -> Decoded<Self> {
        let block = Self::unverified(bytes, context)?;
        block.verify_header().map(|()| block)
    }

    #[inline]
    pub fn verify_header(&self) -> Decoded<()> {
        self.context
            .salt
            .verify(&self.bytes[..self.header_len as usize], BAD_HEADER.0)?;
        ensure(self.count() > 0, "a block is empty")
    }

    /// For a block whose frame has been verified, or a lookup that will verify its record.
    #[inline(always)]
    pub fn unverified(bytes: B, context: Context) -> Decoded<Self> {
        let mut fields = Decoder(bytes.first_chunk::<FIXED_BYTES>().ok_or(BAD_HEADER)?);
        let (_checksum, count, both) = (fields.u32()?, fields.u16()?, fields.u32()?);
        let header_len = FIXED_BYTES + SLOT_BYTES * usize::from(count) + both as usize % (1 << 24);
        // The header overrides the table's format, since unpacking an old zstd block makes a new block.
        let format = match (both >> 24, context.format) {
            (3, _) => Format::V3,
            (0, Format::V1) => Format::V1,
            (0, _) => Format::V2,
            _ => return Err(BAD_HEADER),
        };
        ensure(header_len <= bytes.len(), BAD_HEADER.0)?;
        Ok(Self {
            bytes,
            context: Context { format, ..context },
            count,
            header_len: header_len as u32,
        })
    }

    #[inline(always)]
    pub fn count(&self) -> usize {
        self.count.into()
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    #[inline]
    pub fn tags(&self) -> &[u8] {
        &self.bytes[FIXED_BYTES..][..self.count()]
    }

    /// How many records sort before `key`. The frame must have been verified.
    pub fn count_before(&self, key: &[u8]) -> Decoded<usize> {
        let mut unknown = 0..self.count();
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

    /// Puts the record's key in `key`.
    pub fn verified_record(&self, index: usize, key: &mut Vec<u8>) -> Decoded<Record<'_>> {
        let record = self.record(index)?;
        let hash = ohbf::hash(record.key_in(key).key);
        record.verify(hash, self.context).map(|()| record)
    }

    /// Decodes a record without its own checksum, for callers that verified the frame's.
    #[inline(always)]
    pub fn record(&self, index: usize) -> Decoded<Record<'_>> {
        let start = self.start(index).ok_or(BAD_HEADER)?;
        Record::decode(
            &self.bytes,
            start,
            self.first_key(&self.bytes),
            self.context,
        )
    }

    /// The fields of a record and where its value starts, if it has the short form.
    #[inline(always)]
    pub fn short_fields(&self, index: usize) -> Option<(Fields, usize)> {
        Fields::short(&self.bytes, self.start(index)?, self.context)
    }

    /// `bytes` are its own. They are passed in so that the key can outlive the borrow of the block.
    #[inline(always)]
    fn first_key<'a>(&self, bytes: &'a [u8]) -> &'a [u8] {
        &bytes[FIXED_BYTES + SLOT_BYTES * self.count()..self.header_len as usize]
    }

    #[inline(always)]
    fn start(&self, index: usize) -> Option<usize> {
        let at = FIXED_BYTES + self.count() + 2 * usize::from(index as u16);
        let start = self.bytes.get(at..at + 2)?.first_chunk()?;
        Some(self.header_len as usize + usize::from(u16::from_le_bytes(*start)))
    }

    /// The records whose tag is that of `hash`, in key order.
    #[inline(always)]
    fn tagged(&self, hash: u64) -> impl Iterator<Item = usize> {
        let tag = tag_of(hash);
        let (mut first, mut matches) = (0, equal_bytes(&self.bytes[FIXED_BYTES..], tag));
        iter::from_fn(
            #[inline(always)]
            move || {
                while matches == 0 {
                    first += TAGS_AT_ONCE;
                    matches = equal_bytes(
                        self.bytes
                            .get(FIXED_BYTES + first..)
                            .filter(|_| first < self.count())?,
                        tag,
                    );
                }
                let index = first + matches.trailing_zeros() as usize;
                matches &= matches - 1;
                (index < self.count()).then_some(index)
            },
        )
    }
}

impl<'a> Block<&'a [u8]> {
    /// The newest version of the key that the query may see. It verifies all that this rests on.
    pub fn find(&self, query: &Query<'_>) -> Decoded<Found<'a>> {
        let (mut found, bytes) = (Found::Nothing, self.bytes);
        for index in self.tagged(query.hash) {
            let start = self.start(index).ok_or(BAD_HEADER)?;
            let record = Record::decode(bytes, start, self.first_key(bytes), self.context)?;
            if !record.has_key(query.key) {
                record.verify(record.key_hash(), self.context)?;
                continue;
            }
            record.verify(query.hash, self.context)?;
            found = Found::TooNew;
            if record.seq <= query.seq {
                if record.is_newest {
                    return Ok(record.found());
                }
                found = record.found();
                break;
            }
        }
        self.verify_header().map(|()| found)
    }
}

/// A bit for each of the first [`TAGS_AT_ONCE`] of `bytes` that equals `wanted`.
#[inline(always)]
fn equal_bytes(bytes: &[u8], wanted: u8) -> u64 {
    let Some(bytes) = bytes.first_chunk::<TAGS_AT_ONCE>() else {
        return equal_bytes_one_by_one(bytes, wanted);
    };
    let vectors = bytes.as_chunks().0.iter().rev();
    vectors.fold(0, |bits, &vector| {
        bits << 16
            | u64::from(
                u8x16::from_array(vector)
                    .simd_eq(u8x16::splat(wanted))
                    .to_bitmask(),
            )
    })
}

#[cold]
fn equal_bytes_one_by_one(bytes: &[u8], wanted: u8) -> u64 {
    let bytes = bytes.iter().take(TAGS_AT_ONCE).rev();
    bytes.fold(0, |bits, &byte| bits << 1 | u64::from(byte == wanted))
}

#[cfg(test)]
mod tests;
