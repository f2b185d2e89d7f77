//! Opening stores and filling them.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;
use std::sync::Arc;
use std::{fs, io};

use naydb::unstable::{self, FileLock, FileSystem, OsFileSystem, ReadFile, WriteFile};
use naydb::{Db, Key, Options, ReadMode, Value};
use tempfile::TempDir;

/// Real files on which a sync only calls a hook. No test here cuts the power, and stores with
/// tiny tables would spend their time waiting for the device.
#[derive(Clone)]
pub struct Unsynced(pub Arc<dyn Fn() + Send + Sync>);

impl Unsynced {
    pub fn open_store(self, options: Options, dir: impl AsRef<Path>) -> Db {
        unstable::open_with(&options, Arc::new(self), dir.as_ref(), true).unwrap()
    }

    fn wrap(&self, file: io::Result<Box<dyn WriteFile>>) -> io::Result<Box<dyn WriteFile>> {
        Ok(Box::new(UnsyncedFile(file?, self.clone())))
    }
}

struct UnsyncedFile(Box<dyn WriteFile>, Unsynced);

impl WriteFile for UnsyncedFile {
    fn append(&self, bytes: &[u8]) -> io::Result<()> {
        self.0.append(bytes)
    }

    fn sync(&self) -> io::Result<()> {
        (self.1.0)();
        Ok(())
    }
}

impl FileSystem for Unsynced {
    fn create_dir(&self, path: &Path) -> io::Result<()> {
        OsFileSystem.create_dir(path)
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<OsString>> {
        OsFileSystem.list(dir)
    }

    fn sync_dir(&self, _: &Path) -> io::Result<()> {
        Ok(())
    }

    fn create(&self, path: &Path) -> io::Result<Box<dyn WriteFile>> {
        self.wrap(OsFileSystem.create(path))
    }

    fn append_to(&self, path: &Path) -> io::Result<Box<dyn WriteFile>> {
        self.wrap(OsFileSystem.append_to(path))
    }

    fn open(&self, path: &Path, mode: ReadMode) -> io::Result<Box<dyn ReadFile>> {
        OsFileSystem.open(path, mode)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        OsFileSystem.rename(from, to)
    }

    fn hard_link(&self, from: &Path, to: &Path) -> io::Result<()> {
        OsFileSystem.hard_link(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        OsFileSystem.remove(path)
    }

    fn lock(&self, path: &Path, exclusive: bool) -> io::Result<FileLock> {
        OsFileSystem.lock(path, exclusive)
    }
}

pub fn open_unsynced(options: Options, dir: impl AsRef<Path>) -> Db {
    Unsynced(Arc::new(|| ())).open_store(options, dir)
}

/// A store without threads. Its jobs run on the caller's thread, when a write stalls or a call
/// waits for them, so its shape is the same in every run.
pub fn open_stepped(options: Options, dir: impl AsRef<Path>) -> Db {
    let files = Arc::new(Unsynced(Arc::new(|| ())));
    unstable::open_with(&options, files, dir.as_ref(), false).unwrap()
}

/// A new store. Bound as `(dir, db)`, the store closes before its directory goes.
pub fn scratch(options: Options) -> (TempDir, Db) {
    let dir = TempDir::new().unwrap();
    let db = open_unsynced(options, &dir);
    (dir, db)
}

/// Memtables and tables of `bytes` each.
pub fn sized(bytes: usize) -> Options {
    Options::new().memtable_bytes(bytes).table_bytes(bytes)
}

pub fn keys_of(scan: impl Iterator<Item = naydb::Result<(Key, Value)>>) -> Vec<Vec<u8>> {
    scan.map(|entry| entry.unwrap().0.into()).collect()
}

/// Every file in a directory.
pub fn contents(dir: impl AsRef<Path>) -> BTreeMap<OsString, Vec<u8>> {
    let read = |entry: fs::DirEntry| (entry.file_name(), fs::read(entry.path()).unwrap());
    fs::read_dir(dir)
        .unwrap()
        .map(Result::unwrap)
        .map(read)
        .collect()
}
