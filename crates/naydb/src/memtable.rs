//! The newest writes of one keyspace, in memory. One thread writes while any number read, with
//! no lock between them.
//!
//! Each distinct key is one node with a chain of versions. Three structures lead to it: a filter
//! says whether to look, a hash index finds it for a lookup or an overwrite, and a skip list
//! keeps the order for scans.
//!
//! Keeping the order costs a write more than all else together, and most memtables are never
//! scanned. So a scan first links in the keys written since the last one, and a flush sorts.
#![allow(unsafe_code)]

mod index;
mod node;
mod skiplist;
mod sort;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bumpalo::Bump;
use ohbf::AtomicScalableFilter;
use parking_lot::Mutex;

use self::index::Index;
use self::node::{Link, Node};
use self::skiplist::SkipList;
use crate::base::counters::Count;
use crate::base::cursor::{Cursor, Direction};
use crate::base::error::{Error, Result};
use crate::base::key::{Entry, Found, Query, SeqNo};
use crate::base::range::KeyRange;
use crate::base::stats::MemtableStats;

/// A node, its links, a version and a share of the index.
const ENTRY_OVERHEAD_BYTES: usize = 72;

/// The budget of the filter's whole chain. A false positive costs only a look in the index.
const FILTER_RATE: f64 = 0.05;

/// What a write counts against the memory budget.
pub(crate) fn counted_bytes(key: &[u8], value: Option<&[u8]>) -> usize {
    key.len() + value.map_or(0, <[u8]>::len) + ENTRY_OVERHEAD_BYTES
}

/// `'static` stands for "as long as `arena`". No node leaves this module, and the bytes of one
/// leave only for as long as the memtable is borrowed.
pub(crate) struct Memtable {
    filter: AtomicScalableFilter,
    index: Index<'static>,
    /// The node added last, from which each leads to the one before.
    newest: Link<'static>,
    list: SkipList<'static>,
    keys: Count,
    bytes: Count,
    tombstones: AtomicU64,
    arena: Mutex<Bump>,
}

impl Memtable {
    /// With more than `expected_keys`, the filter grows a layer and lookups probe both.
    pub fn new(expected_keys: u64) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            filter: AtomicScalableFilter::new(expected_keys.max(64), FILTER_RATE)
                .map_err(Error::filter)?,
            index: Index::new(),
            newest: Link::default(),
            list: SkipList::default(),
            keys: Count::default(),
            bytes: Count::default(),
            tombstones: AtomicU64::new(0),
            arena: Mutex::default(),
        }))
    }

    /// Distinct keys.
    #[inline]
    pub fn keys(&self) -> u64 {
        self.keys.get()
    }

    /// Keys whose newest version is a tombstone.
    pub fn tombstones(&self) -> u64 {
        self.tombstones.load(Relaxed)
    }

    /// Adds the newest version of a key, and returns the bytes that it counts for.
    pub fn insert(&self, entry: Entry<'_>) -> Result<usize> {
        let _writing = self.arena.lock();
        // SAFETY: the arena frees nothing until `self` is dropped, so what it allocates lives as
        // long as the index and list that point to it. This reference is used only under the lock.
        let arena: &'static Bump = unsafe { &*self.arena.data_ptr() };

        let hash = ohbf::hash(entry.key);
        self.index.prefetch(hash);
        let surely_new = self.filter.insert_hash(hash).map_err(Error::filter)?;
        let existing = if surely_new {
            None
        } else {
            self.index.find(entry.key, hash)
        };
        let replaced = existing.and_then(|node| node.versions().next());
        if let Some(node) = existing {
            node.push_version(arena, entry);
        } else {
            let node = Node::new(arena, entry, SkipList::random_height(), self.newest.get());
            self.newest.set(Some(node));
            self.index.insert(node, hash, self.keys());
            self.keys.add(1);
        }

        let is_tombstone = |entry: Entry<'_>| u64::from(entry.value.is_none());
        self.tombstones.store(
            self.tombstones() + is_tombstone(entry) - replaced.map_or(0, is_tombstone),
            Relaxed,
        );
        let bytes = counted_bytes(entry.key, entry.value);
        self.bytes.add(bytes as u64);
        Ok(bytes)
    }

    #[inline]
    pub fn prefetch_filter(&self, hash: u64) {
        self.filter.prefetch(hash);
    }

    #[inline(always)]
    pub fn may_contain(&self, hash: u64) -> bool {
        self.filter.contains_hash(hash)
    }

    pub fn find(&self, query: &Query<'_>) -> Found<&[u8]> {
        match self.index.find(query.key, query.hash) {
            Some(node) => node
                .visible_at(query.seq)
                .map_or(Found::TooNew, |entry| Found::visible(entry.value)),
            None => Found::Nothing,
        }
    }

    pub fn explain_filter(&self, hash: u64) -> ohbf::Probe {
        self.filter.explain_hash(hash)
    }

    /// Every version of every key, in order.
    pub fn entries(&self) -> impl Iterator<Item = Entry<'_>> {
        const PREFETCH_NODES: usize = 16;
        let nodes = sort::by_key(Node::back_from(self.newest.get()));
        let fetch = move |index: usize| {
            nodes
                .get(index + PREFETCH_NODES)
                .inspect(|ahead| ahead.prefetch());
            nodes.get(index).copied()
        };
        (0..).map_while(fetch).flat_map(Node::versions).map(shorten)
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

/// Ties bytes in the arena to a borrow of their memtable.
fn shorten<'a>(entry: Entry<'static>) -> Entry<'a> {
    entry
}

/// Walks a memtable, giving for each key only the version visible at one sequence number.
pub(crate) struct MemtableCursor {
    here: Option<(Node<'static>, Entry<'static>)>,
    memtable: Arc<Memtable>,
    range: Arc<KeyRange>,
    seq: SeqNo,
    direction: Direction,
}

impl MemtableCursor {
    /// Starts at the near end of `range`. It need not stop at the far end.
    pub fn new(
        memtable: Arc<Memtable>,
        range: &Arc<KeyRange>,
        seq: SeqNo,
        direction: Direction,
    ) -> Self {
        memtable.list.catch_up(&memtable.newest);
        let start = match direction {
            Direction::Forward => memtable.list.first_from(&range.start),
            Direction::Backward => memtable.list.last_before(range.end.as_deref()),
        };
        let mut cursor = Self {
            here: None,
            memtable,
            range: range.clone(),
            seq,
            direction,
        };
        cursor.settle(start);
        cursor
    }

    fn step(&self, node: Node<'static>) -> Option<Node<'static>> {
        match self.direction {
            Direction::Forward => node.next(),
            Direction::Backward => self.memtable.list.last_before(Some(node.key())),
        }
    }

    fn settle(&mut self, mut next: Option<Node<'static>>) {
        self.here = None;
        while let Some(node) = next {
            if let Some(entry) = node.visible_at(self.seq) {
                self.here = Some((node, entry));
                return;
            }
            // Any number of keys may be too new for an old snapshot.
            let key = node.key();
            next = self
                .step(node)
                .filter(|_| !self.range.starts_after(key) && !self.range.ends_before(key));
        }
    }
}

impl Cursor for MemtableCursor {
    #[inline]
    fn entry(&self) -> Option<Entry<'_>> {
        self.here.map(|(_, entry)| entry)
    }

    fn advance(&mut self) -> Result<()> {
        self.settle(self.here.and_then(|(node, _)| self.step(node)));
        Ok(())
    }
}
