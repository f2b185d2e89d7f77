//! A bounded cache of byte strings, which spends about 20 bytes on each. A general cache such as
//! `quick_cache` spends about 100, and so holds less than half as many compressed records.
//!
//! Each shard appends its items to a queue of segments, and finds them through a hash index. To make
//! room, the shards take turns to give up their oldest segment. An item in it that has been used since
//! it was appended is appended again, which is the CLOCK policy.
//!
//! A full cache takes an item only at its second recent miss. So a job that reads everything once
//! evicts nothing.

use std::collections::VecDeque;
use std::hash::BuildHasher;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU16, AtomicU64, AtomicUsize, Ordering::Relaxed};

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use parking_lot::Mutex;

/// An item's id, then its length with [`USED`].
const HEADER_BYTES: usize = 12;
const USED: u32 = 1 << 31;
/// About what an item takes in the index, which is between half and seven eighths full.
const INDEX_BYTES: usize = 8;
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
        let cost = HEADER_BYTES + len + INDEX_BYTES;
        if cost > (self.budget / MAX_ITEM_PART).min(USED as usize) {
            return;
        }
        // The item may have to start a segment.
        let limit = self.budget - cost.max(self.segment_bytes + INDEX_BYTES);
        if self.used.load(Relaxed) > limit && !self.was_missed_lately(hash, cost) {
            return;
        }
        // Readers could mark items as fast as they are passed over, so the second chances are limited.
        let mut chances = 2 * self.budget / self.segment_bytes.max(1);
        while self.used.load(Relaxed) > limit {
            let turn = self.turn.fetch_add(1, Relaxed) % self.shards.len();
            self.evict_oldest(&mut self.shards[turn].lock(), chances > 0);
            chances = chances.saturating_sub(1);
        }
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
        self.used.fetch_add(INDEX_BYTES, Relaxed);
    }

    fn evict_oldest(&self, shard: &mut Shard, spares_used: bool) {
        let Some(oldest) = shard.segments.queue.pop_front() else {
            return;
        };
        let (segment, mut rest) = (shard.segments.first_number, &oldest[..]);
        shard.segments.first_number = segment.wrapping_add(1);
        // All leave the index first, since an index that grows reads the id of every item in it.
        let (mut spared, mut freed) = (Vec::new(), oldest.capacity());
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
            (freed, rest) = (freed + INDEX_BYTES, &after[bytes.len()..]);
        }
        for (id, bytes) in spared {
            self.append(shard, id, bytes.len(), &[bytes]);
        }
        self.used.fetch_sub(freed, Relaxed);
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
                assert!(cache.used_bytes() <= capacity + capacity / 100);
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
    fn a_full_cache_takes_an_item_at_its_second_recent_miss() {
        let cache = ByteCache::new(CAPACITY);
        let pass = |ids: std::ops::Range<u64>| ids.filter(|&id| read(&cache, id, 1000)).count();
        assert_eq!([pass(0..1000), pass(0..80)], [0, 80]);
        assert_eq!([pass(500..501), pass(500..501), pass(500..501)], [0, 0, 1]);
    }
}
