//! The disk budget: every decision that depends on free space is made here.
//!
//! Deleting frees space only after a flush and a compaction, and both need room first. So the free
//! space is shared out in this order, and whatever comes last is refused first:
//!
//! ```text
//! | the next manifest | a flush of the logs | compactions | deletes | puts |
//! ```
//!
//! In case another program takes all of it, a reserve file holds the room for a manifest.

use super::policy::Sizes;
use super::state::State;
use super::tuning::{
    AHEAD_PART, DELETE_ROOM_PART, EXTRA_RESERVE_PART, FILE_BLOCK_BYTES, MANIFESTS_IN_STEP,
    MAX_ALLOWANCE_BYTES, MAX_EXTRA_RESERVE_BYTES, MIN_DELETE_ROOM_BYTES, MIN_TABLE_BYTES,
    TABLE_ENTRY_OVERHEAD_BYTES, TABLES_IN_FREE_SPACE,
};
use crate::base::entry::KeyspaceId;
use crate::base::options::Options;
use crate::tree::shape::Tree;

pub(crate) struct DiskBudget<'a> {
    state: &'a State,
    /// [`u64::MAX`] if the file system does not tell.
    pub free: u64,
    pub sizes: Sizes,
    for_manifest: u64,
    /// For the compactions that are under way.
    for_compactions: u64,
}

/// How much may be logged before free space is measured again.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Allowance {
    pub for_puts: u64,
    pub for_deletes: u64,
    /// How much a log may allocate ahead of its records.
    pub ahead: u64,
}

impl Allowance {
    #[inline]
    pub fn covers(&self, bytes: u64, has_puts: bool) -> bool {
        bytes
            <= if has_puts {
                self.for_puts
            } else {
                self.for_deletes
            }
    }

    #[inline]
    pub fn spend(&mut self, bytes: u64) {
        self.for_puts = self.for_puts.saturating_sub(bytes);
        self.for_deletes = self.for_deletes.saturating_sub(bytes);
    }
}

impl<'a> DiskBudget<'a> {
    pub fn new(
        state: &'a State,
        options: &Options,
        free: Option<u64>,
        manifest_bytes: u64,
    ) -> Self {
        let free = free.unwrap_or(u64::MAX);
        let fitting = (free / TABLES_IN_FREE_SPACE).max(MIN_TABLE_BYTES);
        let table_bytes = fitting.min(options.table_bytes as u64);
        Self {
            state,
            free,
            sizes: Sizes {
                table_bytes,
                memtable_bytes: options.memtable_bytes as u64,
                step_bytes: table_bytes.max(MANIFESTS_IN_STEP * manifest_bytes),
            },
            // It may have grown, and it comes with a new log and with files that are rounded up.
            for_manifest: 2 * manifest_bytes + 4 * FILE_BLOCK_BYTES,
            for_compactions: 0,
        }
    }

    /// Sets room aside for the compactions under way in `keyspaces`.
    pub fn while_compacting(mut self, keyspaces: impl Iterator<Item = KeyspaceId>) -> Self {
        let keyspaces = keyspaces.filter_map(|id| self.state.manifest.keyspaces.get(&id));
        self.for_compactions = keyspaces.map(|it| self.for_compaction(&it.tree)).sum();
        self
    }

    /// Whether a compaction of `tree` fits beside those under way. Taking turns, they could otherwise
    /// fill the disk before any of them has freed its input.
    pub fn admits_compaction(&self, tree: &Tree) -> bool {
        // The logs' size stands for their flush, whose exact need takes long to work out.
        self.for_compactions == 0
            || self.for_compactions + self.for_compaction(tree) + self.for_logs() <= self.free
    }

    /// It covers a write of `bytes` if that fits.
    pub(super) fn allowance(&self, bytes: u64) -> Allowance {
        let spare = self.free.saturating_sub(self.for_upkeep());
        Allowance {
            for_puts: loggable(spare.saturating_sub(self.for_deletes()), bytes),
            for_deletes: loggable(spare, bytes),
            ahead: self.free / AHEAD_PART,
        }
    }

    /// What deletes may log when something else has taken the room for flush and compaction. They may
    /// still be what brings it back.
    pub fn last_resort_for_deletes(&self, bytes: u64) -> u64 {
        loggable(self.free.saturating_sub(self.for_manifest), bytes)
    }

    /// For the next manifest, a flush, and the compactions under way or else the largest possible one.
    pub fn for_upkeep(&self) -> u64 {
        let keyspaces = self.state.manifest.keyspaces.values();
        let compactions = keyspaces.map(|it| self.for_compaction(&it.tree));
        self.for_manifest + self.for_flush() + compactions.fold(self.for_compactions, u64::max)
    }

    pub fn for_deletes(&self) -> u64 {
        let part = (self.store_bytes() / DELETE_ROOM_PART).min(self.sizes.memtable_bytes);
        part + MIN_DELETE_ROOM_BYTES
    }

    /// The size that the reserve should have, if the disk can spare it.
    pub fn for_reserve(&self) -> Option<u64> {
        let extra = (self.store_bytes() / EXTRA_RESERVE_PART).min(MAX_EXTRA_RESERVE_BYTES);
        let bytes = self.for_manifest + extra;
        (self.free != u64::MAX && self.free >= 4 * bytes).then_some(bytes)
    }

    fn for_logs(&self) -> u64 {
        self.state.log_bytes() * 9 / 8
    }

    fn for_flush(&self) -> u64 {
        let mut bytes = self.for_logs();
        for (id, memtable) in self.state.buffers().flat_map(|buffer| &buffer.memtables) {
            if memtable.has_range_tombstones() {
                bytes += FILE_BLOCK_BYTES + self.state.manifest.keyspaces[id].tree.ranges.bytes();
            }
            if memtable.keys() > 0 {
                bytes += FILE_BLOCK_BYTES + memtable.keys() * TABLE_ENTRY_OVERHEAD_BYTES;
            }
        }
        bytes
    }

    /// A compaction has read part of one table in each run before it can delete any of them.
    fn for_compaction(&self, tree: &Tree) -> u64 {
        let runs = tree.runs().iter();
        let largest = runs.filter_map(|run| run.metas().map(|meta| meta.bytes).max());
        tree.bytes()
            .min(largest.sum::<u64>() + self.sizes.step_bytes)
    }

    fn store_bytes(&self) -> u64 {
        self.state.manifest.table_bytes() + self.state.log_bytes()
    }
}

/// How much may be logged into `spare` bytes, or 0 if a write of `bytes` does not fit. Each byte logged
/// takes about another in a table, and other programs may be using the disk too.
fn loggable(spare: u64, bytes: u64) -> u64 {
    if bytes > spare / 2 {
        return 0;
    }
    (spare / 4).min(MAX_ALLOWANCE_BYTES).max(bytes)
}
