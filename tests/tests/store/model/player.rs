//! Plays a history against a store and against ordered maps.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use naydb::{DEFAULT_KEYSPACE, Db, Error, Keyspace, Options, Snapshot};
use tempfile::TempDir;

use super::Setup;
use super::history::{Call, Name, SLOTS, Write};
use super::reads::{Model, Reader, Scan};
use crate::support::{contents, open_unsynced};

type Models = BTreeMap<Name, Model>;

pub struct Player<'a> {
    setup: &'a Setup,
    opens: usize,
    models: Models,
    snapshots: [Option<(Snapshot, Models)>; SLOTS],
    scans: [Option<Scan>; SLOTS],
    db: Option<Db>,
    dir: TempDir,
    /// The latest one. It is read only when the next is taken, after the store has moved on.
    checkpoint: Option<(TempDir, Models)>,
}

impl<'a> Player<'a> {
    pub fn new(setup: &'a Setup) -> Self {
        let mut player = Self {
            setup,
            opens: 0,
            models: [(DEFAULT_KEYSPACE, Model::new())].into(),
            snapshots: Default::default(),
            scans: Default::default(),
            db: None,
            dir: TempDir::new().unwrap(),
            checkpoint: None,
        };
        if let Some(fixture) = setup.fixture {
            player.start_from(fixture);
        }
        player.open();
        player
    }

    fn start_from(&mut self, fixture: &str) {
        let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures");
        for (name, bytes) in contents(fixtures.join(fixture)) {
            fs::write(self.dir.path().join(name), bytes).unwrap();
        }
        let db = open_unsynced(Options::new().auto_compaction(false), &self.dir);
        for name in db
            .keyspace_names()
            .iter()
            .filter(|name| *name != DEFAULT_KEYSPACE)
        {
            db.drop_keyspace(name).unwrap();
        }
        let rows = db.iter().map(Result::unwrap);
        let rows = rows.map(|(key, value)| (key[..].into(), value[..].into()));
        self.models.insert(DEFAULT_KEYSPACE, rows.collect());
    }

    pub fn db(&self) -> &Db {
        self.db.as_ref().unwrap()
    }

