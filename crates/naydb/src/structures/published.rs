//! A value that many threads read and one replaces, where a read takes no locked instruction.
//!
//! A locked instruction waits for all earlier loads, so with one in each lookup the CPU cannot
//! overlap one lookup's cache misses with the next's. Here a reader only announces the value that
//! it uses, in a hazard pointer, with a plain store. The thread that frees old values pays instead:
//! Linux's `membarrier` makes every thread's announcement visible. Without that call, or without a
//! free hazard pointer, a read goes through `arc-swap`.
//!
//! A sandbox may come to deny `membarrier` while the program runs. Values that are published after
//! that are read only through `arc-swap`, and are freed as usual. An earlier value may have a reader
//! whose announcement cannot be seen yet. It is freed once every thread has either closed its hazard
//! pointer, which the thread does at its next read, or exited.
#![allow(unsafe_code)]

use std::mem;
use std::ops::Deref;
use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::fence;
use std::sync::{Arc, Weak};

use super::slots::{self, LEASED_SLOTS};
use crate::sync::{
    ArcSwap, AtomicPtr, Guard, Mutex, StaticPtr, barrier, compiler_fence, has_barrier,
};

/// What the thread with each leased slot is reading, or null, [`CLOSING`] or [`CLOSED`].
static HAZARDS: [Hazard; LEASED_SLOTS] = [const { Hazard(StaticPtr::new(ptr::null_mut())) }; _];

#[repr(align(128))]
struct Hazard(StaticPtr);

/// In place of null, this asks a hazard pointer's thread to close it.
const CLOSING: *mut () = ptr::without_provenance_mut(1);
/// The hazard pointer is never used again, since a read uses only one that is null.
const CLOSED: *mut () = ptr::without_provenance_mut(2);

pub(crate) struct Published<T> {
    /// What readers load: a plain pointer to the value in `shared`. It is null while `shared` is being
    /// replaced, or if there is no barrier.
    raw: AtomicPtr<T>,
    shared: ArcSwap<T>,
    /// Shows a [`Retired`] whether this still exists. Readers borrow this, so none outlives it.
    liveness: Arc<()>,
}

impl<T> Published<T> {
    pub fn new(value: Arc<T>) -> Self {
        Self {
            raw: AtomicPtr::new(raw(&value)),
            shared: ArcSwap::new(value),
            liveness: Arc::default(),
        }
    }

    /// The current value, for a caller that drops it soon.
    #[inline(always)]
    pub fn read(&self) -> Held<'_, T> {
        if let Some(Hazard(hazard)) = HAZARDS.get(slots::current())
            && hazard.load(Relaxed).is_null()
            && let Some(value) = NonNull::new(self.raw.load(Relaxed))
        {
            // Every store releases: any of them may be what shows that the last read has ended.
            hazard.store(value.as_ptr().cast(), Release);
            // The barrier in `free_unused` does for the CPU what this fence does for the compiler.
            // Either `free_unused` sees the hazard, or the load below sees that the value was replaced.
            compiler_fence(SeqCst);
            if let Some(again) = NonNull::new(self.raw.load(Acquire)).filter(|it| *it == value) {
                return Held(Hold::Hazard(again, hazard));
            }
            hazard.store(ptr::null_mut(), Release);
        }
        self.read_shared()
    }

    #[inline(never)]
    fn read_shared(&self) -> Held<'_, T> {
        close_hazard_if_asked(slots::take());
        Held(Hold::Shared(self.shared.load()))
    }

    /// Whether `value` has not been replaced yet.
    pub fn is_current(&self, value: &T) -> bool {
        ptr::eq(&**self.shared.load(), value)
    }

    pub fn get(&self) -> Arc<T> {
        self.shared.load_full()
    }

    /// The old value waits in `retired` until no reader has it.
    pub fn replace(&self, value: Arc<T>, retired: &Retired<T>) {
        // The lock keeps the two pointers in step. It also keeps the old value from being freed
        // while either of them still points to it.
        let mut retired = retired.0.lock();
        let (raw, was_bare) = (raw(&value), !self.raw.load(Relaxed).is_null());
        // Otherwise a reader could find the new value in `shared`, and then the old one in `raw`.
        self.raw.store(ptr::null_mut(), Release);
        retired.push(Replaced {
            value: self.shared.swap(value),
            raw_in: if was_bare {
                Arc::downgrade(&self.liveness)
            } else {
                Weak::new()
            },
        });
        self.raw.store(raw, Release);
    }
}

fn raw<T>(value: &Arc<T>) -> *mut T {
    if has_barrier() {
        Arc::as_ptr(value).cast_mut()
    } else {
        ptr::null_mut()
    }
}

/// `slot` must be the calling thread's.
fn close_hazard_if_asked(slot: usize) {
    if let Some(Hazard(hazard)) = HAZARDS.get(slot)
        && hazard.load(Relaxed) == CLOSING
    {
        hazard.store(CLOSED, Release);
    }
}

