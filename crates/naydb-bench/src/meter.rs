//! Times scripts against a store, round after round, and sums what the store counted meanwhile.

use std::f64::consts::LN_2;
use std::time::{Duration, Instant};

use hdrhistogram::Histogram;
use naydb::{Db, Stats};

use crate::error::Result;
use crate::interval::Interval;
use crate::results::{Ended, Latency, Pass};
use crate::rounds::quartiles;
use crate::script::Script;
use crate::system::kernel_bytes_read;

/// How the rounds' times become one figure.
#[derive(Clone, Copy)]
pub(crate) enum Average {
    /// For rounds of like work, where a slow one is the machine's noise.
    MedianRound,
    /// For rounds that differ, where a slow one is part of the workload.
    AllRounds,
}

/// The operations that one round ran back to back, with no clock between them.
#[derive(Clone, Copy, Default)]
struct Batch {
    operations: u64,
    /// Summed over threads.
    busy: Duration,
    wall: Duration,
}

impl Batch {
    fn mean_ns(&self) -> f64 {
        self.busy.as_nanos() as f64 / self.operations as f64
    }
}

/// One thread's part of a round.
struct Timing {
    batch_operations: u64,
    batch_start: Instant,
    batch_end: Instant,
    /// Each single call, and whether it wrote.
    calls: Vec<(Duration, bool)>,
}

pub(crate) struct Meter {
    batches: Vec<Batch>,
    reads: Histogram<u64>,
    writes: Histogram<u64>,
    operations: u64,
    kernel_bytes: Option<u64>,
    counts: Counts,
    rounds_wasted: Vec<f64>,
}

#[derive(Default)]
struct Counts {
    lookups: u64,
    memtable_hits: u64,
    level_hits: Vec<u64>,
    range_skips: u64,
    negatives: u64,
    false_positives: u64,
    predicted_false_positives: f64,
    /// A filter of the user's own need not predict its rate.
    lacks_prediction: bool,
    ideal_false_positives: f64,
    blocks_read: u64,
    scan_blocks_read: u64,
    bytes_read: u64,
}

impl Default for Meter {
    fn default() -> Self {
        Self {
            batches: Vec::new(),
            reads: histogram(),
            writes: histogram(),
            operations: 0,
            kernel_bytes: Some(0),
            counts: Counts::default(),
            rounds_wasted: Vec::new(),
        }
    }
}

impl Meter {
    /// Runs one round, a thread for each script.
    pub(crate) fn measure(&mut self, db: &Db, scripts: &[Script]) -> Result<()> {
        let (stats, kernel_before) = (db.stats(), kernel_bytes_read());
        let timings = time_together(db, scripts)?;
        let kernel_read = kernel_bytes_read()
            .zip(kernel_before)
            .map(|(now, then)| now - then);
        self.kernel_bytes = self
            .kernel_bytes
            .zip(kernel_read)
            .map(|(sum, read)| sum + read);
        let (wasted_before, operations_before) = (self.counts.wasted_reads(), self.operations);
        self.counts.add(&db.stats().since(&stats));

        let mut batch = Batch::default();
        for timing in &timings {
            batch.operations += timing.batch_operations;
            batch.busy += timing.batch_end - timing.batch_start;
            for other in &timings {
                batch.wall = batch.wall.max(timing.batch_end - other.batch_start);
            }
            self.operations += timing.batch_operations + timing.calls.len() as u64;
            for &(call, wrote) in &timing.calls {
                let calls = if wrote {
                    &mut self.writes
                } else {
                    &mut self.reads
                };
                calls
                    .record(call.as_nanos() as u64)
                    .expect("the histogram grows to fit");
            }
        }
        if batch.operations > 0 {
            self.batches.push(batch);
            let wasted = self.counts.wasted_reads().saturating_sub(wasted_before);
            self.rounds_wasted
                .push(wasted as f64 / (self.operations - operations_before) as f64);
        }
        Ok(())
    }

    /// `None` if nothing was run.
    pub(crate) fn pass(&self, average: Average) -> Option<Pass> {
        let [low, median, high] = quartiles(self.batches.clone(), Batch::mean_ns)?;
        let typical = match average {
            Average::MedianRound => median,
            Average::AllRounds => self
                .batches
                .iter()
                .fold(Batch::default(), |sum, batch| Batch {
                    operations: sum.operations + batch.operations,
                    busy: sum.busy + batch.busy,
                    wall: sum.wall + batch.wall,
                }),
        };
        let mut calls = self.reads.clone();
        calls.add(&self.writes).expect("the histogram grows to fit");
        let each = |total: u64| total as f64 / self.operations as f64;
        let counts = &self.counts;
        let probes = counts.negatives + counts.false_positives;
        let futile_reads = counts.wasted_reads();
        let mut rounds_wasted = self.rounds_wasted.clone();
        rounds_wasted.sort_by(f64::total_cmp);
        let last = rounds_wasted.len() - 1;
        Some(Pass {
            operations: self.operations,
            mean_ns: typical.mean_ns(),
            mean_low_ns: low.mean_ns(),
            mean_high_ns: high.mean_ns(),
            p50_ns: slowest_one_in(&calls, 2),
            p99_ns: slowest_one_in(&calls, 100),
            p999_ns: slowest_one_in(&calls, 1_000),
            per_second: typical.operations as f64 / typical.wall.as_secs_f64(),
            blocks_read: each(counts.blocks_read + counts.scan_blocks_read),
            bytes_read: each(counts.bytes_read),
            kernel_bytes_read: self.kernel_bytes.map(each),
            range_skips: each(counts.range_skips),
            filter_negatives: counts.negatives,
            false_positives: counts.false_positives,
            skipped_share: share(counts.negatives as f64, counts.negatives + futile_reads),
            predicted_rate: share(counts.predicted_false_positives, probes)
                .filter(|_| !counts.lacks_prediction),
            measured_rate: share(counts.false_positives as f64, probes),
            ideal_rate: share(counts.ideal_false_positives, probes),
            ended: counts.ended(),
            reads: latency(&self.reads).filter(|_| !self.writes.is_empty()),
            writes: latency(&self.writes),
            wasted_reads: each(futile_reads),
            wasted_reads_median: rounds_wasted[last / 2],
            wasted_reads_max: rounds_wasted[last],
            rounds_wasted,
            percentiles_ns: percentiles(&calls),
            rounds_ns: self.batches.iter().map(Batch::mean_ns).collect(),
        })
    }
}

