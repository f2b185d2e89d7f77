//! One entry in a block.
//!
//! ```text
//! record = checksum:u32 (short:u32 | long) value suffix
//! short  = value_len << 18 | suffix_len << 10 | shared << 2 | encoding
//! long   = (is_newest << 4 | encoding << 2 | 3):u8 shared suffix_len value_len seq_and_kind
//! ```
//!
//! An encoding is 0 for a raw value, 1 for tokens and 2 for LZ4. `is_newest` says that no earlier record
//! of the block has the same key. A sequence number of 0 stands for the table's base. `value_len` is the
//! length of the value as it is stored, with any deadline. [`Kind`] has the numbers of the kinds.
//!
//! Nearly all records have the short form, which one load decodes. It stands for a value that has no
//! deadline, is the newest of its key in the block, and has the base sequence number.
//!
//! The checksum is `((xxh3(fields and value) ^ xxh3(key)) >> 32) ^ salt`. So it covers the whole key, even
//! the part that lies in the header, at no cost to a lookup, which has that hash already. And XXH3 takes
//! half the instructions of a CRC for a short record.
//!
//! In format 2, a record is `checksum:u32 shared suffix_len value_len seq_and_kind suffix value`, with the
//! usual checksum over all of it. Format 1 has `value_size seq` in place of `value_len seq_and_kind`,
//! where `value_size` is 0 for a tombstone and otherwise one more than the length.

use std::ops::Range;

use twox_hash::XxHash3_64;

use super::Context;
use crate::base::encoding::{Decoder, Encode, Format, Salt};
use crate::base::entry::{Encoding, Found, InternalKey, Kind, SeqNo};
use crate::base::error::{Decoded, Malformed, ensure};
use crate::base::key;

const CHECKSUM_BYTES: usize = 4;
/// In place of an encoding, this marks the long form.
const LONG: u32 = 3;
const IS_NEWEST: u8 = 1 << 4;
const SHORT_KEY_LIMIT: usize = 1 << 8;
const SHORT_VALUE_LIMIT: usize = 1 << 14;

const BAD_RECORD: Malformed = Malformed("a record fails its checksum");

/// What follows a record's checksum.
#[derive(Clone, Copy)]
pub(crate) struct Fields {
    pub shared: usize,
    pub suffix_len: usize,
    pub value_len: usize,
    pub seq: SeqNo,
    pub kind: Kind,
    pub encoding: Encoding,
    pub is_newest: bool,
}

impl Fields {
    /// Of the record at `start`, and where they end, if it has the short form.
    #[inline(always)]
    pub(super) fn short(block: &[u8], start: usize, context: Context) -> Option<(Self, usize)> {
        let end = start + CHECKSUM_BYTES + size_of::<u32>();
        let word = u32::from_le_bytes(*block.get(start..end)?.last_chunk()?);
        let fields = Self {
            encoding: Encoding::decode(word % 4).filter(|_| context.format == Format::V3)?,
            shared: (word >> 2) as usize % SHORT_KEY_LIMIT,
            suffix_len: (word >> 10) as usize % SHORT_KEY_LIMIT,
            value_len: (word >> 18) as usize,
            seq: context.base_seq,
            kind: Kind::Value,
            is_newest: true,
        };
        Some((fields, end))
    }

