//! A directory on Unix: a descriptor, which every call starts from.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::OnceLock;

use rustix::fs::{self, AtFlags, Dir, FileType, Mode, OFlags};
use rustix::io::{Errno, retry_on_intr};

use super::{Access, modes};
use crate::fs::{FileName, NotAFile};

const OPEN_DIRECTORY: OFlags = OFlags::RDONLY
    .union(OFlags::DIRECTORY)
    .union(OFlags::CLOEXEC);

pub(super) struct Handle {
    dir: File,
    /// The mode of new files, if it has been restricted. The umask applies too.
    file_mode: OnceLock<Mode>,
}

impl Handle {
    pub fn new(path: &Path) -> io::Result<Self> {
        Ok(Self {
            dir: retry_on_intr(|| fs::open(path, OPEN_DIRECTORY, Mode::empty()))?.into(),
            file_mode: OnceLock::new(),
        })
    }

    /// Opens the directory once more. A lock on a duplicate of this handle's descriptor would last,
    /// in a forked child, for as long as the child's copy of this handle.
    pub fn open_to_lock(&self) -> io::Result<Option<File>> {
        let open = || fs::openat(&self.dir, ".", OPEN_DIRECTORY, Mode::empty());
        Ok(Some(retry_on_intr(open)?.into()))
    }

    /// Creates a directory at `path` whose mode allows no more than this one's.
    pub fn create_alike(&self, path: &Path) -> io::Result<()> {
        // The new directory will have our group, or else the group of its parent.
        let (source, parent) = (
            fs::fstat(&self.dir)?,
            fs::stat(path.parent().unwrap_or(path))?,
        );
        let mode = modes::allowed_by(&source, modes::group_of_new_files(&parent));
        Ok(fs::mkdir(path, mode)?)
    }

    /// Makes this directory and its future files no more readable than `source` and its files.
    pub fn restrict(&self, source: &Self) -> io::Result<()> {
        let (ours, theirs) = (fs::fstat(&self.dir)?, fs::fstat(&source.dir)?);
        let excess = modes::of(&ours) & modes::ALL & !modes::allowed_by(&theirs, ours.st_gid);
        // Only a directory's owner can change its mode. That is no reason to refuse another user's
        // directory which merely lets more users write.
        if !excess.is_empty()
            && let Err(error) = fs::fchmod(&self.dir, modes::of(&ours) - excess)
            && !modes::WRITE.contains(excess)
        {
            return Err(error.into());
        }

        let group = modes::group_of_new_files(&ours);
        let mut file_mode = modes::of_files_behind(modes::allowed_by(&theirs, group));
        for name in source.names()? {
            // The store's writer may remove a file at any time.
            if name.to_str().and_then(FileName::parse).is_some()
                && let Ok(file) = fs::statat(&source.dir, name, AtFlags::empty())
            {
                file_mode &= modes::allowed_by(&file, group);
            }
        }
        self.file_mode.get_or_init(|| file_mode);
        Ok(())
    }

    pub fn is_unlinked(&self) -> bool {
        // APFS leaves a removed directory its link count.
        #[cfg(target_vendor = "apple")]
        if matches!(fs::getpath(&self.dir).and_then(fs::stat), Err(Errno::NOENT)) {
            return true;
        }
        match fs::fstat(&self.dir) {
            Ok(stat) => stat.st_nlink == 0,
            Err(error) => error == Errno::STALE || error == Errno::NOENT,
        }
    }

    pub fn sync_names(&self) -> io::Result<()> {
        sync(&self.dir, File::sync_all)
    }

    pub fn names(&self) -> io::Result<Vec<OsString>> {
        let mut names = Vec::new();
        for entry in Dir::read_from(&self.dir)? {
            names.push(OsStr::from_bytes(entry?.file_name().to_bytes()).to_owned());
        }
        names.retain(|name| name != "." && name != "..");
        Ok(names)
    }

    /// This tries `access` before `stat`, because `access` reads no timestamps. Once a file's
    /// timestamps have been read, Linux updates them at the next write, and a log's sync may then
    /// have to write the inode too. `access` checks the rights of the real user and not the effective
    /// one, so `stat` decides if it fails. A symbolic link is found even if its target is missing.
    pub fn find(&self, name: &str) -> io::Result<()> {
        let found = fs::accessat(&self.dir, name, fs::Access::EXISTS, AtFlags::empty());
        Ok(found.or_else(|_| fs::statat(&self.dir, name, AtFlags::SYMLINK_NOFOLLOW).map(drop))?)
    }

