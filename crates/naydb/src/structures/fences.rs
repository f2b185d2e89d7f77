//! Says where a key falls among sorted separators, by comparing integers instead of strings.
//!
//! The answer is the key's rank: how many separators are less than or equal to it.
//!
//! It is a trie. The root holds each separator's head: the eight bytes after any long prefix that all
//! separators share. That settles nearly every search among random keys, counters and `user0000...`.
//! Separators that tie with a key go on in a child node, and those take fourteen bytes at a step, so
//! that URLs and paths need few steps. If all the separators of a child go on with the same long stretch
//! of bytes, that stretch is kept whole as the child's stem, and one comparison passes it.
//!
//! In a small store a search costs mostly what the CPU mispredicts, so its loops have lengths that seldom
//! change. The root has a directory, as a radix sort would: the top bits of a head name a bucket, which
//! says where to search a window of heads. All windows have the same size. And most small children take
//! the same number of steps.
//!
//! In a large store it costs mostly waits for memory. So it asks at once for all that its next few steps
//! could read, and passes on guesses at the rank with which the caller can start its own wait early.

use std::cmp::Ordering;
use std::hint::select_unpredictable;
use std::ops::Range;

use crate::base::key::{WORD_BYTES, has_long_prefix, has_more, shared_len, word_at};
use crate::structures::prefetch;

const HEAD_BYTES: usize = 8;
/// A directory has about a bucket for each head, up to this many. Beyond that it has one for sixteen
/// heads, so that the directories of a large store stay in the CPU's cache.
const FINE_BUCKETS: usize = 4096;
/// A child with up to this many entries is searched in a fixed number of steps.
const SMALL_NODE_LEN: usize = 16;
/// The root's heads form groups of this many, and the last steps of a long search stay within one.
const GROUP_LEN: usize = 32;
/// A search of a child asks for all entries that are left once there are at most this many.
const PREFETCH_LEN: usize = 64;
/// A shorter stretch makes a chain of nodes instead. Such a chain takes over four times the memory of its
/// bytes, and a search steps through every node of it.
const MIN_STEM_BYTES: usize = 4 * 2 * WORD_BYTES;

/// Two [words](word_at) of a key.
type Words = [u64; 2];

#[derive(Debug)]
pub(crate) struct Fences {
    /// What all separators start with, if that is eight bytes or more. Less is not worth checking.
    prefix: Box<[u8]>,
    directory: Directory,
    /// The root's entries. Every node starts with an extra entry of 0, so that a search always finds an
    /// entry that is not greater than the key's.
    heads: Box<[u64]>,
    /// The first head of each group. These stay in the CPU's cache when the others do not.
    group_heads: Box<[u64]>,
    /// No two separators share a head, so the place of a head is its rank.
    is_flat: bool,
    /// One for each head.
    root_branches: Box<[Branch]>,
    /// Those of all other nodes, and then padding, so that [`SMALL_NODE_LEN`] entries can be taken from
    /// the start of any node.
    entries: Box<[Entry]>,
    stems: Box<[Stem]>,
}

#[derive(Debug, Clone, Default)]
struct Entry {
    words: Words,
    branch: Branch,
}

#[derive(Debug, Clone, Default)]
struct Branch {
    /// The rank of a key that sorts from this entry up to the next. If the key ties with the entry and
    /// there is a child, the child decides instead.
    rank: u32,
    /// The child's place in `entries`. An empty range starts at the index of the child's stem instead, or
    /// past all stems if there is no child. That keeps a branch at twelve bytes.
    child: Range<u32>,
}

#[derive(Debug)]
struct Stem {
    bytes: Box<[u8]>,
    /// The rank of a key that reaches the stem and sorts before it.
    rank_before: u32,
    /// The place in `entries` of the node that follows the stem.
    child: Range<u32>,
}

#[derive(Debug)]
struct Directory {
    /// A bucket is a head less `lowest`, shifted right.
    lowest: u64,
    shift: u32,
    /// How many heads the fullest bucket has. Every search covers that many.
    window: usize,
    /// For each bucket, the place of the head just before its window.
    starts: Box<[u32]>,
}

