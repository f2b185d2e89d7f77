//! The store's file traits, on the simulated disk.

use std::ffi::OsString;
use std::io::{self, ErrorKind, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use naydb::ReadMode;
use naydb::unstable::{Bytes, FileLock, FileSystem, ReadFile, WriteFile};

use super::file::File;
use super::image::{Entry, FileId};
use super::{Fault, Op, SimDisk};

impl FileSystem for SimDisk {
    fn create_dir(&self, path: &Path) -> io::Result<()> {
        self.step(Op::CreateDir, path, |state, _| {
            state.image.add(path, Entry::Directory)
        })
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<OsString>> {
        self.step(Op::List, dir, |state, _| state.image.list(dir))
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        self.step(Op::SyncDir, dir, |state, fault| match fault {
            Some(Fault::Ignored) => Ok(()),
            _ => state.image.sync_dir(dir),
        })
    }

    fn create(&self, path: &Path) -> io::Result<Box<dyn WriteFile>> {
        let id = self.step(Op::Create, path, |state, _| state.image.create(path))?;
        Ok(Box::new(Writer {
            disk: self.clone(),
            path: path.into(),
            id,
        }))
    }

    fn append_to(&self, path: &Path) -> io::Result<Box<dyn WriteFile>> {
        let id = self.step(Op::AppendTo, path, |state, _| state.image.file_at(path))?;
        Ok(Box::new(Writer {
            disk: self.clone(),
            path: path.into(),
            id,
        }))
    }

    fn open(&self, path: &Path, mode: ReadMode) -> io::Result<Box<dyn ReadFile>> {
        let file = self.step(Op::Open, path, |state, _| {
            Ok(state.image.files[state.image.file_at(path)?].clone())
        })?;
        let bytes = Bytes::from_owner(Contents(file));
        Ok(Box::new(Reader {
            disk: self.clone(),
            path: path.into(),
            bytes,
            mapped: mode == ReadMode::Mmap,
        }))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.step(Op::Rename, from, |state, _| {
            state
                .image
                .set(to, Entry::File(state.image.file_at(from)?))?;
            state.image.set(from, Entry::Missing)
        })
    }

    fn hard_link(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.step(Op::HardLink, to, |state, _| {
            state.image.add(to, Entry::File(state.image.file_at(from)?))
        })
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.step(Op::Remove, path, |state, _| {
            state.image.file_at(path)?;
            state.image.set(path, Entry::Missing)
        })
    }

    fn lock(&self, path: &Path, exclusive: bool) -> io::Result<FileLock> {
        self.step(Op::Lock, path, |state, _| {
            if exclusive && state.image.entry(path) == Entry::Missing {
                state.image.create(path)?;
            }
            state.image.file_at(path).map(drop)
        })?;
        let locks = &mut self.0.lock().locks;
        if locks
            .iter()
            .any(|(held, held_exclusive)| held == path && (exclusive || *held_exclusive))
        {
            return Err(ErrorKind::WouldBlock.into());
        }
        locks.push((path.into(), exclusive));
        Ok(Box::new(Lock {
            disk: self.clone(),
            path: path.into(),
        }))
    }
}

struct Lock {
    disk: SimDisk,
    path: PathBuf,
}

impl Drop for Lock {
    fn drop(&mut self) {
        let locks = &mut self.disk.0.lock().locks;
        let ours = locks.iter().position(|(held, _)| *held == self.path);
        locks.swap_remove(ours.expect("a lock is listed while it is held"));
    }
}

struct Writer {
    disk: SimDisk,
    path: PathBuf,
    id: FileId,
}

impl WriteFile for Writer {
    fn append(&self, bytes: &[u8]) -> io::Result<()> {
        self.disk.step(Op::Append, &self.path, |state, fault| {
            let len = if matches!(fault, Some(Fault::Botched(_))) {
                bytes.len() / 2
            } else {
                bytes.len()
            };
            Arc::make_mut(&mut state.image.files[self.id])
                .bytes
                .extend(&bytes[..len]);
            Ok(())
        })
    }

    fn sync(&self) -> io::Result<()> {
        // What another thread appends during the call is not covered.
        let len = self.disk.0.lock().image.files[self.id].bytes.len();
        self.disk.step(Op::Sync, &self.path, |state, fault| {
            let file = Arc::make_mut(&mut state.image.files[self.id]);
            match fault {
                None => file.sync_to(len),
                Some(Fault::Botched(_)) => file.forget_dirty_pages(),
                Some(Fault::Ignored | Fault::Refused(_)) => {}
            }
            Ok(())
        })
    }
}

struct Contents(Arc<File>);

impl AsRef<[u8]> for Contents {
    fn as_ref(&self) -> &[u8] {
        &self.0.bytes
    }
}

/// Sees the file as it was when opened.
struct Reader {
    disk: SimDisk,
    path: PathBuf,
    bytes: Bytes,
    mapped: bool,
}

impl ReadFile for Reader {
    fn size(&self) -> u64 {
        self.bytes.len() as u64
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        let mut rest = self.bytes.get(offset as usize..).unwrap_or_default();
        self.disk
            .step(Op::Read, &self.path, |_, _| rest.read_exact(buffer))
    }

    fn mapped(&self) -> Option<Bytes> {
        self.mapped.then(|| self.bytes.clone())
    }

    fn read_ahead(&self, _range: Range<u64>) {}
}
