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

#[derive(Default)]
pub(super) struct FenceList {
    pub offsets: Vec<u64>,
    /// The first block's is empty.
    pub separators: Vec<Vec<u8>>,
}

impl FenceList {
    /// Adds a block that starts with `first_key`, after one that ended with `last_key`.
    pub fn push(&mut self, offset: u64, last_key: Option<&[u8]>, first_key: &[u8]) {
        self.offsets.push(offset);
        self.separators.push(match last_key {
            None => Vec::new(),
            // The key's versions go on in this block, but a lookup must start at the newest.
            Some(last_key) if last_key == first_key => successor(first_key),
            Some(last_key) => first_key[..=shared_len(last_key, first_key)].to_vec(),
        });
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        bytes.varint(self.offsets.len() as u64);
        let (mut last_offset, mut last_separator) = (0, &[][..]);
        for (&offset, separator) in self.offsets.iter().zip(&self.separators) {
            let shared = shared_len(last_separator, separator);
            bytes.varint(offset - last_offset);
            bytes.varint(shared as u64);
            bytes.sized(&separator[shared..]);
            (last_offset, last_separator) = (offset, separator);
        }
        bytes
    }

    pub fn decode(bytes: &[u8], data_end: u64) -> Decoded<Self> {
        const PROBLEM: &str = "the fences are out of order";
        let (mut fields, mut list) = (Decoder(bytes), Self::default());
        for _ in 0..fields.varint()? {
            let offset = list
                .offsets
                .last()
                .unwrap_or(&0)
                .saturating_add(fields.varint()?);
            let last = list.separators.last().map_or(&[][..], Vec::as_slice);
            let separator = [
                last.get(..fields.size()?).ok_or(Malformed(PROBLEM))?,
                fields.sized()?,
            ]
            .concat();
            ensure(
                offset < data_end
                    && list.offsets.last().is_none_or(|&last| last < offset)
                    && last <= &separator[..]
                    && separator.len() <= MAX_KEY_BYTES + 1,
                PROBLEM,
            )?;
            list.offsets.push(offset);
            list.separators.push(separator);
        }
        ensure(!list.offsets.is_empty(), "the table has no blocks")?;
        fields.finish().map(|()| list)
    }
}
