//! Sorted data that is written straight into tables, and added at once.

use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;

use super::entry::{AsEntry, put_of};
use super::{Db, Keyspace};
use crate::base::error::{Error, Result};
use crate::engine::lifecycle::Engine;
use crate::engine::write::ingest::{PartWriter, Parts};

/// Sorted parts for any keyspaces of one store, which threads can write side by side.
/// [`commit`](Self::commit) adds them all at once: readers see all or none, and so does the store after
/// a crash. Dropping it instead removes its files.
///
/// Parts for one keyspace may overlap. For a key that several have, the part whose call ended last wins.
/// Overlapping parts become runs that compaction must merge, and with a dozen of those, later writes to
/// the keyspace wait for it. So if you can, give each thread its own range of keys. Each part makes at least
/// one file, and compresses best if it has several megabytes.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// # let db = naydb::Db::open(&dir)?;
/// let (users, by_name) = (db.keyspace("users")?, db.keyspace("by_name")?);
/// let ingestion = db.ingestion();
/// std::thread::scope(|scope| {
///     let index = scope.spawn(|| ingestion.ingest(&by_name, [("Ada", "7"), ("Grace", "3")]));
///     ingestion.ingest(&users, [("3", "Grace"), ("7", "Ada")])?;
///     index.join().unwrap()
/// })?;
/// assert!(!users.contains_key("7")?);
/// ingestion.commit()?;
/// assert!(users.contains_key("7")? && by_name.contains_key("Ada")?);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "an ingestion changes nothing until it is committed"]
pub struct Ingestion {
    pub(super) parts: Mutex<Parts>,
    pub(super) engine: Arc<Engine>,
}

/// # Ingestion
impl Db {
    /// Starts an [`Ingestion`], with no part yet.
    pub fn ingestion(&self) -> Ingestion {
        Ingestion::new(self.engine.clone(), Parts::default())
    }
}

impl Ingestion {
    pub(super) fn new(engine: Arc<Engine>, parts: Parts) -> Self {
        let parts = Mutex::new(parts);
        Self { parts, engine }
    }

    /// Writes `entries`, whose keys must ascend, as one part for `keyspace`.
    ///
    /// # Errors
    /// Those of [`Keyspace::ingest`], and [`Error::InvalidArgument`] for another store's keyspace, or
    /// for a part that would lie on top of 256 that overlap. An error leaves the other parts as they were.
    pub fn ingest(
        &self,
        keyspace: &Keyspace,
        entries: impl IntoIterator<Item = impl AsEntry>,
    ) -> Result<()> {
        self.try_ingest(keyspace, entries.into_iter().map(Ok))
    }

    /// The same from a source that can fail. Its first error is returned.
    pub fn try_ingest<E: From<Error>>(
        &self,
        keyspace: &Keyspace,
        entries: impl IntoIterator<Item = Result<impl AsEntry, E>>,
    ) -> Result<(), E> {
        let (store, identity) = (self.engine.store()?, keyspace.identity_in(&self.engine)?);
        let dictionaries = self.parts.lock().dictionaries_for(identity);
        let mut part = PartWriter::start(store, &dictionaries)?;
        for entry in entries {
            part.add(put_of(&entry?)?)?;
        }
        let tables = part.finish()?;
        Ok(self.parts.lock().push(store, identity, tables)?)
    }

    /// Adds all parts, durably, over anything that their keys held until then.
    ///
    /// # Errors
    /// No error changes anything, unless it halts the store: a reopen then finds all parts or none.
    pub fn commit(mut self) -> Result<()> {
        self.parts.get_mut().commit(self.engine.store()?)
    }

    pub(super) fn describe(&self, name: &str, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = |parts: &Parts| parts.identities().map(|it| it.name.clone()).collect();
        let keyspaces: Vec<_> = names(&self.parts.lock());
        f.debug_struct(name).field("keyspaces", &keyspaces).finish()
    }
}

impl Drop for Ingestion {
    fn drop(&mut self) {
        // A forked child leaves the files to its parent.
        if let Ok(store) = self.engine.store() {
            self.parts.get_mut().discard(store);
        }
    }
}

impl fmt::Debug for Ingestion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.describe("Ingestion", f)
    }
}
