//! Runs an optimistic write again until it meets no conflict, and holds other writers back for one that
//! keeps meeting them.

use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use parking_lot::MutexGuard;

use crate::base::encoding::random_id;
use crate::engine::store::{Store, Writer};
use crate::engine::tuning::{
    FIRST_FAVOURED_TRY, LEASE_MARGIN, LEASE_TRIES, MAX_DOUBLINGS, MAX_TRIES, PROMPT_TRIES,
};

/// Calls `attempt` until its outcome is no conflict, and returns that, or the last conflict.
#[inline]
pub(crate) fn retry<T>(
    store: &Store,
    mut attempt: impl FnMut() -> T,
    is_conflict: impl Fn(&T) -> bool,
) -> T {
    let (mut tries, mut longest) = (0, Duration::ZERO);
    loop {
        tries += 1;
        let favour = (tries >= FIRST_FAVOURED_TRY && tries.is_power_of_two())
            .then(|| Favour::take(store, LEASE_TRIES * longest + LEASE_MARGIN));
        // Nearly all succeed at once, and those need not read the clock.
        let start = (tries > 1 && favour.is_none()).then(Instant::now);
        let outcome = attempt();
        drop(favour);
        if tries == MAX_TRIES || !is_conflict(&outcome) {
            return outcome;
        }
        longest = longest.max(start.map_or(Duration::ZERO, |it| it.elapsed()));
        // Random waits part the rivals.
        if tries >= PROMPT_TRIES {
            let micros = random_id() % (1 << tries.min(MAX_DOUBLINGS));
            thread::sleep(Duration::from_micros(micros));
        }
    }
}

/// While it lives, other threads' writes wait, so that a slow attempt can succeed among quick ones.
struct Favour<'a> {
    store: &'a Store,
    lease: (ThreadId, Instant),
}

impl<'a> Favour<'a> {
    /// The others wait no longer than `time`, since the attempt may itself be waiting for one of them.
    #[cold]
    fn take(store: &'a Store, time: Duration) -> Self {
        let mut writer = store.writer.lock();
        wait_for_favoured(store, &mut writer);
        let lease = (thread::current().id(), Instant::now() + time);
        writer.favoured = Some(lease);
        Self { store, lease }
    }
}

impl Drop for Favour<'_> {
    fn drop(&mut self) {
        let mut writer = self.store.writer.lock();
        if writer.favoured == Some(self.lease) {
            writer.favoured = None;
            self.store.writers_released.notify_all();
        }
    }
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
