//! What the chain synchronises with. `tests/model` swaps in a model checker's versions.

pub(crate) use std::sync::atomic::{AtomicU64, AtomicUsize};
pub(crate) use std::sync::{Mutex, MutexGuard, OnceLock};
