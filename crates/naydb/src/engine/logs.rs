//! Makes, changes and syncs the store's logs.
//!
//! The next log is made and listed ahead of time, and the old one is not synced when it is left. So
//! changing logs, which happens under the writer's lock, does no I/O.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::MutexGuard;

use super::store::{Store, Writer};
use crate::base::error::Result;
use crate::fs::FileName;
use crate::wal::{Log, LogMeta};

/// Makes sure that there is a spare log.
pub(super) fn make_spare(store: &Store) -> Result<()> {
    if store.state().spare_log.is_some() {
        return Ok(());
    }
    store
        .health
        .run_job("starting a log", || store.commit_spare_log(|_| ()))
}

/// Starts a new write buffer on the spare log, and says whether there was one.
pub(super) fn rotate(store: &Store, writer: &mut Writer) -> Result<bool> {
    let Some(log) = store.state().spare_log.clone() else {
        return Ok(false);
    };
    // A store that fills its buffers by itself will soon want another.
    let is_full = writer.buffered_bytes >= store.options.memtable_bytes;
    store.wants_log.store(is_full, Relaxed);
    store.update_state(|state| {
        state.spare_log = None;
        state.rotate(log.clone(), store.timeline.published(), &store.options)
    })?;
    (writer.log, writer.buffered_bytes) = (Some(log), 0);
    Ok(true)
}

/// Makes all earlier writes durable.
pub(crate) fn sync(store: &Store) -> Result<()> {
    sync_unlocking(store, store.writer.lock())
}

/// The same for a writer. It lets go of its lock first, so that other writers can join the sync.
pub(super) fn sync_unlocking(store: &Store, writer: MutexGuard<'_, Writer>) -> Result<()> {
    let logs: Vec<_> = store.state().open_logs().cloned().collect();
    drop(writer);
    sync_in_order(store, &logs)
}

/// The same for a writer that keeps its lock, so that no later write is left unsynced.
pub(super) fn sync_locked(store: &Store, _writer: &Writer) -> Result<()> {
    let logs: Vec<_> = store.state().open_logs().cloned().collect();
    sync_in_order(store, &logs)
}

/// Oldest first, so that a log which says that it was synced vouches for those before it.
fn sync_in_order(store: &Store, logs: &[Arc<Log>]) -> Result<()> {
    store.health.guard(|| {
        for log in logs {
            store.health.halt_on_error(log.sync())?;
        }
        check_listed_exist(store)
    })
}

/// [`check_exist`] for every log that the manifest lists.
pub(super) fn check_listed_exist(store: &Store) -> Result<()> {
    let listed = store.state().manifest.logs.clone();
    check_exist(store, &listed)
}

/// The system will happily sync a file that someone has removed, with or without its directory. And the
/// store cannot be opened again while any log that it lists is missing.
pub(super) fn check_exist(store: &Store, logs: &[LogMeta]) -> Result<()> {
    for log in logs {
        let name = FileName::Log(log.number);
        // A flush may have removed it meanwhile.
        let is_listed = || store.state().manifest.files().any(|it| it == name);
        // The sync has succeeded, so a failure to look is no reason to doubt it.
        if matches!(store.dir.contains(name), Ok(false)) && is_listed() {
            return store.health.halt_on_error(Err(store.dir.missing(name)));
        }
    }
    Ok(())
}
