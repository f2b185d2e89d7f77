//! The handle of a whole store.

use std::fmt;
use std::ops::Deref;
use std::path::Path;
use std::sync::Arc;

use super::{Batch, Iter, Keyspace, Snapshot};
#[cfg(doc)]
use crate::base::error::Error;
use crate::base::error::Result;
use crate::base::options::{KeyspaceOptions, Options};
use crate::engine::compaction;
use crate::engine::lifecycle::Engine;
use crate::engine::open::recovery::RecoveryReport;
use crate::engine::write::keyspaces;
use crate::fs::{FileSystem, OsFileSystem};
use crate::tools::inspect;
use crate::tools::verify::{self, VerifyReport};
use crate::tree::keyspace::{DEFAULT_KEYSPACE, Identity};

/// An open store. It is also a handle of its default keyspace, so it has all calls of
/// [`Keyspace`] and can be passed wherever one is wanted.
///
/// Clones are cheap and can go to other threads. The store is synced and closed when the last
/// handle of any kind is dropped. That cannot report an error, so call [`close`](Self::close)
/// if you need to know.
///
/// A store that is open for writing belongs to the process that opened it. In a child made by `fork`,
/// every call gives [`Error::Forked`], and dropping the handles does nothing to the store.
#[derive(Clone)]
pub struct Db {
    default: Keyspace,
}

impl Options {
    /// Opens the store in the directory `path` with these options.
    ///
    /// # Errors
    /// Those of [`Db::open`], and [`Error::InvalidArgument`] for an option outside its range.
    pub fn open(&self, path: impl AsRef<Path>) -> Result<Db> {
        let fs: Arc<dyn FileSystem> = Arc::new(OsFileSystem);
        Db::new(Engine::open(self, &fs, path.as_ref(), true)?)
    }
}

