//! The newest writes of one keyspace, in memory. One thread writes while any number look up, with
//! no lock between them.
//!
//! Each distinct key is one node with a chain of versions. Three structures lead to it: a filter
//! says whether to look, a hash [`index`] finds it for a lookup or an overwrite, and sorted chunks
//! keep the [`order`] for scans. The [`history`] lists the writes in the order in which they came.
//! Range tombstones lie apart from all that.
#![allow(unsafe_code)]

mod cursor;
mod history;
mod index;
mod node;
mod order;
mod sort;
#[cfg(test)]
mod tests;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::{hint, mem, ptr};

use arc_swap::ArcSwap;
use bumpalo::Bump;
use ohbf::AtomicScalableFilter;

pub(crate) use self::cursor::{ChunkCursor, SortedEntries};
use self::index::Index;
use self::node::{Link, Node};
use self::order::Order;
use crate::base::clock::Timestamp;
use crate::base::entry::{Entry, Found, Kind, Query, SeqNo};
use crate::base::error::{Error, Result};
use crate::base::stats::MemtableStats;
use crate::structures::range_tombstones::{RangeTombstone, RangeTombstones};
use crate::sync::{AtomicBool, AtomicU64, Mutex};

/// A node or a version, and a share of the index and the order.
pub(crate) const ENTRY_OVERHEAD_BYTES: usize = 72;

/// A range tombstone counts this many times its size, since its flush makes fragments and copies of it.
const RANGE_TOMBSTONE_COPIES: usize = 3;

/// The budget of the filter's whole chain. A false positive costs only a look in the index.
const FILTER_RATE: f64 = 0.05;

/// `'static` stands for "as long as the arenas". No node leaves this module, and the bytes of one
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
    range_tombstones: OnceLock<ArcSwap<RangeTombstones>>,
    /// The number of the oldest entry or range tombstone, or 0. In a recovered memtable it can be below
    /// `base_seq`.
    min_seq: Gauge,
    /// The number of the newest entry, range tombstones apart.
    max_seq: Gauge,
    /// Lets a scan jump over a range tombstone's range without looking at the entries in it, if that
    /// tombstone's number is higher than this. So it is the number of the last entry that may lie over a
    /// range tombstone: the first entry, which is newer than those of earlier memtables, or a later one
    /// written within the range of one here.
    max_overlying_seq: Gauge,
    has_deadlines: AtomicBool,
    order: Mutex<Order<'static>>,
    /// What all entries count against the budget, and what the keys' newest values do.
    bytes: Gauge,
    live_bytes: Gauge,
    /// Held while an entry is inserted, and while a scan copies part of the list of overwrites.
    arenas: Mutex<Arenas>,
}

