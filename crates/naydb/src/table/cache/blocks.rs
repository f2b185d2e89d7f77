//! The block cache. Each table has a slot for each of its blocks, so a hit takes no hashing and no
//! lock but that slot's own. With `quick_cache` in its place, a lookup that hits takes a fifth longer.
//!
//! The budget is split among shards, so that misses seldom wait for each other. Each evicts by
//! CLOCK: its oldest block goes, unless that was used since it was last passed over. A full shard takes
//! a block only at its second recent miss. Most blocks that are missed once are not read again before
//! they would be evicted, and keeping them makes a lookup in a compressed table half as slow again.

use std::collections::VecDeque;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;
use triomphe::ThinArc;

use crate::structures::prefetch;

/// What the cache spends on each block besides its bytes.
const OVERHEAD_BYTES: usize = 64;
/// Up to the end of a typical block's header.
const HEAD_BYTES: usize = 192;
const MAX_SHARDS: usize = 64;
/// No block larger than a shard is kept.
const MIN_SHARD_BYTES: usize = 512 << 10;

type Slot = Mutex<Option<CachedBlock>>;

/// A verified block, and whether it was used lately. It stays readable after it is evicted.
#[derive(Clone)]
pub(crate) struct CachedBlock(ThinArc<AtomicBool, u8>);

impl CachedBlock {
    pub fn new(bytes: &[u8]) -> Self {
        Self(ThinArc::from_header_and_slice(
            AtomicBool::new(false),
            bytes,
        ))
    }

    #[inline]
    fn was_used(&self) -> &AtomicBool {
        &self.0.header.header
    }

    fn cost(&self) -> usize {
        self.len() + OVERHEAD_BYTES
    }
}

impl Deref for CachedBlock {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.0.slice
    }
}

impl AsRef<[u8]> for CachedBlock {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

/// The budget that all tables of a store share.
pub(crate) struct BlockCache {
    shard_bytes: usize,
    shards: Box<[Shard]>,
    tables: AtomicUsize,
}

/// Each has its own cache lines.
#[derive(Default)]
#[repr(align(128))]
struct Shard(Mutex<Clock>);

#[derive(Default)]
struct Clock {
    used_bytes: usize,
    /// Every full slot, next to be looked at first, and some emptied ones of closed tables.
    queue: VecDeque<(Arc<[Slot]>, usize)>,
    /// How many were emptied since the queue was last tidied.
    emptied: usize,
    /// Of the blocks that were missed while it was full. Each shardful of them is an epoch.
    missed_bytes: u64,
}

/// One table's part of the cache. Dropping it frees the table's blocks.
pub(crate) struct TableBlocks {
    slots: Arc<[Slot]>,
    /// The low byte of the epoch in which each block was last missed.
    missed_in: Box<[AtomicU8]>,
    /// It differs from table to table, or the blocks of small tables would all share a few shards.
    first_shard: usize,
    cache: Arc<BlockCache>,
}

impl BlockCache {
    pub fn new(capacity_bytes: usize) -> Arc<Self> {
        let shards = (capacity_bytes / MIN_SHARD_BYTES)
            .isqrt()
            .clamp(1, MAX_SHARDS);
        Arc::new(Self {
            shard_bytes: capacity_bytes / shards,
            shards: (0..shards).map(|_| Shard::default()).collect(),
            tables: AtomicUsize::new(0),
        })
    }

    pub fn for_table(self: &Arc<Self>, blocks: usize) -> TableBlocks {
        TableBlocks {
            slots: (0..blocks).map(|_| Slot::default()).collect(),
            missed_in: (0..blocks).map(|_| AtomicU8::new(u8::MAX / 2)).collect(),
            first_shard: self.tables.fetch_add(1, Relaxed) % self.shards.len(),
            cache: self.clone(),
        }
    }
}

impl TableBlocks {
    #[inline]
    pub fn prefetch_slot(&self, index: usize) {
        prefetch::line(&self.slots[index]);
        prefetch::line(&self.missed_in[index]);
    }

    /// `prefetch` is given the block's address before anything waits for its memory.
    #[inline]
    pub fn get(&self, index: usize, prefetch: impl FnOnce(*const u8)) -> Option<CachedBlock> {
        let slot = self.slots[index].lock();
        let block = slot.as_ref()?;
        prefetch::lines(block.0.ptr().cast(), HEAD_BYTES);
        prefetch(block.0.ptr().cast());
        block.was_used().store(true, Relaxed);
        Some(block.clone())
    }

    #[inline]
    pub fn can_keep(&self, block_bytes: usize) -> bool {
        block_bytes + OVERHEAD_BYTES <= self.cache.shard_bytes
    }

