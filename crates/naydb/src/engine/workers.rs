//! The two threads that flush and compact, and the end of an open store's life.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crate::base::error::{Error, Result};
use crate::base::options::Options;
use crate::engine::compaction;
use crate::engine::flush;
use crate::engine::open::{self, RecoveryReport};
use crate::engine::store::Store;
use crate::engine::write;
use crate::fs::{Directory, FileLock};

/// Commits wake the workers. They also look this often for what a released snapshot or a
/// finished scan has made possible.
const IDLE_PERIOD: Duration = Duration::from_secs(1);

/// Scans skip this many tombstones slowly enough that settling flushes them out of a memtable.
const MANY_TOMBSTONES: u64 = 1024;

/// An open store with its threads and its lock. Dropping it closes the store.
pub(crate) struct Running {
    pub store: Arc<Store>,
    pub recovery: RecoveryReport,
    threads: Vec<JoinHandle<()>>,
    _lock: FileLock,
}

impl Running {
    /// Without `threads`, jobs run only when a caller or a stalled writer runs them.
    pub fn open(options: &Options, dir: Directory, threads: bool) -> Result<Self> {
        let (store, lock, recovery) = open::open(options, dir)?;
        let mut running = Self {
            store: Arc::new(store),
            recovery,
            threads: Vec::new(),
            _lock: lock,
        };
        if threads && !options.read_only {
            running.spawn("naydb-flush", |store| flush::step_if(store, || true))?;
            running.spawn("naydb-compact", |store| compaction::step_if(store, || true))?;
        }
        Ok(running)
    }

    fn spawn(&mut self, name: &str, step: fn(&Store) -> Result<bool>) -> Result<()> {
        let store = self.store.clone();
        let work = move || {
            while !store.closing.load(Relaxed) {
                match step(&store) {
                    Ok(true) => {}
                    Ok(false) => thread::park_timeout(IDLE_PERIOD),
                    // The store has halted, and tells its writers why.
                    Err(_) => return,
                }
            }
        };
        let thread = thread::Builder::new().name(name.to_owned()).spawn(work);
        let thread = thread
            .map_err(|cause| Error::io("start a thread for", self.store.dir().path(), cause))?;
        self.store.workers.lock().push(thread.thread().clone());
        // It may have looked for work before a commit could wake it.
        thread.thread().unpark();
        self.threads.push(thread);
        Ok(())
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.store.closing.store(true, Relaxed);
        for thread in self.threads.drain(..) {
            thread.thread().unpark();
            let _ = thread.join();
        }
        // A failure is logged where it happens, and the next open recovers as after a crash.
        let _ = write::close(&self.store);
        self.store.sweep();
    }
}

/// Returns once no flush or compaction is due, taking part in the work.
pub(crate) fn settle(store: &Store) -> Result<()> {
    if store
        .state()
        .views()
        .any(|view| view.active().tombstones() >= MANY_TOMBSTONES)
    {
        write::flush_all(store)?;
    }
    flush::run_while(store, || true)?;
    compaction::run_while(store, || true)
}
