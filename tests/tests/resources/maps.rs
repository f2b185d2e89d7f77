//! What is mapped into memory on a real Linux file system: a busy log, and preloaded tables.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::ops::Range;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::{env, iter, mem, thread};

use naydb::{Compression, Db, Options, ReadMode};
use rustix::process::Resource;
use rusty_fork::rusty_fork_test;
use tempfile::TempDir;

use crate::fork::assert_forked;
use crate::key;
use crate::limits::{in_a_child, limit};

/// Set in a [`Writer`], to the store's directory.
const CHILD_STORE: &str = "NAYDB_TEST_CHILD_STORE";
const VALUE_BYTES: usize = 2000;
/// So many puts with no sync have the log mapped.
const BUSY: u64 = 150;

/// A directory on ext4 or tmpfs. No log is mapped elsewhere, as in a container's own `/tmp`.
pub fn mappable_dir() -> TempDir {
    let kind = rustix::fs::statfs(env::temp_dir()).unwrap().f_type;
    match kind {
        0xEF53 | 0x0102_1994 => TempDir::new().unwrap(),
        _ => TempDir::new_in("/dev/shm").unwrap(),
    }
}

/// How much of the files in `dir` whose names end so is in this process's memory through maps.
pub fn mapped_bytes(dir: &Path, ending: &str) -> u64 {
    let dir = dir.canonicalize().unwrap();
    let (mut is_ours, mut kilobytes) = (false, 0);
    for line in fs::read_to_string("/proc/self/smaps").unwrap().lines() {
        is_ours |= line.contains(dir.to_str().unwrap()) && line.ends_with(ending);
        if let Some(amount) = line.strip_prefix("Rss:")
            && mem::take(&mut is_ours)
        {
            kilobytes += amount.trim_matches([' ', 'k', 'B']).parse::<u64>().unwrap();
        }
    }
    kilobytes << 10
}

pub fn files(dir: &TempDir, extension: &str) -> Vec<File> {
    let paths = fs::read_dir(dir).unwrap().map(|it| it.unwrap().path());
    let paths = paths.filter(|path| path.extension().is_some_and(|it| it == extension));
    let open = |path| File::options().read(true).write(true).open(path).unwrap();
    paths.map(open).collect()
}

pub fn bytes_of(files: &[File]) -> u64 {
    files.iter().map(|it| it.metadata().unwrap().len()).sum()
}

fn value(number: u64) -> Vec<u8> {
    key(number).repeat(VALUE_BYTES / 16)
}

fn put(db: &Db, numbers: Range<u64>) {
    numbers.for_each(|number| db.put(number.to_be_bytes(), value(number)).unwrap());
}

/// Checks that the store holds exactly the numbers below some count, and returns that.
fn checked_count(db: &Db) -> u64 {
    let mut count = 0u64;
    for (key, found) in db.iter().map(Result::unwrap) {
        assert!(key[..] == count.to_be_bytes() && found[..] == value(count));
        count += 1;
    }
    count
}

/// The calling test, run again as a process that prints its count after every few puts.
struct Writer(Child, Box<dyn Iterator<Item = u64>>);

impl Writer {
    /// Returns only in the parent.
    fn work_if_child(options: Options, puts_between_syncs: u64) {
        const PUTS_A_LINE: u64 = 10;
        let Some(store) = env::var_os(CHILD_STORE) else {
            return;
        };
        let db = options.open(store).unwrap();
        for done in (0..).step_by(PUTS_A_LINE as usize) {
            // It waits for the parent if that falls far behind, and dies with it.
            println!("\n{done:1000}");
            put(&db, done..done + PUTS_A_LINE);
            if (done + PUTS_A_LINE).is_multiple_of(puts_between_syncs) {
                db.sync().unwrap();
            }
        }
    }

    fn start(dir: &TempDir) -> Self {
        let mut child = Command::new(env::current_exe().unwrap())
            .args([thread::current().name().unwrap(), "--exact", "--nocapture"])
            .env(CHILD_STORE, dir.path())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let counts = lines.filter_map(|line| line.unwrap().trim().parse().ok());
        Self(child, Box::new(counts))
    }

    /// Waits until at least so many puts are acknowledged.
    fn wait_for(&mut self, puts: u64) -> u64 {
        self.1.find(|&count| count >= puts).unwrap()
    }

    /// Returns the last count that it printed, unless that was read before.
    fn kill(mut self) -> Option<u64> {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
        self.1.last()
    }
}

#[test]
fn a_kill_loses_no_put_that_was_copied_into_the_log() {
    const RECORD_BYTES: u64 = VALUE_BYTES as u64 + 40;
    Writer::work_if_child(Options::new(), u64::MAX);
    let (mut rng, mut zero_tails) = (fastrand::Rng::with_seed(1), 0);
    for _ in 0..12 {
        let dir = mappable_dir();
        let mut writer = Writer::start(&dir);
        let seen = writer.wait_for(rng.u64(BUSY..10 * BUSY));
        let acknowledged = writer.kill().unwrap_or(seen);
        let log_bytes = bytes_of(&files(&dir, "wal"));

        let db = Db::open(&dir).unwrap();
        let count = checked_count(&db);
        assert!(count >= acknowledged, "{count} of {acknowledged}");
        assert!(db.recovery().dropped_log_bytes < RECORD_BYTES);
        zero_tails += u32::from(log_bytes > (count + 1) * RECORD_BYTES);
        put(&db, count..count + 1);
        db.verify().and_then(|_| db.close()).unwrap();
        assert_eq!(checked_count(&Db::open(&dir).unwrap()), count + 1);
    }
    assert!(zero_tails >= 6, "the log was seldom mapped");
}

