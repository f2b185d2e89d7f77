//! Limits the memory maps of all stores in the process, so that the allocator can still map memory.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Linux allows a process 65,530 maps, and the allocator needs some of them.
const MAX_MAPS: u64 = 32_000;
/// Under a limit on addresses (`ulimit -v`), maps take at most the limit divided by this. A file
/// that is not mapped is only slower to use, but an allocation that fails aborts the process.
const ADDRESS_PART: u64 = 16;
const PAGE_BYTES: u64 = 4096;

static MAPS: AtomicU64 = AtomicU64::new(0);
static MAPPED_BYTES: AtomicU64 = AtomicU64::new(0);

/// Counts one map against the limits until it is dropped.
pub(super) struct MapPermit {
    bytes: u64,
}

impl MapPermit {
    /// `None` if a map of `bytes` would pass a limit.
    pub fn new(bytes: u64) -> Option<Self> {
        let bytes = bytes.next_multiple_of(PAGE_BYTES);
        let max_bytes = address_limit().unwrap_or(u64::MAX) / ADDRESS_PART;
        let add = |mapped: u64| mapped.checked_add(bytes).filter(|&sum| sum <= max_bytes);
        MAPPED_BYTES.fetch_update(Relaxed, Relaxed, add).ok()?;
        let permit = Self { bytes };
        (MAPS.fetch_add(1, Relaxed) < MAX_MAPS).then_some(permit)
    }
}

impl Drop for MapPermit {
    fn drop(&mut self) {
        MAPS.fetch_sub(1, Relaxed);
        MAPPED_BYTES.fetch_sub(self.bytes, Relaxed);
    }
}

/// The limit is read for each map, since a program may set it at any time.
#[cfg(all(unix, not(target_os = "openbsd")))]
fn address_limit() -> Option<u64> {
    rustix::process::getrlimit(rustix::process::Resource::As).current
}

#[cfg(not(all(unix, not(target_os = "openbsd"))))]
fn address_limit() -> Option<u64> {
    None
}
