//! A buffer that a thread keeps from one lookup to the next, so that a lookup allocates nothing.

use std::cell::Cell;
use std::thread::LocalKey;

/// A larger buffer is freed after its use.
const MAX_KEPT_BYTES: usize = 128 << 10;

pub(crate) type Spare<T> = Cell<Option<Box<T>>>;

/// Lends `work` the thread's buffer. A lookup within a lookup finds that gone, and makes another, as does
/// a thread that is exiting.
#[inline(always)]
pub(crate) fn lend<T: Default, R>(
    spare: &'static LocalKey<Spare<T>>,
    heap_bytes: impl FnOnce(&T) -> usize,
    work: impl FnOnce(&mut T) -> R,
) -> R {
    let mut buffer = spare
        .try_with(Cell::take)
        .ok()
        .flatten()
        .unwrap_or_default();
    let result = work(&mut buffer);
    if heap_bytes(&buffer) <= MAX_KEPT_BYTES {
        let _ = spare.try_with(|spare| spare.set(Some(buffer)));
    }
    result
}
