//! The tables of one keyspace at one moment. A flush or compaction makes a new version.

use std::sync::Arc;

use super::range_table::RangeTable;
use super::run::{self, Run};
use crate::base::key::successor;
use crate::structures::fences::Fences;
use crate::table::{Table, TableFile};

/// The one table of a run that could hold a given key, if any could.
pub(crate) struct Candidate {
    pub level: usize,
    pub table: Option<Arc<TableFile>>,
}

pub(crate) struct Version {
    /// Newest first: any number of runs in level 0, then one in each of levels 1, 2, ...
    runs: Vec<Run>,
    /// Every key at which some table's range starts or ends. One search of these serves all runs.
    boundaries: Fences,
    /// A row for each stretch between boundaries, with a column for each run.
    candidates: Vec<Candidate>,
    pub ranges: RangeTable,
}

impl Version {
    pub fn new(mut runs: Vec<Run>, ranges: RangeTable) -> Arc<Self> {
        run::renumber(&mut runs);
        for run in &runs {
            let is_disjoint = run
                .tables
                .is_sorted_by(|a, b| a.meta.largest_key < b.meta.smallest_key);
            debug_assert!(is_disjoint, "the tables of a run must not overlap");
        }

        let mut boundaries: Vec<_> = runs
            .iter()
            .flat_map(Run::metas)
            .flat_map(|meta| [meta.smallest_key.clone(), successor(&meta.largest_key)])
            .collect();
        boundaries.sort();
        boundaries.dedup();

        let mut candidates = Vec::with_capacity((boundaries.len() + 1) * runs.len());
        let mut rests: Vec<_> = runs.iter().map(|run| &run.tables[..]).collect();
        // No table holds a key before the first boundary.
        for start in [None].into_iter().chain(boundaries.iter().map(Some)) {
            for (run, rest) in runs.iter().zip(&mut rests) {
                if rest
                    .first()
                    .is_some_and(|table| Some(&table.meta.largest_key) < start)
                {
                    *rest = &rest[1..];
                }
                let table = rest
                    .first()
                    .filter(|table| Some(&table.meta.smallest_key) <= start);
                candidates.push(Candidate {
                    level: run.level,
                    table: table.map(|table| table.file.clone()),
                });
            }
        }
        Arc::new(Self {
            runs,
            boundaries: Fences::new(&boundaries),
            candidates,
            ranges,
        })
    }

    pub fn empty() -> Arc<Self> {
        Self::new(Vec::new(), RangeTable::default())
    }

    #[inline]
    pub fn runs(&self) -> &[Run] {
        &self.runs
    }

    /// Those of its runs.
    pub fn tables(&self) -> impl Iterator<Item = &Arc<Table>> {
        self.runs.iter().flat_map(|run| run.tables.iter())
    }

    /// The size of those.
    pub fn bytes(&self) -> u64 {
        self.runs.iter().map(Run::bytes).sum()
    }

    /// One candidate for each run, newest first.
    #[inline(always)]
    pub fn candidates(&self, key: &[u8]) -> &[Candidate] {
        &self.candidates[self.boundaries.rank(key) * self.runs.len()..][..self.runs.len()]
    }

    /// Whether entries in it can come to be garbage with no newer entry of their key.
    pub fn can_lapse(&self) -> bool {
        let has_deadline = |table: &Arc<Table>| table.meta.last_deadline.is_some();
        self.ranges.table.is_some() || self.tables().any(has_deadline)
    }

    pub fn with_runs(&self, runs: Vec<Run>) -> Arc<Self> {
        Self::new(runs, self.ranges.clone())
    }

    /// This version with `tables` as its newest run, and any `ranges` in place of its own.
    pub fn with_flushed(&self, tables: Vec<Arc<Table>>, ranges: Option<RangeTable>) -> Arc<Self> {
        let runs = [&[Run::new(0, tables)], self.runs()].concat();
        Self::new(runs, ranges.unwrap_or_else(|| self.ranges.clone()))
    }
}
