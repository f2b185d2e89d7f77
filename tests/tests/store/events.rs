//! What the store reports through the `log` facade.

use std::cell::RefCell;
use std::fs;
use std::io::Write;

use log::{Level, LevelFilter, Log, Metadata, Record};
use tempfile::TempDir;

use crate::support::{open_stepped, sized};
use naydb_tests::values::filler;

thread_local! {
    static EVENTS: RefCell<Vec<(Level, String)>> = const { RefCell::new(Vec::new()) };
}

/// Keeps each thread's events apart, since other tests run beside this one.
struct Recorder;

impl Log for Recorder {
    fn enabled(&self, _: &Metadata) -> bool {
        true
    }

    fn log(&self, record: &Record) {
        let event = format!("{}: {}", record.target(), record.args());
        EVENTS.with_borrow_mut(|events| events.push((record.level(), event)));
    }

    fn flush(&self) {}
}

#[track_caller]
fn assert_reported(expected: &[(Level, &str)]) {
    let events = EVENTS.take();
    assert!(
        events.iter().all(|(_, event)| event.starts_with("naydb::")),
        "{events:?}"
    );
    for (level, words) in expected {
        let found = events
            .iter()
            .any(|event| event.0 == *level && event.1.contains(words));
        assert!(found, "no {level} with {words:?} in {events:?}");
    }
    assert_eq!(expected.is_empty(), events.is_empty(), "{events:?}");
}

#[test]
fn flushes_compactions_stalls_and_recovery_are_logged() {
    log::set_logger(&Recorder).unwrap();
    log::set_max_level(LevelFilter::Info);
    let dir = TempDir::new().unwrap();
    let db = open_stepped(sized(1 << 10), &dir);
    assert_reported(&[(Level::Info, "opened")]);
    db.put("key", "value").unwrap();
    db.get("key").unwrap();
    assert_reported(&[]);

    db.flush().unwrap();
    assert_reported(&[(Level::Info, "flushed")]);
    db.compact().unwrap();
    assert_reported(&[(Level::Info, "compacted")]);
    (0..5).for_each(|key| db.put([key], filler::<1000>()).unwrap());
    assert_reported(&[(Level::Warn, "stalled")]);

    db.flush().unwrap();
    db.put("a", "").unwrap();
    db.put("b", "").unwrap();
    // A copy of the open store is what a kill leaves.
    let killed = TempDir::new().unwrap();
    for file in fs::read_dir(&dir).unwrap().map(Result::unwrap) {
        fs::copy(file.path(), killed.path().join(file.file_name())).unwrap();
    }
    let dir = killed;
    let mut files = fs::read_dir(&dir).unwrap().map(|file| file.unwrap().path());
    let log = files
        .find(|file| file.extension().is_some_and(|kind| kind == "wal"))
        .unwrap();
    fs::File::options()
        .append(true)
        .open(log)
        .unwrap()
        .write_all(b"torn")
        .unwrap();
    open_stepped(sized(1 << 10), &dir);
    assert_reported(&[
        (Level::Info, "replaying 2 batches"),
        (Level::Warn, "dropped the last 4 bytes"),
    ]);

    let custom = sized(1 << 10).custom_filter(&naydb_bench::rivals::Ribbon);
    open_stepped(custom, &dir).compact().unwrap();
    let db = open_stepped(sized(1 << 10), &dir);
    EVENTS.take();
    db.get("key").unwrap();
    assert_reported(&[(Level::Warn, "\"ribbon\" is unknown")]);
    db.get("a").unwrap();
    assert_reported(&[]);
}
