//! The rows that count bytes or runs.

use std::path::Path;
use std::process::{self, Command};
use std::sync::Barrier;
use std::time::Duration;
use std::{env, thread};

use anyhow::{Result, ensure};
use naydb::{Db, Options};
use tempfile::TempDir;

use crate::Figure;
use crate::measure::{
    KEY_BYTES, VALUE, ascending_key, bytes_in, heap_bytes, micros_each, peak_table_bytes,
    put_random, random_key, scratch, settle, times, written_bytes,
};

/// Set for a child process, to the store that it should write to.
pub const CHILD_STORE: &str = "NAYDB_CLIFFS_STORE";

const ENTRY_BYTES: u64 = KEY_BYTES + VALUE.len() as u64;

pub fn reclaim(scale: u64) -> Result<Vec<Figure>> {
    const LARGE: [u8; 4000] = [7; _];
    let (keys, (dir, db)) = (60_000 * scale, scratch(&Options::new())?);
    for number in 0..keys {
        db.put(random_key(number), LARGE)?;
    }
    for number in (0..keys).filter(|number| number % 20 != 0) {
        db.delete(random_key(number))?;
    }
    thread::sleep(Duration::from_secs(10));
    let live = keys / 20 * (KEY_BYTES + LARGE.len() as u64);
    let disk = times(bytes_in(dir.path(), "")?, live);

    drop(db);
    let db = Db::open(&dir)?;
    db.first_key_value()?;
    let skipped = db.stats().scan_entries_skipped.to_string();
    Ok(vec![
        Figure::new("Disk over live data, 10 s later", disk, "At most 2x"),
        Figure::new("Entries before the first, reopened", skipped, "Few"),
    ])
}

/// All that `load` and the upkeep after it write, logs included.
fn written_by(load: impl FnOnce() -> Result<()>) -> Result<u64> {
    let before = written_bytes()?;
    load()?;
    settle()?;
    Ok(written_bytes()? - before)
}

pub fn ascending(scale: u64) -> Result<Vec<Figure>> {
    let keys = 500_000 * scale;
    let small = Options::new().memtable_bytes(4 << 20).table_bytes(1 << 20);
    let mut figures = Vec::new();
    for (what, has_ends, right) in [
        ("Written over data", false, "At most 2.3x"),
        ("With a key updated at each end", true, "At most 3x"),
    ] {
        let (_dir, db) = scratch(&small)?;
        let written = written_by(|| {
            for number in 0..keys {
                db.put(ascending_key(number), VALUE)?;
                if has_ends && number % 1000 == 0 {
                    db.put([], number.to_le_bytes())?;
                    db.put([u8::MAX], number.to_le_bytes())?;
                }
            }
            Ok(())
        })?;
        figures.push(Figure::new(what, times(written, keys * ENTRY_BYTES), right));
    }
    Ok(figures)
}

pub fn random_load(scale: u64) -> Result<Vec<Figure>> {
    let (keys, (_dir, db)) = (3_000_000 * scale, scratch(&Options::new())?);
    let written = times(written_by(|| put_random(&db, keys))?, keys * ENTRY_BYTES);
    let right = "At most 3.5x at scale 1";
    Ok(vec![Figure::new("Written over data", written, right)])
}

pub fn mixed_sizes(scale: u64) -> Result<Vec<Figure>> {
    const RECORD: [u8; 32] = [7; _];
    let (items, updates) = (4000 * scale, 1_000_000 * scale);
    let ((_dir, db), large) = (scratch(&Options::new())?, vec![7; 100_000]);
    for item in 0..items {
        db.put(ascending_key(2 * item), &large)?;
        db.put(ascending_key(2 * item + 1), RECORD)?;
    }
    db.flush()?;
    settle()?;
    let written = written_by(|| {
        for update in 1..=updates {
            let item = ohbf::hash(&update.to_le_bytes()) % items;
            db.put(ascending_key(2 * item + 1), RECORD)?;
            if update % 100_000 == 0 {
                db.flush()?;
            }
        }
        Ok(())
    })?;
    let ratio = times(written, updates * (KEY_BYTES + RECORD.len() as u64));
    let figure = Figure::new("Written over the updates", ratio, "At most 4x");
    Ok(vec![figure])
}

