//! Turns the oldest write buffer into runs in level 0, and deletes its logs.

mod idle;

use std::sync::Arc;
use std::time::Instant;

pub(super) use self::idle::{frees_space, hidden_bytes, logs_are_mostly_dead};
use super::logs;
use super::policy::Sizes;
use super::policy::split::{Flushed, split};
use super::state::KeyspaceShape;
use super::store::{Adding, Store};
use crate::base::entry::SeqNo;
use crate::base::error::Result;
use crate::base::range::KeyRange;
use crate::fs::FileName;
use crate::memtable::{Memtable, SortedEntries};
use crate::table::{self, Table};
use crate::tree::filter_bits::{Placement, table_settings};
use crate::tree::merge::merge;
use crate::tree::retention::Retention;
use crate::tree::run::{self, Output};

/// Writers wait rather than start a write buffer while this many are unflushed.
pub(super) const MAX_IMMUTABLE_BUFFERS: usize = 2;

/// Flushes every write made so far.
pub(crate) fn flush_all(store: &Store) -> Result<()> {
    loop {
        store.health.check_writable()?;
        let mut writer = store.lock_writer();
        if writer.buffered_bytes == 0 || !is_behind(store) && logs::rotate(store, &mut writer)? {
            break;
        }
        drop(writer);
        run_while(store, || is_behind(store))?;
        logs::make_spare(store)?;
    }
    let newest = store.state().immutable.last().map(|buffer| buffer.last_seq);
    let oldest = || store.state().immutable.first().map(|it| it.last_seq);
    run_while(store, || oldest() <= newest)
}

pub(super) fn is_behind(store: &Store) -> bool {
    store.peek().immutable.len() >= MAX_IMMUTABLE_BUFFERS
}

/// Flushes while there is an immutable write buffer and `wanted` says so.
pub(super) fn run_while(store: &Store, wanted: impl Fn() -> bool) -> Result<()> {
    while wanted() && step_if(store, &wanted)? {}
    store.health.check_writable()
}

/// Does one flush, and says whether it did. `wanted` is asked after any flush in progress ends.
pub(crate) fn step_if(store: &Store, wanted: impl Fn() -> bool) -> Result<bool> {
    let _flushing = store.lock_flushing();
    store.health.check_writable()?;
    if store.peek().immutable.is_empty() || !wanted() {
        return Ok(false);
    }
    flush_oldest(store).map(|()| true)
}

/// The caller holds the flushing lock.
pub(super) fn flush_oldest(store: &Store) -> Result<()> {
    let flushed = store.health.run_job("a flush", || write_and_commit(store));
    store.delete_obsolete();
    flushed
}

fn write_and_commit(store: &Store) -> Result<()> {
    let (start, state, sizes) = (Instant::now(), store.state(), store.sizes());
    let buffer = &state.immutable[0];
    let mut output = store.files.output(sizes.table_bytes);
    let mut runs = Vec::new();
    for (id, memtable) in &buffer.memtables {
        let keyspace = &state.shape.keyspaces[id];
        let tables = write_run(
            store,
            keyspace,
            memtable,
            buffer.last_seq,
            &sizes,
            &mut output,
        )?;
        runs.push((keyspace, tables));
    }
    let bytes = output.bytes();
    output.finish()?;

    let written: Vec<_> = runs.iter().flat_map(|(_, run)| run).cloned().collect();
    store.commit(Adding::Tables(&written), |shape| {
        shape.logs.retain(|log| !buffer.logs.contains(&log.number));
        shape.last_seq = shape.last_seq.max(buffer.last_seq);
        for (before, tables) in runs {
            if let Some(keyspace) = shape.keyspaces.get_mut(&before.tree.id)
                && keyspace.cleared_at == before.cleared_at
            {
                keyspace.written.flush_bytes += table::total_bytes(&tables);
                keyspace.version = keyspace.version.with_flushed(tables);
            }
        }
    })?;
    for &number in &buffer.logs {
        store.dir.discard(FileName::Log(number));
    }
    let (count, time) = (written.len(), start.elapsed());
    log::info!("flushed a write buffer into {count} tables of {bytes} bytes in {time:.1?}");
    Ok(())
}

fn write_run(
    store: &Store,
    keyspace: &KeyspaceShape,
    memtable: &Memtable,
    last_seq: SeqNo,
    sizes: &Sizes,
    output: &mut Output<'_>,
) -> Result<Vec<Arc<Table>>> {
    // A batch that a panic cut short is in the memtable too, but past `last_seq`.
    let mut entries = memtable.sorted(last_seq);
    let runs = keyspace.version.runs();
    for part in split(&Sampled::new(&entries), runs, sizes) {
        let ranks = entries.ranks(&part);
        if ranks.is_empty() {
            continue;
        }
        let (first, last) = (entries.nth(ranks.start), entries.nth(ranks.end - 1));
        let range = KeyRange::inclusive(first.key, last.key);
        let placement = Placement::of_flush(runs, &range, ranks.len() as u64);
        let is_bottom = !run::any_overlap(runs, &range);
        let retention = Retention::new(store.snapshots.live(), is_bottom, last_seq);
        let settings = table_settings(keyspace.tree.id, &keyspace.options, &placement);
        merge(&mut entries, retention, settings, output, |key, _| {
            part.ends_before(key)
        })?;
    }
    output.end_run()
}

/// Evenly spaced keys of a memtable, each with the bytes that it stands for.
struct Sampled<'a>(Vec<(&'a [u8], u64)>);

impl<'a> Sampled<'a> {
    fn new(entries: &SortedEntries<'a>) -> Self {
        const SAMPLES: usize = 256;
        let step = entries.len().div_ceil(SAMPLES).max(1);
        let sample = |rank| {
            let entry = entries.nth(rank);
            (
                entry.key,
                (step * (entry.key.len() + entry.value.len())) as u64,
            )
        };
        Self((0..entries.len()).step_by(step).map(sample).collect())
    }
}

impl Flushed for Sampled<'_> {
    fn median(&self) -> Vec<u8> {
        let mut left = self.bytes_in(&KeyRange::default()) / 2;
        for &(key, bytes) in &self.0 {
            if bytes > left {
                return key.to_vec();
            }
            left -= bytes;
        }
        Vec::new()
    }

    fn bytes_in(&self, range: &KeyRange) -> u64 {
        let within = self.0.iter().filter(|(key, _)| range.contains(key));
        within.map(|(_, bytes)| bytes).sum()
    }
}
