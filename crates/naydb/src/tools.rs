//! What looks into a store, copies it or salvages it.

pub(crate) mod backup;
pub(crate) mod checkpoint;
pub(crate) mod copy;
mod destination;
pub(crate) mod inspect;
pub(crate) mod len;
pub(crate) mod repair;
pub(crate) mod size;
pub(crate) mod verify;
