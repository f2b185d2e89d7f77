//! The write path: log, then memtables, then the sequence number that makes a batch visible.

use std::sync::Arc;
use std::time::Instant;

use parking_lot::MutexGuard;

use crate::base::error::Result;
use crate::base::key::Entry;
use crate::base::options::{Durability, Options};
use crate::engine::compaction;
use crate::engine::flush;
use crate::engine::store::{Store, Writer};
use crate::tree::view::Tree;
use crate::wal::{Log, LogMeta, LoggedWrite};

/// Writers wait rather than start a memtable when this many are still unflushed,
const MAX_SEALED_MEMTABLES: usize = 2;
/// or when a keyspace has this many runs in level 0.
const MAX_LEVEL0_RUNS: usize = 12;

/// One put or delete, already checked against the limits.
pub(crate) struct Write<'a> {
    pub tree: &'a Tree,
    pub key: &'a [u8],
    pub value: Option<&'a [u8]>,
}

/// Applies `writes` as one batch.
pub(crate) fn write(store: &Store, writes: &[Write<'_>], durability: Durability) -> Result<()> {
    write_locked(store, writer_with_room(store)?, writes, durability)
}

/// The same, for a caller that took the writer first in order to read before it writes.
pub(crate) fn write_locked(
    store: &Store,
    mut writer: MutexGuard<'_, Writer>,
    writes: &[Write<'_>],
    durability: Durability,
) -> Result<()> {
    writes
        .iter()
        .try_for_each(|write| write.tree.live_view().map(drop))?;
    if !writes.is_empty() {
        store.guarded(|| apply(store, &mut writer, writes))?;
    }
    match durability {
        Durability::Buffered => Ok(()),
        Durability::Synced => sync(store, writer),
    }
}

fn apply(store: &Store, writer: &mut Writer, writes: &[Write<'_>]) -> Result<()> {
    let seq = store.snapshots.published() + 1;
    let logged = writes
        .iter()
        .map(|&Write { tree, key, value }| LoggedWrite {
            keyspace: tree.id,
            key,
            value,
        });
    writer.log()?.append(seq, logged)?;
    for &Write { tree, key, value } in writes {
        writer.buffered_bytes += tree.view().active().insert(Entry { key, seq, value })?;
    }
    store.snapshots.publish(seq);
    Ok(())
}

/// Makes all earlier writes durable. The writer is let go first, so others can join the sync.
pub(crate) fn sync(store: &Store, writer: MutexGuard<'_, Writer>) -> Result<()> {
    let log = writer.log()?.clone();
    drop(writer);
    store.guarded(|| log.sync())
}

/// Takes the writer, with room in the memtables.
pub(crate) fn writer_with_room(store: &Store) -> Result<MutexGuard<'_, Writer>> {
    rotate_at(store, store.options.memtable_bytes)
}

/// Seals the memtables and flushes them.
pub(crate) fn flush_all(store: &Store) -> Result<()> {
    drop(rotate_at(store, 1)?);
    let active_log = store.state().logs.last().map(|log| log.number);
    flush::run_while(store, || {
        store.state().logs.first().map(|log| log.number) < active_log
    })
}

fn rotate_at(store: &Store, buffered_bytes: usize) -> Result<MutexGuard<'_, Writer>> {
    loop {
        store.check_writable()?;
        let mut writer = store.writer.lock();
        if writer.buffered_bytes < buffered_bytes {
            return Ok(writer);
        }
        if !flush_is_behind(store) && !compaction_is_behind(store) {
            return rotate(store, &mut writer).map(|()| writer);
        }
        drop(writer);
        // Back-pressure: wait for the job in progress, or do it ourselves. Since nobody waits for
        // a signal, a worker that has died leaves nobody hanging.
        let start = Instant::now();
        flush::run_while(store, || flush_is_behind(store))?;
        compaction::run_while(store, || compaction_is_behind(store))?;
        log::warn!(
            "a write stalled for {:.1?} until flush and compaction caught up",
            start.elapsed()
        );
    }
}

fn flush_is_behind(store: &Store) -> bool {
    store.state().sealed_logs().len() >= MAX_SEALED_MEMTABLES
}

fn compaction_is_behind(store: &Store) -> bool {
    let limit = if store.options.auto_compaction {
        MAX_LEVEL0_RUNS
    } else {
        compaction::MAX_UNMERGED_RUNS
    };
    store.state().most_level0_runs() >= limit
}

/// Starts a new log, and with it new memtables in every keyspace. Sealing them all together
/// keeps a batch within one flush, and stops an idle keyspace from holding on to old logs.
pub(crate) fn rotate(store: &Store, writer: &mut Writer) -> Result<()> {
    store.guarded(|| {
        let sealed = writer.log.as_ref().map(|log| log.seal()).transpose()?;
        let number = store.new_file_number();
        let log = Log::create(store.dir(), number)?;
        store.commit(&[], |state| {
            let least_keys = expected_keys(&store.options, state.keyspaces.len()) / 16;
            if let Some(last) = state.logs.last_mut() {
                *last = sealed.unwrap_or(*last);
                for (_, view) in state.keyspaces.values_mut() {
                    Arc::make_mut(view).seal(last.number, least_keys)?;
                }
            }
            state.logs.push(LogMeta {
                number,
                synced_len: 0,
            });
            Ok(())
        })?;
        *writer = Writer {
            log: Some(Arc::new(log)),
            buffered_bytes: 0,
        };
        Ok(())
    })
}

/// A guess at how many keys a memtable will take, when there is no earlier one to go by.
pub(crate) fn expected_keys(options: &Options, keyspaces: usize) -> u64 {
    const TYPICAL_ENTRY_BYTES: usize = 160;
    (options.memtable_bytes / TYPICAL_ENTRY_BYTES / keyspaces.pow(2)) as u64
}

/// Syncs the log and records its length, so that the next open can prove any damage to it and
/// can go on writing to it.
pub(crate) fn close(store: &Store) -> Result<()> {
    let writer = store.writer.lock();
    let sealed = store.guarded(|| writer.log()?.seal())?;
    if store.state().logs.last() == Some(&sealed) {
        return Ok(());
    }
    store.commit(&[], |state| {
        state.logs.pop();
        state.logs.push(sealed);
        Ok(())
    })
}