impl Counts {
    fn add(&mut self, change: &Stats) {
        self.lookups += change.lookups;
        self.memtable_hits += change.memtable.hits;
        self.scan_blocks_read += change.scan_blocks_read;
        self.level_hits
            .resize(self.level_hits.len().max(change.levels.len()), 0);
        for (level, hits) in change.levels.iter().zip(&mut self.level_hits) {
            *hits += level.hits;
            self.range_skips += level.range_skips;
            self.negatives += level.filter_negatives;
            self.false_positives += level.false_positives;
            self.blocks_read += level.blocks_read;
            self.bytes_read += level.bytes_read;
            // Levels differ in rate, so each counts by the absent keys that it was asked for.
            let probes = (level.filter_negatives + level.false_positives) as f64;
            self.predicted_false_positives += probes * level.predicted_rate.unwrap_or(0.0);
            self.lacks_prediction |= probes > 0.0 && level.predicted_rate.is_none();
            self.ideal_false_positives += probes * level.bits_per_key().map_or(0.0, ideal_rate);
        }
    }

    fn wasted_reads(&self) -> u64 {
        self.blocks_read
            .saturating_sub(self.level_hits.iter().sum())
    }

    fn ended(&self) -> Ended {
        let of_lookups = |count: u64| share(count as f64, self.lookups).unwrap_or(0.0);
        let found = self.memtable_hits + self.level_hits.iter().sum::<u64>();
        Ended {
            lookups: self.lookups,
            memtable: of_lookups(self.memtable_hits),
            levels: self
                .level_hits
                .iter()
                .map(|&hits| of_lookups(hits))
                .collect(),
            not_found: of_lookups(self.lookups.saturating_sub(found)),
        }
    }
}

fn histogram() -> Histogram<u64> {
    Histogram::new(3).expect("three significant digits are allowed")
}

/// `None` with fewer calls than `count`, when the figure would only be the slowest call.
fn slowest_one_in(calls: &Histogram<u64>, count: u64) -> Option<u64> {
    (calls.len() >= count).then(|| calls.value_at_quantile(1.0 - 1.0 / count as f64))
}

fn percentiles(calls: &Histogram<u64>) -> Vec<Interval> {
    let at = |quantile| calls.value_at_quantile(quantile) as f64;
    let known = [2, 100, 1_000]
        .into_iter()
        .filter(|&count| calls.len() >= count);
    known
        .map(|count| Interval::of_quantile(1.0 - 1.0 / count as f64, calls.len(), at))
        .collect()
}

fn latency(calls: &Histogram<u64>) -> Option<Latency> {
    (!calls.is_empty()).then(|| Latency {
        operations: calls.len(),
        mean_ns: calls.mean(),
        p50_ns: slowest_one_in(calls, 2),
        p99_ns: slowest_one_in(calls, 100),
        p999_ns: slowest_one_in(calls, 1_000),
    })
}

/// The rate of an optimal unblocked Bloom filter.
fn ideal_rate(bits_per_key: f64) -> f64 {
    (-bits_per_key * LN_2 * LN_2).exp()
}

fn share(part: f64, whole: u64) -> Option<f64> {
    (whole > 0).then(|| part / whole as f64)
}

fn time_together(db: &Db, scripts: &[Script]) -> Result<Vec<Timing>> {
    if let [script] = scripts {
        return Ok(vec![time(db, script)?]);
    }
    std::thread::scope(|scope| {
        let threads: Vec<_> = scripts
            .iter()
            .map(|script| scope.spawn(|| time(db, script)))
            .collect();
        threads.into_iter().map(join).collect()
    })
}

pub(crate) fn join<T>(thread: std::thread::ScopedJoinHandle<'_, T>) -> T {
    thread
        .join()
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// The first half of the script gives the mean and the second the percentiles: reading the clock
/// around every call costs as much as a filtered lookup, and keeps calls from overlapping.
fn time(mut db: &Db, script: &Script) -> Result<Timing> {
    let (batch, singles) = script.steps().split_at(script.steps().len().div_ceil(2));
    let mut calls = Vec::with_capacity(singles.len());
    let batch_start = Instant::now();
    for step in batch {
        script.perform(&mut db, step)?;
    }
    let batch_end = Instant::now();
    for step in singles {
        let start = Instant::now();
        script.perform(&mut db, step)?;
        calls.push((start.elapsed(), step.writes()));
    }
    Ok(Timing {
        batch_operations: batch.len() as u64,
        batch_start,
        batch_end,
        calls,
    })
}
