//! Reads beside a writer, which takes the engine's steps with no log and no tables.

use std::rc::Rc;
use std::sync::Arc;

use crate::base::clock::Clock;
use crate::base::entry::{Entry, Found, Kind, Query, SeqNo};
use crate::base::error::Error;
use crate::base::options::KeyspaceOptions;
use crate::base::range::KeyRange;
use crate::memtable::Memtable;
use crate::read::Reader;
use crate::read::timeline::{SnapshotPoint, Timeline};
use crate::read::view::{View, Views};
use crate::structures::cursor::{Cursor, Direction, Entries};
use crate::structures::slots;
use crate::sync::spawn;
use crate::tree::keyspace::KeyspaceMeta;

/// Each value is its sequence number.
fn put(memtable: &Memtable, key: &[u8], seq: SeqNo) {
    let (kind, value) = (Kind::Value, &[seq as u8]);
    let entry = Entry {
        key,
        seq,
        kind,
        value,
    };
    memtable.insert(entry).unwrap();
}

/// Has `old` at number 1.
fn memtable() -> Arc<Memtable> {
    let memtable = Memtable::new(0, 0).unwrap();
    put(&memtable, b"old", 1);
    memtable
}

/// Runs `read` on a thread that has its slot, and `write` on another.
fn race<T: 'static>(shared: impl Fn() -> T, write: fn(&T), read: fn(&T)) {
    let shared = Rc::new(shared());
    let reader = spawn({
        let shared = shared.clone();
        move || {
            slots::take();
            read(&shared);
        }
    });
    write(&shared);
    reader.join().unwrap();
}

fn write_both(memtable: &Memtable, seq: SeqNo) {
    put(memtable, b"old", seq);
    put(memtable, b"new", seq);
}

/// With no sequence number to order it, as a reader at an old one passes newer entries.
pub fn a_lookup_beside_a_write_meets_only_whole_nodes_and_versions() {
    race(
        memtable,
        |memtable| write_both(memtable, 2),
        |memtable| {
            let find = |key| memtable.find(&Query::new(key, 1));
            assert!(matches!(find(b"old"), Found::Entry { value: [1], .. }));
            assert!(matches!(find(b"new"), Found::Nothing | Found::TooNew));
        },
    );
}

pub fn a_scan_beside_a_write_meets_only_whole_nodes() {
    race(
        memtable,
        |memtable| write_both(memtable, 2),
        |memtable| {
            let mut rows = Vec::new();
            memtable.cursors(&KeyRange::default(), 1, |mut cursor| {
                cursor.seek(None, Direction::Forward).unwrap();
                while let Some(key) = cursor.key() {
                    rows.push((key.key.to_vec(), key.seq));
                    cursor.advance().unwrap();
                }
            });
            let (old, new) = ((b"old".to_vec(), 1), (b"new".to_vec(), 2));
            assert!(rows == [old.clone()] || rows == [new, old], "{rows:?}");
        },
    );
}

struct Store {
    meta: KeyspaceMeta,
    timeline: Timeline,
    active: Arc<Memtable>,
}

impl Store {
    fn new() -> Self {
        let store = Self {
            meta: KeyspaceMeta::empty(0, String::new(), KeyspaceOptions::new()),
            timeline: Timeline::default(),
            active: memtable(),
        };
        store.publish(vec![store.active.clone()]);
        store.timeline.publish(1);
        store
    }

    fn publish(&self, memtables: Vec<Arc<Memtable>>) {
        let view = View::new(self.meta.clone(), memtables, Clock::new(None, None).into());
        self.timeline.publish_views(Views {
            by_id: vec![view.into()],
            ..Views::default()
        });
    }

    fn get_both(&self, snapshot: Option<&SnapshotPoint>) -> [Option<u8>; 2] {
        let get = |reader: Reader<'_>| {
            Ok([b"old", b"new"].map(|key| reader.get(key, true, |it| it.value[0]).unwrap()))
        };
        self.timeline
            .read_key(&self.meta.identity, snapshot, get)
            .unwrap()
    }
}

fn as_of(seq: SeqNo) -> [Option<u8>; 2] {
    [Some(seq as u8), (seq > 1).then_some(seq as u8)]
}

fn read_now(store: &Store) {
    let found = store.get_both(None);
    assert!(found == as_of(1) || found == as_of(2), "{found:?}");
}

pub fn a_sequence_number_shows_its_whole_batch() {
    let write = |store: &Store| {
        write_both(&store.active, 2);
        store.timeline.publish(2);
    };
    race(Store::new, write, read_now);
}

pub fn a_snapshot_finds_its_writes_in_a_new_view() {
    let write = |store: &Store| {
        let newer = Memtable::new(1, 0).unwrap();
        store.publish(vec![newer.clone(), store.active.clone()]);
        write_both(&newer, 2);
        store.timeline.publish(2);
    };
    race(Store::new, write, |store| {
        let snapshot = store.timeline.snapshot(false);
        assert_eq!(store.get_both(Some(&snapshot)), as_of(snapshot.seq));
    });
}

/// A memtable with only the newest versions stands for the compaction's table.
pub fn a_compaction_never_drops_the_version_that_a_reader_needs() {
    let write = |store: &Store| {
        write_both(&store.active, 2);
        store.timeline.publish(2);
        let compacted = Memtable::new(0, 0).unwrap();
        write_both(&compacted, 2);
        store.publish(vec![compacted]);
    };
    race(Store::new, write, read_now);
}

/// The drop takes the view that the snapshot needs, and an empty keyspace would be a wrong answer.
pub fn a_snapshot_from_before_a_clear_has_its_rows_until_the_keyspace_is_dropped() {
    let cleared = || {
        let mut store = Store::new();
        let snapshot = store.timeline.snapshot(false);
        store.meta.cleared_at = 2;
        store.publish(vec![Memtable::new(2, 0).unwrap()]);
        (store, snapshot)
    };
    race(
        cleared,
        |(store, _)| store.timeline.publish_views(Views::default()),
        |(store, snapshot)| {
            let (timeline, identity) = (&store.timeline, &store.meta.identity);
            let get = |reader: Reader<'_>| reader.get(b"old", true, |it| it.value[0]);
            let found = timeline.read_key(identity, Some(snapshot), get);
            assert!(
                matches!(found, Ok(Some(1)) | Err(Error::NoKeyspace { .. })),
                "{found:?}"
            );
        },
    );
}
