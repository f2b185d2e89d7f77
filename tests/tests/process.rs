//! Real processes on real files: killed at any moment, and out of room.
//!
//! Each test runs itself again as the child. The child commits numbered batches to two keyspaces
//! and prints each number once it is acknowledged.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::{env, thread};

use naydb::{Db, Error, Keyspace, Options};
use naydb_tests::this_binary;
use naydb_tests::values::noise;

/// Set in the child, to the store's directory.
const CHILD_STORE: &str = "NAYDB_TEST_CHILD_STORE";
const KEYS: u64 = 2000;

fn open(path: &Path, memtable_bytes: usize) -> Db {
    Options::new()
        .memtable_bytes(memtable_bytes)
        .table_bytes(1 << 20)
        .open(path)
        .unwrap()
}

fn key(batch: u64) -> Vec<u8> {
    (batch * 7 % KEYS).to_be_bytes().to_vec()
}

fn value(batch: u64) -> Vec<u8> {
    noise(batch, 200)
}

fn commit(db: &Db, data: &Keyspace, number: u64) -> naydb::Result<()> {
    let mut batch = db.batch();
    batch.put(data, key(number), value(number));
    batch.put(db, "last", number.to_be_bytes());
    batch.commit()
}

/// Checks that the store holds exactly the batches from 1 to some number, and returns it.
fn whole_batches(db: &Db) -> u64 {
    let last = db
        .get("last")
        .unwrap()
        .map_or(0, |bytes| u64::from_be_bytes(bytes[..].try_into().unwrap()));
    let expected: BTreeMap<_, _> = (last.saturating_sub(KEYS) + 1..=last)
        .map(|n| (key(n), value(n)))
        .collect();
    let entries = db
        .existing_keyspace("data")
        .into_iter()
        .flat_map(|data| data.iter())
        .map(Result::unwrap);
    assert!(
        entries
            .map(|(key, value)| (key.to_vec(), value.to_vec()))
            .eq(expected),
        "after batch {last}"
    );
    last
}

/// The child's work: commits until one fails, and returns the failure.
fn commit_for_ever(db: &Db) -> Error {
    let data = db.keyspace("data").unwrap();
    let mut number = whole_batches(db);
    loop {
        number += 1;
        match commit(db, &data, number) {
            Ok(()) => println!("\nacknowledged {number}"),
            Err(error) => return error,
        }
    }
}

fn acknowledged(line: &str) -> Option<u64> {
    line.strip_prefix("acknowledged ")?.parse().ok()
}

/// Makes `command`, which runs this binary, run the calling test as the child.
fn as_child<'a>(command: &'a mut Command, store: &Path) -> &'a mut Command {
    let test = thread::current().name().unwrap().to_owned();
    command
        .args([&test, "--exact", "--nocapture", "--include-ignored"])
        .env(CHILD_STORE, store)
        .stdout(Stdio::piped())
}

fn kill_loop(kills: u64) {
    const MEMTABLE_BYTES: usize = 32 << 10;
    if let Some(store) = env::var_os(CHILD_STORE) {
        println!("\nopening");
        panic!("{}", commit_for_ever(&open(store.as_ref(), MEMTABLE_BYTES)));
    }

    let dir = tempfile::tempdir().unwrap();
    let mut rng = fastrand::Rng::with_seed(kills);
    let mut last = 0;
    for _ in 0..kills {
        let mut child = as_child(&mut this_binary(), dir.path()).spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap())
            .lines()
            .map(Result::unwrap);
        lines.find(|line| line == "opening").unwrap();
        // A third of the kills land in recovery.
        let wanted = if rng.u8(..3) == 0 {
            0
        } else {
            rng.usize(1..600)
        };
        let before: Vec<_> = lines
            .by_ref()
            .filter_map(|line| acknowledged(&line))
            .take(wanted)
            .collect();
        assert_eq!(before.len(), wanted, "the child ended by itself");
        thread::sleep(std::time::Duration::from_micros(rng.u64(..4000)));
        child.kill().unwrap();
        child.wait().unwrap();
        last = before
            .into_iter()
            .chain(lines.filter_map(|line| acknowledged(&line)))
            .last()
            .unwrap_or(last);

        // Read-only, so that the recovery is left to the next child.
        match Options::new().read_only(true).open(&dir) {
            Err(Error::NoStore { .. }) => assert_eq!(last, 0),
            db => {
                let found = whole_batches(&db.unwrap());
                assert!(
                    found == last || found == last + 1,
                    "{last} acknowledged, {found} found"
                );
                last = found;
            }
        }
    }
    let db = open(dir.path(), MEMTABLE_BYTES);
    assert_eq!(whole_batches(&db), last);
    assert!(db.verify().unwrap().tables > 0);
}

#[test]
fn a_killed_process_loses_no_acknowledged_batch() {
    kill_loop(30);
}

#[test]
#[ignore = "long; see docs/durability.md"]
fn a_thousand_kills_lose_no_acknowledged_batch() {
    kill_loop(1000);
}

