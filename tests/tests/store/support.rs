//! Opening stores and filling them.

use std::any::Any;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io, thread};

use naydb::unstable::{self, FileLock, FileSystem, OpenDir, OsFileSystem, ReadFile, WriteFile};
use naydb::{Db, Key, Options, ReadMode, Value};
use naydb_tests::sim::SimDisk;
pub use naydb_tests::values::noise;
use tempfile::TempDir;

/// Real files on which a sync only calls a hook. No test here cuts the power, and stores with
/// tiny tables would spend their time waiting for the device.
#[derive(Clone)]
pub struct Unsynced(pub Arc<dyn Fn() + Send + Sync>);

impl Unsynced {
    pub fn open_store(self, options: Options, dir: impl AsRef<Path>) -> Db {
        unstable::open_with(&options, Arc::new(self), dir.as_ref(), true).unwrap()
    }
}

struct UnsyncedFile(Box<dyn WriteFile>, Unsynced);

impl WriteFile for UnsyncedFile {
    fn append(&self, bytes: &[u8]) -> io::Result<()> {
        self.0.append(bytes)
    }

    fn overwrite(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.0.overwrite(offset, bytes)
    }

    fn truncate(&self, len: u64) -> io::Result<()> {
        self.0.truncate(len)
    }

    fn sync(&self) -> io::Result<()> {
        (self.1.0)();
        Ok(())
    }

    fn allocate_ahead(&self, bytes: u64) {
        self.0.allocate_ahead(bytes);
    }

    fn map_ahead(&self, bytes: u64) {
        self.0.map_ahead(bytes);
    }
}

impl FileSystem for Unsynced {
    fn create_dir(&self, path: &Path) -> io::Result<()> {
        OsFileSystem.create_dir(path)
    }

    fn open_dir(&self, path: &Path) -> io::Result<Box<dyn OpenDir>> {
        Ok(Box::new(UnsyncedDir(
            OsFileSystem.open_dir(path)?,
            self.clone(),
        )))
    }
}

struct UnsyncedDir(Box<dyn OpenDir>, Unsynced);

impl OpenDir for UnsyncedDir {
    fn list(&self) -> io::Result<Vec<OsString>> {
        self.0.list()
    }

    fn contains(&self, name: &str) -> io::Result<bool> {
        self.0.contains(name)
    }

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }

    fn create(&self, name: &str) -> io::Result<Box<dyn WriteFile>> {
        Ok(Box::new(UnsyncedFile(self.0.create(name)?, self.1.clone())))
    }

    fn open(&self, name: &str, mode: ReadMode) -> io::Result<Box<dyn ReadFile>> {
        self.0.open(name, mode)
    }

    fn rewrite(&self, _: &str, _: u64, _: &[u8]) -> io::Result<()> {
        Ok(())
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        self.0.rename(from, to)
    }

    fn link_into(&self, other: &dyn OpenDir, name: &str) -> io::Result<()> {
        let other: &Self = (other as &dyn Any).downcast_ref().unwrap();
        self.0.link_into(&*other.0, name)
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.0.remove(name)
    }

    fn remove_dir(&self, name: &str) -> io::Result<()> {
        self.0.remove_dir(name)
    }

    fn lock(&self, name: &str, exclusive: bool) -> io::Result<FileLock> {
        self.0.lock(name, exclusive)
    }

    fn free_bytes(&self) -> Option<u64> {
        None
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

/// A file that goes while it is being counted counts as nothing.
pub fn bytes_in(dir: &Path, extension: &str) -> u64 {
    let files = fs::read_dir(dir)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let files = files.filter(|path| path.to_string_lossy().ends_with(extension));
    files
        .map(|path| path.metadata().map_or(0, |file| file.len()))
        .sum()
}

/// Waits for the background threads, calling nothing that would do their work.
#[track_caller]
pub fn eventually(is_done: impl Fn() -> bool) {
    for _ in 0..30_000 {
        if is_done() {
            return;
        }
        thread::sleep(Duration::from_millis(10));
    }
    panic!("it never happened");
}

/// 16-byte keys in the order of their numbers.
pub fn key(number: u64) -> [u8; 16] {
    u128::from(number).to_be_bytes()
}

/// A simulated disk that durably holds `files` as the store `/store`.
pub fn disk_with(files: &BTreeMap<String, Vec<u8>>) -> SimDisk {
    SimDisk::with_files("/store", files.clone())
}

/// The bytes that `work` asks the allocator for on this thread, whether or not it frees them.
pub fn allocated_by(work: impl FnOnce()) -> u64 {
    allocation_counter::measure(work).bytes_total
}

/// Checks that `cost` is at most twice as high at ten times the `size`. A cost of up to `trifle`
/// always passes, so that one of nearly nothing may vary.
#[track_caller]
pub fn assert_level(what: &str, size: u64, trifle: u64, cost: impl Fn(u64) -> u64) {
    let (small, large) = (cost(size), cost(10 * size));
    assert!(
        large <= trifle.max(2 * small),
        "{what}: {small} at a size of {size}, and {large} at ten times that"
    );
}
