//! The tables of one keyspace at one moment. A flush or compaction makes a new tree.

use std::sync::Arc;

use super::range_table::RangeTable;
use super::run::{self, Run};
use crate::base::entry::SeqNo;
use crate::base::key::successor;
use crate::structures::fences::Fences;
use crate::table::{Table, TableFile};

/// The filters of this many entries take most of a megabyte.
const LARGE_ENTRIES: u64 = 500_000;

/// The one table of a run that could hold a given key, if any could.
pub(crate) struct Candidate {
    pub level: usize,
    pub table: Option<Arc<TableFile>>,
}

pub(crate) struct Tree {
    /// Newest first: any number of runs in level 0, then one in each of levels 1, 2, ...
    runs: Vec<Run>,
    /// Fences at every key at which some table's range starts or ends. One search of these serves all runs.
    boundaries: Fences,
    /// A row for each stretch between boundaries, with a column for each run.
    candidates: Vec<Box<[Candidate]>>,
    pub ranges: RangeTable,
    /// The number of its newest entry or range tombstone.
    pub max_seq: SeqNo,
    /// Its filters are too large to stay in a core's own cache.
    pub is_large: bool,
}

impl Tree {
    pub fn new(mut runs: Vec<Run>, ranges: RangeTable) -> Arc<Self> {
        run::renumber(&mut runs);
        debug_assert!(runs.iter().all(Run::is_in_order));

        let mut boundaries: Vec<_> = runs
            .iter()
            .flat_map(Run::metas)
            .flat_map(|meta| [meta.smallest_key.clone(), successor(&meta.largest_key)])
            .collect();
        boundaries.sort();
        boundaries.dedup();

        let mut candidates = Vec::with_capacity(boundaries.len() + 1);
        let mut rests: Vec<_> = runs.iter().map(|run| &run.tables[..]).collect();
        // No table holds a key before the first boundary.
        for start in [None].into_iter().chain(boundaries.iter().map(Some)) {
            let row = runs.iter().zip(&mut rests).map(|(run, rest)| {
                if rest
                    .first()
                    .is_some_and(|table| Some(&table.meta.largest_key) < start)
                {
                    *rest = &rest[1..];
                }
                let table = rest
                    .first()
                    .filter(|table| Some(&table.meta.smallest_key) <= start);
                Candidate {
                    level: run.level,
                    table: table.map(|table| table.file.clone()),
                }
            });
            candidates.push(row.collect());
        }
        let max_seqs = runs.iter().flat_map(Run::metas).map(|meta| meta.max_seq);
        Arc::new(Self {
            max_seq: max_seqs.fold(ranges.tombstones.newest(SeqNo::MAX), SeqNo::max),
            is_large: runs.iter().map(Run::entries).sum::<u64>() > LARGE_ENTRIES,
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

    /// The tables of its runs, which leaves out the range table.
    pub fn tables(&self) -> impl Iterator<Item = &Arc<Table>> {
        self.runs.iter().flat_map(|run| run.tables.iter())
    }

    /// The size of the tables of its runs.
    pub fn bytes(&self) -> u64 {
        self.runs.iter().map(Run::bytes).sum()
    }

    /// One candidate for each run, newest first.
    #[inline(always)]
    pub fn candidates(&self, key: &[u8]) -> &[Candidate] {
        &self.candidates[self.boundaries.rank(key)]
    }

    pub fn with_runs(&self, runs: Vec<Run>) -> Arc<Self> {
        Self::new(runs, self.ranges.clone())
    }

    pub fn with_newest_run(&self, tables: Vec<Arc<Table>>) -> Arc<Self> {
        self.with_runs([&[Run::new(0, tables)], self.runs()].concat())
    }

    pub fn with_ranges(&self, ranges: RangeTable) -> Arc<Self> {
        Self::new(self.runs.clone(), ranges)
    }
}