#[test]
fn a_follower_of_a_mapped_log_sees_every_acknowledged_put_and_no_damage() {
    // Each sync ends a map, and each new write buffer starts another log.
    Writer::work_if_child(Options::new().memtable_bytes(4 << 20), 400);
    let dir = mappable_dir();
    let mut writer = Writer::start(&dir);
    let mut acknowledged = writer.wait_for(BUSY);
    let follower = Options::new().follow(true).open(&dir).unwrap();
    while acknowledged < 6000 {
        acknowledged = writer.wait_for(acknowledged + 30);
        follower.refresh().unwrap();
        let last = acknowledged - 1;
        let found = follower.get(last.to_be_bytes()).unwrap();
        assert!(found.unwrap()[..] == value(last));
    }
    let copy = TempDir::new().unwrap();
    follower.verify().unwrap();
    follower.checkpoint(&copy).unwrap();
    writer.kill();
    let copy = Db::open(&copy).unwrap();
    assert_eq!(checked_count(&copy), checked_count(&follower));
}

#[test]
fn only_a_busy_log_is_mapped_and_never_with_pread() {
    for mode in [ReadMode::Mmap, ReadMode::Pread] {
        let dir = mappable_dir();
        let db = Options::new().read_mode(mode).open(&dir).unwrap();
        let is_mapped = || mapped_bytes(dir.path(), ".wal") > 0;
        put(&db, 0..10);
        assert!(!is_mapped());
        put(&db, 10..BUSY);
        assert_eq!(is_mapped(), mode == ReadMode::Mmap);
        db.sync().unwrap();
        assert!(!is_mapped());
        db.close().unwrap();
        assert!(bytes_of(&files(&dir, "wal")) < BUSY * (VALUE_BYTES as u64 + 40));
    }
}

#[test]
fn the_zeroes_after_a_mapped_log_are_neither_lost_bytes_nor_damage() {
    let [dir, left, checkpoint, repaired] = [(); _].map(|()| mappable_dir());
    let db = Db::open(&dir).unwrap();
    put(&db, 0..BUSY);
    assert!(mapped_bytes(dir.path(), ".wal") > 0);
    // What a kill would leave.
    for file in fs::read_dir(&dir).unwrap().map(Result::unwrap) {
        fs::copy(file.path(), left.path().join(file.file_name())).unwrap();
    }
    db.verify().unwrap();
    db.checkpoint(&checkpoint).unwrap();
    let report = naydb::repair(&left, &repaired).unwrap();
    assert_eq!((report.damage.len(), report.dropped_log_bytes), (0, 0));

    let follower = Options::new().follow(true).open(&dir).unwrap();
    let others = [&left, &checkpoint, &repaired].map(|dir| Db::open(dir).unwrap());
    for db in iter::once(follower).chain(others) {
        assert_eq!(db.recovery().dropped_log_bytes, 0);
        assert_eq!(checked_count(&db), BUSY);
        db.verify().unwrap();
    }
}

#[test]
fn preload_reads_every_table_and_names_one_that_was_cut_short() {
    const PUTS: u64 = 1000;
    for (mode, compression) in [
        (ReadMode::Mmap, Compression::None),
        (ReadMode::Mmap, Compression::Lz4),
        (ReadMode::Pread, Compression::None),
    ] {
        let dir = TempDir::new().unwrap();
        let options = Options::new().read_mode(mode).compression(compression);
        let db = options.clone().open(&dir).unwrap();
        for half in [0..PUTS / 2, PUTS / 2..PUTS] {
            put(&db, half);
            db.flush().unwrap();
        }
        drop(db);
        let db = options.open(&dir).unwrap();
        let tables = files(&dir, "table");
        assert_eq!((tables.len(), mapped_bytes(dir.path(), ".table")), (2, 0));

        db.preload().unwrap();
        let is_all_mapped = mapped_bytes(dir.path(), ".table") >= bytes_of(&tables);
        assert_eq!(is_all_mapped, mode == ReadMode::Mmap);
        assert_eq!(checked_count(&db), PUTS);

        tables.iter().for_each(|table| table.set_len(1).unwrap());
        let error = db.preload().unwrap_err().to_string();
        assert!(
            error.contains("cut short") && error.contains(".table"),
            "{error}"
        );
    }
}

rusty_fork_test! {
    #[test]
    fn a_log_that_stays_within_the_file_size_limit_raises_no_signal() {
        limit(Resource::Fsize, 800_000);
        let dir = mappable_dir();
        let db = Db::open(&dir).unwrap();
        put(&db, 0..BUSY);
        assert!(mapped_bytes(dir.path(), ".wal") > 0);
        put(&db, BUSY..380);
        db.close().unwrap();
    }

    #[test]
    fn a_forked_child_leaves_the_parents_mapped_log_alone() {
        let dir = mappable_dir();
        let db = Db::open(&dir).unwrap();
        put(&db, 0..BUSY);
        let db = in_a_child(in_a_child(db, drop), |db| assert_forked(db.close()));
        put(&db, BUSY..2 * BUSY);
        assert!(mapped_bytes(dir.path(), ".wal") > 0);
        let db = in_a_child(db, |db| assert_forked(db.put("child", value(0))));
        put(&db, 2 * BUSY..5 * BUSY);
        let follower = Options::new().follow(true).open(&dir).unwrap();
        assert_eq!(checked_count(&follower), 5 * BUSY);
    }
}
