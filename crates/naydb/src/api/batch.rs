//! Writes that happen together or not at all.

use std::fmt;
use std::sync::Arc;

use super::Keyspace;
use super::gathered::{Gathered, write_calls};
use crate::base::error::Result;
use crate::base::options::Durability;
use crate::base::write::Write;
use crate::engine::lifecycle::Engine;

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
    writes: Gathered,
}

impl Batch {
    pub(super) fn new(engine: Arc<Engine>) -> Self {
        let writes = Gathered::new(engine, "batch");
        Self { writes }
    }

    write_calls!();

    /// Applies the writes, with the store's [`Durability`].
    ///
    /// # Errors
    /// Those of a write to a [`Keyspace`]. If the error halts the store, the whole batch may or may
    /// not be there afterwards. After any other error, nothing was written.
    pub fn commit(self) -> Result<()> {
        let durability = self.writes.engine.store()?.options.durability;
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
        let (engine, batch) = self.writes.into_parts();
        batch?.commit(engine.store()?, durability)
    }
}

impl fmt::Debug for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batch").field("len", &self.len()).finish()
    }
}
