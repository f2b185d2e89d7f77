//! The stores' files, and their pages in memory.

#[cfg(target_os = "linux")]
mod huge;

use std::fs::{File, Metadata};
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::Result;
use walkdir::WalkDir;

#[cfg(target_os = "linux")]
pub use self::huge::{huge_share, populate_maps, read_into_huge_pages};

/// Every file under `dir`, with its length.
fn files(dir: &Path) -> Result<Vec<(PathBuf, u64)>> {
    let mut files = Vec::new();
    for entry in WalkDir::new(dir) {
        let entry = entry?;
        if entry.file_type().is_file() {
            files.push((entry.path().to_owned(), entry.metadata()?.len()));
        }
    }
    Ok(files)
}

/// The length of a closed store's files.
pub fn file_bytes(dir: &Path) -> Result<u64> {
    Ok(files(dir)?.iter().map(|(_, bytes)| bytes).sum())
}

/// All but lock files, since closing any descriptor of a file releases the POSIX locks on it.
fn data_files(dir: &Path) -> Result<Vec<PathBuf>> {
    let paths = files(dir)?.into_iter().map(|(path, _)| path);
    let is_data = |path: &PathBuf| !path.ends_with("lock.mdb") && !path.ends_with("LOCK");
    Ok(paths.filter(is_data).collect())
}

/// Reads an open store's files into the page cache.
pub fn read_files(dir: &Path) -> Result<()> {
    let mut buffer = vec![0; 1 << 20];
    for path in data_files(dir)? {
        // A file that is gone was one that the store no longer needed.
        if let Ok(mut file) = File::open(path) {
            while file.read(&mut buffer)? > 0 {}
        }
    }
    Ok(())
}

/// The disk space of an open store, whose files may vanish while they are being counted.
pub fn disk_bytes(dir: &Path) -> u64 {
    let entries = WalkDir::new(dir).into_iter().flatten();
    let found = entries.filter_map(|entry| entry.path().symlink_metadata().ok());
    found.map(|metadata| allocated_bytes(&metadata)).sum()
}

/// Logs may be sparse, or have room set aside beyond their length.
fn allocated_bytes(metadata: &Metadata) -> u64 {
    #[cfg(unix)]
    return 512 * std::os::unix::fs::MetadataExt::blocks(metadata);
    #[cfg(not(unix))]
    return metadata.len();
}

/// Writes a closed store's files back, so that the kernel will not while something else is being
/// timed, and on Linux drops them from the page cache.
pub fn evict(dir: &Path) -> Result<()> {
    for (path, _) in files(dir)? {
        File::options().write(true).open(&path)?.sync_all()?;
        if cfg!(target_os = "linux") {
            naydb_bench::system::evict(&path)?;
        }
    }
    Ok(())
}

/// Some systems drop mapped pages that lie idle for a minute, even with memory to spare. That
/// would hit naydb and LMDB, and spare the other stores' caches. Without the right to lock memory
/// this does nothing, and a turn that reads from the device gives a warning.
pub fn pin_resident_pages() {
    #[cfg(target_os = "linux")]
    {
        use rustix::mm::{MlockAllFlags, mlockall};
        let _ = mlockall(MlockAllFlags::CURRENT | MlockAllFlags::ONFAULT);
    }
}

pub fn unpin_pages() {
    #[cfg(target_os = "linux")]
    let _ = rustix::mm::munlockall();
}
