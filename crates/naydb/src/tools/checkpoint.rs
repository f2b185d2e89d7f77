//! A checkpoint: a copy that shares with the live store all files that never change.

use std::path::Path;

use super::copy::{CopyProgress, Method, Original, copy_store};
use crate::base::error::Result;
use crate::engine::flush;
use crate::engine::store::Store;
use crate::fs::Directory;

pub(crate) fn checkpoint(
    store: &Store,
    to: &Path,
    observe: &mut dyn FnMut(CopyProgress),
) -> Result<()> {
    // An active log cannot be linked, but tables can. If the flush fails, the logs are copied instead.
    if flush::spares_copying_logs(store) {
        let _ = flush::flush_all(store);
    }
    copy_store(store, to, &Checkpoint(&store.dir), observe)
}

struct Checkpoint<'a>(&'a Directory);

impl Method for Checkpoint<'_> {
    fn link_from(&self, original: &Original<'_>) -> Option<&Directory> {
        match original {
            Original::Log { may_change, .. } if *may_change => None,
            _ => Some(self.0),
        }
    }

    /// It checks nothing, so that even a damaged store can be copied before it is repaired.
    fn check(&self, _: &Original<'_>, _: &Directory) -> Result<()> {
        Ok(())
    }
}