    /// Of the record at `start`, and where they end, if it has the long form or is of an earlier format.
    #[inline(never)]
    fn long(block: &[u8], start: usize, context: Context) -> Decoded<(Self, usize)> {
        let mut fields = Decoder(block.get(start + CHECKSUM_BYTES..).unwrap_or_default());
        let flags = match context.format {
            Format::V1 | Format::V2 => LONG as u8,
            Format::V3 => fields.u8()?,
        };
        let encoding = Encoding::decode(u32::from(flags & !IS_NEWEST) >> 2);
        let encoding = encoding.filter(|_| u32::from(flags) % 4 == LONG);
        let (shared, suffix_len) = (fields.size()?, fields.size()?);
        let (value_len, (seq, kind)) = match (context.format, fields.size()?) {
            (Format::V2 | Format::V3, len) => (len, Kind::unpack(fields.varint()?)?),
            (Format::V1, 0) => (0, (fields.varint()?, Kind::Tombstone)),
            (Format::V1, size) => (size - 1, (fields.varint()?, Kind::Value)),
        };
        ensure(suffix_len.max(value_len) <= block.len(), BAD_RECORD.0)?;
        let decoded = Self {
            shared,
            suffix_len,
            value_len,
            seq: if seq == 0 { context.base_seq } else { seq },
            kind,
            encoding: encoding.ok_or(Malformed("a record has an unknown form"))?,
            is_newest: flags & IS_NEWEST != 0,
        };
        Ok((decoded, block.len() - fields.0.len()))
    }

    /// Appends room for the checksum, and then the fields.
    #[inline]
    pub(super) fn encode(self, out: &mut Vec<u8>, base_seq: SeqNo) {
        debug_assert!(self.seq >= base_seq);
        let is_short = (self.seq, self.kind, self.is_newest) == (base_seq, Kind::Value, true)
            && self.shared.max(self.suffix_len) < SHORT_KEY_LIMIT
            && self.value_len < SHORT_VALUE_LIMIT;
        out.extend([0; CHECKSUM_BYTES]);
        if is_short {
            let lens = self.value_len << 18 | self.suffix_len << 10 | self.shared << 2;
            out.extend((lens as u32 | self.encoding as u32).to_le_bytes());
        } else {
            let seq = if self.seq == base_seq { 0 } else { self.seq };
            out.push(
                (u8::from(self.is_newest) * IS_NEWEST) | (self.encoding as u8) << 2 | LONG as u8,
            );
            out.varints([self.shared, self.suffix_len, self.value_len].map(|len| len as u64));
            out.varint(self.kind.pack(seq));
        }
    }
}

pub(crate) struct Record<'a> {
    /// The key is `head`, then `suffix`.
    pub head: &'a [u8],
    pub suffix: &'a [u8],
    pub seq: SeqNo,
    pub kind: Kind,
    pub encoding: Encoding,
    pub is_newest: bool,
    /// As it is stored, and where in the block it starts.
    pub value: &'a [u8],
    pub value_start: usize,
    /// All of the record, and where in the block that ends.
    pub bytes: &'a [u8],
    pub end: usize,
}

impl<'a> Record<'a> {
    /// The record at `start`, if it has the short form and lies within `block`.
    #[inline(always)]
    pub(super) fn short(
        block: &'a [u8],
        start: usize,
        first_key: &'a [u8],
        context: Context,
    ) -> Option<Self> {
        let (fields, end) = Fields::short(block, start, context)?;
        Self::with_fields(block, start..end, fields, first_key, context)
    }

    #[inline(always)]
    pub(super) fn decode(
        block: &'a [u8],
        start: usize,
        first_key: &'a [u8],
        context: Context,
    ) -> Decoded<Self> {
        if let Some(record) = Self::short(block, start, first_key, context) {
            return Ok(record);
        }
        let (fields, end) = Fields::long(block, start, context)?;
        Self::with_fields(block, start..end, fields, first_key, context).ok_or(BAD_RECORD)
    }

    /// `fixed` is where the checksum and the fields lie.
    #[inline(always)]
    fn with_fields(
        block: &'a [u8],
        fixed: Range<usize>,
        fields: Fields,
        first_key: &'a [u8],
        context: Context,
    ) -> Option<Self> {
        let end = fixed.end + fields.value_len + fields.suffix_len;
        let bytes = block.get(fixed.start..end)?;
        let (value_start, suffix_start) = match context.format {
            Format::V3 => (fixed.end, fixed.end + fields.value_len),
            Format::V1 | Format::V2 => (fixed.end + fields.suffix_len, fixed.end),
        };
        Some(Self {
            head: first_key.get(..fields.shared)?,
            suffix: block.get(suffix_start..suffix_start + fields.suffix_len)?,
            seq: fields.seq,
            kind: fields.kind,
            encoding: fields.encoding,
            is_newest: fields.is_newest,
            value: block.get(value_start..value_start + fields.value_len)?,
            value_start,
            bytes,
            end,
        })
    }

