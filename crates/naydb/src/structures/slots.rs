//! Gives each thread a small number, so that it can have a place of its own in shared arrays.
//!
//! A thread leases its number, which is called a slot, until it exits. There is a fixed number of
//! slots, so memory does not grow with the number of threads. Threads that find no slot free share a
//! few extra slots.

use std::cell::Cell;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use crate::sync::{StaticU64, thread_local};

/// The slots below this have one thread each.
pub(crate) const LEASED_SLOTS: usize = u64::BITS as usize;
pub(crate) const SLOTS: usize = LEASED_SLOTS + SHARED_SLOTS;
const SHARED_SLOTS: usize = 16;

/// A bit for each slot that no thread has leased.
static FREE_SLOTS: StaticU64 = StaticU64::new(u64::MAX);

thread_local! {
    /// This has no destructor, so a thread can read its slot even while it exits.
    static SLOT: Cell<usize> = const { Cell::new(SLOTS) };
    static LEASE: Lease = const { Lease };
}

/// Gives the thread's slot back when the thread exits.
struct Lease;

impl Drop for Lease {
    fn drop(&mut self) {
        let slot = SLOT.replace(LEASED_SLOTS);
        if slot < LEASED_SLOTS {
            FREE_SLOTS.fetch_or(1 << slot, Release);
        }
    }
}

/// The calling thread's slot, or [`SLOTS`] if it has not taken one yet.
#[inline(always)]
pub(crate) fn current() -> usize {
    SLOT.get()
}

/// A bit for each slot that no thread has leased. The caller sees all that the last holder of such a
/// slot did, and the slot's next holder will see all that the caller has done.
pub(crate) fn unleased() -> u64 {
    FREE_SLOTS.fetch_or(0, AcqRel)
}

/// The calling thread's slot, which is leased now if the thread has none.
#[cold]
pub(crate) fn take() -> usize {
    static SHARERS: AtomicUsize = AtomicUsize::new(0);
    if current() == SLOTS {
        let without_lowest = |free: u64| free.checked_sub(1).map(|below| free & below);
        let leased = LEASE.try_with(|_| FREE_SLOTS.fetch_update(Acquire, Relaxed, without_lowest));
        SLOT.set(match leased {
            Ok(Ok(free)) => free.trailing_zeros() as usize,
            _ => LEASED_SLOTS + SHARERS.fetch_add(1, Relaxed) % SHARED_SLOTS,
        });
    }
    current()
}
