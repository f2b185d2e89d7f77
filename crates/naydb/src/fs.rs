//! All file access goes through [`FileSystem`], so that tests can crash and fail it.

mod directory;
mod file;
mod names;
mod os;

use std::any::Any;
use std::ffi::OsString;
use std::io;
use std::ops::Range;
use std::path::Path;

use bytes::Bytes;

pub(crate) use self::directory::Directory;
pub(crate) use self::file::{InFile, OutFile};
pub(crate) use self::names::{FileName, Listing};
pub use self::os::OsFileSystem;
use crate::base::options::ReadMode;

/// A disk. Paths serve only to find directories.
pub trait FileSystem: Send + Sync {
    /// Creates one directory. Fails with `NotFound` if its parent is missing, and with
    /// `AlreadyExists` if the name is taken.
    fn create_dir(&self, path: &Path) -> io::Result<()>;
    /// Opens the directory that `path` names now.
    fn open_dir(&self, path: &Path) -> io::Result<Box<dyn OpenDir>>;
}

/// A directory, wherever it is moved and whatever its path comes to name.
///
/// Nothing is durable until it is synced: a file's bytes by [`WriteFile::sync`], and a name that
/// was created, linked, renamed or removed by [`sync`](Self::sync).
pub trait OpenDir: Any + Send + Sync {
    /// The names in it.
    fn list(&self) -> io::Result<Vec<OsString>>;
    /// Whether it holds `name`.
    fn contains(&self, name: &str) -> io::Result<bool>;
    /// Makes its names durable.
    fn sync(&self) -> io::Result<()>;
    /// Creates a file that must not exist yet.
    fn create(&self, name: &str) -> io::Result<Box<dyn WriteFile>>;
    /// Opens a file for reading. [`ReadMode::Mmap`] is a wish: the file may not be mapped.
    fn open(&self, name: &str, mode: ReadMode) -> io::Result<Box<dyn ReadFile>>;
    /// Writes `bytes`, which the file already holds at `offset`, once more, and syncs it.
    fn rewrite(&self, name: &str, offset: u64, bytes: &[u8]) -> io::Result<()>;
    /// Renames a file, replacing `to` atomically.
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;
    /// Gives a file the same name in `other`.
    fn link_into(&self, other: &dyn OpenDir, name: &str) -> io::Result<()>;
    /// Removes a file's name.
    fn remove(&self, name: &str) -> io::Result<()>;
    /// Locks the directory and the file `name` until the result is dropped, or fails with
    /// `WouldBlock`. An exclusive lock creates the file; a shared one does without it.
    fn lock(&self, name: &str, exclusive: bool) -> io::Result<FileLock>;
    /// How many more bytes its disk can take, if that is known.
    fn free_bytes(&self) -> Option<u64>;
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
    /// Its length when it was opened.
    fn size(&self) -> u64;
    /// Fills `buffer` from `offset`, or fails with `UnexpectedEof`.
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()>;
    /// The whole file, if it is mapped into memory.
    fn mapped(&self) -> Option<Bytes>;
    /// A hint to start fetching `range` from the device. There is no read-ahead without it.
    fn read_ahead(&self, range: Range<u64>);
    /// Brings all of it into the page cache at once, and says whether it has a way to.
    fn populate(&self) -> io::Result<bool> {
        Ok(false)
    }
}
