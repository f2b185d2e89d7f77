//! Makes room on the disk for a write that the [budget](crate::engine::disk) does not cover.

use std::io::{self, ErrorKind};

use crate::base::error::{Error, Result};
use crate::engine::disk::{Allowance, DiskBudget};
use crate::engine::schedule::JobFilter;
use crate::engine::store::Store;
use crate::engine::tuning::{GARBAGE_SHARE_FOR_DELETES, GARBAGE_SHARE_FOR_PUTS};
use crate::engine::{compaction, flush};

/// What may be logged from now on, which covers a write of `bytes`. If the disk is short, this first
/// flushes and compacts whatever frees space.
pub(super) fn allowance(store: &Store, bytes: u64, has_puts: bool) -> Result<Allowance> {
    let covered = || {
        let allowance = with_budget(store, |budget| budget.allowance(bytes));
        allowance.covers(bytes, has_puts).then_some(allowance)
    };
    if let Some(allowance) = covered() {
        return Ok(allowance);
    }
    free_space(store, has_puts, || covered().is_none());
    store.health.check_writable()?;
    with_budget(store, |budget| {
        let mut allowance = budget.allowance(bytes);
        if !has_puts && !allowance.covers(bytes, has_puts) {
            allowance.for_deletes = budget.last_resort_for_deletes(bytes);
        }
        if allowance.covers(bytes, has_puts) {
            return Ok(allowance);
        }
        let (free, kept) = (budget.free, budget.for_upkeep() + budget.for_deletes());
        let problem = format!(
            "no space left on device for a write of {bytes} bytes: {free} are free, of which the store \
             needs {kept} to delete and compact"
        );
        let cause = io::Error::new(ErrorKind::StorageFull, problem);
        Err(Error::io("write to", store.dir.path(), cause))
    })
}

/// A job that fails is reported as such. What counts here is the room that is left afterwards.
fn free_space(store: &Store, has_puts: bool, is_short: impl Fn() -> bool) {
    let share = if has_puts {
        GARBAGE_SHARE_FOR_PUTS
    } else {
        GARBAGE_SHARE_FOR_DELETES
    };
    store.clock.trust_short_closure();
    if !has_puts || flush::makes_room_for_puts(store, share) {
        let _ = flush::flush_all(store);
    }
    store.delete_obsolete();
    let filter = JobFilter {
        garbage_share: Some(share),
        ..JobFilter::ALL
    };
    let _ = compaction::run_while(store, filter, is_short);
}

fn with_budget<T>(store: &Store, ask: impl FnOnce(&DiskBudget<'_>) -> T) -> T {
    let compacting: Vec<_> = store.schedule.lock().compacting().collect();
    ask(&store
        .disk_budget(&store.state())
        .while_compacting(compacting.into_iter()))
}
