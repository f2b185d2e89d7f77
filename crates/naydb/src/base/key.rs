//! Keys, their versions, and what a search for one finds.

/// Orders writes. Every batch takes the next number, and all its entries share it.
pub(crate) type SeqNo = u64;

/// Names a keyspace in the log and the manifest. Never reused.
pub(crate) type KeyspaceId = u64;

/// One version of one key. Entries sort by key, then newest first.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Entry<'a> {
    pub key: &'a [u8],
    pub seq: SeqNo,
    /// `None` is a tombstone: the key was deleted.
    pub value: Option<&'a [u8]>,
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
    pub fn visible(value: Option<V>) -> Self {
        value.map_or(Self::Tombstone, Self::Value)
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

/// The smallest key greater than `key`.
pub(crate) fn successor(key: &[u8]) -> Vec<u8> {
    [key, &[0]].concat()
}

/// How many leading bytes `a` and `b` share.
#[inline]
pub(crate) fn shared_len(a: &[u8], b: &[u8]) -> usize {
    let (words_a, words_b) = (a.as_chunks::<8>().0, b.as_chunks::<8>().0);
    let whole = 8 * words_a
        .iter()
        .zip(words_b)
        .take_while(|(a, b)| a == b)
        .count();
    whole
        + a[whole..]
            .iter()
            .zip(&b[whole..])
            .take_while(|(a, b)| a == b)
            .count()
}

/// How many bytes of a key one word holds.
pub(crate) const WORD_BYTES: usize = 7;
/// A word's low byte is how many bytes it holds, or this if more follow.
const MORE: u64 = 8;

/// Up to seven bytes from `depth`, zero-padded, then their count. Words sort as their bytes do.
#[inline]
pub(crate) fn word_at(key: &[u8], depth: usize) -> u64 {
    let rest = &key[depth..];
    if let Some(&bytes) = rest.first_chunk() {
        return u64::from_be_bytes(bytes) & !0xFF | MORE;
    }
    let right_aligned = match key.last_chunk() {
        Some(&bytes) => u64::from_be_bytes(bytes),
        None => rest
            .iter()
            .fold(0, |word, &byte| word << 8 | u64::from(byte)),
    };
    right_aligned << 8 << (8 * (WORD_BYTES - rest.len())) | rest.len() as u64
}

/// Whether the key has more bytes after this word.
#[inline]
pub(crate) fn goes_on(word: u64) -> bool {
    word & 0xFF == MORE
}
