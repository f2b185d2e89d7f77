//! Readers and writers at once, while flushes and compactions go on.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Barrier};
use std::thread;
use std::time::Duration;

use naydb::{Db, Durability, Keyspace, Options, ReadMode, Value};
use tempfile::TempDir;

use crate::support::{Unsynced, open_unsynced, scratch, sized};

const WRITERS: usize = 2;
const KEYS: usize = 6;

fn number(value: Option<Value>) -> u64 {
    value.map_or(0, |value| u64::from_be_bytes(value[..].try_into().unwrap()))
}

/// A step that a thread repeats. It is given the number of the round, from 1.
type Task<'a> = &'a (dyn Fn(u64) + Sync);

/// Repeats every task on a thread of its own. Writers do at least `rounds`, and go on until each
/// rival has had several rounds that a write overlapped, so the threads race however they are
/// scheduled.
fn race(writers: &[Task], rounds: u64, rivals: &[Task]) {
    const RACING_ROUNDS: usize = 5;
    let writes = &AtomicU64::new(0);
    // Each rival holds a clone until it has raced enough, or has panicked.
    let unfinished = Arc::new(());
    let tickets = vec![unfinished.clone(); rivals.len()];
    let write = |writer: Task| {
        let mut round = 0;
        while round < rounds || Arc::strong_count(&unfinished) > 1 {
            round += 1;
            writer(round);
            writes.fetch_add(1, SeqCst);
        }
    };
    thread::scope(|scope| {
        let spawn = |&writer| scope.spawn(move || write(writer));
        let writers: Vec<_> = writers.iter().map(spawn).collect();
        let writing = || writers.iter().any(|writer| !writer.is_finished());
        thread::scope(|scope| {
            for (rival, ticket) in rivals.iter().zip(tickets) {
                scope.spawn(move || {
                    let (mut ticket, mut raced) = (Some(ticket), 0);
                    for round in (1..).take_while(|_| writing()) {
                        let before = writes.load(SeqCst);
                        rival(round);
                        raced += usize::from(writes.load(SeqCst) > before);
                        ticket.take_if(|_| raced == RACING_ROUNDS);
                    }
                });
            }
        });
    });
}

/// Each writer stamps all its keys, in two keyspaces, with the number of its batch.
struct Stamps {
    db: Db,
    spaces: [Keyspace; 2],
}

impl Stamps {
    fn new(db: Db) -> Self {
        Self {
            spaces: ["left", "right"].map(|name| db.keyspace(name).unwrap()),
            db,
        }
    }

    fn keys(writer: usize) -> [[u8; 2]; KEYS] {
        std::array::from_fn(|key| [writer as u8, key as u8])
    }

    fn write(&self, writer: usize, stamp: u64) {
        let mut batch = self.db.batch();
        for space in &self.spaces {
            for key in Self::keys(writer) {
                batch.put(space, key, stamp.to_be_bytes());
            }
            // Keys that stay, so that the tree grows levels.
            batch.put(space, format!("log{writer}/{stamp}"), stamp.to_be_bytes());
        }
        batch.commit().unwrap();
    }

    /// Reads a writer's stamp, in one of the ways that promise a single point in time.
    fn read(&self, writer: usize, way: usize) -> u64 {
        let (keys, space) = (Self::keys(writer), &self.spaces[way % 2]);
        let scanned = |entry: naydb::Result<(_, Value)>| Some(entry.unwrap().1);
        let values: Vec<_> = match way % 5 {
            0 => return number(space.get(keys[way % KEYS]).unwrap()),
            1 => space.multi_get(keys).unwrap(),
            2 => space.prefix([writer as u8]).map(scanned).collect(),
            3 => space.prefix([writer as u8]).rev().map(scanned).collect(),
            _ => {
                let snapshot = self.db.snapshot();
                thread::yield_now();
                (0..KEYS)
                    .map(|key| snapshot.get(&self.spaces[key % 2], keys[key]).unwrap())
                    .collect()
            }
        };
        let stamps: Vec<_> = values.into_iter().map(number).collect();
        let stamp = stamps.first().copied().unwrap_or(0);
        assert!(
            stamps.is_empty() || stamps == [stamp; KEYS],
            "half a batch, by way {way}: {stamps:?}"
        );
        stamp
    }
}

fn readers_see_whole_batches_and_all_acknowledged_writes(options: Options) {
    let (_dir, db) = scratch(options);
    let stamps = &Stamps::new(db);
    let acknowledged = &[const { AtomicU64::new(0) }; WRITERS];
    let write = |writer: usize, stamp| {
        stamps.write(writer, stamp);
        acknowledged[writer].store(stamp, SeqCst);
    };
    let seen = [const { AtomicU64::new(0) }; WRITERS];
    let read = |_| {
        for way in 0..60 {
            let writer = way / 10 % WRITERS;
            let floor = acknowledged[writer].load(SeqCst);
            let earlier = seen[writer].load(SeqCst);
            let stamp = stamps.read(writer, way);
            assert!(
                stamp >= floor.max(earlier),
                "read {stamp} after {floor} was written and {earlier} read, by way {way}"
            );
            seen[writer].fetch_max(stamp, SeqCst);
            let old = floor / 2;
            assert_eq!(
                number(stamps.spaces[0].get(format!("log{writer}/{old}")).unwrap()),
                old
            );
        }
    };
    let maintain = |_| {
        stamps.spaces[1].compact().unwrap();
        let (copy, floor) = (TempDir::new().unwrap(), acknowledged[0].load(SeqCst));
        stamps.db.checkpoint(&copy).unwrap();
        assert!(Stamps::new(open_unsynced(Options::new(), &copy)).read(0, 4) >= floor);
        stamps.db.verify().unwrap();
    };
    race(
        &[&|stamp| write(0, stamp), &|stamp| write(1, stamp)],
        1500,
        &[&read, &read, &maintain],
    );
    stamps.db.wait_for_compaction().unwrap();
    assert!(
        stamps.spaces[0].stats().levels.len() > 1,
        "the test must reach compaction"
    );
    for (writer, last) in acknowledged.iter().enumerate() {
        assert_eq!(stamps.read(writer, 4), last.load(SeqCst));
    }
}

