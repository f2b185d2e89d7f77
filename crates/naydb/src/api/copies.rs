//! The calls that copy a whole store.

use std::path::{Path, PathBuf};

use super::Db;
#[cfg(doc)]
use crate::base::error::Error;
use crate::base::error::Result;
use crate::tools::copy::CopyProgress;
use crate::tools::{backup, checkpoint};

/// # Checkpoints and backups
impl Db {
    /// Makes a durable copy of the store as it is now, while reads and writes go on. Tables are
    /// hard-linked where possible, so the copy is quick and at first takes little space. A long log is
    /// flushed first, so that checkpoints share those writes too. A bad sector in a shared table harms the
    /// store and the copy alike, so to guard against that, make a [`backup`](Self::backup).
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?;
    /// # let db = naydb::Db::open(&dir)?;
    /// # let backups = tempfile::tempdir()?;
    /// db.put("k", "v")?;
    /// db.checkpoint(backups.path().join("monday"))?;
    ///
    /// let copy = naydb::Db::open(backups.path().join("monday"))?;
    /// assert!(copy.contains_key("k")?);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::Occupied`] unless `dir` is empty or missing. A failure removes the files that it
    /// made, if the disk still allows that safely. A checkpoint that a crash interrupts is either
    /// whole or has no manifest: remove the directory and make it again.
    pub fn checkpoint(&self, dir: impl AsRef<Path>) -> Result<()> {
        self.checkpoint_with_progress(dir, |_| ())
    }

    /// The same, and tells `progress` how far it has got. The last call has the final figures.
    pub fn checkpoint_with_progress(
        &self,
        dir: impl AsRef<Path>,
        mut progress: impl FnMut(CopyProgress),
    ) -> Result<()> {
        checkpoint::checkpoint(self.store()?, dir.as_ref(), &mut progress)
    }

    /// Makes a durable copy of the store as it is now in a new directory under `shelf`, and returns its
    /// path. Reads and writes go on meanwhile. The backups are named `backup-000001`, `backup-000002` and
    /// so on. Each is an ordinary store, appears whole or not at all, and can be removed by itself.
    ///
    /// A backup shares no file with this store. It hard-links the files that the shelf's last backup has
    /// already, where the disk has links. It copies the others, and verifies them. Of a log that has grown
    /// a little, it copies only the new end. The data blocks of a linked table are not read again, so
    /// [`verify`](Self::verify) a backup now and then.
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?;
    /// # let db = naydb::Db::open(&dir)?;
    /// # let shelf = tempfile::tempdir()?;
    /// db.put("k", "v")?;
    /// let made = db.backup(&shelf)?;
    ///
    /// let backup = naydb::Options::new().read_only(true).open(made)?;
    /// assert!(backup.contains_key("k")?);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] if `shelf` lies within this store or around it, is a store, or has
    /// another store's backups. [`Error::Damaged`] if a file that must be copied is. [`Error::Io`] if the
    /// shelf's disk is full, or another backup is being made there. No failure or crash harms the other
    /// backups, and the next backup removes whatever one leaves.
    pub fn backup(&self, shelf: impl AsRef<Path>) -> Result<PathBuf> {
        self.backup_with_progress(shelf, |_| ())
    }

    /// The same, and tells `progress` how far it has got. The last call has the final figures.
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?;
    /// # let db = naydb::Db::open(&dir)?;
    /// # let shelf = tempfile::tempdir()?;
    /// db.ingest([("k", "v")])?;
    /// db.backup(&shelf)?;
    ///
    /// let mut sizes = naydb::CopyProgress::default();
    /// db.backup_with_progress(&shelf, |so_far| sizes = so_far)?;
    /// assert_eq!((sizes.copied_bytes, sizes.linked_bytes), (0, db.total_disk_bytes()));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn backup_with_progress(
        &self,
        shelf: impl AsRef<Path>,
        mut progress: impl FnMut(CopyProgress),
    ) -> Result<PathBuf> {
        backup::backup(self.store()?, shelf.as_ref(), &mut progress)
    }

    /// Removes all but the newest `keep` of this store's backups on `shelf`, and returns the paths that
    /// they had. One whose manifest is damaged does not count towards `keep`.
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?;
    /// # let db = naydb::Db::open(&dir)?;
    /// # let shelf = tempfile::tempdir()?;
    /// let first = db.backup(&shelf)?;
    /// db.backup(&shelf)?;
    /// assert_eq!(db.prune_backups(&shelf, 1)?, [first]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// Those of [`backup`](Self::backup), and [`Error::InvalidArgument`] if `keep` is 0. It removes the
    /// oldest first, and stops with [`Error::InUse`] at one that is open, unless by a follower.
    pub fn prune_backups(&self, shelf: impl AsRef<Path>, keep: usize) -> Result<Vec<PathBuf>> {
        backup::prune(self.store()?, shelf.as_ref(), keep)
    }
}
