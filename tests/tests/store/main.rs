//! The store as its users see it, on real files. Crashes and damage have tests of their own.

mod api;
mod approximate_len;
mod blocks;
mod cliffs;
mod custom_filters;
mod damaged_ranges;
mod deadlines;
mod empty_commits;
mod entries;
mod events;
mod expiry;
mod filters;
mod garbage;
mod huge_bounds;
mod ingestion;
mod keyspaces;
mod known_faults;
mod loads;
mod lost_logs;
mod model;
mod operations;
mod purge;
mod range_deletes;
mod reads;
mod reclaim;
mod refusals;
mod replacement;
#[cfg(unix)]
mod restores;
mod streaks;
mod support;
mod threads;
mod transaction_reads;
mod transactions;
mod wrong_clock;
