//! Sandboxes, file systems and older kernels that refuse or ignore a system call. A seccomp filter
//! imitates each.

use std::env::consts::ARCH;
use std::fs;
use std::sync::{Barrier, Mutex};
use std::thread;

use log::{LevelFilter, Log, Metadata, Record};
use naydb::{Compression, Db, Options};
use rustix::fs::{Advice, fadvise};
use rusty_fork::rusty_fork_test;
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule, apply_filter_all_threads,
};
use tempfile::TempDir;

use crate::maps::{bytes_of, files};
use crate::{HEAP, key, settle};

/// From now on, `call` does nothing and gives `errno`, where 0 is success. If there are `rules`,
/// that holds only for the calls that match one.
fn answer(call: i64, rules: Vec<SeccompRule>, errno: i32) {
    let (action, arch) = (SeccompAction::Errno(errno as u32), ARCH.try_into().unwrap());
    let filter = SeccompFilter::new([(call, rules)].into(), SeccompAction::Allow, action, arch);
    apply_filter_all_threads(&BpfProgram::try_from(filter.unwrap()).unwrap()).unwrap();
}

struct Warnings(Mutex<Vec<String>>);

impl Warnings {
    fn record() -> &'static Self {
        static WARNINGS: Warnings = Warnings(Mutex::new(Vec::new()));
        log::set_logger(&WARNINGS).unwrap();
        log::set_max_level(LevelFilter::Warn);
        &WARNINGS
    }

    #[track_caller]
    fn assert_only_one(&self, words: &str) {
        let warnings = self.0.lock().unwrap().clone();
        let is_one = matches!(&warnings[..], [one] if one.contains(words));
        assert!(is_one, "{warnings:?}");
    }
}

impl Log for Warnings {
    fn enabled(&self, _: &Metadata) -> bool {
        true
    }

    fn log(&self, record: &Record) {
        self.0.lock().unwrap().push(record.args().to_string());
    }

    fn flush(&self) {}
}

/// What [`overwrite`] stores.
const STORE_BYTES: u64 = 1 << 20;

fn open(dir: &TempDir) -> Db {
    let options = Options::new().compression(Compression::None);
    options.open(dir).unwrap()
}

fn overwrite(db: &Db, times: u8) {
    for round in 0..times {
        (0..STORE_BYTES >> 10).for_each(|number| db.put(key(number), [round; 1 << 10]).unwrap());
        db.compact().unwrap();
        assert_eq!(db.get(key(0)).unwrap().unwrap()[0], round);
    }
}

/// How many versions of the data the tables hold.
fn copies(dir: &TempDir) -> u64 {
    bytes_of(&files(dir, "table")) / STORE_BYTES
}

fn major_faults() -> u64 {
    let stat = fs::read_to_string("/proc/thread-self/stat").unwrap();
    let mut fields = stat.rsplit_once(") ").unwrap().1.split(' ');
    fields.nth(9).unwrap().parse().unwrap()
}

fn work_without_directory_syncs(errno: i32) {
    // Only directories are synced by `fsync`. Files are synced by `fdatasync`.
    answer(libc::SYS_fsync, Vec::new(), errno);
    let (dir, warnings) = (TempDir::new().unwrap(), Warnings::record());
    let db = open(&dir);
    overwrite(&db, 2);
    warnings.assert_only_one("power loss");
    let copy = TempDir::new().unwrap();
    db.checkpoint(&copy).and_then(|()| db.close()).unwrap();
    for dir in [&dir, &copy] {
        assert_eq!(open(dir).iter().count() as u64, STORE_BYTES >> 10);
    }
}

