//! A process that runs short of descriptors or memory, forks, or has hundreds of threads.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::sync::Barrier;
use std::{iter, thread};

use naydb::{Db, Error, Options};
use naydb_tests::sim::SimDisk;
use naydb_tests::values::filler;
use rustix::process::{Pid, Resource, Rlimit, WaitOptions, getrlimit, setrlimit, waitpid};
use rusty_fork::rusty_fork_test;
use tempfile::TempDir;

use crate::fork::assert_forked;
use crate::{HEAP, key};

pub fn limit(resource: Resource, current: u64) {
    let current = Some(current);
    setrlimit(
        resource,
        Rlimit {
            current,
            ..getrlimit(resource)
        },
    )
    .unwrap();
}

rusty_fork_test! {
    #[test]
    fn with_no_descriptor_free_a_write_fails_and_later_ones_work() {
        limit(Resource::Nofile, 64);
        let dir = TempDir::new().unwrap();
        let db = Options::new().memtable_bytes(16 << 10).open(&dir).unwrap();
        let taken: Vec<_> = iter::from_fn(|| File::open("/dev/null").ok()).collect();
        let refused = |number| Some((number, db.put(key(number), filler::<100>()).err()?));
        let (written, error) = (0..).find_map(refused).unwrap();
        assert!(error.to_string().contains("Too many open files"), "{error}");
        drop(taken);
        (written..5000).for_each(|number| db.put(key(number), filler::<100>()).unwrap());
        assert_eq!(db.iter().count(), 5000);
    }

    #[test]
    fn a_forked_child_drops_or_closes_its_handle_without_touching_the_parents_store() {
        let dir = TempDir::new().unwrap();
        let db = Db::open(&dir).unwrap();
        db.put("before", "").unwrap();
        let manifest = std::fs::read(dir.path().join("naydb.manifest")).unwrap();
        let db = in_a_child(in_a_child(db, drop), |db| assert_forked(db.close()));
        assert!(std::fs::read(dir.path().join("naydb.manifest")).unwrap() == manifest);
        assert!(matches!(Db::open(&dir), Err(Error::InUse { .. })));
        db.put("after", "").and_then(|()| db.close()).unwrap();
        assert_eq!(Db::open(&dir).unwrap().iter().count(), 2);
    }

    #[test]
    fn a_batch_of_tiny_puts_takes_little_memory() {
        const PUTS: usize = 500_000;
        let dir = TempDir::new().unwrap();
        let db = Db::open(&dir).unwrap();
        let mut batch = db.batch();
        (0..PUTS as u32).for_each(|number| batch.put(&db, number.to_be_bytes(), "x"));
        assert!(HEAP.current_usage() < 20 * PUTS + (2 << 20));
        batch.commit().unwrap();
        assert!(HEAP.peak_usage() < 110 * PUTS, "{}", HEAP.peak_usage() / PUTS);
    }

    #[test]
    #[ignore = "needs 2 GiB of memory"]
    fn a_batch_past_its_limit_or_the_memory_is_an_error() {
        limit(Resource::As, 3 << 30);
        let dir = TempDir::new().unwrap();
        let db = Db::open(&dir).unwrap();
        let commit = |puts: u32| {
            let mut batch = db.batch();
            (0..puts).for_each(|number| batch.put(&db, number.to_be_bytes(), "x"));
            batch.commit()
        };
        assert!(matches!(commit(60_000_000), Err(Error::TooLarge { .. })));
        assert_eq!(io::Error::from(commit(50_000_000).unwrap_err()).kind(), ErrorKind::OutOfMemory);
        commit(5_000_000).unwrap();
    }

    #[test]
    fn counters_of_256_threads_take_little_memory_and_lose_no_count() {
        const KEYSPACES: usize = 100;
        let db = SimDisk::default().open_store(&Options::new(), "/store").unwrap();
        let keyspaces: Vec<_> = (0..KEYSPACES).map(|id| db.keyspace(&id.to_string()).unwrap()).collect();
        let (before, all_alive) = (HEAP.current_usage(), Barrier::new(256));
        thread::scope(|scope| {
            for _ in 0..256 {
                scope.spawn(|| {
                    for keyspace in keyspaces.iter().cycle().take(10 * KEYSPACES) {
                        keyspace.get("k").unwrap();
                    }
                    all_alive.wait();
                });
            }
        });
        assert!(HEAP.current_usage() - before < 40_000 * KEYSPACES);
        assert!(keyspaces.iter().all(|keyspace| keyspace.stats().lookups == 2560));
    }
}

/// Runs `work` in a forked child, which then exits. An alarm ends a child that hangs.
#[allow(unsafe_code)]
pub fn fork(work: impl FnOnce()) -> Pid {
    const WATCHDOG_SECONDS: u32 = 120;
    // SAFETY: the child only uses the store, which is what is being tested, and exits at once.
    let child = unsafe { libc::fork() };
    Pid::from_raw(child).unwrap_or_else(|| {
        // SAFETY: this only sets a timer.
        unsafe { libc::alarm(WATCHDOG_SECONDS) };
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
        // SAFETY: this ends the process, and runs nothing of the parent's on the way.
        unsafe { libc::_exit(outcome.is_err().into()) }
    })
}

/// Checks that the child ends with no panic and no signal.
pub fn wait_for(child: Pid) {
    let (_, status) = waitpid(Some(child), WaitOptions::empty()).unwrap().unwrap();
    assert_eq!(status.exit_status(), Some(0), "{status:?}");
}

/// Gives a forked child its copy of the handle, and returns the parent's.
pub fn in_a_child(db: Db, finish: fn(Db)) -> Db {
    let mut db = Some(db);
    wait_for(fork(|| finish(db.take().unwrap())));
    db.unwrap()
}
