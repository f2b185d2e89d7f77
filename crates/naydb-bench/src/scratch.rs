//! A new directory for a run's stores: the only place where a benchmark writes or deletes.

use std::fs;
use std::path::{Path, PathBuf};

use indicatif::HumanBytes;
use tempfile::TempDir;

use crate::error::{Error, Result};
use crate::system;

/// Fields drop in order: the directory goes before its parents.
pub(crate) struct Scratch {
    dir: TempDir,
    _parents: NewParents,
}

/// The directories made on the way to the scratch directory, deepest first.
struct NewParents(Vec<PathBuf>);

impl Drop for NewParents {
    fn drop(&mut self) {
        for parent in &self.0 {
            // Fails, as it should, if someone else has put a file there meanwhile.
            let _ = fs::remove_dir(parent);
        }
    }
}

impl Scratch {
    pub(crate) fn new(parent: &Path, needed_bytes: u64) -> Result<Self> {
        let missing = parent.ancestors().take_while(|dir| !dir.exists());
        let parents = NewParents(missing.map(Path::to_owned).collect());
        let dir = fs::create_dir_all(parent)
            .and_then(|()| {
                tempfile::Builder::new()
                    .prefix("naydb-bench-")
                    .tempdir_in(parent)
            })
            .map_err(Error::io("make a scratch directory in", parent))?;
        let scratch = Self {
            dir,
            _parents: parents,
        };
        match system::free_bytes(scratch.path()) {
            Some(free) if free < needed_bytes => Err(Error::Settings(format!(
                "the stores need about {} and {} has {} free; use fewer keys or another --dir",
                HumanBytes(needed_bytes),
                parent.display(),
                HumanBytes(free),
            ))),
            _ => Ok(scratch),
        }
    }

    pub(crate) fn path(&self) -> &Path {
        self.dir.path()
    }
}
