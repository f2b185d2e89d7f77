//! Keys, stores, and ways to watch a store without doing its work for it.

use std::path::Path;
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Context, Result};
use naydb::{Db, Keyspace, Options};
use tempfile::TempDir;

pub const KEY_BYTES: u64 = 16;
pub const VALUE: [u8; 100] = [7; _];

pub fn ascending_key(number: u64) -> [u8; 16] {
    u128::from(number).to_be_bytes()
}

pub fn random_key(number: u64) -> [u8; 16] {
    let hash = ohbf::hash(&number.to_le_bytes());
    (u128::from(hash) << 64 | u128::from(number)).to_be_bytes()
}

pub fn scratch(options: &Options) -> Result<(TempDir, Db)> {
    let dir = TempDir::new()?;
    let db = options.open(&dir)?;
    Ok((dir, db))
}

pub fn put_random(keyspace: &Keyspace, keys: u64) -> Result<()> {
    for number in 0..keys {
        keyspace.put(random_key(number), VALUE)?;
    }
    Ok(())
}

/// The mean time of `work`, which is given each number below `times`.
pub fn micros_each(times: u64, mut work: impl FnMut(u64) -> Result<()>) -> Result<f64> {
    let start = Instant::now();
    for number in 0..times {
        work(number)?;
    }
    Ok(start.elapsed().as_secs_f64() * 1e6 / times as f64)
}

/// What this process has written so far.
pub fn written_bytes() -> Result<u64> {
    number_in("/proc/self/io", "wchar:")
}

pub fn heap_bytes() -> Result<u64> {
    Ok(number_in("/proc/self/status", "RssAnon:")? << 10)
}

fn number_in(path: &str, label: &str) -> Result<u64> {
    let text = fs::read_to_string(path).with_context(|| format!("cannot read {path}"))?;
    let mut words = text.split_whitespace().skip_while(|word| *word != label);
    let number = words
        .nth(1)
        .with_context(|| format!("{path} lacks {label}"));
    Ok(number?.parse()?)
}

/// Waits until the background threads have written nothing for longer than they take to notice an
/// idle store, and returns when they last did.
pub fn settle() -> Result<Instant> {
    let (mut written, mut since) = (written_bytes()?, Instant::now());
    while since.elapsed() < Duration::from_secs(3) {
        thread::sleep(Duration::from_millis(20));
        let now = written_bytes()?;
        if now != written {
            (written, since) = (now, Instant::now());
        }
    }
    Ok(since)
}

/// The size of the files whose names end in `suffix`. One that goes meanwhile counts as nothing.
pub fn bytes_in(dir: &Path, suffix: &str) -> Result<u64> {
    let mut bytes = 0;
    for entry in fs::read_dir(dir)? {
        let entry = entry?;
        if entry.file_name().to_string_lossy().ends_with(suffix) {
            bytes += entry.metadata().map_or(0, |file| file.len());
        }
    }
    Ok(bytes)
}

/// The most that the tables in `dir` are seen to take while `work` runs.
pub fn peak_table_bytes(dir: &Path, work: impl FnOnce() -> Result<()> + Send) -> Result<u64> {
    thread::scope(|scope| {
        let (worker, mut peak) = (scope.spawn(work), 0);
        while !worker.is_finished() {
            peak = peak.max(bytes_in(dir, ".table")?);
            thread::sleep(Duration::from_millis(5));
        }
        worker.join().expect("the load panicked")?;
        Ok(peak)
    })
}

pub fn times(amount: u64, base: u64) -> String {
    format!("{:.2}x", amount as f64 / base as f64)
}
