//! What tests, fuzzers and benchmarks need beyond the public API. Any release may change it.

pub mod decoders;

use std::path::Path;
use std::sync::Arc;

pub use bytes::Bytes;

use crate::api::{Db, Keyspace};
pub use crate::base::clock::ManualClock;
use crate::base::error::Result;
use crate::base::options::Options;
use crate::engine::lifecycle::Engine;
use crate::engine::policy::queue::Request;
use crate::engine::schedule::JobFilter;
use crate::engine::{compaction, flush};
pub use crate::fs::{FileLock, FileSystem, OpenDir, OsFileSystem, ReadFile, WriteFile};
pub use crate::table::filter::BloomFilter;
use crate::tools::repair::{self, RepairReport};

/// Opens a store on `fs`. Without `background`, it has no threads: jobs run only when a call
/// needs them or a step below is called, so a run is repeatable.
pub fn open_with(
    options: &Options,
    fs: Arc<dyn FileSystem>,
    path: &Path,
    background: bool,
) -> Result<Db> {
    Db::new(Engine::open(options, &fs, path, background)?)
}

/// `options` with `clock` in place of the system's.
pub fn with_clock(mut options: Options, clock: &ManualClock) -> Options {
    options.manual_clock = Some(clock.clone());
    options
}

/// [`repair`](crate::repair()) on `fs`.
pub fn repair_with(fs: Arc<dyn FileSystem>, from: &Path, to: &Path) -> Result<RepairReport> {
    repair::repair_on(&fs, from, to)
}

/// Flushes the oldest immutable write buffer, and says whether there was one.
pub fn flush_step(db: &Db) -> Result<bool> {
    flush::flush_one_if(db.store()?, || true)
}

/// Takes one step of a compaction, and says whether any was due.
pub fn compaction_step(db: &Db) -> Result<bool> {
    compaction::run_next_merge(db.store()?, JobFilter::ALL)
}

/// Flushes, then merges level 0 into a new level 1 above the older levels. With automatic
/// compaction off, this builds a tree of any shape from the bottom up.
pub fn stack_level(keyspace: &Keyspace) -> Result<()> {
    keyspace.flush()?;
    compaction::compact(
        keyspace.store()?,
        &[keyspace.identity().id],
        Request::Level0,
    )
}
