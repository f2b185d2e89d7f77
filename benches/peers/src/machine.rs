//! The machine: what it is, what it has read, and what it keeps in memory.

use std::{env, fs, thread};

use anyhow::Result;

use crate::args::Args;
use crate::data::VALUE_BYTES;
use crate::report::count;

pub fn print(args: &Args, rocksdb_version: &str) -> Result<()> {
    let cpu = proc_field("cpuinfo", "model name").unwrap_or_else(|| env::consts::ARCH.to_owned());
    let memory = memory_gib()
        .map(|gib| format!(", {gib:.1} GiB"))
        .unwrap_or_default();
    let kernel = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
    let cores = thread::available_parallelism()?;
    println!(
        "- Machine: {cpu}, {cores} cores{memory}, {} {}",
        env::consts::OS,
        kernel.trim()
    );
    let lmdb = heed::lmdb_version();
    println!(
        "- Versions: naydb {} ({} path), RocksDB {} (crate {}), fjall {}, LMDB {}.{}.{} (heed {}), redb {}",
        locked_version("naydb"),
        ohbf::CodePath::current(),
        rocksdb_version,
        locked_version("rocksdb"),
        locked_version("fjall"),
        lmdb.major,
        lmdb.minor,
        lmdb.patch,
        locked_version("heed"),
        locked_version("redb"),
    );
    println!(
        "- {} keys, {VALUE_BYTES}-byte values; medians of {} rounds ({} for load, full scan and gets beside a writer), with the range of the rounds' ratios\n",
        count(args.keys),
        args.rounds,
        args.long_rounds,
    );
    Ok(())
}

/// Bytes fetched from a device, or 0 where the system does not tell.
pub fn bytes_read_by_this_thread() -> u64 {
    let bytes = proc_field("thread-self/io", "read_bytes").and_then(|bytes| bytes.parse().ok());
    bytes.unwrap_or(0)
}

fn memory_gib() -> Option<f64> {
    let kib: f64 = proc_field("meminfo", "MemTotal")?
        .strip_suffix(" kB")?
        .parse()
        .ok()?;
    Some(kib / f64::from(1 << 20))
}

fn proc_field(file: &str, name: &str) -> Option<String> {
    let text = fs::read_to_string(format!("/proc/{file}")).ok()?;
    let (_, value) = text
        .lines()
        .find(|line| line.starts_with(name))?
        .split_once(':')?;
    Some(value.trim().to_owned())
}

fn locked_version(package: &str) -> &'static str {
    include_str!("../Cargo.lock")
        .split_once(&format!("name = \"{package}\""))
        .and_then(|(_, rest)| rest.split('"').nth(1))
        .unwrap_or("of unknown version")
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
