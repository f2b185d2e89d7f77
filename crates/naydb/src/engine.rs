//! An open store, and all that changes it.
//!
//! Each module imports only from those listed before it.

// Decisions, which do no I/O of their own.
pub(crate) mod tuning;

mod backoff;
mod stamp;

pub(crate) mod policy;
pub(crate) mod state;

mod disk;

pub(crate) mod schedule;

// What all threads share, and its locks.
pub(crate) mod store;

// The work.
pub(crate) mod capture;
pub(crate) mod logs;

pub(crate) mod flush;

pub(crate) mod compaction;

pub(crate) mod workers;
pub(crate) mod write;

pub(crate) mod open;

pub(crate) mod lifecycle;
