//! The two background threads of a store: one flushes, and one compacts.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, JoinHandle};
use std::time::Instant;

use super::backoff::Backoff;
use super::schedule::JobFilter;
use super::store::Store;
use super::tuning::WORKER_PERIOD;
use super::{compaction, flush, logs};
use crate::base::entry::SeqNo;
use crate::base::error::{Error, Result};

/// Adds each thread to `threads` as it starts, so that the caller can end those that did.
pub(super) fn start(store: &Arc<Store>, threads: &mut Vec<JoinHandle<()>>) -> Result<()> {
    let mut flusher = FlushThread {
        backoff: Backoff::default(),
        last_look: Instant::now(),
        last_seq: store.timeline.published(),
    };
    threads.push(spawn(store, "naydb-flush", move |store| {
        flusher.turn(store)
    })?);
    threads.push(spawn(store, "naydb-compact", |store| {
        let filter = JobFilter {
            is_background: true,
            ..JobFilter::ALL
        };
        // A job that has failed now waits its turn, and other keyspaces may have work.
        compaction::run_next_merge(store, filter).unwrap_or(!store.health.is_halted())
    })?);
    store
        .workers
        .get_or_init(|| threads.iter().map(|it| it.thread().clone()).collect());
    // A thread may have missed a change of state while it could not be woken.
    store.wake_workers();
    Ok(())
}

/// `turn` says whether there may be more to do.
fn spawn(
    store: &Arc<Store>,
    name: &str,
    mut turn: impl FnMut(&Store) -> bool + Send + 'static,
) -> Result<JoinHandle<()>> {
    let shared = store.clone();
    let work = move || {
        while !shared.is_closing() {
            if !turn(&shared) {
                thread::park_timeout(WORKER_PERIOD);
            }
        }
    };
    let thread = thread::Builder::new().name(name.to_owned()).spawn(work);
    thread.map_err(|cause| Error::io("start a thread for", store.dir.path(), cause))
}

struct FlushThread {
    backoff: Backoff,
    /// When it last looked whether writes go on, and how far they had got.
    last_look: Instant,
    last_seq: SeqNo,
}

impl FlushThread {
    fn turn(&mut self, store: &Store) -> bool {
        if self.backoff.is_waiting() || store.health.is_halted() {
            return false;
        }
        // A flush can free the room that a log lacked, so it is tried either way.
        let has_log = !store.wants_log.load(Relaxed) || logs::make_spare(store).is_ok();
        let flushed = match flush::flush_one_if(store, || true) {
            Ok(false) if self.last_look.elapsed() >= WORKER_PERIOD => {
                let seq = store.timeline.published();
                let is_idle = seq == self.last_seq;
                (self.last_look, self.last_seq) = (Instant::now(), seq);
                look_after(store, is_idle)
            }
            flushed => flushed,
        };
        self.backoff.record(flushed.is_ok() && has_log);
        flushed.unwrap_or(false)
    }
}

/// What no change of state calls for, but only the passing of time. Says whether there may be more to do.
fn look_after(store: &Store, is_idle: bool) -> Result<bool> {
    let state = store.state();
    state.open_logs().for_each(|log| log.renew_note());
    let is_outdated = state
        .manifest
        .clock
        .is_some_and(|it| store.clock.contradicts(it));
    drop(state);
    if is_outdated {
        let commit = || store.commit_manifest(&[], |_| ());
        store.health.run_job("recording the clock", commit)?;
    }
    Ok(flush::flush_if_it_frees_space(store, is_idle)? || is_idle && flush::prune_if_due(store)?)
}

/// Does now what the threads would do in an idle store, and returns once nothing is due.
pub(crate) fn settle(store: &Store) -> Result<()> {
    loop {
        flush::run_while(store, || true)?;
        compaction::run_while(store, JobFilter::ALL, || true)?;
        if !look_after(store, true)? {
            return Ok(());
        }
    }
}