/// Runs the child with files limited to 128 KiB, until a write to a `culprit` file fails.
#[cfg(unix)]
fn outgrow_the_file_size_limit(memtable_bytes: usize, culprit: &str) {
    if let Some(store) = env::var_os(CHILD_STORE) {
        let db = open(store.as_ref(), memtable_bytes);
        let error = commit_for_ever(&db);
        let Error::Io { path, cause, .. } = &error else {
            panic!("{error}")
        };
        assert_eq!(cause.kind(), std::io::ErrorKind::FileTooLarge);
        assert_eq!(path.extension().unwrap(), culprit);
        assert!(!db.stats().upkeep.halted);
        return println!("\nreadable {}", whole_batches(&db));
    }

    let dir = tempfile::tempdir().unwrap();
    // With the signal ignored, a write past the limit fails instead of ending the process.
    let (mut shell, binary) = (Command::new("sh"), this_binary());
    shell
        .args(["-c", r#"trap '' XFSZ; ulimit -f 256; exec "$0" "$@""#])
        .arg(binary.get_program())
        .args(binary.get_args());
    let output = as_child(&mut shell, dir.path()).output().unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    let output = String::from_utf8(output.stdout).unwrap();
    let last = output.lines().rev().find_map(acknowledged).unwrap();
    assert!(output.contains(&format!("readable {last}\n")));

    let db = open(dir.path(), memtable_bytes);
    assert_eq!(whole_batches(&db), last);
    commit(&db, &db.keyspace("data").unwrap(), last + 1).unwrap();
    db.compact().unwrap();
    assert_eq!(whole_batches(&db), last + 1);
}

#[test]
#[cfg(unix)]
fn a_log_that_cannot_grow_refuses_writes_and_loses_nothing() {
    outgrow_the_file_size_limit(64 << 20, "wal");
}

#[test]
#[cfg(unix)]
fn a_table_that_cannot_grow_refuses_writes_and_loses_nothing() {
    outgrow_the_file_size_limit(32 << 10, "table");
}

/// The simulated disk stands in for these calls everywhere else. Linux refuses to sync `/proc` or
/// `/dev/null`, which shows that they reach it.
#[test]
#[cfg(target_os = "linux")]
fn syncs_reach_the_operating_system() {
    use naydb::unstable::{FileSystem, OsFileSystem, WriteFile};

    let open = |path| OsFileSystem.open_dir(Path::new(path)).unwrap();
    for synced in [
        WriteFile::sync(&std::fs::File::create("/dev/null").unwrap()),
        open("/dev").rewrite("null", 0, b"x"),
        open("/proc").sync(),
    ] {
        assert_eq!(synced.unwrap_err().kind(), std::io::ErrorKind::InvalidInput);
    }
}

/// The child takes checkpoints through followers, and prints each one's number of batches.
#[test]
fn another_process_copies_and_verifies_whole_moments_beside_a_writer() {
    const COPIES: usize = 40;
    if let Some(store) = env::var_os(CHILD_STORE) {
        let follow = || Options::new().follow(true).open(&store).unwrap();
        let lasting = follow();
        for round in 0..COPIES {
            let (fresh, copy) = (follow(), tempfile::tempdir().unwrap());
            lasting.refresh().unwrap();
            assert!(whole_batches(&lasting) >= whole_batches(&fresh));
            let follower = if round % 2 == 0 { &fresh } else { &lasting };
            follower.verify().unwrap();
            follower.checkpoint(&copy).unwrap();
            let copy = Db::open(&copy).unwrap();
            copy.verify().unwrap();
            assert_eq!(whole_batches(&copy), whole_batches(follower));
            println!("\nacknowledged {}", whole_batches(&copy));
        }
        return;
    }

    let dir = tempfile::tempdir().unwrap();
    let db = open(dir.path(), 32 << 10);
    let data = db.keyspace("data").unwrap();
    let mut command = this_binary();
    let mut child = as_child(&mut command, dir.path()).spawn().unwrap();
    let mut number = 0;
    while child.try_wait().unwrap().is_none() {
        number += 1;
        commit(&db, &data, number).unwrap();
    }
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success());
    let output = String::from_utf8(output.stdout).unwrap();
    let copied: Vec<_> = output.lines().filter_map(acknowledged).collect();
    assert!(copied.len() == COPIES && copied.is_sorted() && copied[0] < copied[COPIES - 1]);
    assert!(data.stats().upkeep.compaction_bytes > 0);
}

#[test]
fn processes_that_each_put_and_exit_leave_few_runs_and_logs() {
    if let Some(store) = env::var_os(CHILD_STORE) {
        let db = Db::open(store).unwrap();
        commit(&db, &db.keyspace("data").unwrap(), whole_batches(&db) + 1).unwrap();
        std::process::exit(0);
    }
    let dir = tempfile::tempdir().unwrap();
    for number in 1..=300 {
        let mut command = this_binary();
        assert!(
            as_child(&mut command, dir.path())
                .output()
                .unwrap()
                .status
                .success()
        );
        let db = Options::new().read_only(true).open(&dir).unwrap();
        assert_eq!(whole_batches(&db), number);
        assert!(db.keyspace("data").unwrap().stats().total().runs <= 12);
        assert!(db.verify().unwrap().logs <= 18);
    }
}
