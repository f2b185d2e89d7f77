//! One keyspace's compactions: those that were requested, those under way, and whose turn it is.
//!
//! Those under way form a stack. A new one starts only above long ones, on runs that none of them has,
//! so all can take steps at the same time.

use std::sync::Arc;

use super::Sizes;
use super::pick::{self, Reason};
use super::plan::Compaction;
use crate::base::stats::UpkeepStats;
use crate::engine::backoff::Backoff;
use crate::engine::tuning::{MIN_WASTED_BYTES, OVERTAKING_GARBAGE_SHARE, RECOSTING_PART};
use crate::structures::range_tombstones::RangeTombstones;
use crate::table::Described;
use crate::tree::garbage;
use crate::tree::run::{self, Run};
use crate::tree::snapshot_list::SnapshotList;

/// A manual compaction. Its caller and the queue each hold it in an `Arc`. The queue drops its copy when
/// the compaction is done, and the caller drops its own to withdraw it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Request {
    AllRuns,
    /// Only the laboratory asks for this, to build a tree of a chosen shape.
    #[cfg_attr(not(feature = "unstable"), expect(dead_code))]
    Level0,
}

/// What calls for a compaction, besides the runs themselves.
pub(crate) struct Demand<'a> {
    pub snapshots: &'a SnapshotList,
    pub garbage_share: f64,
    pub range_tombstones: &'a RangeTombstones,
    /// A running total of what reads have wasted, in bytes that could have been merged in that time.
    pub wasted_bytes: u64,
    pub read_credit: u64,
}

/// A compaction under way.
pub(crate) struct Task {
    pub id: u64,
    pub compaction: Compaction,
    /// The requests that it serves, if it is manual.
    requests: Vec<Arc<Request>>,
    /// The keyspace's garbage when it was started.
    known_garbage: u64,
    /// Some thread is taking a step of it.
    pub is_running: bool,
    pub backoff: Backoff,
}

#[derive(Default)]
pub(crate) struct Queue {
    /// Oldest runs first.
    pub tasks: Vec<Task>,
    /// Those that have not started, oldest first.
    pub requests: Vec<Arc<Request>>,
    /// The estimates of garbage have changed since `pick` last found too little. Costing a merge for
    /// garbage takes a search for each table, which is too much to repeat without a reason.
    pub has_new_garbage: bool,
    last_id: u64,
    turn: usize,
    /// What reads had wasted when the keyspace last had one run, or a compaction for reads began.
    wasted_before: u64,
    /// The waste since then at which a compaction for reads is costed again.
    next_look: u64,
}

impl Queue {
    pub fn is_busy(&self) -> bool {
        self.tasks.iter().any(|task| task.is_running)
    }

    /// Drops the compactions that are done, and those that nobody asks for any more.
    pub fn forget_finished<T: Described>(&mut self, runs: &[Run<T>]) {
        let is_wanted = |request: &Arc<Request>| Arc::strong_count(request) > 1;
        self.requests.retain(is_wanted);
        self.tasks.retain(|task| {
            let is_wanted = task.requests.is_empty() || task.requests.iter().any(is_wanted);
            task.is_running || is_wanted && !task.compaction.is_done(runs)
        });
    }

    /// Starts the oldest request in place of the automatic compactions. Returns `false` if it must wait
    /// for their steps to end, and so no new step may be given out.
    pub fn start_requested<T: Described>(&mut self, runs: &[Run<T>], sizes: &Sizes) -> bool {
        // A manual compaction under way may lack runs that the next request is to include.
        while self.tasks.iter().all(|task| task.requests.is_empty())
            && let Some(&request) = self.requests.first().map(Arc::as_ref)
        {
            if self.is_busy() {
                return false;
            }
            let requests = self.requests.extract_if(.., |it| **it == request).collect();
            let (count, is_final) = match request {
                Request::AllRuns => (runs.len(), true),
                Request::Level0 => (run::level0_len(runs), false),
            };
            if count > 0 {
                self.tasks.clear();
                let compaction =
                    Compaction::new(runs, 0..count, Reason::Manual { is_final }, sizes);
                self.start(compaction, 0).requests = requests;
            }
        }
        true
    }

    pub fn start_if_due<T: Described>(
        &mut self,
        runs: &[Run<T>],
        demand: &Demand<'_>,
        sizes: &Sizes,
    ) {
        let garbage = garbage::total_bytes(runs, demand.snapshots);
        if self.tasks.is_empty() {
            self.take_up_unfinished(runs, garbage, sizes);
        } else if self.is_overtaken(runs, garbage) {
            self.tasks.clear();
            let reason = Reason::Garbage(demand.garbage_share);
            self.start(Compaction::new(runs, 0..runs.len(), reason, sizes), garbage);
        }
        let picked = match self.tasks.last() {
            Some(newest) if newest.compaction.is_long => {
                pick::by_runs(self.runs_above(runs)).map(|count| (count, Reason::Runs))
            }
            Some(_) => None,
            None => self.pick(runs, garbage, demand, sizes),
        };
        if let Some((count, reason)) = picked {
            self.start(Compaction::new(runs, 0..count, reason, sizes), garbage);
        }
    }