    /// Where the value lies in the block.
    #[inline(always)]
    pub fn value_span(&self) -> Range<usize> {
        self.value_start..self.value_start + self.value.len()
    }

    /// Puts the key together in `buffer`.
    #[inline]
    pub fn key_in<'b>(&self, buffer: &'b mut Vec<u8>) -> InternalKey<'b> {
        self.head.clone_into(buffer);
        buffer.extend_from_slice(self.suffix);
        InternalKey {
            key: buffer,
            seq: self.seq,
            kind: self.kind,
        }
    }

    #[inline(always)]
    pub(super) fn found(&self) -> Found<'a> {
        Found::Entry {
            seq: self.seq,
            kind: self.kind,
            encoding: self.encoding,
            value: self.value,
        }
    }

    #[inline(always)]
    pub(super) fn has_key(&self, key: &[u8]) -> bool {
        key.split_at_checked(self.head.len())
            .is_some_and(|(head, suffix)| suffix == self.suffix && head == self.head)
    }

    #[inline]
    pub(super) fn is_before(&self, key: &[u8]) -> bool {
        let (head, suffix) = key.split_at(self.head.len().min(key.len()));
        key::compare(self.head, head)
            .then_with(|| key::compare(self.suffix, suffix))
            .is_lt()
    }

    /// The hash of its key. This allocates only for a long key.
    pub(super) fn key_hash(&self) -> u64 {
        let mut room = [0; SHORT_KEY_LIMIT];
        let Some(key) = room.get_mut(..self.head.len() + self.suffix.len()) else {
            return ohbf::hash(&[self.head, self.suffix].concat());
        };
        let (head, suffix) = key.split_at_mut(self.head.len());
        head.copy_from_slice(self.head);
        suffix.copy_from_slice(self.suffix);
        ohbf::hash(key)
    }

    /// Whether it passes its checksum, if its key has `hash`. In format 3 this does not read the key's
    /// bytes, so the caller must have hashed them or must compare them with the key that it wants.
    #[inline(always)]
    pub(super) fn is_sound(&self, hash: u64, context: Context) -> bool {
        let before_suffix = &self.bytes[..self.bytes.len() - self.suffix.len()];
        match (context.format, before_suffix.split_first_chunk()) {
            (Format::V3, Some((stored, rest))) => *stored == checksum(rest, hash, context.salt),
            _ => context.salt.verify(self.bytes, BAD_RECORD.0).is_ok(),
        }
    }

    /// The same, as an error.
    #[inline(always)]
    pub(super) fn verify(&self, hash: u64, context: Context) -> Decoded<()> {
        ensure(self.is_sound(hash, context), BAD_RECORD.0)
    }
}

/// Fills in the checksum of a `record` that lacks only its suffix, and whose key has `hash`.
#[inline]
pub(crate) fn write_checksum(record: &mut [u8], hash: u64, salt: Salt) {
    let (stored, rest) = record.split_at_mut(CHECKSUM_BYTES);
    stored.copy_from_slice(&checksum(rest, hash, salt));
}

/// The XXH3 of `twox-hash` picks its vectors at run time, which saves a third of the time for a long value.
#[inline(always)]
fn checksum(rest: &[u8], key_hash: u64, salt: Salt) -> [u8; CHECKSUM_BYTES] {
    salt.fold(XxHash3_64::oneshot(rest) ^ key_hash)
        .to_le_bytes()
}