    /// Notes a miss, and says whether the block is worth keeping.
    pub fn admits(&self, index: usize, block_bytes: usize) -> bool {
        let (cost, shard_bytes) = (block_bytes + OVERHEAD_BYTES, self.cache.shard_bytes);
        if !self.can_keep(block_bytes) {
            return false;
        }
        let mut clock = self.shard_of(index).lock();
        if clock.used_bytes + cost <= shard_bytes {
            return true;
        }
        clock.missed_bytes += cost as u64;
        let epoch = (clock.missed_bytes / shard_bytes as u64) as u8;
        epoch.wrapping_sub(self.missed_in[index].swap(epoch, Relaxed)) <= 1
    }

    pub fn keep(&self, index: usize, block: &CachedBlock) {
        if !self.can_keep(block.len()) {
            return;
        }
        let mut clock = self.shard_of(index).lock();
        // Another reader may have missed at the same moment.
        if self.slots[index].lock().is_none() {
            clock.shrink_to(self.cache.shard_bytes - block.cost());
            clock.used_bytes += block.cost();
            clock.queue.push_back((self.slots.clone(), index));
            *self.slots[index].lock() = Some(block.clone());
        }
    }

    fn shard_of(&self, index: usize) -> &Mutex<Clock> {
        &self.cache.shards[(self.first_shard + index) % self.cache.shards.len()].0
    }
}

impl Drop for TableBlocks {
    fn drop(&mut self) {
        for (index, slot) in self.slots.iter().enumerate() {
            let block = slot.lock().take();
            if let Some(block) = block {
                self.shard_of(index).lock().forget(&block);
            }
        }
    }
}

impl Clock {
    fn shrink_to(&mut self, bytes: usize) {
        // Readers could mark blocks as fast as we pass over them, so each gets one chance only.
        let mut chances = self.queue.len();
        while self.used_bytes > bytes
            && let Some((slots, index)) = self.queue.pop_front()
        {
            let mut slot = slots[index].lock();
            let was_used = |block: &CachedBlock| block.was_used().swap(false, Relaxed);
            if chances > 0 && slot.as_ref().is_some_and(was_used) {
                chances -= 1;
                drop(slot);
                self.queue.push_back((slots, index));
            } else {
                self.used_bytes -= slot.take().map_or(0, |block| block.cost());
            }
        }
    }

    /// Accounts for a block that was taken out of its slot.
    fn forget(&mut self, block: &CachedBlock) {
        self.used_bytes -= block.cost();
        self.emptied += 1;
        if self.emptied > self.queue.len() / 2 {
            self.queue
                .retain(|(slots, index)| slots[*index].lock().is_some());
            self.emptied = 0;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BLOCK: [u8; 1000 - OVERHEAD_BYTES] = [7; _];

    fn fill(table: &TableBlocks, indexes: impl IntoIterator<Item = usize>) {
        for index in indexes {
            table.keep(index, &CachedBlock::new(&BLOCK));
        }
    }

    fn held(table: &TableBlocks) -> Vec<usize> {
        (0..table.slots.len())
            .filter(|&index| table.slots[index].lock().is_some())
            .collect()
    }

    #[test]
    fn a_block_in_use_outlasts_newer_ones_within_the_budget() {
        let table = BlockCache::new(3000).for_table(10);
        fill(&table, [0, 1, 1, 2]);
        let evicted_later = table.get(1, drop).unwrap();
        for index in 3..10 {
            assert!(table.get(0, drop).is_some());
            fill(&table, [index]);
        }
        assert_eq!(held(&table), [0, 8, 9]);
        assert_eq!(*evicted_later, BLOCK);
    }

    #[test]
    fn a_full_cache_takes_a_block_at_its_second_recent_miss() {
        let table = BlockCache::new(3000).for_table(20);
        let admits = |index| table.admits(index, BLOCK.len());
        assert!(admits(0));
        fill(&table, [0, 1, 2]);
        assert_eq!([3, 4, 3, 4].map(admits), [false, false, true, true]);
        assert!(!(5..20).any(admits));
        assert_eq!([5, 5].map(admits), [false, true]);
    }

    #[test]
    fn a_closed_table_gives_its_share_back() {
        let cache = BlockCache::new(3000);
        let (kept, closed) = (cache.for_table(3), cache.for_table(2));
        fill(&kept, [0]);
        fill(&closed, [0, 1]);
        drop(closed);
        fill(&kept, [1, 2]);
        assert_eq!(held(&kept), [0, 1, 2]);
    }

    #[test]
    fn a_block_larger_than_the_cache_evicts_nothing() {
        let table = BlockCache::new(1000).for_table(2);
        fill(&table, [0]);
        table.keep(1, &CachedBlock::new(&[0; 1000]));
        assert_eq!(held(&table), [0]);
    }
}
