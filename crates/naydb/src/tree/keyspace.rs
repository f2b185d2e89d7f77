//! A keyspace: what stays the same while it exists, and what the manifest says of it at one moment.

use std::sync::Arc;

use super::range_table::RangeTable;
use super::shape::Tree;
use crate::base::entry::{KeyspaceId, SeqNo};
use crate::base::error::Error;
use crate::base::options::KeyspaceOptions;
use crate::structures::counters::Counters;
use crate::table::{self, Table};

/// The name of the keyspace that [`Db`](crate::Db) itself reads and writes.
pub const DEFAULT_KEYSPACE: &str = "default";
pub(crate) const DEFAULT_KEYSPACE_ID: KeyspaceId = 0;

/// Merges that reads ask for may write this much for each byte flushed: enough to merge the upper
/// runs, which pays off first, and then all runs.
const READ_CREDIT_PER_BYTE: u64 = 2;

/// What stays the same while a keyspace exists. The user's handles hold it.
pub(crate) struct Identity {
    pub id: KeyspaceId,
    pub name: String,
    pub counters: Arc<Counters>,
}

impl Identity {
    pub fn new(id: KeyspaceId, name: String) -> Arc<Self> {
        let counters = Arc::default();
        Arc::new(Self { id, name, counters })
    }

    /// The error for a keyspace that has been dropped.
    #[cold]
    pub fn gone(&self) -> Error {
        Error::NoKeyspace {
            name: self.name.clone(),
        }
    }
}

#[derive(Clone)]
pub(crate) struct KeyspaceMeta {
    pub identity: Arc<Identity>,
    pub options: KeyspaceOptions,
    pub tree: Arc<Tree>,
    /// The keyspace was last cleared by the change with this number. Logged writes up to it are void.
    pub cleared_at: SeqNo,
    /// The size of all tables that were ever written for it. The manifest keeps these so that another
    /// process can report them.
    pub flush_bytes: u64,
    pub compaction_bytes: u64,
    /// How much compactions that reads ask for may still write. The manifest keeps it so that a
    /// program that opens the store briefly and often does not rewrite the keyspace each time.
    pub read_credit: u64,
}

impl KeyspaceMeta {
    pub fn empty(id: KeyspaceId, name: String, options: KeyspaceOptions) -> Self {
        Self {
            identity: Identity::new(id, name),
            options,
            tree: Tree::empty(),
            cleared_at: 0,
            flush_bytes: 0,
            compaction_bytes: 0,
            read_credit: 0,
        }
    }

    /// Makes flushed or ingested `tables` the newest run.
    pub fn add_run(&mut self, tables: Vec<Arc<Table>>) {
        let bytes = table::total_bytes(&tables);
        self.tree = self.tree.with_newest_run(tables);
        self.flush_bytes += bytes;
        self.read_credit = read_credit_after(self.read_credit, bytes, self.tree.bytes());
    }

    /// Takes on a range table that has just been written.
    pub fn replace_ranges(&mut self, ranges: RangeTable) {
        self.flush_bytes += ranges.bytes();
        self.tree = self.tree.with_ranges(ranges);
    }
}

/// The read credit once a flush of `flushed_bytes` has brought a keyspace to `total_bytes`. Credit beyond
/// what that size earns is not saved up.
pub(crate) fn read_credit_after(credit: u64, flushed_bytes: u64, total_bytes: u64) -> u64 {
    (credit + READ_CREDIT_PER_BYTE * flushed_bytes).min(READ_CREDIT_PER_BYTE * total_bytes)
}
