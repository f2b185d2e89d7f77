//! Turns the oldest write buffer into runs in level 0, and deletes its logs.

mod early;
mod memtable;
mod prune;

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Instant;

pub(crate) use self::early::spares_copying_logs;
pub(super) use self::early::{flush_if_it_frees_space, logs_are_mostly_dead, makes_room_for_puts};
use self::memtable::Flush;
pub(super) use self::prune::{prune_if_due, prune_range_tables};
use super::logs;
use super::store::{Flusher, Store, Writer};
use crate::base::error::Result;
use crate::fs::FileName;
use crate::table::Table;
use crate::tree::keyspace::KeyspaceMeta;
use crate::tree::manifest::Manifest;
use crate::tree::range_table::RangeTable;
use crate::tree::run::Output;

/// [`flush_all`] for a caller that relies on it as on a sync. The logs that remain hold none of the
/// flushed writes, but the store cannot be opened again without them.
pub(crate) fn flush_as_sync(store: &Store) -> Result<()> {
    flush_all(store)?;
    logs::check_listed_exist(store)
}

/// Flushes every write made so far.
pub(crate) fn flush_all(store: &Store) -> Result<()> {
    loop {
        store.health.check_writable()?;
        let mut writer = store.writer.lock();
        if writer.buffered_bytes == 0
            || !store.flush_is_behind() && logs::rotate(store, &mut writer)?
        {
            break;
        }
        drop(writer);
        run_while(store, || store.flush_is_behind())?;
        logs::make_spare(store)?;
    }
    let newest = store.state().immutable.last().map(|buffer| buffer.last_seq);
    let oldest = || store.state().immutable.first().map(|it| it.last_seq);
    run_while(store, || oldest() <= newest)
}

/// The same for a caller that keeps other flushes and writes out.
pub(super) fn flush_all_locked(
    store: &Store,
    flusher: &Flusher,
    writer: &mut Writer,
) -> Result<()> {
    let flush_immutable = || {
        while !store.state().immutable.is_empty() {
            flush_oldest(store, flusher)?;
        }
        Ok(())
    };
    // Old buffers are flushed before a log is made. Otherwise each failed attempt would leave another log.
    flush_immutable()?;
    logs::make_spare(store)?;
    // Only the holder of `writer` takes the spare log, so it is still there.
    logs::rotate(store, writer)?;
    flush_immutable()
}

/// Flushes while there is an immutable write buffer and `wanted` says so.
pub(super) fn run_while(store: &Store, wanted: impl Fn() -> bool) -> Result<()> {
    while wanted() && flush_one_if(store, &wanted)? {}
    store.health.check_writable()
}

/// Does one flush, and says whether it did. `wanted` is asked after any flush in progress ends.
pub(crate) fn flush_one_if(store: &Store, wanted: impl Fn() -> bool) -> Result<bool> {
    let flusher = store.flusher.lock();
    store.health.check_writable()?;
    if store.state().immutable.is_empty() || !wanted() {
        return Ok(false);
    }
    flush_oldest(store, &flusher).map(|()| true)
}

fn flush_oldest(store: &Store, flusher: &Flusher) -> Result<()> {
    let flushed = store.health.run_job("a flush", || {
        // Asked first, or the state could be from before a `compact` that has ended since.
        let reuses_dictionaries = store.compact_calls.load(SeqCst) == 0;
        let (start, state, snapshots) = (Instant::now(), store.state(), store.timeline.snapshots());
        let (buffer, sizes) = (&state.immutable[0], store.disk_budget(&state).sizes);
        let (mut output, mut flushed) = (store.files.output(sizes.table_bytes), Vec::new());
        for (id, memtable) in &buffer.memtables {
            let keyspace = &state.manifest.keyspaces[id];
            // A batch that a panic cut short is in the memtable too, but past `last_seq`.
            let flush = Flush::new(keyspace, memtable, buffer.last_seq, &snapshots);
            let run = flush.write_run(
                &sizes,
                store.clock.safe_now(),
                reuses_dictionaries,
                &mut output,
            )?;
            let ranges = flush.write_ranges(&run, &mut output)?;
            flushed.push(FlushOutput {
                keyspace,
                run,
                ranges,
            });
        }
        let (count, bytes) = (
            flushed.iter().flat_map(FlushOutput::tables).count(),
            output.bytes(),
        );
        commit(store, flusher, output, flushed, |manifest| {
            manifest
                .logs
                .retain(|log| !buffer.logs.contains(&log.number));
            manifest.last_seq = manifest.last_seq.max(buffer.last_seq);
        })?;
        for &number in &buffer.logs {
            store.dir.discard(FileName::Log(number));
        }
        let time = start.elapsed();
        log::info!("flushed a write buffer into {count} tables of {bytes} bytes in {time:.1?}");
        Ok(())
    });
    store.delete_obsolete();
    flushed
}

/// What a flush has written for one keyspace.
struct FlushOutput<'a> {
    /// As it was when the flush began.
    keyspace: &'a KeyspaceMeta,
    run: Vec<Arc<Table>>,
    ranges: Option<RangeTable>,
}

impl FlushOutput<'_> {
    fn tables(&self) -> impl Iterator<Item = &Arc<Table>> {
        self.run
            .iter()
            .chain(self.ranges.iter().flat_map(RangeTable::written))
    }
}

fn commit(
    store: &Store,
    _flusher: &Flusher,
    output: Output<'_>,
    flushed: Vec<FlushOutput<'_>>,
    edit: impl FnOnce(&mut Manifest),
) -> Result<()> {
    output.finish()?;
    let written: Vec<_> = flushed
        .iter()
        .flat_map(FlushOutput::tables)
        .cloned()
        .collect();
    store.commit_manifest(&written, |manifest| {
        edit(manifest);
        for FlushOutput {
            keyspace,
            run,
            ranges,
        } in flushed
        {
            // A keyspace that was dropped or cleared meanwhile has no use for its tables.
            if let Some(current) = manifest.keyspaces.get_mut(&keyspace.identity.id)
                && current.cleared_at == keyspace.cleared_at
            {
                current.add_run(run);
                if let Some(ranges) = ranges {
                    current.replace_ranges(ranges);
                }
            }
        }
    })
}
