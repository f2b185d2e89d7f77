//! What all threads of an open store share, and the locks that guard it.

mod commit;
mod health;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread::Thread;
use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard};

pub(super) use self::commit::Adding;
use self::commit::Committer;
pub(crate) use self::health::Health;
use super::policy::Sizes;
use super::policy::agenda::Agenda;
use super::review::Review;
use super::state::{Shape, State};
use crate::base::clock::Clock;
use crate::base::entry::{KeyspaceId, Stored};
use crate::base::error::Result;
use crate::base::options::Options;
use crate::fs::Directory;
use crate::read::{Reader, get_now};
use crate::structures::published::{Held, Published, Retired};
use crate::table::TableFile;
use crate::tree::garbage::Horizon;
use crate::tree::manifest::Manifest;
use crate::tree::run::NewFiles;
use crate::tree::snapshots::Snapshots;
use crate::tree::view::{Tree, View};

/// A thread takes the locks in the order of these fields. Readers take none.
pub(crate) struct Store {
    pub options: Options,
    pub dir: Directory,
    pub files: NewFiles,
    pub snapshots: Snapshots,
    pub health: Health,
    pub clock: Arc<Clock>,

    /// Guards the immutable write buffers and their logs: only its holder flushes or deletes one.
    flushing: Mutex<()>,
    /// Guards the active write buffer, the next sequence number and the set of keyspaces.
    writer: Mutex<Writer>,
    /// Held while a spare log is made, so that there is never a second.
    making_log: Mutex<()>,
    /// Guards the manifest file, the reserve, and `state.shape`, which is its twin.
    committing: Mutex<Committer>,
    /// Held, without any I/O, while `state` is replaced.
    publishing: Mutex<()>,
    /// Held while obsolete tables are deleted, so that they are gone when any such call returns.
    deleting: Mutex<()>,
    /// Tables that the manifest no longer lists, but a reader may still hold.
    obsolete: Mutex<Vec<Arc<TableFile>>>,
    /// Guards which compactions are under way. It is not held during their steps.
    schedule: Mutex<Schedule>,
    step_ended: Condvar,
    /// The background threads, which each change of state wakes.
    workers: Mutex<Vec<Thread>>,

    state: Published<State>,
    /// Those that were replaced while a reader may have had them.
    retired_states: Retired<State>,
    retired_views: Retired<View>,
    manifest_bytes: AtomicU64,
    /// The active write buffer is filling, so a background thread should make the next log.
    wants_log: AtomicBool,
    is_closing: AtomicBool,
}

/// What the one writer at a time keeps count of.
#[derive(Default)]
pub(super) struct Writer {
    /// What the active write buffer counts against its budget.
    pub buffered_bytes: usize,
    /// How much more may be logged before the disk's free space is looked at again.
    pub allowance: Allowance,
    /// The slowdown that writes have earned and not yet slept off.
    pub delay: Duration,
}

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Allowance {
    pub for_puts: u64,
    pub for_deletes: u64,
}

impl Allowance {
    #[inline]
    pub fn for_write(&self, only_deletes: bool) -> u64 {
        if only_deletes {
            self.for_deletes
        } else {
            self.for_puts
        }
    }

    #[inline]
    pub fn spend(&mut self, bytes: u64) {
        self.for_puts = self.for_puts.saturating_sub(bytes);
        self.for_deletes = self.for_deletes.saturating_sub(bytes);
    }
}

#[derive(Default)]
pub(super) struct Schedule {
    pub agendas: BTreeMap<KeyspaceId, Agenda>,
    /// The last looks for tables to survey, and for tables to discard.
    pub surveys: BTreeMap<KeyspaceId, Review>,
    pub discards: BTreeMap<KeyspaceId, Review>,
    /// The keyspace that last had a turn.
    pub turn: KeyspaceId,
}

impl Store {
    /// It has no keyspaces until a state is published.
    pub(super) fn new(options: &Options, dir: Directory, files: NewFiles) -> Self {
        let clock = Clock::new(options.manual_clock.clone());
        Self {
            clock: clock.clone(),
            options: options.clone(),
            health: Health::new(dir.path(), options.is_read_only()),
            dir,
            files,
            snapshots: Snapshots::new(0),
            flushing: Mutex::default(),
            writer: Mutex::default(),
            making_log: Mutex::default(),
            committing: Mutex::default(),
            publishing: Mutex::default(),
            deleting: Mutex::default(),
            obsolete: Mutex::default(),
            schedule: Mutex::default(),
            step_ended: Condvar::new(),
            workers: Mutex::default(),
            state: Published::new(Arc::new(State {
                clock,
                ..State::default()
            })),
            retired_states: Retired::default(),
            retired_views: Retired::default(),
            manifest_bytes: AtomicU64::new(0),
            wants_log: AtomicBool::new(false),
            is_closing: AtomicBool::new(false),
        }
    }

