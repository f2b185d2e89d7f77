//! Reads of one keyspace at one point in time.

mod changes;
mod deleted_ranges;
pub(crate) mod explain;
mod get;
mod multi_get;
mod observer;
pub(crate) mod pending;
pub(crate) mod scan;
pub(crate) mod timeline;
pub(crate) mod view;

use std::sync::Arc;

use self::view::View;
use crate::base::entry::SeqNo;
use crate::tree::keyspace::Identity;

/// A keyspace at one point in time. The [`Timeline`](timeline::Timeline) lends these.
#[derive(Clone, Copy)]
pub(crate) struct Reader<'a> {
    identity: &'a Identity,
    pub view: &'a Arc<View>,
    /// Entries with higher numbers are invisible.
    pub seq: SeqNo,
}
