//! What a keyspace looks like, and what its reads have cost.

/// The shape of a keyspace now, and counts of its reads since the store was opened.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// # let db = naydb::Db::open(&dir)?;
/// db.put("a", "1")?;
/// db.put("z", "2")?;
/// db.flush()?;
///
/// let before = db.stats();
/// db.get("m")?;
/// let cost = db.stats().since(&before).total();
/// assert_eq!((cost.filter_negatives, cost.blocks_read), (1, 0));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Clone, Default, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Stats {
    /// Point lookups, one for each key.
    pub lookups: u64,
    /// The memtables, together.
    pub memtable: MemtableStats,
    /// By level. Level 0 holds flushed runs, which overlap; each later level is one run. A read
    /// counts for the number that its level had at the time.
    pub levels: Vec<LevelStats>,
    /// Data blocks that scans read.
    pub scan_blocks_read: u64,
    /// Tables that a prefix filter spared a scan.
    pub scan_tables_skipped: u64,
    /// Tombstones and invisible versions that scans stepped over.
    pub scan_entries_skipped: u64,
    /// Records that lookups, and blocks that scans, found in the cache. Only [`Pread`](crate::ReadMode::Pread)
    /// and tables with LZ4 or zstd use it.
    pub cache_hits: u64,
    /// Those that it lacked.
    pub cache_misses: u64,
    /// The memory that the cache takes now, for all keyspaces together.
    pub cache_used_bytes: u64,
    /// The memory held by the filters of the tables that have been used so far.
    pub resident_filter_bytes: u64,
    /// The [custom filters](crate::FilterPolicy) that the keyspace's tables or settings name and
    /// this program does not know. Those tables are read without them.
    pub unknown_filters: Vec<String>,
    /// Deleted ranges that reads must still heed, in pieces that do not overlap.
    pub range_tombstones: u64,
    /// The number of the table that holds those of them that are flushed. It is in no run.
    pub range_table: Option<u64>,
    /// The work of flush and compaction.
    pub upkeep: UpkeepStats,
}

/// The part of [`Stats`] on flush and compaction. The totals of bytes and time cover the store's
/// whole life, and a follower sees them too.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct UpkeepStats {
    /// The size of the tables that flushes wrote for this keyspace.
    pub flush_bytes: u64,
    /// The size of the tables that compactions wrote for it.
    pub compaction_bytes: u64,
    /// An estimate of the bytes in its tables that no read needs any more.
    pub garbage_bytes: u64,
    /// How many compactions of this keyspace are under way in this process, and are not failing.
    pub running_compactions: u64,
    /// The bytes in its tables that await compaction: what those under way have yet to pass, and the
    /// runs that are due because they are too many.
    pub pending_compaction_bytes: u64,
    /// How long writers to any keyspace were slowed or stalled, summed over their threads.
    pub stall_micros: u64,
    /// Flushes and compactions, of any keyspace, that have failed since the store was opened.
    pub failed_jobs: u64,
    /// Why the latest of those failed.
    pub last_failure: Option<String>,
    /// Whether the store takes no writes until [`Db::resume`](crate::Db::resume).
    pub halted: bool,
}

/// The memtables' part of [`Stats`].
#[derive(Debug, Clone, Default, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct MemtableStats {
    /// The one taking writes and those waiting for a flush.
    pub memtables: u64,
    /// Distinct keys in each, summed.
    pub entries: u64,
    /// What they count against [`memtable_bytes`](crate::Options::memtable_bytes).
    pub bytes: u64,
    /// The size of their filters.
    pub filter_bytes: u64,
    /// Layers in their scalable filters.
    pub filter_layers: u64,
    /// Times that a filter was asked. An empty memtable is passed over without asking.
    pub filter_probes: u64,
    /// Times that it said no.
    pub filter_negatives: u64,
    /// Lookups that ended here, on a value or a tombstone.
    pub hits: u64,
    /// Times that it said maybe to a key that the memtable lacks.
    pub false_positives: u64,
}

/// One level's part of [`Stats`]. The counts are of point lookups.
#[derive(Debug, Clone, Default, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct LevelStats {
    /// Sorted runs.
    pub runs: u64,
    /// Table files.
    pub tables: u64,
    /// Entries, old versions and tombstones included.
    pub entries: u64,
    /// The size of the files.
    pub bytes: u64,
    /// How much larger they would be without compression.
    pub saved_bytes: u64,
    /// The part of their size which is filters.
    pub filter_bytes: u64,
    /// The expected share of false positives among probes for absent keys, if there are filters.
    pub predicted_rate: Option<f64>,
    /// Times that no table of a run had the key within its range.
    pub range_skips: u64,
    /// Times that a filter was asked.
    pub filter_probes: u64,
    /// Times that it said no, which saved a block read.
    pub filter_negatives: u64,
    /// Times that it said maybe and the table has the key.
    pub true_positives: u64,
    /// Times that it said maybe and the table lacks the key.
    pub false_positives: u64,
    /// Lookups that ended here, on a value or a tombstone, with or without a filter.
    pub hits: u64,
    /// Data blocks searched, whether they came from memory or from the device.
    pub blocks_read: u64,
    /// The size of those blocks in their files.
    pub bytes_read: u64,
}

