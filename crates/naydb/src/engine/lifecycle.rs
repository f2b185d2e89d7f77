//! The life of an open store: its start, leaving a halt, and its end.

use std::mem;
use std::path::Path;
use std::sync::Arc;
use std::thread::JoinHandle;

use parking_lot::Mutex;

use super::open::recovery::RecoveryReport;
use super::open::{self, Hold};
use super::store::Store;
use super::{flush, logs, workers};
use crate::base::error::{Error, Result};
use crate::base::options::Options;
use crate::fs::{FileName, FileSystem};
use crate::read::view::Views;
use crate::structures::published::Held;

/// An open store with its threads and its lock. Dropping it closes the store.
pub(crate) struct Engine {
    store: Arc<Store>,
    pub recovery: RecoveryReport,
    threads: Vec<JoinHandle<()>>,
    /// Last, so that the lock outlasts the tables' maps and descriptors.
    hold: Mutex<Hold>,
    /// Tells the process that opened the store from its children, unless the store is read-only.
    owner: Option<forkguard::Guard>,
}

impl Engine {
    /// Without `threads`, jobs run only when a caller or a stalled writer runs them.
    pub fn open(
        options: &Options,
        fs: &Arc<dyn FileSystem>,
        path: &Path,
        threads: bool,
    ) -> Result<Self> {
        let owner = (!options.is_read_only())
            .then(forkguard::Guard::try_new)
            .transpose();
        let owner = owner
            .map_err(|cause| Error::io("watch for forks of", path, std::io::Error::other(cause)))?;
        let (store, hold, recovery) = open::open(options, fs, path)?;
        let mut engine = Self {
            store: Arc::new(store),
            recovery,
            threads: Vec::new(),
            hold: Mutex::new(hold),
            owner,
        };
        if threads && !options.is_read_only() {
            workers::start(&engine.store, &mut engine.threads)?;
        }
        Ok(engine)
    }

    /// Whether this is a forked child's copy of a store that was opened for writing. The threads and the
    /// files are then the parent's, and any lock may have been copied while it was held.
    #[inline(always)]
    pub fn is_forked(&self) -> bool {
        self.owner
            .clone()
            .is_some_and(|mut owner| owner.detected_fork())
    }

    /// Every call on the store starts here, so that no call in a forked child reaches a lock or a file.
    #[inline(always)]
    pub fn store(&self) -> Result<&Store> {
        if self.is_forked() {
            return Err(self.forked());
        }
        Ok(&self.store)
    }

    /// For a handle that calls [`store`](Self::store) before each use of it.
    pub fn shared_store(&self) -> Arc<Store> {
        self.store.clone()
    }

    #[cold]
    fn forked(&self) -> Error {
        let path = self.path().to_owned();
        Error::Forked { path }
    }

    pub fn path(&self) -> &Path {
        self.store.dir.path()
    }

    /// Taking these needs no lock, so a forked child may too.
    pub fn views(&self) -> Held<'_, Views> {
        self.store.timeline.views()
    }

    /// Brings a follower up to date. Any other store is so already.
    pub fn refresh(&self) -> Result<()> {
        let store = self.store()?;
        match &mut *self.hold.lock() {
            Hold::Follower(follower) => follower.refresh(store).map(drop),
            Hold::Lock(_) => Ok(()),
        }
    }

    /// Leaves a halt by making the disk agree with memory again. No log is trusted any more, so all
    /// that they held goes into tables before the next write is let in.
    pub fn resume(&self) -> Result<()> {
        let store = self.store()?;
        let flusher = store.flusher.lock();
        let mut writer = store.writer.lock();
        if !store.leave_halt() {
            return store.health.check_writable();
        }
        // A flush starts the next write buffer on the spare log, so it takes a second to retire that too.
        let flushes = 1 + usize::from(store.state().spare_log.is_some());
        // The commit comes first, since nobody knows which manifest the disk holds.
        let flushed = store.commit_manifest(&[], |_| ()).and_then(|()| {
            (0..flushes).try_for_each(|_| flush::flush_all_locked(store, &flusher, &mut writer))
        });
        store.health.halt_on_error(flushed)?;
        log::info!(
            "the store in {} takes writes again",
            store.dir.path().display()
        );
        Ok(())
    }

    /// Closes the store if this is the last handle, or else syncs.
    pub fn close_handle(mut self: Arc<Self>) -> Result<()> {
        if self.store()?.options.is_read_only() {
            return Ok(());
        }
        match Arc::get_mut(&mut self) {
            Some(engine) => engine.close(),
            None => logs::sync(&self.store),
        }
    }

    /// Ends the threads and syncs. Only the first call does anything.
    fn close(&mut self) -> Result<()> {
        if self.is_forked() {
            mem::forget((mem::take(&mut self.threads), self.store.clone()));
            return Ok(());
        }
        if self.store.is_closing() || self.store.options.is_read_only() {
            return Ok(());
        }
        self.store.start_closing();
        for thread in self.threads.drain(..) {
            let _ = thread.join();
        }
        let closed = self.store.health.guard(|| finish_logs(&self.store));
        self.store.delete_obsolete();
        closed
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        // The next open recovers as after a crash.
        if let Err(error) = self.close() {
            log::warn!(
                "closing the store in {} failed: {error}",
                self.store.dir.path().display()
            );
        }
    }
}

/// Syncs the logs and records their lengths, so that the next open can prove any damage to them.
fn finish_logs(store: &Store) -> Result<()> {
    let state = store.state();
    let mut metas = state.manifest.logs.clone();
    for log in state.open_logs() {
        let finished = store.health.halt_on_error(log.finish())?;
        for meta in metas
            .iter_mut()
            .filter(|meta| meta.number == finished.number)
        {
            *meta = finished;
        }
    }
    drop(state);
    let empty: Vec<_> = metas
        .extract_if(.., |log| log.record_bytes() == 0)
        .collect();
    logs::check_exist(store, &metas)?;
    store.commit_manifest(&[], |manifest| {
        manifest.logs = metas;
        manifest.last_seq = store.timeline.published();
    })?;
    for log in empty {
        store.dir.discard(FileName::Log(log.number));
    }
    Ok(())
}