/// Asks every thread to close its hazard pointer, and says whether all have. If so, every reader of
/// a value that has been replaced is known, as it would be after a barrier.
fn close_hazards() -> bool {
    for Hazard(hazard) in &HAZARDS {
        // A reader may miss the request and overwrite it. The next call then asks again.
        let _ = hazard.compare_exchange(ptr::null_mut(), CLOSING, Relaxed, Relaxed);
    }
    close_hazard_if_asked(slots::current());
    let unleased = slots::unleased();
    let is_closed = |slot: usize| HAZARDS[slot].0.load(Acquire) == CLOSED;
    (0..LEASED_SLOTS).all(|slot| unleased & (1 << slot) != 0 || is_closed(slot))
}

/// Keeps a published value alive. It cannot be sent to another thread.
pub(crate) struct Held<'a, T>(Hold<'a, T>);

enum Hold<'a, T> {
    Hazard(NonNull<T>, &'a StaticPtr),
    Shared(Guard<Arc<T>>),
}

impl<T> Held<'_, T> {
    pub fn to_arc(&self) -> Arc<T> {
        match &self.0 {
            // SAFETY: the pointer is from `Arc::as_ptr`, and the hazard keeps that `Arc` alive.
            Hold::Hazard(value, _) => unsafe {
                Arc::increment_strong_count(value.as_ptr());
                Arc::from_raw(value.as_ptr())
            },
            Hold::Shared(value) => Arc::clone(value),
        }
    }
}

impl<T> From<Arc<T>> for Held<'_, T> {
    fn from(value: Arc<T>) -> Self {
        Self(Hold::Shared(Guard::from_inner(value)))
    }
}

impl<T> Deref for Held<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        match &self.0 {
            // SAFETY: the value was still published after the hazard was set. It is therefore
            // either in the `Published` that this borrows, or in a `Retired`. While the `Published`
            // exists, a `Retired` frees the value only if it sees every hazard and none names it.
            Hold::Hazard(value, _) => unsafe { value.as_ref() },
            Hold::Shared(value) => value,
        }
    }
}

impl<T> Drop for Held<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        if let Hold::Hazard(_, hazard) = self.0 {
            hazard.store(ptr::null_mut(), Release);
        }
    }
}

/// Values that were replaced, and that a reader may still have.
pub(crate) struct Retired<T>(Mutex<Vec<Replaced<T>>>);

struct Replaced<T> {
    value: Arc<T>,
    /// The liveness of the [`Published`] whose `raw` pointed to the value, if one did.
    raw_in: Weak<()>,
}

impl<T> Replaced<T> {
    fn may_have_hazards(&self) -> bool {
        let is_alive = self.raw_in.strong_count() > 0;
        // If the `Published` was dropped, its reads happen before the value is freed.
        fence(Acquire);
        is_alive
    }
}

impl<T> Default for Retired<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Retired<T> {
    pub fn free_unused(&self) {
        let mut retired = self.0.lock();
        let sees_all_hazards =
            retired.iter().any(Replaced::may_have_hazards) && (barrier() || close_hazards());
        let hazards = sees_all_hazards.then(|| HAZARDS.each_ref().map(|it| it.0.load(Acquire)));
        let is_unused = |it: &mut Replaced<T>| match &hazards {
            Some(hazards) => !hazards.contains(&Arc::as_ptr(&it.value).cast_mut().cast()),
            None => !it.may_have_hazards(),
        };
        let unused: Vec<_> = retired.extract_if(.., is_unused).collect();
        // Freeing can take milliseconds, which a publisher should not wait for.
        drop(retired);
        drop(unused);
    }
}

impl<T> Drop for Retired<T> {
    fn drop(&mut self) {
        self.free_unused();
        // A value that is left may still have a reader.
        mem::forget(mem::take(self.0.get_mut()));
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicBool;
    use std::thread;

    use super::*;

    #[test]
    fn a_replaced_value_lives_exactly_as_long_as_its_readers() {
        let (published, retired) = (Published::new(Arc::new(1)), Retired::default());
        // The first read takes the thread's slot, and a nested one finds its hazard in use.
        drop(published.read());
        let (first, outer, nested) = (published.get(), published.read(), published.read());
        published.replace(Arc::new(2), &retired);
        let first = Arc::downgrade(&{ first });
        for held in [nested, outer] {
            retired.free_unused();
            assert_eq!((*held, first.upgrade()), (1, Some(held.to_arc())));
        }
        retired.free_unused();
        assert_eq!((*published.read(), first.upgrade()), (2, None));
    }

    #[test]
    fn readers_never_see_a_freed_value_or_an_older_one() {
        let (published, retired) = (Published::new(Arc::new(vec![0; 8])), Retired::default());
        let is_done = AtomicBool::new(false);
        thread::scope(|scope| {
            for _ in 0..3 {
                scope.spawn(|| {
                    let mut last = 0;
                    while !is_done.load(Relaxed) {
                        let held = published.read();
                        assert!(held[0] >= last && *held == [held[0]; 8]);
                        last = held[0];
                    }
                });
            }
            for number in 1..20_000 {
                published.replace(Arc::new(vec![number; 8]), &retired);
                retired.free_unused();
            }
            is_done.store(true, Relaxed);
        });
    }
}
