//! Faults that other stores have shipped, and corners that random workloads seldom reach.

use std::collections::HashSet;
use std::io::ErrorKind;
use std::sync::Arc;

use naydb::unstable::repair_with;
use naydb::{Db, Durability, Error, Keyspace, Options};
use naydb_tests::sim::{Fault, Op, SimDisk};
use naydb_tests::values::filler;

use crate::crashes::{crash_in_recovery, crashes_of};
use crate::run::{Context, Run, STORE};
use crate::threads::without_hanging;
use crate::workload::{Action, read_contents};

fn fail_each(disk: &SimDisk, op: Op, fault: Fault) {
    disk.set_hook(move |_, step| (step.op == op).then_some(fault));
}

#[test]
fn removed_data_never_returns() {
    type Removal = fn(&Db, &Keyspace) -> naydb::Result<()>;
    let removals: [(&str, Removal); 5] = [
        ("delete", |_, data| data.delete("k")),
        ("batch", |db, data| {
            let mut batch = db.batch();
            batch.delete(data, "k");
            batch.commit()
        }),
        ("swap", |_, data| {
            data.compare_and_swap("k", Some(b"v"), None)
                .map(Result::unwrap)
        }),
        ("clear", |_, data| data.clear()),
        ("drop", |db, _| {
            db.drop_keyspace("data")
                .and_then(|()| db.keyspace("data").map(drop))
        }),
    ];
    let endings: [fn(&SimDisk, Db); 3] = [
        |_, db| drop(db),
        SimDisk::kill,
        |disk, db| {
            disk.kill(db);
            disk.lose_power(0);
        },
    ];
    for (name, remove) in removals {
        for (index, end) in endings.into_iter().enumerate() {
            for keep in [Keyspace::sync, Keyspace::flush] {
                let _context = Context(|| format!("after {name} and ending {index}"));
                let disk = SimDisk::default();
                let mut db = disk.open_store(&Options::new(), STORE).unwrap();
                let data = db.keyspace("data").unwrap();
                data.put("k", "v").unwrap();
                db.put("k", "kept").unwrap();
                keep(&data).unwrap();
                remove(&db, &data).unwrap();
                db.sync().unwrap();
                drop(data);
                for _ in 0..2 {
                    end(&disk, db);
                    db = disk.open_store(&Options::new(), STORE).unwrap();
                    let data = db.existing_keyspace("data").unwrap();
                    assert_eq!((data.get("k").unwrap(), data.iter().count()), (None, 0));
                    assert_eq!(db.get("k").unwrap().unwrap(), "kept");
                }
            }
        }
    }
}

/// A store in which `op` was botched for one batch, and the disk is sound again.
fn after_a_botched(op: Op) -> Run {
    let mut run = Run::new(&Options::new().memtable_bytes(4 << 10));
    run.take_all(&[
        Action::Open,
        Action::put(0, "synced", Durability::Synced),
        Action::put(1, "buffered", Durability::Buffered),
    ]);
    fail_each(&run.disk, op, Fault::Botched(ErrorKind::StorageFull));
    let failed = run.take(&Action::put(2, "failed", Durability::Synced));
    assert!(matches!(failed, Err(Error::Io { .. })));
    run.disk.clear_hook();
    run
}

#[test]
fn a_failed_log_write_endangers_no_later_one() {
    for op in [Op::Append, Op::Sync] {
        let mut run = after_a_botched(op);
        if op == Op::Sync {
            let refused = run.db().put("k", "refused");
            assert!(matches!(refused, Err(Error::Halted { .. })));
            run.db = None;
            run.check_recovery();
        } else {
            run.promise.lock().refuse();
        }
        run.take_all([&Action::put(3, "later", Durability::Synced)]);
        for seed in 0..20 {
            let after = run.fork();
            after.disk.lose_power(seed);
            after.check_read_only();
        }
    }
}

#[test]
fn pages_that_a_failed_sync_dropped_are_not_trusted_by_recovery() {
    for seed in 0..4 {
        crash_in_recovery(after_a_botched(Op::Sync).fork(), seed);
    }
}

