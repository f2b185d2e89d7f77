//! A cache of the ranges in which scans have found only deleted keys, so that later scans can jump them.
//!
//! A queue leaves a tombstone at its head for every item taken, and each look at the head would
//! otherwise step over them all. Writers do nothing for this cache. Instead, a scan that wants to use
//! it first cuts out of it the keys that have been put since the last scan did so.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Included, Unbounded};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;

use crate::base::clock::{Clock, Timestamp};
use crate::base::entry::SeqNo;
use crate::base::key::successor;
use crate::base::range::KeyRange;
use crate::base::value::Key;
use crate::memtable::Memtable;
use crate::structures::cursor::Direction;

/// When the cache takes more memory than this, it is emptied.
const MAX_BYTES: usize = 8 << 20;
const PIECE_OVERHEAD_BYTES: usize = 64;
/// A range from a scan that is behind makes the next scan look through all later puts again. So it is
/// taken only if those are at most this many for each key that it saves stepping over.
const MAX_LAG_PER_KEY: u64 = 16;
/// A scan that is some writes behind finds a piece that is at most about this many times as old.
const AGE_RATIO: u64 = 4;

/// In place of a sequence number, for keys that may have values.
const UNKNOWN: SeqNo = SeqNo::MAX;

/// A range in which a reader finds no value.
pub(super) struct DeletedRange {
    pub range: KeyRange,
    /// The latest deadline of any value in it that had merely expired, or 0. If the clock is set back
    /// before this, the range no longer holds.
    pub expired_by: Timestamp,
}

/// The writes that a scan can look through, to find the puts that have come into a cached range.
pub(super) struct History<'a> {
    pub seq: SeqNo,
    /// They hold every put after `complete_after`, up to `seq`.
    pub memtables: &'a [Arc<Memtable>],
    pub complete_after: SeqNo,
    pub clock: &'a Clock,
}

#[derive(Default)]
pub(super) struct DeletedRanges {
    /// Until a range has been added, scans need not take the lock.
    is_used: AtomicBool,
    /// A scan never waits for this lock. It does without the cache instead.
    pieces: Mutex<Pieces>,
}

#[derive(Default)]
struct Pieces {
    /// Each piece reaches from its key to the next piece's. No key in it has had a value from its
    /// sequence number on, up to `checked_seq`. So `{a: 7, c: 9, f: UNKNOWN}` says that `a..c` has been
    /// empty since write 7, `c..f` since write 9, and nothing of the keys from `f` on.
    since: BTreeMap<Key, SeqNo>,
    checked_seq: SeqNo,
    expired_by: Timestamp,
    bytes: usize,
}

impl DeletedRanges {
    #[inline]
    pub fn is_used(&self) -> bool {
        self.is_used.load(Relaxed)
    }

    /// The deleted range in which a seek to `bound` would start, from there on in `direction`.
    pub fn find(
        &self,
        bound: Option<&[u8]>,
        direction: Direction,
        history: &History<'_>,
    ) -> Option<DeletedRange> {
        let mut pieces = self.pieces.try_lock()?;
        if pieces.checked_seq < history.seq || pieces.expired_by > 0 {
            pieces.find(bound, direction, history.seq)?;
            pieces.catch_up(history);
        }
        Some(DeletedRange {
            range: pieces.find(bound, direction, history.seq)?,
            expired_by: pieces.expired_by,
        })
    }

    /// Offers a range that a scan has passed `keys` to find, and says whether it was taken.
    pub fn add(&self, found: &DeletedRange, keys: u64, history: &History<'_>) -> bool {
        let Some(mut pieces) = self.pieces.try_lock() else {
            return false;
        };
        let lag = pieces.checked_seq.saturating_sub(history.seq);
        if lag > MAX_LAG_PER_KEY * keys || lag > 0 && history.seq < history.complete_after {
            return false;
        }
        pieces.catch_up(history);
        pieces.checked_seq = history.seq;
        pieces.expired_by = pieces.expired_by.max(found.expired_by);
        pieces.update(&found.range, |since| {
            since.iter_mut().for_each(|it| *it = history.seq.min(*it));
            thin_out(since, history.seq);
        });
        self.is_used.store(true, Relaxed);
        true
    }
}

impl Pieces {
    fn find(&self, bound: Option<&[u8]>, direction: Direction, seq: SeqNo) -> Option<KeyRange> {
        let is_known = |(_, since): &(&Key, &SeqNo)| **since <= seq;
        match direction {
            Direction::Forward => {
                // An empty `Vec` has a dangling address, at which glibc's `memcmp` for AVX-512 takes over
                // 100 ns. A short `Key` is inline, so the pieces and this bound are those.
                let start = &*Key::from(bound.unwrap_or_default());
                let mut later = self.since.range::<[u8], _>((Excluded(start), Unbounded));
                (self.since_at(start) <= seq).then(|| KeyRange {
                    start: start.to_vec(),
                    end: later.find(|it| !is_known(it)).map(|it| it.0.to_vec()),
                })
            }
            Direction::Backward => {
                let end = bound.map_or(Unbounded, Excluded);
                let earlier = self.since.range::<[u8], _>((Unbounded, end)).rev();
                Some(KeyRange {
                    start: earlier.take_while(is_known).last()?.0.to_vec(),
                    end: bound.map(<[u8]>::to_vec),
                })
            }
        }
    }

    fn since_at(&self, key: &[u8]) -> SeqNo {
        let mut up_to_key = self.since.range::<[u8], _>((Unbounded, Included(key)));
        up_to_key.next_back().map_or(UNKNOWN, |(_, &since)| since)
    }

