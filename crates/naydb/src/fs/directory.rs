//! The open directory of a store or a shelf, with errors that say which file failed.

use std::fmt::Display;
use std::io::{self, ErrorKind};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::{
    FileLock, FileName, FileSystem, InFile, Listing, NotAFile, OpenDir, OutFile, ShelfName,
};
use crate::base::error::{Error, Malformed, Result};
use crate::base::limits::MAX_MANIFEST_BYTES;
use crate::base::options::ReadMode;

/// How a file system that cannot sync directories says so. VirtualBox's shared folders and some FUSE
/// mounts are among them.
const SYNC_NOT_OFFERED: [ErrorKind; 2] = [ErrorKind::InvalidInput, ErrorKind::Unsupported];
/// How the sync of a parent directory fails if we may not read it, or its file system is read-only.
const SYNC_NOT_ALLOWED: [ErrorKind; 2] =
    [ErrorKind::PermissionDenied, ErrorKind::ReadOnlyFilesystem];

const MANIFEST_TOO_LONG: Malformed = Malformed("it is longer than 1 GiB, the limit for a manifest");

#[derive(Clone)]
pub(crate) struct Directory {
    fs: Arc<dyn FileSystem>,
    dir: Arc<dyn OpenDir>,
    /// Where the directory was when it was opened. Its files are found through `dir`, not this path.
    path: PathBuf,
    has_warned_of_sync: Arc<AtomicBool>,
}

impl Directory {
    /// Fails with [`Error::NoStore`] if the directory is missing.
    pub fn open(fs: &Arc<dyn FileSystem>, path: &Path) -> Result<Self> {
        let path = absolute(path)?;
        match fs.open_dir(&path) {
            Ok(dir) => Ok(Self {
                fs: fs.clone(),
                dir: dir.into(),
                path,
                has_warned_of_sync: Arc::default(),
            }),
            Err(cause) if cause.kind() == ErrorKind::NotFound => Err(Error::NoStore { path }),
            Err(cause) => Err(Error::io("open", &path, cause)),
        }
    }

    /// Creates the directory and its parents if they are missing. They are not durable before
    /// [`sync_parents`](Self::sync_parents).
    pub fn open_or_create(fs: &Arc<dyn FileSystem>, path: &Path) -> Result<Self> {
        Self::open_or_create_like(fs, path, None)
    }

    fn open_or_create_like(
        fs: &Arc<dyn FileSystem>,
        path: &Path,
        source: Option<&dyn OpenDir>,
    ) -> Result<Self> {
        match Self::open(fs, path) {
            Err(Error::NoStore { path }) => {
                create_with_parents(&**fs, &path, source)?;
                Self::open(fs, &path)
            }
            opened => opened,
        }
    }

    /// Another directory on the same [`FileSystem`].
    pub fn open_other(&self, path: &Path) -> Result<Self> {
        Self::open(&self.fs, path)
    }

    /// The same, but if it is missing, it is created no more readable than this one.
    pub fn open_or_create_other(&self, path: &Path) -> Result<Self> {
        Self::open_or_create_like(&self.fs, path, Some(&*self.dir))
    }

    /// A durable, empty directory for a copy of this store. It and the files that are created
    /// through the result are no more readable than this store.
    pub fn create_destination(&self, path: &Path) -> Result<Self> {
        let new = self.open_or_create_other(path)?;
        let listing = new.list()?;
        if listing.has_foreign_files || !listing.files.is_empty() {
            return Err(Error::Occupied { path: new.path });
        }
        let restricted = new.dir.restrict_like(&*self.dir);
        restricted.map_err(|cause| self.error("restrict access to", &new.path, cause))?;
        new.sync_parents()?;
        Ok(new)
    }

