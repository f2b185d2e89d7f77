//! A store's open directory, with errors that say which file failed.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{FileLock, FileName, FileSystem, InFile, Listing, OpenDir, OutFile};
use crate::base::error::{Error, Malformed, Result};
use crate::base::options::ReadMode;

/// What a directory above ours may answer to a sync: we may not read it, or it is on a file
/// system that takes no writes.
const CANNOT_SYNC: [ErrorKind; 4] = [
    ErrorKind::PermissionDenied,
    ErrorKind::ReadOnlyFilesystem,
    ErrorKind::InvalidInput,
    ErrorKind::Unsupported,
];

#[derive(Clone)]
pub(crate) struct Directory {
    fs: Arc<dyn FileSystem>,
    dir: Arc<dyn OpenDir>,
    /// Where it was when it was opened. Only messages use this.
    path: PathBuf,
}

impl Directory {
    /// Fails with [`Error::NoStore`] if it is missing.
    pub fn open(fs: &Arc<dyn FileSystem>, path: &Path) -> Result<Self> {
        let path = absolute(path)?;
        match fs.open_dir(&path) {
            Ok(dir) => Ok(Self {
                fs: fs.clone(),
                dir: dir.into(),
                path,
            }),
            Err(cause) if cause.kind() == ErrorKind::NotFound => Err(Error::NoStore { path }),
            Err(cause) => Err(Error::io("open", &path, cause)),
        }
    }

    /// Creates it and its parents if it is missing. They are not durable before
    /// [`sync_parents`](Self::sync_parents).
    pub fn open_or_create(fs: &Arc<dyn FileSystem>, path: &Path) -> Result<Self> {
        match Self::open(fs, path) {
            Err(Error::NoStore { path }) => {
                create_with_parents(&**fs, &path)?;
                Self::open(fs, &path)
            }
            opened => opened,
        }
    }

    /// A durable, empty directory for a copy of this store.
    pub fn create_destination(&self, path: &Path) -> Result<Self> {
        let new = Self::open_or_create(&self.fs, path)?;
        let listing = new.list()?;
        if listing.has_foreign_files || !listing.files.is_empty() {
            return Err(Error::Occupied { path: new.path });
        }
        new.sync_parents()?;
        Ok(new)
    }

    /// Syncs even those that we did not create: a process that was killed may have just made them.
    pub fn sync_parents(&self) -> Result<()> {
        for parent in self.path.ancestors().skip(1) {
            if let Err(cause) = self.fs.open_dir(parent).and_then(|parent| parent.sync())
                && !CANNOT_SYNC.contains(&cause.kind())
            {
                return Err(Error::io("sync", parent, cause));
            }
        }
        Ok(())
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether `path` is written as this directory's or one under it.
    pub fn encloses(&self, path: &Path) -> Result<bool> {
        let path = absolute(path)?;
        let rest = path.strip_prefix(&self.path);
        Ok(rest.is_ok_and(|rest| rest.iter().all(|part| part != "..")))
    }

    pub fn path_of(&self, name: FileName) -> PathBuf {
        self.path.join(name.to_string())
    }

    pub fn list(&self) -> Result<Listing> {
        match self.dir.list() {
            Ok(names) => Ok(Listing::new(&names)),
            Err(cause) => Err(Error::io("list", &self.path, cause)),
        }
    }

    pub fn contains(&self, name: FileName) -> Result<bool> {
        self.with(name, "find", |name| self.dir.contains(name))
    }

    pub fn free_bytes(&self) -> Option<u64> {
        self.dir.free_bytes()
    }

    pub fn sync(&self) -> Result<()> {
        let synced = self.dir.sync();
        synced.map_err(|cause| Error::io("sync", &self.path, cause))
    }

    pub fn lock(&self, exclusive: bool) -> Result<FileLock> {
        match self.with(FileName::Lock, "lock", |name| {
            self.dir.lock(name, exclusive)
        }) {
            Err(error) if error.io_kind() == ErrorKind::WouldBlock => Err(Error::InUse {
                path: self.path.clone(),
            }),
            locked => locked,
        }
    }

    pub fn create(&self, name: FileName) -> Result<OutFile> {
        let file = self.with(name, "create", |name| self.dir.create(name))?;
        Ok(OutFile::new(file, self.path_of(name)))
    }

    /// A file that is missing counts as damage.
    pub fn open_file(&self, name: FileName, mode: ReadMode) -> Result<InFile> {
        match self.with(name, "open", |name| self.dir.open(name, mode)) {
            Ok(file) => Ok(InFile::new(file, self.path_of(name))),
            Err(error) if error.io_kind() == ErrorKind::NotFound => Err(self.missing(name)),
            Err(error) => Err(error),
        }
    }

    pub fn read(&self, name: FileName) -> Result<Vec<u8>> {
        let file = self.open_file(name, ReadMode::Pread)?;
        file.read(0..file.size())
    }

    pub fn missing(&self, name: FileName) -> Error {
        Malformed("the file is missing").at(&self.path_of(name), 0)
    }

    pub fn rewrite(&self, name: FileName, offset: u64, bytes: &[u8]) -> Result<()> {
        self.with(name, "sync", |name| self.dir.rewrite(name, offset, bytes))
    }

    pub fn rename(&self, from: FileName, to: FileName) -> Result<()> {
        self.with(from, "rename", |from| {
            self.dir.rename(from, &to.to_string())
        })
    }

    pub fn link_into(&self, other: &Self, name: FileName) -> Result<()> {
        other.with(name, "link", |name| self.dir.link_into(&*other.dir, name))
    }

    pub fn remove(&self, name: FileName) -> Result<()> {
        self.with(name, "remove", |name| self.dir.remove(name))
    }

    /// Removes a file that nothing refers to. If that fails, the next open tries again.
    pub fn discard(&self, name: FileName) {
        if let Err(error) = self.remove(name)
            && error.io_kind() != ErrorKind::NotFound
        {
            log::warn!("{error}");
        }
    }

    fn with<T>(
        &self,
        name: FileName,
        action: &'static str,
        call: impl FnOnce(&str) -> io::Result<T>,
    ) -> Result<T> {
        call(&name.to_string()).map_err(|cause| Error::io(action, &self.path_of(name), cause))
    }
}

fn absolute(path: &Path) -> Result<PathBuf> {
    std::path::absolute(path).map_err(|cause| Error::io("resolve", path, cause))
}

fn create_with_parents(fs: &dyn FileSystem, path: &Path) -> Result<()> {
    let Some(parent) = path.parent() else {
        return Ok(());
    };
    let created = match fs.create_dir(path) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => {
            create_with_parents(fs, parent)?;
            fs.create_dir(path)
        }
        created => created,
    };
    match created {
        Err(cause) if cause.kind() != ErrorKind::AlreadyExists => {
            Err(Error::io("create", path, cause))
        }
        _ => Ok(()),
    }
}
