//! One file's bytes, and which of them a power loss can harm.

use std::ops::Range;
use std::sync::Arc;

use fastrand::Rng;

/// Real devices tear at 512 bytes or more; small blocks find the same faults in small files.
const BLOCK_BYTES: [usize; 5] = [1, 16, 64, 512, 4096];

#[derive(Clone, Default)]
pub(super) struct File {
    pub bytes: Vec<u8>,
    synced_len: usize,
    /// What failed syncs left readable but will never write.
    forgotten: Vec<Range<usize>>,
    /// Synced bytes that have been written over since, oldest first, each with its offset.
    overwritten: Vec<(usize, Vec<u8>)>,
}

impl File {
    pub fn durable(bytes: Vec<u8>) -> Self {
        Self {
            synced_len: bytes.len(),
            bytes,
            ..Self::default()
        }
    }

    /// Zeroes fill any gap before `offset`.
    pub fn write_at(&mut self, offset: usize, bytes: &[u8]) {
        let end = offset + bytes.len();
        self.bytes.resize(self.bytes.len().max(end), 0);
        self.bytes[offset..end].copy_from_slice(bytes);
    }

    pub fn overwrite(&mut self, offset: usize, bytes: &[u8]) {
        let old = self.bytes[offset..][..bytes.len()].to_vec();
        self.overwritten.push((offset, old));
        self.write_at(offset, bytes);
    }

    pub fn sync_to(&mut self, len: usize) {
        self.overwritten.clear();
        self.synced_len = self.synced_len.max(len).min(self.bytes.len());
    }

    pub fn forget_dirty_pages(&mut self) {
        self.forgotten.push(self.synced_len..self.bytes.len());
    }

    /// Makes `range` dirty again, so that the next sync saves it.
    pub fn remember(&mut self, range: Range<usize>) {
        let outside = |old: Range<usize>| {
            [
                old.start..old.end.min(range.start),
                old.start.max(range.end)..old.end,
            ]
        };
        self.forgotten = self.forgotten.drain(..).flat_map(outside).collect();
        self.forgotten.retain(|part| !part.is_empty());
    }

    pub fn truncate(&mut self, len: usize) {
        self.bytes.truncate(len);
        self.synced_len = self.synced_len.min(len);
    }

    pub fn is_durable(&self) -> bool {
        self.synced_len == self.bytes.len()
            && self.forgotten.is_empty()
            && self.overwritten.is_empty()
    }

    /// `others` are files, removed ones included, whose old blocks may show through.
    pub fn after_power_loss(&self, others: &[Arc<Self>], rng: &mut Rng) -> Self {
        let len = match rng.u8(..4) {
            0 => self.synced_len,
            1 => rng.usize(self.synced_len..=self.bytes.len()),
            _ => self.bytes.len(),
        };
        let mut bytes = self.bytes[..len].to_vec();
        for (offset, old) in self.overwritten.iter().rev() {
            // The store writes over bytes only within one sector, which is written whole or not at all.
            if let Some(place) = bytes
                .get_mut(*offset..offset + old.len())
                .filter(|_| rng.bool())
            {
                place.copy_from_slice(old);
            }
        }
        for range in &self.forgotten {
            bytes[range.start.min(len)..range.end.min(len)].fill(0);
        }

        let block_bytes = BLOCK_BYTES[rng.usize(..BLOCK_BYTES.len())];
        let blocks = (len - self.synced_len).div_ceil(block_bytes);
        // None, about one, or about half of the blocks.
        let torn_share = [0.0, 1.0 / blocks as f32, 0.5][rng.usize(..3)];
        let mut start = self.synced_len;
        while start < len {
            let end = len.min((start + 1).next_multiple_of(block_bytes));
            if rng.f32() < torn_share {
                let other = &others[rng.usize(..others.len())].bytes;
                match (rng.u8(..3), other.get(start..end)) {
                    (0, Some(stale)) => bytes[start..end].copy_from_slice(stale),
                    (1, _) => rng.fill(&mut bytes[start..end]),
                    _ => bytes[start..end].fill(0),
                }
                // Checksums depend on random ids. If a few of their bytes could come out right by
                // chance, the same seed would not always give the same run.
                if end - start < 4 && bytes[start..end] == self.bytes[start..end] {
                    bytes[start] ^= 1;
                }
            }
            start = end;
        }
        Self::durable(bytes)
    }
}
