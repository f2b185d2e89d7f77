//! The real file system: the only user of `std::fs`.

#[cfg(target_os = "linux")]
mod append;
#[cfg_attr(unix, path = "os/unix.rs")]
#[cfg_attr(windows, path = "os/windows.rs")]
mod directory;
mod lock;
mod map_budget;
#[cfg(unix)]
mod modes;
mod read;
#[cfg(windows)]
mod win32;

use std::any::Any;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use self::directory::Handle;
use self::lock::Lock;
use super::{FileLock, FileSystem, OpenDir, ReadFile, WriteFile};
use crate::base::options::ReadMode;

/// The operating system's files.
#[derive(Debug, Clone, Copy, Default)]
pub struct OsFileSystem;

impl FileSystem for OsFileSystem {
    fn create_dir(&self, path: &Path) -> io::Result<()> {
        fs::create_dir(path)
    }

    #[cfg(unix)]
    fn create_dir_like(&self, path: &Path, source: &dyn OpenDir) -> io::Result<()> {
        Handle::of(source)?.create_alike(path)
    }

    fn open_dir(&self, path: &Path) -> io::Result<Box<dyn OpenDir>> {
        Ok(Box::new(Handle::new(path)?))
    }

    fn resolve(&self, path: &Path) -> Option<PathBuf> {
        fs::canonicalize(path).ok()
    }
}

/// How a file is opened.
#[derive(Clone, Copy)]
enum Access {
    Read,
    Write,
    CreateNew,
    WriteOrCreate,
}

impl Access {
    /// Whether the name must first be shown to be a regular file's. `CreateNew` fails on any name
    /// that exists, and `Write` is only for a file that has already been read.
    fn needs_kind_check(self) -> bool {
        matches!(self, Self::Read | Self::WriteOrCreate)
    }
}

impl Handle {
    /// Fails if `dir` is not one of the operating system's directories.
    fn of(dir: &dyn OpenDir) -> io::Result<&Self> {
        let handle = (dir as &dyn Any).downcast_ref();
        Ok(handle.ok_or(ErrorKind::CrossesDevices)?)
    }
}

impl OpenDir for Handle {
    fn list(&self) -> io::Result<Vec<OsString>> {
        self.names()
    }

    fn contains(&self, name: &str) -> io::Result<bool> {
        Ok(if_found(self.find(name))?.is_some())
    }

    fn sync(&self) -> io::Result<()> {
        self.sync_names()
    }

    fn create(&self, name: &str) -> io::Result<Box<dyn WriteFile>> {
        let file = self.file(name, Access::CreateNew)?;
        #[cfg(target_os = "linux")]
        let file = append::AppendFile::from(file);
        Ok(Box::new(file))
    }

    fn open(&self, name: &str, mode: ReadMode) -> io::Result<Box<dyn ReadFile>> {
        read::reader_of(self.file(name, Access::Read)?, mode)
    }

    fn rewrite(&self, name: &str, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let mut file = self.file(name, Access::Write)?;
        file.seek(SeekFrom::Start(offset))?;
        file.write_all(bytes)?;
        directory::sync_file(&file)
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        self.replace(from, to)
    }

    fn link_into(&self, other: &dyn OpenDir, name: &str) -> io::Result<()> {
        self.link(Self::of(other)?, name)
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.unlink(name)
    }

    fn remove_dir(&self, name: &str) -> io::Result<()> {
        self.unlink_dir(name)
    }

    #[cfg(unix)]
    fn shares_with(&self, other: &dyn OpenDir, name: &str) -> bool {
        let ours = self.inode_of(name);
        ours.is_some() && Self::of(other).is_ok_and(|other| other.inode_of(name) == ours)
    }

    /// The directory's lock holds even if the lock file is removed. The file's lock is needed too,
    /// because Windows and some network file systems cannot lock a directory.
    fn lock(&self, name: &str, exclusive: bool) -> io::Result<FileLock> {
        let mut lock = Lock::new();
        if let Some(dir) = self.open_to_lock()?
            && let Err(error) = lock.add(dir, exclusive)
            && error.kind() == ErrorKind::WouldBlock
        {
            return Err(error);
        }
        let file = if exclusive {
            Some(self.file(name, Access::WriteOrCreate)?)
        } else {
            if_found(self.file(name, Access::Read))?
        };
        if let Some(file) = file {
            let is_shared = exclusive && directory::has_other_names(&file);
            lock.add(file, exclusive)?;
            // A copy of the store that was made of hard links shares this lock file, so it would be
            // locked too. A new lock file separates the two stores.
            if is_shared && self.unlink(name).is_ok() {
                lock.replace_last(self.file(name, Access::WriteOrCreate)?)?;
            }
        }
        Ok(Box::new(lock))
    }

    fn free_bytes(&self) -> Option<u64> {
        self.available_bytes()
    }

    #[cfg(unix)]
    fn is_removed(&self) -> bool {
        // Some FUSE file systems give every directory a link count of zero.
        self.is_unlinked() && self.names().unwrap_or_default().is_empty()
    }

    #[cfg(unix)]
    fn restrict_like(&self, source: &dyn OpenDir) -> io::Result<()> {
        self.restrict(Self::of(source)?)
    }
}

fn if_found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

impl WriteFile for File {
    fn append(&self, bytes: &[u8]) -> io::Result<()> {
        (&mut &*self).write_all(bytes)
    }

    fn overwrite(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let mut file = self;
        file.seek(SeekFrom::Start(offset))?;
        let written = file.write_all(bytes);
        file.seek(SeekFrom::End(0)).and(written)
    }

    fn truncate(&self, len: u64) -> io::Result<()> {
        self.set_len(len)?;
        (&mut &*self).seek(SeekFrom::Start(len)).map(drop)
    }

    fn sync(&self) -> io::Result<()> {
        directory::sync_file(self)
    }
}
