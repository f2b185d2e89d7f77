//! The calls of a keyspace that change it.

use std::time::{Duration, SystemTime};

use super::{AsEntry, Ingestion, Keyspace};
use crate::base::clock::timestamp_of;
use crate::base::error::{Error, Result};
use crate::base::range::KeyRange;
use crate::base::value::Value;
use crate::base::write::Write;
use crate::engine::write::{self, ingest, update};

/// A [`compare_and_swap`](Keyspace::compare_and_swap) found another value, and wrote nothing.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("the key does not have the expected value")]
#[non_exhaustive]
pub struct Conflict {
    /// What the key holds instead.
    pub current: Option<Value>,
}

/// # Writes
impl Keyspace {
    /// Sets the value of `key`. Once this returns, the write survives a killed process; see
    /// [`Durability`](crate::Durability) for a power loss.
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?;
    /// # let db = naydb::Db::open(&dir)?;
    /// db.put("name", "Ada")?;
    /// db.put(7u64.to_be_bytes(), [1, 2, 3])?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn put(&self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Result<()> {
        self.write(Write::put(key.as_ref(), value.as_ref(), None)?)
    }

    /// Sets the value of `key` for the time `ttl`. After that no read returns it, or any older
    /// value of the key, and its space comes back by itself. A later put replaces the deadline too.
    ///
    /// Deadlines go by the system's clock, to the millisecond, at the moment of each read. So a
    /// value expires in snapshots, transactions and open iterators too. If the clock jumps forward
    /// and is put right within ten minutes, the values that seemed expired meanwhile are back.
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?;
    /// # let db = naydb::Db::open(&dir)?;
    /// use std::time::Duration;
    ///
    /// db.put_with_ttl("session:7", "Ada", Duration::from_secs(3600))?;
    /// db.put_with_ttl("session:8", "Grace", Duration::ZERO)?;
    /// assert_eq!(db.prefix("session:").count(), 1);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn put_with_ttl(
        &self,
        key: impl AsRef<[u8]>,
        value: impl AsRef<[u8]>,
        ttl: Duration,
    ) -> Result<()> {
        let deadline = self.store()?.clock.deadline_in(ttl);
        self.write(Write::put(key.as_ref(), value.as_ref(), Some(deadline))?)
    }

    /// The same until `deadline`. One before 1970 or after the year 9999 counts as that limit.
    pub fn put_until(
        &self,
        key: impl AsRef<[u8]>,
        value: impl AsRef<[u8]>,
        deadline: SystemTime,
    ) -> Result<()> {
        let deadline = timestamp_of(deadline);
        self.write(Write::put(key.as_ref(), value.as_ref(), Some(deadline))?)
    }

    /// Removes `key`, if it is there.
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?;
    /// # let db = naydb::Db::open(&dir)?;
    /// db.put("k", "v")?;
    /// db.delete("k")?;
    /// assert!(!db.contains_key("k")?);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn delete(&self, key: impl AsRef<[u8]>) -> Result<()> {
        self.write(Write::delete(key.as_ref())?)
    }

    /// Removes all keys in `range` at once, with one small write however many they are. Older
    /// snapshots and iterators still see them. Tables that it covers are deleted without being read.
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?;
    /// # let db = naydb::Db::open(&dir)?;
    /// # for key in ["a", "b", "c"] { db.put(key, "")?; }
    /// db.delete_range(.."c")?;
    /// assert_eq!(db.first_key_value()?.unwrap().0, "c");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn delete_range(&self, range: impl Into<KeyRange>) -> Result<()> {
        self.write(Write::delete_range(&range.into()))
    }

    /// The same for all keys that start with `prefix`.
    pub fn delete_prefix(&self, prefix: impl AsRef<[u8]>) -> Result<()> {
        self.delete_range(KeyRange::of_prefix(prefix))
    }

    /// Puts `entries`, whose keys must ascend, by writing them straight into tables. They appear at
    /// once and durably when all are written, over anything that those keys held until then. Each is a
    /// pair of a key and a value, or an [`Entry`](crate::Entry), which can have a deadline.
    ///
    /// The entries are streamed, so there may be any number. Other writers go on, and wait only for
    /// the commit. Each call makes at least one file, so a [`Batch`](crate::Batch) suits a few
    /// better. An [`Ingestion`] does the same for several keyspaces or threads.
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?;
    /// # let db = naydb::Db::open(&dir)?;
    /// db.ingest((0..1000u32).map(|number| (number.to_be_bytes(), "value")))?;
    /// assert!(db.contains_key(999u32.to_be_bytes())?);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] for a key that is repeated or out of order. No error changes
    /// anything, unless it halts the store: the entries may then all be there after a reopen.
    pub fn ingest(&self, entries: impl IntoIterator<Item = impl AsEntry>) -> Result<()> {
        self.try_ingest(entries.into_iter().map(Ok))
    }

    /// The same from a source that can fail. Its first error is returned, and changes nothing.
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?;
    /// # let db = naydb::Db::open(&dir)?;
    /// # db.put("k", "v")?;
    /// db.keyspace("copy")?.try_ingest(db.iter().entries())?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn try_ingest<E: From<Error>>(
        &self,
        entries: impl IntoIterator<Item = Result<impl AsEntry, E>>,
    ) -> Result<(), E> {
        let ingestion = Ingestion::new(self.engine.clone(), ingest::Parts::default());
        ingestion.try_ingest(self, entries)?;
        Ok(ingestion.commit()?)
    }

    /// Atomically sets `key` to `new` if it holds `expected`. `None` stands for no value. The new
    /// value keeps the deadline of the one that it replaces.
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?;
    /// # let db = naydb::Db::open(&dir)?;
    /// assert!(db.compare_and_swap("owner", None, Some(b"first"))?.is_ok());
    ///
    /// let conflict = db.compare_and_swap("owner", None, Some(b"second"))?.unwrap_err();
    /// assert_eq!(conflict.current.unwrap(), "first");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn compare_and_swap(
        &self,
        key: impl AsRef<[u8]>,
        expected: Option<&[u8]>,
        new: Option<&[u8]>,
    ) -> Result<Result<(), Conflict>> {
        let (store, key) = (self.store()?, key.as_ref());
        let swapped = update::compare_and_swap(store, self.identity(), key, (expected, None), new)?;
        Ok(swapped.map_err(|current| Conflict { current }))
    }

    /// Atomically sets `key` to what `change` makes of its value, and returns that. `None` stands for no
    /// value. The new value keeps the deadline of the one that it replaces.
    ///
    /// `change` runs with no lock held, so it may be slow, panic or call the store. It runs again if the
    /// value changes meanwhile, so keep side effects out of it. After several tries, other threads' writes
    /// wait for one, as they do in [`transact`](crate::Db::transact).
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?;
    /// # let db = naydb::Db::open(&dir)?;
    /// let add_one = |old: Option<&[u8]>| {
    ///     let count = old.and_then(|it| it.try_into().ok()).map_or(0, u64::from_be_bytes);
    ///     Some((count + 1).to_be_bytes())
    /// };
    /// db.update("hits", add_one)?;
    /// assert_eq!(db.update("hits", add_one)?.map(u64::from_be_bytes), Some(2));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] after 1,000 tries, as when `change` itself gives `key` a new value
    /// each time.
    pub fn update<V: AsRef<[u8]>>(
        &self,
        key: impl AsRef<[u8]>,
        change: impl FnMut(Option<&[u8]>) -> Option<V>,
    ) -> Result<Option<V>> {
        update::update(self.store()?, self.identity(), key.as_ref(), change)
    }

    /// Removes all entries at once, durably. Older snapshots and iterators still see them.
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?;
    /// # let db = naydb::Db::open(&dir)?;
    /// db.put("k", "v")?;
    /// db.clear()?;
    /// assert_eq!(db.first_key_value()?, None);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn clear(&self) -> Result<()> {
        ingest::clear(self.store()?, self.identity())
    }

    #[inline]
    fn write(&self, write: Write<'_>) -> Result<()> {
        write::write(self.store()?, self.identity(), write)
    }
}
