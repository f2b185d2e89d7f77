//! Crashes, failures and panics while real threads write, flush and compact.

use std::io::ErrorKind;
use std::panic::resume_unwind;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Barrier};
use std::thread;
use std::time::Duration;

use naydb::unstable::decoders::EMPTY_LOG_BYTES;
use naydb::{Db, Durability, Error, Options};
use naydb_tests::sim::{FAULT_MESSAGE, Fault, Op, SimDisk};
use naydb_tests::values::filler;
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

/// Writes until the thread called `worker` has met `trouble` at its step number `steps`, and then
/// some more, resuming if that halted the store. Returns whether it did.
fn trouble_a_worker(
    worker: &'static str,
    steps: u64,
    trouble: fn() -> Fault,
    message: &str,
) -> bool {
    let _context = Context(|| format!("after {message:?} at step {steps} of {worker}"));
    let (disk, options) = (SimDisk::default(), options(Durability::Buffered));
    let db = disk.open_threaded_store(&options, STORE).unwrap();
    let taken = AtomicU64::new(0);
    disk.set_hook(move |_, step| {
        // A removal that fails is only logged.
        let counts = step.op != Op::Remove && thread::current().name() == Some(worker);
        (counts && taken.fetch_add(1, SeqCst) == steps).then(trouble)
    });
    let is_reported = || {
        let upkeep = db.stats().upkeep;
        upkeep.halted
            || upkeep
                .last_failure
                .is_some_and(|cause| cause.contains(message))
    };
    let acknowledged = on_each_writer(|writer| {
        let mut number = 0;
        while !is_reported() {
            match commit(&db, writer, number + 1) {
                Ok(()) => number += 1,
                Err(Error::Halted { cause, .. }) if cause.to_string().contains(message) => break,
                Err(error) => panic!("{error}"),
            }
            // Or a stalled writer would do most of the workers' jobs itself.
            thread::yield_now();
        }
        number
    });
    let has_halted = db.stats().upkeep.halted;
    for result in [
        db.sync(),
        db.flush(),
        db.compact(),
        db.wait_for_compaction(),
    ] {
        assert_eq!(
            matches!(result, Err(Error::Halted { .. })),
            has_halted,
            "{result:?}"
        );
    }
    check(&db, acknowledged);

    db.resume().unwrap();
    let acknowledged = on_each_writer(|writer| {
        let numbers = acknowledged[writer] + 1..=acknowledged[writer] + 20;
        numbers
            .clone()
            .for_each(|number| commit(&db, writer, number).unwrap());
        *numbers.end()
    });
    db.close().unwrap();
    check(
        &disk
            .after_power_loss(steps)
            .open_store(&options, STORE)
            .unwrap(),
        acknowledged,
    );
    has_halted
}

/// More steps than one flush or one small compaction takes. Returns how many halted the store.
fn trouble_each_worker_at_each_step(trouble: fn() -> Fault, message: &str) -> usize {
    let cases =
        ["naydb-flush", "naydb-compact"].map(|worker| (0..20).map(move |step| (worker, step)));
    let halts = |&(worker, steps): &_| trouble_a_worker(worker, steps, trouble, message);
    cases.into_iter().flatten().filter(halts).count()
}

#[test]
fn a_panic_in_a_worker_halts_writes_and_hangs_no_one() {
    without_hanging(|| {
        // Unlike `panic!`, this prints nothing.
        let panic = || resume_unwind(Box::new("a bug"));
        assert_eq!(
            trouble_each_worker_at_each_step(panic, "panicked: a bug"),
            40
        );
    });
}

#[test]
fn a_failure_in_a_worker_is_reported_and_seldom_halts() {
    without_hanging(|| {
        let refusal = || Fault::Refused(ErrorKind::Other);
        assert!(trouble_each_worker_at_each_step(refusal, FAULT_MESSAGE) < 30);
    });
}

/// Waits for the background threads. The caller's [`without_hanging`] bounds the wait.
fn wait_until(is_done: impl Fn() -> bool) {
    while !is_done() {
        thread::sleep(Duration::from_millis(5));
    }
}

#[test]
fn a_failed_flush_is_tried_again_by_itself() {
    without_hanging(|| {
        let disk = SimDisk::default();
        let db = disk
            .open_threaded_store(&options(Durability::Buffered), STORE)
            .unwrap();
        disk.set_hook(|_, step| {
            let is_table = step.path.extension().is_some_and(|kind| kind == "table");
            (is_table && step.op == Op::Sync).then_some(Fault::Botched(ErrorKind::StorageFull))
        });
        let error = (1..)
            .find_map(|number| commit(&db, 0, number).err())
            .unwrap();
        assert!(error.to_string().contains(FAULT_MESSAGE), "{error}");
        wait_until(|| db.stats().upkeep.failed_jobs >= 3);
        disk.clear_hook();
        wait_until(|| db.stats().memtable.memtables == 1);
        let files = disk.files(STORE).into_keys();
        assert!(files.filter(|name| name.ends_with(".table")).count() <= 3);
    });
}

#[test]
fn a_writer_neither_syncs_nor_writes_a_manifest_while_the_threads_keep_up() {
    without_hanging(|| {
        let disk = SimDisk::default();
        let options = Options::new().memtable_bytes(16 << 10);
        let db = disk.open_threaded_store(&options, STORE).unwrap();
        let writer = thread::current().id();
        disk.set_hook(move |_, step| {
            assert!(
                thread::current().id() != writer || step.op == Op::Append,
                "{step:?}"
            );
            None
        });
        let has_spare_log = || {
            let logs = disk
                .files(STORE)
                .into_iter()
                .filter(|(name, _)| name.ends_with(".wal"));
            logs.map(|(_, bytes)| bytes.len() == EMPTY_LOG_BYTES)
                .eq([false, true])
        };
        for key in 0..320u32 {
            db.put(key.to_be_bytes(), filler::<1000>()).unwrap();
            if key % 16 == 8 {
                wait_until(|| has_spare_log() && db.stats().levels[0].runs < 8);
            }
        }
        assert!(db.stats().upkeep.flush_bytes > 300_000);
        disk.clear_hook();
    });
}
