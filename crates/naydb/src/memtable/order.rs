//! Keeps a memtable's nodes in key order, as a few sorted chunks that a scan merges.
//!
//! One sorted structure would cost each write more than all else together, and most memtables are
//! never scanned. So the writer only sorts each few thousand new nodes, while they are still in
//! its cache. Each scan sorts what is left, and does a bounded share of merging the chunks.

use std::sync::Arc;

use super::node::Node;
use super::sort;

/// The writer sorts this many nodes at a time, in about a quarter of a millisecond.
pub(super) const CHUNK_NODES: u64 = 4096;
/// Two chunks are merged unless one is over this many times as long as the other.
const MAX_RATIO: usize = 8;
/// How many nodes a scan merges for each chunk. It is a few times the cost of seeking in one.
const EFFORT_NODES: usize = 64;
const PREFETCH_NODES: usize = 8;

pub(super) type Chunk<'a> = Arc<Vec<Node<'a>>>;

#[derive(Default)]
pub(super) struct Order<'a> {
    /// Longest first. None is empty.
    chunks: Vec<Chunk<'a>>,
    /// Two more chunks, too long for one scan to merge.
    merging: Option<Merging<'a>>,
    /// This node and all that were added before it are in a chunk.
    newest: Option<Node<'a>>,
}

impl<'a> Order<'a> {
    /// Makes a chunk of `newest` and the nodes before it that are in none.
    pub fn catch_up(&mut self, newest: Option<Node<'a>>) {
        if newest != self.newest {
            let missing = Node::back_from(newest).take_while(|&node| Some(node) != self.newest);
            self.add(sort::by_key(missing));
            self.newest = newest;
        }
    }

    /// Does one scan's share of the merging, and returns how many nodes that moved.
    pub fn merge_some(&mut self) -> usize {
        let effort = EFFORT_NODES * (self.chunks.len() + 2);
        let mut moved = 0;
        while let Some(at) = self.shortest_pair() {
            let len = self.chunks[at].len() + self.chunks[at + 1].len();
            if moved + len > effort && self.merging.is_some() {
                break;
            }
            let mut pair = Merging::new([self.chunks.remove(at), self.chunks.remove(at)]);
            if moved + len > effort && !pair.is_done() {
                self.merging = Some(pair);
            } else {
                moved += pair.advance(len);
                self.add(pair.merged);
            }
        }
        moved += self.merging.as_mut().map_or(0, |pair| pair.advance(effort));
        if let Some(pair) = self.merging.take_if(|pair| pair.is_done()) {
            self.add(pair.merged);
        }
        moved
    }

    pub fn chunks(&self) -> impl Iterator<Item = &Chunk<'a>> {
        let merging = self.merging.iter().flat_map(|pair| &pair.inputs);
        self.chunks.iter().chain(merging)
    }

    fn add(&mut self, nodes: Vec<Node<'a>>) {
        let place = self
            .chunks
            .partition_point(|chunk| chunk.len() >= nodes.len());
        self.chunks.insert(place, nodes.into());
    }

    /// The index of the first of the two shortest chunks that are worth merging.
    fn shortest_pair(&self) -> Option<usize> {
        self.chunks
            .windows(2)
            .rposition(|pair| pair[0].len() <= MAX_RATIO * pair[1].len())
    }
}

struct Merging<'a> {
    inputs: [Chunk<'a>; 2],
    taken: [usize; 2],
    merged: Vec<Node<'a>>,
}

impl<'a> Merging<'a> {
    fn new(inputs: [Chunk<'a>; 2]) -> Self {
        let mut pair = Self {
            merged: Vec::with_capacity(inputs[0].len() + inputs[1].len()),
            inputs,
            taken: [0; 2],
        };
        // Keys that were written in order need only be copied, which takes next to no time.
        for [first, second] in [[0, 1], [1, 0]].map(|order| order.map(|side| &pair.inputs[side])) {
            if first[first.len() - 1].key() < second[0].key() {
                pair.merged.extend(first.iter().chain(second.iter()));
                pair.taken = [pair.inputs[0].len(), pair.inputs[1].len()];
            }
        }
        pair
    }

    fn is_done(&self) -> bool {
        self.merged.len() == self.inputs[0].len() + self.inputs[1].len()
    }

    /// Moves up to `nodes` into place, and returns how many.
    fn advance(&mut self, nodes: usize) -> usize {
        for moved in 0..nodes {
            let side = match [0, 1].map(|side| self.inputs[side].get(self.taken[side])) {
                [Some(first), Some(second)] => usize::from(second.key() < first.key()),
                [Some(_), None] => 0,
                [None, Some(_)] => 1,
                [None, None] => return moved,
            };
            let rest = &self.inputs[side][self.taken[side]..];
            if let Some(ahead) = rest.get(PREFETCH_NODES) {
                ahead.prefetch_key();
            }
            self.merged.push(rest[0]);
            self.taken[side] += 1;
        }
        nodes
    }
}
