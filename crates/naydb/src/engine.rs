//! An open store, and all that changes it.

pub(crate) mod compaction;
pub(crate) mod flush;
pub(crate) mod keyspaces;
pub(crate) mod open;
pub(crate) mod store;
pub(crate) mod workers;
pub(crate) mod write;