impl Fences {
    /// `separators` must be sorted; they may repeat.
    pub fn new(separators: &[impl AsRef<[u8]>]) -> Self {
        let separator = |rank: usize| separators[rank].as_ref();
        let ends = [separators.first(), separators.last()];
        let [first, last] = ends.map(|end| end.map_or(&[][..], AsRef::as_ref));
        let prefix = Some(&first[..shared_len(first, last)]).filter(|it| it.len() >= 8);
        let prefix = prefix.unwrap_or_default();

        let (mut heads, mut root_branches) = (Vec::new(), Vec::new());
        let (mut entries, mut stems) = (Vec::new(), Vec::new());
        // A list, since long keys could nest deeper than the stack allows.
        let mut waiting = Vec::new();
        let head = |rank| head_at(separator(rank), prefix.len());
        for (head, tied) in node_entries(0..separators.len(), head) {
            // A key with the same head could be less than a separator that is longer or ends in zeroes.
            let longest = tied.clone().last().map(|it| &separator(it)[prefix.len()..]);
            if longest.is_some_and(|it| it.len() > HEAD_BYTES || it.ends_with(&[0])) {
                waiting.push((tied.clone(), prefix.len() + HEAD_BYTES, true, heads.len()));
            }
            heads.push(head);
            root_branches.push(Branch::after(tied));
        }
        while let Some((ranks, depth, is_from_root, parent)) = waiting.pop() {
            let ends = [ranks.start, ranks.end - 1];
            let [first, last] = ends.map(|it| separator(it).get(depth..).unwrap_or_default());
            let stem = Some(&first[..shared_len(first, last)]);
            let stem = stem.filter(|it| it.len() >= MIN_STEM_BYTES);
            let depth = depth + stem.map_or(0, <[u8]>::len);
            let (start, rank_before) = (entries.len() as u32, ranks.start as u32);
            for (words, tied) in node_entries(ranks, |rank| words_at(separator(rank), depth)) {
                if words.into_iter().all(has_more) {
                    waiting.push((tied.clone(), depth + 2 * WORD_BYTES, false, entries.len()));
                }
                let branch = Branch::after(tied);
                entries.push(Entry { words, branch });
            }
            let mut child = start..entries.len() as u32;
            if let Some(bytes) = stem.map(Box::from) {
                let index = stems.len() as u32;
                stems.push(Stem {
                    bytes,
                    rank_before,
                    child,
                });
                child = index..index;
            }
            if is_from_root {
                root_branches[parent].child = child;
            } else {
                entries[parent].branch.child = child;
            }
        }
        if !entries.is_empty() {
            entries.resize(entries.len() + SMALL_NODE_LEN, Entry::default());
        }
        Self {
            prefix: prefix.into(),
            directory: Directory::new(&heads[1..]),
            is_flat: heads.len() == separators.len() + 1,
            group_heads: heads.iter().copied().step_by(GROUP_LEN).collect(),
            heads: heads.into(),
            root_branches: root_branches.into(),
            entries: entries.into(),
            stems: stems.into(),
        }
    }

    /// How many separators are less than or equal to `key`.
    #[inline(always)]
    pub fn rank(&self, key: &[u8]) -> usize {
        self.rank_guessing(key, drop)
    }

    /// As [`rank`](Self::rank). Before it waits for memory, it gives `guess` an estimate of the rank.
    /// Among heads that are evenly spread, as hashes and binary counters are, that is seldom far off.
    #[inline(always)]
    pub fn rank_guessing(&self, key: &[u8], guess: impl Fn(usize)) -> usize {
        let head = match &self.prefix[..] {
            [] => head_at(key, 0),
            prefix if has_long_prefix(key, prefix) => head_at(key, prefix.len()),
            _ => return self.rank_outside(key),
        };
        let (mut place, mut len) = (self.directory.start(head), self.directory.window + 1);
        let mut near = place + self.directory.guess_within(head);
        if len > GROUP_LEN {
            (place, len) = self.group_of(head, place..place + len);
            near = place + GROUP_LEN / 2;
        } else if len > 8 {
            prefetch::lines(
                self.heads.as_ptr().wrapping_add(place).cast(),
                8 * GROUP_LEN,
            );
        }
        if self.is_flat {
            guess(near);
        }
        while len > 1 {
            halve(&mut place, &mut len, |at| self.heads[at] <= head);
        }
        if self.heads[place] == head {
            self.rank_of_tie(place, key, guess)
        } else if self.is_flat {
            place
        } else {
            self.root_branches[place].rank as usize
        }
    }

