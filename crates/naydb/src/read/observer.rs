//! What watches a lookup. `get` watches with its counters, and `explain` with a recorder as well,
//! so both run the same code and `get` pays only for counting.

use std::ops::Range;

use crate::base::stats::Outcome;
use crate::memtable::Memtable;
use crate::structures::counters::Counts;
use crate::tree::shape::Candidate;

pub(super) trait Observer {
    fn counts(&self) -> &Counts;
    /// A lookup starts.
    fn lookup(&mut self);
    /// It is done with the next memtable.
    fn memtable(&mut self, memtable: &Memtable, outcome: Outcome);
    /// It reads a block of the candidate's table.
    fn block(&mut self, candidate: &Candidate, index: usize, span: Range<u64>);
    /// It is done with the next run.
    fn run(&mut self, candidate: &Candidate, outcome: Outcome, has_filter: bool);
}

impl Observer for &Counts {
    #[inline(always)]
    fn counts(&self) -> &Counts {
        self
    }

    #[inline(always)]
    fn lookup(&mut self) {
        self.add(&self.lookups, 1);
    }

    #[inline(always)]
    fn memtable(&mut self, _memtable: &Memtable, outcome: Outcome) {
        self.outcome(&self.memtables, outcome, true);
    }

    #[inline(always)]
    fn block(&mut self, candidate: &Candidate, _index: usize, span: Range<u64>) {
        self.block_read(candidate.level, span.end - span.start);
    }

    #[inline(always)]
    fn run(&mut self, candidate: &Candidate, outcome: Outcome, has_filter: bool) {
        self.outcome(self.level(candidate.level), outcome, has_filter);
    }
}
