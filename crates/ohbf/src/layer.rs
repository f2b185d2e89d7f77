//! One layer of a chain: a filter, the count of its keys, and snapshots of the two.
//!
//! A copy must count every key whose bits it has, or it would later take more keys than its budget
//! allows. But the saved format puts the count first, and inserts go on while the bits are written.
//! So a snapshot marks the count, and an insert that meets the mark first sets its blocks aside for
//! the snapshot to read: copy on write.

use std::collections::BTreeMap;
use std::sync::PoisonError;
use std::sync::atomic::Ordering::Relaxed;

use crate::atomic::AtomicFilter;
use crate::partitions::Block;
use crate::sync::{AtomicU64, Mutex, MutexGuard};

/// Set in `Writes::claims` while the layer has a snapshot. No count comes near it.
const HAS_SNAPSHOT: u64 = 1 << 63;

pub(crate) struct Layer {
    pub filter: AtomicFilter,
    capacity: u64,
    writes: Box<Writes>,
}

/// Every insert writes this, so it keeps away from the cache lines that lookups read.
#[repr(align(128))]
struct Writes {
    /// How many inserts have asked for a place, those that were turned away included.
    claims: AtomicU64,
    /// Held for no longer than it takes to copy some blocks, and whenever the mark changes.
    snapshots: Mutex<Snapshots>,
}

#[derive(Default)]
struct Snapshots {
    next_id: u64,
    open: BTreeMap<u64, Unread>,
}

/// The part of the layer that one snapshot has yet to read.
#[derive(Default)]
struct Unread {
    first: usize,
    /// The blocks that inserts have changed since the snapshot, as they were before.
    set_aside: BTreeMap<usize, Block>,
}

impl Layer {
    pub fn new(filter: AtomicFilter, capacity: u64, count: u64) -> Self {
        let writes = Writes {
            claims: AtomicU64::new(count),
            snapshots: Mutex::default(),
        };
        Self {
            filter,
            capacity,
            writes: Box::new(writes),
        }
    }

    pub fn count(&self) -> u64 {
        self.count_of(self.writes.claims.load(Relaxed))
    }

    fn count_of(&self, claims: u64) -> u64 {
        (claims & !HAS_SNAPSHOT).min(self.capacity)
    }

    /// Adds a key, unless the layer is full.
    #[inline]
    pub fn try_insert(&self, hash: u64) -> bool {
        let claims = self.writes.claims.fetch_add(1, Relaxed);
        if self.count_of(claims) == self.capacity {
            return false;
        }
        if claims & HAS_SNAPSHOT != 0 {
            self.set_aside(hash);
        }
        self.filter.insert_hash(hash);
        true
    }

    /// [`try_insert`](Self::try_insert) with no other thread, and so with no locked instruction.
    #[inline]
    pub fn try_insert_mut(&mut self, hash: u64) -> bool {
        let count = self.count();
        if count == self.capacity {
            return false;
        }
        self.writes.claims.store(count + 1, Relaxed);
        self.filter.insert_hash_mut(hash);
        true
    }

    pub fn clear(&mut self) {
        self.filter.clear();
        self.writes.claims.store(0, Relaxed);
    }

    /// Has the bits of every insert that has returned, and of none that it does not count.
    pub fn snapshot(&self) -> Snapshot<'_> {
        let mut snapshots = self.snapshots();
        let id = snapshots.next_id;
        snapshots.next_id += 1;
        snapshots.open.insert(id, Unread::default());
        // Relaxed suffices: an insert that meets the mark takes the lock before it does anything.
        let claims = self.writes.claims.fetch_or(HAS_SNAPSHOT, Relaxed);
        Snapshot {
            layer: self,
            count: self.count_of(claims),
            id,
        }
    }

    #[cold]
    fn set_aside(&self, hash: u64) {
        for unread in self.snapshots().open.values_mut() {
            for index in self.filter.block_indexes(hash) {
                if index >= unread.first {
                    let entry = unread.set_aside.entry(index);
                    entry.or_insert_with(|| self.filter.block(index));
                }
            }
        }
    }

    fn snapshots(&self) -> MutexGuard<'_, Snapshots> {
        let guard = self.writes.snapshots.lock();
        guard.unwrap_or_else(PoisonError::into_inner)
    }
}

/// A layer at one moment, to be read once from its first block to its last.
pub(crate) struct Snapshot<'a> {
    pub layer: &'a Layer,
    pub count: u64,
    id: u64,
}

impl Snapshot<'_> {
    /// Fills `blocks` with those from index `first` on.
    pub fn read(&self, first: usize, blocks: &mut [Block]) {
        // The live blocks come first. If one has the bits of a later insert, then that insert has
        // already set the block aside, and it is found below.
        self.layer.filter.read(first, blocks);
        let mut snapshots = self.layer.snapshots();
        let unread = snapshots.open.get_mut(&self.id).expect("it is open");
        unread.first = first + blocks.len();
        let later = unread.set_aside.split_off(&unread.first);
        for (index, block) in std::mem::replace(&mut unread.set_aside, later) {
            blocks[index - first] = block;
        }
    }

    pub fn to_layer(&self) -> Layer {
        let read = |first, blocks: &mut _| self.read(first, blocks);
        let filter = self.layer.filter.same_shape_with(read);
        Layer::new(filter, self.layer.capacity, self.count)
    }
}

impl Drop for Snapshot<'_> {
    fn drop(&mut self) {
        let mut snapshots = self.layer.snapshots();
        snapshots.open.remove(&self.id);
        if snapshots.open.is_empty() {
            self.layer.writes.claims.fetch_and(!HAS_SNAPSHOT, Relaxed);
        }
    }
}