pub fn retention(scale: u64) -> Result<Vec<Figure>> {
    const WINDOWS: u64 = 5;
    const EVENT: [u8; 1000 - KEY_BYTES as usize] = [7; _];
    let (window, (dir, db)) = (250_000 * scale, scratch(&Options::new())?);
    let before = written_bytes()?;
    let peak = peak_table_bytes(dir.path(), || {
        for number in 0..WINDOWS * window {
            db.put(ascending_key(number), EVENT)?;
            if let Some(oldest) = number.checked_sub(window) {
                db.delete(ascending_key(oldest))?;
            }
        }
        Ok(())
    })?;
    let written = times(written_bytes()? - before, WINDOWS * window * 1000);
    let peak = times(peak, window * 1000);
    Ok(vec![
        Figure::new("Peak of tables over the window", peak, "At most 2.5x"),
        Figure::new("Written over data", written, "Level"),
    ])
}

pub fn room_for_compact(scale: u64) -> Result<Vec<Figure>> {
    let (dir, db) = scratch(&Options::new())?;
    put_random(&db, 2_000_000 * scale)?;
    db.flush()?;
    settle()?;
    let (before, runs) = (bytes_in(dir.path(), ".table")?, db.stats().total().runs);
    let peak = peak_table_bytes(dir.path(), || Ok(db.compact()?))?;
    let [extra, before] = [peak.saturating_sub(before), before].map(|bytes| bytes >> 20);
    let room = format!("{extra} MiB, for {before} MiB in {runs} runs");
    let figure = Figure::new("Room taken", room, "A few tables of 64 MiB");
    Ok(vec![figure])
}

pub fn processes(scale: u64) -> Result<Vec<Figure>> {
    let (dir, count, mut runs) = (TempDir::new()?, 300 * scale, 0);
    let mut child = Command::new(env::current_exe()?);
    child.env(CHILD_STORE, dir.path());
    let micros = micros_each(count, |_| {
        ensure!(child.status()?.success(), "a child process failed");
        let db = Options::new().read_only(true).open(&dir)?;
        runs = runs.max(db.stats().total().runs);
        Ok(())
    })?;
    let rows = Db::open(&dir)?.iter().count() as u64;
    ensure!(rows == count, "{rows} of {count} puts are there");
    Ok(vec![
        Figure::new("Most runs", runs.to_string(), "At most 12"),
        Figure::new("Each process", format!("{:.1} ms", micros / 1e3), "Level"),
    ])
}

pub fn put_and_exit(store: &Path) -> Result<()> {
    let db = Db::open(store)?;
    db.put(random_key(db.iter().count() as u64), VALUE)?;
    process::exit(0)
}

/// The scale multiplies the threads.
pub fn counters(scale: u64) -> Result<Vec<Figure>> {
    let (threads, (_dir, db)) = (256 * scale as usize, scratch(&Options::new())?);
    let mut keyspaces = Vec::new();
    for number in 0..1000 {
        keyspaces.push(db.keyspace(&number.to_string())?);
    }
    let barrier = Barrier::new(threads + 1);
    // The threads stand still between two waits, while their memory is looked at.
    let pause = || (barrier.wait(), barrier.wait());
    let look = || {
        barrier.wait();
        let bytes = heap_bytes();
        barrier.wait();
        bytes
    };
    let (before, after) = thread::scope(|scope| {
        for _ in 0..threads {
            scope.spawn(|| {
                pause();
                let is_absent = keyspaces.iter().all(|it| matches!(it.get("k"), Ok(None)));
                pause();
                assert!(is_absent);
            });
        }
        (look(), look())
    });
    let taken = format!("{} MB", after?.saturating_sub(before?) / 1_000_000);
    let what = format!("Memory for {threads} threads in 1,000 keyspaces");
    Ok(vec![Figure::new(what, taken, "At most 47 MB")])
}
