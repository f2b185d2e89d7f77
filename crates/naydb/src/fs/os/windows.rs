//! A directory on Windows: its path with every link resolved, and a handle that keeps anyone from
//! moving or removing it, so that the path goes on naming it.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::windows::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use super::Access;

const FILE_FLAG_BACKUP_SEMANTICS: u32 = 0x0200_0000;
const FILE_SHARE_READ_AND_WRITE: u32 = 0x1 | 0x2;

/// Access denied and sharing violation: what a rename meets while its target is open elsewhere.
const OPEN_ELSEWHERE: [Option<i32>; 2] = [Some(5), Some(32)];

pub(super) struct Handle {
    path: PathBuf,
    _pin: File,
}

impl Handle {
    pub fn new(path: &Path) -> io::Result<Self> {
        let path = fs::canonicalize(path)?;
        let _pin = File::options()
            .read(true)
            .share_mode(FILE_SHARE_READ_AND_WRITE)
            .custom_flags(FILE_FLAG_BACKUP_SEMANTICS)
            .open(&path)?;
        Ok(Self { path, _pin })
    }

    /// Windows neither syncs nor locks a directory.
    pub fn as_file(&self) -> Option<&File> {
        None
    }

    pub fn names(&self) -> io::Result<Vec<OsString>> {
        fs::read_dir(&self.path)?
            .map(|entry| Ok(entry?.file_name()))
            .collect()
    }

    pub fn stat(&self, name: &str) -> io::Result<()> {
        fs::metadata(self.path.join(name)).map(drop)
    }

    pub fn file(&self, name: &str, access: Access) -> io::Result<File> {
        let mut options = File::options();
        match access {
            Access::Read => options.read(true),
            Access::Write => options.write(true),
            Access::CreateNew => options.write(true).create_new(true),
            // Only the lock file is opened so, and nobody may remove that while it is held.
            Access::WriteOrCreate => options
                .write(true)
                .create(true)
                .share_mode(FILE_SHARE_READ_AND_WRITE),
        };
        options.open(self.path.join(name))
    }

    /// Waits some five seconds for a follower or a virus scanner to let go of `to`.
    pub fn replace(&self, from: &str, to: &str) -> io::Result<()> {
        let rename = || fs::rename(self.path.join(from), self.path.join(to));
        for wait_ms in 0..100 {
            match rename() {
                Err(error) if OPEN_ELSEWHERE.contains(&error.raw_os_error()) => {
                    thread::sleep(Duration::from_millis(wait_ms));
                }
                renamed => return renamed,
            }
        }
        rename()
    }

    pub fn link(&self, other: &Self, name: &str) -> io::Result<()> {
        fs::hard_link(self.path.join(name), other.path.join(name))
    }

    pub fn unlink(&self, name: &str) -> io::Result<()> {
        fs::remove_file(self.path.join(name))
    }

    pub fn available_bytes(&self) -> Option<u64> {
        fs4::available_space(&self.path).ok()
    }
}

/// The standard library cannot count a file's links here.
pub(super) fn has_other_names(_: &File) -> bool {
    false
}