    pub fn file(&self, name: &str, access: Access) -> io::Result<File> {
        let is_link = access.needs_kind_check() && self.check_kind(name)?;
        let flags = OFlags::CLOEXEC
            | match access {
                Access::Read => OFlags::RDONLY,
                Access::Write => OFlags::WRONLY,
                Access::CreateNew => OFlags::RDWR | OFlags::CREATE | OFlags::EXCL,
                // The target of a symbolic link is never created.
                Access::WriteOrCreate if is_link => OFlags::RDWR,
                Access::WriteOrCreate => OFlags::RDWR | OFlags::CREATE | OFlags::NOFOLLOW,
            };
        let mode = self.file_mode.get().copied().unwrap_or(modes::NEW_FILE);
        Ok(retry_on_intr(|| fs::openat(&self.dir, name, flags, mode))?.into())
    }

    /// Fails if `name` exists and does not lead to a regular file. Otherwise says whether it is a
    /// symbolic link. This must come before `open`, which waits for ever on a FIFO with no writer.
    fn check_kind(&self, name: &str) -> io::Result<bool> {
        let kind_of = |flags| {
            let stat = fs::statat(&self.dir, name, flags);
            stat.map(|stat| FileType::from_raw_mode(stat.st_mode as _))
        };
        let (kind, is_link) = match kind_of(AtFlags::SYMLINK_NOFOLLOW) {
            Ok(FileType::Symlink) => (kind_of(AtFlags::empty()), true),
            kind => (kind, false),
        };
        let problem = match kind {
            Err(Errno::NOENT) if is_link => NotAFile::DANGLING_LINK,
            Ok(FileType::RegularFile) | Err(Errno::NOENT) => return Ok(is_link),
            Ok(FileType::Directory) => NotAFile::DIRECTORY,
            Ok(FileType::Fifo) => NotAFile("it is a FIFO, not a regular file"),
            Ok(FileType::Socket) => NotAFile("it is a socket, not a regular file"),
            Ok(_) => NotAFile("it is a device, not a regular file"),
            Err(error) => return Err(error.into()),
        };
        Err(problem.into())
    }

    pub fn replace(&self, from: &str, to: &str) -> io::Result<()> {
        Ok(fs::renameat(&self.dir, from, &self.dir, to)?)
    }

    pub fn link(&self, other: &Self, name: &str) -> io::Result<()> {
        self.check_kind(name)?;
        Ok(fs::linkat(
            &self.dir,
            name,
            &other.dir,
            name,
            AtFlags::empty(),
        )?)
    }

    pub fn unlink(&self, name: &str) -> io::Result<()> {
        Ok(fs::unlinkat(&self.dir, name, AtFlags::empty())?)
    }

    pub fn unlink_dir(&self, name: &str) -> io::Result<()> {
        Ok(fs::unlinkat(&self.dir, name, AtFlags::REMOVEDIR)?)
    }

    /// What tells the file from any other.
    pub fn inode_of(&self, name: &str) -> Option<impl PartialEq> {
        let stat = fs::statat(&self.dir, name, AtFlags::empty()).ok()?;
        Some((stat.st_dev, stat.st_ino))
    }

    pub fn available_bytes(&self) -> Option<u64> {
        // The counts of `fstatvfs` have 32 bits on Apple's systems, so they wrap on a large disk.
        #[cfg(target_vendor = "apple")]
        let disk =
            fs::fstatfs(&self.dir).map(|it| (it.f_blocks, it.f_bavail, u64::from(it.f_bsize)));
        #[cfg(not(target_vendor = "apple"))]
        let disk = fs::fstatvfs(&self.dir).map(|it| (it.f_blocks, it.f_bavail, it.f_frsize));
        let (blocks, free_blocks, block_bytes) = disk.ok()?;
        // A file system that does not count its blocks says that it has none at all.
        (blocks > 0).then(|| free_blocks.saturating_mul(block_bytes))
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
                // These codes differ on Apple's systems, and only `OPNOTSUPP` is `Unsupported`.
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
