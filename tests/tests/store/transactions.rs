//! Transactions: what makes them conflict, and that those which commit could have run one by one.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Barrier;
use std::thread;
use std::time::{Duration, UNIX_EPOCH};

use fastrand::Rng;
use naydb::unstable::{ManualClock, with_clock};
use naydb::{Db, Error, Options, Transaction};

use crate::support::{scratch, sized};

fn conflicts(transaction: Transaction) -> bool {
    match transaction.commit() {
        Ok(()) => false,
        Err(Error::Conflict { .. }) => true,
        Err(error) => panic!("{error}"),
    }
}

#[test]
fn every_kind_of_later_write_conflicts_wherever_it_has_got_to() {
    type Write = fn(&Db) -> naydb::Result<()>;
    let writes: [(&str, Write); 10] = [
        ("put", |db| db.put("m", "new")),
        ("delete", |db| db.delete("m")),
        ("expired put", |db| db.put_until("m", "new", UNIX_EPOCH)),
        ("batch", |db| {
            let mut batch = db.batch();
            batch.put(db, "m", "new");
            batch.commit()
        }),
        ("transaction", |db| {
            db.transact(|tx| {
                tx.put(db, "m", "new");
                Ok(())
            })
        }),
        ("range delete", |db| db.delete_range("l".."n")),
        ("ingestion", |db| db.ingest([("m", "new")])),
        ("put and delete", |db| {
            db.put("m", "new").and(db.delete("m"))
        }),
        ("ingestion and range delete", |db| {
            db.ingest([("m", "new")]).and(db.delete_prefix("m"))
        }),
        ("clear", |db| db.clear()),
    ];
    let upkeep: [Write; 4] = [
        |_| Ok(()),
        |db| db.flush(),
        |db| db.flush().and(db.wait_for_compaction()),
        |db| db.compact().and(db.compact()),
    ];
    for (name, write) in writes {
        for (stage, upkeep) in upkeep.iter().enumerate() {
            for is_present in [false, true] {
                let case = format!("{name}, stage {stage}, present: {is_present}");
                let (_dir, db) = scratch(Options::new());
                let out = db.keyspace("out").unwrap();
                if is_present {
                    db.ingest(["a", "m", "z"].map(|key| (key, "old"))).unwrap();
                }
                let [mut get, mut scan, mut beside, mut blind, reader] =
                    [(); 5].map(|()| db.transaction());
                assert_eq!(get.contains_key(&db, "m").unwrap(), is_present);
                assert_eq!(scan.range(&db, "k".."p").count(), usize::from(is_present));
                assert_eq!(beside.range(&db, "n"..).count(), usize::from(is_present));
                assert_eq!(beside.get(&db, "k").unwrap(), None);
                write(&db).unwrap();
                upkeep(&db).unwrap();

                assert_eq!(reader.contains_key(&db, "m").unwrap(), is_present, "{case}");
                for tx in [&mut get, &mut scan] {
                    tx.put(&out, "lost", "");
                }
                beside.put(&out, "beside", "");
                blind.put(&db, "m", "blind");
                assert!(conflicts(get) && conflicts(scan), "{case}");
                assert_eq!(conflicts(beside), name == "clear", "{case}");
                assert!(!conflicts(blind) && !conflicts(reader), "{case}");
                assert!(!out.contains_key("lost").unwrap(), "{case}");
            }
        }
    }
}

#[test]
fn write_skew_is_refused() {
    let (_dir, db) = scratch(Options::new());
    let keyspaces = ["day", "night"].map(|name| db.keyspace(name).unwrap());
    keyspaces
        .iter()
        .for_each(|it| it.put("on call", "").unwrap());
    // Each goes off call because the other is on.
    let leaving = [0, 1].map(|own| {
        let mut tx = db.transaction();
        assert!(tx.contains_key(&keyspaces[1 - own], "on call").unwrap());
        tx.delete(&keyspaces[own], "on call");
        tx
    });
    assert_eq!(leaving.map(conflicts), [false, true]);
    assert!(keyspaces[1].contains_key("on call").unwrap());
}

#[test]
fn a_phantom_conflicts_though_the_scan_gave_no_row_near_it() {
    let (_dir, db) = scratch(Options::new());
    db.put("room/1", "").unwrap();
    for (prefix, phantom) in [("room/", "room/9"), ("hall/", "hall/1")] {
        let mut tx = db.transaction();
        tx.prefix(&db, prefix).next().transpose().unwrap();
        tx.put(&db, "count", "");
        db.put(phantom, "").unwrap();
        assert!(conflicts(tx), "{prefix}");
    }
}

