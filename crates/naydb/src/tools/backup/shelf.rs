//! A shelf: a directory with the numbered backups of one store.
//!
//! A backup is made under a hidden name and then renamed, and it gets that name again before it is
//! removed. So whatever stops either job, each backup that can be seen is whole.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use crate::base::error::{Error, Result};
use crate::engine::store::Store;
use crate::fs::{Directory, FileLock, ShelfName};
use crate::tree::manifest::Manifest;

/// It is locked for as long as it is open.
pub(super) struct Shelf {
    dir: Directory,
    /// The numbers of its backups, oldest first, each with whether its manifest is sound.
    backups: Vec<(u64, bool)>,
    /// The newest backup whose manifest is sound.
    pub last: Option<Shelved>,
    _lock: FileLock,
}

pub(super) struct Shelved {
    pub dir: Directory,
    /// Its tables must not be opened, since they would be looked for in the live store.
    pub manifest: Manifest,
}

/// Removes all but the newest `keep` backups, oldest first, and returns their paths.
pub(crate) fn prune(store: &Store, path: &Path, keep: usize) -> Result<Vec<PathBuf>> {
    if keep == 0 {
        return Err(Error::invalid("a shelf must keep at least one backup"));
    }
    let dir = store.dir.open_other(path).map_err(|error| match error {
        Error::NoStore { path } => Error::io("open", &path, ErrorKind::NotFound.into()),
        error => error,
    })?;
    let mut shelf = Shelf::lock(store, dir)?;
    // Windows cannot rename a directory that is open.
    shelf.last = None;
    // One that is known to be damaged must not take the place of a sound one.
    let mut sound = shelf.backups.iter().rev().filter(|(_, is_sound)| *is_sound);
    let oldest_kept = sound.nth(keep - 1).map_or(0, |&(number, _)| number);
    let old = shelf.backups.iter().filter(|it| it.0 < oldest_kept);
    old.map(|&(number, _)| shelf.remove(number)).collect()
}

impl Shelf {
    pub fn open_or_create(store: &Store, path: &Path) -> Result<Self> {
        if store.dir.encloses(path)? {
            return Err(refusal(path, "it is within the store's own directory"));
        }
        Self::lock(store, store.dir.open_or_create_other(path)?)
    }

    /// It changes nothing but its lock file unless the shelf is this store's.
    fn lock(store: &Store, dir: Directory) -> Result<Self> {
        let Some(store_id) = store.state().manifest.store else {
            return Err(Error::invalid(
                "a store of format 1 has no id by which a shelf could know it: open it for writing \
                 once, or make a checkpoint",
            ));
        };
        if !dir.list()?.files.is_empty() {
            return Err(refusal(dir.path(), "it is the directory of a store"));
        }
        if dir.encloses(store.dir.path())? {
            return Err(refusal(dir.path(), "the store itself lies within it"));
        }
        let mut shelf = Self {
            _lock: dir.lock_shelf()?,
            dir,
            backups: Vec::new(),
            last: None,
        };
        for name in shelf.dir.list()?.shelved {
            let ShelfName::Backup(number) = name else {
                continue;
            };
            let dir = match shelf.open_dir(name) {
                // It is a link to a backup that was moved, perhaps to a disk that is not mounted now.
                Err(Error::NoStore { .. }) => continue,
                dir => dir?,
            };
            let manifest = match Manifest::read(&dir, &store.files.cache) {
                Err(damage @ Error::Damaged { .. }) => {
                    log::warn!("a backup is passed over: {damage}");
                    None
                }
                manifest => Some(manifest?),
            };
            shelf.backups.push((number, manifest.is_some()));
            if let Some(manifest) = manifest {
                if manifest.store != Some(store_id) {
                    let problem = format!("{name} there is a backup of another store");
                    return Err(refusal(shelf.dir.path(), &problem));
                }
                shelf.last = Some(Shelved { dir, manifest });
            }
        }
        shelf.remove_partial()?;
        Ok(shelf)
    }

    /// Lets `make` write a store at the path that it is given, and makes that the newest backup.
    pub fn add(&self, make: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
        let names = self.dir.list()?.shelved;
        let last = names.into_iter().filter_map(ShelfName::number).max();
        let number = last.unwrap_or(0).checked_add(1);
        let number = number.ok_or_else(|| refusal(self.dir.path(), "it has no number left"))?;
        let (partial, whole) = (ShelfName::Partial(number), ShelfName::Backup(number));
        make(&self.dir.path_of(partial))
            .and_then(|()| self.dir.rename(partial, whole))
            // If this fails too, the next backup removes what is left.
            .inspect_err(|_| drop(self.remove_partial()))?;
        self.dir.sync()?;
        Ok(self.dir.path_of(whole))
    }

    fn remove(&self, number: u64) -> Result<PathBuf> {
        let name = ShelfName::Backup(number);
        // This fails if a program has the backup open.
        drop(self.open_dir(name)?.lock(true)?);
        self.dir.rename(name, ShelfName::Partial(number))?;
        self.remove_partial()?;
        Ok(self.dir.path_of(name))
    }

    /// Removes all partial backups. Files in them that are not a store's are left alone.
    fn remove_partial(&self) -> Result<()> {
        // A rename may not be durable yet, even one by an earlier process. A power loss must not give a
        // backup its name back without its files.
        self.dir.sync()?;
        let names = self.dir.list()?.shelved.into_iter();
        for name in names.filter(|it| matches!(it, ShelfName::Partial(_))) {
            // A backup that was moved elsewhere is no longer the shelf's, even if a link still leads to it.
            let removed = if self.dir.is_symbolic_link(name) {
                // Windows counts a link to a directory as a directory.
                self.dir.remove(name).or_else(|_| self.dir.remove_dir(name))
            } else {
                let dir = self.open_dir(name)?;
                for file in dir.list()?.files {
                    dir.remove(file)?;
                }
                drop(dir);
                self.dir.remove_dir(name)
            };
            if let Err(error) = removed {
                log::warn!("{error}");
            }
        }
        Ok(())
    }

    fn open_dir(&self, name: ShelfName) -> Result<Directory> {
        self.dir.open_other(&self.dir.path_of(name))
    }
}

fn refusal(shelf: &Path, problem: &str) -> Error {
    let shelf = shelf.display();
    Error::invalid(format!(
        "{shelf} cannot be this store's shelf of backups: {problem}"
    ))
}
