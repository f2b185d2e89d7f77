//! Holds other writers back while a transaction that keeps conflicting tries again.

use std::thread;
use std::time::{Duration, Instant};

use parking_lot::MutexGuard;

use crate::engine::store::{Store, Writer};

/// Runs `work` while other threads' writes wait, so that a long transaction can commit among short ones.
/// They wait no longer than `lease`, since `work` may itself be waiting for one of them.
pub(crate) fn favour<T>(store: &Store, lease: Duration, work: impl FnOnce() -> T) -> T {
    let mut writer = store.writer.lock();
    wait_for_favoured(store, &mut writer);
    let ours = Some((thread::current().id(), Instant::now() + lease));
    writer.favoured = ours;
    drop(writer);
    // If it panics, the lease runs out by itself.
    let outcome = work();
    let mut writer = store.writer.lock();
    if writer.favoured == ours {
        writer.favoured = None;
        store.writers_released.notify_all();
    }
    outcome
}

#[cold]
pub(super) fn wait_for_favoured(store: &Store, writer: &mut MutexGuard<'_, Writer>) {
    while let Some((thread, until)) = writer.favoured
        && thread != thread::current().id()
    {
        if Instant::now() < until {
            store.writers_released.wait_until(writer, until);
        } else {
            writer.favoured = None;
        }
    }
}
