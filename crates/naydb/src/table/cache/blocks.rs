//! The block cache. Each table has a slot for each of its blocks, so a hit takes no hashing, no
//! lock and no write to shared memory. A general-purpose cache doubled the time of a lookup.
//!
//! Eviction is by CLOCK: the oldest block goes, unless it was used since it was last passed over.

use std::collections::VecDeque;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use arc_swap::{ArcSwapAny, Guard};
use parking_lot::Mutex;
use triomphe::ThinArc;

use crate::base::prefetch;

/// What the cache spends on each block besides its bytes.
const OVERHEAD_BYTES: usize = 64;
/// Up to the end of a typical block's header.
const HEAD_BYTES: usize = 192;

/// Whether it was used lately, and its bytes.
type Shared = ThinArc<AtomicBool, u8>;
type Slot = ArcSwapAny<Option<Shared>>;

/// A verified block. It stays readable after it is evicted.
pub(crate) struct CachedBlock(Guard<Option<Shared>>);

impl CachedBlock {
    pub fn new(bytes: &[u8]) -> Self {
        Self(Guard::from_inner(Some(Shared::from_header_and_slice(
            AtomicBool::new(false),
            bytes,
        ))))
    }

    /// The same block, fit to be held for long: a thread has only a few quick guards.
    pub fn detached(self) -> Self {
        Self(Guard::from_inner(Guard::into_inner(self.0)))
    }
}

impl Deref for CachedBlock {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        self.0.as_ref().map_or(&[], |block| &block.slice)
    }
}

impl AsRef<[u8]> for CachedBlock {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

/// The budget that all tables of a store share.
pub(crate) struct BlockCache {
    capacity_bytes: usize,
    clock: Mutex<Clock>,
}

#[derive(Default)]
struct Clock {
    used_bytes: usize,
    /// Every full slot, next to be looked at first, and some emptied ones of closed tables.
    queue: VecDeque<(Arc<[Slot]>, usize)>,
    /// How many were emptied since the queue was last tidied.
    emptied: usize,
}

/// One table's part of the cache. Dropping it frees the table's blocks.
pub(crate) struct TableBlocks {
    slots: Arc<[Slot]>,
    cache: Arc<BlockCache>,
}

impl BlockCache {
    pub fn new(capacity_bytes: usize) -> Arc<Self> {
        Arc::new(Self {
            capacity_bytes,
            clock: Mutex::default(),
        })
    }

    pub fn for_table(self: &Arc<Self>, blocks: usize) -> TableBlocks {
        let slots = (0..blocks).map(|_| Slot::default()).collect();
        TableBlocks {
            slots,
            cache: self.clone(),
        }
    }
}

impl TableBlocks {
    #[inline]
    pub fn prefetch_slot(&self, index: usize) {
        prefetch::line(&self.slots[index]);
    }

    #[inline]
    pub fn get(&self, index: usize) -> Option<CachedBlock> {
        let guard = self.slots[index].load();
        let block = guard.as_ref()?;
        prefetch::lines(block.ptr().cast(), HEAD_BYTES);
        let used = &block.header.header;
        if !used.load(Relaxed) {
            used.store(true, Relaxed);
        }
        Some(CachedBlock(guard))
    }

    #[inline]
    pub fn can_keep(&self, block_bytes: usize) -> bool {
        block_bytes + OVERHEAD_BYTES <= self.cache.capacity_bytes
    }

    pub fn keep(&self, index: usize, block: &CachedBlock) {
        if !self.can_keep(block.len()) {
            return;
        }
        let cost = block.len() + OVERHEAD_BYTES;
        let mut clock = self.cache.clock.lock();
        // Another reader may have missed at the same moment.
        if self.slots[index].load().is_none() {
            clock.shrink_to(self.cache.capacity_bytes - cost);
            clock.used_bytes += cost;
            clock.queue.push_back((self.slots.clone(), index));
            self.slots[index].store(block.0.clone());
        }
    }
}

impl Drop for TableBlocks {
    fn drop(&mut self) {
        // Each place in the queue holds a reference.
        let queued = Arc::strong_count(&self.slots) - 1;
        if queued == 0 {
            return;
        }
        let mut clock = self.cache.clock.lock();
        for slot in self.slots.iter().filter(|slot| slot.load().is_some()) {
            clock.used_bytes -= cost_of(&slot.swap(None));
        }
        clock.emptied += queued;
        if clock.emptied > clock.queue.len() / 2 {
            clock
                .queue
                .retain(|(slots, index)| slots[*index].load().is_some());
            clock.emptied = 0;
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
            let was_used = |block: &Shared| block.header.header.swap(false, Relaxed);
            if chances > 0 && slots[index].load().as_ref().is_some_and(was_used) {
                chances -= 1;
                self.queue.push_back((slots, index));
            } else {
                self.used_bytes -= cost_of(&slots[index].swap(None));
            }
        }
    }
}

fn cost_of(block: &Option<Shared>) -> usize {
    block
        .as_ref()
        .map_or(0, |block| block.slice.len() + OVERHEAD_BYTES)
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
            .filter(|&index| table.slots[index].load().is_some())
            .collect()
    }

    #[test]
    fn a_block_in_use_outlasts_newer_ones_within_the_budget() {
        let table = BlockCache::new(3000).for_table(10);
        fill(&table, [0, 1, 1, 2]);
        let evicted_later = table.get(1).unwrap();
        for index in 3..10 {
            assert!(table.get(0).is_some());
            fill(&table, [index]);
        }
        assert_eq!(held(&table), [0, 8, 9]);
        assert_eq!(*evicted_later, BLOCK);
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
