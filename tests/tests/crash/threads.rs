//! Crashes, failures and panics while real threads write, flush and compact.

use std::io::ErrorKind;
use std::panic::resume_unwind;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Barrier};
use std::thread;
use std::time::Duration;

use naydb::{Db, Durability, Error, Options};
use naydb_tests::sim::{Fault, Op, SimDisk};
use parking_lot::Mutex;

use crate::run::{Context, STORE};

const WRITERS: usize = 4;

/// Turns a hang into a failure. The limit is far beyond what the slowest machine needs.
pub fn without_hanging(test: impl FnOnce() + Send + 'static) {
    let (running, ended) = mpsc::channel::<()>();
    let thread = thread::spawn(move || {
        let _running = running;
        test();
    });
    assert_eq!(
        ended.recv_timeout(Duration::from_secs(300)),
        Err(RecvTimeoutError::Disconnected),
        "the test hangs"
    );
    thread.join().unwrap_or_else(|panic| resume_unwind(panic));
}

fn options(durability: Durability) -> Options {
    Options::new()
        .memtable_bytes(1 << 10)
        .durability(durability)
}

fn on_each_writer<T: Send>(work: impl Fn(usize) -> T + Sync) -> [T; WRITERS] {
    let work = &work;
    thread::scope(|scope| {
        std::array::from_fn(|writer| scope.spawn(move || work(writer)))
            .map(|thread| thread.join().unwrap())
    })
}

/// A writer's batches count up from 1. Each adds a key, and records its number under another.
fn commit(db: &Db, writer: usize, number: u64) -> naydb::Result<()> {
    let mut batch = db.batch();
    batch.put(db, format!("{writer}/{number:08}"), "");
    batch.put(db, format!("last/{writer}"), number.to_string());
    batch.commit()
}

/// Checks that the store holds whole batches of each writer, up to at least `acknowledged`.
fn check(db: &Db, acknowledged: [u64; WRITERS]) {
    for (writer, acknowledged) in acknowledged.into_iter().enumerate() {
        let last = db.get(format!("last/{writer}")).unwrap();
        let last = last.map_or(0, |text| str::from_utf8(&text).unwrap().parse().unwrap());
        assert!(
            last >= acknowledged,
            "writer {writer} has {last} of {acknowledged} batches"
        );
        let keys = db
            .prefix(format!("{writer}/"))
            .map(|entry| entry.unwrap().0.to_vec());
        assert!(keys.eq((1..=last).map(|number| format!("{writer}/{number:08}").into_bytes())));
    }
}

/// Holds up the first sync until every writer's batch is in, then answers it with `fault`.
/// Returns the disk, what each writer was told, and how many syncs there were.
fn write_during_one_sync(fault: Option<Fault>) -> (SimDisk, [naydb::Result<()>; WRITERS], u64) {
    let disk = SimDisk::default();
    let db = disk
        .open_store(&Options::new().durability(Durability::Synced), STORE)
        .unwrap();
    let (syncs, gate) = (Arc::new(AtomicU64::new(0)), Arc::new(Barrier::new(2)));
    let (counted, held) = (syncs.clone(), gate.clone());
    disk.set_hook(move |_, step| {
        let is_first = step.op == Op::Sync && counted.fetch_add(1, SeqCst) == 0;
        if is_first {
            held.wait();
        }
        fault.filter(|_| is_first)
    });
    let results = thread::scope(|scope| {
        scope.spawn(|| {
            // Readers see a batch before it is durable.
            while db.prefix("last/").count() < WRITERS {
                thread::yield_now();
            }
            gate.wait();
        });
        on_each_writer(|writer| commit(&db, writer, 1))
    });
    disk.kill(db);
    (disk, results, syncs.load(SeqCst))
}

#[test]
fn concurrent_synced_writers_share_syncs() {
    without_hanging(|| {
        let (disk, results, syncs) = write_during_one_sync(None);
        results.into_iter().for_each(Result::unwrap);
        assert!(syncs <= 2, "{syncs} syncs for {WRITERS} writers");
        for seed in 0..20 {
            check(
                &disk
                    .after_power_loss(seed)
                    .open_store(&Options::new(), STORE)
                    .unwrap(),
                [1; WRITERS],
            );
        }
    });
}

