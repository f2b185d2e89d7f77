//! Makes, changes and syncs the store's logs.
//!
//! The next log is made and listed ahead of time, and the old one is not synced when it is left. So
//! changing logs, which happens under the writer's lock, does no I/O.

use std::sync::Arc;

use parking_lot::MutexGuard;

use super::state::{Shape, State};
use super::store::{Adding, Store, Writer};
use crate::base::error::Result;
use crate::fs::FileName;
use crate::wal::{Log, LogMeta};

/// Creates a log, and commits it along with `edit`.
pub(super) fn create(store: &Store, edit: impl FnOnce(&mut Shape)) -> Result<Arc<Log>> {
    let log = store.create_log()?;
    let number = log.number;
    let committed = store.commit(Adding::Log, |shape| {
        edit(shape);
        shape.logs.push(LogMeta::empty(number));
    });
    if let Err(error) = committed {
        drop(log);
        if !store.health.is_halted() {
            store.dir.discard(FileName::Log(number));
        }
        return Err(error);
    }
    Ok(log.into())
}

/// Makes sure that there is a spare log, and says whether that took any work.
pub(super) fn make_spare(store: &Store) -> Result<bool> {
    let _making_log = store.lock_making_log();
    if store.peek().spare_log.is_some() {
        return Ok(false);
    }
    store.health.run_job("starting a log", || {
        let log = create(store, |_| ())?;
        let published = store.publish(|state| {
            state.spare_log = Some(log);
            Ok(())
        });
        store.health.halt_on_error(published.map(|()| true))
    })
}

/// Starts a new write buffer on the spare log, and says whether there was one.
pub(super) fn rotate(store: &Store, writer: &mut Writer) -> Result<bool> {
    let Some(log) = store.peek().spare_log.clone() else {
        return Ok(false);
    };
    // A store that fills its buffers by itself will soon want another.
    store.set_wants_log(writer.buffered_bytes >= store.options.memtable_bytes);
    store.publish(|state| {
        state.spare_log = None;
        state.rotate(log, store.snapshots.published(), &store.options)
    })?;
    writer.buffered_bytes = 0;
    Ok(true)
}

/// Makes all earlier writes durable.
pub(crate) fn sync(store: &Store) -> Result<()> {
    sync_after(store, store.lock_writer())
}

/// The same, for the writer. It lets go of its lock first, so that others can join the sync.
pub(super) fn sync_after(store: &Store, writer: MutexGuard<'_, Writer>) -> Result<()> {
    let logs = open_logs(&store.state());
    drop(writer);
    sync_all(store, &logs)
}

pub(super) fn open_logs(state: &State) -> Vec<Arc<Log>> {
    state.open_logs().cloned().collect()
}

/// Oldest first, so that a log which says that it was synced vouches for those before it.
pub(super) fn sync_all(store: &Store, logs: &[Arc<Log>]) -> Result<()> {
    store.health.guard(|| {
        for log in logs {
            store.health.halt_on_error(log.sync())?;
        }
        logs.last().map_or(Ok(()), |log| check_exists(store, log))
    })
}

/// The system will happily sync a file that someone has removed, with or without its directory.
pub(super) fn check_exists(store: &Store, log: &Log) -> Result<()> {
    let name = FileName::Log(log.number);
    let is_listed = || {
        store
            .peek()
            .shape
            .logs
            .iter()
            .any(|meta| meta.number == log.number)
    };
    // The sync has succeeded, so a failure to look is no reason to doubt it.
    if matches!(store.dir.contains(name), Ok(false)) && is_listed() {
        return store.health.halt_on_error(Err(store.dir.missing(name)));
    }
    Ok(())
}