    /// Makes the pieces true up to the scan's sequence number.
    fn catch_up(&mut self, history: &History<'_>) {
        let is_behind = self.checked_seq < history.seq;
        if is_behind && self.checked_seq < history.complete_after
            || self.expired_by > 0 && history.clock.now() < self.expired_by
            || self.bytes > MAX_BYTES
        {
            *self = Self::default();
        }
        if is_behind && !self.since.is_empty() {
            let checked_seq = self.checked_seq;
            for put in history
                .memtables
                .iter()
                .flat_map(|it| it.entries_after(checked_seq))
            {
                if put.kind.is_put() && self.since_at(put.key) < put.seq {
                    let (start, end) = (put.key.to_vec(), Some(successor(put.key)));
                    self.update(&KeyRange { start, end }, |since| since.fill(UNKNOWN));
                }
            }
        }
        self.checked_seq = self.checked_seq.max(history.seq);
    }

    /// Cuts the pieces at both ends of `range`, lets `change` renumber those within it, and joins the
    /// neighbours that then agree.
    fn update(&mut self, range: &KeyRange, change: impl FnOnce(&mut [SeqNo])) {
        let (start, end) = (
            Key::from(&range.start[..]),
            range.end.as_deref().map(Key::from),
        );
        let after = end.clone().map(|end| (self.since_at(&end), end));
        let (mut keys, mut since) = (vec![start.clone()], vec![self.since_at(&start)]);
        let bounds = (Included(start.clone()), end.map_or(Unbounded, Included));
        for (key, old) in self.since.extract_if(bounds, |_, _| true) {
            self.bytes -= key.len() + PIECE_OVERHEAD_BYTES;
            if key != start && !range.ends_before(&key) {
                keys.push(key);
                since.push(old);
            }
        }
        change(&mut since);
        let mut previous = self.since_at(&start);
        for (since, key) in since.into_iter().zip(keys).chain(after) {
            if since != previous {
                self.bytes += key.len() + PIECE_OVERHEAD_BYTES;
                self.since.insert(key, since);
                previous = since;
            }
        }
    }
}

/// A queue adds a piece at every few items. Giving a piece the number of its newer neighbour joins the
/// two, and that is done until the ages of those that remain grow geometrically. One piece for the whole
/// would be too new for a transaction that began a moment ago.
fn thin_out(since: &mut [SeqNo], now: SeqNo) {
    let mut last_kept = 0;
    for at in 1..since.len() - 1 {
        let (before, after) = (since[last_kept], since[at + 1]);
        let (older, newer) = (before.min(after), before.max(after));
        if since[at] <= newer && now - older <= AGE_RATIO.saturating_mul(now - newer) {
            since[at] = newer;
        } else {
            last_kept = at;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::entry::{Entry, Kind};

    struct Keyspace([Arc<Memtable>; 1], Clock, DeletedRanges);

    impl Keyspace {
        fn new() -> Self {
            let memtable = Memtable::new(0, 0).unwrap();
            Self([memtable], Clock::new(None, None), DeletedRanges::default())
        }

        fn put(&self, key: &[u8], seq: SeqNo) {
            let (kind, value) = (Kind::Value, &[]);
            self.0[0]
                .insert(Entry {
                    key,
                    seq,
                    kind,
                    value,
                })
                .unwrap();
        }

        fn at(&self, seq: SeqNo) -> History<'_> {
            History {
                seq,
                memtables: &self.0,
                complete_after: 0,
                clock: &self.1,
            }
        }

        fn add(&self, range: KeyRange, seq: SeqNo, keys: u64) -> bool {
            self.2.add(
                &DeletedRange {
                    range,
                    expired_by: 0,
                },
                keys,
                &self.at(seq),
            )
        }

        fn end_from(&self, start: &[u8], seq: SeqNo) -> Option<Vec<u8>> {
            self.2
                .find(Some(start), Direction::Forward, &self.at(seq))?
                .range
                .end
        }
    }

    #[test]
    fn a_scan_far_behind_adds_a_range_only_if_that_is_worth_checking_the_later_puts_again() {
        let keyspace = Keyspace::new();
        (1..=10_000u64).for_each(|seq| keyspace.put(&seq.to_be_bytes(), seq));
        let is_known = |prefix: &str, seq, keys| {
            keyspace.add(KeyRange::of_prefix(prefix), seq, keys);
            keyspace.end_from(prefix.as_bytes(), 10_000).is_some()
        };
        assert!(is_known("latest", 10_000, 16));
        assert!(is_known("just behind", 9_990, 16));
        assert!(!is_known("far behind and short", 1, 16));
        assert!(is_known("far behind and long", 1, 5_000));
    }

    #[test]
    fn a_put_ends_the_range_before_its_key() {
        let keyspace = Keyspace::new();
        assert!(keyspace.add(("a".."z").into(), 1, 16));
        keyspace.put(b"m", 2);
        assert_eq!(keyspace.end_from(b"a", 2).unwrap(), b"m");
        assert_eq!(keyspace.end_from(b"m", 2), None);
        assert_eq!(keyspace.end_from(b"n", 2).unwrap(), b"z");
    }

    #[test]
    fn a_queue_keeps_few_pieces_and_a_reader_that_is_behind_can_use_most_of_them() {
        const ITEMS: u64 = 100_000;
        let keyspace = Keyspace::new();
        for head in (4..=ITEMS).step_by(4) {
            assert!(keyspace.add((..head.to_be_bytes()).into(), head, 4));
        }
        assert!(keyspace.2.pieces.lock().since.len() < 30);
        for lag in [1, 10, 100, 1000, 10_000] {
            let end = keyspace.end_from(b"", ITEMS - lag).unwrap();
            let unknown = ITEMS - u64::from_be_bytes(end.try_into().unwrap());
            assert!((lag..=8 * lag).contains(&unknown), "{unknown} at {lag}");
        }
    }
}
