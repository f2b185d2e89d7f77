//! Copies a live store: links its tables, copies its logs, and writes a manifest last.

use std::sync::Arc;

use crate::base::error::Result;
use crate::base::options::ReadMode;
use crate::engine::store::{State, Store};
use crate::fs::{Directory, FileName};

const COPY_BYTES: u64 = 2 << 20;

/// The state, with each log at the length that it has now. The caller holds `flushing`, so that
/// no log is deleted; the state itself keeps the tables.
pub(crate) fn freeze(store: &Store) -> State {
    let writer = store.writer.lock();
    let mut state = Arc::unwrap_or_clone(store.state());
    if let (Some(last), Some(log)) = (state.logs.last_mut(), &writer.log) {
        last.synced_len = log.written_len();
    }
    state
}

pub(crate) fn checkpoint(store: &Store, to: &Directory) -> Result<()> {
    to.create_empty()?;
    let mut made = Vec::new();
    fill(store, to, &mut made).inspect_err(|_| {
        // The manifest goes first, so that what is left is never taken for a store.
        made.iter().rev().for_each(|&name| drop(to.remove(name)));
    })
}

fn fill(store: &Store, to: &Directory, made: &mut Vec<FileName>) -> Result<()> {
    let _lock = to.lock(true)?;
    made.push(FileName::Lock);
    let flushing = store.flushing.lock();
    let state = freeze(store);
    for log in &state.logs {
        made.push(FileName::Log(log.number));
        copy(store.dir(), to, FileName::Log(log.number), log.synced_len)?;
    }
    drop(flushing);

    for table in state.tables() {
        let name = FileName::Table(table.meta.number);
        made.push(name);
        // Links cannot cross file systems, and some file systems have none.
        store
            .dir()
            .link_into(to, name)
            .or_else(|_| copy(store.dir(), to, name, table.meta.bytes))?;
    }
    to.sync()?;
    made.extend([FileName::Draft, FileName::Manifest]);
    store.manifest_of(&state).write(to)
}

fn copy(from: &Directory, to: &Directory, name: FileName, len: u64) -> Result<()> {
    let (source, copy) = (from.open(name, ReadMode::Pread)?, to.create(name)?);
    for start in (0..len).step_by(COPY_BYTES as usize) {
        copy.append(&source.read(start..len.min(start + COPY_BYTES))?)?;
    }
    copy.sync()
}
