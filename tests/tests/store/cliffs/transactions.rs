//! Transactions that read much, or for long.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use naydb::{Compression, Db, Keyspace, Options, ReadMode, Transaction};
use naydb_tests::sim::{Op, SimDisk};
use tempfile::TempDir;

use crate::support::{allocated_by, assert_level, key, noise, open_stepped, scratch};

/// Only a hang takes so long.
const WATCHDOG: Duration = Duration::from_secs(60);

/// Whether a write on another thread gets through while this thread waits for it.
fn another_thread_can_put(keyspace: &Keyspace, key: &'static str) -> bool {
    let (keyspace, (done, has_put)) = (keyspace.clone(), mpsc::channel());
    thread::spawn(move || done.send(keyspace.put(key, "")));
    has_put.recv_timeout(WATCHDOG).is_ok_and(|put| put.is_ok())
}

/// The entries skipped and the bytes allocated for each pop, when one transaction empties a queue.
fn cost_of_a_pop(items: u64, is_backwards: bool) -> (u64, u64) {
    let dir = TempDir::new().unwrap();
    let db = open_stepped(Options::new(), &dir);
    db.ingest((0..items).map(|item| (key(item), "job")))
        .unwrap();
    let allocated = allocated_by(|| {
        let mut tx = db.transaction();
        for popped in 0..items {
            let (head, expected) = match is_backwards {
                false => (tx.first_key_value(&db), popped),
                true => (tx.last_key_value(&db), items - 1 - popped),
            };
            assert_eq!(head.unwrap().unwrap().0, key(expected));
            tx.delete(&db, key(expected));
        }
        // With no later write, the commit would have nothing to check.
        db.keyspace("other").unwrap().put("k", "").unwrap();
        tx.commit().unwrap();
    });
    let skipped = db.stats().scan_entries_skipped;
    assert_eq!(db.iter().count(), 0);
    (skipped / items, allocated / items)
}

#[test]
fn popping_a_whole_queue_in_one_transaction_costs_the_same_for_each_item() {
    for is_backwards in [false, true] {
        assert_level("entries skipped", 500, 20, |items| {
            cost_of_a_pop(items, is_backwards).0
        });
        assert_level("bytes allocated", 500, 0, |items| {
            cost_of_a_pop(items, is_backwards).1
        });
    }
}

/// A transaction that has read one row from each of many ranges that overlap. A compaction has since
/// put those rows into one table with a later write, which is outside the ranges.
fn after_wide_reads(disk: &SimDisk, rows: u64, ranges: u64) -> (Db, Transaction) {
    // So every block that is read is a step of the disk.
    let options = Options::new().read_mode(ReadMode::Pread).cache_bytes(0);
    let options = options.compression(Compression::None);
    let db = disk.open_store(&options, "/store").unwrap();
    db.ingest((0..rows).map(|it| (key(it), noise(it, 100))))
        .unwrap();
    let mut tx = db.transaction();
    for first in (0..ranges).map(|range| range * rows / 2 / ranges) {
        let mut wide = tx.range(&db, key(first)..key(first + rows / 2));
        assert_eq!(wide.next().unwrap().unwrap().0, key(first));
    }
    tx.put(&db, "result", "");
    db.put(key(rows), "later")
        .and_then(|()| db.compact())
        .unwrap();
    (db, tx)
}

#[test]
fn a_commit_scans_the_keyspace_at_most_once_however_many_ranges_were_read() {
    for (rows, ranges) in [(2000, 50), (2000, 500), (20_000, 50)] {
        let disk = SimDisk::default();
        let (db, tx) = after_wide_reads(&disk, rows, ranges);
        let reads = Arc::new(AtomicU64::new(0));
        let seen = reads.clone();
        disk.set_hook(move |_, step| {
            seen.fetch_add(u64::from(step.op == Op::Read), SeqCst);
            None
        });
        assert_eq!(db.iter().map(Result::unwrap).count() as u64, rows + 1);
        let of_a_scan = reads.swap(0, SeqCst);
        tx.commit().unwrap();
        let of_the_commit = reads.load(SeqCst);
        assert!(
            of_the_commit <= of_a_scan + 2,
            "{of_the_commit} reads for {ranges} ranges, and a scan takes {of_a_scan}"
        );
    }
}

