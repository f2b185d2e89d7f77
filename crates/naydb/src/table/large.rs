//! A table's list of the entries that have large values, each of which is alone in its block. With
//! it, a lookup, scan or compaction can judge such an entry without reading the value.
//!
//! ```text
//! large_entries = count:varint (block:varint seq_and_kind:varint key:sized [deadline:u64])*
//! ```
//!
//! It has each value stored in 16 KiB or more, unless the key is over a sixteenth of that value's size. Only
//! an expiring value has a `deadline`. Format 2 lists none, so its expiring values count as unlisted.

use crate::base::encoding::{Decoder, Encode, Format};
use crate::base::entry::{Entry, Kind, SeqNo};
use crate::base::error::{Decoded, ensure};

const MIN_LARGE_VALUE_BYTES: usize = 16 << 10;
/// The list stays in memory, so its keys must be small beside their values.
const MIN_VALUE_TO_KEY: usize = 16;

#[derive(Default)]
pub(super) struct LargeEntries(Vec<LargeEntry>);

struct LargeEntry {
    block: usize,
    /// 0 stands for the table's base, as in a block.
    seq: SeqNo,
    kind: Kind,
    key: Vec<u8>,
    /// The start of the value: its deadline, or nothing.
    head: Vec<u8>,
}

pub(super) fn is_large(entry: Entry<'_>) -> bool {
    entry.value.len() >= MIN_LARGE_VALUE_BYTES.max(MIN_VALUE_TO_KEY * entry.key.len())
}

impl LargeEntries {
    /// Lists `entry`, which starts `block`, if it is large.
    pub fn offer(&mut self, block: usize, entry: Entry<'_>, base_seq: SeqNo) {
        if is_large(entry) {
            self.0.push(LargeEntry {
                block,
                seq: if entry.seq == base_seq { 0 } else { entry.seq },
                kind: entry.kind,
                key: entry.key.to_vec(),
                head: entry.value[..entry.kind.deadline_len()].to_vec(),
            });
        }
    }

    /// The entry of `block`, if it is listed, with its value cut off after any deadline.
    #[inline]
    pub fn in_block(&self, block: usize, base_seq: SeqNo) -> Option<Entry<'_>> {
        let at = self.0.binary_search_by_key(&block, |entry| entry.block);
        let entry = &self.0[at.ok()?];
        Some(Entry {
            key: &entry.key,
            seq: if entry.seq == 0 { base_seq } else { entry.seq },
            kind: entry.kind,
            value: &entry.head,
        })
    }

    /// `None` if there are none.
    pub fn encode(&self) -> Option<Vec<u8>> {
        let mut bytes = Vec::new();
        bytes.list(&self.0, |bytes, entry| {
            bytes.varints([entry.block as u64, entry.kind.pack(entry.seq)]);
            bytes.sized(&entry.key);
            bytes.extend(&entry.head);
        });
        (!self.0.is_empty()).then_some(bytes)
    }

    pub fn decode(bytes: &[u8], format: Format) -> Decoded<Self> {
        let mut fields = Decoder(bytes);
        let mut entries = fields.list(|fields| {
            let (block, (seq, kind)) = (fields.size()?, Kind::unpack(fields.varint()?)?);
            Ok(LargeEntry {
                block,
                seq,
                kind,
                key: fields.sized()?.to_vec(),
                head: match format {
                    Format::V1 | Format::V2 => Vec::new(),
                    Format::V3 => fields.bytes(kind.deadline_len())?.to_vec(),
                },
            })
        })?;
        entries.retain(|entry| entry.head.len() == entry.kind.deadline_len());
        ensure(
            entries.is_sorted_by(|a, b| a.block < b.block),
            "the large entries are out of order",
        )?;
        fields.finish().map(|()| Self(entries))
    }
}
