//! The nodes below the root, which tell apart the separators that tie in their heads.
//!
//! A child takes fourteen bytes at a step, so that URLs and paths need few steps. If all the separators of
//! a child go on with the same long stretch of bytes, that stretch is kept whole as the child's stem, and
//! one comparison passes it. Most small children take the same number of steps, which the CPU predicts.

use std::cmp::Ordering;
use std::hint::select_unpredictable;
use std::ops::Range;

use super::separators::{NODE_BYTES, Separators};
use crate::base::key::{WORD_BYTES, has_more, word_at};
use crate::structures::prefetch;

/// A child with up to this many entries is searched in a fixed number of steps.
const SMALL_NODE_LEN: usize = 16;
/// A search of a child asks for all entries that are left once there are at most this many.
const PREFETCH_LEN: usize = 64;
/// A shorter stretch makes a chain of nodes instead. Such a chain takes over four times the memory of its
/// bytes, and a search steps through every node of it.
pub(super) const MIN_STEM_BYTES: usize = 4 * NODE_BYTES;

/// Two [words](word_at) of a key.
type Words = [u64; 2];

#[derive(Debug, Default)]
pub(super) struct Children {
    /// Those of all nodes, and then padding, so that [`SMALL_NODE_LEN`] entries can be taken from the
    /// start of any node.
    entries: Vec<Entry>,
    stems: Vec<Stem>,
}

#[derive(Debug, Clone, Default)]
struct Entry {
    words: Words,
    branch: Branch,
}

#[derive(Debug, Clone, Default)]
pub(super) struct Branch {
    /// The rank of a key that sorts from this entry up to the next. If the key ties with the entry and
    /// there is a child, the child decides instead.
    pub rank: u32,
    /// The child's place in `entries`. An empty range starts at the index of the child's stem instead, or
    /// past all stems if there is no child. That keeps a branch at twelve bytes.
    pub child: Range<u32>,
}

#[derive(Debug)]
struct Stem {
    bytes: Box<[u8]>,
    /// The rank of a key that reaches the stem and sorts before it.
    rank_before: u32,
    /// The place in `entries` of the node that follows the stem.
    child: Range<u32>,
}

/// A node that is still to be added: the place of its parent's entry, its ranks, and its depth.
type Waiting = (usize, Range<usize>, usize);

impl Children {
    /// Adds the nodes for the separators with `ranks`, which tie up to `depth`. Returns the
    /// [`Branch::child`] that leads to them.
    pub fn add(
        &mut self,
        separators: &Separators,
        ranks: Range<usize>,
        depth: usize,
    ) -> Range<u32> {
        // A list, since long keys could nest deeper than the stack allows.
        let mut waiting = Vec::new();
        let top = self.add_node(separators, ranks, depth, &mut waiting);
        while let Some((parent, ranks, depth)) = waiting.pop() {
            let child = self.add_node(separators, ranks, depth, &mut waiting);
            self.entries[parent].branch.child = child;
        }
        top
    }

    fn add_node(
        &mut self,
        separators: &Separators,
        ranks: Range<usize>,
        depth: usize,
        waiting: &mut Vec<Waiting>,
    ) -> Range<u32> {
        let stem = Some(separators.common(ranks.clone(), depth));
        let stem = stem.filter(|it| it.len() >= MIN_STEM_BYTES);
        let depth = depth + stem.map_or(0, <[u8]>::len);
        let words_of = |rank| match separators.rest(rank, depth) {
            [] => words_past_end(separators.len_of(rank)),
            rest => words_at(rest, 0),
        };
        let (start, rank_before) = (self.entries.len() as u32, ranks.start as u32);
        for (words, tied) in separators.node_entries(ranks, depth, words_of) {
            if words.into_iter().all(has_more) {
                waiting.push((self.entries.len(), tied.clone(), depth + NODE_BYTES));
            }
            let branch = Branch::after(tied);
            self.entries.push(Entry { words, branch });
        }
        let child = start..self.entries.len() as u32;
        let Some(bytes) = stem.map(Box::from) else {
            return child;
        };
        let index = self.stems.len() as u32;
        self.stems.push(Stem {
            bytes,
            rank_before,
            child,
        });
        index..index
    }