    pub fn play(&mut self, call: &Call) {
        match *call {
            Call::Write(ref write) => {
                let keyspace = self.apply(write);
                match &write.value {
                    Some(value) => keyspace.put(&write.key, value).unwrap(),
                    None => keyspace.delete(&write.key).unwrap(),
                }
            }
            Call::Batch(ref writes, durability) => {
                let mut batch = self.db().batch();
                for write in writes {
                    let keyspace = self.apply(write);
                    match &write.value {
                        Some(value) => batch.put(&keyspace, &write.key, value),
                        None => batch.delete(&keyspace, &write.key),
                    };
                }
                assert_eq!(batch.len(), writes.len());
                batch.commit_with(durability).unwrap();
            }
            Call::Swap {
                ref write,
                ref guess,
            } => {
                let keyspace = self.keyspace(write.keyspace);
                let current = self.models[write.keyspace].get(&write.key).cloned();
                let expected = guess.as_ref().unwrap_or(&current);
                match keyspace
                    .compare_and_swap(&write.key, expected.as_deref(), write.value.as_deref())
                    .unwrap()
                {
                    Ok(()) => {
                        assert_eq!(*expected, current);
                        self.apply(write);
                    }
                    Err(conflict) => {
                        assert_ne!(*expected, current);
                        assert_eq!(conflict.current.as_deref(), current.as_deref());
                    }
                }
            }
            Call::Read {
                keyspace: name,
                snapshot,
                ref read,
            } => {
                let keyspace = &self.keyspace(name);
                let (snapshot, models) =
                    match snapshot.and_then(|slot| self.snapshots[slot].as_ref()) {
                        Some((snapshot, models)) => (Some(snapshot), models),
                        None => (None, &self.models),
                    };
                // A keyspace that was created after the snapshot is empty in it.
                Reader {
                    keyspace,
                    snapshot,
                    model: models.get(name).unwrap_or(&Model::new()),
                }
                .check(read);
            }
            Call::TakeSnapshot(slot) => {
                self.snapshots[slot] = Some((self.db().snapshot(), self.models.clone()))
            }
            Call::ReleaseSnapshot(slot) => self.snapshots[slot] = None,
            Call::StartScan {
                slot,
                keyspace: name,
                ref span,
            } => {
                let keyspace = &self.keyspace(name);
                self.scans[slot] = Some(
                    Reader {
                        keyspace,
                        snapshot: None,
                        model: &self.models[name],
                    }
                    .scan(span),
                );
            }
            Call::ContinueScan { slot, ends, steps } => self.scans[slot]
                .iter_mut()
                .for_each(|scan| scan.check(ends, steps)),
            Call::Clear(name) => {
                self.keyspace(name).clear().unwrap();
                self.models.insert(name, Model::new());
            }
            Call::Drop(name) => self.drop_keyspace(name),
            Call::Sync => self.db().sync().unwrap(),
            Call::Flush(name) => {
                let keyspace = self.keyspace(name);
                keyspace.flush().unwrap();
                assert_eq!(keyspace.stats().memtable.entries, 0);
            }
            Call::Compact(name) => {
                let keyspace = self.keyspace(name);
                keyspace.compact().unwrap();
                assert!(keyspace.stats().total().runs <= 1);
            }
            Call::CompactAll => self.db().compact().unwrap(),
            Call::Settle => self.db().wait_for_compaction().unwrap(),
            Call::Verify => check_store(self.db(), &self.models),
            Call::Checkpoint => {
                let dir = TempDir::new().unwrap();
                self.db().checkpoint(&dir).unwrap();
                if let Some((earlier, models)) = self.checkpoint.replace((dir, self.models.clone()))
                {
                    check_store(
                        &open_unsynced(Options::new().create_if_missing(false), &earlier),
                        &models,
                    );
                }
            }
            Call::Reopen { read_only_first } => {
                (self.snapshots, self.scans, self.db) = Default::default();
                if read_only_first {
                    check_store(
                        &self
                            .setup
                            .store
                            .clone()
                            .read_only(true)
                            .open(&self.dir)
                            .unwrap(),
                        &self.models,
                    );
                }
                self.open();
                check_store(self.db(), &self.models);
            }
        }
    }

    /// Each open moves every keyspace on to the next settings, so trees come to mix them.
    fn open(&mut self) {
        self.opens += 1;
        self.db = Some(self.setup.open(self.dir.path()));
        for (index, name) in self.models.keys().enumerate() {
            self.db()
                .keyspace_with(name, self.setup.keyspace(self.opens + index))
                .unwrap();
        }
    }

    fn keyspace(&mut self, name: Name) -> Keyspace {
        self.models.entry(name).or_default();
        self.db().keyspace(name).unwrap()
    }

    /// Makes the write in the model, and returns where the store should get it.
    fn apply(&mut self, write: &Write) -> Keyspace {
        let model = self.models.entry(write.keyspace).or_default();
        match &write.value {
            Some(value) => model.insert(write.key.clone(), value.clone()),
            None => model.remove(&write.key),
        };
        self.keyspace(write.keyspace)
    }

    fn drop_keyspace(&mut self, name: Name) {
        let handle = self.keyspace(name);
        self.db().drop_keyspace(name).unwrap();
        assert!(matches!(handle.get("key"), Err(Error::NoKeyspace { .. })));
        self.models.remove(name);
        // The next keyspace of this name is another one, which these snapshots never saw.
        for (_, models) in self.snapshots.iter_mut().flatten() {
            models.remove(name);
        }
    }
}

fn check_store(db: &Db, models: &Models) {
    assert_eq!(
        db.keyspace_names(),
        models.keys().copied().collect::<Vec<_>>()
    );
    assert_eq!(db.verify().unwrap().keyspaces, models.len() as u64);
    for (name, model) in models {
        Reader {
            keyspace: &db.existing_keyspace(name).unwrap(),
            snapshot: None,
            model,
        }
        .check_everything();
    }
}
