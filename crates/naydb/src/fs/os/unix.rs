//! A directory on Unix: a descriptor, which every call starts from.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::{self, AtFlags, Dir, Mode, OFlags};
use rustix::io::{Errno, retry_on_intr};

use super::Access;

pub(super) struct Handle(File);

impl Handle {
    pub fn new(path: &Path) -> io::Result<Self> {
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let descriptor = retry_on_intr(|| fs::open(path, flags, Mode::empty()))?;
        Ok(Self(descriptor.into()))
    }

    /// The directory itself, to lock.
    pub fn as_file(&self) -> Option<&File> {
        Some(&self.0)
    }

    pub fn sync_names(&self) -> io::Result<()> {
        sync(&self.0, File::sync_all)
    }

    pub fn names(&self) -> io::Result<Vec<OsString>> {
        let mut names = Vec::new();
        for entry in Dir::read_from(&self.0)? {
            names.push(OsStr::from_bytes(entry?.file_name().to_bytes()).to_owned());
        }
        names.retain(|name| name != "." && name != "..");
        Ok(names)
    }

    /// Once a file's times have been read, Linux gives its next write a new one, and a log's sync
    /// may then have to write the inode too. `access` reads no times. It goes by the real user and
    /// not the effective one, so only its "yes" is final.
    pub fn find(&self, name: &str) -> io::Result<()> {
        let found = fs::accessat(&self.0, name, fs::Access::EXISTS, AtFlags::empty());
        Ok(found.or_else(|_| fs::statat(&self.0, name, AtFlags::empty()).map(drop))?)
    }

    pub fn file(&self, name: &str, access: Access) -> io::Result<File> {
        let flags = OFlags::CLOEXEC
            | match access {
                Access::Read => OFlags::RDONLY,
                Access::Write => OFlags::WRONLY,
                Access::CreateNew => OFlags::RDWR | OFlags::CREATE | OFlags::EXCL,
                Access::WriteOrCreate => OFlags::RDWR | OFlags::CREATE,
            };
        let open = || fs::openat(&self.0, name, flags, Mode::from_raw_mode(0o666));
        Ok(retry_on_intr(open)?.into())
    }

    pub fn replace(&self, from: &str, to: &str) -> io::Result<()> {
        Ok(fs::renameat(&self.0, from, &self.0, to)?)
    }

    pub fn link(&self, other: &Self, name: &str) -> io::Result<()> {
        Ok(fs::linkat(&self.0, name, &other.0, name, AtFlags::empty())?)
    }

    pub fn unlink(&self, name: &str) -> io::Result<()> {
        Ok(fs::unlinkat(&self.0, name, AtFlags::empty())?)
    }

    pub fn available_bytes(&self) -> Option<u64> {
        let disk = fs::fstatvfs(&self.0).ok()?;
        // A file system that keeps no account says that it has no blocks at all.
        (disk.f_blocks > 0).then(|| disk.f_bavail.saturating_mul(disk.f_frsize))
    }
}

pub(super) fn sync_file(file: &File) -> io::Result<()> {
    sync(file, File::sync_data)
}

fn sync(file: &File, call: fn(&File) -> io::Result<()>) -> io::Result<()> {
    if cfg!(target_vendor = "apple") {
        or_fsync(call(file), file)
    } else {
        call(file)
    }
}

/// On Apple's systems the standard library syncs with `F_FULLFSYNC`, which only some file systems
/// have. The others, such as SMB, refuse it in one of three ways, and offer only `fsync`. Any other
/// failure stands: after one, a second sync may succeed although the data is lost.
fn or_fsync(full_sync: io::Result<()>, file: &File) -> io::Result<()> {
    match full_sync.as_ref().err().and_then(Errno::from_io_error) {
        Some(Errno::NOTSUP | Errno::NOTTY | Errno::INVAL) => {
            match retry_on_intr(|| fs::fsync(file)) {
                // These two differ there, and only the second counts as `ErrorKind::Unsupported`.
                Err(Errno::NOTSUP) => Err(Errno::OPNOTSUPP.into()),
                synced => Ok(synced?),
            }
        }
        _ => full_sync,
    }
}

pub(super) fn has_other_names(file: &File) -> bool {
    fs::fstat(file).is_ok_and(|stat| stat.st_nlink > 1)
}

#[cfg(test)]
mod tests {
    use std::os::fd::OwnedFd;

    use super::*;

    #[test]
    fn only_a_full_sync_that_is_not_offered_gives_way_to_fsync() {
        let file = tempfile::tempfile().unwrap();
        let pipe = File::from(OwnedFd::from(io::pipe().unwrap().1));
        for refusal in [Errno::NOTSUP, Errno::NOTTY, Errno::INVAL] {
            or_fsync(Err(refusal.into()), &file).unwrap();
            // A pipe cannot be synced, which shows that `fsync` was called.
            or_fsync(Err(refusal.into()), &pipe).unwrap_err();
        }
        for failure in [Errno::IO, Errno::NOSPC] {
            let error = or_fsync(Err(failure.into()), &file).unwrap_err();
            assert_eq!(Errno::from_io_error(&error), Some(failure));
        }
    }
}
