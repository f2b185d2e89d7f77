//! Copies that keep each value's deadline.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use naydb::unstable::{ManualClock, with_clock};
use naydb::{Entry, Iter, Key, Options, Value};

use crate::support::{keys_of, open_unsynced, scratch};

type Row = (Key, Value, Option<SystemTime>);

fn second(count: u64) -> SystemTime {
    UNIX_EPOCH + Duration::from_secs(count)
}

fn row(key: &str, value: &[u8], deadline: Option<SystemTime>) -> Row {
    (key.as_bytes().into(), value.into(), deadline)
}

fn rows_of(scan: Iter) -> Vec<Row> {
    let entries = scan.entries().map(Result::unwrap);
    entries.map(|it| (it.key, it.value, it.deadline)).collect()
}

#[test]
fn a_copy_made_of_entries_keeps_the_deadlines() {
    let (clock, large) = (ManualClock::default(), [7; 100_000]);
    let options = with_clock(Options::new(), &clock);
    let (dir, db) = scratch(options.clone());
    db.put_until("expired", "0", second(1)).unwrap();
    db.put_until("flushed", "1", second(10)).unwrap();
    db.put_until("large", large, second(20)).unwrap();
    db.flush().unwrap();
    db.put("lasting", "2").unwrap();
    db.put_until("recent", "3", second(30)).unwrap();
    clock.set(second(1));

    let copy = db.keyspace("ingested").unwrap();
    copy.try_ingest(db.iter().entries()).unwrap();
    let (replaced, mut replacement) = (db.keyspace("replaced").unwrap(), db.replacement());
    replacement
        .try_ingest(&replaced, db.iter().entries())
        .unwrap();
    replacement.commit().unwrap();
    drop((copy, replaced, db));

    let db = open_unsynced(options, &dir);
    let keyspaces = ["default", "ingested", "replaced"].map(|name| db.keyspace(name).unwrap());
    let expected = [
        row("flushed", b"1", Some(second(10))),
        row("large", &large, Some(second(20))),
        row("lasting", b"2", None),
        row("recent", b"3", Some(second(30))),
    ];
    assert!(keyspaces.iter().all(|it| rows_of(it.iter()) == expected));
    clock.set(second(30));
    db.compact().unwrap();
    for keyspace in &keyspaces {
        assert_eq!(keys_of(keyspace.iter()), [b"lasting"]);
    }
}

#[test]
fn an_ingested_entry_that_has_expired_hides_the_value_under_it() {
    let clock = ManualClock::default();
    let (_dir, db) = scratch(with_clock(Options::new(), &clock));
    db.ingest([("a", "old"), ("b", "old"), ("c", "old")])
        .unwrap();
    clock.set(second(5));
    let rows = [
        row("a", b"new", Some(second(1))),
        row("b", b"new", Some(second(10))),
        row("c", b"new", None),
    ];
    let entry = |(key, value, deadline): Row| Entry::new(key, value, deadline);
    db.ingest(rows.clone().map(entry)).unwrap();
    assert_eq!(rows_of(db.iter()), rows[1..]);
    clock.set(second(10));
    assert_eq!(rows_of(db.iter()), rows[2..]);
    db.compact().unwrap();
    assert_eq!(rows_of(db.iter()), rows[2..]);
}
