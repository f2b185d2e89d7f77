//! Walks a memtable in key order: for a scan, and for its flush.

use std::ops::Range;
use std::sync::Arc;

use super::node::{Node, Versions};
use super::order::Chunk;
use super::{Memtable, sort};
use crate::base::entry::{Entry, InternalKey, SeqNo};
use crate::base::error::Result;
use crate::base::range::KeyRange;
use crate::structures::cursor::{Cursor, Direction, Entries};
use crate::structures::range_tombstones::RangeTombstones;

const PREFETCH_NODES: usize = 16;

impl Memtable {
    /// Gives `add` cursors that together hold the keys in `range`, each with the version visible at
    /// `seq`.
    ///
    /// A key that has only later versions comes with its oldest, which the caller must pass. If a cursor
    /// passed such keys by itself, each seek of an old snapshot would walk all that were written since.
    pub fn cursors(
        self: &Arc<Self>,
        range: &KeyRange,
        seq: SeqNo,
        mut add: impl FnMut(ChunkCursor),
    ) {
        let mut order = self.order.lock();
        order.catch_up(self.newest.get());
        order.merge_some();
        let meets_range = |chunk: &&Chunk<'_>| {
            !range.starts_after(chunk[chunk.len() - 1].key()) && !range.ends_before(chunk[0].key())
        };
        let chunks: Vec<_> = order.chunks().filter(meets_range).cloned().collect();
        drop(order);
        for chunk in chunks {
            let start = if range.starts_after(chunk[0].key()) {
                count_before(&chunk, &range.start)
            } else {
                0
            };
            let rest = &chunk[start..];
            let len = range
                .end
                .as_ref()
                .map_or(rest.len(), |end| count_near(rest, end));
            if len > 0 {
                add(ChunkCursor {
                    here: None,
                    ahead: 0..0,
                    within: start..start + len,
                    direction: Direction::Forward,
                    seq,
                    chunk,
                    memtable: self.clone(),
                });
            }
        }
    }

    /// About the size of the newest keys and values in `range`.
    pub fn approximate_bytes(self: &Arc<Self>, range: &KeyRange) -> u64 {
        const SAMPLES: usize = 64;
        let mut bytes = 0;
        self.cursors(range, SeqNo::MAX, |cursor| {
            let nodes = cursor.nodes();
            for nodes in nodes.chunks(nodes.len().div_ceil(SAMPLES)) {
                let sample = nodes[0].newest();
                bytes += (nodes.len() * (sample.key.len() + sample.value.len())) as u64;
            }
        });
        bytes
    }

    /// Every version up to `seq` of every key.
    pub fn sorted(&self, seq: SeqNo) -> SortedEntries<'_> {
        SortedEntries {
            nodes: sort::by_key(Node::back_from(self.newest.get())),
            next_node: 0,
            versions: None,
            here: None,
            seq,
        }
        .started()
    }
}

