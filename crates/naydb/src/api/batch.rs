//! Writes that happen together or not at all.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use super::Keyspace;
use crate::base::error::{Error, Result};
use crate::base::limits::{MAX_BATCH_BYTES, check_entry, check_size};
use crate::base::options::Durability;
use crate::engine::workers::Running;
use crate::engine::write::{self, Write};
use crate::tree::view::Tree;

/// The most that the log adds to a write's key and value.
const WRITE_OVERHEAD_BYTES: usize = 16;

/// Puts and deletes in any keyspaces of one store. Readers see all of them or none, and so does
/// the store after a crash. Of two writes to one key, the later wins.
///
/// Nothing happens until [`commit`](Self::commit), which also reports any write that was too
/// large or was for another store's keyspace.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// # let db = naydb::Db::open(&dir)?;
/// let (users, by_name) = (db.keyspace("users")?, db.keyspace("by_name")?);
/// let mut batch = db.batch();
/// batch.put(&users, "7", "Ada");
/// batch.put(&by_name, "Ada", "7");
/// batch.delete(&db, "invitation:7");
/// batch.commit()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "a batch does nothing until it is committed"]
pub struct Batch {
    writes: Vec<Pending>,
    /// All keys and values, one after the other.
    bytes: Vec<u8>,
    /// The first write that cannot be taken.
    refusal: Option<Error>,
    /// Counts that write and the ones after it too.
    len: usize,
    running: Arc<Running>,
}

struct Pending {
    tree: Arc<Tree>,
    key: Range<usize>,
    value: Option<Range<usize>>,
}

impl Batch {
    pub(super) fn new(running: Arc<Running>) -> Self {
        Self {
            writes: Vec::new(),
            bytes: Vec::new(),
            refusal: None,
            len: 0,
            running,
        }
    }

    /// Adds a put.
    pub fn put(&mut self, keyspace: &Keyspace, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) {
        self.add(keyspace, key.as_ref(), Some(value.as_ref()));
    }

    /// Adds a delete.
    pub fn delete(&mut self, keyspace: &Keyspace, key: impl AsRef<[u8]>) {
        self.add(keyspace, key.as_ref(), None);
    }

    /// How many writes it was given.
    #[must_use]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it was given no writes.
    #[must_use]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Applies the writes, with the store's [`Durability`].
    ///
    /// # Errors
    /// Those of a write to a [`Keyspace`]. After [`Error::Io`], [`Error::Filter`],
    /// [`Error::Panicked`] or [`Error::Halted`], the whole batch may or may not be there when the
    /// store is reopened; after any other, nothing was written.
    pub fn commit(self) -> Result<()> {
        let durability = self.running.store.options.durability;
        self.commit_with(durability)
    }

    /// The same, with `durability` for this batch alone.
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?;
    /// # let db = naydb::Db::open(&dir)?;
    /// let mut batch = db.batch();
    /// batch.put(&db, "order:1", "paid");
    /// batch.commit_with(naydb::Durability::Synced)?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn commit_with(self, durability: Durability) -> Result<()> {
        self.refusal.map_or(Ok(()), Err)?;
        let writes = self
            .writes
            .iter()
            .map(|Pending { tree, key, value }| Write {
                tree,
                key: &self.bytes[key.clone()],
                value: value.clone().map(|value| &self.bytes[value]),
            });
        write::write(&self.running.store, &writes.collect::<Vec<_>>(), durability)
    }

    fn add(&mut self, keyspace: &Keyspace, key: &[u8], value: Option<&[u8]>) {
        self.len += 1;
        if self.refusal.is_none() {
            self.refusal = self.try_add(keyspace, key, value).err();
        }
    }

    fn try_add(&mut self, keyspace: &Keyspace, key: &[u8], value: Option<&[u8]>) -> Result<()> {
        let tree = keyspace.tree_in(&self.running)?.clone();
        check_entry(key, value)?;
        let overhead = (self.writes.len() + 1) * WRITE_OVERHEAD_BYTES;
        let size = self.bytes.len() + key.len() + value.map_or(0, <[u8]>::len) + overhead;
        check_size("batch", size, MAX_BATCH_BYTES)?;
        let mut keep = |bytes: &[u8]| {
            self.bytes.extend_from_slice(bytes);
            self.bytes.len() - bytes.len()..self.bytes.len()
        };
        self.writes.push(Pending {
            tree,
            key: keep(key),
            value: value.map(keep),
        });
        Ok(())
    }
}

impl fmt::Debug for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batch").field("len", &self.len()).finish()
    }
}
