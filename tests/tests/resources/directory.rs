//! A real directory that holds the wrong kind of file, is removed, or is locked across a `fork`.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, thread};

use naydb::{Db, Error, Options};
use rustix::fs::{CWD, FileType, Mode, mknodat};
use tempfile::TempDir;

use crate::limits::in_a_child;

type Plant = fn(&Path);

/// What can take a file's place, with the words that an error must have for it.
const NOT_FILES: [(&str, Plant); 5] = [
    ("a FIFO", |path| make_node(path, FileType::Fifo)),
    ("a socket", |path| make_node(path, FileType::Socket)),
    ("a directory", |path| fs::create_dir(path).unwrap()),
    ("a device", |path| symlink("/dev/null", path).unwrap()),
    ("a symbolic link", |path| symlink("target", path).unwrap()),
];

fn make_node(path: &Path, kind: FileType) {
    mknodat(CWD, path, kind, Mode::RUSR | Mode::WUSR, 0).unwrap();
}

/// A closed store with a table and a log.
fn store() -> TempDir {
    let dir = TempDir::new().unwrap();
    let db = Db::open(&dir).unwrap();
    db.put("flushed", "").and_then(|()| db.flush()).unwrap();
    db.put("logged", "").and_then(|()| db.close()).unwrap();
    dir
}

/// The same, with something else in place of the file whose name has this extension.
fn store_with(extension: &str, plant: Plant) -> (TempDir, PathBuf) {
    let dir = store();
    let mut paths = fs::read_dir(&dir).unwrap().map(|it| it.unwrap().path());
    let path = paths.find(|it| it.extension().unwrap() == extension);
    let path = path.unwrap();
    fs::remove_file(&path).unwrap();
    plant(&path);
    (dir, path)
}

#[test]
fn what_is_not_a_regular_file_gives_an_error_that_says_what_it_is() {
    for extension in ["manifest", "wal", "table", "lock"] {
        for (kind, plant) in NOT_FILES {
            let (dir, path) = store_with(extension, plant);
            let mut openers = vec![Options::new(), Options::new().read_only(true)];
            openers.extend((extension != "lock").then(|| Options::new().follow(true)));
            for options in openers {
                let read = options.open(&dir).and_then(|db| db.get("flushed"));
                let error = read.unwrap_err().to_string();
                let names_it = error.contains(kind) && error.contains(path.to_str().unwrap());
                assert!(names_it, "{kind} as the {extension}: {error}");
            }
            assert!(!dir.path().join("target").exists());
        }
    }
}

#[test]
fn what_stands_in_for_the_reserve_keeps_nobody_from_the_store() {
    for (_, plant) in NOT_FILES {
        let (dir, _) = store_with("reserve", plant);
        let db = Db::open(&dir).unwrap();
        db.put("new", "").and_then(|()| db.flush()).unwrap();
        assert_eq!(db.iter().count(), 3);
        assert!(!dir.path().join("target").exists());
    }
}

#[test]
fn a_fifo_as_a_table_fails_a_checkpoint_and_is_passed_over_by_repair() {
    let (dir, _) = store_with("table", NOT_FILES[0].1);
    let to = TempDir::new().unwrap();
    let error = Db::open(&dir).unwrap().checkpoint(&to).unwrap_err();
    assert!(error.to_string().contains("a FIFO"), "{error}");
    assert!(!naydb::repair(&dir, &to).unwrap().damage.is_empty());
    assert!(Db::open(&to).unwrap().get("logged").unwrap().is_some());
}

#[test]
fn a_manifest_padded_to_50_gb_is_refused_unread() {
    let (dir, to) = (store(), TempDir::new().unwrap());
    let path = dir.path().join("naydb.manifest");
    let manifest = File::options().write(true).open(path).unwrap();
    manifest.set_len(50_000_000_000).unwrap();
    let error = Db::open(&dir).unwrap_err();
    assert!(matches!(error, Error::Damaged { .. }), "{error}");
    assert!(error.to_string().contains("1 GiB"), "{error}");
    naydb::repair(&dir, &to).unwrap();
    assert_eq!(Db::open(&to).unwrap().iter().count(), 2);
}

#[test]
fn every_call_that_misses_a_removed_directory_says_that_it_is_gone() {
    let calls: [fn(Db, Db) -> naydb::Result<()>; 8] = [
        |db, _| db.put("key", "").and_then(|()| db.sync()),
        |db, _| db.put("key", "").and_then(|()| db.close()),
        |db, _| db.flush(),
        |db, _| db.get("flushed").map(drop),
        |db, _| db.keyspace("new").map(drop),
        |db, _| db.verify().map(drop),
        |db, _| db.checkpoint(TempDir::new().unwrap()),
        |_, follower| follower.refresh(),
    ];
    for (index, call) in calls.into_iter().enumerate() {
        for is_made_again in [false, true] {
            let dir = store();
            let db = Db::open(&dir).unwrap();
            let follower = Options::new().follow(true).open(&dir).unwrap();
            fs::remove_dir_all(&dir).unwrap();
            if is_made_again {
                fs::create_dir(&dir).unwrap();
            }
            let error = call(db, follower).unwrap_err().to_string();
            assert!(error.contains("the directory is gone"), "{index}: {error}");
        }
    }
}

#[test]
fn a_forked_child_that_dropped_its_handle_can_open_the_store_once_its_parent_has_exited() {
    /// Set, to the store's directory, in the process that opens the store and forks.
    const STORE: &str = "NAYDB_TEST_FORKING_STORE";
    if let Some(dir) = env::var_os(STORE) {
        in_a_child(Db::open(dir).unwrap(), |db| {
            let dir = db.path().to_owned();
            drop(db);
            println!("\ndropped");
            io::read_to_string(io::stdin()).unwrap();
            println!("{:?}", Db::open(dir).map(|db| db.iter().count()));
        });
        return;
    }
    let dir = store();
    let mut parent = Command::new(env::current_exe().unwrap())
        .args([thread::current().name().unwrap(), "--exact", "--nocapture"])
        .env(STORE, dir.path())
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let (input, output) = (parent.stdin.take(), parent.stdout.take().unwrap());
    let mut lines = BufReader::new(output).lines().map(Result::unwrap);
    assert!(lines.any(|line| line == "dropped"));
    assert!(matches!(Db::open(&dir), Err(Error::InUse { .. })));
    parent.kill().unwrap();
    parent.wait().unwrap();
    drop(input);
    assert_eq!(lines.collect::<Vec<_>>(), ["Ok(2)"]);
}
