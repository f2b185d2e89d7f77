//! The newest writes of one keyspace, in memory. One thread writes while any number look up, with
//! no lock between them.
//!
//! Each distinct key is one node with a chain of versions. Three structures lead to it: a filter
//! says whether to look, a hash [`index`] finds it for a lookup or an overwrite, and sorted chunks
//! keep the [`order`] for scans. Scans also note here the [`deleted`] ranges that they cross. Range
//! tombstones lie apart from all that, in [`ranges`].
#![allow(unsafe_code)]

mod changes;
mod cursor;
mod deleted;
mod index;
mod node;
mod order;
mod ranges;
mod sort;
#[cfg(test)]
mod tests;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::{mem, ptr};

use arc_swap::Guard;
use bumpalo::Bump;
use ohbf::AtomicScalableFilter;

use self::changes::Overwrites;
pub(crate) use self::cursor::{ChunkCursor, SortedEntries};
use self::deleted::DeletedRanges;
use self::index::Index;
use self::node::{Link, Node};
use self::order::Order;
use self::ranges::Ranges;
use crate::base::clock::Timestamp;
use crate::base::entry::{Entry, Found, Kind, Query, SeqNo};
use crate::base::error::{Error, Result};
use crate::base::stats::MemtableStats;
use crate::structures::range_tombstones::{RangeTombstone, RangeTombstones};
use crate::sync::{AtomicBool, AtomicU64, Mutex};

/// A node or a version, and a share of the index and the order.
pub(crate) const ENTRY_OVERHEAD_BYTES: usize = 72;

/// A range tombstone is also a fragment in some layers, and a note for scans.
const RANGE_TOMBSTONE_COPIES: usize = 3;

/// The budget of the filter's whole chain. A false positive costs only a look in the index.
const FILTER_RATE: f64 = 0.05;

/// `'static` stands for "as long as `arenas`". No node leaves this module, and the bytes of one
/// leave only for as long as the memtable is borrowed.
pub(crate) struct Memtable {
    filter: AtomicScalableFilter,
    /// Distinct keys.
    keys: Gauge,
    index: Index<'static>,
    /// Every write to the keyspace after this number is here, or in a newer memtable.
    pub base_seq: SeqNo,
    /// The node added last, from which each leads to the one before.
    newest: Link<'static>,
    ranges: OnceLock<Box<Ranges>>,
    /// Of the newest entry, range tombstones apart, and of the newest of those.
    max_seq: Gauge,
    max_range_seq: Gauge,
    /// Of the newest entry that may lie over an older range tombstone: one written within the range
    /// of one here, or else the first, which is newer than those of all earlier memtables.
    max_overlying_seq: Gauge,
    has_deadlines: AtomicBool,
    /// Each put over a version that may have been deleted or have expired, oldest first.
    revivals: Mutex<Vec<(SeqNo, Node<'static>)>>,
    overwrites: Overwrites,
    order: Mutex<Order<'static>>,
    deleted: Mutex<DeletedRanges>,
    /// Until a range has been noted, scans need not ask.
    has_deleted_ranges: AtomicBool,
    /// What all entries count against the budget, and what the values now current do.
    bytes: Gauge,
    live_bytes: Gauge,
    /// Keys whose newest version is a tombstone.
    tombstones: Gauge,
    /// Held while writing.
    arenas: Mutex<Arenas>,
}

#[derive(Default)]
struct Arenas {
    current: Bump,
    full: Vec<Bump>,
}

/// A number that the writer changes and any thread may read.
#[derive(Default)]
struct Gauge(AtomicU64);

impl Gauge {
    #[inline]
    fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }

    #[inline]
    fn set(&self, number: u64) {
        self.0.store(number, Relaxed);
    }

    #[inline]
    fn change(&self, added: u64, removed: u64) {
        self.set(self.get() + added - removed);
    }
}