    /// The start and length of the group that `head` falls in, which meets `window`. Heads of text, such as
    /// decimal numbers, fill few buckets and so make long windows.
    #[inline(never)]
    fn group_of(&self, head: u64, window: Range<usize>) -> (usize, usize) {
        // The count does not depend on where the window starts, so the CPU predicts the search's length.
        let count = (window.len() / GROUP_LEN + 2).min(self.group_heads.len());
        let first = (window.start / GROUP_LEN).min(self.group_heads.len() - count);
        let later = &self.group_heads[first + 1..first + count];
        let start = GROUP_LEN * (first + later.partition_point(|&other| other <= head));
        let start = start.min(self.heads.len() - GROUP_LEN);
        prefetch::items(&self.heads[start..start + GROUP_LEN]);
        (start, GROUP_LEN)
    }

    /// For a key that lacks the prefix, and so sorts before all separators or after them all.
    #[cold]
    fn rank_outside(&self, key: &[u8]) -> usize {
        let last = self.root_branches.last().filter(|_| key > &self.prefix[..]);
        last.map_or(0, |branch| branch.rank as usize)
    }

    /// For a key whose head is the one at `place`.
    #[inline(never)]
    fn rank_of_tie(&self, place: usize, key: &[u8], guess: impl Fn(usize)) -> usize {
        let (mut branch, mut depth) = (&self.root_branches[place], self.prefix.len() + HEAD_BYTES);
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
            (branch, depth) = (&entry.branch, depth + 2 * WORD_BYTES);
            if entry.words != wanted {
                break;
            }
        }
        branch.rank as usize
    }
}

