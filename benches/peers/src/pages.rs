//! The stores' files, and their pages in memory.

use std::fs::{File, Metadata};
use std::path::{Path, PathBuf};

use anyhow::Result;
use walkdir::WalkDir;

/// Every file under `dir`, with its length.
pub fn files(dir: &Path) -> Result<Vec<(PathBuf, u64)>> {
    let mut files = Vec::new();
    for entry in WalkDir::new(dir) {
        let entry = entry?;
        if entry.file_type().is_file() {
            files.push((entry.path().to_owned(), entry.metadata()?.len()));
        }
    }
    Ok(files)
}

/// Keeps the kernel from writing these files back while something else is being timed.
pub fn sync_files(dir: &Path) -> Result<()> {
    for (path, _) in files(dir)? {
        File::options().write(true).open(path)?.sync_all()?;
    }
    Ok(())
}

/// The disk space of an open store, whose files may vanish while they are being counted.
pub fn disk_bytes(dir: &Path) -> u64 {
    let entries = WalkDir::new(dir).into_iter().flatten();
    let found = entries.filter_map(|entry| entry.metadata().ok());
    found.map(|metadata| allocated_bytes(&metadata)).sum()
}

/// Logs may be sparse, or have room set aside beyond their length.
fn allocated_bytes(metadata: &Metadata) -> u64 {
    #[cfg(unix)]
    return 512 * std::os::unix::fs::MetadataExt::blocks(metadata);
    #[cfg(not(unix))]
    return metadata.len();
}

/// Drops a closed store from the page cache, on Linux. Dirty and mapped pages would stay.
pub fn evict(dir: &Path) -> Result<()> {
    if cfg!(target_os = "linux") {
        sync_files(dir)?;
        for (path, _) in files(dir)? {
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
