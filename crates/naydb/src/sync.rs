//! What the lock-free code synchronises with. `tests/model` swaps in a model checker's versions.

use std::sync::LazyLock;
use std::sync::atomic::Ordering::Relaxed;

pub(crate) use std::alloc::alloc_zeroed as alloc_null_pointers;
pub(crate) use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize, compiler_fence};
pub(crate) use std::thread_local;

pub(crate) use arc_swap::{ArcSwap, Guard};
pub(crate) use foldhash::quality::RandomState;
pub(crate) use parking_lot::Mutex;

/// An atomic in a `static`, which a model checker must make afresh for each run.
pub(crate) type StaticPtr = AtomicPtr<()>;
pub(crate) type StaticU64 = AtomicU64;

/// False once a barrier has failed, as it does after a sandbox has come to deny the call.
static HAS_BARRIER: LazyLock<AtomicBool> = LazyLock::new(|| membarrier().into());

/// Whether the next [`barrier`] is likely to work. Only speed may depend on the answer.
pub(crate) fn has_barrier() -> bool {
    HAS_BARRIER.load(Relaxed)
}

/// Runs a memory barrier on every thread of the process, and says whether it could.
pub(crate) fn barrier() -> bool {
    let has_run = membarrier();
    if !has_run && HAS_BARRIER.swap(false, Relaxed) {
        log::warn!(
            "the system call `membarrier` is no longer allowed, so reads are a little slower"
        );
    }
    has_run
}

/// A process must register before its first barrier. Under gVisor, so must a forked child.
#[cfg(target_os = "linux")]
fn membarrier() -> bool {
    use rustix::thread::MembarrierCommand::{PrivateExpedited, RegisterPrivateExpedited};
    let call = |command| rustix::thread::membarrier(command).is_ok();
    call(PrivateExpedited) || call(RegisterPrivateExpedited) && call(PrivateExpedited)
}

#[cfg(not(target_os = "linux"))]
fn membarrier() -> bool {
    false
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use rustix::thread::{MembarrierCommand, membarrier_query};

    #[test]
    fn a_barrier_works_in_a_process_that_is_not_registered() {
        let is_offered = membarrier_query().contains_command(MembarrierCommand::PrivateExpedited);
        assert_eq!(super::barrier(), is_offered);
    }
}