rusty_fork_test! {
    #[test]
    fn memory_and_files_are_freed_after_membarrier_is_denied() {
        let (dir, warnings) = (TempDir::new().unwrap(), Warnings::record());
        let db = open(&dir);
        overwrite(&db, 2);
        let heap = HEAP.current_usage();
        answer(libc::SYS_membarrier, Vec::new(), libc::EPERM);
        overwrite(&db, 20);
        assert!(copies(&dir) <= 2, "{}", copies(&dir));
        assert!(HEAP.current_usage() < heap + 5 * STORE_BYTES as usize);
        warnings.assert_only_one("membarrier");
        db.close().unwrap();
        assert_eq!(copies(&dir), 1);
    }

    #[test]
    fn a_reader_from_before_membarrier_was_denied_keeps_its_own_view_and_no_other() {
        let dir = TempDir::new().unwrap();
        let (db, barrier) = (open(&dir), Barrier::new(2));
        overwrite(&db, 1);
        let read = |value: &[u8]| {
            barrier.wait();
            barrier.wait();
            assert_eq!(value, [0; 1 << 10]);
        };
        let held = thread::scope(|scope| {
            let reader = scope.spawn(|| db.get(key(0)).and_then(|_| db.get_with(key(0), read)));
            barrier.wait();
            answer(libc::SYS_membarrier, Vec::new(), libc::EPERM);
            overwrite(&db, 10);
            let held = copies(&dir);
            barrier.wait();
            assert_eq!(reader.join().unwrap().unwrap(), Some(()));
            held
        });
        db.close().unwrap();
        assert_eq!((held, copies(&dir)), (2, 1));
    }

    #[test]
    fn closing_frees_the_maps_though_an_idle_thread_read_before_membarrier_was_denied() {
        let [dir, other_dir] = [(); _].map(|()| TempDir::new().unwrap());
        let (db, other) = (open(&dir), open(&other_dir));
        // This thread stays idle while another uses the store.
        overwrite(&other, 1);
        thread::spawn(move || {
            overwrite(&db, 1);
            answer(libc::SYS_membarrier, Vec::new(), libc::EPERM);
            overwrite(&db, 3);
        }).join().unwrap();
        let maps = fs::read_to_string("/proc/self/maps").unwrap();
        assert!(!maps.contains(dir.path().to_str().unwrap()), "{maps}");
    }

    #[test]
    fn a_store_works_and_warns_once_where_a_directory_sync_is_invalid() {
        work_without_directory_syncs(libc::EINVAL);
    }

    #[test]
    fn a_store_works_and_warns_once_where_a_directory_sync_is_not_supported() {
        work_without_directory_syncs(libc::ENOTSUP);
    }

    #[test]
    fn a_directory_sync_that_fails_otherwise_is_an_error() {
        let dir = TempDir::new().unwrap();
        let db = open(&dir);
        answer(libc::SYS_fsync, Vec::new(), libc::EIO);
        let error = db.keyspace("new").unwrap_err().to_string();
        assert!(error.contains("cannot sync"), "{error}");
    }

    /// As on Linux 5.14 to 5.17.
    #[test]
    fn preload_reads_ahead_where_the_advice_of_huge_pages_has_no_effect() {
        let huge = libc::MADV_HUGEPAGE as u64;
        let is_huge = SeccompCondition::new(2, SeccompCmpArgLen::Dword, SeccompCmpOp::Eq, huge);
        answer(libc::SYS_madvise, vec![SeccompRule::new(vec![is_huge.unwrap()]).unwrap()], 0);
        // The usual temporary directory may be in memory, where no page can be evicted.
        let dir = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let db = open(&dir);
        (0..4096).for_each(|number| db.put(key(number), [0; 4000]).unwrap());
        settle(&db);
        drop(db);
        for table in files(&dir, "table") {
            fadvise(table, 0, None, Advice::DontNeed).unwrap();
        }
        let (db, before) = (open(&dir), major_faults());
        db.preload().unwrap();
        let faults = major_faults() - before;
        assert!(faults < 4096 / 8, "{faults}");
        // Lookups are back to reading only their own pages.
        let maps = fs::read_to_string("/proc/self/smaps").unwrap();
        let mut lines = maps.lines().skip_while(|line| !line.ends_with(".table"));
        let flags = lines.find(|line| line.starts_with("VmFlags:")).unwrap();
        assert!(flags.contains(" rr"), "{flags}");
    }
}
