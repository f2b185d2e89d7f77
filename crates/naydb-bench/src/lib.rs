//! Workloads, measurement and reports for naydb.

pub mod keys;
pub mod ladder;
pub mod ycsb;

pub mod text;
