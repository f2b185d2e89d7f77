//! Asks the CPU to start loading memory, so that several cache misses overlap.
#![allow(unsafe_code)]

const LINE_BYTES: usize = 64;

/// Starts loading the cache line at `address`, which need not be valid.
#[inline]
pub(crate) fn line<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch is a hint. It reads nothing that the program can see and never faults.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

/// Starts loading `len` bytes from `start`, which need not be valid.
#[inline]
pub(crate) fn lines(start: *const u8, len: usize) {
    for offset in (0..len).step_by(LINE_BYTES) {
        line(start.wrapping_add(offset));
    }
    line(start.wrapping_add(len).wrapping_sub(1));
}
