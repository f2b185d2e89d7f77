//! A table's fences as the file holds them: each block's offset and separator.
//!
//! ```text
//! fences = count:varint (offset_step:varint shared:varint separator_suffix:sized)*
//! ```
//!
//! There is one for each frame, and `offset_step` is its distance from the one before or from the start.
//! A separator is `shared` bytes of the one before, then its suffix; the first is empty. The newest
//! version of a key is in the last block whose separator is not greater than the key.

use crate::base::encoding::{Decoder, Encode};
use crate::base::error::{Decoded, Malformed, ensure};
use crate::base::key::{shared_len, successor};
use crate::base::limits::MAX_KEY_BYTES;
use crate::structures::fences::{Fences, Separators};

/// The fences of a table that is being written. It holds only the last separator whole.
#[derive(Default)]
pub(super) struct FenceList {
    count: usize,
    encoded: Vec<u8>,
    last_offset: u64,
    last_separator: Vec<u8>,
}

impl FenceList {
    pub fn count(&self) -> usize {
        self.count
    }

    /// Adds a block that starts with `first_key`, after one that ended with `last_key`.
    pub fn push(&mut self, offset: u64, last_key: Option<&[u8]>, first_key: &[u8]) {
        let separator = match last_key {
            None => Vec::new(),
            // The key's versions go on in this block, but a lookup must start at the newest.
            Some(last_key) if last_key == first_key => successor(first_key),
            Some(last_key) => first_key[..=shared_len(last_key, first_key)].to_vec(),
        };
        let shared = shared_len(&self.last_separator, &separator);
        self.encoded
            .varints([offset - self.last_offset, shared as u64]);
        self.encoded.sized(&separator[shared..]);
        (self.last_offset, self.last_separator) = (offset, separator);
        self.count += 1;
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        bytes.varint(self.count as u64);
        bytes.extend_from_slice(&self.encoded);
        bytes
    }
}

/// Returns each block's offset and then `data_end`, and fences that rank a key by the index of its block.
pub(super) fn decode(bytes: &[u8], data_end: u64) -> Decoded<(Vec<u64>, Fences)> {
    const PROBLEM: &str = "the fences are out of order";
    let (mut fields, mut offsets, mut separators) =
        (Decoder(bytes), Vec::<u64>::new(), Separators::default());
    for _ in 0..fields.varint()? {
        let (step, shared, suffix) = (fields.varint()?, fields.size()?, fields.sized()?);
        let replaced = separators.last().get(shared..).ok_or(Malformed(PROBLEM))?;
        let offset = offsets.last().unwrap_or(&0).saturating_add(step);
        ensure(offset < data_end, PROBLEM)?;
        if offsets.is_empty() {
            ensure(suffix.is_empty(), PROBLEM)?;
        } else {
            let is_possible = shared + suffix.len() <= MAX_KEY_BYTES + 1;
            ensure(step > 0 && replaced <= suffix && is_possible, PROBLEM)?;
            separators.push(shared, suffix);
        }
        offsets.push(offset);
    }
    ensure(!offsets.is_empty(), "the table has no blocks")?;
    fields.finish()?;
    offsets.push(data_end);
    offsets.shrink_to_fit();
    Ok((offsets, Fences::of(&separators)))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The block of the key `ab`, among these fences of a table whose data ends at 100.
    fn block_of_ab(fences: &[(u64, u64, &[u8])]) -> Option<usize> {
        let mut bytes = Vec::new();
        bytes.list(fences, |bytes, &(step, shared, suffix)| {
            bytes.varints([step, shared]);
            bytes.sized(suffix);
        });
        Some(decode(&bytes, 100).ok()?.1.rank(b"ab"))
    }

    #[test]
    fn only_fences_that_are_in_order_and_within_the_data_are_accepted() {
        let then = |last| block_of_ab(&[(0, 0, b""), (10, 0, b"ab"), last]);
        assert_eq!(then((10, 2, b"c")), Some(1));
        assert_eq!(then((10, 2, b"")), Some(2));
        assert_eq!(then((89, 0, b"ab")), Some(2));
        assert_eq!(then((10, 1, &[b'c'; MAX_KEY_BYTES])), Some(1));
        assert_eq!(then((10, 2, &[b'c'; MAX_KEY_BYTES])), None);
        assert_eq!(then((10, 1, b"a")), None);
        assert_eq!(then((10, 1, b"")), None);
        assert_eq!(then((10, 3, b"c")), None);
        for step in [0, 90, u64::MAX] {
            assert_eq!(then((step, 2, b"c")), None);
        }
        assert_eq!(block_of_ab(&[(0, 0, b"a")]), None);
        assert_eq!(block_of_ab(&[]), None);
    }
}
