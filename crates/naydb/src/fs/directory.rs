//! A store's directory: the names of its files, and errors that say which file failed.

use std::ffi::OsStr;
use std::fmt;
use std::io::ErrorKind;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;

use super::{FileLock, FileSystem, ReadFile, WriteFile};
use crate::base::error::{Error, Malformed, Result};
use crate::base::options::ReadMode;

/// What file systems and file managers put in a directory that a person would call empty.
const CLUTTER: [&str; 2] = ["lost+found", ".DS_Store"];

/// What a directory above ours may answer to a sync: we may not read it, or it is on a file
/// system that takes no writes.
const CANNOT_SYNC: [ErrorKind; 4] = [
    ErrorKind::PermissionDenied,
    ErrorKind::ReadOnlyFilesystem,
    ErrorKind::InvalidInput,
    ErrorKind::Unsupported,
];

/// Logs and tables share one sequence of numbers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum FileName {
    Lock,
    Manifest,
    /// The next manifest, until it is renamed into place.
    Draft,
    Log(u64),
    Table(u64),
}

impl FileName {
    fn parse(name: &OsStr) -> Option<Self> {
        let name = name.to_str()?;
        let number = name.split('.').next()?.parse().unwrap_or(0);
        [
            Self::Lock,
            Self::Manifest,
            Self::Draft,
            Self::Log(number),
            Self::Table(number),
        ]
        .into_iter()
        .find(|candidate| candidate.to_string() == name)
    }

    pub fn number(self) -> Option<u64> {
        match self {
            Self::Log(number) | Self::Table(number) => Some(number),
            Self::Lock | Self::Manifest | Self::Draft => None,
        }
    }
}

impl fmt::Display for FileName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Lock => f.write_str("naydb.lock"),
            Self::Manifest => f.write_str("naydb.manifest"),
            Self::Draft => f.write_str("naydb.manifest.tmp"),
            Self::Log(number) => write!(f, "{number:06}.wal"),
            Self::Table(number) => write!(f, "{number:06}.table"),
        }
    }
}

/// What a directory holds.
#[derive(Debug, Default)]
pub(crate) struct Listing {
    /// Sorted.
    pub files: Vec<FileName>,
    pub has_foreign_files: bool,
}

impl Listing {
    pub fn contains(&self, name: FileName) -> bool {
        self.files.binary_search(&name).is_ok()
    }
}

#[derive(Clone)]
pub(crate) struct Directory {
    fs: Arc<dyn FileSystem>,
    path: PathBuf,
}

impl Directory {
    /// The path is made absolute, since files are opened long after, whatever the working
    /// directory is by then.
    pub fn new(fs: Arc<dyn FileSystem>, path: &Path) -> Result<Self> {
        let path = std::path::absolute(path).map_err(|cause| Error::io("resolve", path, cause))?;
        Ok(Self { fs, path })
    }

    /// Another directory on the same file system.
    pub fn elsewhere(&self, path: &Path) -> Result<Self> {
        Self::new(self.fs.clone(), path)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn path_of(&self, name: FileName) -> PathBuf {
        self.path.join(name.to_string())
    }

    /// A missing directory lists as empty.
    pub fn list(&self) -> Result<Listing> {
        let names = match self.fs.list(&self.path) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => Vec::new(),
            names => names.map_err(|cause| Error::io("list", &self.path, cause))?,
        };
        let mut listing = Listing::default();
        for name in names
            .iter()
            .filter(|name| !CLUTTER.iter().any(|clutter| name == clutter))
        {
            match FileName::parse(name) {
                Some(file) => listing.files.push(file),
                None => listing.has_foreign_files = true,
            }
        }
        listing.files.sort_unstable();
        Ok(listing)
    }

