//! A directory on Windows: its path with every link resolved, and a handle that keeps anyone from
//! moving or removing it, so that the path goes on naming it.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::windows::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use windows_sys::Win32::Foundation::{
    ERROR_ACCESS_DENIED, ERROR_INVALID_FUNCTION, ERROR_INVALID_PARAMETER, ERROR_NOT_SUPPORTED,
    ERROR_SHARING_VIOLATION, ERROR_WRITE_PROTECT, WIN32_ERROR,
};
use windows_sys::Win32::Storage::FileSystem::{
    FILE_FLAG_BACKUP_SEMANTICS, FILE_SHARE_READ, FILE_SHARE_WRITE,
};

use super::{Access, win32};
use crate::fs::NotAFile;

const FILE_SHARE_READ_AND_WRITE: u32 = FILE_SHARE_READ | FILE_SHARE_WRITE;

/// The errors that a rename gives while its target is open elsewhere.
const OPEN_ELSEWHERE: [WIN32_ERROR; 2] = [ERROR_ACCESS_DENIED, ERROR_SHARING_VIOLATION];

/// We may not open the directory for writing, or its file system flushes no directories.
const CANNOT_FLUSH: [WIN32_ERROR; 6] = [
    ERROR_ACCESS_DENIED,
    ERROR_SHARING_VIOLATION,
    ERROR_WRITE_PROTECT,
    ERROR_INVALID_FUNCTION,
    ERROR_INVALID_PARAMETER,
    ERROR_NOT_SUPPORTED,
];

pub(super) struct Handle {
    path: PathBuf,
    _pin: File,
}

impl Handle {
    pub fn new(path: &Path) -> io::Result<Self> {
        // Some drivers, such as RAM disks', cannot resolve paths. A bad path fails again below.
        let path = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
        let pin = File::options()
            .read(true)
            .share_mode(FILE_SHARE_READ_AND_WRITE)
            .custom_flags(FILE_FLAG_BACKUP_SEMANTICS)
            .open(&path)?;
        if !pin.metadata()?.is_dir() {
            return Err(io::ErrorKind::NotADirectory.into());
        }
        Ok(Self { path, _pin: pin })
    }

    /// Windows cannot lock a directory.
    pub fn open_to_lock(&self) -> io::Result<Option<File>> {
        Ok(None)
    }

    /// Flushing a directory also flushes those above it ([MS-FSA], "Server Requests Flushing Cached
    /// Data"). A volume's root is left out, since that would flush every open file on the volume.
    ///
    /// [MS-FSA]: https://msdn.microsoft.com/en-us/library/0de7dc40-9627-437e-a4df-c4696cdc3d02.aspx
    pub fn sync_names(&self) -> io::Result<()> {
        if self.path.parent().is_none() {
            return Ok(());
        }
        let writable = File::options()
            .write(true)
            .custom_flags(FILE_FLAG_BACKUP_SEMANTICS)
            .open(&self.path);
        match writable.and_then(|dir| dir.sync_all()) {
            Err(error) if is_among(&error, &CANNOT_FLUSH) => Ok(()),
            flushed => flushed,
        }
    }

    pub fn names(&self) -> io::Result<Vec<OsString>> {
        fs::read_dir(&self.path)?
            .map(|entry| Ok(entry?.file_name()))
            .collect()
    }

    pub fn find(&self, name: &str) -> io::Result<()> {
        fs::symlink_metadata(self.path.join(name)).map(drop)
    }

    pub fn file(&self, name: &str, access: Access) -> io::Result<File> {
        let path = self.path.join(name);
        if access.needs_kind_check() {
            check_kind(&path)?;
        }
        let mut options = File::options();
        match access {
            Access::Read => options.read(true),
            Access::Write => options.write(true),
            Access::CreateNew => options.write(true).create_new(true),
            // Only the lock file is opened in this way. Nobody may remove it while it is locked.
            Access::WriteOrCreate => options
                .write(true)
                .create(true)
                .share_mode(FILE_SHARE_READ_AND_WRITE),
        };
        options.open(path)
    }

    /// Waits some five seconds for a follower or a virus scanner to let go of `to`.
    pub fn replace(&self, from: &str, to: &str) -> io::Result<()> {
        let (from, to) = (self.path.join(from), self.path.join(to));
        let rename = || match win32::rename_through(&from, &to) {
            // The standard library's rename can replace an open file, where the file system allows
            // that. It does not write through, so it is durable only after `sync_names`.
            Err(error) if is_among(&error, &OPEN_ELSEWHERE) => fs::rename(&from, &to),
            renamed => renamed,
        };
        for wait_ms in 0..100 {
            match rename() {
                Err(error) if is_among(&error, &OPEN_ELSEWHERE) => {
                    thread::sleep(Duration::from_millis(wait_ms));
                }
                renamed => return renamed,
            }
        }
        rename()
    }

    pub fn link(&self, other: &Self, name: &str) -> io::Result<()> {
        check_kind(&self.path.join(name))?;
        fs::hard_link(self.path.join(name), other.path.join(name))
    }

    pub fn unlink(&self, name: &str) -> io::Result<()> {
        fs::remove_file(self.path.join(name))
    }

    pub fn unlink_dir(&self, name: &str) -> io::Result<()> {
        fs::remove_dir(self.path.join(name))
    }

    pub fn available_bytes(&self) -> Option<u64> {
        fs4::available_space(&self.path).ok()
    }
}

/// Fails if `path` is a directory, or a symbolic link whose target `open` would create.
fn check_kind(path: &Path) -> io::Result<()> {
    match fs::metadata(path) {
        Ok(metadata) if metadata.is_dir() => Err(NotAFile::DIRECTORY.into()),
        Err(error) if error.kind() == io::ErrorKind::NotFound && path.is_symlink() => {
            Err(NotAFile::DANGLING_LINK.into())
        }
        _ => Ok(()),
    }
}

fn is_among(error: &io::Error, codes: &[WIN32_ERROR]) -> bool {
    let code = error.raw_os_error();
    code.is_some_and(|code| codes.contains(&code.cast_unsigned()))
}

pub(super) fn sync_file(file: &File) -> io::Result<()> {
    file.sync_data()
}

/// The standard library cannot count a file's links here.
pub(super) fn has_other_names(_: &File) -> bool {
    false
}
