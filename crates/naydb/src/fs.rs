//! All file access goes through [`FileSystem`], so that tests can crash and fail it.

mod directory;
mod os;

use std::ffi::OsString;
use std::io;
use std::ops::Range;
use std::path::Path;

use bytes::Bytes;

pub(crate) use self::directory::{Directory, FileName, InFile, Listing, OutFile};
pub use self::os::OsFileSystem;
use crate::base::options::ReadMode;

/// The operations that the store needs of a disk.
///
/// Nothing is durable until it is synced: a file's bytes by [`WriteFile::sync`], and a name that
/// was created, linked, renamed or removed by [`sync_dir`](Self::sync_dir) on its directory.
pub trait FileSystem: Send + Sync {
    /// Creates one directory. Fails with `NotFound` if its parent is missing, and with
    /// `AlreadyExists` if the name is taken.
    fn create_dir(&self, path: &Path) -> io::Result<()>;
    /// The names in a directory.
    fn list(&self, dir: &Path) -> io::Result<Vec<OsString>>;
    /// Makes the names in a directory durable.
    fn sync_dir(&self, dir: &Path) -> io::Result<()>;
    /// Creates a file that must not exist yet.
    fn create(&self, path: &Path) -> io::Result<Box<dyn WriteFile>>;
    /// Opens an existing file to add to its end.
    fn append_to(&self, path: &Path) -> io::Result<Box<dyn WriteFile>>;
    /// Opens a file for reading. [`ReadMode::Mmap`] is a wish: the file may not be mapped.
    fn open(&self, path: &Path, mode: ReadMode) -> io::Result<Box<dyn ReadFile>>;
    /// Renames a file, replacing `to` atomically.
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    /// Gives a file a second name.
    fn hard_link(&self, from: &Path, to: &Path) -> io::Result<()>;
    /// Removes a file's name.
    fn remove(&self, path: &Path) -> io::Result<()>;
    /// Locks a file until the result is dropped, or fails with `WouldBlock`. An exclusive lock
    /// creates the file if it is missing; a shared lock does not.
    fn lock(&self, path: &Path, exclusive: bool) -> io::Result<FileLock>;
}

/// Holds a lock until it is dropped.
pub type FileLock = Box<dyn Send + Sync>;

/// A file that only grows. One thread may sync while another appends.
pub trait WriteFile: Send + Sync {
    /// Adds all of `bytes`. After an error, any part of them may have been added.
    fn append(&self, bytes: &[u8]) -> io::Result<()>;
    /// Makes everything appended before the call durable.
    fn sync(&self) -> io::Result<()>;
}

/// A file open for reading.
pub trait ReadFile: Send + Sync {
    /// Its length when it was opened.
    fn size(&self) -> u64;
    /// Fills `buffer` from `offset`, or fails with `UnexpectedEof`.
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()>;
    /// The whole file, if it is mapped into memory.
    fn mapped(&self) -> Option<Bytes>;
    /// A hint to start fetching `range` from the device. There is no read-ahead without it.
    fn read_ahead(&self, range: Range<u64>);
}
