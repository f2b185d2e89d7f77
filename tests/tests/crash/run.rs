//! Takes a store on a simulated disk through actions, and holds it to its promise.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, UNIX_EPOCH};

use naydb::unstable::{compaction_step, flush_step};
use naydb::{Db, Durability, Error, Options};
use naydb_tests::sim::SimDisk;
use parking_lot::Mutex;

use crate::promise::Promise;
use crate::workload::{Action, Change, empty_contents, read_contents};

/// The store has to create its parents too.
pub const STORE: &str = "/var/data/store";
pub const SHELF: &str = "/mnt/backups/shelf";

/// While a test fails, says where it was. Seeds and step numbers are enough to replay it.
pub struct Context<F: Fn() -> String>(pub F);

impl<F: Fn() -> String> Drop for Context<F> {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("  {}", self.0());
        }
    }
}

pub struct Run {
    pub disk: SimDisk,
    pub options: Options,
    pub db: Option<Db>,
    /// Shared, so that the disk's hook can see it in the middle of a call.
    pub promise: Arc<Mutex<Promise>>,
}

impl Run {
    pub fn new(options: &Options) -> Self {
        Self::resume(SimDisk::default(), options, Promise::new())
    }

    pub fn resume(disk: SimDisk, options: &Options, promise: Promise) -> Self {
        Self {
            disk,
            options: options.clone(),
            db: None,
            promise: Arc::new(Mutex::new(promise)),
        }
    }

    /// The same run, had its process been killed now.
    pub fn fork(&self) -> Self {
        Self::resume(
            self.disk.after_kill(),
            &self.options,
            self.promise.lock().clone(),
        )
    }

    pub fn db(&self) -> &Db {
        self.db.as_ref().expect("the store is open")
    }

    /// Takes actions that must succeed.
    pub fn take_all<'a>(&mut self, actions: impl IntoIterator<Item = &'a Action>) {
        for action in actions {
            self.take(action)
                .unwrap_or_else(|error| panic!("{action:?} failed: {error}"));
        }
    }

    pub fn take(&mut self, action: &Action) -> naydb::Result<()> {
        self.promise.lock().begin(action, || self.backups());
        self.call(action)?;
        let mut promise = self.promise.lock();
        match action {
            Action::Kill => return Ok(()),
            Action::PowerLoss(_) => {
                promise.lose_power();
                return Ok(());
            }
            Action::Open if promise.is_in_doubt() => {
                promise.settle_on(&self.disk.unobserved(|| read_contents(self.db())).unwrap());
            }
            _ => promise.acknowledge(),
        }
        if action.is_synced() {
            promise.sync();
        }
        Ok(())
    }

    fn call(&mut self, action: &Action) -> naydb::Result<()> {
        match action {
            Action::Open => self.db = Some(self.disk.open_store(&self.options, STORE)?),
            Action::Close => return self.db.take().expect("the store is open").close(),
            Action::Kill => self.kill(),
            Action::PowerLoss(seed) => {
                self.kill();
                self.disk.lose_power(*seed);
            }
            Action::Read => {
                let contents = read_contents(self.db())?;
                self.promise.lock().check(&contents);
            }
            _ => return change(self.db(), action),
        }
        Ok(())
    }

    fn kill(&mut self) {
        if let Some(db) = self.db.take() {
            self.disk.kill(db);
        }
    }

    /// Opens the store, which must hold what was promised and no stray file.
    pub fn check_recovery(&mut self) {
        let was_in_doubt = self.promise.lock().is_in_doubt();
        self.take_all([&Action::Open]);
        if !was_in_doubt {
            self.take_all([&Action::Read]);
        }
        let report = self.db().verify().unwrap();
        let files: Vec<_> = self.disk.files(STORE).into_keys().collect();
        assert_eq!(
            files.len() as u64,
            report.tables + report.logs + 2,
            "{files:?}"
        );
    }

    /// A recovered store must keep what it showed, and a new write, through a power loss.
    pub fn check_life_goes_on(&mut self, seed: u64) {
        if seed.is_multiple_of(2) {
            self.take_all([&Action::put(0, "later", Durability::Synced)]);
        }
        self.take_all([&Action::PowerLoss(seed)]);
        self.check_read_only();
    }

    /// A read-only open must show what was promised.
    pub fn check_read_only(&self) {
        match self
            .disk
            .open_store(&self.options.clone().read_only(true), STORE)
        {
            Err(Error::NoStore { .. }) => self.promise.lock().check(&empty_contents()),
            db => self
                .promise
                .lock()
                .check(&read_contents(&db.unwrap()).unwrap()),
        };
    }

    /// A checkpoint is whole. Until it is acknowledged, it may instead be refused as a store.
    pub fn check_checkpoint(&self) {
        let Some(checkpoint) = self.promise.lock().checkpoint.take() else {
            return;
        };
        match self.disk.open_store(
            &self.options.clone().create_if_missing(false),
            &checkpoint.path,
        ) {
            Ok(copy) => assert!(
                read_contents(&copy).unwrap() == *checkpoint.contents,
                "the checkpoint differs"
            ),
            Err(Error::NoStore { .. }) if !checkpoint.is_acknowledged => {}
            Err(Error::Damaged {
                path,
                problem: "the file is missing",
                ..
            }) if !checkpoint.is_acknowledged && path.ends_with("naydb.manifest") => {}
            Err(error) => panic!("the checkpoint does not open: {error}"),
        }
    }

    /// The names of the backups that can be seen, oldest first.
    pub fn backups(&self) -> Vec<String> {
        let mut names = self.disk.names(SHELF);
        names.retain(|name| !name.starts_with('.'));
        names
    }

    /// Every backup that can be seen is whole, and none is missing that was promised. Says whether the
    /// latest action was at the shelf, since no other is checked.
    pub fn check_shelf(&self) -> bool {
        let shelf = self.promise.lock().shelf.clone();
        if !shelf.was_used {
            return false;
        }
        let names = self.backups();
        assert!(shelf.kept.iter().all(|it| names.contains(it)), "{names:?}");
        assert!(!shelf.gone.iter().any(|it| names.contains(it)), "{names:?}");
        for name in names {
            let options = self.options.clone().read_only(true);
            let backup = self.disk.open_store(&options, format!("{SHELF}/{name}"));
            let backup = backup.unwrap();
            backup.verify().unwrap();
            let contents = read_contents(&backup).unwrap();
            assert!(contents == *shelf.contents[&name], "{name} differs");
        }
        true
    }

    /// Another backup must succeed, and clear away what an unfinished one has left.
    pub fn check_next_backup(&mut self) {
        self.take_all([&Action::Backup]);
        self.check_shelf();
        let names = self.disk.names(SHELF);
        assert!(!names.iter().any(|it| it.ends_with(".tmp")), "{names:?}");
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        self.kill();
    }
}