fn count_before(nodes: &[Node<'_>], key: &[u8]) -> usize {
    nodes.partition_point(|node| node.key() < key)
}

/// The same, in fewer cache misses if the answer is small.
fn count_near(nodes: &[Node<'_>], key: &[u8]) -> usize {
    let mut end = 1;
    while end < nodes.len() && nodes[end - 1].key() < key {
        end *= 8;
    }
    count_before(&nodes[..end.min(nodes.len())], key)
}

/// Walks one sorted chunk.
pub(crate) struct ChunkCursor {
    here: Option<Entry<'static>>,
    /// The nodes still to come, and all those in the scan's range.
    ahead: Range<usize>,
    within: Range<usize>,
    direction: Direction,
    /// Of each key it gives the version that is visible at this number, if there is one.
    pub seq: SeqNo,
    chunk: Chunk<'static>,
    /// It keeps the nodes alive.
    memtable: Arc<Memtable>,
}

impl ChunkCursor {
    /// All that are in the scan's range.
    pub(super) fn nodes(&self) -> &[Node<'static>] {
        &self.chunk[self.within.clone()]
    }

    /// How many keys of the scan's range it has.
    pub fn len(&self) -> usize {
        self.within.len()
    }

    /// The version that it sees of the key with this rank.
    pub fn nth(&self, rank: usize) -> Option<Entry<'_>> {
        self.nodes()[rank].visible_at(self.seq)
    }

    /// Jumps over the entries from here on that `tombstones` hide.
    pub fn pass_hidden(&mut self, tombstones: &RangeTombstones) -> Result<()> {
        let max_seq = self.memtable.max_overlying_seq.get().min(self.seq);
        match self
            .here
            .and_then(|it| tombstones.hidden_range(it.key, max_seq))
        {
            Some(hidden) => self.seek_past(&hidden, self.direction),
            None => Ok(()),
        }
    }
}

impl Entries for ChunkCursor {
    #[inline]
    fn key(&self) -> Option<InternalKey<'_>> {
        self.here.as_ref().map(Entry::internal_key)
    }

    #[inline]
    fn value(&self) -> Option<&[u8]> {
        Some(self.here?.value)
    }

    #[inline]
    fn advance(&mut self) -> Result<()> {
        self.here = None;
        if let Some(index) = self.direction.take(&mut self.ahead) {
            if let Some(next) = self.direction.take(&mut self.ahead.clone()) {
                self.chunk[next].prefetch();
            }
            self.here = Some(self.chunk[index].visible_or_oldest(self.seq));
        }
        Ok(())
    }
}

impl Cursor for ChunkCursor {
    fn seek(&mut self, bound: Option<&[u8]>, direction: Direction) -> Result<()> {
        let Range { start, end } = self.within;
        let nodes = &self.chunk[start..end];
        self.ahead = match (bound, direction) {
            (None, _) => start..end,
            // A scan's first seek is to an end of its range, which has been searched for already.
            (Some(key), Direction::Forward) if key <= nodes[0].key() => start..end,
            (Some(key), Direction::Backward) if key > nodes[nodes.len() - 1].key() => start..end,
            (Some(key), Direction::Forward) => start + count_before(nodes, key)..end,
            (Some(key), Direction::Backward) => start..start + count_before(nodes, key),
        };
        self.direction = direction;
        self.advance()
    }

    fn end(&mut self) {
        (self.here, self.ahead) = (None, 0..0);
    }
}

/// All of a memtable. Sorting it afresh is quicker than merging its chunks.
pub(crate) struct SortedEntries<'a> {
    nodes: Vec<Node<'static>>,
    next_node: usize,
    versions: Option<Versions<'static>>,
    here: Option<Entry<'a>>,
    seq: SeqNo,
}

impl<'a> SortedEntries<'a> {
    /// How many distinct keys there are.
    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    /// The newest version of the key with this rank.
    pub fn nth(&self, rank: usize) -> Entry<'a> {
        self.nodes[rank].newest()
    }

    /// The ranks of the keys in `range`.
    pub fn ranks(&self, range: &KeyRange) -> Range<usize> {
        let rank = |key: &Vec<u8>| count_before(&self.nodes, key);
        rank(&range.start)..range.end.as_ref().map_or(self.len(), rank)
    }

    fn started(mut self) -> Self {
        self.step();
        self
    }

    #[inline]
    fn step(&mut self) {
        loop {
            let versions = self.versions.as_mut();
            self.here = versions.and_then(|all| all.find(|entry| entry.seq <= self.seq));
            if self.here.is_some() || self.next_node == self.nodes.len() {
                return;
            }
            if let Some(ahead) = self.nodes.get(self.next_node + PREFETCH_NODES) {
                ahead.prefetch();
            }
            self.versions = Some(self.nodes[self.next_node].versions());
            self.next_node += 1;
        }
    }
}

impl Entries for SortedEntries<'_> {
    #[inline]
    fn key(&self) -> Option<InternalKey<'_>> {
        self.here.as_ref().map(Entry::internal_key)
    }

    #[inline]
    fn value(&self) -> Option<&[u8]> {
        Some(self.here?.value)
    }

    #[inline]
    fn advance(&mut self) -> Result<()> {
        self.step();
        Ok(())
    }
}
