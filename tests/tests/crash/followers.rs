//! A follower beside a writer, with each one's steps between each two of the other's.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use naydb::{Db, Error, Options, ReadMode};
use naydb_tests::sim::SimDisk;
use naydb_tests::values::filler;
use parking_lot::Mutex;

use crate::run::{Context, Run, STORE};
use crate::workload::{Action, Contents, Workload, empty_contents, read_contents};

/// A power loss would end the follower too.
fn without_power_loss(mut workload: Workload) -> Workload {
    for action in &mut workload.actions {
        if matches!(action, Action::PowerLoss(_)) {
            *action = Action::Kill;
        }
    }
    workload
}

fn follow(disk: &SimDisk, options: &Options) -> naydb::Result<Db> {
    disk.open_store(&options.clone().follow(true).max_open_files(64), STORE)
}

#[test]
fn a_follower_opens_and_refreshes_at_every_step_of_the_writer() {
    for seed in 0..7 {
        let workload = without_power_loss(match seed {
            0..6 => Workload::new(seed, 80),
            _ => Workload::busy(seed, 30),
        });
        let _context = Context(|| format!("in workload {seed}"));
        let mut run = Run::new(&workload.options);
        let (options, promise) = (run.options.clone(), run.promise.clone());
        let lasting = Mutex::new(None::<(Db, Contents)>);
        run.disk.set_hook(move |disk, step| {
            let _context = Context(|| format!("before {step:?}"));
            disk.unobserved(|| {
                let fresh = match follow(disk, &options) {
                    Err(Error::NoStore { .. }) => {
                        promise.lock().check(&empty_contents());
                        return;
                    }
                    fresh => fresh.unwrap(),
                };
                let contents = read_contents(&fresh).unwrap();
                promise.lock().check(&contents);
                let mut lasting = lasting.lock();
                let (db, before) = lasting.get_or_insert_with(|| (fresh, contents.clone()));
                assert!(
                    read_contents(db).unwrap() == *before,
                    "it moved without a refresh"
                );
                let snapshot = db.snapshot();
                db.refresh().unwrap();
                assert!(read_contents(db).unwrap() == contents);
                let rows = snapshot.iter(db).map(Result::unwrap);
                assert!(
                    rows.map(|(key, value)| (key.into(), value.into()))
                        .eq(before["default"].clone())
                );
                *before = contents;
            });
            None
        });
        run.take_all(&workload.actions);
        run.disk.clear_hook();
    }
}

#[test]
fn the_writer_goes_on_at_every_step_of_a_follower() {
    let (mut moved_on, mut rng) = (0, fastrand::Rng::with_seed(1));
    for seed in 0..12 {
        let workload = without_power_loss(Workload::new(seed, 400));
        let mut run = Run::new(&workload.options);
        let (disk, mut actions) = (run.disk.clone(), workload.actions.into_iter());
        run.take_all(&actions.next());
        let lasting = follow(&disk, &workload.options).unwrap();
        let writer = Arc::new(Mutex::new((run, actions, vec![empty_contents()])));
        while writer.lock().1.len() > 0 {
            // The writer takes a few actions before one step of the follower, and one now and then.
            let (shared, countdown) = (writer.clone(), AtomicU64::new(rng.u64(1..12)));
            disk.set_hook(move |disk, step| {
                assert!(
                    !step.op.writes() || !step.path.starts_with(STORE),
                    "a follower did {step:?}"
                );
                let count = match countdown.fetch_sub(1, Relaxed) {
                    1 => 6,
                    left => usize::from(left % 16 == 0),
                };
                let (run, actions, history) = &mut *shared.lock();
                for action in actions.take(count) {
                    disk.unobserved(|| run.take_all([&action]));
                    history.extend(action.applied_to(&history[history.len() - 1]));
                }
                None
            });
            let acknowledged = writer.lock().2.len() - 1;
            let follower = if rng.bool() {
                follow(&disk, &workload.options).unwrap()
            } else {
                lasting.refresh().map(|()| lasting.clone()).unwrap()
            };
            let copy = format!("/followed/{}", rng.u64(..));
            follower.checkpoint(&copy).unwrap();
            let backup = follower.backup("/followed/shelf").unwrap();
            follower.prune_backups("/followed/shelf", 1).unwrap();
            follower.verify().unwrap();
            let contents = read_contents(&follower).unwrap();
            disk.clear_hook();

            let history = &writer.lock().2;
            assert!(
                history[acknowledged..].contains(&contents),
                "workload {seed}"
            );
            moved_on += usize::from(history[acknowledged] != contents);
            for copy in [copy.into(), backup] {
                let copy = disk.open_store(&workload.options, copy).unwrap();
                assert!(read_contents(&copy).unwrap() == contents);
            }
        }
    }
    assert!(moved_on > 20, "{moved_on}");
}

#[test]
fn a_follower_refuses_to_hold_more_descriptors_than_allowed() {
    let (disk, options) = (SimDisk::default(), Options::new().table_bytes(1 << 10));
    let db = disk.open_store(&options, STORE).unwrap();
    let options = options.follow(true).max_open_files(4);
    let pread = options.clone().read_mode(ReadMode::Pread);
    db.put("first", "").unwrap();
    let follower = disk.open_store(&pread, STORE).unwrap();
    (0..5).for_each(|key| db.put([key], filler::<2000>()).unwrap());
    db.flush().unwrap();

    for error in [
        follower.refresh().err(),
        disk.open_store(&pread, STORE).err(),
    ] {
        assert!(
            error
                .unwrap()
                .to_string()
                .contains("more than max_open_files (4)")
        );
    }
    assert_eq!(follower.iter().count(), 1);
    assert_eq!(disk.open_store(&options, STORE).unwrap().iter().count(), 6);
    assert!(matches!(follower.put("k", "v"), Err(Error::ReadOnly)));
}

/// A store that was flushed and closed lists no log, so no log shows that a writer has been there.
#[test]
fn a_follower_sees_keys_put_among_deleted_ones_by_a_writer_that_came_and_went() {
    let (disk, options) = (SimDisk::default(), Options::new().auto_compaction(false));
    let visit = |write: fn(&Db)| {
        let db = disk.open_store(&options, STORE).unwrap();
        write(&db);
        db.flush().unwrap();
        db.close().unwrap();
    };
    visit(|db| (0..100).for_each(|key| db.put([key], "old").unwrap()));
    visit(|db| (0..100).for_each(|key| db.delete([key]).unwrap()));
    let follower = follow(&disk, &options).unwrap();
    assert_eq!(follower.iter().count(), 0);

    visit(|db| db.put([50], "new").unwrap());
    follower.refresh().unwrap();
    assert_eq!(follower.get([50]).unwrap().unwrap(), "new");
    let rows: Vec<_> = follower.iter().map(Result::unwrap).collect();
    assert_eq!(rows, [((&[50]).into(), "new".into())]);
}
