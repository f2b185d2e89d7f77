//! The adapter against openraft's own suite, crashes, bad input and long runs. One program holds
//! them all, since each would have to compile openraft's generic code again.

mod network;
mod support;

mod crashes;
mod fixtures;
mod log;
mod machine;
#[cfg(target_os = "linux")]
mod resources;
mod restarts;
mod round_trips;
mod snapshots;
mod suite;
