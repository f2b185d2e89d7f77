//! Asks the CPU to start loading memory, so that several cache misses overlap.

pub(crate) use ohbf::prefetch_line as line;

const LINE_BYTES: usize = 64;

/// Starts loading `len` bytes from `start`, which need not be valid.
#[inline]
pub(crate) fn lines(start: *const u8, len: usize) {
    for offset in (0..len).step_by(LINE_BYTES) {
        line(start.wrapping_add(offset));
    }
    line(start.wrapping_add(len).wrapping_sub(1));
}

/// Starts loading all of `items`.
#[inline(always)]
pub(crate) fn items<T>(items: &[T]) {
    lines(items.as_ptr().cast(), size_of_val(items));
}
