//! Which prefixes of its keys a table's filter holds, so that a scan can skip the table.

use crate::base::key::shared_len;

/// A delimiter counts only within this many bytes from a key's start. Hashing every prefix of a longer
/// key that is full of delimiters would take time in the square of its length. This is stored format:
/// with a higher limit, a scan would skip tables whose filters lack the longer prefixes.
const MAX_DELIMITED_BYTES: usize = 256;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Prefixes {
    /// The prefix of this length, unless it is 0.
    pub len: usize,
    /// Each prefix that ends with this byte.
    pub delimiter: Option<u8>,
}

impl Prefixes {
    /// Those of `key` that are not also those of the key before it.
    #[inline]
    pub fn new_in<'a>(self, key: &'a [u8], before: &[u8]) -> impl Iterator<Item = &'a [u8]> {
        let shared = if self == Self::default() {
            key.len()
        } else {
            shared_len(key, before)
        };
        let delimited = (shared..key.len().min(MAX_DELIMITED_BYTES))
            .filter(move |&last| Some(key[last]) == self.delimiter && last + 1 != self.len)
            .map(|last| &key[..=last]);
        key.get(..self.len)
            .filter(|_| self.len > shared)
            .into_iter()
            .chain(delimited)
    }

    /// The longest of them that every key which starts with `prefix` has.
    pub fn longest_in(self, prefix: &[u8]) -> Option<&[u8]> {
        let start = &prefix[..prefix.len().min(MAX_DELIMITED_BYTES)];
        let delimited = self
            .delimiter
            .and_then(|it| start.iter().rposition(|&byte| byte == it));
        let fixed = if self.len <= prefix.len() {
            self.len
        } else {
            0
        };
        Some(&prefix[..fixed.max(delimited.map_or(0, |last| last + 1))]).filter(|it| !it.is_empty())
    }
}
