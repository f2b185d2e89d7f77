//! What watches a lookup. `get` watches with its counters, and `explain` with a recorder as well,
//! so both run the same code and `get` pays only for counting.

use std::ops::Range;

use crate::base::counters::Counts;
use crate::base::options::FilterKind;
use crate::base::stats::Outcome;
use crate::memtable::Memtable;
use crate::tree::version::Candidate;

pub(super) trait Observer {
    /// A lookup starts.
    fn lookup(&mut self);
    /// It is done with the next memtable.
    fn memtable(&mut self, memtable: &Memtable, outcome: Outcome);
    /// It reads a block of the candidate's table.
    fn block(&mut self, candidate: &Candidate, index: usize, span: Range<u64>);
    /// It is done with the next run.
    fn run(&mut self, candidate: &Candidate, outcome: Outcome);
}

impl Observer for &Counts {
    #[inline]
    fn lookup(&mut self) {
        self.lookups.add(1);
    }

    #[inline]
    fn memtable(&mut self, _memtable: &Memtable, outcome: Outcome) {
        self.memtables.outcome(outcome, true);
    }

    #[inline]
    fn block(&mut self, candidate: &Candidate, _index: usize, span: Range<u64>) {
        self.levels[candidate.level].block_read(span.end - span.start);
    }

    #[inline]
    fn run(&mut self, candidate: &Candidate, outcome: Outcome) {
        let has_filter = candidate
            .table
            .as_ref()
            .is_some_and(|table| table.meta.filter != FilterKind::None);
        self.levels[candidate.level].outcome(outcome, has_filter);
    }
}