#[test]
fn mapped_readers_see_whole_batches_and_all_acknowledged_writes() {
    readers_see_whole_batches_and_all_acknowledged_writes(sized(16 << 10));
}

#[test]
fn pread_readers_see_whole_batches_and_all_acknowledged_writes() {
    let options = sized(16 << 10)
        .read_mode(ReadMode::Pread)
        .max_open_files(2)
        .cache_bytes(16 << 10);
    readers_see_whole_batches_and_all_acknowledged_writes(options);
}

#[test]
fn compare_and_swap_loses_no_increment() {
    let (_dir, db) = scratch(sized(4 << 10));
    let increments = AtomicU64::new(0);
    let increment: Task = &|_| {
        let old = db.get("count").unwrap();
        let new = (number(old.clone()) + 1).to_be_bytes();
        let swapped = db.compare_and_swap("count", old.as_deref(), Some(&new));
        increments.fetch_add(swapped.unwrap().is_ok().into(), SeqCst);
    };
    race(&[increment], 1000, &[increment; 3]);
    let increments = increments.into_inner();
    assert!(increments >= 1000, "{increments}");
    assert_eq!(number(db.get("count").unwrap()), increments);
}

#[test]
fn concurrent_synced_writers_share_syncs() {
    const THREADS: u64 = 8;
    const WRITES: u64 = 10;
    let syncs = Arc::new(AtomicU64::new(0));
    let slow_device = Unsynced(Arc::new({
        let syncs = syncs.clone();
        move || {
            syncs.fetch_add(1, SeqCst);
            thread::sleep(Duration::from_millis(10));
        }
    }));
    let dir = TempDir::new().unwrap();
    let db = slow_device.open_store(Options::new().durability(Durability::Synced), &dir);
    let write = || (0..WRITES).for_each(|_| db.put("key", "value").unwrap());

    syncs.store(0, SeqCst);
    write();
    assert_eq!(
        syncs.swap(0, SeqCst),
        WRITES,
        "a lone writer syncs each write"
    );

    let start = Barrier::new(THREADS as usize);
    thread::scope(|scope| {
        for _ in 0..THREADS {
            scope.spawn(|| (start.wait(), write()));
        }
    });
    let shared = syncs.load(SeqCst);
    assert!(
        (WRITES..=THREADS * WRITES / 2).contains(&shared),
        "{shared} syncs"
    );
}

#[test]
fn an_iterator_keeps_its_point_in_time_on_another_thread_after_the_last_handle_is_gone() {
    let (_dir, db) = scratch(sized(4 << 10));
    let fill = |stamp: u64| {
        (0..500_u16).for_each(|key| db.put(key.to_be_bytes(), stamp.to_be_bytes()).unwrap())
    };
    fill(1);
    let iter = db.iter();
    fill(2);
    db.compact().unwrap();
    drop(db);
    let stamps = thread::spawn(|| {
        iter.map(|entry| number(Some(entry.unwrap().1)))
            .collect::<Vec<_>>()
    });
    assert_eq!(stamps.join().unwrap(), [1; 500]);
}

#[test]
fn keyspaces_can_be_cleared_and_dropped_under_writers_and_compactions() {
    let (dir, db) = scratch(sized(2 << 10));
    let tolerate_dropped = |result| {
        assert!(
            matches!(result, Ok(()) | Err(naydb::Error::NoKeyspace { .. })),
            "{result:?}"
        )
    };
    let doomed = || db.keyspace("doomed").unwrap();
    let written = AtomicU64::new(0);
    let write = |key: u64| {
        db.put(key.to_be_bytes(), "kept").unwrap();
        written.store(key, SeqCst);
        tolerate_dropped(doomed().put(key.to_be_bytes(), "doomed"));
    };
    let compact = |_| {
        tolerate_dropped(doomed().compact());
        db.compact().unwrap();
    };
    let destroy = |_| {
        doomed().clear().unwrap();
        thread::sleep(Duration::from_millis(2));
        db.drop_keyspace("doomed").unwrap();
    };
    race(&[&write], 3000, &[&compact, &destroy]);
    db.keyspace("doomed").unwrap().clear().unwrap();
    drop(db);
    let db = open_unsynced(Options::new(), &dir);
    db.verify().unwrap();
    assert_eq!(
        (
            db.iter().count(),
            db.keyspace("doomed").unwrap().iter().count()
        ),
        (written.into_inner() as usize, 0)
    );
}
