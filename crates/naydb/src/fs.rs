//! All file access goes through [`FileSystem`], so that tests can crash and fail it.

mod directory;
mod file;
mod names;
mod os;

use std::any::Any;
use std::ffi::OsString;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};

use bytes::Bytes;

pub(crate) use self::directory::Directory;
pub(crate) use self::file::{InFile, OutFile};
pub(crate) use self::names::{FileName, Listing, ShelfName};
pub use self::os::OsFileSystem;
use crate::base::options::ReadMode;

/// A disk. Paths serve only to find directories.
pub trait FileSystem: Send + Sync {
    /// Creates one directory. Fails with `NotFound` if its parent is missing, and with
    /// `AlreadyExists` if the name is taken.
    fn create_dir(&self, path: &Path) -> io::Result<()>;
    /// Like [`create_dir`](Self::create_dir), but the new directory's mode allows no more than that
    /// of `source`.
    fn create_dir_like(&self, path: &Path, _source: &dyn OpenDir) -> io::Result<()> {
        self.create_dir(path)
    }
    /// Opens the directory that `path` names now.
    fn open_dir(&self, path: &Path) -> io::Result<Box<dyn OpenDir>>;
    /// `path` with its symbolic links resolved, if it exists and the disk has such links.
    fn resolve(&self, _path: &Path) -> Option<PathBuf> {
        None
    }
}

/// A directory, wherever it is moved and whatever its path comes to name.
///
/// Nothing is durable until it is synced: a file's bytes by [`WriteFile::sync`], and a name that
/// was created, linked, renamed or removed by [`sync`](Self::sync).
pub trait OpenDir: Any + Send + Sync {
    /// The names in the directory.
    fn list(&self) -> io::Result<Vec<OsString>>;
    /// Whether the directory holds `name`.
    fn contains(&self, name: &str) -> io::Result<bool>;
    /// Makes the directory's names durable.
    fn sync(&self) -> io::Result<()>;
    /// Creates a file that must not exist yet.
    fn create(&self, name: &str) -> io::Result<Box<dyn WriteFile>>;
    /// Opens a file for reading. [`ReadMode::Mmap`] is only a request, so the file may not be mapped.
    fn open(&self, name: &str, mode: ReadMode) -> io::Result<Box<dyn ReadFile>>;
    /// Writes `bytes`, which the file already holds at `offset`, once more, and syncs it.
    fn rewrite(&self, name: &str, offset: u64, bytes: &[u8]) -> io::Result<()>;
    /// Renames a file, replacing `to` atomically, or a directory that is not open.
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;
    /// Gives a file the same name in `other`.
    fn link_into(&self, other: &dyn OpenDir, name: &str) -> io::Result<()>;
    /// Removes a file's name.
    fn remove(&self, name: &str) -> io::Result<()>;
    /// Removes an empty directory that is not open.
    fn remove_dir(&self, name: &str) -> io::Result<()>;
    /// Whether `name` is known to be one and the same file here and in `other`.
    fn shares_with(&self, _other: &dyn OpenDir, _name: &str) -> bool {
        false
    }
    /// Locks the directory and the file `name` until the result is dropped, or fails with
    /// `WouldBlock`. An exclusive lock creates the file; a shared one does without it.
    fn lock(&self, name: &str, exclusive: bool) -> io::Result<FileLock>;
    /// How many more bytes the directory's disk can take, if that is known.
    fn free_bytes(&self) -> Option<u64>;
    /// Whether the directory itself has been removed since it was opened.
    fn is_removed(&self) -> bool {
        false
    }
    /// Makes this directory, and the files that are created through this handle from now on, no more
    /// readable than `source` and its files.
    fn restrict_like(&self, _source: &dyn OpenDir) -> io::Result<()> {
        Ok(())
    }
}

/// The cause of an [`io::Error`] for a name that is not a regular file's. It says what is there.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct NotAFile(&'static str);

impl NotAFile {
    const DIRECTORY: Self = Self("it is a directory, not a regular file");
    const DANGLING_LINK: Self = Self("it is a symbolic link to a file that does not exist");
}

impl From<NotAFile> for io::Error {
    fn from(cause: NotAFile) -> Self {
        Self::new(io::ErrorKind::InvalidData, cause)
    }
}

/// Holds a lock until it is dropped.
pub type FileLock = Box<dyn Send + Sync>;

/// A file being written. One thread may sync while another appends.
pub trait WriteFile: Send + Sync {
    /// Adds all of `bytes`. After an error, any part of them may have been added.
    fn append(&self, bytes: &[u8]) -> io::Result<()>;
    /// Writes over bytes that were appended before. No append runs beside this call.
    fn overwrite(&self, offset: u64, bytes: &[u8]) -> io::Result<()>;
    /// Cuts off what a failed append or an allocation has left after `len`.
    fn truncate(&self, len: u64) -> io::Result<()>;
    /// Makes everything appended before the call durable.
    fn sync(&self) -> io::Result<()>;
    /// A wish that appending the next `bytes` leave the file's length as it is. The file may then
    /// end with that many zeroes, until it is truncated.
    fn allocate_ahead(&self, _bytes: u64) {}
    /// The same, and that they be appended with no system call, until a sync.
    fn map_ahead(&self, _bytes: u64) {}
}

/// A file open for reading. It stays readable when its name is removed.
pub trait ReadFile: Send + Sync {
    /// The file's length when it was opened.
    fn size(&self) -> u64;
    /// Fills `buffer` from `offset`, or fails with `UnexpectedEof`.
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()>;
    /// The whole file, if it is mapped into memory.
    fn mapped(&self) -> Option<Bytes>;
    /// A hint to start fetching `range` from the device. There is no read-ahead without it.
    fn read_ahead(&self, range: Range<u64>);
    /// Brings the whole file into the page cache. Gives `false` if the system has no call for that.
    fn populate(&self) -> io::Result<bool> {
        Ok(false)
    }
}