    /// Creates the directory and its missing parents, durably.
    pub fn create_all(&self) -> Result<()> {
        self.create_with_parents(&self.path)?;
        // Those that were there already too: a process that was killed may have just made them.
        for parent in self.path.ancestors().skip(1) {
            match self.fs.sync_dir(parent) {
                Err(cause) if !CANNOT_SYNC.contains(&cause.kind()) => {
                    return Err(Error::io("sync", parent, cause));
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn create_with_parents(&self, path: &Path) -> Result<()> {
        let Some(parent) = path.parent() else {
            return Ok(());
        };
        let created = match self.fs.create_dir(path) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => {
                self.create_with_parents(parent)?;
                self.fs.create_dir(path)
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

    /// Creates the directory for a copy of a store, unless something is in it.
    pub fn create_empty(&self) -> Result<()> {
        let listing = self.list()?;
        if listing.has_foreign_files || !listing.files.is_empty() {
            return Err(Error::Occupied {
                path: self.path.clone(),
            });
        }
        self.create_all()
    }

    pub fn sync(&self) -> Result<()> {
        self.fs
            .sync_dir(&self.path)
            .map_err(|cause| Error::io("sync", &self.path, cause))
    }

    pub fn lock(&self, exclusive: bool) -> Result<FileLock> {
        let path = self.path_of(FileName::Lock);
        self.fs
            .lock(&path, exclusive)
            .or_else(|cause| match cause.kind() {
                ErrorKind::WouldBlock => Err(Error::InUse {
                    path: self.path.clone(),
                }),
                // A writer would have made the file, and a reader may not.
                ErrorKind::NotFound if !exclusive => Ok(Box::new(()) as FileLock),
                _ => Err(Error::io("lock", &path, cause)),
            })
    }

    pub fn create(&self, name: FileName) -> Result<OutFile> {
        let path = self.path_of(name);
        let file = self
            .fs
            .create(&path)
            .map_err(|cause| Error::io("create", &path, cause))?;
        Ok(OutFile { file, path })
    }

    pub fn append_to(&self, name: FileName) -> Result<OutFile> {
        let path = self.path_of(name);
        let file = self
            .fs
            .append_to(&path)
            .map_err(|cause| Error::io("open", &path, cause))?;
        Ok(OutFile { file, path })
    }

    pub fn open(&self, name: FileName, mode: ReadMode) -> Result<InFile> {
        let path = self.path_of(name);
        let file = self
            .fs
            .open(&path, mode)
            .map_err(|cause| match cause.kind() {
                ErrorKind::NotFound => self.missing(name),
                _ => Error::io("open", &path, cause),
            })?;
        Ok(InFile { file, path })
    }

    pub fn read(&self, name: FileName) -> Result<Vec<u8>> {
        let file = self.open(name, ReadMode::Pread)?;
        file.read(0..file.size())
    }

    pub fn missing(&self, name: FileName) -> Error {
        Malformed("the file is missing").at(&self.path_of(name), 0)
    }

    pub fn rename(&self, from: FileName, to: FileName) -> Result<()> {
        let from = self.path_of(from);
        self.fs
            .rename(&from, &self.path_of(to))
            .map_err(|cause| Error::io("rename", &from, cause))
    }

    pub fn link_into(&self, other: &Directory, name: FileName) -> Result<()> {
        let to = other.path_of(name);
        self.fs
            .hard_link(&self.path_of(name), &to)
            .map_err(|cause| Error::io("link", &to, cause))
    }

    pub fn remove(&self, name: FileName) -> Result<()> {
        let path = self.path_of(name);
        self.fs
            .remove(&path)
            .map_err(|cause| Error::io("remove", &path, cause))
    }

    /// Removes a file that nothing refers to. If that fails, the next open tries again.
    pub fn discard(&self, name: FileName) {
        if let Err(error) = self.remove(name) {
            log::warn!("{error}");
        }
    }
}

pub(crate) struct OutFile {
    file: Box<dyn WriteFile>,
    path: PathBuf,
}

impl OutFile {
    pub fn append(&self, bytes: &[u8]) -> Result<()> {
        self.file
            .append(bytes)
            .map_err(|cause| Error::io("write", &self.path, cause))
    }

    pub fn sync(&self) -> Result<()> {
        self.file
            .sync()
            .map_err(|cause| Error::io("sync", &self.path, cause))
    }
}

pub(crate) struct InFile {
    file: Box<dyn ReadFile>,
    path: PathBuf,
}

impl InFile {
    pub fn size(&self) -> u64 {
        self.file.size()
    }

    pub fn mapped(&self) -> Option<Bytes> {
        self.file.mapped()
    }

    pub fn read_ahead(&self, range: Range<u64>) {
        self.file.read_ahead(range);
    }

    pub fn read(&self, range: Range<u64>) -> Result<Vec<u8>> {
        let mut buffer = self.buffer_for(range.clone())?;
        self.read_into(&mut buffer, range.start)?;
        Ok(buffer)
    }

    /// Zeroes, or an error if there is no memory for so many.
    pub fn buffer_for(&self, range: Range<u64>) -> Result<Vec<u8>> {
        let out_of_memory = || Error::io("read", &self.path, ErrorKind::OutOfMemory.into());
        let len = usize::try_from(range.end - range.start).map_err(|_| out_of_memory())?;
        let mut buffer = Vec::new();
        buffer.try_reserve_exact(len).map_err(|_| out_of_memory())?;
        buffer.resize(len, 0);
        Ok(buffer)
    }

    pub fn read_into(&self, buffer: &mut [u8], offset: u64) -> Result<()> {
        self.file
            .read_at(buffer, offset)
            .map_err(|cause| match cause.kind() {
                ErrorKind::UnexpectedEof => {
                    Malformed("the file was cut short").at(&self.path, offset)
                }
                _ => Error::io("read", &self.path, cause),
            })
    }
}
