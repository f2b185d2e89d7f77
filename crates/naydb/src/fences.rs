//! Says where a key falls among sorted separators, by comparing integers instead of strings.
//!
//! It is a trie that takes seven bytes at a step. A node stores once the prefix that all its
//! separators share, then their next seven bytes as sorted words. Separators that tie on a word
//! go on in a child node. Random keys need only the root; `user0000...` loses its zeroes to the
//! root's prefix; URLs take a step or two more, each within a much smaller set.

use std::collections::VecDeque;
use std::ops::Range;

use crate::key::{WORD_BYTES, goes_on, shared_len, word_at};

#[derive(Debug, Default)]
pub(crate) struct Fences {
    /// The root is first.
    nodes: Vec<Node>,
    prefixes: Vec<u8>,
    words: Vec<u64>,
    /// One for each word.
    branches: Vec<Branch>,
}

#[derive(Debug)]
struct Node {
    prefix: Range<u32>,
    words: Range<u32>,
    /// The separators under this node.
    ranks: Range<u32>,
}

#[derive(Debug, Clone, Copy)]
struct Branch {
    /// The separators up to and including those with this word.
    rank: u32,
    /// Where they go on, if the word [`goes_on`].
    child: u32,
}

impl Fences {
    /// `separators` must be sorted; they may repeat.
    pub fn new(separators: &[Vec<u8>]) -> Self {
        let mut fences = Self::default();
        // A queue, since long keys could nest deeper than the stack allows.
        let mut waiting = VecDeque::from([(0..separators.len(), 0)]);
        while let Some((ranks, depth)) = waiting.pop_front() {
            let group = &separators[ranks.clone()];
            let [first, last] =
                [group.first(), group.last()].map(|end| end.map_or(&[][..], |end| &end[depth..]));
            let prefix = &first[..shared_len(first, last)];
            let depth = depth + prefix.len();
            let (prefix_start, words_start) =
                (fences.prefixes.len() as u32, fences.words.len() as u32);
            fences.prefixes.extend_from_slice(prefix);

            let mut rank = ranks.start;
            for tied in group.chunk_by(|a, b| word_at(a, depth) == word_at(b, depth)) {
                let word = word_at(&tied[0], depth);
                if goes_on(word) {
                    waiting.push_back((rank..rank + tied.len(), depth + WORD_BYTES));
                }
                rank += tied.len();
                fences.words.push(word);
                fences.branches.push(Branch {
                    rank: rank as u32,
                    child: (fences.nodes.len() + waiting.len()) as u32,
                });
            }
            fences.nodes.push(Node {
                prefix: prefix_start..fences.prefixes.len() as u32,
                words: words_start..fences.words.len() as u32,
                ranks: ranks.start as u32..ranks.end as u32,
            });
        }
        fences.nodes.shrink_to_fit();
        fences.prefixes.shrink_to_fit();
        fences.words.shrink_to_fit();
        fences.branches.shrink_to_fit();
        fences
    }

    /// How many separators are less than or equal to `key`.
    #[inline]
    pub fn rank(&self, key: &[u8]) -> usize {
        let (mut node, mut depth) = (&self.nodes[0], 0);
        loop {
            if !node.prefix.is_empty() {
                let prefix = &self.prefixes[node.prefix.start as usize..node.prefix.end as usize];
                if !key[depth..].starts_with(prefix) {
                    let rank = if &key[depth..] < prefix {
                        node.ranks.start
                    } else {
                        node.ranks.end
                    };
                    return rank as usize;
                }
                depth += prefix.len();
            }
            let word = word_at(key, depth);
            let words = &self.words[node.words.start as usize..node.words.end as usize];
            let Some(last) = words.partition_point(|&other| other <= word).checked_sub(1) else {
                return node.ranks.start as usize;
            };
            let branch = self.branches[node.words.start as usize + last];
            if words[last] != word || !goes_on(word) {
                return branch.rank as usize;
            }
            (node, depth) = (&self.nodes[branch.child as usize], depth + WORD_BYTES);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Keys that share long stretches, end anywhere, and are full of the bytes that pad and sort last.
    fn awkward_key(rng: &mut fastrand::Rng) -> Vec<u8> {
        let pieces: [&[u8]; 6] = [
            b"\0",
            b"\xFF",
            b"a",
            b"\0\0\0\0\0\0\0",
            b"https://example.org/",
            b"b",
        ];
        (0..rng.usize(..7))
            .flat_map(|_| pieces[rng.usize(..pieces.len())])
            .copied()
            .collect()
    }

    #[test]
    fn rank_equals_a_plain_binary_search() {
        let mut rng = fastrand::Rng::with_seed(1);
        for count in (0..40).chain([300, 5000]) {
            let mut separators: Vec<_> = (0..count).map(|_| awkward_key(&mut rng)).collect();
            separators.sort();
            let fences = Fences::new(&separators);
            for key in (0..500)
                .map(|_| awkward_key(&mut rng))
                .chain(separators.clone())
            {
                assert_eq!(
                    fences.rank(&key),
                    separators.partition_point(|other| *other <= key),
                    "{key:?}"
                );
            }
        }
    }
}
