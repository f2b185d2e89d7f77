//! Plays a history against a store and against ordered maps.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use naydb::unstable::{ManualClock, with_clock};
use naydb::{DEFAULT_KEYSPACE, Db, Error, Keyspace, Options, Snapshot};
use tempfile::TempDir;

use super::history::{Bytes, Call, Change, Flaw, Name, Part, SLOTS, Source, Write};
use super::reads::{Model, Models, Reader, Row, Scan, Through, Walk};
use super::transactions::OpenTransaction;
use super::writes::{self, Millis, time};
use super::{Setup, garbage};
use crate::support::{contents, open_unsynced};

pub struct Player<'a> {
    setup: &'a Setup,
    opens: usize,
    models: Models,
    snapshots: [Option<(Snapshot, Models)>; SLOTS],
    scans: [Option<Scan>; SLOTS],
    cursors: [Option<Walk>; SLOTS],
    transactions: [Option<OpenTransaction>; SLOTS],
    follower: Option<(Db, Models)>,
    db: Option<Db>,
    clock: ManualClock,
    now: Millis,
    commits: usize,
    conflicts: usize,
    most_rows: usize,
    /// The tables that were seen to have a dictionary.
    with_dictionary: BTreeSet<u64>,
    dir: TempDir,
    /// The latest one. It is read only when the next is taken, after the store has moved on.
    checkpoint: Option<(TempDir, Models)>,
    shelf: TempDir,
    /// The latest one. It is read once the next has been made, and is then removed.
    backup: Option<(PathBuf, Models)>,
}

impl<'a> Player<'a> {
    pub fn new(setup: &'a Setup) -> Self {
        let mut player = Self {
            setup,
            opens: 0,
            models: [(DEFAULT_KEYSPACE, Model::new())].into(),
            snapshots: Default::default(),
            scans: Default::default(),
            cursors: Default::default(),
            transactions: Default::default(),
            follower: None,
            db: None,
            clock: ManualClock::default(),
            now: 1000,
            commits: 0,
            conflicts: 0,
            most_rows: 0,
            with_dictionary: BTreeSet::new(),
            dir: TempDir::new().unwrap(),
            checkpoint: None,
            shelf: TempDir::new().unwrap(),
            backup: None,
        };
        player.clock.set(time(player.now));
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
        let db = open_unsynced(self.timed(Options::new().auto_compaction(false)), &self.dir);
        for name in db
            .keyspace_names()
            .iter()
            .filter(|name| *name != DEFAULT_KEYSPACE)
        {
            db.drop_keyspace(name).unwrap();
        }
        let rows = db.iter().map(Result::unwrap);
        let rows = rows.map(|(key, value)| (key[..].into(), Row::lasting(&value)));
        self.models.insert(DEFAULT_KEYSPACE, rows.collect());
    }

    pub fn db(&self) -> &Db {
        self.db.as_ref().unwrap()
    }

    /// Guards against a history in which, say, range deletes leave nothing to read.
    pub fn assert_was_eventful(&self) {
        let counts = (self.commits, self.conflicts, self.most_rows);
        assert!(counts.0 > 10 && counts.1 > 3 && counts.2 > 50, "{counts:?}");
        let tables = self.with_dictionary.len();
        assert!(tables >= 5 || !self.setup.has_long_values, "{tables}");
    }