impl Memtable {
    /// With more than `expected_keys`, the filter and the index each grow a layer.
    pub fn new(base_seq: SeqNo, expected_keys: u64) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            filter: AtomicScalableFilter::new(expected_keys.max(64), FILTER_RATE)
                .map_err(Error::filter)?,
            keys: Gauge::default(),
            index: Index::new(expected_keys),
            base_seq,
            newest: Link::default(),
            ranges: OnceLock::new(),
            max_seq: Gauge::default(),
            max_range_seq: Gauge::default(),
            max_overlying_seq: Gauge::default(),
            has_deadlines: AtomicBool::new(false),
            revivals: Mutex::default(),
            overwrites: Overwrites::default(),
            order: Mutex::default(),
            deleted: Mutex::default(),
            has_deleted_ranges: AtomicBool::new(false),
            bytes: Gauge::default(),
            live_bytes: Gauge::default(),
            tombstones: Gauge::default(),
            arenas: Mutex::default(),
        }))
    }

    #[inline]
    pub fn keys(&self) -> u64 {
        self.keys.get()
    }

    pub fn tombstones(&self) -> u64 {
        self.tombstones.get()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.bytes.get() == 0
    }

    pub fn max_seq(&self) -> SeqNo {
        self.max_seq.get()
    }

    /// A range tombstone with a higher number hides every entry here that is in its range.
    fn max_uncovered_seq(&self) -> SeqNo {
        self.max_overlying_seq.get()
    }

    /// What the values that a read could return at `now` count against the budget.
    pub fn live_bytes(&self, now: Timestamp) -> u64 {
        let tombstones = self.range_tombstones(SeqNo::MAX);
        if tombstones.is_none() && !self.has_deadlines.load(Relaxed) {
            return self.live_bytes.get();
        }
        let mut bytes = 0;
        for entry in Node::back_from(self.newest.get()).map(Node::newest) {
            let hides = |it: &RangeTombstones| it.hides(entry.key, entry.seq, SeqNo::MAX);
            if entry.kind.is_put()
                && entry.deadline().is_none_or(|deadline| deadline > now)
                && !tombstones.as_ref().is_some_and(|it| hides(it))
            {
                bytes += counted_bytes(entry) as u64;
            }
        }
        bytes
    }

    /// When the next of its values expires.
    pub fn next_deadline(&self, now: Timestamp) -> Option<Timestamp> {
        let newest = self
            .newest
            .get()
            .filter(|_| self.has_deadlines.load(Relaxed));
        let deadlines = Node::back_from(newest).filter_map(|node| node.newest().deadline());
        deadlines.filter(|&deadline| deadline > now).min()
    }

    /// Those that a reader at `seq` sees, or `None` if it has never had any.
    #[inline(always)]
    pub fn range_tombstones(&self, seq: SeqNo) -> Option<Guard<Arc<RangeTombstones>>> {
        self.ranges.get().map(|ranges| ranges.at(seq))
    }

    /// Those up to `seq` as they were written, oldest first.
    pub fn range_deletes(&self, seq: SeqNo) -> Vec<RangeTombstone> {
        self.ranges
            .get()
            .map_or(Vec::new(), |it| it.between(0, seq))
    }

    /// Sets memory aside for `writes` whose keys and values come to `bytes`, or says that there is
    /// none. Running out of it in the middle of a batch would end the process.
    pub fn reserve(&self, writes: usize, bytes: usize) -> bool {
        let arenas = &mut *self.arenas.lock();
        let needed = writes
            .saturating_mul(node::MAX_OVERHEAD_BYTES)
            .saturating_add(bytes);
        if arenas.current.chunk_capacity() < needed {
            let Ok(larger) = Bump::try_with_capacity(needed.max(self.bytes.get() as usize)) else {
                return false;
            };
            arenas.full.push(mem::replace(&mut arenas.current, larger));
        }
        self.index.reserve(writes)
    }

    /// Adds the newest entry, and returns the bytes that it counts for.
    pub fn insert(&self, entry: Entry<'_>) -> Result<usize> {
        let arenas = self.arenas.lock();
        match entry.kind {
            Kind::RangeTombstone => return Ok(self.delete_range(entry)),
            Kind::ExpiringValue => self.has_deadlines.store(true, Relaxed),
            Kind::Tombstone | Kind::Value => {}
        }
        self.max_seq.set(entry.seq);
        let tombstones = self.range_tombstones(SeqNo::MAX);
        if self.keys() == 0 || tombstones.is_some_and(|it| it.hides(entry.key, 0, SeqNo::MAX)) {
            self.max_overlying_seq.set(entry.seq);
        }
        // SAFETY: no arena frees or moves anything until `self` is dropped, so what this one
        // allocates lives as long as all that points to it. The reference is used under the lock.
        let arena: &'static Bump = unsafe { &*ptr::from_ref(&arenas.current) };

        let index_hash = self.index.hash(entry.key);
        self.index.prefetch(index_hash);
        let surely_new = self.filter.insert_hash(ohbf::hash(entry.key));
        let existing = if surely_new.map_err(Error::filter)? {
            None
        } else {
            self.index.find(entry.key, index_hash)
        };
        let replaced = existing.map(Node::newest);
        if let Some((node, replaced)) = existing.zip(replaced) {
            debug_assert!(replaced.seq <= entry.seq, "sequence numbers must rise");
            node.push_version(arena, entry);
            self.overwrites.add(entry.seq, node);
            let was_live = replaced.kind == Kind::Value && replaced.seq >= self.max_range_seq.get();
            if entry.kind.is_put() && !was_live {
                self.revivals.lock().push((entry.seq, node));
            }
        } else {
            self.add_node(Node::new(arena, entry, self.newest.get()), index_hash);
        }

        let tombstones = |entry: Entry<'_>| u64::from(entry.kind == Kind::Tombstone);
        let live = |entry: Entry<'_>| counted_bytes(entry) as u64 * (1 - tombstones(entry));
        self.tombstones
            .change(tombstones(entry), replaced.map_or(0, tombstones));
        self.live_bytes
            .change(live(entry), replaced.map_or(0, live));
        self.bytes.change(counted_bytes(entry) as u64, 0);
        Ok(counted_bytes(entry))
    }

    #[cold]
    fn delete_range(&self, entry: Entry<'_>) -> usize {
        let tombstone = RangeTombstone::of(entry);
        if !tombstone.range.ends_before(entry.key) {
            self.note_range_delete(&tombstone);
            self.ranges.get_or_init(Box::default).push(tombstone);
            self.max_range_seq.set(entry.seq);
        }
        self.bytes.change(counted_bytes(entry) as u64, 0);
        counted_bytes(entry)
    }

    fn add_node(&self, node: Node<'static>, index_hash: u64) {
        self.newest.set(node);
        self.index.insert(node, index_hash);
        self.keys.change(1, 0);
        // A scan that holds the lock sorts these nodes itself.
        if self.keys().is_multiple_of(order::CHUNK_NODES)
            && let Some(mut order) = self.order.try_lock()
        {
            order.catch_up(Some(node));
        }
    }

    #[inline]
    pub fn prefetch_for_insert(&self, key: &[u8]) {
        self.filter.prefetch(ohbf::hash(key));
        self.index.prefetch(self.index.hash(key));
    }

    #[inline]
    pub fn prefetch_filter(&self, hash: u64) {
        self.filter.prefetch(hash);
    }

    #[inline(always)]
    pub fn may_contain(&self, hash: u64) -> bool {
        self.filter.contains_hash(hash)
    }

    pub fn find(&self, query: &Query<'_>) -> Found<'_> {
        match self.index.find(query.key, self.index.hash(query.key)) {
            Some(node) => node.visible_at(query.seq).map_or(Found::TooNew, |entry| {
                let (seq, kind, value) = (entry.seq, entry.kind, entry.value);
                Found::Entry { seq, kind, value }
            }),
            None => Found::Nothing,
        }
    }

    pub fn explain_filter(&self, hash: u64) -> ohbf::Probe {
        self.filter.explain_hash(hash)
    }

    pub fn add_shape_to(&self, stats: &mut MemtableStats) {
        let filter = self.filter.info();
        stats.memtables += 1;
        stats.entries += self.keys();
        stats.bytes += self.bytes.get();
        stats.filter_bytes += filter.bytes;
        stats.filter_layers += filter.layers.len() as u64;
    }
}

/// What an entry counts against the memory budget.
#[inline]
pub(crate) fn counted_bytes(entry: Entry<'_>) -> usize {
    let bytes = entry.key.len() + entry.value.len() + ENTRY_OVERHEAD_BYTES;
    match entry.kind {
        Kind::RangeTombstone => RANGE_TOMBSTONE_COPIES * bytes,
        _ => bytes,
    }
}
