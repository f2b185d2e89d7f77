//! A bounded cache of byte strings, which spends about 20 bytes on each. A general cache such as
//! `quick_cache` spends about 100, and so holds less than half as many compressed records.
//!
//! Each shard appends its items to a queue of segments, and finds them through a hash index. To make
//! room, the shards take turns to give up their oldest segment. An item in it that has been used since
//! it was appended is appended again, which is the CLOCK policy.
//!
//! A full cache takes an item only at its second recent miss. So a job that reads everything once
//! evicts nothing. It also declines items while most of those that it passes over are in use.

use std::collections::VecDeque;
use std::hash::BuildHasher;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicIsize, AtomicU16, AtomicU64, AtomicUsize, Ordering::Relaxed};

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use parking_lot::Mutex;

/// An item's id, then its length with [`USED`].
const HEADER_BYTES: usize = 12;
const USED: u32 = 1 << 31;
/// An index that takes more than this for each item was made for many small ones, and is shrunk.
const MAX_INDEX_BYTES: usize = 40;
/// For each byte that is offered, at most this many bytes in use get their second chance. With no limit,
/// one miss could copy a whole cache that is in use, and would leave no mark to tell its hot items by.
const SPARED_PER_BYTE: usize = 3;
/// A place has 16 bits for the offset in a segment. A larger item has a segment to itself.
const MAX_SEGMENT_BYTES: usize = 1 << 16;
/// The other 16 bits are the low ones of the segment's number.
const MAX_SEGMENTS: usize = 1 << 16;
/// A segment is at most this part of its shard, so that half-filled ones waste little.
const MIN_SEGMENTS: usize = 32;
const MIN_SHARD_BYTES: usize = 1 << 20;
const TYPICAL_SHARDS: usize = 64;
/// No item takes more than this part of the cache.
const MAX_ITEM_PART: usize = 4;
/// A miss is remembered in two bytes, and there is a slot for one in this many bytes of the cache.
const BYTES_PER_MISS: usize = 128;

pub(crate) struct ByteCache {
    /// Of the segments and the index.
    budget: usize,
    used: AtomicUsize,
    segment_bytes: usize,
    shards: Box<[Mutex<Shard>]>,
    /// Counts the turns that the shards have taken to evict.
    turn: AtomicUsize,
    /// How many more bytes may get a second chance. A segment is passed whole, so it can fall below 0.
    credit: AtomicIsize,
    /// Randomly seeded, so that no choice of keys can crowd the index.
    hasher: RandomState,
    /// By an item's hash: more of that hash, plus the epoch in which it was last missed.
    misses: OnceLock<Box<[AtomicU16]>>,
    /// Of the items that were missed while it was full. Each cacheful of them is an epoch.
    missed_bytes: AtomicU64,
}

/// Each has its own cache lines.
#[derive(Default)]
#[repr(align(128))]
struct Shard {
    index: HashTable<Place>,
    segments: Segments,
}

#[derive(Default)]
struct Segments {
    /// Oldest first.
    queue: VecDeque<Vec<u8>>,
    first_number: u16,
}

#[derive(Debug, Clone, Copy, PartialEq)]
struct Place {
    segment: u16,
    offset: u16,
}

impl ByteCache {
    pub fn new(capacity: usize) -> Self {
        // No shard may need more segments than it can number.
        let shards = (capacity / MIN_SHARD_BYTES)
            .clamp(1, TYPICAL_SHARDS)
            .max(capacity >> 29);
        let shards = shards.min(1 << 12);
        Self {
            budget: capacity - capacity / BYTES_PER_MISS * size_of::<AtomicU16>(),
            used: AtomicUsize::new(0),
            segment_bytes: MAX_SEGMENT_BYTES.min(capacity / shards / MIN_SEGMENTS),
            shards: (0..shards).map(|_| Mutex::default()).collect(),
            turn: AtomicUsize::new(0),
            credit: AtomicIsize::new(0),
            hasher: RandomState::default(),
            misses: OnceLock::new(),
            missed_bytes: AtomicU64::new(0),
        }
    }

    pub fn is_on(&self) -> bool {
        self.budget > 0
    }