    /// Syncs every directory above this one. Even a parent that this process did not create may not
    /// be durable, since a process that was killed may have just created it.
    pub fn sync_parents(&self) -> Result<()> {
        for parent in self.path.ancestors().skip(1) {
            if let Err(cause) = self.fs.open_dir(parent).and_then(|parent| parent.sync())
                && !SYNC_NOT_OFFERED.contains(&cause.kind())
                && !SYNC_NOT_ALLOWED.contains(&cause.kind())
            {
                return Err(self.error("sync", parent, cause));
            }
        }
        Ok(())
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether `path`, which need not exist, is this directory or lies under it.
    pub fn encloses(&self, path: &Path) -> Result<bool> {
        let path = self.resolve(&absolute(path)?);
        Ok(path.starts_with(self.resolve(&self.path)))
    }

    /// Whether `name`, which this directory lists, leads elsewhere or nowhere.
    pub fn is_symbolic_link(&self, name: ShelfName) -> bool {
        let target = self.fs.resolve(&self.path_of(name));
        let dir = self.fs.resolve(&self.path);
        dir.is_some_and(|dir| target != Some(dir.join(name.to_string())))
    }

    /// Where `path` leads, or would lead if its missing directories were created.
    fn resolve(&self, path: &Path) -> PathBuf {
        let mut resolved = PathBuf::new();
        for part in path.components() {
            match part {
                Component::ParentDir => drop(resolved.pop()),
                part => resolved.push(part),
            }
            resolved = self.fs.resolve(&resolved).unwrap_or(resolved);
        }
        resolved
    }

    pub fn path_of(&self, name: impl Display) -> PathBuf {
        self.path.join(name.to_string())
    }

    pub fn list(&self) -> Result<Listing> {
        match self.dir.list() {
            Ok(names) => Ok(Listing::new(&names)),
            Err(cause) => Err(self.error("list", &self.path, cause)),
        }
    }

    pub fn contains(&self, name: FileName) -> Result<bool> {
        self.with(name, "find", |name| self.dir.contains(name))
    }

    pub fn free_bytes(&self) -> Option<u64> {
        self.dir.free_bytes()
    }

    pub fn sync(&self) -> Result<()> {
        match self.dir.sync() {
            Err(cause) if SYNC_NOT_OFFERED.contains(&cause.kind()) => {
                if !self.has_warned_of_sync.swap(true, Relaxed) {
                    log::warn!(
                        "the file system of {} cannot sync a directory ({cause}): writes survive a \
                         killed process, but a power loss may lose synced writes or damage the store",
                        self.path.display()
                    );
                }
                Ok(())
            }
            synced => synced.map_err(|cause| self.error("sync", &self.path, cause)),
        }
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

    pub fn lock_shelf(&self) -> Result<FileLock> {
        match self.with(ShelfName::Lock, "lock", |name| self.dir.lock(name, true)) {
            Err(error) if error.io_kind() == ErrorKind::WouldBlock => {
                let problem = "the shelf is in use: a backup is being made or removed there";
                let cause = io::Error::new(ErrorKind::ResourceBusy, problem);
                Err(Error::io("lock", &self.path, cause))
            }
            locked => locked,
        }
    }

    pub fn create(&self, name: FileName) -> Result<OutFile> {
        let file = self.with(name, "create", |name| self.dir.create(name))?;
        Ok(OutFile::new(file, self.path_of(name)))
    }

    /// It counts as damage if the file is missing, is not a regular file, or is a manifest of more
    /// than [`MAX_MANIFEST_BYTES`].
    pub fn open_file(&self, name: FileName, mode: ReadMode) -> Result<InFile> {
        let path = self.path_of(name);
        match self.dir.open(&name.to_string(), mode) {
            Ok(file) if name == FileName::Manifest && file.size() > MAX_MANIFEST_BYTES => {
                Err(MANIFEST_TOO_LONG.at(&path, MAX_MANIFEST_BYTES))
            }
            Ok(file) => Ok(InFile::new(file, path)),
            Err(cause) if cause.kind() == ErrorKind::NotFound => Err(self.missing(name)),
            Err(cause) => Err(match cause.downcast() {
                Ok(NotAFile(problem)) => Malformed(problem).at(&path, 0),
                Err(cause) => self.error("open", &path, cause),
            }),
        }
    }

    pub fn read(&self, name: FileName) -> Result<Vec<u8>> {
        let file = self.open_file(name, ReadMode::Pread)?;
        file.read(0..file.size())
    }

    /// The error for a file that should be in the directory and is not.
    pub fn missing(&self, name: FileName) -> Error {
        if self.dir.is_removed() {
            return self.gone();
        }
        Malformed("the file is missing").at(&self.path_of(name), 0)
    }

    pub fn rewrite(&self, name: FileName, offset: u64, bytes: &[u8]) -> Result<()> {
        self.with(name, "sync", |name| self.dir.rewrite(name, offset, bytes))
    }

    pub fn rename<N: Display>(&self, from: N, to: N) -> Result<()> {
        self.with(from, "rename", |from| {
            self.dir.rename(from, &to.to_string())
        })
    }

    pub fn link_into(&self, other: &Self, name: FileName) -> Result<()> {
        other.with(name, "link", |name| self.dir.link_into(&*other.dir, name))
    }

    pub fn shares_with(&self, other: &Self, name: FileName) -> bool {
        self.dir.shares_with(&*other.dir, &name.to_string())
    }

    pub fn remove_dir(&self, name: ShelfName) -> Result<()> {
        self.with(name, "remove", |name| self.dir.remove_dir(name))
    }

    pub fn remove(&self, name: impl Display) -> Result<()> {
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
        name: impl Display,
        action: &'static str,
        call: impl FnOnce(&str) -> io::Result<T>,
    ) -> Result<T> {
        let name = name.to_string();
        call(&name).map_err(|cause| self.error(action, &self.path_of(name), cause))
    }

    /// If the directory has been removed, that is reported in place of `cause`.
    fn error(&self, action: &'static str, path: &Path, cause: io::Error) -> Error {
        if self.dir.is_removed() {
            return self.gone();
        }
        Error::io(action, path, cause)
    }

    fn gone(&self) -> Error {
        let problem = "the directory is gone: it was removed while the store was open";
        let cause = io::Error::new(ErrorKind::NotFound, problem);
        Error::io("use", &self.path, cause)
    }
}

fn absolute(path: &Path) -> Result<PathBuf> {
    std::path::absolute(path).map_err(|cause| Error::io("resolve", path, cause))
}

/// The directory at `path` is made like `source`, if there is one. Its parents get the usual mode.
fn create_with_parents(
    fs: &dyn FileSystem,
    path: &Path,
    source: Option<&dyn OpenDir>,
) -> Result<()> {
    let Some(parent) = path.parent() else {
        return Ok(());
    };
    let create = || match source {
        Some(source) => fs.create_dir_like(path, source),
        None => fs.create_dir(path),
    };
    let created = match create() {
        Err(cause) if cause.kind() == ErrorKind::NotFound => {
            create_with_parents(fs, parent, None)?;
            create()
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