impl Stats {
    /// All levels summed. The predicted rate is the mean over the runs that have filters.
    #[must_use]
    pub fn total(&self) -> LevelStats {
        let mut total = LevelStats::default();
        for level in &self.levels {
            total.runs += level.runs;
            total.tables += level.tables;
            total.entries += level.entries;
            total.bytes += level.bytes;
            total.saved_bytes += level.saved_bytes;
            total.filter_bytes += level.filter_bytes;
            total.combine_counts(level, u64::saturating_add);
        }
        total.predicted_rate = mean_rate(
            self.levels
                .iter()
                .map(|level| (level.predicted_rate, level.runs)),
        );
        total
    }

    /// The present shape, with only the reads and upkeep counted after `earlier` was taken.
    #[must_use]
    pub fn since(&self, earlier: &Stats) -> Stats {
        let mut change = self.clone();
        let (now, then) = (&mut change.memtable, &earlier.memtable);
        for (count, before) in [
            (&mut change.lookups, earlier.lookups),
            (&mut change.scan_blocks_read, earlier.scan_blocks_read),
            (&mut change.scan_tables_skipped, earlier.scan_tables_skipped),
            (
                &mut change.scan_entries_skipped,
                earlier.scan_entries_skipped,
            ),
            (&mut change.cache_hits, earlier.cache_hits),
            (&mut change.cache_misses, earlier.cache_misses),
            (&mut change.upkeep.flush_bytes, earlier.upkeep.flush_bytes),
            (
                &mut change.upkeep.compaction_bytes,
                earlier.upkeep.compaction_bytes,
            ),
            (&mut change.upkeep.stall_micros, earlier.upkeep.stall_micros),
            (&mut change.upkeep.failed_jobs, earlier.upkeep.failed_jobs),
            (&mut now.filter_probes, then.filter_probes),
            (&mut now.filter_negatives, then.filter_negatives),
            (&mut now.hits, then.hits),
            (&mut now.false_positives, then.false_positives),
        ] {
            *count = count.saturating_sub(before);
        }
        for (level, before) in change.levels.iter_mut().zip(&earlier.levels) {
            level.combine_counts(before, u64::saturating_sub);
        }
        change
    }
}

impl LevelStats {
    /// False positives as a share of the probes of tables that lack the key, if there were any.
    /// True positives and range skips count on neither side.
    #[must_use]
    pub fn measured_rate(&self) -> Option<f64> {
        let absent = self.false_positives + self.filter_negatives;
        (absent > 0).then(|| self.false_positives as f64 / absent as f64)
    }

    /// Filter bits for each entry, if there are entries.
    #[must_use]
    pub fn bits_per_key(&self) -> Option<f64> {
        (self.entries > 0).then(|| self.filter_bytes as f64 * 8.0 / self.entries as f64)
    }

    fn combine_counts(&mut self, other: &Self, combine: fn(u64, u64) -> u64) {
        for (count, other) in [
            (&mut self.range_skips, other.range_skips),
            (&mut self.filter_probes, other.filter_probes),
            (&mut self.filter_negatives, other.filter_negatives),
            (&mut self.true_positives, other.true_positives),
            (&mut self.false_positives, other.false_positives),
            (&mut self.hits, other.hits),
            (&mut self.blocks_read, other.blocks_read),
            (&mut self.bytes_read, other.bytes_read),
        ] {
            *count = combine(*count, other);
        }
    }
}

/// The weighted mean of the rates that exist.
pub(crate) fn mean_rate(rates: impl Iterator<Item = (Option<f64>, u64)>) -> Option<f64> {
    let (sum, weights) = rates
        .filter_map(|(rate, weight)| Some((rate? * weight as f64, weight)))
        .fold((0.0, 0), |(sum, weights), (part, weight)| {
            (sum + part, weights + weight)
        });
    (weights > 0).then(|| sum / weights as f64)
}

/// How a lookup fared in one memtable or run.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize),
    serde(rename_all = "snake_case")
)]
#[non_exhaustive]
pub enum Outcome {
    /// No table of the run has the key within its range.
    OutOfRange,
    /// The filter said no.
    Filtered,
    /// The value is here.
    Hit,
    /// The key was deleted here.
    Tombstone,
    /// The filter said maybe, but the key is not here.
    FalsePositive,
    /// There is no filter and the key is not here, or it is here only in versions too new to see.
    Missing,
    /// A value is here, but a later range delete covers it.
    RangeDeleted,
    /// A value is here, but its deadline has passed.
    Expired,
}
