//! Sorts a memtable's nodes by key, reading each key once for every seven bytes that it shares
//! with another. Comparing the keys themselves would miss the cache at every comparison.

use super::node::Node;
use crate::base::key::{WORD_BYTES, word_at};

/// The keys must be distinct.
pub(super) fn by_key<'a>(nodes: impl Iterator<Item = Node<'a>>) -> Vec<Node<'a>> {
    let mut sorted: Vec<_> = nodes.map(|node| (0, node)).collect();
    let mut unsorted = vec![(0..sorted.len(), 0)];
    while let Some((range, depth)) = unsorted.pop() {
        let mut start = range.start;
        let group = &mut sorted[range];
        for (word, node) in group.iter_mut() {
            *word = word_at(node.key(), depth);
        }
        group.sort_unstable_by_key(|&(word, _)| word);
        for tied in group.chunk_by(|a, b| a.0 == b.0) {
            if tied.len() > 1 {
                unsorted.push((start..start + tied.len(), depth + WORD_BYTES));
            }
            start += tied.len();
        }
    }
    sorted.into_iter().map(|(_, node)| node).collect()
}
