//! The counts of reads behind [`Stats`].
//!
//! A thread counts in its own [slot](super::slots) of each keyspace with plain adds, so readers share
//! no cache line. Threads that share a slot use atomic adds.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::slots::{self, LEASED_SLOTS, SLOTS};
use crate::base::stats::{LevelStats, Outcome, Stats};

/// Most trees have few levels, so the counts of the others are allocated on first use.
const NEAR_LEVELS: usize = 4;
/// Any level past these counts as the last.
const FAR_LEVELS: usize = 20;

/// What happened in the memtables, or in one level.
#[derive(Default)]
pub(crate) struct PlaceCounts {
    range_skips: AtomicU64,
    negatives: AtomicU64,
    true_positives: AtomicU64,
    false_positives: AtomicU64,
    hits: AtomicU64,
    blocks_read: AtomicU64,
    bytes_read: AtomicU64,
}

impl PlaceCounts {
    fn add_to(&self, stats: &mut LevelStats) {
        stats.range_skips += self.range_skips.load(Relaxed);
        stats.filter_negatives += self.negatives.load(Relaxed);
        stats.true_positives += self.true_positives.load(Relaxed);
        stats.false_positives += self.false_positives.load(Relaxed);
        stats.filter_probes = stats.filter_negatives + stats.true_positives + stats.false_positives;
        stats.hits += self.hits.load(Relaxed);
        stats.blocks_read += self.blocks_read.load(Relaxed);
        stats.bytes_read += self.bytes_read.load(Relaxed);
    }
}

/// One slot's counts for one keyspace.
#[derive(Default)]
#[repr(C, align(128))]
pub(crate) struct Counts {
    is_shared: bool,
    pub lookups: AtomicU64,
    /// The counts of `lookups` at which the latest streak of lookups that ended in a table began and ended.
    first_find: AtomicU64,
    last_find: AtomicU64,
    pub memtables: PlaceCounts,
    near_levels: [PlaceCounts; NEAR_LEVELS],
    far_levels: OnceLock<Box<[PlaceCounts; FAR_LEVELS]>>,
    pub scan_blocks_read: AtomicU64,
    pub scan_tables_skipped: AtomicU64,
    pub scan_entries_skipped: AtomicU64,
    /// Runs beyond the first that scans had to seek in.
    pub scan_extra_seeks: AtomicU64,
    /// Records and blocks asked of the cache, and those of them that it lacked.
    pub cache_reads: AtomicU64,
    pub cache_misses: AtomicU64,
}

impl Counts {
    /// Adds to one of its counts.
    #[inline(always)]
    pub fn add(&self, count: &AtomicU64, amount: u64) {
        if self.is_shared {
            count.fetch_add(amount, Relaxed);
        } else {
            count.store(count.load(Relaxed) + amount, Relaxed);
        }
    }

    #[inline(always)]
    pub fn level(&self, level: usize) -> &PlaceCounts {
        match self.near_levels.get(level) {
            Some(counts) => counts,
            None => &self.far_levels.get_or_init(Box::default)
                [(level - NEAR_LEVELS).min(FAR_LEVELS - 1)],
        }
    }

    #[inline(always)]
    pub fn outcome(&self, place: &PlaceCounts, outcome: Outcome, has_filter: bool) {
        match outcome {
            Outcome::OutOfRange => self.add(&place.range_skips, 1),
            Outcome::Filtered => self.add(&place.negatives, 1),
            Outcome::FalsePositive => self.add(&place.false_positives, 1),
            Outcome::Hit
            | Outcome::Tombstone
            | Outcome::RangeDeleted
            | Outcome::Expired
            | Outcome::Missing => {
                self.add(&place.true_positives, has_filter.into());
                self.add(&place.hits, (outcome != Outcome::Missing).into());
            }
        }
    }

    /// The lookup under way has ended in a table.
    #[inline(always)]
    pub fn note_find(&self) {
        let lookup = self.lookups.load(Relaxed);
        if self.last_find.load(Relaxed) + 1 != lookup {
            self.first_find.store(lookup, Relaxed);
        }
        self.last_find.store(lookup, Relaxed);
    }

    /// Whether the last few lookups before the one under way all ended in a table.
    #[inline(always)]
    pub fn expects_find(&self) -> bool {
        const STREAK: u64 = 4;
        let lookup = self.lookups.load(Relaxed);
        self.last_find.load(Relaxed) + 1 == lookup
            && self.first_find.load(Relaxed) + STREAK <= lookup
    }

    #[inline(always)]
    pub fn block_read(&self, level: usize, bytes: u64) {
        let place = self.level(level);
        self.add(&place.blocks_read, 1);
        self.add(&place.bytes_read, bytes);
    }

    fn levels(&self) -> impl Iterator<Item = &PlaceCounts> {
        let far_levels = self.far_levels.get().map_or(&[][..], |far| &far[..]);
        self.near_levels.iter().chain(far_levels)
    }
}

/// The counts of one keyspace.
pub(crate) struct Counters([OnceLock<Box<Counts>>; SLOTS]);

impl Default for Counters {
    fn default() -> Self {
        Self([const { OnceLock::new() }; _])
    }
}

impl Counters {
    /// The calling thread's counts.
    #[inline(always)]
    pub fn local(&self) -> &Counts {
        match self.0.get(slots::current()).and_then(OnceLock::get) {
            Some(counts) => counts,
            None => self.first_use(),
        }
    }

    #[cold]
    fn first_use(&self) -> &Counts {
        let slot = slots::take();
        self.0[slot].get_or_init(|| {
            Box::new(Counts {
                is_shared: slot >= LEASED_SLOTS,
                ..Counts::default()
            })
        })
    }

    /// One count, summed over all threads.
    pub fn total(&self, count: fn(&Counts) -> &AtomicU64) -> u64 {
        self.used().map(|counts| count(counts).load(Relaxed)).sum()
    }

    /// All counts summed over all threads, with no shape filled in.
    pub fn sum(&self) -> Stats {
        let mut levels = vec![LevelStats::default(); NEAR_LEVELS + FAR_LEVELS];
        let mut memtables = LevelStats::default();
        for counts in self.used() {
            counts.memtables.add_to(&mut memtables);
            for (counts, level) in counts.levels().zip(&mut levels) {
                counts.add_to(level);
            }
        }
        let cache_misses = self.total(|counts| &counts.cache_misses);
        let cache_reads = self.total(|counts| &counts.cache_reads);
        let mut stats = Stats {
            lookups: self.total(|counts| &counts.lookups),
            levels,
            scan_blocks_read: self.total(|counts| &counts.scan_blocks_read),
            scan_tables_skipped: self.total(|counts| &counts.scan_tables_skipped),
            scan_entries_skipped: self.total(|counts| &counts.scan_entries_skipped),
            cache_hits: cache_reads.saturating_sub(cache_misses),
            cache_misses,
            ..Stats::default()
        };
        stats.memtable.filter_probes = memtables.filter_probes;
        stats.memtable.filter_negatives = memtables.filter_negatives;
        stats.memtable.hits = memtables.hits;
        stats.memtable.false_positives = memtables.false_positives;
        stats
    }

    fn used(&self) -> impl Iterator<Item = &Counts> {
        self.0.iter().filter_map(|slot| slot.get().map(Box::as_ref))
    }
}