#[derive(Default)]
struct Arenas {
    arena: Bump,
    full_arenas: Vec<Bump>,
    /// Each write to a key that had a node already, oldest first.
    overwrites: Vec<(SeqNo, Node<'static>)>,
}

/// The size of some writes to one memtable.
#[derive(Clone, Copy, Default)]
pub(crate) struct Reservation {
    entries: usize,
    entry_bytes: usize,
    range_tombstone_bytes: usize,
}

impl Reservation {
    pub fn add(&mut self, entry: Entry<'_>) {
        if entry.kind == Kind::RangeTombstone {
            self.range_tombstone_bytes += counted_bytes(entry);
        } else {
            self.entries += 1;
            self.entry_bytes += entry.key.len() + entry.value.len() + node::MAX_OVERHEAD_BYTES;
        }
    }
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
            range_tombstones: OnceLock::new(),
            min_seq: Gauge::default(),
            max_seq: Gauge::default(),
            max_overlying_seq: Gauge::default(),
            has_deadlines: AtomicBool::new(false),
            order: Mutex::default(),
            bytes: Gauge::default(),
            live_bytes: Gauge::default(),
            arenas: Mutex::default(),
        }))
    }

    #[inline]
    pub fn keys(&self) -> u64 {
        self.keys.get()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.bytes.get() == 0
    }

    pub fn min_seq(&self) -> SeqNo {
        self.min_seq.get()
    }

    pub fn max_seq(&self) -> SeqNo {
        self.max_seq.get()
    }

    /// What the values that a read could return at `now` count against the budget.
    pub fn live_bytes(&self, now: Timestamp) -> u64 {
        if !self.has_range_tombstones() && !self.has_deadlines.load(Relaxed) {
            return self.live_bytes.get();
        }
        let is_live = |entry: &Entry<'_>| {
            entry.kind.is_put()
                && entry.deadline().is_none_or(|deadline| deadline > now)
                && self.range_deleted_at(entry.key, SeqNo::MAX) <= entry.seq
        };
        let newest = Node::back_from(self.newest.get()).map(Node::newest);
        newest.filter(is_live).map(counted_bytes).sum::<usize>() as u64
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

    #[inline(always)]
    pub fn has_range_tombstones(&self) -> bool {
        self.range_tombstones.get().is_some()
    }

    /// The number of the newest range tombstone up to `seq` that covers `key`, or 0.
    #[inline(always)]
    pub fn range_deleted_at(&self, key: &[u8], seq: SeqNo) -> SeqNo {
        let tombstones = self.range_tombstones.get();
        tombstones.map_or(0, |tombstones| tombstones.load().covering(key, seq))
    }

    /// Adds the range tombstones that a reader at `seq` sees to the `older` ones.
    #[inline]
    pub fn add_range_tombstones_to(&self, older: &mut RangeTombstones, seq: SeqNo) {
        if let Some(tombstones) = self.range_tombstones.get() {
            older.extend(&tombstones.load(), seq);
        }
    }

    /// Sets memory aside for `writes`, or says that there is none. Running out of it in the middle of a
    /// batch would end the process.
    pub fn reserve(&self, writes: Reservation) -> bool {
        let arenas = &mut *self.arenas.lock();
        if arenas.arena.chunk_capacity() < writes.entry_bytes {
            let bytes = writes.entry_bytes.max(self.bytes.get() as usize);
            let Ok(larger) = Bump::try_with_capacity(bytes) else {
                return false;
            };
            arenas
                .full_arenas
                .push(mem::replace(&mut arenas.arena, larger));
        }
        // The order and the range tombstones take many small allocations, which cannot be reserved. So
        // twice their size is asked for at once, and given back.
        let unreserved =
            2 * (writes.entries * size_of::<Node<'_>>() + writes.range_tombstone_bytes);
        arenas.overwrites.try_reserve(writes.entries).is_ok()
            && self.index.reserve(writes.entries)
            && hint::black_box(&mut Vec::<u8>::new())
                .try_reserve(unreserved)
                .is_ok()
    }

    /// Adds the newest entry, and returns the bytes that it counts for.
    pub fn insert(&self, entry: Entry<'_>) -> Result<usize> {
        let arenas = &mut *self.arenas.lock();
        if self.is_empty() {
            self.min_seq.set(entry.seq);
        }
        match entry.kind {
            Kind::RangeTombstone => return Ok(self.delete_range(entry)),
            Kind::ExpiringValue => self.has_deadlines.store(true, Relaxed),
            Kind::Tombstone | Kind::Value => {}
        }
        self.max_seq.set(entry.seq);
        if self.keys() == 0 || self.range_deleted_at(entry.key, SeqNo::MAX) > 0 {
            self.max_overlying_seq.set(entry.seq);
        }
        // SAFETY: no arena frees or moves anything until `self` is dropped, so what this one
        // allocates lives as long as all that points to it. The reference is used under the lock.
        let arena: &'static Bump = unsafe { &*ptr::from_ref(&arenas.arena) };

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
            arenas.overwrites.push((entry.seq, node));
        } else {
            self.add_node(Node::new(arena, entry, self.newest.get()), index_hash);
        }

        let live = |entry: Entry<'_>| counted_bytes(entry) as u64 * u64::from(entry.kind.is_put());
        self.live_bytes
            .change(live(entry), replaced.map_or(0, live));
        self.bytes.change(counted_bytes(entry) as u64, 0);
        Ok(counted_bytes(entry))
    }

    #[cold]
    fn delete_range(&self, entry: Entry<'_>) -> usize {
        let tombstone = RangeTombstone::of(entry);
        if !tombstone.range.is_empty() {
            // Readers go on with the old set, which shares most of its layers with the new.
            let current = self.range_tombstones.get_or_init(ArcSwap::default);
            let mut tombstones = RangeTombstones::clone(&current.load());
            tombstones.push(tombstone);
            current.store(tombstones.into());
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
            Some(node) => node
                .visible_at(query.seq)
                .map_or(Found::TooNew, Entry::found),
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