    pub fn used_bytes(&self) -> usize {
        self.used.load(Relaxed) + self.misses.get().map_or(0, |it| size_of_val(&it[..]))
    }

    /// What `read` makes of the item with this id. It runs under a lock.
    #[inline]
    pub fn get<T>(&self, id: u64, read: impl FnOnce(&[u8]) -> T) -> Option<T> {
        let hash = self.hasher.hash_one(id);
        let Shard { index, segments } = &mut *self.shard_of(hash).lock();
        let place = *index.find(hash, |&place| segments.id_at(place) == id)?;
        let (header, rest) = segments.at_mut(place).split_first_chunk_mut()?;
        let len = length_of(header);
        set_length(header, len, true);
        Some(read(&rest[..len]))
    }

    /// Notes a miss, and keeps `parts` joined as the item with this id if that seems worthwhile.
    pub fn offer(&self, id: u64, parts: &[&[u8]]) {
        let (hash, len) = (
            self.hasher.hash_one(id),
            parts.iter().map(|it| it.len()).sum::<usize>(),
        );
        let cost = HEADER_BYTES + len;
        if cost > (self.budget / MAX_ITEM_PART).min(USED as usize / 4) {
            return;
        }
        // The item may have to start a segment.
        let limit = self.budget - cost.max(self.segment_bytes);
        // The cache still counts as full after an eviction, which frees a segment for many items.
        let is_full = self.used.load(Relaxed) + 2 * self.segment_bytes > limit;
        if !is_full || self.was_missed_lately(hash, cost) && self.make_room(limit, cost) {
            self.insert(hash, id, len, parts);
        }
        // The index may have grown, and spared items may have started a segment.
        while self.used.load(Relaxed) > self.budget {
            self.evict_oldest(false);
        }
    }

    /// Says whether it got down to `limit` with the credit that an item of `cost` earns.
    fn make_room(&self, limit: usize, cost: usize) -> bool {
        let mut credit = self.credit.load(Relaxed).min(0) + (SPARED_PER_BYTE * cost) as isize;
        while self.used.load(Relaxed) > limit && credit > 0 {
            credit -= self.evict_oldest(true) as isize;
        }
        self.credit.store(credit, Relaxed);
        self.used.load(Relaxed) <= limit
    }

    fn insert(&self, hash: u64, id: u64, len: usize, parts: &[&[u8]]) {
        let shard = &mut *self.shard_of(hash).lock();
        let is_same = |&place: &Place| shard.segments.id_at(place) == id;
        // Another reader may have missed at the same moment.
        if shard.index.find(hash, is_same).is_none()
            && shard.segments.queue.len() < MAX_SEGMENTS - 1
        {
            self.append(shard, id, len, parts);
        }
    }

    fn was_missed_lately(&self, hash: u64, cost: usize) -> bool {
        let slots = || {
            (0..=self.budget / BYTES_PER_MISS)
                .map(|_| AtomicU16::new(0))
                .collect()
        };
        let misses = self.misses.get_or_init(slots);
        let epoch = self.missed_bytes.fetch_add(cost as u64, Relaxed) / self.budget as u64;
        let mark = (hash as u16).wrapping_add(epoch as u16);
        let slot = &misses[(hash >> u16::BITS) as usize % misses.len()];
        mark.wrapping_sub(slot.swap(mark, Relaxed)) <= 1
    }

    fn append(&self, shard: &mut Shard, id: u64, len: usize, parts: &[&[u8]]) {
        // The index would double by itself even if only the traces of evicted items had filled it.
        if shard.index.len() == shard.index.capacity() {
            self.rebuild_index(shard, 1);
        }
        let Shard { index, segments } = shard;
        let needed = HEADER_BYTES + len;
        let fits = |last: &Vec<u8>| last.len() + needed <= last.capacity().min(MAX_SEGMENT_BYTES);
        if !segments.queue.back().is_some_and(fits) {
            if let Some(last) = segments.queue.back_mut() {
                self.used.fetch_sub(last.capacity() - last.len(), Relaxed);
                last.shrink_to_fit();
            }
            let segment = Vec::with_capacity(needed.max(self.segment_bytes));
            self.used.fetch_add(segment.capacity(), Relaxed);
            segments.queue.push_back(segment);
        }
        let last = segments.queue.len() - 1;
        let (number, segment) = (
            segments.first_number.wrapping_add(last as u16),
            &mut segments.queue[last],
        );
        let place = Place {
            segment: number,
            offset: segment.len() as u16,
        };
        let mut header = [0; HEADER_BYTES];
        header[..8].copy_from_slice(&id.to_ne_bytes());
        set_length(&mut header, len, false);
        segment.extend(header);
        parts
            .iter()
            .for_each(|part| segment.extend_from_slice(part));
        let hash_at = |&place: &Place| self.hasher.hash_one(segments.id_at(place));
        index.insert_unique(self.hasher.hash_one(id), place, hash_at);
    }

