//! Turns the memtables of the oldest log into runs in level 0, and deletes that log.

use std::sync::Arc;
use std::time::Instant;

use crate::base::error::Result;
use crate::base::key::KeyspaceId;
use crate::engine::store::Store;
use crate::fs::FileName;
use crate::memtable::Memtable;
use crate::table::Table;
use crate::tree::filter_bits::{Placement, table_settings};
use crate::tree::retention::Retention;
use crate::tree::run::Run;
use crate::tree::view::View;

/// Flushes while there is something to flush and `wanted` says so.
pub(crate) fn run_while(store: &Store, wanted: impl Fn() -> bool) -> Result<()> {
    while wanted() && step_if(store, &wanted)? {}
    store.check_writable()
}

/// Does one flush, and says whether it did. `wanted` is asked after any flush in progress ends.
pub(crate) fn step_if(store: &Store, wanted: impl Fn() -> bool) -> Result<bool> {
    let _flushing = store.flushing.lock();
    let oldest = store.state().sealed_logs().first().map(|log| log.number);
    store.guarded(|| {
        oldest
            .filter(|_| wanted())
            .map_or(Ok(false), |log| flush(store, log).map(|()| true))
    })
}

fn flush(store: &Store, log: u64) -> Result<()> {
    let start = Instant::now();
    let mut runs = Vec::new();
    for (&id, (_, view)) in &store.state().keyspaces {
        if let Some(memtable) = view.sealed_with(log) {
            runs.push((id, write_run(store, id, view, memtable)?));
        }
    }

    let written: Vec<_> = runs
        .iter()
        .flat_map(|(_, tables)| tables)
        .cloned()
        .collect();
    store.commit(&written, |state| {
        state.logs.remove(0);
        for (id, tables) in runs {
            if let Some(view) = state.view_mut(id) {
                view.finish_flush(log, tables);
            }
        }
        Ok(())
    })?;
    store.dir().discard(FileName::Log(log));
    let bytes: u64 = written.iter().map(|table| table.meta.bytes).sum();
    log::info!(
        "flushed log {log} into {} tables of {bytes} bytes in {:.1?}",
        written.len(),
        start.elapsed()
    );
    Ok(())
}

fn write_run(
    store: &Store,
    id: KeyspaceId,
    view: &View,
    memtable: &Memtable,
) -> Result<Vec<Arc<Table>>> {
    let other_runs: Vec<_> = view.version.runs().iter().map(Run::entries).collect();
    let mut retention = Retention::new(store.snapshots.live(), other_runs.is_empty());
    let placement = Placement {
        level: 0,
        is_last_level: false,
        entries: memtable.keys(),
        other_runs,
        is_final: true,
    };
    let mut writer = store.run_writer(table_settings(id, &view.options, &placement));
    memtable
        .entries()
        .filter_map(|entry| retention.keep(entry))
        .try_for_each(|entry| writer.add(entry))?;
    writer.finish()
}