#[test]
fn taking_the_head_of_a_queue_conflicts_only_with_writes_up_to_it() {
    for (other, is_conflict) in [("1", true), ("2", true), ("3", false)] {
        let (_dir, db) = scratch(Options::new());
        db.put("2", "").unwrap();
        let mut tx = db.transaction();
        let (head, _) = tx.first_key_value(&db).unwrap().unwrap();
        tx.delete(&db, head);
        db.put(other, "").unwrap();
        assert_eq!(conflicts(tx), is_conflict, "{other}");
    }
}

#[test]
fn a_queue_costs_the_same_for_every_item_in_transactions_that_have_written_already() {
    const ROUNDS: u64 = 2000;
    for is_backwards in [false, true] {
        let (_dir, db) = scratch(Options::new());
        let key = |item: u64| if is_backwards { !item } else { item }.to_be_bytes();
        (0..10).for_each(|item| db.put(key(item), "").unwrap());
        for round in 0..ROUNDS {
            let (mut tx, items) = (db.transaction(), [2 * round, 2 * round + 1]);
            items.iter().for_each(|it| tx.put(&db, key(it + 10), ""));
            for item in items {
                let head = if is_backwards {
                    tx.last_key_value(&db)
                } else {
                    tx.first_key_value(&db)
                };
                assert_eq!(head.unwrap().unwrap().0, key(item));
                tx.delete(&db, key(item));
            }
            tx.commit().unwrap();
        }
        let skipped = db.stats().scan_entries_skipped / (2 * ROUNDS);
        assert!(skipped < 20, "{skipped} an item");
    }
}

#[test]
fn jumps_over_deleted_keys_miss_no_write_of_a_transaction_and_show_none_to_others() {
    for seed in 0..200 {
        let (mut rng, (_dir, db)) = (Rng::with_seed(seed), scratch(Options::new()));
        let mut stored = Rows::new();
        for key in 0..250 {
            if rng.u8(..30) == 0 {
                stored.insert(key, 0);
                db.put([key], 0u32.to_le_bytes()).unwrap();
            } else {
                db.delete([key]).unwrap();
            }
        }
        let (mut tx, mut own) = (db.transaction(), stored.clone());
        for _ in 0..60 {
            let start = rng.u8(..250);
            let end = start.saturating_add(rng.u8(..100));
            let next = own.range(start..).next().map_or(start, |(&key, _)| key);
            match rng.u8(..20) {
                0 => {
                    tx.delete_range(&db, [start]..[end]);
                    own.retain(|key, _| !(start..end).contains(key));
                }
                1..8 => {
                    tx.put(&db, [start], 1u32.to_le_bytes());
                    own.insert(start, 1);
                }
                _ => {
                    tx.delete(&db, [next]);
                    own.remove(&next);
                }
            }
            let (scan, expected) = match rng.bool() {
                true => (tx.range(&db, [start / 2]..[end]), &own),
                false => (db.range([start / 2]..[end]), &stored),
            };
            let found = if rng.bool() {
                rows(scan)
            } else {
                rows(scan.rev())
            };
            assert!(expected.range(start / 2..end).eq(&found), "seed {seed}");
        }
    }
}

#[test]
fn the_expiry_of_what_was_read_is_a_conflict_only_after_another_commit() {
    for has_another_commit in [false, true] {
        let clock = ManualClock::default();
        let (_dir, db) = scratch(with_clock(Options::new(), &clock));
        let other = db.keyspace("other").unwrap();
        db.put_with_ttl("k", "v", Duration::from_secs(1)).unwrap();
        let mut tx = db.transaction();
        assert!(tx.contains_key(&db, "k").unwrap() && tx.iter(&db).count() == 1);
        clock.set(UNIX_EPOCH + Duration::from_secs(2));
        if has_another_commit {
            other.put("k", "v").unwrap();
        }
        db.compact().unwrap();
        tx.put(&db, "seen", "");
        assert_eq!(conflicts(tx), has_another_commit);
    }
}

#[test]
fn the_end_of_one_transaction_leaves_the_snapshot_that_another_shares() {
    let (_dir, db) = scratch(Options::new());
    db.put("k", "old").unwrap();
    let [mut committed, mut refused, abandoned, open] = [(); 4].map(|()| db.transaction());
    refused.get(&db, "k").unwrap();
    refused.put(&db, "k", "lost");
    committed.put(&db, "k", "new");
    assert!(!conflicts(committed) && conflicts(refused));
    drop(abandoned);
    db.compact().unwrap();
    assert_eq!(open.get(&db, "k").unwrap().unwrap(), "old");
}

#[test]
fn transact_loses_no_increment() {
    let (_dir, db) = scratch(sized(4 << 10));
    let read = |bytes: &[u8]| u32::from_le_bytes(bytes.try_into().unwrap());
    let increment = |tx: &mut Transaction| {
        let count = tx.get_with(&db, "count", read)?.unwrap_or(0);
        tx.put(&db, "count", (count + 1).to_le_bytes());
        Ok(())
    };
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| (0..500).for_each(|_| db.transact(increment).unwrap()));
        }
    });
    assert_eq!(db.get_with("count", read).unwrap(), Some(2000));
}

