//! What the store takes of memory, descriptors, threads and disk. These are counted for a whole
//! process, so each test runs in one of its own.

#[cfg(target_os = "linux")]
mod address_limit;
mod dictionaries;
#[cfg(target_os = "linux")]
mod directory;
mod disk;
#[cfg(target_os = "linux")]
mod fork;
#[cfg(target_os = "linux")]
mod full_disk;
#[cfg(target_os = "linux")]
mod handles;
#[cfg(target_os = "linux")]
mod limits;
#[cfg(target_os = "linux")]
mod maps;
mod memory;
#[cfg(target_os = "linux")]
mod no_memory;
#[cfg(target_os = "linux")]
mod permissions;
mod scale;
#[cfg(target_os = "linux")]
mod synced_log;
#[cfg(target_os = "linux")]
mod system_calls;
mod views;

use naydb::Db;
use peak_alloc::PeakAlloc;

#[global_allocator]
static HEAP: PeakAlloc = PeakAlloc;

/// The most heap that `work` holds at any moment, beyond what was held before.
fn peak_heap_of(work: impl FnOnce()) -> usize {
    HEAP.reset_peak_usage();
    let before = HEAP.peak_usage();
    work();
    HEAP.peak_usage() - before
}

/// Distinct 16-byte keys in random order.
fn key(number: u64) -> [u8; 16] {
    (u128::from(ohbf::hash(&number.to_le_bytes())) << 64 | u128::from(number)).to_be_bytes()
}

fn settle(db: &Db) {
    db.flush().unwrap();
    db.wait_for_compaction().unwrap();
}
