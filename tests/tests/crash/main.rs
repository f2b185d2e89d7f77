//! Crashes and failed I/O on the simulated disk. `docs/durability.md` states what they check.

mod crashes;
mod promise;
mod run;
mod workload;
