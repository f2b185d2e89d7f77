//! Reads and writes that happen as if alone.

use std::fmt;

use parking_lot::Mutex;

use super::gathered::{Gathered, write_calls};
use super::reads::{Reads, read_calls};
use super::{Db, Keyspace, Snapshot};
use crate::base::error::{Error, Result};
use crate::base::options::Durability;
use crate::base::write::Write;
use crate::engine::write::retry::retry;
use crate::engine::write::transaction::ReadSet;

/// A serializable, optimistic transaction over any keyspaces of one store.
///
/// It reads the store as it was at the start, with its own writes on top. It takes no lock, and nobody
/// sees its writes before [`commit`](Self::commit). Dropping it abandons it.
///
/// The commit fails with [`Error::Conflict`] if any later write, in a transaction or not, has touched a
/// key or range that this one read. It also fails if a value that it read has expired, and the store has
/// taken any write since it began. A scan counts as a read of its whole range, however few rows are taken,
/// and a cursor as one of the whole keyspace. [`first_key_value`](Self::first_key_value) and
/// [`last_key_value`](Self::last_key_value) read only as far as their row, so puts at the other end of a
/// queue do not conflict. An iterator has the writes that were made before it, and no later ones.
///
/// While it lives it is a [`Snapshot`], so compaction keeps on disk what it sees, and also the deletes
/// that it could conflict with. Its writes are limited as a [`Batch`](crate::Batch)'s are. After 64 MiB of
/// distinct reads, it counts as having read all of each keyspace that it reads from.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// # let db = naydb::Db::open(&dir)?;
/// let mut tx = db.transaction();
/// if !tx.contains_key(&db, "seat:7")? {
///     tx.put(&db, "seat:7", "Ada");
/// }
/// db.put("seat:7", "Grace")?;
/// assert!(matches!(tx.commit(), Err(naydb::Error::Conflict { .. })));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "a transaction writes nothing until it is committed"]
pub struct Transaction {
    pub(super) reads: Mutex<ReadSet>,
    pub(super) writes: Gathered,
    snapshot: Snapshot,
}

/// # Transactions
impl Db {
    /// Starts a [`Transaction`]. Any number may be open, on one thread or many.
    pub fn transaction(&self) -> Transaction {
        Transaction {
            reads: Mutex::default(),
            writes: Gathered::new(self.engine.clone(), "transaction"),
            snapshot: Snapshot::new(self.engine.clone(), true),
        }
    }

    /// Runs `work` in a transaction and commits that, again and again while the commit conflicts.
    ///
    /// After several conflicts, it makes other threads' writes wait during a try. So a long transaction
    /// commits even among many short ones.
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?;
    /// # let db = naydb::Db::open(&dir)?;
    /// # db.put("todo:1", "write")?;
    /// db.transact(|tx| {
    ///     if let Some(task) = tx.get(&db, "todo:1")? {
    ///         tx.delete(&db, "todo:1");
    ///         tx.put(&db, "done:1", task);
    ///     }
    ///     Ok(())
    /// })?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// An error from `work` writes nothing. [`Error::Conflict`] comes only after 1,000 tries, which
    /// wait about a second in all.
    pub fn transact<T>(&self, work: impl FnMut(&mut Transaction) -> Result<T>) -> Result<T> {
        self.try_transact(work)
    }

    /// [`transact`](Self::transact) for `work` that has errors of its own.
    pub fn try_transact<T, E: From<Error>>(
        &self,
        mut work: impl FnMut(&mut Transaction) -> Result<T, E>,
    ) -> Result<T, E> {
        let attempt = || -> Result<Result<T>, E> {
            let mut transaction = self.transaction();
            let outcome = work(&mut transaction)?;
            Ok(transaction.commit().map(|()| outcome))
        };
        let is_conflict = |outcome: &_| matches!(outcome, Ok(Err(Error::Conflict { .. })));
        Ok(retry(self.store()?, attempt, is_conflict)??)
    }
}

impl Transaction {
    read_calls!();
    write_calls!();

    /// Applies the writes atomically, with the store's [`Durability`]. With no writes it
    /// cannot conflict, but still syncs if that durability asks for it.
    ///
    /// # Errors
    /// [`Error::Conflict`], which writes nothing, and those of [`Batch::commit`](crate::Batch::commit).
    pub fn commit(self) -> Result<()> {
        let durability = self.writes.engine.store()?.options.durability;
        self.commit_with(durability)
    }

    /// The same, with `durability` for this transaction alone.
    pub fn commit_with(self, durability: Durability) -> Result<()> {
        let ((engine, batch), reads) = (self.writes.into_parts(), self.reads.into_inner());
        reads.commit(engine.store()?, self.snapshot.point()?, batch?, durability)
    }

    /// Applies the writes as a [`Batch`](crate::Batch) would, whatever has become of what it read. It
    /// is for a program that only wants to read its own writes, and keeps its writers apart by itself.
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?;
    /// # let db = naydb::Db::open(&dir)?;
    /// let mut tx = db.transaction();
    /// assert!(!tx.contains_key(&db, "seat:7")?);
    /// tx.put(&db, "seat:7", "Ada");
    /// db.put("seat:7", "Grace")?;
    /// tx.commit_unchecked()?;
    /// assert_eq!(db.get("seat:7")?.unwrap(), "Ada");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// Those of [`Batch::commit`](crate::Batch::commit).
    pub fn commit_unchecked(mut self) -> Result<()> {
        self.reads = Mutex::default();
        self.commit()
    }

    #[inline(always)]
    fn reads<'a>(&'a self, keyspace: &'a Keyspace) -> Reads<'a> {
        Reads {
            keyspace,
            snapshot: Some(&self.snapshot),
            transaction: Some(self),
        }
    }
}

impl fmt::Debug for Transaction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transaction")
            .field("snapshot", &self.snapshot)
            .finish_non_exhaustive()
    }
}
