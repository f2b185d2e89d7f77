//! The handle of one keyspace: its reads.

use std::fmt;
use std::sync::Arc;
use std::time::SystemTime;

use super::reads::Reads;
use super::{Cursor, Iter};
use crate::base::error::{Error, Result};
use crate::base::options::KeyspaceOptions;
use crate::base::range::KeyRange;
use crate::base::value::{Key, Value};
use crate::engine::lifecycle::Engine;
use crate::engine::store::Store;
use crate::read::view::View;
use crate::structures::cursor::Direction;
use crate::tree::keyspace::Identity;

/// A named map from keys to values, ordered by the keys' bytes. Either may be empty.
///
/// Clones are cheap, can go to other threads, and keep the store open. Each call sees one point in time.
/// No read waits for a write's I/O, a flush or a compaction. A scan may wait briefly while a writer
/// sorts new keys.
///
/// # Errors
/// Any call may meet [`Error::Io`] or [`Error::Damaged`], and gives [`Error::NoKeyspace`] once the
/// keyspace has been dropped, or [`Error::Forked`] in a forked child. A write may also give
/// [`Error::TooLarge`], [`Error::ReadOnly`] or [`Error::Halted`].
#[derive(Clone)]
pub struct Keyspace {
    identity: Arc<Identity>,
    /// The engine's. Going through that would put one more load before a lookup's cache miss.
    store: Arc<Store>,
    /// Last, so that the store closes with its engine.
    pub(super) engine: Arc<Engine>,
}

/// Handles are equal if they are of the same keyspace in the same open store.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// # let db = naydb::Db::open(&dir)?;
/// let first = db.keyspace("users")?;
/// assert_eq!(first, db.keyspace("users")?);
/// db.drop_keyspace("users")?;
/// assert_ne!(first, db.keyspace("users")?);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
impl PartialEq for Keyspace {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.identity, &other.identity)
    }
}

impl Eq for Keyspace {}

impl Keyspace {
    pub(super) fn new(engine: Arc<Engine>, identity: Arc<Identity>) -> Self {
        let store = engine.shared_store();
        Self {
            identity,
            store,
            engine,
        }
    }

    pub(super) fn into_engine(self) -> Arc<Engine> {
        self.engine
    }

    /// The keyspace's name.
    #[must_use]
    pub fn name(&self) -> &str {
        &self.identity.name
    }

    /// The settings that it remembers.
    pub fn options(&self) -> KeyspaceOptions {
        self.describe(|view| view.meta.options.clone())
    }

    /// The value of `key`.
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?;
    /// # let db = naydb::Db::open(&dir)?;
    /// db.put("colour", "blue")?;
    /// assert_eq!(db.get("colour")?.unwrap(), "blue");
    /// assert_eq!(db.get("size")?, None);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[inline]
    pub fn get(&self, key: impl AsRef<[u8]>) -> Result<Option<Value>> {
        self.reads().get(key.as_ref())
    }

    /// Whether `key` has a value. The value is not copied, and a large one is not read.
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?;
    /// # let db = naydb::Db::open(&dir)?;
    /// db.put("k", "")?;
    /// assert!(db.contains_key("k")?);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[inline]
    pub fn contains_key(&self, key: impl AsRef<[u8]>) -> Result<bool> {
        self.reads().contains_key(key.as_ref())
    }

    /// Lends the value of `key` to `read`, without copying it, and returns what that makes of it.
    ///
    /// `read` may call the store. It holds no lock, but like an iterator it keeps the store's
    /// memtables and tables from being freed until it returns.
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?;
    /// # let db = naydb::Db::open(&dir)?;
    /// db.put("colour", "blue")?;
    /// assert_eq!(db.get_with("colour", |bytes| bytes.len())?, Some(4));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[inline]
    pub fn get_with<T>(
        &self,
        key: impl AsRef<[u8]>,
        read: impl FnOnce(&[u8]) -> T,
    ) -> Result<Option<T>> {
        self.reads().get_with(key.as_ref(), read)
    }

    /// When the value of `key` expires, if it has a value that does.
    /// [`put_with_ttl`](Self::put_with_ttl) has the rules.
    pub fn deadline(&self, key: impl AsRef<[u8]>) -> Result<Option<SystemTime>> {
        self.reads().deadline(key.as_ref())
    }

