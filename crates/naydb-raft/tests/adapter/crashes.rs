//! A node on the simulated disk, killed or cut off from power before every call that writes.

mod drivers;
mod promise;
mod script;

use std::io::ErrorKind;
use std::mem;
use std::sync::Arc;

use anyhow::Result;
use naydb::Db;
use naydb_tests::sim::{FAULT_MESSAGE, Fault, Op, SimDisk};
use openraft::Config;
use parking_lot::Mutex;

use self::drivers::{Direct, Driver, Follower};
use self::promise::Promise;
use self::script::SCRIPT;
use crate::support::{Log, Machine, tiny};

const POWER_LOSSES: u64 = 3;

/// Whether the log and the state machine share a store, and so its syncs.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Stores {
    One,
    Two,
}

impl Stores {
    /// Also returns the stores.
    fn open(self, disk: &SimDisk) -> Result<(Log, Machine, [Db; 2])> {
        let first = disk.open_store(&tiny(), "/first")?;
        let second = match self {
            Self::One => first.clone(),
            Self::Two => disk.open_store(&tiny(), "/second")?,
        };
        let machine = Machine::open(&first, "data")?;
        let log = Log::open(&second, "log", machine.last_applied()?, &Config::default())?;
        Ok((log, machine, [first, second]))
    }
}

/// Plays the script until its end or an error, and keeps `promise` up to date.
async fn play<D: Driver>(disk: &SimDisk, stores: Stores, promise: &Mutex<Promise>) -> Result<()> {
    let (log, machine, dbs) = stores.open(disk)?;
    let mut driver = D::start(log, machine).await?;
    for action in SCRIPT {
        let before = promise.lock().begin(action);
        driver.take(action, &before).await?;
        promise.lock().acknowledge(action);
        dbs.iter().try_for_each(|db| db.wait_for_compaction())?;
    }
    driver.stop().await
}

/// The disk before each call that writes and at the end, and what had been promised by then.
async fn crash_points<D: Driver>(stores: Stores, sync: Option<Fault>) -> Vec<(SimDisk, Promise)> {
    let (disk, promise) = (SimDisk::default(), Arc::new(Mutex::new(Promise::default())));
    let points = Arc::new(Mutex::new(Vec::new()));
    let (found, promised) = (points.clone(), promise.clone());
    let copy = move |disk: &SimDisk| {
        // The lock keeps the promise from moving on while the disk is copied.
        let promised = promised.lock();
        found
            .lock()
            .push((disk.after_kill(), Promise::clone(&promised)));
    };
    let copy_last = copy.clone();
    disk.set_hook(move |disk, step| {
        if step.op.writes() {
            copy(disk);
        }
        sync.filter(|_| step.op == Op::Sync && step.path.extension() == Some("wal".as_ref()))
    });
    play::<D>(&disk, stores, &promise).await.unwrap();
    copy_last(&disk);
    mem::take(&mut *points.lock())
}

async fn check_crashes(
    disk: &SimDisk,
    stores: Stores,
    promise: &Promise,
    point: u64,
) -> Result<()> {
    let seeds = point * POWER_LOSSES..(point + 1) * POWER_LOSSES;
    let mut disks = vec![disk.after_kill()];
    disks.extend(seeds.map(|seed| disk.after_power_loss(seed)));
    for disk in disks {
        let (log, machine, _) = stores.open(&disk)?;
        promise.check(log, machine).await?;
    }
    Ok(())
}

async fn crash_everywhere<D: Driver>(stores: Stores) {
    let points = crash_points::<D>(stores, None).await;
    for (point, (disk, promise)) in (0..).zip(&points) {
        if let Err(error) = check_crashes(disk, stores, promise, point).await {
            panic!("{stores:?}, at point {point}: {error:#}\n{promise:?}");
        }
    }
    println!("{stores:?}: {} crash points", points.len());
}

#[tokio::test]
async fn no_crash_breaks_a_promise_in_one_store() {
    crash_everywhere::<Direct>(Stores::One).await;
}

#[tokio::test]
async fn no_crash_breaks_a_promise_in_two_stores() {
    crash_everywhere::<Direct>(Stores::Two).await;
}

/// The log store relies on the order of openraft's calls, so here openraft makes them.
#[tokio::test]
async fn no_crash_breaks_a_promise_of_a_real_follower() {
    crash_everywhere::<Follower>(Stores::Two).await;
}

#[tokio::test]
#[ignore = "plays the script again for every step"]
async fn a_failed_call_is_reported_and_breaks_no_promise() {
    let (mut reported, mut point) = (0, 0);
    loop {
        let (disk, promise, left) = (
            SimDisk::default(),
            Mutex::default(),
            Mutex::<u64>::new(point + 1),
        );
        disk.set_hook(move |_, step| {
            let mut left = left.lock();
            let is_due = step.op.writes() && *left == 1;
            *left = left.saturating_sub(step.op.writes().into());
            is_due.then_some(Fault::Botched(ErrorKind::Other))
        });
        let played = play::<Direct>(&disk, Stores::One, &promise).await;
        if disk.faults() == 0 {
            break played.unwrap();
        }
        // Some failures, such as that of removing an old file, are no concern of the caller's.
        if let Err(error) = played {
            assert!(format!("{error:#}").contains(FAULT_MESSAGE), "{error:#}");
            reported += 1;
        }
        let promise = promise.into_inner();
        if let Err(error) = check_crashes(&disk, Stores::One, &promise, point).await {
            panic!("after a fault at point {point}: {error:#}\n{promise:?}");
        }
        point += 1;
    }
    println!("{point} faults, {reported} reported");
    assert!(reported > point / 2);
}

#[tokio::test]
async fn the_check_catches_a_disk_that_ignores_syncs() {
    let points = crash_points::<Direct>(Stores::One, Some(Fault::Ignored)).await;
    for (point, (disk, promise)) in (0..).zip(&points) {
        let checked = check_crashes(disk, Stores::One, promise, point).await;
        if checked.is_err_and(|error| error.to_string().starts_with("lost")) {
            return;
        }
    }
    panic!("nothing was found lost");
}
