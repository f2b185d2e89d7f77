//! The store's file traits, on the simulated disk.

use std::any::Any;
use std::ffi::OsString;
use std::io::{self, ErrorKind, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use naydb::ReadMode;
use naydb::unstable::{Bytes, FileLock, FileSystem, OpenDir, ReadFile, WriteFile};

use super::file::File;
use super::image::{Entry, FileId};
use super::{Fault, Op, SimDisk};

impl FileSystem for SimDisk {
    fn create_dir(&self, path: &Path) -> io::Result<()> {
        self.step(Op::CreateDir, path, |state, _| state.image.create_dir(path))
    }

    fn open_dir(&self, path: &Path) -> io::Result<Box<dyn OpenDir>> {
        self.step(Op::OpenDir, path, |state, _| {
            state.image.require_directory(path)
        })?;
        Ok(Box::new(Dir {
            disk: self.clone(),
            path: path.into(),
        }))
    }
}

/// No directory is moved here while it is open, so its path stands for it.
struct Dir {
    disk: SimDisk,
    path: PathBuf,
}

impl OpenDir for Dir {
    fn list(&self) -> io::Result<Vec<OsString>> {
        self.disk.step(Op::List, &self.path, |state, _| {
            state.image.list(&self.path)
        })
    }

    fn contains(&self, name: &str) -> io::Result<bool> {
        let path = &self.path.join(name);
        self.disk.step(Op::Contains, path, |state, _| {
            Ok(state.image.entry(path) != Entry::Missing)
        })
    }

    fn sync(&self) -> io::Result<()> {
        self.disk
            .step(Op::SyncDir, &self.path, |state, fault| match fault {
                Some(Fault::Ignored) => Ok(()),
                _ => state.image.sync_dir(&self.path),
            })
    }

    fn create(&self, name: &str) -> io::Result<Box<dyn WriteFile>> {
        let (disk, path) = (self.disk.clone(), self.path.join(name));
        let id = disk.step(Op::Create, &path, |state, _| state.image.create(&path))?;
        let (len, mapped_len) = Default::default();
        Ok(Box::new(Writer {
            disk,
            path,
            id,
            len,
            mapped_len,
        }))
    }

    fn open(&self, name: &str, mode: ReadMode) -> io::Result<Box<dyn ReadFile>> {
        let (disk, path) = (self.disk.clone(), self.path.join(name));
        let file = disk.step(Op::Open, &path, |state, _| {
            Ok(state.image.files[state.image.file_at(&path)?].clone())
        })?;
        Ok(Box::new(Reader {
            disk,
            path,
            bytes: Bytes::from_owner(Contents(file)),
            mapped: mode == ReadMode::Mmap,
        }))
    }

    fn rewrite(&self, name: &str, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let (path, range) = (
            &self.path.join(name),
            offset as usize..offset as usize + bytes.len(),
        );
        self.disk.step(Op::Rewrite, path, |state, fault| {
            let id = state.image.file_at(path)?;
            let file = Arc::make_mut(&mut state.image.files[id]);
            assert!(
                file.bytes[range.clone()] == *bytes,
                "a file was changed in place"
            );
            if fault.is_none() {
                file.remember(range);
            }
            sync(file, file.bytes.len(), fault);
            Ok(())
        })
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let (from, to) = (&self.path.join(from), &self.path.join(to));
        self.disk.step(Op::Rename, from, |state, _| {
            if state.image.entry(from) == Entry::Directory {
                return state.image.rename_dir(from, to);
            }
            state
                .image
                .set(to, Entry::File(state.image.file_at(from)?))?;
            state.image.set(from, Entry::Missing)
        })
    }

    fn link_into(&self, other: &dyn OpenDir, name: &str) -> io::Result<()> {
        let other: &Self = (other as &dyn Any)
            .downcast_ref()
            .ok_or(ErrorKind::CrossesDevices)?;
        let (from, to) = (&self.path.join(name), &other.path.join(name));
        self.disk.step(Op::HardLink, to, |state, _| {
            state.image.add(to, Entry::File(state.image.file_at(from)?))
        })
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        let path = &self.path.join(name);
        self.disk.step(Op::Remove, path, |state, _| {
            state.image.file_at(path)?;
            state.image.set(path, Entry::Missing)
        })
    }

    fn remove_dir(&self, name: &str) -> io::Result<()> {
        let path = &self.path.join(name);
        self.disk.step(Op::Remove, path, |state, _| {
            if !state.image.list(path)?.is_empty() {
                return Err(ErrorKind::DirectoryNotEmpty.into());
            }
            state.image.set(path, Entry::Missing)
        })
    }

    fn lock(&self, name: &str, exclusive: bool) -> io::Result<FileLock> {
        let (disk, path) = (self.disk.clone(), self.path.join(name));
        disk.step(Op::Lock, &path, |state, _| {
            let excludes = |(held, is_exclusive): &_| *held == path && (exclusive || *is_exclusive);
            if state.locks.iter().any(excludes) {
                return Err(ErrorKind::WouldBlock.into());
            }
            if exclusive && state.image.entry(&path) == Entry::Missing {
                state.image.create(&path)?;
            }
            Ok(())
        })?;
        disk.0.lock().locks.push((path.clone(), exclusive));
        Ok(Box::new(Lock { disk, path }))
    }

    fn free_bytes(&self) -> Option<u64> {
        self.disk.0.lock().free_bytes()
    }
}

fn sync(file: &mut File, len: usize, fault: Option<Fault>) {
    match fault {
        None => file.sync_to(len),
        Some(Fault::Botched(_)) => file.forget_dirty_pages(),
        Some(Fault::Ignored | Fault::Refused(_)) => {}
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
    /// What has been appended. Zeroes that were allocated ahead may follow.
    len: AtomicUsize,
    mapped_len: AtomicUsize,
}

impl WriteFile for Writer {
    fn append(&self, bytes: &[u8]) -> io::Result<()> {
        let (start, half) = (self.len.load(Relaxed), bytes.len() / 2);
        if start + bytes.len() <= self.mapped_len.load(Relaxed) {
            // A copy into a map goes in any order, and a kill or a reader can come in the middle.
            let state = &mut *self.disk.0.lock();
            state.mapped_appends += 1;
            Arc::make_mut(&mut state.image.files[self.id]).write_at(start + half, &bytes[half..]);
        }
        self.disk.step(Op::Append, &self.path, |state, fault| {
            let len = match fault {
                Some(Fault::Botched(_)) => half,
                _ => bytes.len(),
            };
            let allocated = state.image.files[self.id].bytes.len() - start;
            let room = state.free_bytes().map(|free| free as usize + allocated);
            let fitting = room.map_or(len, |room| len.min(room));
            state.bytes_written += fitting as u64;
            Arc::make_mut(&mut state.image.files[self.id]).write_at(start, &bytes[..fitting]);
            self.len.store(start + fitting, Relaxed);
            if fitting < len {
                return Err(ErrorKind::StorageFull.into());
            }
            Ok(())
        })
    }

    /// The store ignores a failure of this call, and may make it because time has passed. So it is not a
    /// step, which keeps the steps of a seeded run the same on a slow machine.
    fn overwrite(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let state = &mut *self.disk.0.lock();
        Arc::make_mut(&mut state.image.files[self.id]).overwrite(offset as usize, bytes);
        Ok(())
    }

    fn truncate(&self, len: u64) -> io::Result<()> {
        self.disk.step(Op::Truncate, &self.path, |state, _| {
            Arc::make_mut(&mut state.image.files[self.id]).truncate(len as usize);
            self.len.store(len as usize, Relaxed);
            self.mapped_len.store(0, Relaxed);
            Ok(())
        })
    }

    fn sync(&self) -> io::Result<()> {
        // What another thread appends during the call is not covered.
        let len = self.len.load(Relaxed);
        self.mapped_len.store(0, Relaxed);
        self.disk.step(Op::Sync, &self.path, |state, fault| {
            sync(Arc::make_mut(&mut state.image.files[self.id]), len, fault);
            Ok(())
        })
    }

    fn allocate_ahead(&self, bytes: u64) {
        self.allocate(bytes);
    }

    fn map_ahead(&self, bytes: u64) {
        if let Some(end) = self.allocate(bytes) {
            self.mapped_len.store(end, Relaxed);
        }
    }
}

impl Writer {
    /// Returns where the zeroes end, if there was room for them.
    fn allocate(&self, bytes: u64) -> Option<usize> {
        let state = &mut *self.disk.0.lock();
        let has_room = |free| free >= bytes;
        state.free_bytes().is_none_or(has_room).then(|| {
            let end = self.len.load(Relaxed) + bytes as usize;
            Arc::make_mut(&mut state.image.files[self.id]).write_at(end, &[]);
            end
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