    /// The values of `keys`, in their order, from one point in time. The lookups overlap their
    /// cache misses and device reads, so this is faster than one [`get`](Self::get) for each.
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?;
    /// # let db = naydb::Db::open(&dir)?;
    /// db.put("b", "2")?;
    /// assert_eq!(db.multi_get(["a", "b"])?, [None, Some("2".into())]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn multi_get(
        &self,
        keys: impl IntoIterator<Item = impl AsRef<[u8]>>,
    ) -> Result<Vec<Option<Value>>> {
        self.reads().multi_get(keys)
    }

    /// All entries, in order.
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?;
    /// # let db = naydb::Db::open(&dir)?;
    /// db.put("b", "2")?;
    /// db.put("a", "1")?;
    /// for entry in db.iter() {
    ///     let (key, value) = entry?;
    ///     println!("{key:?} is {value:?}");
    /// }
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn iter(&self) -> Iter {
        self.range(..)
    }

    /// The entries whose keys lie in `range`, in order. A backwards range is empty.
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?;
    /// # let db = naydb::Db::open(&dir)?;
    /// # for key in ["a", "b", "c"] { db.put(key, "")?; }
    /// assert_eq!(db.range("a".."c").count(), 2);
    /// assert_eq!(db.range(b"b".to_vec()..).count(), 2);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn range(&self, range: impl Into<KeyRange>) -> Iter {
        self.reads().range(range.into())
    }

    /// The entries whose keys start with `prefix`, in order. With [`KeyspaceOptions::prefix_len()`] or
    /// [`KeyspaceOptions::prefix_delimiter()`] set, tables that lack the prefix are seldom read.
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?;
    /// # let db = naydb::Db::open(&dir)?;
    /// # for key in ["user:1", "user:2", "visit:1"] { db.put(key, "")?; }
    /// let (newest, _) = db.prefix("user:").next_back().unwrap()?;
    /// assert_eq!(newest, "user:2");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn prefix(&self, prefix: impl AsRef<[u8]>) -> Iter {
        self.reads().prefix(prefix.as_ref())
    }

    /// A [`Cursor`], which seeks, moves either way, and lends its rows instead of copying them.
    pub fn cursor(&self) -> Cursor {
        self.reads().cursor()
    }

    /// The entry with the smallest key.
    pub fn first_key_value(&self) -> Result<Option<(Key, Value)>> {
        self.reads().end(Direction::Forward)
    }

    /// The entry with the largest key.
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?;
    /// # let db = naydb::Db::open(&dir)?;
    /// db.put(9u64.to_be_bytes(), "older")?;
    /// db.put(10u64.to_be_bytes(), "newer")?;
    /// let (key, _) = db.last_key_value()?.unwrap();
    /// assert_eq!(u64::from_be_bytes(key[..].try_into()?), 10);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn last_key_value(&self) -> Result<Option<(Key, Value)>> {
        self.reads().end(Direction::Backward)
    }

    #[inline(always)]
    fn reads(&self) -> Reads<'_> {
        Reads {
            keyspace: self,
            snapshot: None,
            transaction: None,
        }
    }

    /// What `describe` says of the keyspace, or the default if that has been dropped.
    pub(super) fn describe<T: Default>(&self, describe: impl FnOnce(&View) -> T) -> T {
        let views = self.engine.views();
        views
            .find(&self.identity)
            .map_or_else(T::default, |view| describe(view))
    }

    /// Fails if the keyspace has been dropped.
    pub(super) fn view(&self) -> Result<Arc<View>> {
        self.store()?.timeline.views().get(&self.identity).cloned()
    }

    #[inline(always)]
    pub(crate) fn store(&self) -> Result<&Store> {
        self.engine.store().map(|_| &*self.store)
    }

    #[inline(always)]
    pub(crate) fn identity(&self) -> &Arc<Identity> {
        &self.identity
    }

    /// Its identity, for a batch or snapshot of the store `engine`.
    #[inline]
    pub(super) fn identity_in(&self, engine: &Arc<Engine>) -> Result<&Arc<Identity>> {
        if !Arc::ptr_eq(engine, &self.engine) {
            return Err(Error::invalid(format!(
                "keyspace {:?} belongs to another store",
                self.name()
            )));
        }
        Ok(&self.identity)
    }
}

impl IntoIterator for &Keyspace {
    type Item = Result<(Key, Value)>;
    type IntoIter = Iter;

    fn into_iter(self) -> Iter {
        self.iter()
    }
}

impl fmt::Debug for Keyspace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Keyspace")
            .field("name", &self.name())
            .finish()
    }
}
