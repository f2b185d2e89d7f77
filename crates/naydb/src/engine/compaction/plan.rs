//! Which tables a compaction merges, and where the result goes.

use std::collections::HashSet;
use std::sync::Arc;

use crate::base::key::successor;
use crate::base::range::KeyRange;
use crate::table::Table;
use crate::tree::filter_bits::Placement;
use crate::tree::run::Run;
use crate::tree::version::Version;

pub(crate) struct Plan {
    /// Parts of runs, newest first.
    pub inputs: Vec<Run>,
    pub level: usize,
    /// The result becomes a new level 1, and the old levels move down one.
    pub is_new_level: bool,
    /// The result is all there is, and no smaller runs are expected above it.
    is_final: bool,
}

impl Plan {
    /// Everything into one run.
    pub fn everything(version: &Version) -> Option<Self> {
        let level = version.runs().last()?.level.max(1);
        Some(Self {
            inputs: version.runs().to_vec(),
            level,
            is_new_level: false,
            is_final: true,
        })
    }

    /// Level 0 into a new level 1.
    pub fn new_level(version: &Version) -> Option<Self> {
        let possible = !version.level0().is_empty()
            && version.sorted_levels().len() + 1 < crate::base::limits::MAX_LEVELS;
        possible.then(|| Self {
            inputs: version.level0().to_vec(),
            level: 1,
            is_new_level: true,
            is_final: false,
        })
    }

    /// `upper` into the part of `lower` that it overlaps. Neighbours under `small_bytes` come
    /// along, so that appending in key order leaves no trail of tiny tables.
    pub fn merge(upper: &[Run], lower: &Run, small_bytes: u64) -> Self {
        let mut tables = lower.overlapping(&hull(upper));
        let is_small = |index: usize| {
            lower
                .tables
                .get(index)
                .is_some_and(|table| table.meta.bytes < small_bytes)
        };
        tables.start -= usize::from(tables.start.checked_sub(1).is_some_and(is_small));
        tables.end += usize::from(is_small(tables.end));
        Self {
            inputs: [upper, &[lower.slice(tables)]].concat(),
            level: lower.level,
            is_new_level: false,
            is_final: false,
        }
    }

    /// Part of a run, into its own place.
    pub fn rewrite(part: Run) -> Self {
        Self {
            level: part.level,
            inputs: vec![part],
            is_new_level: false,
            is_final: false,
        }
    }

    pub fn entries(&self) -> u64 {
        self.inputs.iter().map(Run::entries).sum()
    }

    /// Whether no older version of any input key can lie under the result.
    pub fn is_bottom(&self, version: &Version) -> bool {
        let range = hull(&self.inputs);
        version
            .runs()
            .iter()
            .filter(|run| self.is_under(run))
            .all(|run| run.overlapping(&range).is_empty())
    }

    pub fn placement(&self, version: &Version) -> Placement {
        let rest = self.without_inputs(version);
        let (same, others): (Vec<_>, Vec<_>) = rest.iter().partition(|run| run.level == self.level);
        Placement {
            level: self.level,
            is_last_level: !version.runs().iter().any(|run| self.is_under(run)),
            entries: self.entries() + same.into_iter().map(Run::entries).sum::<u64>(),
            other_runs: others
                .into_iter()
                .map(Run::entries)
                .filter(|&entries| entries > 0)
                .collect(),
            is_final: self.is_final,
        }
    }

    /// `version`, which may have gained flushed runs meanwhile, with `outputs` for the inputs.
    pub fn apply(&self, version: &Version, outputs: &[Arc<Table>]) -> Arc<Version> {
        let mut runs = self.without_inputs(version);
        let mut tables = outputs.to_vec();
        for run in runs.extract_if(.., |run| run.level == self.level) {
            tables.extend_from_slice(&run.tables);
        }
        tables.sort_by(|a, b| a.meta.smallest_key.cmp(&b.meta.smallest_key));
        runs.push(Run {
            level: self.level,
            tables: tables.into(),
        });
        Version::new(runs)
    }

    fn is_under(&self, run: &Run) -> bool {
        self.level_after(run) > self.level
    }

    fn level_after(&self, run: &Run) -> usize {
        run.level + usize::from(self.is_new_level && run.level > 0)
    }

    fn without_inputs(&self, version: &Version) -> Vec<Run> {
        let inputs: HashSet<_> = self
            .inputs
            .iter()
            .flat_map(|run| run.tables.iter())
            .map(|table| table.meta.number)
            .collect();
        let rest = |run: &Run| {
            run.tables
                .iter()
                .filter(|table| !inputs.contains(&table.meta.number))
                .cloned()
                .collect()
        };
        version
            .runs()
            .iter()
            .map(|run| Run {
                level: self.level_after(run),
                tables: rest(run),
            })
            .collect()
    }
}

/// The smallest range that covers `runs`.
pub(super) fn hull(runs: &[Run]) -> KeyRange {
    let start = runs
        .iter()
        .filter_map(|run| run.tables.first())
        .map(|table| &table.meta.smallest_key)
        .min();
    let last = runs
        .iter()
        .filter_map(|run| run.tables.last())
        .map(|table| &table.meta.largest_key)
        .max();
    KeyRange {
        start: start.cloned().unwrap_or_default(),
        end: last.map(|key| successor(key)),
    }
}