impl Branch {
    fn after(ranks: Range<usize>) -> Self {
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

impl Directory {
    fn new(heads: &[u64]) -> Self {
        let lowest = heads.first().copied().unwrap_or(0);
        let width = heads.last().map_or(0, |last| last - lowest);
        let count = match heads.len() {
            few @ ..=FINE_BUCKETS => few.max(2),
            many => many / 16,
        };
        let bits = u64::BITS - width.leading_zeros();
        let shift = bits.saturating_sub(count.next_power_of_two().ilog2());
        let before = |bucket| heads.partition_point(|&head| (head - lowest) >> shift < bucket);
        let starts: Vec<_> = (0..=(width >> shift) + 1).map(before).collect();
        let sizes = starts.array_windows().map(|[start, end]| end - start);
        let window = sizes.max().unwrap_or(0);
        let clamp = |&start: &usize| start.min(heads.len() - window) as u32;
        Self {
            lowest,
            shift,
            window,
            starts: starts[..starts.len() - 1].iter().map(clamp).collect(),
        }
    }

    #[inline(always)]
    fn start(&self, head: u64) -> usize {
        let bucket = head.saturating_sub(self.lowest) >> self.shift;
        match self.starts.len().checked_sub(1) {
            Some(last) => self.starts[bucket.min(last as u64) as usize] as usize,
            None => 0,
        }
    }

    /// How far into its window `head` would lie, if the heads were evenly spread.
    #[inline(always)]
    fn guess_within(&self, head: u64) -> usize {
        let in_256ths = head.wrapping_sub(self.lowest).rotate_right(self.shift) >> 56;
        in_256ths as usize * self.window / 256
    }
}

/// The leading 0 of a node, and then each distinct entry of the separators with `ranks`. Each comes with
/// the ranks that have it.
fn node_entries<T: Copy + Default + Eq>(
    ranks: Range<usize>,
    entry_of: impl Fn(usize) -> T,
) -> Vec<(T, Range<usize>)> {
    let mut entries = vec![(T::default(), ranks.start..ranks.start)];
    for rank in ranks.clone() {
        match (entry_of(rank), entries.last_mut()) {
            (entry, Some((last, tied))) if entry == *last && rank > ranks.start => tied.end += 1,
            (entry, _) => entries.push((entry, rank..rank + 1)),
        }
    }
    entries
}

/// One step of a binary search for the last of `len` places from `start` that passes `test`.
#[inline(always)]
fn halve(start: &mut usize, len: &mut usize, test: impl FnOnce(usize) -> bool) {
    let half = *len / 2;
    *start = select_unpredictable(test(*start + half), *start + half, *start);
    *len -= half;
}

/// Eight bytes from `depth`, padded with zeroes.
#[inline(always)]
fn head_at(key: &[u8], depth: usize) -> u64 {
    match key[depth..].first_chunk() {
        Some(&bytes) => u64::from_be_bytes(bytes),
        None => word_at(key, depth) & !0xFF,
    }
}

/// The fourteen bytes from `depth`. A key that has none left gives its length instead, which tells it
/// from the keys that have the same head only because a head is padded with zeroes.
#[inline(always)]
fn words_at(key: &[u8], depth: usize) -> Words {
    match key.len().checked_sub(depth) {
        None | Some(0) => [0, key.len() as u64],
        Some(..=WORD_BYTES) => [word_at(key, depth), 0],
        Some(_) => [word_at(key, depth), word_at(key, depth + WORD_BYTES)],
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Keys that share long stretches, end anywhere, and are full of the bytes that pad and sort last.
    fn awkward_key(rng: &mut fastrand::Rng) -> Vec<u8> {
        let pieces: [&[u8]; 8] = [
            b"\0",
            b"\xFF",
            b"a",
            b"\0\0\0\0\0\0\0",
            b"https://example.org/",
            b"b",
            &[b'a'; MIN_STEM_BYTES],
            &[0; MIN_STEM_BYTES + 20],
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
    fn rank_is_right_among_decimal_numbers() {
        for count in [33, 64, 65, 700, 3000] {
            // The last separator leaves all others in one bucket, or the digits do so with many.
            for last in [format!("{:07}", 2 * count + 1), "z".into()] {
                let key = |number: usize| format!("{number:07}");
                let separators = (0..count).map(|n| key(2 * n + 1)).chain([last]);
                let fences = Fences::new(&separators.collect::<Vec<_>>());
                for number in 0..=2 * count {
                    assert_eq!(fences.rank(key(number).as_bytes()), number.div_ceil(2));
                }
            }
        }
    }

    #[test]
    fn long_stretches_of_keys_take_no_nodes() {
        let key =
            |group: u8, member: u8| [&[group][..], &[7; 500], &[member], &[group; 500]].concat();
        let separators: Vec<_> = (0..9).map(|it| key(it / 3, it % 3)).collect();
        let fences = Fences::new(&separators);
        assert!(fences.entries.len() <= 4 * separators.len() + SMALL_NODE_LEN);
        // Each of these keys leaves a separator at another place: it ends there, or is less or greater.
        for (separator, len) in separators
            .iter()
            .flat_map(|it| (0..=1002).map(move |n| (it, n)))
        {
            for tail in [&[][..], &[0], &[0xFF]] {
                let key = [&separator[..len], tail].concat();
                let rank = separators.partition_point(|other| *other <= key);
                assert_eq!(fences.rank(&key), rank, "{len} {tail:?}");
            }
        }
    }

    #[test]
    fn a_guess_among_evenly_spread_separators_is_near() {
        let key = |number: u32| number.to_be_bytes();
        let fences = Fences::new(&(0..5000).map(|n| key(n * 1000)).collect::<Vec<_>>());
        for number in (100_000..4_900_000).step_by(777) {
            let guessed = std::cell::Cell::new(None);
            let rank = fences.rank_guessing(&key(number), |guess| guessed.set(Some(guess)));
            assert!(guessed.get().unwrap().abs_diff(rank) <= 1, "{number}");
        }
    }

    #[test]
    fn rank_equals_a_plain_binary_search() {
        let mut rng = fastrand::Rng::with_seed(1);
        let prefixes = ["", "short:", "a prefix of more than two words/"];
        for (count, prefix) in (0..40)
            .chain([300, 5000])
            .flat_map(|it| prefixes.map(|p| (it, p)))
        {
            // Some keys leave the prefix part-way.
            let key_with =
                |rng: &mut _, len| [&prefix.as_bytes()[..len], &awkward_key(rng)].concat();
            let mut separators: Vec<_> = (0..count)
                .map(|_| key_with(&mut rng, prefix.len()))
                .collect();
            separators.sort();
            let fences = Fences::new(&separators);
            for key in (0..500)
                .map(|len| key_with(&mut rng, prefix.len().min(len % 100)))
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