    /// Gives the index room for a quarter more items than it has, and `extra`.
    fn rebuild_index(&self, Shard { index, segments }: &mut Shard, extra: usize) {
        let hash_at = |&place: &Place| self.hasher.hash_one(segments.id_at(place));
        let mut fresh = HashTable::with_capacity(index.len() + index.len() / 4 + extra);
        for place in index.iter() {
            fresh.insert_unique(hash_at(place), *place, hash_at);
        }
        self.used.fetch_add(fresh.allocation_size(), Relaxed);
        self.used.fetch_sub(index.allocation_size(), Relaxed);
        *index = fresh;
    }

    /// Takes the oldest segment of the shard whose turn it is. Returns the bytes that it spared.
    fn evict_oldest(&self, spares_used: bool) -> usize {
        let turn = self.turn.fetch_add(1, Relaxed) % self.shards.len();
        let shard = &mut *self.shards[turn].lock();
        let Some(oldest) = shard.segments.queue.pop_front() else {
            return 0;
        };
        let (segment, mut rest) = (shard.segments.first_number, &oldest[..]);
        shard.segments.first_number = segment.wrapping_add(1);
        // All leave the index first, since an index that grows reads the id of every item in it.
        let mut spared = Vec::new();
        while let Some((header, after)) = rest.split_first_chunk() {
            let place = Place {
                segment,
                offset: (oldest.len() - rest.len()) as u16,
            };
            let (id, bytes) = (id_of(header), &after[..length_of(header)]);
            let entry = shard
                .index
                .find_entry(self.hasher.hash_one(id), |it| *it == place);
            entry.expect("every item is in the index").remove();
            spared.extend((spares_used && length_word(header) & USED != 0).then_some((id, bytes)));
            rest = &after[bytes.len()..];
        }
        for &(id, bytes) in &spared {
            self.append(shard, id, bytes.len(), &[bytes]);
        }
        if shard.index.allocation_size() > MAX_INDEX_BYTES * shard.index.len() {
            self.rebuild_index(shard, 0);
        }
        self.used.fetch_sub(oldest.capacity(), Relaxed);
        spared.iter().map(|it| HEADER_BYTES + it.1.len()).sum()
    }

    /// The index uses the lowest and the highest bits of a hash, so the shard takes those between.
    #[inline]
    fn shard_of(&self, hash: u64) -> &Mutex<Shard> {
        &self.shards[(usize::from((hash >> 40) as u16) * self.shards.len()) >> u16::BITS]
    }
}

impl Segments {
    #[inline]
    fn id_at(&self, Place { segment, offset }: Place) -> u64 {
        let segment = &self.queue[segment.wrapping_sub(self.first_number).into()];
        segment[offset.into()..].first_chunk().map_or(0, id_of)
    }

    /// From the item's header on.
    #[inline]
    fn at_mut(&mut self, Place { segment, offset }: Place) -> &mut [u8] {
        &mut self.queue[segment.wrapping_sub(self.first_number).into()][offset.into()..]
    }
}

#[inline]
fn id_of(&[id @ .., _, _, _, _]: &[u8; HEADER_BYTES]) -> u64 {
    u64::from_ne_bytes(id)
}

#[inline]
fn length_word(&[.., a, b, c, d]: &[u8; HEADER_BYTES]) -> u32 {
    u32::from_ne_bytes([a, b, c, d])
}