    pub fn play(&mut self, call: &Call) {
        let now = self.now;
        match *call {
            Call::Write(ref write) => {
                writes::make(&self.apply(write, now), &write.change, now).unwrap();
            }
            Call::Batch(ref writes, durability) => {
                let mut batch = self.db().batch();
                for write in writes {
                    writes::add_to_batch(&mut batch, &self.apply(write, now), &write.change, now);
                }
                assert_eq!(batch.len(), writes.len());
                batch.commit_with(durability).unwrap();
            }
            Call::Swap {
                keyspace,
                ref key,
                ref value,
                ref guess,
            } => self.swap(keyspace, key, value.as_ref(), guess.as_ref()),
            Call::Update {
                keyspace,
                ref key,
                ref value,
                ref meanwhile,
            } => self.update(keyspace, key, value.as_ref(), meanwhile.as_ref()),
            Call::Ingest(ref part) => {
                let keyspace = self.keyspace(part.keyspace);
                check_flaw(part, keyspace.try_ingest(source_of(part)));
                self.apply_part(part);
            }
            Call::IngestParts(ref parts, commits) => {
                let ingestion = self.db().ingestion();
                for part in parts {
                    let keyspace = self.keyspace(part.keyspace);
                    check_flaw(part, ingestion.try_ingest(&keyspace, source_of(part)));
                }
                if commits {
                    ingestion.commit().unwrap();
                    parts.iter().for_each(|part| self.apply_part(part));
                }
            }
            Call::Read {
                keyspace,
                source,
                ref read,
            } => {
                self.read(keyspace, source, |reader| reader.check(read));
                if let Source::Transaction(slot) = source {
                    self.transaction(slot).note_read(keyspace, read, now);
                }
            }
            Call::WriteIn(slot, ref write) => {
                let keyspace = self.keyspace(write.keyspace);
                self.transaction(slot).write(&keyspace, write, now);
            }
            Call::Commit(slot) => match self.transactions[slot].take().map(|it| it.commit(now)) {
                Some(Some(writes)) => {
                    self.commits += usize::from(!writes.is_empty());
                    for (write, then) in writes {
                        self.apply(&write, then);
                    }
                }
                Some(None) => self.conflicts += 1,
                None => {}
            },
            Call::CommitUnchecked(slot) => {
                let open = self.transactions[slot].take();
                for (write, then) in open.into_iter().flat_map(|it| it.commit_unchecked()) {
                    self.apply(&write, then);
                }
            }
            Call::Abandon(slot) => self.transactions[slot] = None,
            Call::WrongClock { keyspace, compacts } => self.with_a_wrong_clock(keyspace, compacts),
            Call::PassTime(millis) => {
                self.now += millis;
                self.clock.set(time(self.now));
                let rows = self.models[DEFAULT_KEYSPACE].values();
                self.most_rows = self
                    .most_rows
                    .max(rows.filter(|it| it.is_live(now)).count());
            }
            Call::Refresh => self.refresh(),
            Call::StartCursor {
                slot,
                keyspace,
                source,
            } => {
                self.cursors[slot] = Some(self.read(keyspace, source, |reader| reader.cursor()));
                if let Source::Transaction(slot) = source {
                    self.transaction(slot).note_cursor(keyspace);
                }
            }
            Call::MoveCursor(slot, ref moves) => {
                if let Some(cursor) = &mut self.cursors[slot] {
                    moves.iter().for_each(|step| cursor.check(step, now));
                }
            }
            Call::TakeSnapshot(slot) => {
                self.snapshots[slot] = Some((self.db().snapshot(), self.models.clone()))
            }
            Call::ReleaseSnapshot(slot) => self.snapshots[slot] = None,
            Call::StartScan {
                slot,
                keyspace,
                source,
                ref span,
            } => {
                self.scans[slot] = Some(self.read(keyspace, source, |reader| reader.scan(span)));
                if let Source::Transaction(slot) = source {
                    self.transaction(slot).note_span(keyspace, span.clone());
                }
            }
            Call::ContinueScan { slot, ends, steps } => self.scans[slot]
                .iter_mut()
                .for_each(|scan| scan.check(ends, steps, now)),
            Call::Clear(name) => {
                self.keyspace(name).clear().unwrap();
                self.models.insert(name, Model::new());
                for transaction in self.transactions.iter_mut().flatten() {
                    transaction.note_clear(name);
                }
            }
            Call::Drop(name) => self.drop_keyspace(name),
            Call::Sync => self.db().sync().unwrap(),
            Call::Flush(name) => {
                let keyspace = self.keyspace(name);
                keyspace.flush().unwrap();
                assert_eq!(keyspace.stats().memtable.entries, 0);
                let numbers = keyspace.tables().into_iter().map(|table| table.number);
                // A compaction may have taken a table meanwhile.
                let layouts = numbers.flat_map(|number| keyspace.inspect_table(number));
                let layouts = layouts.filter(|it| it.dictionary_bytes > 0);
                self.with_dictionary
                    .extend(layouts.map(|it| it.info.number));
            }
            Call::Compact(name) => {
                let keyspace = self.keyspace(name);
                keyspace.compact().unwrap();
                assert!(keyspace.stats().total().runs <= 1);
            }
            Call::CompactAll => self.db().compact().unwrap(),
            Call::Settle => self.db().wait_for_compaction().unwrap(),
            Call::Idle => {
                let db = self.db();
                db.flush().and_then(|()| db.wait_for_compaction()).unwrap();
                let views = self.snapshots.iter().flatten().map(|(_, models)| models);
                let views = views.chain([&self.models]).map(|it| &it[DEFAULT_KEYSPACE]);
                garbage::assert_within_the_bound(db, views, now);
            }
            Call::Verify => check_store(self.db(), &self.models, now),
            Call::Checkpoint => {
                let dir = TempDir::new().unwrap();
                self.db().checkpoint(&dir).unwrap();
                if let Some((earlier, models)) = self.checkpoint.replace((dir, self.models.clone()))
                {
                    let options = self.timed(Options::new().create_if_missing(false));
                    check_store(&open_unsynced(options, &earlier), &models, now);
                }
            }
            Call::Backup => {
                let made = self.db().backup(&self.shelf).unwrap();
                if let Some((earlier, models)) = self.backup.replace((made, self.models.clone())) {
                    let options = self.timed(Options::new().create_if_missing(false));
                    check_store(&open_unsynced(options, &earlier), &models, now);
                    assert_eq!(self.db().prune_backups(&self.shelf, 1).unwrap(), [earlier]);
                }
            }
            Call::Reopen { read_only_first } => {
                (self.snapshots, self.scans, self.cursors) = Default::default();
                (self.transactions, self.db) = Default::default();
                if read_only_first {
                    let options = self.timed(self.setup.store.clone().read_only(true));
                    check_store(&options.open(&self.dir).unwrap(), &self.models, now);
                }
                self.open();
                check_store(self.db(), &self.models, now);
            }
        }
    }

