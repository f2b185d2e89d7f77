//! The directory that a checkpoint or a repair writes.

use std::path::Path;

use crate::base::error::{Error, Result};
use crate::fs::{Directory, FileLock, FileName};

/// Locks an empty directory for a copy of `from`. The copy is no more readable than `from`. While
/// the lock is held, only the caller creates a store's files there, so it may remove them all.
pub(super) fn claim(from: &Directory, path: &Path) -> Result<(Directory, FileLock)> {
    let to = from.create_destination(path)?;
    let lock = to.lock(true)?;
    // Another process may have made a whole store there since the directory was found empty.
    let listing = to.list().inspect_err(|_| to.discard(FileName::Lock))?;
    if listing.files.iter().any(|&name| name != FileName::Lock) {
        let path = to.path().to_owned();
        return Err(Error::Occupied { path });
    }
    Ok((to, lock))
}