impl Db {
    /// Opens the store in the directory `path` with default [`Options`], creating it if missing.
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?;
    /// let db = naydb::Db::open(dir.path().join("store"))?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::InUse`] if it is open already. [`Error::NotAStore`], [`Error::NewerFormat`] or
    /// [`Error::Damaged`] if the directory holds something else, which is left untouched.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Options::new().open(path)
    }

    pub(crate) fn new(engine: Engine) -> Result<Self> {
        let identity = keyspaces::find(engine.store()?, DEFAULT_KEYSPACE)?.identity;
        Ok(Self {
            default: Keyspace::new(Arc::new(engine), identity),
        })
    }

    /// Syncs and closes the store, and reports the errors that dropping it cannot.
    ///
    /// While other handles of any kind live, this only syncs, and the store closes with the last
    /// of them.
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?;
    /// let db = naydb::Db::open(&dir)?;
    /// db.put("k", "v")?;
    /// db.close()?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::Io`] or [`Error::Halted`] if the latest writes may not be durable, and
    /// [`Error::Damaged`] if someone has removed one of the store's logs.
    pub fn close(self) -> Result<()> {
        self.default.into_engine().close_handle()
    }

    /// Lets a halted store take writes again, once the cause is gone. All that can be read is made
    /// durable first, which needs room for a flush. A store that is not halted stays as it is.
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?;
    /// # let db = naydb::Db::open(&dir)?;
    /// if let Err(naydb::Error::Halted { .. }) = db.put("k", "v") {
    ///     db.resume()?;
    ///     db.put("k", "v")?;
    /// }
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// Whatever still fails. The store then stays halted, and the call can be repeated.
    pub fn resume(&self) -> Result<()> {
        self.engine.resume()
    }

    /// Brings a [follower](Options::follow) up to every write that had returned before this call.
    /// Its snapshots and iterators keep their own points in time. Any other store is up to date.
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?;
    /// let writer = naydb::Db::open(&dir)?;
    /// let follower = naydb::Options::new().follow(true).open(&dir)?;
    /// writer.put("k", "v")?;
    /// assert!(!follower.contains_key("k")?);
    /// follower.refresh()?;
    /// assert!(follower.contains_key("k")?);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// Those of opening. The follower then stays where it was.
    pub fn refresh(&self) -> Result<()> {
        self.engine.refresh()
    }

    /// The absolute path by which the store was opened. The store stays with that directory, even
    /// if it is moved or the path comes to name another.
    #[must_use]
    pub fn path(&self) -> &Path {
        self.engine.path()
    }

    /// The keyspace called `name`. If it is missing, it is created with the settings of the
    /// default keyspace. A name is 1 to 255 bytes of any text.
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?;
    /// # let db = naydb::Db::open(&dir)?;
    /// let users = db.keyspace("users")?;
    /// users.put("7", "Ada")?;
    /// assert_eq!(db.get("7")?, None);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn keyspace(&self, name: &str) -> Result<Keyspace> {
        keyspaces::open(self.store()?, name, None).map(|identity| self.handle_of(identity))
    }

    /// The same, with `options` in place of any that the keyspace remembers.
    /// [`KeyspaceOptions`] has an example.
    pub fn keyspace_with(&self, name: &str, options: KeyspaceOptions) -> Result<Keyspace> {
        keyspaces::open(self.store()?, name, Some(&options))
            .map(|identity| self.handle_of(identity))
    }

    /// The keyspace called `name`, or [`Error::NoKeyspace`]. It creates nothing.
    pub fn existing_keyspace(&self, name: &str) -> Result<Keyspace> {
        keyspaces::find(self.store()?, name).map(|it| self.handle_of(it.identity))
    }

    /// The names of all keyspaces, sorted.
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?;
    /// # let db = naydb::Db::open(&dir)?;
    /// db.keyspace("users")?;
    /// assert_eq!(db.keyspace_names(), ["default", "users"]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[must_use]
    pub fn keyspace_names(&self) -> Vec<String> {
        let views = self.engine.views();
        let mut names: Vec<_> = views
            .by_id
            .iter()
            .map(|it| it.meta.identity.name.clone())
            .collect();
        names.sort_unstable();
        names
    }

    /// Removes a keyspace and its data, durably. Its handles give [`Error::NoKeyspace`] from then
    /// on, through a snapshot too, even if the name is used again. Open iterators run to their end.
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?;
    /// # let db = naydb::Db::open(&dir)?;
    /// let scratch = db.keyspace("scratch")?;
    /// db.drop_keyspace("scratch")?;
    /// assert!(scratch.get("k").is_err());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn drop_keyspace(&self, name: &str) -> Result<()> {
        keyspaces::remove(self.store()?, name)
    }

    /// An empty [`Batch`], for writes that happen together or not at all.
    pub fn batch(&self) -> Batch {
        Batch::new(self.engine.clone())
    }

    /// A [`Snapshot`] of all keyspaces as they are now.
    pub fn snapshot(&self) -> Snapshot {
        Snapshot::new(self.engine.clone(), false)
    }

    /// [`Keyspace::compact`] for every keyspace.
    pub fn compact(&self) -> Result<()> {
        let store = self.store()?;
        let ids: Vec<_> = self
            .engine
            .views()
            .by_id
            .iter()
            .map(|it| it.meta.identity.id)
            .collect();
        compaction::compact_fully(store, &ids)
    }

    /// Reads every file afresh, and checks its checksums, the order of its keys, and that each
    /// key passes its table's filter.
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?;
    /// # let db = naydb::Db::open(&dir)?;
    /// db.put("k", "v")?;
    /// db.flush()?;
    /// assert_eq!(db.verify()?.entries, 1);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::Damaged`] for the first damage found.
    pub fn verify(&self) -> Result<VerifyReport> {
        verify::verify(self.store()?)
    }

    /// The size of the tables of all keyspaces, and of the logs.
    #[must_use]
    pub fn total_disk_bytes(&self) -> u64 {
        self.store().map_or(0, inspect::total_disk_bytes)
    }

    /// What opening the store found in its logs.
    #[must_use]
    pub fn recovery(&self) -> RecoveryReport {
        self.engine.recovery
    }

    fn handle_of(&self, identity: Arc<Identity>) -> Keyspace {
        Keyspace::new(self.engine.clone(), identity)
    }
}

impl Deref for Db {
    type Target = Keyspace;

    #[inline]
    fn deref(&self) -> &Keyspace {
        &self.default
    }
}

impl IntoIterator for &Db {
    type Item = <Iter as Iterator>::Item;
    type IntoIter = Iter;

    fn into_iter(self) -> Iter {
        self.iter()
    }
}

impl fmt::Debug for Db {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Db").field("path", &self.path()).finish()
    }
}
