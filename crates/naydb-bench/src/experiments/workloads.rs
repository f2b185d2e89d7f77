//! YCSB workloads, and reads beside a steady writer, with flushes and compaction running.

use std::time::{Duration, Instant};

use naydb::Db;

use crate::dataset::Dataset;
use crate::error::Result;
use crate::lab::{Lab, USUAL_MEMTABLE_BYTES};
use crate::meter::{Average, Meter, join};
use crate::results::{Measured, Passes, Row, Tree};
use crate::script::{Script, digest};
use crate::ycsb::{Mix, Operation, Operations, Workload};

/// The loaded keys would fill this many memtables, so that a short workload still causes flushes.
const MEMTABLES: u64 = 32;
const WRITER_PAUSE: Duration = Duration::from_micros(100);

struct Case {
    name: String,
    mix: Mix,
    with_writer: bool,
    miss_ratio: f64,
    threads: usize,
}

pub(super) fn run(lab: &Lab) -> Result<Measured> {
    lab.load()?;
    let budget = lab.data.count() * lab.data.memtable_entry_bytes() / MEMTABLES;
    let budget = budget.clamp(64 << 10, USUAL_MEMTABLE_BYTES) as usize;
    let dbs = lab.open_checked(|store| {
        let db = store.open(|options| options.memtable_bytes(budget).table_bytes(budget))?;
        db.wait_for_compaction()?;
        Ok(db)
    })?;
    let tree = Tree::new(&dbs[0].stats());

    let cases = cases(lab);
    lab.progress.phase(
        "Running workloads",
        lab.rounds() * (cases.len() * dbs.len()) as u64,
    );
    let (mut rows, mut inserted) = (Vec::new(), 0);
    for case in cases {
        rows.extend(run_case(lab, &dbs, case, &mut inserted)?);
    }
    Ok(Measured {
        tree,
        rows,
        not_cold: None,
        stored: None,
        memtable_bytes: Some(budget as u64),
    })
}

fn cases(lab: &Lab) -> Vec<Case> {
    let settings = lab.settings;
    let mut loads = Vec::new();
    for &workload in &settings.workloads {
        loads.push((workload.to_string(), workload.into(), false));
    }
    if let Some(mix) = settings.mix {
        loads.push(("custom".into(), mix, false));
    }
    if settings.write_rate > 0 {
        loads.push(("C+writer".into(), Workload::C.into(), true));
    }
    let mut cases = Vec::new();
    for (name, mix, with_writer) in loads {
        for &miss_ratio in &settings.miss_ratios {
            for &threads in &settings.threads {
                cases.push(Case {
                    name: name.clone(),
                    mix,
                    with_writer,
                    miss_ratio,
                    threads,
                });
            }
        }
    }
    cases
}

/// `inserted` counts the indexes that earlier cases have used for their inserts.
fn run_case(lab: &Lab, dbs: &[Db], case: Case, inserted: &mut u64) -> Result<Vec<Row>> {
    let Case {
        name,
        mix,
        with_writer,
        miss_ratio,
        threads,
    } = case;
    let (data, seed) = (lab.data, lab.settings.seed);
    let operations = Operations::of_mix(mix, data.count(), seed).absent_share(miss_ratio);
    let mut clients: Vec<_> = (0..threads)
        .map(|at| operations.clone().client(at as u64, threads as u64))
        .collect();
    let largest_key = dbs[0]
        .last_key_value()?
        .map(|(key, _)| key.to_vec())
        .unwrap_or_default();
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut meters: Vec<_> = dbs
        .iter()
        .map(|_| (Meter::default(), Writer::default()))
        .collect();

    let mut contest = lab.contest();
    for _ in 0..lab.rounds() {
        let steps = lab.script_steps(threads) as usize;
        let next_script =
            |client: &mut Operations| script(data, client.take(steps), *inserted, &largest_key);
        let scripts: Vec<_> = clients.iter_mut().map(next_script).collect();
        let overwrites = with_writer.then(|| {
            let indexes = (0..lab.script_steps(1)).map(|_| rng.u64(..data.count()));
            Script::puts(data, indexes)
        });
        contest.play(|store| {
            let (db, (meter, writer)) = (&dbs[store], &mut meters[store]);
            let mut measure = || meter.measure(db, &scripts);
            match &overwrites {
                Some(puts) => writer.write_during(db, puts, lab.settings.write_rate, measure)?,
                None => measure()?,
            }
            // One store's background work must not run in another's turn.
            db.wait_for_compaction()?;
            lab.progress.advance(1)
        })?;
    }
    *inserted += clients
        .iter()
        .map(|client| client.records() - data.count())
        .max()
        .unwrap_or(0);

    let rows = lab
        .stores
        .iter()
        .zip(dbs)
        .zip(meters)
        .map(|((store, db), (meter, writer))| {
            let passes = Passes {
                mixed: meter.pass(Average::AllRounds),
                ..Passes::default()
            };
            Row {
                workload: Some(name.clone()),
                miss_ratio,
                threads,
                writes_per_second: with_writer
                    .then(|| writer.puts as f64 / writer.time.as_secs_f64()),
                ..Row::new(store.variant, &db.stats(), passes)
            }
        });
    Ok(rows.collect())
}

fn script(
    data: &Dataset,
    operations: impl Iterator<Item = Operation>,
    inserted: u64,
    largest_key: &[u8],
) -> Script {
    let (mut script, mut key, mut value) = (Script::default(), Vec::new(), Vec::new());
    for operation in operations {
        match operation {
            Operation::ReadAbsent(index) => data.absent(index, &mut key),
            _ if operation.index() < data.count() => {
                data.entry(operation.index(), &mut key, &mut value)
            }
            _ => data.entry(operation.index() + inserted, &mut key, &mut value),
        }
        match operation {
            Operation::Read(_) => script.get(&key, Some(digest(&value))),
            Operation::ReadAbsent(_) => script.get(&key, None),
            Operation::Update(_) | Operation::Insert(_) => script.put(&key, &value),
            Operation::Scan { rows, .. } => script.open_scan(&key, rows, data, largest_key),
            Operation::ReadModifyWrite(_) => {
                script.get_then_put(&key, Some(digest(&value)), &value)
            }
        }
    }
    script
}

/// The puts that a paced writer achieved, and in what time.
#[derive(Default)]
struct Writer {
    puts: u64,
    time: Duration,
}

impl Writer {
    fn write_during(
        &mut self,
        mut db: &Db,
        puts: &Script,
        per_second: u64,
        work: impl FnOnce() -> Result<()> + Send,
    ) -> Result<()> {
        std::thread::scope(|scope| {
            let worker = scope.spawn(work);
            let (start, mut written) = (Instant::now(), 0);
            let mut steps = puts.steps().iter().cycle();
            while !worker.is_finished() {
                if written as f64 > start.elapsed().as_secs_f64() * per_second as f64 {
                    std::thread::sleep(WRITER_PAUSE);
                } else if let Some(step) = steps.next() {
                    puts.perform(&mut db, step)?;
                    written += 1;
                }
            }
            self.puts += written;
            self.time += start.elapsed();
            join(worker)
        })
    }
}
