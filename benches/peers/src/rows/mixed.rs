//! Rows that read and write, on copies of the loaded stores.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use naydb_bench::Dataset;
use naydb_bench::script::Script;
use naydb_bench::ycsb::{Operation, Operations, Workload};
use naydb_text::count;

use super::Bench;
use crate::contender::{Contender, store_of, warm};
use crate::data::{Model, uniform};
use crate::play::play;
use crate::results::Rival;
use crate::rounds::Turn;
use crate::store::{Engine, Store, Tuning};

/// A turn beside the writer lasts this many ordinary ones, so that the rounds take in a flush.
const BUSY_TURNS: u32 = 12;
/// The reader goes round a script of this many keys, which is more than a CPU's caches hold.
const BUSY_GETS: usize = 2_000_000;
/// A YCSB round has as many operations as would fill a turn at these speeds.
const POINT_OPERATION_NANOS: u64 = 2_500;
const SCAN_OPERATION_NANOS: u64 = 25_000;

fn warm_copies(bench: &Bench) -> Result<Vec<Contender>> {
    let Bench { shelf, data, .. } = bench;
    let stores = bench.open(Engine::LSM, |it| shelf.open_copy(it, Tuning::Lookups, data))?;
    warm(&stores, data)?;
    Ok(stores)
}

struct BusyTurn {
    p99_nanos: f64,
    puts_per_second: f64,
}

impl Turn for BusyTurn {
    fn figure(&self) -> f64 {
        self.p99_nanos
    }
}

pub fn gets_beside_writer(bench: &Bench) -> Result<()> {
    let Bench { args, data, .. } = bench;
    let puts = ((args.turn() * BUSY_TURNS).as_secs_f64() * args.write_rate as f64) as usize;
    let scripts = || {
        // The writer stores the values that the keys have already, so the reader's checks hold.
        let writes = Script::puts(data, uniform(data.count(), puts));
        (
            Script::present(data, uniform(data.count(), BUSY_GETS)),
            writes,
        )
    };
    let stores = warm_copies(bench)?;
    let contest = bench.long_contest(Engine::LSM, Rival::USUAL);
    let turns = contest.run_warm(scripts, |entrant, (reads, writes)| {
        busy_turn(store_of(&stores, entrant), reads, writes, args.write_rate)
    })?;
    let label = format!(
        "p99 of gets beside {} puts a second (ns)",
        count(args.write_rate)
    );
    bench.print.times(&label, &turns.map(|turn| turn.p99_nanos));
    bench.print.figures(
        "Puts a second reached beside those gets",
        &turns.map(|turn| turn.puts_per_second),
    );
    Ok(())
}

fn busy_turn(store: &dyn Store, reads: &Script, writes: &Script, rate: u64) -> Result<BusyTurn> {
    let mut session = store.session()?;
    let mut latencies = Vec::with_capacity(4 * BUSY_GETS);
    let puts_per_second = thread::scope(|scope| {
        let writer = scope.spawn(|| write_at_rate(store, writes, rate));
        for step in reads.steps().iter().cycle() {
            let start = Instant::now();
            reads.perform(&mut *session, step)?;
            latencies.push(start.elapsed().as_nanos() as u64);
            if writer.is_finished() {
                break;
            }
        }
        writer.join().expect("the writer panicked")
    })?;
    store.settle()?;
    let rank = latencies.len() * 99 / 100;
    let p99_nanos = *latencies.select_nth_unstable(rank).1 as f64;
    Ok(BusyTurn {
        p99_nanos,
        puts_per_second,
    })
}

/// Writes a millisecond's share at a time, and returns the rate reached.
fn write_at_rate(store: &dyn Store, writes: &Script, rate: u64) -> Result<f64> {
    let mut session = store.session()?;
    let (start, mut written) = (Instant::now(), 0.0);
    for burst in writes.steps().chunks(rate as usize / 1_000) {
        for step in burst {
            writes.perform(&mut *session, step)?;
        }
        written += burst.len() as f64;
        thread::sleep(
            Duration::from_secs_f64(written / rate as f64).saturating_sub(start.elapsed()),
        );
    }
    Ok(written / start.elapsed().as_secs_f64())
}

pub fn ycsb(bench: &Bench) -> Result<()> {
    let Bench { args, data, .. } = bench;
    let stores = warm_copies(bench)?;
    let mut model = Model::new(data);
    let mut records = data.count();
    // YCSB's own order: the workloads that insert come last.
    for workload in [
        Workload::A,
        Workload::B,
        Workload::C,
        Workload::F,
        Workload::D,
        Workload::E,
    ] {
        let per_round = args.requests_per_turn(match workload {
            Workload::E => SCAN_OPERATION_NANOS,
            _ => POINT_OPERATION_NANOS,
        });
        let mut operations = Operations::new(workload, records, fastrand::u64(..));
        let script = || ycsb_script(data, &mut model, operations.by_ref().take(per_round));
        let contest = bench.contest(Engine::LSM, Rival::USUAL);
        let times = contest.run_warm(script, |entrant, script| {
            let store = store_of(&stores, entrant);
            let elapsed = play(script, store)?;
            // Or one store's compaction would take a core during the next store's turn.
            store.settle()?;
            Ok(elapsed.as_nanos() as f64 / per_round as f64)
        })?;
        records = operations.records();
        bench
            .print
            .times(&format!("YCSB {workload} (ns an operation)"), &times);
    }
    Ok(())
}

fn ycsb_script(
    data: &Dataset,
    model: &mut Model,
    operations: impl Iterator<Item = Operation>,
) -> Script {
    let (mut script, mut key, mut value) = (Script::default(), Vec::new(), Vec::new());
    for operation in operations {
        match operation {
            Operation::ReadAbsent(index) => data.absent(index, &mut key),
            _ => data.entry(operation.index(), &mut key, &mut value),
        }
        match operation {
            Operation::Scan { rows, .. } => script.scan(&key, rows, model.scan(&key, rows)),
            Operation::Update(_) | Operation::Insert(_) => {}
            _ => script.get(&key, model.get(&key)),
        }
        if let Operation::Update(_) | Operation::Insert(_) | Operation::ReadModifyWrite(_) =
            operation
        {
            // Each write differs, so that a stale read is a wrong answer.
            value.resize(value.len().max(8), 0);
            fastrand::fill(&mut value[..8]);
            model.put(&key, &value);
            script.put(&key, &value);
        }
    }
    script
}
