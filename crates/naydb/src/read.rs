//! Reads of one keyspace at one point in time.

mod changes;
pub(crate) mod explain;
mod get;
mod multi_get;
mod observer;
pub(crate) mod scan;

use std::sync::Arc;

pub(crate) use self::get::get_now;
use crate::base::entry::SeqNo;
use crate::base::error::Result;
use crate::structures::published::Held;
use crate::tree::snapshots::Snapshots;
use crate::tree::view::{Tree, View};

/// A keyspace at one point in time.
pub(crate) struct Reader<'a> {
    tree: &'a Tree,
    view: Held<'a, View>,
    seq: SeqNo,
}

impl<'a> Reader<'a> {
    /// The view comes first. The other way round, a compaction between the two loads could drop
    /// the version that the sequence number needs.
    #[inline(always)]
    pub fn now(tree: &'a Tree, snapshots: &Snapshots) -> Result<Self> {
        let view = tree.live_view()?;
        Ok(Self::new(tree, view, snapshots, snapshots.published()))
    }

    /// `seq` must be a registered snapshot.
    pub fn at(tree: &'a Tree, snapshots: &Snapshots, seq: SeqNo) -> Result<Self> {
        Ok(Self::new(tree, tree.live_view()?, snapshots, seq))
    }

    /// A clear, like a write, is visible only from its sequence number on.
    #[inline(always)]
    fn new(
        tree: &'a Tree,
        mut view: Held<'a, View>,
        snapshots: &Snapshots,
        mut seq: SeqNo,
    ) -> Self {
        if seq < view.cleared_at {
            match snapshots.view_before_clear(tree.id, seq) {
                Some(earlier) => view = earlier.into(),
                // The clear has just been published, and with it any run that replaces the old.
                None => seq = view.cleared_at,
            }
        }
        Self { tree, view, seq }
    }

    /// Reads `view`, whatever the keyspace has come to since.
    pub fn pinned(tree: &'a Tree, view: Arc<View>, seq: SeqNo) -> Self {
        let view = view.into();
        Self { tree, view, seq }
    }
}
