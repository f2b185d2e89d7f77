//! What the operating system can tell and do: the machine, its page cache and its disks.

use std::path::{Path, PathBuf};
use std::time::Instant;
use std::{fmt, fs, io};

use serde::Serialize;
use sysinfo::{CpuRefreshKind, MemoryRefreshKind, RefreshKind, System};

use crate::format::size;

pub(crate) use platform::{free_bytes, why_never_cold};

/// The computer and the build. Displays as its processor, cores, memory and operating system.
///
/// ```
/// println!("Measured on {}", naydb_bench::system::Machine::this());
/// ```
#[derive(Debug, Serialize)]
pub struct Machine {
    pub(crate) cpu: String,
    pub(crate) cores: usize,
    pub(crate) memory_bytes: u64,
    pub(crate) os: String,
    pub(crate) vector_path: String,
    /// What reading the clock adds to each percentile.
    pub(crate) clock_ns: f64,
    pub(crate) debug_build: bool,
    pub(crate) version: &'static str,
}

impl Machine {
    /// The one that runs this program.
    pub fn this() -> Self {
        let wanted = RefreshKind::nothing()
            .with_cpu(CpuRefreshKind::nothing())
            .with_memory(MemoryRefreshKind::nothing().with_ram());
        let system = System::new_with_specifics(wanted).ok();
        let brand = system
            .as_ref()
            .and_then(|system| Some(system.cpus().first()?.brand().trim()));
        Self {
            cpu: brand
                .filter(|brand| !brand.is_empty())
                .unwrap_or(std::env::consts::ARCH)
                .into(),
            cores: std::thread::available_parallelism().map_or(1, usize::from),
            memory_bytes: system.as_ref().map_or(0, System::total_memory),
            os: System::long_os_version().unwrap_or_else(|_| std::env::consts::OS.into()),
            vector_path: ohbf::CodePath::current().to_string(),
            clock_ns: clock_ns(),
            debug_build: cfg!(debug_assertions),
            version: env!("CARGO_PKG_VERSION"),
        }
    }
}

impl fmt::Display for Machine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { cpu, cores, os, .. } = self;
        write!(f, "{cpu}, {cores} cores, {}, {os}", size(self.memory_bytes))
    }
}

/// The bytes that this process has had fetched from storage devices. Only Linux tells.
pub fn kernel_bytes_read() -> Option<u64> {
    io_count("self", "read_bytes: ")
}

/// As [`kernel_bytes_read`], for the calling thread alone.
pub fn kernel_bytes_read_by_thread() -> Option<u64> {
    io_count("thread-self", "read_bytes: ")
}

/// The bytes of files on storage devices that this process has changed, by system calls or through
/// memory maps, in whole pages. Only Linux tells.
pub fn kernel_bytes_written() -> Option<u64> {
    io_count("self", "write_bytes: ")
}

fn io_count(task: &str, label: &str) -> Option<u64> {
    let counts = fs::read_to_string(format!("/proc/{task}/io")).ok()?;
    let count = counts.lines().find_map(|line| line.strip_prefix(label))?;
    count.parse().ok()
}

/// Drops a file from the page cache, except for pages that are mapped or not yet written back.
///
/// # Errors
///
/// If the file cannot be opened, or the system is not Linux.
pub fn evict(path: &Path) -> io::Result<()> {
    platform::evict(path)
}

/// The temporary directory. Many systems keep `/tmp` in memory, where no read is ever cold.
pub(crate) fn temp_dir() -> PathBuf {
    let (usual, on_disk) = (std::env::temp_dir(), Path::new("/var/tmp"));
    let is_better = std::env::var_os("TMPDIR").is_none()
        && why_never_cold(&usual).is_some()
        && why_never_cold(on_disk).is_none()
        && on_disk.is_dir();
    if is_better { on_disk.into() } else { usual }
}

/// The median time of nothing at all.
fn clock_ns() -> f64 {
    let mut samples: Vec<_> = (0..1_001).map(|_| Instant::now().elapsed()).collect();
    samples.sort();
    samples[samples.len() / 2].as_nanos() as f64
}

#[cfg(target_os = "linux")]
mod platform {
    use std::fs::File;
    use std::io;
    use std::path::Path;

    use rustix::fs::{Advice, FsWord, fadvise, statfs, statvfs};

    const TMPFS_MAGIC: FsWord = 0x0102_1994;

    pub(crate) fn why_never_cold(dir: &Path) -> Option<&'static str> {
        if statfs(dir).is_ok_and(|filesystem| filesystem.f_type == TMPFS_MAGIC) {
            Some("the scratch directory is in memory (tmpfs); give --dir a place on a disk")
        } else if super::kernel_bytes_read().is_none() {
            Some("this kernel does not count a process's reads in /proc/self/io")
        } else {
            None
        }
    }

    pub(crate) fn evict(path: &Path) -> io::Result<()> {
        Ok(fadvise(File::open(path)?, 0, None, Advice::DontNeed)?)
    }

    pub(crate) fn free_bytes(dir: &Path) -> Option<u64> {
        let filesystem = statvfs(dir)
            .ok()
            .filter(|filesystem| filesystem.f_blocks > 0)?;
        Some(filesystem.f_bavail.saturating_mul(filesystem.f_frsize))
    }
}

#[cfg(not(target_os = "linux"))]
mod platform {
    use std::io;
    use std::path::Path;

    pub(crate) fn why_never_cold(_dir: &Path) -> Option<&'static str> {
        Some("evicting files from the page cache needs Linux")
    }

    pub(crate) fn evict(_path: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub(crate) fn free_bytes(_dir: &Path) -> Option<u64> {
        None
    }
}
