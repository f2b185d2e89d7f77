//! Says where a key falls among sorted separators, by comparing integers instead of strings.
//!
//! It is a trie that takes seven bytes at a step. A node stores once the prefix that all its
//! separators share, then their next seven bytes as sorted words. Separators that tie on a word
//! go on in a child node. Random keys need only the root; `user0000...` loses its zeroes to the
//! root's prefix; URLs take a few steps more, each within a much smaller set.
//!
//! A node is one stretch of 64-bit cells, so that a step costs one cache miss:
//!
//! ```text
//! node      = header prefix_word* [directory] word* branch*
//! header    = (first_rank, end_rank) (prefix_len, words)
//! directory = lowest_word (shift, window) (first_bucket, last_bucket - first_bucket)
//! branch    = (end_rank, child)
//! ```
//!
//! A node with many words has a directory, as a radix sort would: the top bits of a word name a bucket,
//! which says where to search a window of a few words. Each window of a node has the same size, so the
//! CPU predicts the search's length. There are no branches if each word is a whole separator.

use std::ops::Range;

use crate::base::key::{WORD_BYTES, has_more, shared_len, word_at};
use crate::structures::prefetch;

/// A node with more words has a directory.
const MAX_PLAIN_WORDS: usize = 8;
/// A directory has about a bucket for each word, up to this many. Beyond that it has one for eight
/// words, so that the directories of a large store stay in the CPU's cache.
const FINE_BUCKETS: usize = 4096;
const CHILD_PREFETCH_BYTES: usize = 512;
/// A bit in the header's count of words.
const HAS_BRANCHES: usize = 1 << 31;

#[derive(Debug, Default)]
pub(crate) struct Fences {
    /// The root is first.
    cells: Vec<u64>,
    /// The buckets of all directories. Each holds the place of its window's first word.
    buckets: Vec<u32>,
}

/// A node still to be written.
struct Subtree {
    ranks: Range<usize>,
    depth: usize,
    /// The cell that must point to it.
    branch: Option<usize>,
}

impl Fences {
    /// `separators` must be sorted; they may repeat.
    pub fn new(separators: &[impl AsRef<[u8]>]) -> Self {
        let separators: &Vec<_> = &separators.iter().map(AsRef::as_ref).collect();
        let mut fences = Self::default();
        // A list, since long keys could nest deeper than the stack allows.
        let mut waiting = vec![Subtree {
            ranks: 0..separators.len(),
            depth: 0,
            branch: None,
        }];
        while let Some(subtree) = waiting.pop() {
            fences.add_node(separators, subtree, &mut waiting);
        }
        fences.cells.shrink_to_fit();
        fences.buckets.shrink_to_fit();
        fences
    }

    fn add_node(&mut self, separators: &[&[u8]], subtree: Subtree, children: &mut Vec<Subtree>) {
        let Subtree {
            ranks,
            depth,
            branch,
        } = subtree;
        if let Some(branch) = branch {
            self.cells[branch] |= pair(0, self.cells.len());
        }
        let separators = &separators[ranks.clone()];
        let [first, last] = [separators.first(), separators.last()]
            .map(|end| end.map_or(&[][..], |end| &end[depth..]));
        let prefix = &first[..shared_len(first, last)];
        let depth = depth + prefix.len();
        let all_words: Vec<_> = separators.iter().map(|key| word_at(key, depth)).collect();
        let ties: Vec<_> = all_words.chunk_by(u64::eq).collect();
        let has_branches = ties.iter().any(|tied| tied.len() > 1 || has_more(tied[0]));

        let count = ties.len() | if has_branches { HAS_BRANCHES } else { 0 };
        let words: Vec<_> = ties.iter().map(|tied| tied[0]).collect();
        self.cells
            .extend([pair(ranks.start, ranks.end), pair(prefix.len(), count)]);
        let starts = (depth - prefix.len()..depth).step_by(8);
        self.cells
            .extend(starts.map(|start| eight_before(separators[0], depth.min(start + 8))));
        if words.len() > MAX_PLAIN_WORDS {
            self.add_directory(&words);
        }
        self.cells.extend(words);
        let mut rank = ranks.start;
        for tied in ties.iter().filter(|_| has_branches) {
            if has_more(tied[0]) {
                let (ranks, branch) = (rank..rank + tied.len(), Some(self.cells.len()));
                children.push(Subtree {
                    ranks,
                    depth: depth + WORD_BYTES,
                    branch,
                });
            }
            rank += tied.len();
            self.cells.push(pair(rank, 0));
        }
    }

    fn add_directory(&mut self, words: &[u64]) {
        let (lowest, width) = (words[0], words[words.len() - 1] - words[0]);
        let count = words
            .len()
            .min(FINE_BUCKETS)
            .max(words.len() / 8)
            .next_power_of_two();
        let shift = (width.ilog2() + 1).saturating_sub(count.ilog2());
        let (last, bucket_of) = (width >> shift, |word: u64| (word - lowest) >> shift);
        let before = |bucket| words.partition_point(|&word| bucket_of(word) < bucket);
        let starts: Vec<_> = (0..=last).map(before).chain([words.len()]).collect();
        let window = starts.windows(2).map(|it| it[1] - it[0]).max().unwrap_or(0);
        let places = pair(self.buckets.len(), last as usize);
        self.cells
            .extend([lowest, pair(shift as usize, window), places]);
        let clamped = starts
            .iter()
            .map(|&start| start.min(words.len() - window) as u32);
        self.buckets.extend(clamped);
    }