    fn timed(&self, options: Options) -> Options {
        with_clock(options, &self.clock)
    }

    /// Reads go by the wrong time, and the model stays as it is: nothing may be destroyed.
    fn with_a_wrong_clock(&mut self, name: Name, compacts: bool) {
        const DAY: Millis = 24 * 3600 * 1000;
        let keyspace = self.keyspace(name);
        self.now += DAY;
        self.clock.step_to(time(self.now));
        self.read(name, Source::Keyspace, |reader| reader.check_everything());
        match compacts {
            true => keyspace.compact().unwrap(),
            false => keyspace.flush().unwrap(),
        }
        self.now -= DAY;
        self.clock.step_to(time(self.now));
        self.read(name, Source::Keyspace, |reader| reader.check_everything());
    }

    /// Each open moves every keyspace on to the next settings, so trees come to mix them.
    fn open(&mut self) {
        self.opens += 1;
        self.db = Some(self.setup.open(self.dir.path(), &self.clock));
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

    fn transaction(&mut self, slot: usize) -> &mut OpenTransaction {
        let (db, now) = (self.db.as_ref().unwrap(), self.now);
        self.transactions[slot].get_or_insert_with(|| OpenTransaction::new(db, &self.models, now))
    }

    fn read<T>(&mut self, name: Name, source: Source, read: impl FnOnce(Reader<'_>) -> T) -> T {
        let (keyspace, now) = (&self.keyspace(name), self.now);
        let (through, models) = match source {
            Source::Transaction(slot) => self.transaction(slot).view(),
            Source::Snapshot(slot) if let Some((snapshot, models)) = &self.snapshots[slot] => {
                (Through::Snapshot(snapshot), models)
            }
            _ => (Through::Keyspace, &self.models),
        };
        read(Reader {
            keyspace,
            through,
            // A keyspace that was created after a snapshot is empty in it.
            model: models.get(name).unwrap_or(&Model::new()),
            now,
        })
    }

    /// Makes in the model a write that was asked for `then`, and returns where it belongs.
    fn apply(&mut self, write: &Write, then: Millis) -> Keyspace {
        writes::apply(&mut self.models, write, then);
        for transaction in self.transactions.iter_mut().flatten() {
            transaction.note_later_write(write);
        }
        self.keyspace(write.keyspace)
    }

    fn swap(
        &mut self,
        name: Name,
        key: &Bytes,
        value: Option<&Bytes>,
        guess: Option<&Option<Bytes>>,
    ) {
        let keyspace = self.keyspace(name);
        let current = self.live_row(name, key).map(|row| row.value.clone());
        let expected = guess.unwrap_or(&current);
        let swapped = keyspace.compare_and_swap(key, expected.as_deref(), value.map(|it| &it[..]));
        if let Err(conflict) = swapped.unwrap() {
            assert_ne!(*expected, current);
            assert_eq!(conflict.current.as_deref(), current.as_deref());
            return;
        }
        assert_eq!(*expected, current);
        self.apply_keeping_deadline(name, key, value);
    }

    fn update(
        &mut self,
        name: Name,
        key: &Bytes,
        value: Option<&Bytes>,
        mut meanwhile: Option<&Write>,
    ) {
        let change = |old: Option<&[u8]>| -> Option<Bytes> {
            let kept = old.unwrap_or(b"nothing").iter().take(16);
            Some(value?.iter().chain(kept).copied().collect())
        };
        let (keyspace, now) = (self.keyspace(name), self.now);
        let updated = keyspace.update(key, |old| {
            if let Some(write) = meanwhile.take() {
                writes::make(&self.apply(write, now), &write.change, now).unwrap();
            }
            change(old)
        });
        let new = change(self.live_row(name, key).map(|row| &row.value[..]));
        assert_eq!(updated.unwrap(), new);
        self.apply_keeping_deadline(name, key, new.as_ref());
    }

    fn live_row(&self, name: Name, key: &Bytes) -> Option<&Row> {
        self.models[name].get(key).filter(|it| it.is_live(self.now))
    }

    fn apply_keeping_deadline(&mut self, name: Name, key: &Bytes, value: Option<&Bytes>) {
        let deadline = self.live_row(name, key).and_then(|row| row.deadline);
        let change = match (value, deadline) {
            (Some(value), Some(deadline)) => {
                Change::PutWithTtl(key.clone(), value.clone(), deadline - self.now)
            }
            (Some(value), None) => Change::Put(key.clone(), value.clone()),
            (None, _) => Change::Delete(key.clone()),
        };
        self.apply(
            &Write {
                keyspace: name,
                change,
            },
            self.now,
        );
    }

    /// A part with a flaw changes nothing.
    fn apply_part(&mut self, part: &Part) {
        for (key, value) in part.pairs.iter().filter(|_| part.flaw.is_none()).cloned() {
            let (keyspace, change) = (part.keyspace, Change::Put(key, value));
            self.apply(&Write { keyspace, change }, self.now);
        }
    }

    /// A follower stands still until it is refreshed, and its snapshots do after that too.
    fn refresh(&mut self) {
        let (follower, before) = self.follower.take().unwrap_or_else(|| {
            let options = self.timed(Options::new().follow(true));
            (options.open(&self.dir).unwrap(), self.models.clone())
        });
        check_rows(&follower, &before, self.now);
        let snapshot = follower.snapshot();
        follower.refresh().unwrap();
        check_rows(&follower, &self.models, self.now);
        let reader = Reader {
            keyspace: &follower,
            through: Through::Snapshot(&snapshot),
            model: &before[DEFAULT_KEYSPACE],
            now: self.now,
        };
        reader.check_everything();
        self.follower = Some((follower, self.models.clone()));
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
        for slot in &mut self.transactions {
            *slot = slot.take().and_then(|it| it.without_keyspace(name));
        }
    }
}

fn source_of(Part { pairs, flaw, .. }: &Part) -> impl Iterator<Item = io::Result<(Bytes, Bytes)>> {
    let last = flaw.map(|flaw| match flaw {
        Flaw::RepeatedKey => Ok(pairs[pairs.len() - 1].clone()),
        Flaw::EarlierKey => Ok(pairs[0].clone()),
        Flaw::FailedSource => Err(io::Error::other("no more input")),
    });
    pairs.iter().cloned().map(Ok).chain(last)
}

fn check_flaw(part: &Part, ingested: io::Result<()>) {
    let problem = match part.flaw {
        None => return ingested.unwrap(),
        Some(Flaw::RepeatedKey) => "repeats",
        Some(Flaw::EarlierKey) => "sorts before",
        Some(Flaw::FailedSource) => "no more input",
    };
    let error = ingested.unwrap_err();
    assert!(error.to_string().contains(problem), "{error}");
}

fn check_store(db: &Db, models: &Models, now: Millis) {
    assert_eq!(db.verify().unwrap().keyspaces, models.len() as u64);
    check_rows(db, models, now);
}

fn check_rows(db: &Db, models: &Models, now: Millis) {
    assert_eq!(
        db.keyspace_names(),
        models.keys().copied().collect::<Vec<_>>()
    );
    for (name, model) in models {
        let reader = Reader {
            keyspace: &db.existing_keyspace(name).unwrap(),
            through: Through::Keyspace,
            model,
            now,
        };
        reader.check_everything();
    }
}