#[test]
fn a_store_whose_log_failed_can_be_copied_elsewhere() {
    for op in [Op::Append, Op::Sync] {
        let run = after_a_botched(op);
        run.db().checkpoint("/rescued").unwrap();
        let copy = run
            .disk
            .after_power_loss(0)
            .open_store(&run.options, "/rescued")
            .unwrap();
        assert_eq!(
            read_contents(&copy).unwrap(),
            read_contents(run.db()).unwrap()
        );
    }
}

#[test]
fn a_checkpoint_that_cannot_link_its_tables_is_as_durable() {
    let mut run = Run::new(&Options::new());
    fail_each(
        &run.disk,
        Op::HardLink,
        Fault::Refused(ErrorKind::CrossesDevices),
    );
    run.take_all(&[
        Action::Open,
        Action::put(0, "in a table", Durability::Buffered),
        Action::Compact,
        Action::put(1, "in the log", Durability::Buffered),
        Action::Checkpoint("/elsewhere/copy".into()),
    ]);
    assert!(run.disk.faults() > 0);
    for seed in 0..20 {
        let copy = run.fork();
        copy.disk.lose_power(seed);
        copy.check_checkpoint();
    }
}

#[test]
fn a_copy_leaves_alone_the_one_that_beat_it_to_its_destination() {
    let copiers: [fn(&SimDisk, &Db) -> naydb::Result<()>; 2] = [
        |_, db| db.checkpoint("/copy"),
        |disk, _| repair_with(Arc::new(disk.clone()), STORE.as_ref(), "/copy".as_ref()).map(drop),
    ];
    for copier in copiers {
        let (disk, options) = (SimDisk::default(), Options::new());
        let db = disk.open_store(&options, STORE).unwrap();
        db.put("k", "v").and_then(|()| db.close()).unwrap();
        let db = disk.open_store(&options.clone().read_only(true), STORE);
        let (db, rival) = db.map(|db| (db.clone(), db)).unwrap();
        disk.set_hook(move |disk, step| {
            if step.op == Op::Lock && step.path.ends_with("copy/naydb.lock") {
                disk.unobserved(|| rival.checkpoint("/copy")).unwrap();
            }
            None
        });
        let result = copier(&disk, &db);
        disk.clear_hook();

        let copy = disk.open_store(&options, "/copy").unwrap();
        assert_eq!(copy.get("k").unwrap().unwrap(), "v");
        assert!(matches!(result, Err(Error::Occupied { .. })), "{result:?}");
    }
}

#[test]
fn a_store_can_be_made_under_directories_that_cannot_be_synced() {
    for kind in [ErrorKind::PermissionDenied, ErrorKind::ReadOnlyFilesystem] {
        let disk = SimDisk::with_files("/var/data", [("other", "file")]);
        disk.set_hook(move |_, step| {
            (!step.path.starts_with("/var/data")).then_some(Fault::Refused(kind))
        });
        disk.open_store(&Options::new(), STORE)
            .unwrap()
            .put("k", "v")
            .unwrap();
        let db = disk
            .after_power_loss(0)
            .open_store(&Options::new(), STORE)
            .unwrap();
        assert_eq!(db.get("k").unwrap().unwrap(), "v");
    }
}

#[test]
fn writes_do_not_stall_after_a_crash_with_flushes_and_compactions_behind() {
    const MEMTABLE_BYTES: usize = 4 << 10;
    const VALUE: [u8; 256] = [7; 256];
    let options = Options::new().memtable_bytes(MEMTABLE_BYTES);
    let fill = |db: &Db, first: usize, memtables: usize| {
        let end = first + memtables * MEMTABLE_BYTES / VALUE.len();
        (first..end).for_each(|key| db.put(key.to_le_bytes(), VALUE).unwrap());
        db.sync().unwrap();
        end
    };

    let disk = SimDisk::default();
    let db = disk
        .open_store(&options.clone().auto_compaction(false), STORE)
        .unwrap();
    let keys = fill(&db, 0, 20);
    let stats = db.stats();
    assert!(
        stats.memtable.memtables > 2 && stats.levels[0].runs > 12,
        "{stats:?}"
    );

    without_hanging(move || {
        for open in [SimDisk::open_store, SimDisk::open_threaded_store] {
            for disk in [disk.after_kill(), disk.after_power_loss(0)] {
                let db = open(&disk, &options, STORE).unwrap();
                assert_eq!(fill(&db, keys, 10), db.iter().map(Result::unwrap).count());
            }
        }
    });
}

