//! What all threads of an open store share, and the one way in which its shape changes.
//!
//! Locks are taken in this order: `compacting`, `flushing`, `writer`, `committing`. Readers take
//! none of them.

mod state;

use std::collections::HashSet;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::thread::Thread;

use arc_swap::ArcSwap;
use parking_lot::Mutex;

pub(crate) use self::state::State;
use crate::base::error::{Error, Result};
use crate::base::options::Options;
use crate::fs::Directory;
use crate::table::cache::TableCache;
use crate::table::{Table, TableSettings};
use crate::tree::manifest::Manifest;
use crate::tree::run::RunWriter;
use crate::tree::snapshots::Snapshots;
use crate::tree::view::View;
use crate::wal::Log;

/// What the one writer at a time owns.
#[derive(Default)]
pub(crate) struct Writer {
    /// A read-only store has none.
    pub log: Option<Arc<Log>>,
    /// What has gone into the memtables since the log was started.
    pub buffered_bytes: usize,
}

impl Writer {
    pub fn log(&self) -> Result<&Arc<Log>> {
        self.log.as_ref().ok_or(Error::ReadOnly)
    }
}

pub(crate) struct Store {
    pub options: Options,
    pub cache: Arc<TableCache>,
    pub snapshots: Snapshots,
    pub writer: Mutex<Writer>,
    /// One flush and one compaction run at a time, on whichever thread holds these.
    pub flushing: Mutex<()>,
    pub compacting: Mutex<()>,
    /// The background threads, which each commit wakes.
    pub workers: Mutex<Vec<Thread>>,
    pub closing: AtomicBool,
    committing: Mutex<()>,
    state: ArcSwap<State>,
    next_file: AtomicU64,
    /// Tables that the manifest no longer lists, but a reader may still hold.
    obsolete: Mutex<Vec<Arc<Table>>>,
    /// Held while those are deleted, so that a sweep returns only when they are gone.
    sweeping: Mutex<()>,
    failure: OnceLock<Error>,
}

impl Store {
    pub fn new(
        options: Options,
        cache: Arc<TableCache>,
        state: State,
        snapshots: Snapshots,
        next_file: u64,
    ) -> Self {
        Self {
            options,
            cache,
            snapshots,
            writer: Mutex::default(),
            flushing: Mutex::default(),
            compacting: Mutex::default(),
            workers: Mutex::default(),
            closing: AtomicBool::new(false),
            committing: Mutex::default(),
            state: ArcSwap::from_pointee(state),
            next_file: AtomicU64::new(next_file),
            obsolete: Mutex::default(),
            sweeping: Mutex::default(),
            failure: OnceLock::new(),
        }
    }

    pub fn dir(&self) -> &Directory {
        &self.cache.dir
    }

    pub fn state(&self) -> Arc<State> {
        self.state.load_full()
    }

    pub fn manifest_of(&self, state: &State) -> Manifest {
        state.to_manifest(self.snapshots.published(), self.next_file.load(Relaxed))
    }

    pub fn new_file_number(&self) -> u64 {
        self.next_file.fetch_add(1, Relaxed)
    }

    pub fn run_writer(&self, settings: TableSettings) -> RunWriter<'_> {
        RunWriter::new(
            &self.cache,
            &self.next_file,
            self.options.table_bytes,
            settings,
        )
    }

    #[inline]
    pub fn check_writable(&self) -> Result<()> {
        match self.failure.get() {
            Some(cause) => Err(Error::Halted {
                cause: Box::new(cause.clone()),
            }),
            None if self.options.read_only => Err(Error::ReadOnly),
            None => Ok(()),
        }
    }

    /// Runs a job that changes files. If it fails or panics, what is on disk is unknown, so the
    /// store writes and deletes nothing more.
    #[inline]
    pub fn guarded<T>(&self, job: impl FnOnce() -> Result<T>) -> Result<T> {
        self.check_writable()?;
        let result = panic::catch_unwind(AssertUnwindSafe(job)).unwrap_or_else(|panic| {
            let text = panic
                .downcast_ref::<String>()
                .map(String::as_str)
                .or(panic.downcast_ref().copied());
            Err(Error::Panicked {
                message: text.unwrap_or("no message").to_owned(),
            })
        });
        result.inspect_err(|error| {
            if self.failure.set(error.clone()).is_ok() {
                log::error!(
                    "the store in {} takes no more writes: {error}",
                    self.dir().path().display()
                );
            }
        })
    }

    /// Changes the store's shape: edits a copy of the state, writes it as the manifest, shows it
    /// to readers, and only then lets go of the files that it no longer lists. `written` are new
    /// tables; any that `edit` leaves out are deleted.
    pub fn commit(
        &self,
        written: &[Arc<Table>],
        edit: impl FnOnce(&mut State) -> Result<()>,
    ) -> Result<()> {
        let committing = self.committing.lock();
        let old = self.state();
        let new = self.guarded(|| {
            let mut new = State::clone(&old);
            edit(&mut new)?;
            self.manifest_of(&new).write(self.dir())?;
            let new = Arc::new(new);
            self.publish(&old, &new)?;
            Ok(new)
        })?;
        drop(committing);

        let listed: HashSet<_> = new.tables().map(|table| table.meta.number).collect();
        let unlisted = old
            .tables()
            .chain(written)
            .filter(|table| !listed.contains(&table.meta.number));
        self.obsolete.lock().extend(unlisted.cloned());
        self.workers.lock().iter().for_each(Thread::unpark);
        Ok(())
    }

    fn publish(&self, old: &State, new: &Arc<State>) -> Result<()> {
        for (tree, view) in new.keyspaces.values() {
            tree.publish(view.clone());
        }
        for (tree, view) in old
            .keyspaces
            .values()
            .filter(|(tree, _)| !new.keyspaces.contains_key(&tree.id))
        {
            tree.publish(Arc::new(View {
                dropped: true,
                ..View::empty(view.options.clone(), 0)?
            }));
        }
        self.state.store(new.clone());
        Ok(())
    }

    /// Deletes the obsolete tables that no reader holds any more. A reader never does this
    /// itself, since unmapping and removing a file takes milliseconds.
    pub fn sweep(&self) {
        // An error here means a halted store, which deletes nothing.
        let _ = self.guarded(|| {
            let _sweeping = self.sweeping.lock();
            let obsolete = std::mem::take(&mut *self.obsolete.lock());
            for table in obsolete {
                match Arc::try_unwrap(table) {
                    Ok(table) => table.delete(),
                    Err(held) => self.obsolete.lock().push(held),
                }
            }
            Ok(())
        });
    }
}
