//! Holds Ctrl-C back until a benchmark has removed its files.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::{flag, low_level};

/// Runs `work` with a flag that a signal raises. If one came, the process then dies of it, so that
/// a shell's loop stops too.
pub fn after_cleanup<T>(
    work: impl FnOnce(&AtomicBool) -> Result<T, naydb_bench::Error>,
) -> anyhow::Result<T> {
    let [stop, finished] = [(); 2].map(|()| Arc::new(AtomicBool::new(false)));
    let received = Arc::new(AtomicUsize::new(0));
    for signal in [SIGINT, SIGTERM] {
        flag::register_conditional_default(signal, finished.clone())?;
        flag::register_usize(signal, received.clone(), signal as usize)?;
        flag::register(signal, stop.clone())?;
    }
    let result = work(&stop);
    finished.store(true, Ordering::SeqCst);
    if stop.load(Ordering::SeqCst) {
        low_level::emulate_default_handler(received.load(Ordering::SeqCst) as i32)?;
    }
    Ok(result?)
}