    /// Makes the nodes ready to be searched.
    pub fn finish(mut self) -> Self {
        if !self.entries.is_empty() {
            let padded = self.entries.len() + SMALL_NODE_LEN;
            self.entries.resize(padded, Entry::default());
        }
        self.entries.shrink_to_fit();
        self.stems.shrink_to_fit();
        self
    }

    /// The rank of a key that ties up to `depth` with the entry that has `branch`.
    #[inline(always)]
    pub fn rank<'a>(
        &'a self,
        mut branch: &'a Branch,
        key: &[u8],
        mut depth: usize,
        guess: impl Fn(usize),
    ) -> usize {
        loop {
            let mut child = &branch.child;
            if child.is_empty() {
                let Some(stem) = self.stems.get(child.start as usize) else {
                    break;
                };
                match stem.place_of(key, depth) {
                    Ordering::Less => return stem.rank_before as usize,
                    Ordering::Equal => (child, depth) = (&stem.child, depth + stem.bytes.len()),
                    Ordering::Greater => break,
                }
            }
            let wanted @ [high, low] = words_at(key, depth);
            // This is `it.words <= wanted`, of which the compiler would make a branch. The sum cannot
            // overflow, since no word is `u64::MAX`.
            let is_passed = |it: &Entry| it.words[0] < high + u64::from(it.words[1] <= low);
            let (mut start, mut len) = (child.start as usize, child.len());
            if len > SMALL_NODE_LEN {
                while len > PREFETCH_LEN {
                    halve(&mut start, &mut len, |at| is_passed(&self.entries[at]));
                }
                prefetch::items(&self.entries[start..start + len]);
                while len > SMALL_NODE_LEN {
                    halve(&mut start, &mut len, |at| is_passed(&self.entries[at]));
                }
            }
            let (small, mut at) = (&self.entries[start..start + SMALL_NODE_LEN], 0);
            prefetch::items(small);
            guess((branch.rank as usize).saturating_sub(len / 2));
            // A node in a chain has one entry besides its 0.
            let steps = if len <= 2 { 1 } else { SMALL_NODE_LEN.ilog2() };
            for _ in 0..steps {
                halve(&mut at, &mut len, |at| {
                    is_passed(&small[at % SMALL_NODE_LEN])
                });
            }
            let entry = &small[at % SMALL_NODE_LEN];
            (branch, depth) = (&entry.branch, depth + NODE_BYTES);
            if entry.words != wanted {
                break;
            }
        }
        branch.rank as usize
    }
}

impl Branch {
    pub fn after(ranks: Range<usize>) -> Self {
        let (rank, child) = (ranks.end as u32, u32::MAX..u32::MAX);
        Self { rank, child }
    }
}

impl Stem {
    /// Whether the key's bytes from `depth` sort before the stem, start with it, or sort after it.
    #[cold]
    fn place_of(&self, key: &[u8], depth: usize) -> Ordering {
        let rest = key.get(depth..).unwrap_or_default();
        rest[..rest.len().min(self.bytes.len())].cmp(&self.bytes)
    }
}

/// One step of a binary search for the last of `len` places from `start` that passes `test`.
#[inline(always)]
pub(super) fn halve(start: &mut usize, len: &mut usize, test: impl FnOnce(usize) -> bool) {
    let half = *len / 2;
    *start = select_unpredictable(test(*start + half), *start + half, *start);
    *len -= half;
}

/// The fourteen bytes from `depth`.
#[inline(always)]
fn words_at(key: &[u8], depth: usize) -> Words {
    match key.len().checked_sub(depth) {
        None | Some(0) => words_past_end(key.len()),
        Some(..=WORD_BYTES) => [word_at(key, depth), 0],
        Some(_) => [word_at(key, depth), word_at(key, depth + WORD_BYTES)],
    }
}

/// A key that has no bytes left gives its length instead, which tells it from the keys that have the same
/// head only because a head is padded with zeroes.
#[inline(always)]
fn words_past_end(key_len: usize) -> Words {
    [0, key_len as u64]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_stretches_of_keys_take_no_nodes() {
        let (mut separators, mut children) = (Separators::default(), Children::default());
        for member in 0..3 {
            separators.push(0, &[&[7; 500][..], &[member], &[9; 500]].concat());
        }
        children.add(&separators, 0..3, 0);
        // One node tells the three apart, and each then has a stem and a node that marks its end.
        assert_eq!(
            (children.entries.len(), children.stems.len()),
            (4 + 3 * 2, 1 + 3)
        );
    }
}
