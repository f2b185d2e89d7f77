//! Chooses the next compaction of a keyspace. A pure function of its version.
//!
//! Levels are sized from the bottom: each should be at most an eighth of the next, so the last
//! holds most of the data however much there is. The tree deepens at the top, when level 1 has
//! grown too large for level 0 to be merged into it cheaply.

use super::plan::{Plan, hull};
use crate::base::key::SeqNo;
use crate::tree::run::Run;
use crate::tree::version::Version;

const GROWTH: f64 = 8.0;
const LEVEL0_RUNS: f64 = 4.0;
/// What may lie above the last run, as a share of it. This bounds the space that overwritten
/// data takes in a store too small to have levels.
const MAX_UPPER_SHARE: f64 = 0.5;
/// This many tombstones in a row slow a seek enough to be worth a compaction of their own,
const MIN_TOMBSTONE_STREAK: u64 = 32;
/// if it rewrites no more than this many entries for each.
const REWRITES_PER_TOMBSTONE: u64 = 64;
/// A table is rewritten if more than this share of it was kept for snapshots that are now gone.
const MAX_SHADOWED_SHARE: f64 = 0.125;

pub(super) struct Pick {
    /// At least 1.
    pub urgency: f64,
    pub plan: Plan,
}

pub(super) fn pick(version: &Version, table_bytes: u64, oldest_snapshot: SeqNo) -> Option<Pick> {
    let (last, upper) = version.runs().split_last()?;
    let picker = Picker {
        version,
        small_bytes: table_bytes / 4,
        entry_bytes: last.bytes() as f64 / last.entries() as f64,
    };
    picker.by_size(last, upper).or_else(|| {
        Some(Pick {
            urgency: 1.0,
            plan: picker.by_garbage(oldest_snapshot)?,
        })
    })
}

struct Picker<'a> {
    version: &'a Version,
    small_bytes: u64,
    /// The mean in the last run.
    entry_bytes: f64,
}

impl Picker<'_> {
    fn by_size(&self, last: &Run, upper: &[Run]) -> Option<Pick> {
        let level0_runs = self.version.level0().len() as f64;
        let upper_share = self.weight(upper) / last.bytes() as f64;
        let level0_urgency = (level0_runs / LEVEL0_RUNS)
            .max((upper_share / MAX_UPPER_SHARE).min(level0_runs.min(1.0)));
        let levels = self.version.sorted_levels().windows(2);
        let overfull = levels.map(|pair| {
            (
                self.weight(&pair[..1]) * GROWTH / self.weight(&pair[1..]),
                pair,
            )
        });
        match overfull.max_by(|a, b| a.0.total_cmp(&b.0)) {
            Some((urgency, [upper, lower])) if urgency > level0_urgency.max(1.0) => Some(Pick {
                urgency,
                plan: self.cheapest_table(upper, lower)?,
            }),
            _ if level0_urgency >= 1.0 => Some(Pick {
                urgency: level0_urgency,
                plan: self.level0()?,
            }),
            _ => None,
        }
    }

    fn by_garbage(&self, oldest_snapshot: SeqNo) -> Option<Plan> {
        let levels = self.version.sorted_levels();
        let tables = self
            .version
            .runs()
            .iter()
            .flat_map(|run| (0..run.tables.len()).map(move |index| (run, index)));
        tables.into_iter().find_map(|(run, index)| {
            let meta = &run.tables[index].meta;
            let is_bloated = meta.shadowed_bytes as f64 > meta.bytes as f64 * MAX_SHADOWED_SHARE;
            let has_streak = meta.tombstone_streak >= MIN_TOMBSTONE_STREAK;
            // While a snapshot needs the garbage, rewriting would keep it and start over.
            if !(is_bloated || has_streak) || meta.max_seq > oldest_snapshot {
                return None;
            }
            let plan = match (run.level, levels.get(run.level)) {
                (0, _) => self.level0()?,
                (_, Some(lower)) if !is_bloated => {
                    Plan::merge(&[run.slice(index..index + 1)], lower, self.small_bytes)
                }
                _ => Plan::rewrite(run.slice(index..index + 1)),
            };
            let is_cheap = plan.entries() / REWRITES_PER_TOMBSTONE <= meta.tombstone_streak;
            (is_bloated || is_cheap).then_some(plan)
        })
    }

    fn level0(&self) -> Option<Plan> {
        let (level0, level1) = (
            self.version.level0(),
            self.version.sorted_levels().get(..1).unwrap_or_default(),
        );
        let merged = level1
            .first()
            .map(|level1| Plan::merge(level0, level1, self.small_bytes));
        if level1.is_empty() || self.weight(level1) > self.weight(level0) * GROWTH {
            return Plan::new_level(self.version).or(merged);
        }
        merged
    }

    /// The table of `upper` that overlaps the fewest bytes of `lower` for its size.
    fn cheapest_table(&self, upper: &Run, lower: &Run) -> Option<Plan> {
        let cost = |part: &[Run; 1]| {
            lower.slice(lower.overlapping(&hull(part))).bytes() as f64 / self.weight(part)
        };
        let parts = (0..upper.tables.len()).map(|index| [upper.slice(index..index + 1)]);
        let (_, part) = parts
            .map(|part| (cost(&part), part))
            .min_by(|a, b| a.0.total_cmp(&b.0))?;
        Some(Plan::merge(&part, lower, self.small_bytes))
    }

    /// Bytes, or more if the entries are small: a tombstone may free a whole entry of the last run.
    fn weight(&self, runs: &[Run]) -> f64 {
        runs.iter()
            .map(|run| (run.bytes() as f64).max(run.entries() as f64 * self.entry_bytes))
            .sum()
    }
}
