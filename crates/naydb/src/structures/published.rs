//! A value that many threads read and one replaces, where a read takes no locked instruction.
//!
//! A locked instruction waits for all earlier loads, so with one in each lookup the CPU cannot
//! overlap one lookup's cache misses with the next's. Here a reader only announces the value that
//! it uses, in a hazard pointer, with a plain store. Whoever wants to free old values pays instead:
//! Linux's `membarrier` makes every thread's announcement visible. Without that call, or without a
//! free hazard pointer, a read goes through `arc-swap`.
#![allow(unsafe_code)]

use std::mem;
use std::ops::Deref;
use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::{Arc, LazyLock};

use super::slots::{self, LEASED_SLOTS};
use crate::sync::{ArcSwap, AtomicPtr, Guard, Mutex, StaticPtr, barrier, compiler_fence};

/// What the thread with each leased slot is reading, or null.
static HAZARDS: [Hazard; LEASED_SLOTS] = [const { Hazard(StaticPtr::new(ptr::null_mut())) }; _];

#[repr(align(128))]
struct Hazard(StaticPtr);

static HAS_BARRIER: LazyLock<bool> = LazyLock::new(|| barrier(true));

pub(crate) struct Published<T> {
    /// The same as `shared`, or null while that is replaced or if there is no barrier.
    bare: AtomicPtr<T>,
    shared: ArcSwap<T>,
}

impl<T> Published<T> {
    pub fn new(value: Arc<T>) -> Self {
        Self {
            bare: AtomicPtr::new(bare(&value)),
            shared: ArcSwap::new(value),
        }
    }

    /// For a caller that lets go of it soon.
    #[inline(always)]
    pub fn read(&self) -> Held<'_, T> {
        if let Some(Hazard(hazard)) = HAZARDS.get(slots::current())
            && hazard.load(Relaxed).is_null()
            && let Some(value) = NonNull::new(self.bare.load(Relaxed))
        {
            // Every store releases: any of them may be what shows that the last read has ended.
            hazard.store(value.as_ptr().cast(), Release);
            // The barrier in `free_unused` does for the CPU what this does for the compiler. Either
            // that call sees the hazard, or the load below sees that the value was replaced.
            compiler_fence(SeqCst);
            if let Some(again) = NonNull::new(self.bare.load(Acquire)).filter(|it| *it == value) {
                return Held(Hold::Hazard(again, hazard));
            }
            hazard.store(ptr::null_mut(), Release);
        }
        self.read_shared()
    }

    #[inline(never)]
    fn read_shared(&self) -> Held<'_, T> {
        slots::take();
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
        // The lock keeps the two pointers in step, and the old value from being freed before both
        // have left it.
        let mut retired = retired.0.lock();
        let bare = bare(&value);
        // Otherwise a reader could find the new value in `shared`, and then the old one in `bare`.
        self.bare.store(ptr::null_mut(), Release);
        retired.push(self.shared.swap(value));
        self.bare.store(bare, Release);
    }
}

fn bare<T>(value: &Arc<T>) -> *mut T {
    if *HAS_BARRIER {
        Arc::as_ptr(value).cast_mut()
    } else {
        ptr::null_mut()
    }
}

/// A published value, for as long as this lives. It stays on its thread.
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
            // either in the `Published` that this borrows, or in a `Retired`, which sees the hazard.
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
pub(crate) struct Retired<T>(Mutex<Vec<Arc<T>>>);

impl<T> Default for Retired<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Retired<T> {
    pub fn free_unused(&self) {
        let mut retired = self.0.lock();
        if retired.is_empty() || *HAS_BARRIER && !barrier(false) {
            return;
        }
        let hazards = HAZARDS.each_ref().map(|hazard| hazard.0.load(Acquire));
        let is_unused = |it: &mut Arc<T>| !hazards.contains(&Arc::as_ptr(it).cast_mut().cast());
        let unused: Vec<_> = retired.extract_if(.., is_unused).collect();
        // Freeing can take milliseconds, which a publisher should not wait for.
        drop(retired);
        drop(unused);
    }
}

impl<T> Drop for Retired<T> {
    fn drop(&mut self) {
        self.free_unused();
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
