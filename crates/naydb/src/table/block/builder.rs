//! Builds one data block.

use std::ops::Range;

use super::record::{self, Fields};
use super::{Context, FIXED_BYTES, SLOT_BYTES, tag_of};
use crate::base::encoding::{Format, Salt};
use crate::base::entry::{Encoding, Entry};
use crate::base::key::shared_len;

#[derive(Default)]
pub(crate) struct BlockBuilder {
    tags: Vec<u8>,
    /// Where each record is in `records`, which are in key order until the block is finished.
    spans: Vec<Range<usize>>,
    first_key: Vec<u8>,
    last_hash: u64,
    records: Vec<u8>,
}

impl BlockBuilder {
    pub fn is_empty(&self) -> bool {
        self.tags.is_empty()
    }

    /// The size of the block if it were finished now.
    pub fn size(&self) -> usize {
        FIXED_BYTES + SLOT_BYTES * self.tags.len() + self.first_key.len() + self.records.len()
    }

    pub fn last_entry_bytes(&self) -> usize {
        SLOT_BYTES + self.spans.last().map_or(0, Range::len)
    }

    /// Adds `entry`, whose value has `encoding`, unless that would take a block that has records past
    /// `limit` bytes. The limit must keep the records within 64 KiB, since starts are 16 bits.
    #[inline]
    pub fn try_add(
        &mut self,
        (entry, encoding): (Entry<'_>, Encoding),
        hash: u64,
        context: Context,
        limit: usize,
    ) -> bool {
        if self.is_empty() {
            self.first_key.extend_from_slice(entry.key);
        }
        let (start, shared) = (self.records.len(), shared_len(&self.first_key, entry.key));
        let (suffix, value) = (&entry.key[shared..], entry.value);
        let fields = Fields {
            shared,
            suffix_len: suffix.len(),
            value_len: value.len(),
            seq: entry.seq,
            kind: entry.kind,
            encoding,
            // A key that only shares its neighbour's hash goes unmarked, which merely slows its lookups.
            is_newest: self.is_empty() || hash != self.last_hash,
        };
        fields.encode(&mut self.records, context.base_seq);
        if !self.is_empty() && self.size() + SLOT_BYTES + suffix.len() + value.len() > limit {
            self.records.truncate(start);
            return false;
        }

        self.records.extend_from_slice(value);
        record::write_checksum(&mut self.records[start..], hash, context.salt);
        self.records.extend_from_slice(suffix);
        self.spans.push(start..self.records.len());
        self.tags.push(tag_of(hash));
        self.last_hash = hash;
        true
    }

    /// Appends the block to `out`, and empties the builder for the next.
    pub fn finish_into(&mut self, out: &mut Vec<u8>, salt: Salt) {
        let start = out.len();
        out.extend_from_slice(&[0; 4]);
        out.extend_from_slice(&(self.tags.len() as u16).to_le_bytes());
        out.extend_from_slice(&(self.first_key.len() as u32).to_le_bytes()[..3]);
        out.push(Format::V3 as u8);
        out.extend_from_slice(&self.tags);
        let starts = out.len();
        out.resize(starts + 2 * self.tags.len(), 0);
        out.append(&mut self.first_key);

        let header_end = out.len();
        let mut by_tag: Vec<_> = (0..)
            .zip(self.tags.drain(..))
            .map(|(index, tag)| u32::from(tag) << 16 | index)
            .collect();
        by_tag.sort_unstable();
        for index in by_tag.into_iter().map(|both| usize::from(both as u16)) {
            let position = (out.len() - header_end) as u16;
            out[starts + 2 * index..][..2].copy_from_slice(&position.to_le_bytes());
            out.extend_from_slice(&self.records[self.spans[index].clone()]);
        }
        salt.write_checksum(&mut out[start..header_end]);
        self.spans.clear();
        self.records.clear();
    }
}