#[test]
fn writers_go_on_while_a_commit_scans_tables() {
    let disk = SimDisk::default();
    let (db, tx) = after_wide_reads(&disk, 2000, 50);
    let (other, has_tried) = (db.keyspace("other").unwrap(), AtomicBool::new(false));
    let was_held_up = Arc::new(AtomicBool::new(false));
    let seen = was_held_up.clone();
    disk.set_hook(move |_, step| {
        if step.op == Op::Read && !has_tried.swap(true, SeqCst) {
            seen.store(!another_thread_can_put(&other, "k"), SeqCst);
        }
        None
    });
    tx.commit().unwrap();
    disk.clear_hook();
    assert!(!was_held_up.load(SeqCst));
}

/// What lets writers go on must not let one slip past the check.
#[test]
fn a_write_that_comes_while_a_commit_scans_tables_conflicts() {
    let disk = SimDisk::default();
    let (db, tx) = after_wide_reads(&disk, 2000, 50);
    let other = db.keyspace("other").unwrap();
    assert!(!tx.contains_key(&other, "k").unwrap());
    let (has_tried, has_put) = (AtomicBool::new(false), Arc::new(AtomicBool::new(false)));
    let seen = has_put.clone();
    disk.set_hook(move |_, step| {
        if step.op == Op::Read && !has_tried.swap(true, SeqCst) {
            seen.store(another_thread_can_put(&other, "k"), SeqCst);
        }
        None
    });
    let committed = tx.commit();
    disk.clear_hook();
    let conflicts = matches!(committed, Err(naydb::Error::Conflict { .. }));
    assert_eq!(conflicts, has_put.load(SeqCst), "{committed:?}");
}

fn increment(db: &Db, tx: &mut Transaction, row: u64) -> naydb::Result<()> {
    let count = tx.get(db, key(row))?.map_or(0, |it| count_in(&it));
    tx.put(db, key(row), (count + 1).to_le_bytes());
    Ok(())
}

fn count_in(value: &[u8]) -> u64 {
    u64::from_le_bytes(value.try_into().unwrap())
}

#[test]
fn a_long_transact_commits_beside_a_stream_of_small_ones() {
    for rows in [100, 1000] {
        let (_dir, db) = scratch(Options::new());
        let (is_done, small_ones) = (AtomicBool::new(false), AtomicU64::new(0));
        let long = thread::scope(|scope| {
            scope.spawn(|| {
                let mut rng = fastrand::Rng::with_seed(rows);
                while !is_done.load(SeqCst) {
                    let row = rng.u64(..rows);
                    db.transact(|tx| increment(&db, tx, row)).unwrap();
                    small_ones.fetch_add(1, SeqCst);
                    thread::sleep(Duration::from_millis(1));
                }
            });
            let mut tries = 0;
            let long = db.try_transact(|tx| {
                tries += 1;
                if tries > 100 {
                    return Err(std::io::Error::other("it conflicted 100 times"));
                }
                (0..rows).try_for_each(|row| increment(&db, tx, row))?;
                thread::sleep(Duration::from_millis(20));
                Ok(())
            });
            is_done.store(true, SeqCst);
            long
        });
        long.unwrap();
        let total: u64 = db.iter().map(|row| count_in(&row.unwrap().1)).sum();
        assert_eq!(total, rows + small_ones.into_inner());
    }
}

/// Holding the writers back for good would be a deadlock here.
#[test]
fn a_transact_that_waits_for_another_threads_write_does_not_hang() {
    const CONFLICTS: u32 = 12;
    let (_dir, db) = scratch(Options::new());
    let mut tries = 0;
    let work = |tx: &mut Transaction| {
        tries += 1;
        tx.get(&db, "k")?;
        assert!(tries > CONFLICTS || another_thread_can_put(&db, "k"));
        tx.put(&db, "result", "");
        Ok(())
    };
    db.transact(work).unwrap();
    assert_eq!(tries, CONFLICTS + 1);
}
