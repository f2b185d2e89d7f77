//! Operations on the bytes of keys.

use std::cmp::Ordering;

/// The smallest key greater than `key`.
pub(crate) fn successor(key: &[u8]) -> Vec<u8> {
    [key, &[0]].concat()
}

/// The smallest key that is greater than all keys that start with `prefix`, if there is one.
pub(crate) fn after_prefix(prefix: &[u8]) -> Option<Vec<u8>> {
    let last = prefix.iter().rposition(|&byte| byte != u8::MAX)?;
    let mut key = prefix[..=last].to_vec();
    key[last] += 1;
    Some(key)
}

/// `a.cmp(b)`, with no call to `memcmp` if the first eight bytes decide.
#[inline(always)]
pub(crate) fn compare(a: &[u8], b: &[u8]) -> Ordering {
    match (a.first_chunk(), b.first_chunk()) {
        (Some(&a), Some(&b)) if a != b => u64::from_be_bytes(a).cmp(&u64::from_be_bytes(b)),
        _ => a.cmp(b),
    }
}

/// `a == b`, with no call to `memcmp` if they end differently, as neighbours mostly do.
#[inline(always)]
pub(crate) fn is_same(a: &[u8], b: &[u8]) -> bool {
    a.last_chunk::<8>() == b.last_chunk::<8>() && a == b
}

/// `key.starts_with(prefix)` for a prefix of eight bytes or more, with no call to `memcmp`.
#[inline(always)]
pub(crate) fn has_long_prefix(key: &[u8], prefix: &[u8]) -> bool {
    let Some(head) = key.get(..prefix.len()) else {
        return false;
    };
    let mut words = head.as_chunks::<8>().0.iter().zip(prefix.as_chunks().0);
    head.last_chunk::<8>() == prefix.last_chunk() && words.all(|(a, b)| a == b)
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
#[inline(always)]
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
pub(crate) fn has_more(word: u64) -> bool {
    word & 0xFF == MORE
}