#[inline]
fn length_of(header: &[u8; HEADER_BYTES]) -> usize {
    (length_word(header) & !USED) as usize
}

#[inline]
fn set_length(header: &mut [u8; HEADER_BYTES], len: usize, is_used: bool) {
    header[8..].copy_from_slice(&(len as u32 | (USED * u32::from(is_used))).to_ne_bytes());
}

#[cfg(test)]
mod tests {
    use super::*;

    const CAPACITY: usize = 100_000;

    /// Asks for the item as a reader does, and says whether it was there.
    fn read(cache: &ByteCache, id: u64, len: usize) -> bool {
        let bytes = vec![id as u8; len];
        let is_there = cache.get(id, |it| assert_eq!(it, bytes)).is_some();
        if !is_there {
            cache.offer(id, &[&bytes[..len / 2], &bytes[len / 2..]]);
        }
        is_there
    }

    #[test]
    fn items_of_any_size_come_back_whole_within_the_budget() {
        let mut rng = fastrand::Rng::with_seed(1);
        for capacity in [0, 30, 1000, CAPACITY, 3 << 20] {
            let (cache, mut hits) = (ByteCache::new(capacity), 0);
            for _ in 0..20_000 {
                let id = rng.u64(..2000) >> rng.u8(..8);
                let len = [0, 40, 700, 70_000][id as usize % 64 / 21];
                hits += usize::from(read(&cache, id, len));
                assert!(cache.used_bytes() <= capacity + 2);
            }
            assert_eq!(hits > 2000, capacity >= 1000);
        }
    }

    #[test]
    fn items_in_use_outlast_any_number_of_newer_ones() {
        let cache = ByteCache::new(CAPACITY);
        for id in 0..20_000 {
            assert_eq!(read(&cache, id % 100, 100), id >= 100);
            (0..2).for_each(|_| _ = read(&cache, 100 + id, 100));
        }
        assert!(!read(&cache, 100, 100) && read(&cache, 100 + 19_990, 100));
    }

    #[test]
    fn the_count_of_used_bytes_is_true_as_the_items_change_their_size() {
        let cache = ByteCache::new(CAPACITY);
        for (first, len) in [(0, 4), (100_000, 2000), (200_000, 4)] {
            for id in first..first + 30_000 / (1 + len as u64 / 100) {
                (0..2).for_each(|_| _ = read(&cache, id, len));
            }
            let Shard { index, segments } = &*cache.shards[0].lock();
            let segment_bytes: usize = segments.queue.iter().map(Vec::capacity).sum();
            let heap = segment_bytes + index.allocation_size();
            assert!(heap == cache.used.load(Relaxed) && heap <= CAPACITY);
            assert!(index.len() * (len + 30) > CAPACITY * 9 / 10);
        }
    }

    #[test]
    fn one_miss_passes_over_little_of_a_cache_that_is_all_in_use() {
        let cache = ByteCache::new(CAPACITY);
        for id in 0..5000 {
            let before = cache.turn.load(Relaxed);
            (0..3).for_each(|_| _ = read(&cache, id, 100));
            assert!(cache.turn.load(Relaxed) - before <= 3);
        }
    }

    #[test]
    fn the_room_that_an_eviction_makes_is_not_given_to_items_that_are_read_once() {
        let cache = ByteCache::new(CAPACITY);
        for id in 0..20_000 {
            (0..1 + u8::from(id % 10 == 0)).for_each(|_| _ = read(&cache, id, 100));
        }
        let kept = (10_000..20_000).filter(|&id| cache.get(id, |_| ()).is_some());
        let (twice, once): (Vec<_>, Vec<_>) = kept.partition(|id| id % 10 == 0);
        assert!(twice.len() > 700 && once.len() < 10, "{}", once.len());
    }

    #[test]
    fn a_full_cache_takes_an_item_at_its_second_recent_miss() {
        let cache = ByteCache::new(CAPACITY);
        let pass = |ids: std::ops::Range<u64>| ids.filter(|&id| read(&cache, id, 1000)).count();
        assert_eq!([pass(0..1000), pass(0..80)], [0, 80]);
        assert_eq!([pass(500..501), pass(500..501), pass(500..501)], [0, 0, 1]);
    }
}
