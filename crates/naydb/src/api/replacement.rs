//! New contents for whole keyspaces.

use std::fmt;

use super::{AsEntry, Db, Ingestion, Keyspace};
use crate::base::error::{Error, Result};
use crate::engine::write::ingest::Parts;

/// New contents for some keyspaces of one store, [ingested](Keyspace::ingest) aside while the old
/// ones are still in use. [`commit`](Self::commit) swaps them all in at once: readers see the old
/// or the new, and so does the store after a crash. Dropping it instead removes its files.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// # let db = naydb::Db::open(&dir)?;
/// let (prices, about) = (db.keyspace("prices")?, db.keyspace("about")?);
/// prices.put("quince", "4")?;
///
/// let mut replacement = db.replacement();
/// replacement.ingest(&prices, [("apple", "2"), ("pear", "3")])?;
/// replacement.ingest(&about, [("edition", "spring")])?;
/// assert!(prices.contains_key("quince")?);
/// replacement.commit()?;
/// assert!(prices.contains_key("pear")? && !prices.contains_key("quince")?);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "a replacement changes nothing until it is committed"]
pub struct Replacement(Ingestion);

/// # Replacing keyspaces
impl Db {
    /// Starts a [`Replacement`], of no keyspace yet.
    pub fn replacement(&self) -> Replacement {
        Replacement(Ingestion::new(self.engine.clone(), Parts::replacing()))
    }
}

impl Replacement {
    /// Writes `entries`, whose keys must ascend, as all that `keyspace` is to hold. With none it
    /// will be empty.
    ///
    /// # Errors
    /// Those of [`Keyspace::ingest`], and [`Error::InvalidArgument`] for a keyspace that was given
    /// before or is another store's. An error leaves the replacement as it was.
    pub fn ingest(
        &mut self,
        keyspace: &Keyspace,
        entries: impl IntoIterator<Item = impl AsEntry>,
    ) -> Result<()> {
        self.try_ingest(keyspace, entries.into_iter().map(Ok))
    }

    /// The same from a source that can fail. Its first error is returned.
    pub fn try_ingest<E: From<Error>>(
        &mut self,
        keyspace: &Keyspace,
        entries: impl IntoIterator<Item = Result<impl AsEntry, E>>,
    ) -> Result<(), E> {
        let identity = keyspace.identity_in(&self.0.engine)?;
        let parts = self.0.parts.get_mut();
        if parts.identities().any(|other| other.id == identity.id) {
            let problem = format!("the replacement has keyspace {:?} already", identity.name);
            return Err(Error::invalid(problem).into());
        }
        self.0.try_ingest(keyspace, entries)
    }

    /// Swaps the contents in, durably. Whatever those keyspaces held until then is gone, as after
    /// [`Keyspace::clear`]: older snapshots and iterators still see it.
    ///
    /// # Errors
    /// No error changes anything, unless it halts the store: a reopen then finds all the old
    /// contents or all the new.
    pub fn commit(self) -> Result<()> {
        self.0.commit()
    }
}

impl fmt::Debug for Replacement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.describe("Replacement", f)
    }
}
