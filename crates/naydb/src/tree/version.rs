//! The tables of one keyspace at one moment. A flush or compaction makes a new version.

use std::sync::Arc;

use crate::base::key::successor;
use crate::table::Table;
use crate::table::fences::Fences;
use crate::tree::run::Run;

/// The one table of a run that could hold a given key, if any could.
pub(crate) struct Candidate {
    pub level: usize,
    pub table: Option<Arc<Table>>,
}

pub(crate) struct Version {
    /// Newest first: any number of runs in level 0, then one in each of levels 1, 2, ...
    runs: Vec<Run>,
    /// Every key at which some table's range starts or ends. One search of these serves all runs.
    boundaries: Fences,
    /// A row for each stretch between boundaries, with a column for each run.
    candidates: Vec<Candidate>,
}

impl Version {
    /// Drops empty runs, and numbers the levels under level 0 without gaps.
    pub fn new(mut runs: Vec<Run>) -> Arc<Self> {
        runs.retain(|run| !run.tables.is_empty());
        runs.sort_by_key(|run| run.level);
        for (run, level) in runs.iter_mut().filter(|run| run.level > 0).zip(1..) {
            run.level = level;
        }

        let metas = runs
            .iter()
            .flat_map(|run| run.tables.iter())
            .map(|table| &table.meta);
        let mut boundaries: Vec<_> = metas
            .flat_map(|meta| [meta.smallest_key.clone(), successor(&meta.largest_key)])
            .collect();
        boundaries.sort_unstable();
        boundaries.dedup();

        let mut candidates: Vec<_> = runs
            .iter()
            .map(|run| Candidate {
                level: run.level,
                table: None,
            })
            .collect();
        let mut ahead: Vec<_> = runs
            .iter()
            .map(|run| run.tables.iter().peekable())
            .collect();
        for start in &boundaries {
            for (run, tables) in runs.iter().zip(&mut ahead) {
                tables.next_if(|table| table.meta.largest_key < *start);
                let table = tables
                    .peek()
                    .copied()
                    .filter(|table| table.meta.smallest_key <= *start)
                    .cloned();
                candidates.push(Candidate {
                    level: run.level,
                    table,
                });
            }
        }
        Arc::new(Self {
            runs,
            boundaries: Fences::new(&boundaries),
            candidates,
        })
    }

    pub fn runs(&self) -> &[Run] {
        &self.runs
    }

    pub fn level0(&self) -> &[Run] {
        &self.runs[..self.runs.partition_point(|run| run.level == 0)]
    }

    /// Levels 1, 2, ...
    pub fn sorted_levels(&self) -> &[Run] {
        &self.runs[self.level0().len()..]
    }

    pub fn tables(&self) -> impl Iterator<Item = &Arc<Table>> {
        self.runs.iter().flat_map(|run| run.tables.iter())
    }

    /// One candidate for each run, newest first.
    #[inline(always)]
    pub fn candidates(&self, key: &[u8]) -> &[Candidate] {
        &self.candidates[self.boundaries.rank(key) * self.runs.len()..][..self.runs.len()]
    }

    /// This version with `tables` as its newest run.
    pub fn with_flushed(&self, tables: Vec<Arc<Table>>) -> Arc<Self> {
        Self::new(
            [
                &[Run {
                    level: 0,
                    tables: tables.into(),
                }],
                self.runs(),
            ]
            .concat(),
        )
    }
}
