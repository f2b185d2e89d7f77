//! The sorted separators that fences are built from.
//!
//! Each is kept without most of the bytes that it shares with the one before. So the list takes memory in
//! proportion to the fences in a table's file, however long the separators are.

use std::ops::Range;

use crate::base::key::{WORD_BYTES, shared_len};

/// The most bytes of a separator that one node holds. A separator keeps this many of its shared bytes, so
/// it has all that a node needs unless it ties there with the one before.
pub(super) const NODE_BYTES: usize = 2 * WORD_BYTES;

#[derive(Default)]
pub(crate) struct Separators {
    list: Vec<Separator>,
    tails: Vec<u8>,
    last: Vec<u8>,
}

struct Separator {
    /// How many leading bytes it shares with the one before.
    shared: usize,
    /// Where its bytes lie in `tails`, other than those that were dropped.
    tail: Range<usize>,
}

impl Separator {
    fn dropped(&self) -> usize {
        self.shared.saturating_sub(NODE_BYTES)
    }
}

impl Separators {
    /// Adds the separator that is the first `kept` bytes of the [last](Self::last), and then `suffix`.
    /// It must not sort before the last.
    pub fn push(&mut self, kept: usize, suffix: &[u8]) {
        let shared = kept + shared_len(&self.last[kept..], suffix);
        self.last.truncate(kept);
        self.last.extend_from_slice(suffix);
        let start = self.tails.len();
        let mut separator = Separator {
            shared,
            tail: start..start,
        };
        self.tails
            .extend_from_slice(&self.last[separator.dropped()..]);
        separator.tail.end = self.tails.len();
        self.list.push(separator);
    }

    /// It is empty if there is none.
    pub fn last(&self) -> &[u8] {
        &self.last
    }

    pub(super) fn count(&self) -> usize {
        self.list.len()
    }

    pub(super) fn len_of(&self, rank: usize) -> usize {
        self.list[rank].dropped() + self.list[rank].tail.len()
    }

    /// A separator's bytes from `depth`. It must share at most [`NODE_BYTES`] of them with the one before.
    pub(super) fn rest(&self, rank: usize, depth: usize) -> &[u8] {
        let separator = &self.list[rank];
        let tail = &self.tails[separator.tail.clone()];
        tail.get(depth - separator.dropped()..).unwrap_or_default()
    }

    /// The bytes from `depth` that all separators with `ranks` go on with. `ranks` must be those of a node.
    pub(super) fn common(&self, ranks: Range<usize>, depth: usize) -> &[u8] {
        let Some((_, others)) = self.list[ranks.clone()].split_first() else {
            return &[];
        };
        let first = self.rest(ranks.start, depth);
        let lens = others.iter().map(|it| it.shared.saturating_sub(depth));
        &first[..lens.fold(first.len(), usize::min)]
    }

    /// The leading 0 of the node at `depth`, and then each distinct entry of the separators with `ranks`.
    /// Each comes with the ranks that have it.
    pub(super) fn node_entries<T: Copy + Default + Eq>(
        &self,
        ranks: Range<usize>,
        depth: usize,
        entry_of: impl Fn(usize) -> T,
    ) -> Vec<(T, Range<usize>)> {
        let mut entries = vec![(T::default(), ranks.start..ranks.start)];
        for rank in ranks.clone() {
            let ties = |entry| self.list[rank].dropped() > depth || entry_of(rank) == entry;
            match entries.last_mut() {
                Some((entry, tied)) if rank > ranks.start && ties(*entry) => tied.end += 1,
                _ => entries.push((entry_of(rank), rank..rank + 1)),
            }
        }
        entries
    }
}