/// If the simulated power loss were too gentle, every other test would pass for nothing.
#[test]
fn a_disk_that_ignores_syncs_is_found_out() {
    for ignored in [".wal", ".table", ".tmp", STORE, "/var"] {
        let mut run = Run::new(&Options::new());
        run.disk.set_hook(move |_, step| {
            step.path
                .to_str()?
                .ends_with(ignored)
                .then_some(Fault::Ignored)
        });
        run.take_all(&[
            Action::Open,
            Action::put(0, "in a table", Durability::Synced),
            Action::Compact,
            Action::put(1, "in the log", Durability::Synced),
        ]);
        let written = read_contents(run.db()).unwrap();
        let survives = |disk: SimDisk| {
            let found = disk
                .open_store(&run.options, STORE)
                .and_then(|db| read_contents(&db));
            found.is_ok_and(|found| found == written)
        };
        assert!(survives(run.disk.after_kill()));
        assert!(
            !(0..20).all(|seed| survives(run.disk.after_power_loss(seed))),
            "{ignored}"
        );
    }
}

#[test]
fn a_power_loss_with_several_unsynced_logs_keeps_a_prefix() {
    let mut run = Run::new(&Options::new().memtable_bytes(1 << 10));
    run.take_all([&Action::Open]);
    for (key, value) in (0..12).zip(["a", "b", "c"].iter().cycle()) {
        run.take_all([&Action::put(key, &value.repeat(200), Durability::Buffered)]);
    }
    let files = run.disk.files(STORE);
    assert_eq!(
        files.keys().filter(|name| name.ends_with(".wal")).count(),
        3
    );
    let mut kept = HashSet::new();
    for seed in 0..200 {
        let [_, (_, mut after)] = crashes_of(&run, seed);
        after.check_recovery();
        kept.insert(after.db().iter().count());
    }
    assert!(kept.len() > 8, "{kept:?}");
}

#[test]
fn a_cut_log_is_damage_if_a_later_one_was_synced() {
    let options = Options::new().memtable_bytes(1 << 10);
    let disk = SimDisk::default();
    let db = disk.open_store(&options, STORE).unwrap();
    (0..3).for_each(|key| db.put([key], filler::<600>()).unwrap());
    db.sync().unwrap();
    let mut files = disk.files(STORE);
    let (name, first_log) = files
        .iter_mut()
        .find(|(name, _)| name.ends_with(".wal"))
        .unwrap();
    first_log.truncate(700);
    let (name, disk) = (name.clone(), SimDisk::with_files(STORE, files));
    for options in [options.clone(), options.follow(true)] {
        let error = disk.open_store(&options, STORE).unwrap_err();
        assert!(
            matches!(&error, Error::Damaged { path, .. } if path.ends_with(&name)),
            "{error}"
        );
    }
}

#[test]
fn a_clear_that_fails_holds_on_to_no_table() {
    let disk = SimDisk::default();
    let db = disk.open_store(&Options::new(), STORE).unwrap();
    let data = db.keyspace("data").unwrap();
    data.put("k", "v").and_then(|()| data.flush()).unwrap();
    fail_each(&disk, Op::Create, Fault::Refused(ErrorKind::Other));
    assert!(data.clear().is_err());
    disk.clear_hook();
    db.drop_keyspace("data").unwrap();
    assert!(
        !disk
            .files(STORE)
            .keys()
            .any(|name| name.ends_with(".table"))
    );
}