    /// How many separators are less than or equal to `key`.
    #[inline(always)]
    pub fn rank(&self, key: &[u8]) -> usize {
        self.rank_guessing(key, drop)
    }

    /// The same. Whenever it must wait for memory, it tells `guess` a rank that may be near. Among words
    /// that are evenly spread, as hashes, UUIDs and binary counters are, that is seldom far off.
    #[inline(always)]
    pub fn rank_guessing(&self, key: &[u8], mut guess: impl FnMut(usize)) -> usize {
        let (mut node, mut depth) = (&self.cells[..], 0);
        loop {
            let ((first_rank, end_rank), (prefix_len, count)) = (unpair(node[0]), unpair(node[1]));
            node = &node[2..];
            let prefix_end = depth + prefix_len;
            while depth < prefix_end {
                depth = prefix_end.min(depth + 8);
                let word = eight_before(key, depth);
                if word != node[0] {
                    return if word < node[0] { first_rank } else { end_rank };
                }
                node = &node[1..];
            }
            if key.len() < depth {
                return first_rank;
            }

            let word = word_at(key, depth);
            let within = |passed| guess(first_rank + passed);
            let (words, branches, passed) = self.search(node, count & !HAS_BRANCHES, word, within);
            if passed == 0 || count & HAS_BRANCHES == 0 {
                return first_rank + passed;
            }
            let (rank, child) = unpair(branches[passed - 1]);
            if words[passed - 1] != word || !has_more(word) {
                return rank;
            }
            (node, depth) = (&self.cells[child..], depth + WORD_BYTES);
            // A small node's own children follow it.
            prefetch::lines(node.as_ptr().cast(), CHILD_PREFETCH_BYTES);
            guess(rank - 1);
        }
    }

    /// Takes a node's cells from its directory on. Returns its words, the cells after them, and how many
    /// words are less than or equal to `word`.
    #[inline(always)]
    fn search<'a>(
        &self,
        mut cells: &'a [u64],
        count: usize,
        word: u64,
        guess: impl FnOnce(usize),
    ) -> (&'a [u64], &'a [u64], usize) {
        let (mut start, mut window) = (0, count);
        if count > MAX_PLAIN_WORDS
            && let Some((&[lowest, sizes, places], rest)) = cells.split_first_chunk()
        {
            let ((shift, size), (first, last)) = (unpair(sizes), unpair(places));
            let bucket = (word.saturating_sub(lowest) >> shift).min(last as u64);
            (cells, start, window) = (rest, self.buckets[first + bucket as usize] as usize, size);
            // How far into its bucket the word lies, in 256ths.
            let within = word.wrapping_sub(lowest) << (63 - shift) << 1 >> 56;
            guess(start + within as usize * window / 256);
        }
        let (words, rest) = cells.split_at(count);
        let passed = words[start..start + window].partition_point(|&other| other <= word);
        (words, rest, start + passed)
    }
}

/// The eight bytes of `key` before `end`, as a number that sorts as they do. Any that lie outside
/// the key are zeroes. A node's prefix is stored so, which needs no masks to compare.
#[inline(always)]
fn eight_before(key: &[u8], end: usize) -> u64 {
    let start = end.saturating_sub(8);
    match key.get(start..).and_then(<[u8]>::first_chunk) {
        Some(&bytes) => u64::from_be_bytes(bytes) >> (8 * (start + 8 - end)),
        None => (start..end).fold(0, |word, at| {
            word << 8 | key.get(at).map_or(0, |&byte| u64::from(byte))
        }),
    }
}

fn pair(low: usize, high: usize) -> u64 {
    low as u64 | (high as u64) << 32
}

#[inline]
fn unpair(cell: u64) -> (usize, usize) {
    (cell as u32 as usize, (cell >> 32) as usize)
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
    fn rank_is_right_at_the_edges_of_buckets() {
        for (count, tail) in (0..200u16).flat_map(|count| [(count, ""), (count, "goes on and on")])
        {
            let key = |number: u16| [&number.to_be_bytes(), tail.as_bytes()].concat();
            let fences = Fences::new(&(0..count).map(|n| key(2 * n + 1)).collect::<Vec<_>>());
            for number in 0..=2 * count {
                assert_eq!(fences.rank(&key(number)), usize::from(number.div_ceil(2)));
            }
        }
    }

    #[test]
    fn a_guess_among_evenly_spread_separators_is_near() {
        let key = |number: u32| number.to_be_bytes();
        let fences = Fences::new(&(0..5000).map(|n| key(n * 1000)).collect::<Vec<_>>());
        for number in (100_000..4_900_000).step_by(777) {
            let mut guessed = None;
            let rank = fences.rank_guessing(&key(number), |guess| guessed = Some(guess));
            assert!(guessed.unwrap().abs_diff(rank) <= 1, "{number}");
        }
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
