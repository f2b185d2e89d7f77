//! Admits writes no faster than flush and compaction can follow.
//!
//! As either falls behind, each write is delayed a little more, so that the lag is spread over many
//! writes. One that meets the limit all the same waits for the job in progress or does it itself.
//! So nobody waits for a signal that may never come, and a job that fails gives its error to the
//! writer that it holds up.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use std::{mem, thread};

use parking_lot::MutexGuard;

use super::retry::wait_for_favoured;
use super::room;
use crate::base::entry::KeyspaceId;
use crate::base::error::Result;
use crate::base::write::Write;
use crate::engine::schedule::JobFilter;
use crate::engine::store::{Store, Writer};
use crate::engine::tuning::{
    DELAYS, HALFWAY_NANOS_PER_BYTE, MAX_UNMERGED_RUNS, SLOW_LEVEL0_RUNS, SLOW_RUNS, SPARE_LOG_PART,
};
use crate::engine::{compaction, flush, logs};
use crate::memtable::ENTRY_OVERHEAD_BYTES;
use crate::tree::keyspace::Identity;
use crate::tree::run::{self, Run};
use crate::wal::{MAX_RECORD_OVERHEAD_BYTES, MAX_WRITE_OVERHEAD_BYTES};

/// The size of a batch.
#[derive(Clone, Copy, Default)]
pub(super) struct Load {
    pub writes: usize,
    /// Of the keys and values.
    pub bytes: usize,
    pub has_puts: bool,
}

impl Load {
    #[inline]
    pub fn of(write: Write<'_>) -> Self {
        let mut load = Self::default();
        load.add(write);
        load
    }

    #[inline]
    pub fn add(&mut self, write: Write<'_>) {
        self.writes += 1;
        self.bytes += write.key.len() + write.stored_len();
        self.has_puts |= write.kind.is_put();
    }

    /// What it counts against the limit for a batch.
    #[inline]
    pub fn batch_bytes(self) -> usize {
        self.bytes + self.writes * MAX_WRITE_OVERHEAD_BYTES
    }

    /// The most that it takes in the log.
    #[inline]
    pub fn logged_bytes(self) -> u64 {
        (MAX_RECORD_OVERHEAD_BYTES + self.batch_bytes()) as u64
    }

    /// About what it counts against the memory budget.
    #[inline]
    pub fn counted_bytes(self) -> usize {
        self.bytes + self.writes * ENTRY_OVERHEAD_BYTES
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

/// Takes the writer's lock, at a moment when the keyspaces exist and the store can take `load` for them.
#[inline]
pub(super) fn admit<'a>(
    store: &'a Store,
    identities: &[Arc<Identity>],
    load: Load,
) -> Result<MutexGuard<'a, Writer>> {
    let mut is_delayed = false;
    loop {
        let mut writer = store.writer.lock();
        if writer.favoured.is_some() {
            wait_for_favoured(store, &mut writer);
        }
        store.health.check_writable()?;
        let Some(obstacle) = obstacle(store, &mut writer, identities, load, is_delayed)? else {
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
    identities: &[Arc<Identity>],
    load: Load,
    is_delayed: bool,
) -> Result<Option<Obstacle>> {
    let budget = store.options.memtable_bytes;
    // The write buffer counts as part of a run. A full one is about to be replaced by an empty one.
    let fill = |writer: &Writer| match writer.buffered_bytes {
        bytes if bytes < budget => bytes as f64 / budget as f64,
        _ => 0.0,
    };
    // From 0 where the slowdown starts, to 1 where the stall would.
    let mut pressure = 0.0f64;
    for identity in identities {
        let views = store.timeline.views();
        let view = views.get(identity)?;
        view.check_sound()?;
        let runs = view.tree().runs();
        if runs.len() >= SLOW_LEVEL0_RUNS.start {
            if is_at_limit(store, runs) {
                return Ok(Some(Obstacle::Compaction(identity.id)));
            }
            pressure = pressure.max(backlog(store, runs, fill(writer)));
        }
    }
    if !writer.allowance.covers(load.logged_bytes(), load.has_puts) {
        return Ok(Some(Obstacle::Disk));
    }
    if writer.buffered_bytes >= budget {
        if store.flush_is_behind() {
            return Ok(Some(Obstacle::Flush));
        }
        if !logs::rotate(store, writer)? {
            return Ok(Some(Obstacle::Log));
        }
    } else if writer.buffered_bytes >= budget / SPARE_LOG_PART && !store.wants_log.load(Relaxed) {
        store.wants_log.store(true, Relaxed);
        store.wake_workers();
    }

    if store.flush_is_behind() {
        pressure = pressure.max(fill(writer));
    }
    if is_delayed || pressure == 0.0 {
        return Ok(None);
    }
    let nanos = load.counted_bytes() as f64 * HALFWAY_NANOS_PER_BYTE * pressure / (1.0 - pressure);
    writer.delay += Duration::from_nanos(nanos as u64).min(DELAYS.end);
    Ok((writer.delay >= DELAYS.start).then(|| Obstacle::Delay(mem::take(&mut writer.delay))))
}

#[cold]
fn overcome(store: &Store, obstacle: Obstacle, load: Load) -> Result<()> {
    let start = Instant::now();
    let overcome = match obstacle {
        Obstacle::Disk => {
            let allowance = room::allowance(store, load.logged_bytes(), load.has_puts)?;
            store.writer.lock().allowance = allowance;
            return Ok(());
        }
        Obstacle::Log => logs::make_spare(store),
        Obstacle::Flush => flush::run_while(store, || store.flush_is_behind()),
        Obstacle::Compaction(id) => relieve(store, id, is_at_limit),
        // Without threads, nothing would catch up meanwhile.
        Obstacle::Delay(_) if store.workers.get().is_none() => return Ok(()),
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
pub(in crate::engine) fn catch_up(store: &Store) -> Result<()> {
    let ids: Vec<_> = store.state().manifest.keyspaces.keys().copied().collect();
    for id in ids {
        relieve(store, id, |store, runs| backlog(store, runs, 1.0) > 0.0)?;
    }
    Ok(())
}

fn relieve(store: &Store, id: KeyspaceId, is_needed: fn(&Store, &[Run]) -> bool) -> Result<()> {
    compaction::run_while(store, JobFilter::only(id), || {
        let views = store.timeline.views();
        views
            .with_id(id)
            .is_some_and(|view| is_needed(store, view.tree().runs()))
    })
}

/// How far compaction is behind, from 0 up to 1 at the limit. The active write buffer counts as `fill`
/// of a run.
fn backlog(store: &Store, runs: &[Run], fill: f64) -> f64 {
    if !store.options.auto_compaction {
        return 0.0;
    }
    let share = |runs: usize, range: Range<usize>| {
        (runs as f64 + fill - range.start as f64) / range.len() as f64
    };
    share(run::level0_len(runs), SLOW_LEVEL0_RUNS)
        .max(share(runs.len(), SLOW_RUNS))
        .max(0.0)
}

fn is_at_limit(store: &Store, runs: &[Run]) -> bool {
    backlog(store, runs, 0.0) >= 1.0 || runs.len() >= MAX_UNMERGED_RUNS
}
