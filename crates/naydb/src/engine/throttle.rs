//! Admits writes no faster than flush and compaction can follow.
//!
//! As either falls behind, each write is delayed a little more, so that the lag is spread over many
//! writes. One that meets the limit all the same waits for the job in progress or does it itself.
//! So nobody waits for a signal that may never come, and a job that fails gives its error to the
//! writer that it holds up.

use std::ops::Range;
use std::time::{Duration, Instant};
use std::{mem, thread};

use parking_lot::MutexGuard;

use super::compaction::{self, Caller, MAX_UNMERGED_RUNS};
use super::store::{Store, Writer};
use super::{flush, logs, room};
use crate::base::entry::KeyspaceId;
use crate::base::error::Result;
use crate::memtable::ENTRY_OVERHEAD_BYTES;
use crate::tree::run::{self, Run};
use crate::tree::view::Tree;
use crate::wal::{MAX_RECORD_OVERHEAD_BYTES, MAX_WRITE_OVERHEAD_BYTES};

/// Writes to a keyspace slow down at the start of either range, and stall at its end: for the runs
/// in level 0, and for all runs.
const LEVEL0_RUNS: Range<usize> = 8..12;
const ALL_RUNS: Range<usize> = 24..32;

/// The delay for each byte when the backlog is halfway to its limit. It is about what a byte costs
/// to flush and merge.
const HALFWAY_NANOS_PER_BYTE: f64 = 10.0;
/// A shorter sleep would be mostly overshoot.
const MIN_DELAY: Duration = Duration::from_micros(500);
const MAX_DELAY: Duration = Duration::from_millis(20);

/// What a batch writes to one keyspace.
#[derive(Clone, Copy)]
pub(super) struct Part<'a> {
    pub tree: &'a Tree,
    pub writes: usize,
    /// Of the keys and values.
    pub bytes: usize,
}

/// The size of a batch.
#[derive(Clone, Copy)]
pub(super) struct Load<'a> {
    pub parts: &'a [Part<'a>],
    pub only_deletes: bool,
}

impl Load<'_> {
    /// At most.
    #[inline]
    pub fn logged_bytes(&self) -> usize {
        MAX_RECORD_OVERHEAD_BYTES + self.bytes_with(MAX_WRITE_OVERHEAD_BYTES)
    }

    #[inline]
    pub fn counted_bytes(&self) -> usize {
        self.bytes_with(ENTRY_OVERHEAD_BYTES)
    }

    #[inline]
    fn bytes_with(&self, overhead: usize) -> usize {
        self.parts
            .iter()
            .map(|it| it.bytes + it.writes * overhead)
            .sum()
    }
}

/// What a write must wait for, without the writer's lock.
enum Obstacle {
    Disk,
    Flush,
    Log,
    Compaction(KeyspaceId),
    Delay(Duration),
}

/// Takes the writer's lock, at a moment when the store can take `load`.
#[inline]
pub(super) fn admit<'a>(store: &'a Store, load: Load<'_>) -> Result<MutexGuard<'a, Writer>> {
    let mut is_delayed = false;
    loop {
        let mut writer = store.lock_writer();
        store.health.check_writable()?;
        let Some(obstacle) = obstacle(store, &mut writer, load, is_delayed)? else {
            return Ok(writer);
        };
        drop(writer);
        is_delayed |= matches!(obstacle, Obstacle::Delay(_));
        overcome(store, obstacle, load)?;
    }
}

