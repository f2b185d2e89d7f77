//! Data structures that know nothing of files or of the shape of a tree.

pub(crate) mod byte_cache;
pub(crate) mod counters;
pub(crate) mod cursor;
pub(crate) mod fences;
pub(crate) mod prefetch;
pub(crate) mod published;
pub(crate) mod range_tombstones;
pub(crate) mod slots;
pub(crate) mod spare;
