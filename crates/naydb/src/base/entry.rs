//! Entries, which are the versions of keys, and what a search for one finds.

use std::cmp::Ordering;

use super::error::{Decoded, Malformed};

/// Orders changes. Every batch takes the next number, and all its entries share it.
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
            _ => return Err(Malformed("an entry has an unknown kind")),
        };
        Ok((packed >> Self::BITS, kind))
    }

    /// The kind and value of a put or, with `None`, a delete.
    #[inline]
    pub fn of(value: Option<&[u8]>) -> (Self, &[u8]) {
        value.map_or((Self::Tombstone, &[]), |value| (Self::Value, value))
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
    #[inline]
    pub fn compare(&self, other: &InternalKey<'_>) -> Ordering {
        self.key.cmp(other.key).then(other.seq.cmp(&self.seq))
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
}

/// A point lookup. The key is hashed here, once, for every filter and block on the way.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Query<'a> {
    pub key: &'a [u8],
    pub hash: u64,
    /// Versions newer than this are invisible.
    pub seq: SeqNo,
}

impl<'a> Query<'a> {
    #[inline]
    pub fn new(key: &'a [u8], seq: SeqNo) -> Self {
        Self {
            key,
            hash: ohbf::hash(key),
            seq,
        }
    }
}

/// What one memtable, table or block knows about a key.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Found<V> {
    Value(V),
    Tombstone,
    /// The key is there, but only in versions that the query may not see.
    TooNew,
    Nothing,
}

impl<V> Found<V> {
    #[inline]
    pub fn visible(kind: Kind, value: V) -> Self {
        match kind {
            Kind::Value => Self::Value(value),
            Kind::Tombstone => Self::Tombstone,
        }
    }

    #[inline]
    pub fn map<W>(self, convert: impl FnOnce(V) -> W) -> Found<W> {
        match self {
            Self::Value(value) => Found::Value(convert(value)),
            Self::Tombstone => Found::Tombstone,
            Self::TooNew => Found::TooNew,
            Self::Nothing => Found::Nothing,
        }
    }
}
