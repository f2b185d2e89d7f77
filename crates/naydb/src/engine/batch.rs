//! A batch that is being put together, packed as the log will hold it.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::store::Store;
use super::throttle::{self, Load, Part};
use super::write::{self, Write};
use crate::base::change::Change;
use crate::base::entry::{KeyspaceId, Kind, SeqNo};
use crate::base::error::{Error, Result};
use crate::base::limits::{MAX_BATCH_BYTES, check_size};
use crate::base::options::Durability;
use crate::structures::range_tombstones::{RangeTombstone, RangeTombstones};
use crate::tree::view::Tree;
use crate::wal::{LoggedWrite, MAX_WRITE_OVERHEAD_BYTES, Writes};

#[derive(Default)]
pub(crate) struct WriteBatch {
    encoded: Vec<u8>,
    keyspaces: BTreeMap<KeyspaceId, Share>,
    writes: u64,
    /// What it counts against [`MAX_BATCH_BYTES`].
    bytes: usize,
    has_puts: bool,
}

/// The writes to one keyspace.
struct Share {
    tree: Arc<Tree>,
    writes: usize,
    /// Of their keys and values.
    bytes: usize,
    /// Numbered by their place in the batch.
    range_deletes: RangeTombstones,
}

impl WriteBatch {
    pub fn with_capacity(store: &Store, bytes: usize) -> Result<Self> {
        let mut batch = Self::default();
        batch.reserve(store, bytes).map(|()| batch)
    }

    fn reserve(&mut self, store: &Store, bytes: usize) -> Result<()> {
        let reserved = self.encoded.try_reserve(bytes);
        reserved.map_err(|_| Error::out_of_memory(store.dir.path()))
    }

    pub fn add(&mut self, store: &Store, tree: &Arc<Tree>, change: &Change<'_>) -> Result<()> {
        self.bytes += change.bytes() + MAX_WRITE_OVERHEAD_BYTES;
        check_size("batch", self.bytes, MAX_BATCH_BYTES)?;
        self.reserve(store, change.bytes() + MAX_WRITE_OVERHEAD_BYTES)?;

        let (keyspace, key, kind, value) = (tree.id, &*change.key, change.kind, &*change.value);
        LoggedWrite {
            keyspace,
            key,
            kind,
            value,
        }
        .encode(&mut self.encoded);
        let share = self.keyspaces.entry(keyspace).or_insert_with(|| Share {
            tree: tree.clone(),
            writes: 0,
            bytes: 0,
            range_deletes: RangeTombstones::default(),
        });
        if kind == Kind::RangeTombstone && share.writes > 0 {
            let tombstone = RangeTombstone::new(key, value, self.writes);
            share.range_deletes.push(&tombstone);
        }
        (share.writes, share.bytes) = (share.writes + 1, share.bytes + change.bytes());
        self.writes += 1;
        self.has_puts |= kind.is_put();
        Ok(())
    }

    /// `check` is asked while no other write can come between, and an error from it writes nothing.
    pub fn commit_if(
        &self,
        store: &Store,
        durability: Durability,
        check: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let parts = self.keyspaces.values().map(|share| Part {
            tree: &share.tree,
            writes: share.writes,
            bytes: share.bytes,
        });
        let load = Load {
            parts: &parts.collect::<Vec<_>>(),
            only_deletes: !self.has_puts,
        };
        // A range tombstone hides only lower numbers, and a batch has one. So what a later range
        // delete in the batch covers is left out.
        let writes = Writes::new(&self.encoded).zip(0..);
        let writes = writes.filter_map(|(write, place)| {
            let share = &self.keyspaces[&write.keyspace];
            let is_covered = write.kind != Kind::RangeTombstone
                && share.range_deletes.hides(write.key, place, SeqNo::MAX);
            (!is_covered).then_some(Write {
                tree: &share.tree,
                key: write.key,
                kind: write.kind,
                value: write.value,
            })
        });
        let writer = throttle::admit(store, load)?;
        check()?;
        write::commit(store, writer, load, writes, durability)
    }
}
