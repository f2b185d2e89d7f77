//! Finds a memtable's node by the key's hash, in two or three cache misses where the skip list
//! takes a dozen. Open addressing with linear probing; one writer at a time.

use std::sync::Arc;

use arc_swap::ArcSwap;

use super::node::{Link, Node};
use crate::base::prefetch;

const FIRST_SLOTS: usize = 64;

pub(super) struct Index<'a> {
    /// Replaced by a larger table when half full. A reader still on the old one misses only keys
    /// that are too new for it.
    table: ArcSwap<Slots<'a>>,
}

struct Slots<'a> {
    /// A power of two of them.
    links: Box<[Link<'a>]>,
    /// Random and odd, so that nobody can choose keys that crowd one stretch of slots.
    multiplier: u64,
}

impl<'a> Index<'a> {
    pub fn new() -> Self {
        Self {
            table: ArcSwap::from_pointee(Slots::new(FIRST_SLOTS, fastrand::u64(..) | 1)),
        }
    }

    pub fn prefetch(&self, hash: u64) {
        if let Some(link) = self.table.load().probe(hash).next() {
            prefetch::line(link);
        }
    }

    #[inline]
    pub fn find(&self, key: &[u8], hash: u64) -> Option<Node<'a>> {
        self.table
            .load()
            .probe(hash)
            .map_while(Link::get)
            .inspect(|node| node.prefetch())
            .find(|node| node.key() == key)
    }

    /// Adds a node whose key is new to an index that holds `keys` others.
    pub fn insert(&self, node: Node<'a>, hash: u64, keys: u64) {
        let table = self.table.load();
        table.place(node, hash);
        if keys * 2 >= table.links.len() as u64 {
            let larger = Slots::new(table.links.len() * 4, table.multiplier);
            for node in table.links.iter().filter_map(Link::get) {
                larger.place(node, ohbf::hash(node.key()));
            }
            self.table.store(Arc::new(larger));
        }
    }
}

impl<'a> Slots<'a> {
    fn new(slots: usize, multiplier: u64) -> Self {
        Self {
            links: std::iter::repeat_with(Link::default).take(slots).collect(),
            multiplier,
        }
    }

    /// The slots where `hash` may be, in order.
    #[inline]
    fn probe(&self, hash: u64) -> impl Iterator<Item = &Link<'a>> {
        let home = hash.wrapping_mul(self.multiplier) >> (u64::BITS - self.links.len().ilog2());
        let (before, from_home) = self.links.split_at(home as usize);
        from_home.iter().chain(before)
    }

    fn place(&self, node: Node<'a>, hash: u64) {
        let free = self.probe(hash).find(|link| link.get().is_none());
        free.expect("the table is at most half full")
            .set(Some(node));
    }
}
