//! The counts behind [`Stats`]. Each thread has its own, so readers share no cache line.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use thread_local::ThreadLocal;

use crate::base::limits::MAX_LEVELS;
use crate::base::stats::{LevelStats, Outcome, Stats};

/// A count that one thread adds to and any may read.
#[derive(Default)]
pub(crate) struct Count(AtomicU64);

impl Count {
    /// With a single writer, a plain add does: no locked instruction.
    #[inline]
    pub fn add(&self, amount: u64) {
        self.0.store(self.get() + amount, Relaxed);
    }

    #[inline]
    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

/// What happened in the memtables, or in one level.
#[derive(Default)]
pub(crate) struct PlaceCounts {
    range_skips: Count,
    negatives: Count,
    true_positives: Count,
    false_positives: Count,
    hits: Count,
    blocks_read: Count,
    bytes_read: Count,
}

impl PlaceCounts {
    #[inline]
    pub fn outcome(&self, outcome: Outcome, has_filter: bool) {
        match outcome {
            Outcome::OutOfRange => self.range_skips.add(1),
            Outcome::Filtered => self.negatives.add(1),
            Outcome::FalsePositive => self.false_positives.add(1),
            Outcome::Hit | Outcome::Tombstone | Outcome::Missing => {
                self.true_positives.add(has_filter.into());
                self.hits.add((outcome != Outcome::Missing).into());
            }
        }
    }

    #[inline]
    pub fn block_read(&self, bytes: u64) {
        self.blocks_read.add(1);
        self.bytes_read.add(bytes);
    }

    fn add_to(&self, stats: &mut LevelStats) {
        stats.range_skips += self.range_skips.get();
        stats.filter_negatives += self.negatives.get();
        stats.true_positives += self.true_positives.get();
        stats.false_positives += self.false_positives.get();
        stats.filter_probes = stats.filter_negatives + stats.true_positives + stats.false_positives;
        stats.hits += self.hits.get();
        stats.blocks_read += self.blocks_read.get();
        stats.bytes_read += self.bytes_read.get();
    }
}

/// One thread's counts for one keyspace.
#[derive(Default)]
#[repr(align(128))]
pub(crate) struct Counts {
    pub lookups: Count,
    pub memtables: PlaceCounts,
    pub levels: [PlaceCounts; MAX_LEVELS],
    pub scan_blocks_read: Count,
    pub scan_tables_skipped: Count,
}

#[derive(Default)]
pub(crate) struct Counters(ThreadLocal<Counts>);

impl Counters {
    /// The calling thread's counts.
    #[inline]
    pub fn local(&self) -> &Counts {
        self.0.get_or_default()
    }

    /// The sum over all threads, with every possible level and no shape filled in.
    pub fn sum(&self) -> Stats {
        let mut stats = Stats {
            levels: vec![LevelStats::default(); MAX_LEVELS],
            ..Stats::default()
        };
        let mut memtables = LevelStats::default();
        for counts in &self.0 {
            stats.lookups += counts.lookups.get();
            stats.scan_blocks_read += counts.scan_blocks_read.get();
            stats.scan_tables_skipped += counts.scan_tables_skipped.get();
            counts.memtables.add_to(&mut memtables);
            for (counts, level) in counts.levels.iter().zip(&mut stats.levels) {
                counts.add_to(level);
            }
        }
        stats.memtable.filter_probes = memtables.filter_probes;
        stats.memtable.filter_negatives = memtables.filter_negatives;
        stats.memtable.hits = memtables.hits;
        stats.memtable.false_positives = memtables.false_positives;
        stats
    }
}