/// Adds writes to a batch or a transaction.
macro_rules! add {
    ($target:ident, $db:ident, $writes:ident) => {
        for write in $writes {
            let (keyspace, key) = (&$db.existing_keyspace(write.keyspace)?, &write.key);
            match &write.change {
                Change::Put(value) => $target.put(keyspace, key, value),
                Change::PutExpiring(value) => {
                    $target.put_with_ttl(keyspace, key, value, Duration::MAX)
                }
                Change::PutExpired => $target.put_until(keyspace, key, "expired", UNIX_EPOCH),
                Change::Delete => $target.delete(keyspace, key),
                Change::DeleteUpTo(end) => $target.delete_range(keyspace, key..end),
            }
        }
    };
}

/// Makes the call that an action on an open store stands for.
pub fn change(db: &Db, action: &Action) -> naydb::Result<()> {
    match action {
        Action::Commit(writes, durability) => {
            let mut batch = db.batch();
            add!(batch, db, writes);
            batch.commit_with(*durability)
        }
        Action::Transact(writes, durability) => {
            let mut transaction = db.transaction();
            // This counts as a read, and takes no step on the disk.
            drop(transaction.iter(db));
            add!(transaction, db, writes);
            transaction.commit_with(*durability)
        }
        Action::Unchecked(writes) => {
            let mut transaction = db.transaction();
            drop(transaction.iter(db));
            add!(transaction, db, writes);
            transaction.commit_unchecked()
        }
        Action::Update(name, key, start) => {
            let change = |old: Option<&[u8]>| Some([start.as_ref()?, old.unwrap_or(&[])].concat());
            db.existing_keyspace(name)?.update(key, change).map(drop)
        }
        Action::IngestParts(parts) => {
            let ingestion = db.ingestion();
            for (name, pairs) in parts {
                ingestion.ingest(&db.existing_keyspace(name)?, pairs)?;
            }
            ingestion.commit()
        }
        Action::Ingest(name, pairs) => db.existing_keyspace(name)?.ingest(pairs),
        Action::Replace(keyspaces) => {
            let mut replacement = db.replacement();
            for (name, pairs) in keyspaces {
                replacement.ingest(&db.existing_keyspace(name)?, pairs)?;
            }
            replacement.commit()
        }
        Action::CreateKeyspace(name) => db.keyspace(name).map(drop),
        Action::DropKeyspace(name) => db.drop_keyspace(name),
        Action::Clear(name) => db.existing_keyspace(name)?.clear(),
        Action::Sync => db.sync(),
        Action::Flush(name) => db.existing_keyspace(name)?.flush(),
        Action::Compact => db.compact(),
        Action::FlushStep => flush_step(db).map(drop),
        Action::CompactionStep => compaction_step(db).map(drop),
        Action::Checkpoint(path) => db.checkpoint(path),
        Action::Backup => db.backup(SHELF).map(drop),
        Action::Prune(keep) => db.prune_backups(SHELF, *keep).map(drop),
        _ => unreachable!("{action:?} changes no open store"),
    }
}