    /// The next task that `may_take` accepts. They take turns, so that none starves.
    pub fn next_turn(&mut self, may_take: impl Fn(&Task) -> bool) -> Option<&mut Task> {
        let len = self.tasks.len();
        let mut turns = (1..=len).map(|later| (self.turn + later) % len);
        self.turn = turns.find(|&turn| may_take(&self.tasks[turn]))?;
        Some(&mut self.tasks[self.turn])
    }

    /// `outcome` is the key at which the next step starts, or `None` if the step was not tried.
    pub fn end_step(&mut self, id: u64, outcome: Option<Result<Vec<u8>, ()>>) {
        if let Some(task) = self.tasks.iter_mut().find(|task| task.id == id) {
            task.is_running = false;
            if let Some(outcome) = outcome {
                task.backoff.record(outcome.is_ok());
                if let Ok(reached) = outcome {
                    task.compaction.from = reached;
                }
            }
        }
    }

    /// Fills in the gauges of compaction.
    pub fn add_to<T: Described>(&self, runs: &[Run<T>], stats: &mut UpkeepStats) {
        for task in &self.tasks {
            let bytes = task.compaction.bytes_ahead(runs);
            stats.running_compactions += u64::from(bytes > 0 && !task.backoff.has_failed());
            stats.pending_compaction_bytes += bytes;
        }
        // Only the runs themselves tell of a compaction that an earlier open or another process began.
        let waiting = self.runs_above(runs);
        let (due, mut start) = (pick::by_runs(waiting).unwrap_or(0), 0);
        for group in waiting.chunk_by(|upper, _| upper.merges_down) {
            let upper = &group[..group.len() - 1];
            let metas = group.iter().flat_map(Run::metas);
            // A sweep has passed the keys that only the oldest of its runs has left.
            let from = upper
                .iter()
                .map(|run| &run.tables[0].meta().smallest_key)
                .min();
            let ahead =
                metas.filter(|it| start < due || from.is_some_and(|from| it.largest_key >= *from));
            stats.pending_compaction_bytes += ahead.map(|it| it.untrimmed(it.bytes)).sum::<u64>();
            start += group.len();
        }
    }

    /// The runs that are newer than those of any compaction under way.
    fn runs_above<'r, T>(&self, runs: &'r [Run<T>]) -> &'r [Run<T>] {
        let starts = self
            .tasks
            .iter()
            .map(|it| it.compaction.position(runs).start);
        &runs[..starts.min().unwrap_or(runs.len())]
    }

    /// How many of the newest runs to merge when no compaction is under way, and why.
    fn pick<T: Described>(
        &mut self,
        runs: &[Run<T>],
        garbage: u64,
        demand: &Demand<'_>,
        sizes: &Sizes,
    ) -> Option<(usize, Reason)> {
        if self.has_new_garbage {
            if pick::by_garbage(runs, garbage, demand.snapshots, demand.garbage_share) {
                return Some((runs.len(), Reason::Garbage(demand.garbage_share)));
            }
            if pick::by_range_tombstones(runs, demand.range_tombstones, demand.snapshots, sizes) {
                return Some((runs.len(), Reason::RangeTombstones));
            }
            self.has_new_garbage = false;
        }
        let by_runs = pick::by_runs(runs).map(|count| (count, Reason::Runs));
        by_runs.or_else(|| self.by_reads(runs, demand))
    }

    fn by_reads<T: Described>(
        &mut self,
        runs: &[Run<T>],
        demand: &Demand<'_>,
    ) -> Option<(usize, Reason)> {
        let wasted = demand.wasted_bytes.saturating_sub(self.wasted_before);
        let mut picked = None;
        if runs.len() > 1 {
            if wasted < self.next_look.max(MIN_WASTED_BYTES) {
                return None;
            }
            self.next_look = wasted + wasted / RECOSTING_PART;
            let (count, cost) = pick::by_reads(runs, wasted, demand.read_credit)?;
            picked = Some((count, Reason::Reads { cost }));
        }
        (self.wasted_before, self.next_look) = (demand.wasted_bytes, 0);
        picked
    }

    /// Goes on with what an earlier open began. Starting afresh would take in the newer runs and
    /// rewrite the first keys again, so a program that opens the store only briefly would never finish.
    fn take_up_unfinished<T: Described>(&mut self, runs: &[Run<T>], garbage: u64, sizes: &Sizes) {
        let mut end = runs.len();
        for group in runs.chunk_by(|upper, _| upper.merges_down).rev() {
            if group.len() > 1 {
                let position = end - group.len()..end;
                self.start(
                    Compaction::new(runs, position, Reason::Runs, sizes),
                    garbage,
                );
            }
            end -= group.len();
        }
    }

    fn is_overtaken<T: Described>(&self, runs: &[Run<T>], garbage: u64) -> bool {
        let bytes: u64 = runs.iter().map(Run::bytes).sum();
        let new_garbage = garbage.saturating_sub(self.tasks[0].known_garbage);
        let may_give_way = |task: &Task| !task.is_running && task.requests.is_empty();
        new_garbage as f64 > OVERTAKING_GARBAGE_SHARE * bytes as f64
            && self.tasks.iter().all(may_give_way)
    }

    fn start(&mut self, compaction: Compaction, known_garbage: u64) -> &mut Task {
        self.last_id += 1;
        self.tasks.push_mut(Task {
            id: self.last_id,
            compaction,
            requests: Vec::new(),
            known_garbage,
            is_running: false,
            backoff: Backoff::default(),
        })
    }
}
