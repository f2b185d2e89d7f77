//! Stores records in file order, so that a failure leaves a known first part of the file.

use std::collections::HashMap;
use std::mem;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use indicatif::ProgressBar;
use naydb::{Batch, Db, Keyspace};

use super::source::{Record, Source};
use crate::output::{counted, spinner};
use crate::store::{Dir, first_failure};

pub const NOTHING_STORED: &str = "Nothing was stored.";

const BATCH_BYTES: usize = 1 << 20;
const BATCH_RECORDS: usize = 4096;

#[derive(Default)]
pub struct Loaded {
    pub records: u64,
    /// Those of them whose deadline had passed.
    pub expired: u64,
}

/// Reads the first record before it opens the store, so that a file that fails at once leaves no
/// empty store behind.
pub fn start(source: &mut dyn Source, dir: &Dir) -> Result<(Option<Record>, Db)> {
    source
        .next_record()
        .and_then(|first| Ok((first, dir.create()?)))
        .map_err(|error| anyhow!("{error:#}. {NOTHING_STORED}"))
}

/// Stores and syncs all of `source`. `ttl` is for the records that have no deadline.
pub fn load(
    source: &mut dyn Source,
    dir: &Dir,
    keyspace: &str,
    ttl: Option<Duration>,
) -> Result<Loaded> {
    let (first, db) = start(source, dir)?;
    let mut loader = Loader::new(db, keyspace, ttl);
    let copied = loader.copy(first, source);
    let finished = loader.finish();
    match copied.and(finished).map_err(first_failure) {
        Ok(()) => Ok(Loaded {
            records: loader.stored.records,
            expired: loader.expired,
        }),
        Err(error) => Err(anyhow!("{error:#}. {}", loader.account())),
    }
}

/// A place in the file.
#[derive(Clone, Copy, Default)]
struct Mark {
    records: u64,
    line: u64,
}

struct Loader {
    db: Db,
    default_keyspace: String,
    ttl: Option<Duration>,
    expired: u64,
    keyspaces: HashMap<String, Keyspace>,
    batch: Batch,
    batch_bytes: usize,
    batched: Mark,
    stored: Mark,
    synced: bool,
    progress: ProgressBar,
}

impl Loader {
    fn new(db: Db, default_keyspace: &str, ttl: Option<Duration>) -> Self {
        Self {
            batch: db.batch(),
            db,
            default_keyspace: default_keyspace.to_owned(),
            ttl,
            expired: 0,
            keyspaces: HashMap::new(),
            batch_bytes: 0,
            batched: Mark::default(),
            stored: Mark::default(),
            synced: false,
            progress: spinner("importing"),
        }
    }

    fn copy(&mut self, mut next: Option<Record>, source: &mut dyn Source) -> Result<()> {
        while let Some(record) = next {
            self.add(record)?;
            if self.batch_bytes >= BATCH_BYTES || self.batch.len() >= BATCH_RECORDS {
                self.commit()?;
            }
            next = source.next_record()?;
        }
        Ok(())
    }

    fn add(&mut self, record: Record) -> Result<()> {
        let name = record.keyspace.as_ref().unwrap_or(&self.default_keyspace);
        if !self.keyspaces.contains_key(name) {
            let keyspace = self
                .db
                .keyspace(name)
                .with_context(|| format!("line {}", record.line))?;
            self.keyspaces.insert(name.clone(), keyspace);
        }
        self.batch_bytes += record.key.len() + record.value.len();
        self.expired += u64::from(record.has_expired());
        let (keyspace, record) = (&self.keyspaces[name], record.or_ttl(self.ttl));
        let (key, value) = (record.key, record.value);
        match record.deadline {
            // One that has expired is stored too, or an older value of its key would stay.
            Some(deadline) => self.batch.put_until(keyspace, key, value, deadline),
            None => self.batch.put(keyspace, key, value),
        }
        self.batched = Mark {
            records: self.batched.records + 1,
            line: record.line,
        };
        Ok(())
    }

    fn commit(&mut self) -> Result<()> {
        self.batch_bytes = 0;
        mem::replace(&mut self.batch, self.db.batch()).commit()?;
        self.stored = self.batched;
        self.progress
            .set_message(counted(self.stored.records, "record"));
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        if !self.batch.is_empty() {
            self.commit()?;
        }
        self.db.sync()?;
        self.synced = true;
        // Left in the log, the records would be replayed by every later command.
        for keyspace in self.keyspaces.values() {
            keyspace.flush()?;
            keyspace.wait_for_compaction()?;
        }
        Ok(())
    }

    /// What a failed import left in the store.
    fn account(&self) -> String {
        let Mark { records, line } = self.stored;
        let mut account = match records {
            0 => NOTHING_STORED.to_owned(),
            _ => format!(
                "Stored {}, up to and including the one on line {line}.",
                counted(records, "record")
            ),
        };
        if self.batched.records > records {
            let unsure = counted(self.batched.records - records, "record");
            let last = self.batched.line;
            account += &format!(
                " The write of the next {unsure}, to line {last}, failed: the store has all of them or none."
            );
        }
        if records > 0 && !self.synced {
            account += " The store could not be synced, so a power loss may undo the import.";
        }
        account
    }
}