#[test]
fn a_failed_sync_fails_every_writer_that_waits_for_it() {
    without_hanging(|| {
        let (_, results, syncs) = write_during_one_sync(Some(Fault::Botched(ErrorKind::Other)));
        assert!(results.iter().all(Result::is_err), "{results:?}");
        assert_eq!(syncs, 1, "a failed sync was tried again");
    });
}

#[test]
fn a_power_loss_among_threads_keeps_every_synced_batch() {
    let (disk, options) = (SimDisk::default(), options(Durability::Synced));
    let db = disk.open_threaded_store(&options, STORE).unwrap();
    let acknowledged = Arc::new(Mutex::new([0; WRITERS]));
    let crashes = Arc::new(Mutex::new(Vec::new()));
    let (so_far, seen) = (acknowledged.clone(), crashes.clone());
    disk.set_hook(move |disk, step| {
        if step.op.writes() {
            let acknowledged = *so_far.lock();
            seen.lock()
                .push((acknowledged, disk.after_power_loss(step.index)));
            thread::yield_now();
        }
        None
    });
    on_each_writer(|writer| {
        for number in 1..=30 {
            commit(&db, writer, number).unwrap();
            acknowledged.lock()[writer] = number;
        }
    });
    db.wait_for_compaction().unwrap();
    drop(db);
    for (acknowledged, disk) in crashes.lock().drain(..) {
        check(&disk.open_store(&options, STORE).unwrap(), acknowledged);
    }
}

/// Writes until the thread called `worker` meets `trouble` at its step number `steps`.
fn halt_a_worker(worker: &'static str, steps: u64, trouble: fn() -> Fault, message: &str) {
    let _context = Context(|| format!("after {message:?} at step {steps} of {worker}"));
    let (disk, options) = (SimDisk::default(), options(Durability::Buffered));
    let db = disk.open_threaded_store(&options, STORE).unwrap();
    let taken = AtomicU64::new(0);
    disk.set_hook(move |_, step| {
        // A removal that fails halts nothing.
        let counts = step.op != Op::Remove && thread::current().name() == Some(worker);
        (counts && taken.fetch_add(1, SeqCst) == steps).then(trouble)
    });
    let acknowledged = on_each_writer(|writer| {
        let mut number = 0;
        loop {
            match commit(&db, writer, number + 1) {
                Ok(()) => number += 1,
                Err(Error::Halted { cause, .. }) if cause.to_string().contains(message) => {
                    return number;
                }
                Err(error) => panic!("{error}"),
            }
            // Or a stalled writer would do most of the workers' jobs itself.
            thread::yield_now();
        }
    });
    for result in [
        db.sync(),
        db.flush(),
        db.compact(),
        db.wait_for_compaction(),
    ] {
        assert!(matches!(result, Err(Error::Halted { .. })), "{result:?}");
    }
    check(&db, acknowledged);
    drop(db);
    disk.clear_hook();
    check(&disk.open_store(&options, STORE).unwrap(), acknowledged);
}

/// More steps than one flush or one small compaction takes.
fn halt_each_worker_at_each_step(trouble: fn() -> Fault, message: &'static str) {
    without_hanging(move || {
        for worker in ["naydb-flush", "naydb-compact"] {
            (0..20).for_each(|steps| halt_a_worker(worker, steps, trouble, message));
        }
    });
}

#[test]
fn a_panic_in_a_worker_halts_writes_and_hangs_no_one() {
    // Unlike `panic!`, this prints nothing.
    halt_each_worker_at_each_step(|| resume_unwind(Box::new("a bug")), "panicked: a bug");
}

#[test]
fn a_failure_in_a_worker_reaches_the_writers() {
    halt_each_worker_at_each_step(
        || Fault::Refused(ErrorKind::Other),
        naydb_tests::sim::FAULT_MESSAGE,
    );
}
