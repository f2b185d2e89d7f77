//! The vocabulary that every other layer uses.

pub(crate) mod buffer;
pub(crate) mod clock;
pub(crate) mod encoding;
pub(crate) mod entry;
pub(crate) mod error;
pub(crate) mod key;
pub(crate) mod limits;
pub(crate) mod options;
pub(crate) mod range;
pub(crate) mod stats;
pub(crate) mod value;
pub(crate) mod write;