/// One-byte keys, each with the number of the transaction that wrote it.
type Rows = BTreeMap<u8, u32>;

#[derive(Debug)]
enum Step {
    /// What a get or a scan found.
    Saw(Range<u8>, Rows),
    Put(u8, u32),
    Delete(Range<u8>),
}

const KEYS: u8 = 24;

fn number(value: &[u8]) -> u32 {
    u32::from_le_bytes(value.try_into().unwrap())
}

fn rows(scan: impl Iterator<Item = naydb::Result<(naydb::Key, naydb::Value)>>) -> Rows {
    let rows = scan.map(Result::unwrap);
    rows.map(|(key, value)| (key[0], number(&value))).collect()
}

fn random_step(db: &Db, tx: &mut Transaction, id: u32, rng: &mut Rng) -> Step {
    let key = rng.u8(..KEYS);
    let end = key + rng.u8(1..8);
    match rng.u8(..12) {
        0..3 => {
            let found = tx.get_with(db, [key], |value| (key, number(value)));
            Step::Saw(key..key + 1, found.unwrap().into_iter().collect())
        }
        3..5 => Step::Saw(key..end, rows(tx.range(db, [key]..[end]))),
        5 => Step::Saw(key..end, rows(tx.range(db, [key]..[end]).rev())),
        6 => {
            tx.delete(db, [key]);
            Step::Delete(key..key + 1)
        }
        7 => {
            tx.delete_range(db, [key]..[end]);
            Step::Delete(key..end)
        }
        _ => {
            tx.put(db, [key], id.to_le_bytes());
            Step::Put(key, id)
        }
    }
}

/// The rows after `steps`, if they saw just what they would have seen alone.
fn run_alone(mut rows: Rows, steps: &[Step]) -> Option<Rows> {
    for step in steps {
        match step {
            Step::Saw(range, seen) if rows.range(range.clone()).eq(seen) => {}
            Step::Saw(..) => return None,
            Step::Put(key, id) => drop(rows.insert(*key, *id)),
            Step::Delete(range) => rows.retain(|key, _| !range.contains(key)),
        }
    }
    Some(rows)
}

/// Tries every order of the `threads`' transactions that keeps each thread's own.
fn has_serial_order(before: &Rows, threads: &[&[Vec<Step>]], after: &Rows) -> bool {
    for (index, thread) in threads.iter().enumerate() {
        if let [first, rest @ ..] = thread
            && let Some(rows) = run_alone(before.clone(), first)
        {
            let mut threads = threads.to_vec();
            threads[index] = rest;
            if has_serial_order(&rows, &threads, after) {
                return true;
            }
        }
    }
    threads.iter().all(|thread| thread.is_empty()) && before == after
}

/// Runs two transactions, the first while all other threads have one open, and returns those that
/// committed.
fn run_thread(db: &Db, thread: u32, all_open: &Barrier) -> Vec<Vec<Step>> {
    let (mut rng, mut committed) = (Rng::with_seed(thread.into()), Vec::new());
    for id in [2 * thread, 2 * thread + 1] {
        let (mut tx, count) = (db.transaction(), rng.usize(1..6));
        let steps = (0..count).map(|_| random_step(db, &mut tx, id, &mut rng));
        let steps: Vec<_> = steps.collect();
        if id == 2 * thread {
            all_open.wait();
        }
        if conflicts(tx) {
            assert!(steps.iter().any(|step| !matches!(step, Step::Saw(..))));
        } else {
            committed.push(steps);
        }
    }
    committed
}

#[test]
fn threads_of_random_transactions_equal_some_serial_order() {
    const ROUNDS: u32 = 300;
    const THREADS: u32 = 4;
    let (_dir, db) = scratch(sized(2 << 10));
    let (db, all_open, mut commits) = (&db, &Barrier::new(THREADS as usize), 0);
    for round in 0..ROUNDS {
        let before = rows(db.iter());
        let history: Vec<_> = thread::scope(|scope| {
            let spawn = |nth| scope.spawn(move || run_thread(db, round * THREADS + nth, all_open));
            let threads: Vec<_> = (0..THREADS).map(spawn).collect();
            threads.into_iter().map(|it| it.join().unwrap()).collect()
        });
        let threads: Vec<_> = history.iter().map(Vec::as_slice).collect();
        let after = rows(db.iter());
        assert!(
            has_serial_order(&before, &threads, &after),
            "round {round}: {before:?}, then {history:?}, then {after:?}"
        );
        commits += threads.iter().map(|it| it.len() as u32).sum::<u32>();
    }
    let tried = 2 * ROUNDS * THREADS;
    assert!((tried / 2..tried - 50).contains(&commits), "{commits}");
}
