//! Entries, which are the versions of keys, and what a search for one finds.

use std::cmp::Ordering;

use super::clock::{Clock, Timestamp};
use super::error::{Decoded, Malformed};
use super::key;
use super::limits::{MAX_KEY_BYTES, MAX_VALUE_BYTES};

/// Orders changes. Every write, and every change to a keyspace, takes the next number.
pub(crate) type SeqNo = u64;

/// Names a keyspace in the log and the manifest. Never reused.
pub(crate) type KeyspaceId = u64;

/// What an entry says of its key. The files hold these numbers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    /// The key was deleted. The entry's value is empty.
    Tombstone = 0,
    /// The key was set to the entry's value.
    Value = 1,
    /// The same until a deadline, which is a `u64` at the start of the entry's value.
    ExpiringValue = 2,
    /// The keys from the entry's key up to its value were deleted. An empty value is no end.
    RangeTombstone = 3,
}

impl Kind {
    /// Room for sixteen kinds.
    const BITS: u32 = 4;

    /// One number that holds both `number` and the kind.
    #[inline]
    pub fn pack(self, number: u64) -> u64 {
        number << Self::BITS | self as u64
    }

    #[inline]
    pub fn unpack(packed: u64) -> Decoded<(u64, Self)> {
        let kind = match packed % (1 << Self::BITS) {
            0 => Self::Tombstone,
            1 => Self::Value,
            2 => Self::ExpiringValue,
            3 => Self::RangeTombstone,
            _ => return Err(Malformed("an entry has an unknown kind")),
        };
        Ok((packed >> Self::BITS, kind))
    }

    #[inline]
    pub fn is_put(self) -> bool {
        matches!(self, Self::Value | Self::ExpiringValue)
    }

    /// How much of an entry's value is its deadline.
    #[inline(always)]
    pub fn deadline_len(self) -> usize {
        usize::from(self == Self::ExpiringValue) * size_of::<Timestamp>()
    }

    /// What an entry of this kind with this `value` has put, if anything.
    #[inline(always)]
    pub fn stored(self, value: &[u8]) -> Option<Stored<'_>> {
        let (deadline, value) = match self {
            Self::Value => (None, value),
            Self::ExpiringValue => {
                let (deadline, value) = value.split_first_chunk()?;
                (Some(Timestamp::from_le_bytes(*deadline)), value)
            }
            Self::Tombstone | Self::RangeTombstone => return None,
        };
        Some(Stored { value, deadline })
    }

    /// Whether a write could have made an entry of this kind with these bytes.
    pub fn allows(self, key: &[u8], value: &[u8]) -> bool {
        let is_possible = match self {
            Self::Tombstone => value.is_empty(),
            Self::RangeTombstone => value.len() <= MAX_KEY_BYTES,
            Self::Value | Self::ExpiringValue => self
                .stored(value)
                .is_some_and(|stored| stored.value.len() <= MAX_VALUE_BYTES),
        };
        is_possible && key.len() <= MAX_KEY_BYTES
    }
}

/// How a table stores a value. The files hold these numbers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Encoding {
    Raw = 0,
    Tokens = 1,
    Lz4 = 2,
}

impl Encoding {
    #[inline(always)]
    pub fn decode(code: u32) -> Option<Self> {
        [Self::Raw, Self::Tokens, Self::Lz4]
            .get(code as usize)
            .copied()
    }
}

/// A value as its user gave it.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Stored<'a> {
    pub value: &'a [u8],
    pub deadline: Option<Timestamp>,
}

impl Stored<'_> {
    #[inline(always)]
    pub fn has_expired(&self, clock: &Clock) -> bool {
        self.deadline
            .is_some_and(|deadline| deadline <= clock.now())
    }
}

/// An entry without its value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct InternalKey<'a> {
    pub key: &'a [u8],
    pub seq: SeqNo,
    pub kind: Kind,
}

impl<'a> InternalKey<'a> {
    /// Entries sort by key, then newest first.
    #[inline(always)]
    pub fn compare(&self, other: &InternalKey<'_>) -> Ordering {
        key::compare(self.key, other.key).then(other.seq.cmp(&self.seq))
    }

    #[inline]
    pub fn with_value(self, value: &'a [u8]) -> Entry<'a> {
        let Self { key, seq, kind } = self;
        Entry {
            key,
            seq,
            kind,
            value,
        }
    }
}

/// One version of one key.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Entry<'a> {
    pub key: &'a [u8],
    pub seq: SeqNo,
    pub kind: Kind,
    pub value: &'a [u8],
}

impl<'a> Entry<'a> {
    #[inline]
    pub fn internal_key(&self) -> InternalKey<'a> {
        let Self { key, seq, kind, .. } = *self;
        InternalKey { key, seq, kind }
    }

    /// The entry as the answer to a search.
    #[inline]
    pub fn found(self) -> Found<'a> {
        Found::Entry {
            seq: self.seq,
            kind: self.kind,
            encoding: Encoding::Raw,
            value: self.value,
        }
    }

    /// What `query` finds in a place that holds only this entry.
    pub fn found_by(self, query: &Query<'_>) -> Found<'a> {
        match self.key == query.key {
            true if self.seq <= query.seq => self.found(),
            true => Found::TooNew,
            false => Found::Nothing,
        }
    }

    #[inline]
    pub fn deadline(&self) -> Option<Timestamp> {
        self.kind.stored(self.value)?.deadline
    }
}

/// A point lookup. The key is hashed here, once, for every filter and block on the way.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Query<'a> {
    pub key: &'a [u8],
    pub hash: u64,
    /// Versions newer than this are invisible.
    pub seq: SeqNo,
    /// If not, a value is neither decoded nor, if large, read. Only the answer's deadline then means anything.
    pub wants_value: bool,
}

impl<'a> Query<'a> {
    #[inline(always)]
    pub fn new(key: &'a [u8], seq: SeqNo) -> Self {
        Self {
            key,
            hash: ohbf::hash(key),
            seq,
            wants_value: true,
        }
    }
}

/// What one memtable, table or block knows about a key.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Found<'a> {
    /// The newest version that the query may see.
    Entry {
        seq: SeqNo,
        kind: Kind,
        encoding: Encoding,
        value: &'a [u8],
    },
    /// The key is there, but only in versions that the query may not see.
    TooNew,
    Nothing,
}
