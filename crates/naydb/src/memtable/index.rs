//! Finds a memtable's node by its key, in two or three cache misses where a search of the order
//! takes a dozen. Open addressing with linear probing; one writer at a time.
//!
//! It grows by adding a larger layer, since moving the keys would hold up a write for tens of
//! milliseconds. The second layer is sized for all expected keys, so there are seldom more.

use std::hash::BuildHasher;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::node::{Link, Node};
use crate::structures::prefetch;
use crate::sync::{AtomicUsize, RandomState};

const FIRST_KEYS: usize = 128;
/// The first keys of a layer each touch a page of their own, so expectation counts only up to here.
const MAX_EXPECTED_KEYS: u64 = 1 << 20;
const GROWTH: usize = 4;
/// Enough for more keys than any memory holds.
const MAX_LAYERS: usize = 16;

pub(super) struct Index<'a> {
    /// Randomly seeded. The filters' hash is fixed by the format, so keys can be chosen to collide
    /// in that.
    hasher: RandomState,
    used_layers: AtomicUsize,
    /// Each has a power of two of slots, of which at most half are full.
    layers: [OnceLock<Box<[Link<'a>]>>; MAX_LAYERS],
    /// How many more keys the newest layer takes.
    room: AtomicUsize,
    expected_keys: usize,
}

impl<'a> Index<'a> {
    pub fn new(expected_keys: u64) -> Self {
        Self {
            hasher: RandomState::default(),
            used_layers: AtomicUsize::new(0),
            layers: [const { OnceLock::new() }; _],
            room: AtomicUsize::new(0),
            expected_keys: expected_keys.min(MAX_EXPECTED_KEYS) as usize,
        }
    }

    #[inline]
    pub fn hash(&self, key: &[u8]) -> u64 {
        self.hasher.hash_one(key)
    }

    #[inline]
    pub fn prefetch(&self, hash: u64) {
        if let Some(link) = self
            .layers()
            .next()
            .and_then(|slots| probe(slots, hash).next())
        {
            prefetch::line(link);
        }
    }

    #[inline]
    pub fn find(&self, key: &[u8], hash: u64) -> Option<Node<'a>> {
        for slots in self.layers() {
            for node in probe(slots, hash).map_while(Link::get) {
                node.prefetch();
                if node.key() == key {
                    return Some(node);
                }
            }
        }
        None
    }

    #[cfg(test)]
    pub fn slots_passed(&self, key: &[u8]) -> usize {
        let full = |slots| probe(slots, self.hash(key)).map_while(Link::get).count();
        self.layers().map(full).sum()
    }

    /// Makes room for `keys` more, or says that there is no memory.
    pub fn reserve(&self, keys: usize) -> bool {
        if self.room.load(Relaxed) >= keys {
            return true;
        }
        let planned = match self.layers().next() {
            Some(last) => self.expected_keys.max(last.len() / 2 * GROWTH),
            None => FIRST_KEYS,
        };
        let room = keys.max(planned).next_power_of_two();
        let Some(slots) = Link::empty_slice(2 * room) else {
            return false;
        };
        let used = self.used_layers.load(Relaxed);
        self.layers[used].get_or_init(|| slots);
        self.used_layers.store(used + 1, Release);
        self.room.store(room, Relaxed);
        true
    }

    /// Adds a node whose key is new.
    pub fn insert(&self, node: Node<'a>, hash: u64) {
        assert!(self.reserve(1), "there is no memory for a memtable's index");
        self.room.store(self.room.load(Relaxed) - 1, Relaxed);
        let newest = self.layers().next().unwrap_or_default();
        let free = probe(newest, hash).find(|link| link.get().is_none());
        free.expect("a layer is at most half full").set(node);
    }

    /// Newest first.
    #[inline]
    fn layers(&self) -> impl Iterator<Item = &[Link<'a>]> {
        let used = &self.layers[..self.used_layers.load(Acquire)];
        used.iter().rev().filter_map(|layer| Some(&**layer.get()?))
    }
}

/// The slots where `hash` may be, in order.
#[inline]
fn probe<T>(slots: &[T], hash: u64) -> impl Iterator<Item = &T> {
    let (before, from_home) = slots.split_at(hash as usize & (slots.len() - 1));
    from_home.iter().chain(before)
}
