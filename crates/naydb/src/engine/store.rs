//! What all threads of an open store share, and the locks that guard it.

mod commit;
mod health;
mod reserve;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::thread::{Thread, ThreadId};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use self::commit::Committer;
pub(crate) use self::health::Health;
use super::disk::{Allowance, DiskBudget};
use super::schedule::Schedule;
use super::stamp::Stamp;
use super::state::State;
use crate::base::clock::Clock;
use crate::base::entry::KeyspaceId;
use crate::base::options::Options;
use crate::base::stats::UpkeepStats;
use crate::fs::Directory;
use crate::read::timeline::Timeline;
use crate::table::TableFile;
use crate::tree::keyspace::KeyspaceMeta;
use crate::tree::manifest::Manifest;
use crate::tree::run::NewFiles;
use crate::wal::{Log, WriteBatch};

/// A thread takes the six locks in the order of their fields. A read takes none of them.
///
/// A function that needs a lock to be held takes what the lock guards as an argument.
pub(crate) struct Store {
    pub options: Options,
    pub dir: Directory,
    pub files: NewFiles,
    pub clock: Arc<Clock>,
    pub health: Health,
    /// What readers see of `state`, and the last sequence number.
    pub timeline: Timeline,

    /// Held for the whole of a flush. Only its holder retires a write buffer, deletes a log that has
    /// records, or writes a range table.
    pub(super) flusher: Mutex<Flusher>,
    /// Held while a batch is logged and inserted, or a keyspace is changed. Only its holder gives out a
    /// sequence number. It is not held while a batch is synced, but a change to a keyspace, the last
    /// flush before an ingestion and the read of a compare-and-swap all happen under it.
    pub(super) writer: Mutex<Writer>,
    /// Held while the manifest is edited and written, and while a log is made for it to list.
    committer: Mutex<Committer>,
    /// The tables that the manifest no longer lists, but a reader may still hold. It is held while they
    /// are deleted, so that they are gone when any call to delete them returns.
    obsolete: Mutex<Vec<Arc<TableFile>>>,
    /// Held while a job of compaction is given out or taken back, but not while the job runs.
    pub(super) schedule: Mutex<Schedule>,
    /// Held, with no I/O, while the state is copied or replaced.
    state: Mutex<Arc<State>>,

    /// Signalled with `writer` when a favoured thread stops holding other writers back.
    pub(super) writers_released: Condvar,
    /// Signalled with `schedule` when a job ends.
    pub(super) job_ended: Condvar,
    /// The background threads, which each change of state wakes.
    pub(super) workers: OnceLock<Vec<Thread>>,
    /// The size of the last manifest written.
    manifest_bytes: AtomicU64,
    /// As many write buffers wait for their flush as may. Writers ask this without taking `state`.
    flush_is_behind: AtomicBool,
    /// The active write buffer is filling, so the background thread should make the next log.
    pub(super) wants_log: AtomicBool,
    is_closing: AtomicBool,
    /// How many calls of `compact` are under way. Meanwhile a flush reuses no dictionary, since that may
    /// hold pieces of the values which those calls erase.
    pub(super) compact_calls: AtomicUsize,
}

#[derive(Default)]
pub(super) struct Flusher {
    /// The store as it was when it was last found idle, with nothing to gain from a flush.
    pub idle: Option<Stamp<State>>,
    /// Each keyspace's `compaction_bytes` when its range table was last pruned.
    pub pruned_at: BTreeMap<KeyspaceId, u64>,
}

#[derive(Default)]
pub(super) struct Writer {
    /// The active write buffer's log, unless the store is read-only.
    pub log: Option<Arc<Log>>,
    /// A single write is packed here, so that it allocates nothing.
    pub batch: WriteBatch,
    /// What the active write buffer counts against its budget.
    pub buffered_bytes: usize,
    pub allowance: Allowance,
    /// The slowdown that writes have earned and not yet slept off.
    pub delay: Duration,
    /// A thread whose transaction or update keeps conflicting, and until when only it may write.
    pub favoured: Option<(ThreadId, Instant)>,
}

impl Store {
    /// Readers see no keyspace until a state is published.
    pub(super) fn new(
        options: &Options,
        dir: Directory,
        files: NewFiles,
        manifest: &Manifest,
    ) -> Self {
        Self {
            options: options.clone(),
            clock: Clock::new(options.manual_clock.clone(), manifest.clock).into(),
            health: Health::new(dir.path(), options.is_read_only()),
            dir,
            files,
            timeline: Timeline::default(),
            flusher: Mutex::default(),
            writer: Mutex::default(),
            committer: Mutex::default(),
            obsolete: Mutex::default(),
            schedule: Mutex::default(),
            state: Mutex::new(State::new(manifest.clone()).into()),
            writers_released: Condvar::new(),
            job_ended: Condvar::new(),
            workers: OnceLock::new(),
            manifest_bytes: AtomicU64::new(0),
            flush_is_behind: AtomicBool::new(false),
            wants_log: AtomicBool::new(false),
            is_closing: AtomicBool::new(false),
            compact_calls: AtomicUsize::new(0),
        }
    }

    pub fn state(&self) -> Arc<State> {
        self.state.lock().clone()
    }

    /// Fills in what the threads of upkeep know of the store and of `keyspace`.
    pub fn add_to(&self, keyspace: &KeyspaceMeta, stats: &mut UpkeepStats) {
        self.health.add_to(stats);
        self.schedule.lock().add_to(keyspace, stats);
    }

    /// Measures the disk's free space now.
    pub(super) fn disk_budget<'a>(&self, state: &'a State) -> DiskBudget<'a> {
        let manifest_bytes = self.manifest_bytes.load(Relaxed);
        DiskBudget::new(state, &self.options, self.dir.free_bytes(), manifest_bytes)
    }

    #[inline]
    pub(super) fn flush_is_behind(&self) -> bool {
        self.flush_is_behind.load(Relaxed)
    }

    pub(super) fn wake_workers(&self) {
        self.workers
            .get()
            .into_iter()
            .flatten()
            .for_each(Thread::unpark);
    }

    #[inline]
    pub(super) fn is_closing(&self) -> bool {
        self.is_closing.load(Relaxed)
    }

    pub(super) fn start_closing(&self) {
        self.is_closing.store(true, Relaxed);
        self.wake_workers();
    }
}
