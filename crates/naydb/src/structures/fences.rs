//! Says where a key falls among sorted separators, by comparing integers instead of strings.
//!
//! The answer is the key's rank: how many separators are less than or equal to it.
//!
//! It is a trie. The root holds each separator's head: the eight bytes after any long prefix that all
//! separators share. That settles nearly every search among random keys, counters and `user0000...`.
//! A [directory] says which of the [heads] to search, and separators that tie with a key go on in the
//! root's [children].
//!
//! In a small store a search costs mostly what the CPU mispredicts, so its loops have lengths that seldom
//! change. In a large store it costs mostly waits for memory. So it asks at once for all that its next few
//! steps could read, and passes on guesses at the rank with which the caller can start its own wait early.

mod children;
mod directory;
mod heads;
mod separators;

use self::children::{Branch, Children, halve};
use self::directory::Directory;
use self::heads::{GROUP_LEN, Heads};
pub(crate) use self::separators::Separators;
use crate::base::key::{has_long_prefix, word_at};
use crate::structures::prefetch;

const HEAD_BYTES: usize = 8;

#[derive(Debug)]
pub(crate) struct Fences {
    /// What all separators start with, if that is eight bytes or more. Less is not worth checking.
    prefix: Box<[u8]>,
    directory: Directory,
    /// The root's entries. Every node starts with an extra entry of 0, so that a search always finds an
    /// entry that is not greater than the key's.
    heads: Heads,
    /// No two separators share a head, so the place of a head is its rank.
    is_flat: bool,
    /// One for each head.
    root_branches: Box<[Branch]>,
    children: Children,
}

impl Fences {
    /// `separators` must be sorted; they may repeat.
    pub fn new(separators: &[impl AsRef<[u8]>]) -> Self {
        let mut list = Separators::default();
        separators.iter().for_each(|it| list.push(0, it.as_ref()));
        Self::of(&list)
    }

    pub fn of(separators: &Separators) -> Self {
        let ranks = 0..separators.count();
        let prefix = Some(separators.common(ranks.clone(), 0)).filter(|it| it.len() >= 8);
        let prefix = prefix.unwrap_or_default();
        let rest = |rank| separators.rest(rank, prefix.len());
        let child_depth = prefix.len() + HEAD_BYTES;
        // A key with the same head could be less than a separator that is longer or ends in zeroes.
        let needs_child =
            |rank| separators.len_of(rank) > child_depth || rest(rank).ends_with(&[0]);

        let (mut heads, mut root_branches) = (Vec::new(), Vec::new());
        let mut children = Children::default();
        for (head, tied) in separators.node_entries(ranks, prefix.len(), |it| head_at(rest(it), 0))
        {
            let mut branch = Branch::after(tied.clone());
            if tied.clone().next_back().is_some_and(needs_child) {
                branch.child = children.add(separators, tied, child_depth);
            }
            heads.push(head);
            root_branches.push(branch);
        }
        Self {
            prefix: prefix.into(),
            directory: Directory::new(&heads[1..]),
            is_flat: heads.len() == separators.count() + 1,
            heads: Heads::new(heads),
            root_branches: root_branches.into(),
            children: children.finish(),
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
            (place, len) = self.heads.group_of(head, place..place + len);
            near = place + GROUP_LEN / 2;
        } else if len > 8 {
            prefetch::lines(
                self.heads.all.as_ptr().wrapping_add(place).cast(),
                8 * GROUP_LEN,
            );
        }
        if self.is_flat {
            guess(near);
        }
        while len > 1 {
            halve(&mut place, &mut len, |at| self.heads.all[at] <= head);
        }
        if self.heads.all[place] == head {
            self.rank_of_tie(place, key, guess)
        } else if self.is_flat {
            place
        } else {
            self.root_branches[place].rank as usize
        }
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
        let (branch, depth) = (&self.root_branches[place], self.prefix.len() + HEAD_BYTES);
        self.children.rank(branch, key, depth, guess)
    }
}

/// Eight bytes from `depth`, padded with zeroes.
#[inline(always)]
fn head_at(key: &[u8], depth: usize) -> u64 {
    match key[depth..].first_chunk() {
        Some(&bytes) => u64::from_be_bytes(bytes),
        None => word_at(key, depth) & !0xFF,
    }
}

#[cfg(test)]
mod tests {
    use super::children::MIN_STEM_BYTES;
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
    fn rank_is_right_wherever_a_key_leaves_a_stem() {
        let key =
            |group: u8, member: u8| [&[group][..], &[7; 500], &[member], &[group; 500]].concat();
        let separators: Vec<_> = (0..9).map(|it| key(it / 3, it % 3)).collect();
        let fences = Fences::new(&separators);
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
    fn rank_is_right_however_many_bytes_neighbours_share() {
        for (shared, byte) in (0..100).flat_map(|shared| [(shared, 0), (shared, 7)]) {
            let tails: [&[u8]; 6] = [b"", b"\0", b"\0\0", b"a", b"a", &[b'b'; 80]];
            let keys = tails.map(|tail| [&vec![byte; shared][..], tail].concat());
            // With the last separator, the others have no prefix in common and so need children.
            for last in [&[][..], &[b"z".to_vec()]] {
                for first in 0..keys.len() {
                    let separators = [&keys[first..], last].concat();
                    let fences = Fences::new(&separators);
                    for key in keys.iter().flat_map(|it| [&it[..], &it[..it.len() / 2]]) {
                        let rank = separators.partition_point(|other| &other[..] <= key);
                        assert_eq!(fences.rank(key), rank, "{key:?}");
                    }
                }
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
