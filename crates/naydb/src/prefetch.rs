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

/// Starts loading the first `limit` bytes of `bytes`.
#[inline]
pub(crate) fn head(bytes: &[u8], limit: usize) {
    let skew = bytes.as_ptr().addr() % LINE_BYTES;
    let first = bytes.as_ptr().wrapping_sub(skew);
    for offset in (0..skew + bytes.len().min(limit)).step_by(LINE_BYTES) {
        line(first.wrapping_add(offset));
    }
}
