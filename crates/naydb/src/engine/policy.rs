//! The compaction policy. It decides from the tables' descriptions alone and does no I/O, so a simulator
//! can test it up to a terabyte.
//!
//! The strategy is **size-tiered** (RocksDB calls it universal compaction): a compaction takes the newest
//! few runs of a keyspace and makes them one. It is **incremental**, as ScyllaDB's is: it sweeps across
//! those runs in key order, in steps of about one table, and frees its input as it goes.
//!
//! [`pick`] says when and how many runs, [`plan`] what each step moves, merges or drops, and [`edit`] what
//! the runs are afterwards. Those are pure functions. The [`queue`] remembers the compactions under way,
//! and lets small ones go on above a long one. [`split`] says where a flush ends its tables, so that they
//! can be moved later.
//!
//! | A compaction is due when | It takes |
//! |---|---|
//! | Level 0 has four runs of like size, or seven of any | The runs down to the deepest that has 1.8 times its size above it |
//! | 30% of what it would rewrite is garbage, or long streaks of tombstones are cheap to end | All runs |
//! | Range tombstones take too much memory | All runs, but it rewrites only the tables under those |
//! | The time that reads have lost to extra runs and tombstones, counted eightfold, pays for a merge | As many runs as that pays for, within the keyspace's read credit |
//!
//! A step moves a table that overlaps no other input, is not tiny, holds little garbage, and whose
//! filter fits the budget of its new place. It drops one that holds only tombstones with nothing under
//! it. Otherwise it merges until it has written one table, and trims the inputs that it has read part of.

pub(crate) mod edit;
pub(crate) mod pick;
pub(crate) mod plan;
pub(crate) mod queue;
#[cfg(test)]
mod simulator;
pub(crate) mod split;
#[cfg(test)]
mod tests;

use super::tuning::{LONG_COMPACTION_BUFFERS, SMALL_TABLE_PART};

/// The sizes that the policy works to.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Sizes {
    /// A table ends here.
    pub table_bytes: u64,
    pub memtable_bytes: u64,
    /// A step of a compaction ends with the table that takes it past this.
    pub step_bytes: u64,
}

impl Sizes {
    fn small_table_bytes(&self) -> u64 {
        self.table_bytes.min(self.memtable_bytes) / SMALL_TABLE_PART
    }

    fn long_compaction_bytes(&self) -> u64 {
        LONG_COMPACTION_BUFFERS * self.memtable_bytes
    }
}
