//! The part of an LSM tree that is on disk: runs, their shape and the manifest, and the rules by which
//! tables are merged.

pub(crate) mod dictionaries;
pub(crate) mod filter_bits;
pub(crate) mod garbage;
pub(crate) mod keyspace;
pub(crate) mod manifest;
pub(crate) mod merge;
pub(crate) mod range_table;
pub(crate) mod retention;
pub(crate) mod run;
pub(crate) mod shape;
pub(crate) mod snapshot_list;