    pub fn state(&self) -> Arc<State> {
        self.state.get()
    }

    /// The same, quicker, for a caller that lets go of it at once.
    #[inline]
    pub(super) fn peek(&self) -> Held<'_, State> {
        self.state.read()
    }

    /// Reads a keyspace as it is now.
    #[inline(always)]
    pub fn reader<'a>(&self, tree: &'a Tree) -> Result<Reader<'a>> {
        if self.options.follow {
            return self.follower_reader(tree);
        }
        Reader::now(tree, &self.snapshots)
    }

    /// `self.reader(tree)?.get_with(key, read)`, but quicker.
    #[inline(always)]
    pub fn lookup<T>(
        &self,
        tree: &Tree,
        key: &[u8],
        read: impl FnOnce(Stored<'_>) -> T,
    ) -> Result<Option<T>> {
        let snapshots = (!self.options.follow).then_some(&self.snapshots);
        get_now(tree, snapshots, || self.reader(tree), key, read)
    }

    /// A refresh replaces the views one by one, but the state at once.
    #[inline(never)]
    fn follower_reader<'a>(&self, tree: &'a Tree) -> Result<Reader<'a>> {
        self.peek().reader(tree)
    }

    pub fn manifest_of(&self, shape: &Shape) -> Manifest {
        let files = &self.files;
        shape.to_manifest(
            files.store_id,
            files.next_number(),
            self.health.stall_micros(),
        )
    }

    pub(super) fn horizon(&self) -> Horizon {
        Horizon {
            oldest_snapshot: self.snapshots.oldest(),
            now: self.clock.now(),
        }
    }

    pub(super) fn manifest_bytes(&self) -> u64 {
        self.manifest_bytes.load(Relaxed)
    }

    pub(super) fn sizes(&self) -> Sizes {
        /// A compaction needs room for one table of each run, so a tight disk gets smaller ones.
        const TABLES_IN_FREE_SPACE: u64 = 32;
        const MIN_TABLE_BYTES: u64 = 256 << 10;
        /// Each step writes a manifest, which should be a small part of its work.
        const MANIFESTS_IN_STEP: u64 = 4;
        let fitting = self
            .dir
            .free_bytes()
            .map_or(u64::MAX, |free| free / TABLES_IN_FREE_SPACE);
        let table_bytes = (self.options.table_bytes as u64).min(fitting.max(MIN_TABLE_BYTES));
        Sizes {
            table_bytes,
            memtable_bytes: self.options.memtable_bytes as u64,
            step_bytes: table_bytes.max(MANIFESTS_IN_STEP * self.manifest_bytes()),
        }
    }

    pub(super) fn lock_flushing(&self) -> MutexGuard<'_, ()> {
        self.flushing.lock()
    }

    #[inline]
    pub(super) fn lock_writer(&self) -> MutexGuard<'_, Writer> {
        self.writer.lock()
    }

    pub(super) fn lock_making_log(&self) -> MutexGuard<'_, ()> {
        self.making_log.lock()
    }

    pub(super) fn lock_schedule(&self) -> MutexGuard<'_, Schedule> {
        self.schedule.lock()
    }

    pub(super) fn wait_for_step(&self, schedule: &mut MutexGuard<'_, Schedule>) {
        self.step_ended.wait(schedule);
    }

    pub(super) fn notify_step_ended(&self) {
        self.step_ended.notify_all();
    }

    pub(super) fn add_worker(&self, thread: Thread) {
        // It may have looked for work before a commit could wake it.
        thread.unpark();
        self.workers.lock().push(thread);
    }

    pub(super) fn has_workers(&self) -> bool {
        !self.workers.lock().is_empty()
    }

    pub(super) fn wake_workers(&self) {
        self.workers.lock().iter().for_each(Thread::unpark);
    }

    #[inline]
    pub(super) fn wants_log(&self) -> bool {
        self.wants_log.load(Relaxed)
    }

    pub(super) fn set_wants_log(&self, wants: bool) {
        self.wants_log.store(wants, Relaxed);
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
