//! A buffer that a thread keeps from one lookup to the next, so that a lookup allocates nothing.
//!
//! It goes back within the call that took it. A `Value` leaves the call and can be kept
//! for long, so values reuse allocations in a way of their own, which matches them by size.

use std::cell::Cell;
use std::ops::{Deref, DerefMut};
use std::thread::LocalKey;

use crate::base::buffer::Buffer;

/// A larger buffer is freed after its use.
const MAX_KEPT_BYTES: usize = 128 << 10;

/// Where a thread keeps its buffer while no lookup has it.
pub(crate) type Spare<T> = Cell<Option<Box<T>>>;

pub(crate) trait Reusable: Default + 'static {
    fn heap_bytes(&self) -> usize;
}

impl Reusable for Buffer {
    #[inline]
    fn heap_bytes(&self) -> usize {
        self.capacity()
    }
}

/// A thread's buffer, which goes back to its [`Spare`] when this is dropped.
pub(crate) struct Taken<T: Reusable> {
    /// `None` only while it is dropped.
    buffer: Option<Box<T>>,
    spare: &'static LocalKey<Spare<T>>,
}

/// A lookup within a lookup finds the buffer gone, and makes another, as does a thread that is exiting.
#[inline(always)]
pub(crate) fn take<T: Reusable>(spare: &'static LocalKey<Spare<T>>) -> Taken<T> {
    let kept = spare.try_with(Cell::take).ok().flatten();
    let buffer = Some(kept.unwrap_or_default());
    Taken { buffer, spare }
}

impl<T: Reusable> Deref for Taken<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        self.buffer.as_ref().expect("it has not been dropped")
    }
}

impl<T: Reusable> DerefMut for Taken<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        self.buffer.as_mut().expect("it has not been dropped")
    }
}

impl<T: Reusable> Drop for Taken<T> {
    #[inline(always)]
    fn drop(&mut self) {
        let kept = self.buffer.take_if(|it| it.heap_bytes() <= MAX_KEPT_BYTES);
        let _ = self.spare.try_with(|spare| spare.set(kept));
    }
}