#[inline]
fn obstacle(
    store: &Store,
    writer: &mut Writer,
    load: Load<'_>,
    is_delayed: bool,
) -> Result<Option<Obstacle>> {
    let budget = store.options.memtable_bytes;
    // From 0 where the slowdown starts, to 1 where the stall would.
    let mut pressure = 0.0f64;
    for Part { tree, .. } in load.parts {
        let view = tree.live_view()?;
        if is_at_limit(store, view.version.runs()) {
            return Ok(Some(Obstacle::Compaction(tree.id)));
        }
        let fill = writer.buffered_bytes as f64 / budget as f64;
        pressure = pressure.max(backlog(
            store,
            view.version.runs(),
            if fill < 1.0 { fill } else { 0.0 },
        ));
    }
    if writer.allowance.for_write(load.only_deletes) < load.logged_bytes() as u64 {
        return Ok(Some(Obstacle::Disk));
    }
    if writer.buffered_bytes >= budget {
        if flush::is_behind(store) {
            return Ok(Some(Obstacle::Flush));
        }
        if !logs::rotate(store, writer)? {
            return Ok(Some(Obstacle::Log));
        }
    } else if writer.buffered_bytes >= budget / 4 && !store.wants_log() {
        store.set_wants_log(true);
        store.wake_workers();
    }

    if flush::is_behind(store) {
        pressure = pressure.max(writer.buffered_bytes as f64 / budget as f64);
    }
    if is_delayed || pressure == 0.0 {
        return Ok(None);
    }
    let nanos = load.counted_bytes() as f64 * HALFWAY_NANOS_PER_BYTE * pressure / (1.0 - pressure);
    writer.delay += Duration::from_nanos(nanos as u64).min(MAX_DELAY);
    Ok((writer.delay >= MIN_DELAY).then(|| Obstacle::Delay(mem::take(&mut writer.delay))))
}

#[cold]
fn overcome(store: &Store, obstacle: Obstacle, load: Load<'_>) -> Result<()> {
    let start = Instant::now();
    let overcome = match obstacle {
        Obstacle::Disk => {
            let allowance = room::allowance(store, load.logged_bytes() as u64, load.only_deletes)?;
            store.lock_writer().allowance = allowance;
            return Ok(());
        }
        Obstacle::Log => logs::make_spare(store).map(drop),
        Obstacle::Flush => flush::run_while(store, || flush::is_behind(store)),
        Obstacle::Compaction(id) => relieve(store, id, is_at_limit),
        // Without threads, nothing would catch up meanwhile.
        Obstacle::Delay(_) if !store.has_workers() => return Ok(()),
        Obstacle::Delay(time) => {
            thread::sleep(time);
            Ok(())
        }
    };
    let time = start.elapsed();
    store.health.add_stall(time);
    if matches!(obstacle, Obstacle::Flush | Obstacle::Compaction(_)) {
        log::warn!("a write stalled for {time:.1?} until flush and compaction caught up");
    }
    overcome
}

/// Compacts each keyspace whose writes would be slowed down.
pub(super) fn catch_up(store: &Store) -> Result<()> {
    let ids: Vec<_> = store.state().shape.keyspaces.keys().copied().collect();
    for id in ids {
        relieve(store, id, |store, runs| backlog(store, runs, 1.0) > 0.0)?;
    }
    Ok(())
}

fn relieve(store: &Store, id: KeyspaceId, is_needed: fn(&Store, &[Run]) -> bool) -> Result<()> {
    compaction::run_while(store, Caller::Stalled, Some(id), || {
        let state = store.peek();
        let keyspace = state.shape.keyspaces.get(&id);
        keyspace.is_some_and(|keyspace| is_needed(store, keyspace.version.runs()))
    })
}

/// How far compaction is behind, from 0 up to 1 at the limit. The write buffer counts as the part
/// of a run that it has come to `fill`.
#[inline]
fn backlog(store: &Store, runs: &[Run], fill: f64) -> f64 {
    if !store.options.auto_compaction || runs.len() < LEVEL0_RUNS.start {
        return 0.0;
    }
    let share = |runs: usize, range: Range<usize>| {
        (runs as f64 + fill - range.start as f64) / range.len() as f64
    };
    share(run::level0_len(runs), LEVEL0_RUNS)
        .max(share(runs.len(), ALL_RUNS))
        .max(0.0)
}

#[inline]
fn is_at_limit(store: &Store, runs: &[Run]) -> bool {
    backlog(store, runs, 0.0) >= 1.0 || runs.len() >= MAX_UNMERGED_RUNS
}
