//! The real file system: the only user of `std::fs`.

#[cfg(target_os = "linux")]
mod append;
#[cfg_attr(unix, path = "os/unix.rs")]
#[cfg_attr(windows, path = "os/windows.rs")]
mod directory;
mod lock;
mod map_budget;
mod read;
#[cfg(windows)]
mod win32;

use std::any::Any;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Seek, SeekFrom, Write};
use std::path::Path;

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

    fn open_dir(&self, path: &Path) -> io::Result<Box<dyn OpenDir>> {
        Ok(Box::new(Handle::new(path)?))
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
        let other = (other as &dyn Any).downcast_ref();
        self.link(other.ok_or(ErrorKind::CrossesDevices)?, name)
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.unlink(name)
    }

    /// The directory's lock holds even if the file is removed. The file's lock is the only one
    /// that release 1 takes, and the only one that Windows and some network file systems have.
    fn lock(&self, name: &str, exclusive: bool) -> io::Result<FileLock> {
        let mut lock = Lock::new();
        if let Some(dir) = self.as_file()
            && let Err(error) = lock.add(dir.try_clone()?, exclusive)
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
            // A copy made of hard links has the same file, and would be locked along with us.
            if is_shared && self.unlink(name).is_ok() {
                lock.replace_last(self.file(name, Access::WriteOrCreate)?)?;
            }
        }
        Ok(Box::new(lock))
    }

    fn free_bytes(&self) -> Option<u64> {
        self.available_bytes()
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

    fn truncate(&self, len: u64) -> io::Result<()> {
        self.set_len(len)?;
        (&mut &*self).seek(SeekFrom::Start(len)).map(drop)
    }

    fn sync(&self) -> io::Result<()> {
        directory::sync_file(self)
    }
}
