//! What a transaction has read, and the check that lets it commit.
//!
//! It commits only if all that it read still holds: nothing there has been written, or has expired, since
//! its snapshot. It could then have run alone at the moment of its commit, so the order of the commits
//! is a serial order.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::mem;
use std::sync::Arc;

use super::batch::IndexedBatch;
use crate::base::entry::{KeyspaceId, SeqNo};
use crate::base::error::{Error, Result};
use crate::base::limits::MAX_KEY_BYTES;
use crate::base::options::Durability;
use crate::base::range::KeyRange;
use crate::base::value::Key;
use crate::engine::logs;
use crate::engine::store::Store;
use crate::engine::tuning::{MAX_EARLY_CHECKS, MAX_READ_SET_BYTES, READ_OVERHEAD_BYTES};
use crate::read::timeline::SnapshotPoint;
use crate::read::view::View;
use crate::tree::keyspace::Identity;

#[derive(Default)]
pub(crate) struct ReadSet {
    keyspaces: BTreeMap<KeyspaceId, Reads>,
    bytes: usize,
}

/// What was read in one keyspace.
struct Reads {
    identity: Arc<Identity>,
    keys: BTreeSet<Key>,
    ranges: HashSet<KeyRange, foldhash::fast::RandomState>,
    /// The tables are known to have no conflicting entry up to this number.
    checked_seq: SeqNo,
}

impl ReadSet {
    pub fn add_key(&mut self, identity: &Arc<Identity>, key: &[u8]) {
        // Nobody can write a longer key.
        if key.len() <= MAX_KEY_BYTES {
            self.add(identity, key.len(), |reads| reads.keys.insert(key.into()));
        }
    }

    pub fn add_range(&mut self, identity: &Arc<Identity>, range: KeyRange) {
        let bytes = range.start.len() + range.end.as_ref().map_or(0, Vec::len);
        self.add(identity, bytes, |reads| reads.ranges.insert(range));
    }

    fn add(
        &mut self,
        identity: &Arc<Identity>,
        bytes: usize,
        insert: impl FnOnce(&mut Reads) -> bool,
    ) {
        let reads = self.keyspaces.entry(identity.id).or_insert_with(|| Reads {
            identity: identity.clone(),
            keys: BTreeSet::new(),
            ranges: HashSet::default(),
            checked_seq: 0,
        });
        if self.bytes >= MAX_READ_SET_BYTES {
            reads.keys.clear();
            reads.ranges = [KeyRange::default()].into_iter().collect();
        } else if insert(reads) {
            self.bytes += bytes + READ_OVERHEAD_BYTES;
        }
    }

    /// Commits `batch` unless any of these reads, which were made at `snapshot`, no longer holds.
    pub fn commit(
        mut self,
        store: &Store,
        snapshot: &SnapshotPoint,
        batch: IndexedBatch,
        durability: Durability,
    ) -> Result<()> {
        // With no writes, it has run alone at the moment of its snapshot.
        if batch.is_empty() {
            let syncs = durability == Durability::Synced && !store.options.is_read_only();
            return if syncs { logs::sync(store) } else { Ok(()) };
        }
        // Ranges that overlap are joined, so that no entry is looked at twice.
        for reads in self.keyspaces.values_mut().filter(|it| it.ranges.len() > 1) {
            reads.ranges = KeyRange::union(reads.ranges.drain()).into_iter().collect();
        }
        let mut early_checks = 0;
        loop {
            let writer = batch.admit(store)?;
            // The same holds if nothing else has been committed since.
            if store.timeline.published() == snapshot.seq {
                return batch.commit_admitted(store, writer, durability);
            }
            let views = store.timeline.views().to_arc();
            let mut has_new_tables = false;
            for reads in self.keyspaces.values() {
                let view = views.get(&reads.identity)?;
                reads.check_memory(store, view, snapshot)?;
                has_new_tables |= view.tree().max_seq > reads.checked_seq.max(snapshot.seq);
            }
            // Searching tables can take long, so other writers go on meanwhile. They may flush more.
            let keeps_lock = !has_new_tables || early_checks == MAX_EARLY_CHECKS;
            let writer = keeps_lock.then_some(writer);
            for reads in self.keyspaces.values_mut().filter(|_| has_new_tables) {
                reads.check_tables(views.get(&reads.identity)?, snapshot.seq)?;
            }
            match writer {
                Some(writer) => return batch.commit_admitted(store, writer, durability),
                None => early_checks += 1,
            }
        }
    }
}

impl Reads {
    fn check_memory(&self, store: &Store, view: &View, snapshot: &SnapshotPoint) -> Result<()> {
        let notes = snapshot.notes_if_any(&self.identity);
        if notes.is_some_and(|it| it.has_expired(&store.clock))
            || self
                .keys
                .iter()
                .any(|it| view.key_changed_in_memory(it, snapshot.seq))
            || self
                .ranges
                .iter()
                .any(|it| view.range_changed_in_memory(it, snapshot.seq))
        {
            return Err(self.conflict());
        }
        Ok(())
    }

    fn check_tables(&mut self, view: &View, snapshot: SeqNo) -> Result<()> {
        let seq = mem::replace(&mut self.checked_seq, view.tree().max_seq).max(snapshot);
        for key in &self.keys {
            if view.key_changed_in_tables(key, seq)? {
                return Err(self.conflict());
            }
        }
        for range in &self.ranges {
            if view.range_changed_in_tables(range, seq)? {
                return Err(self.conflict());
            }
        }
        Ok(())
    }

    fn conflict(&self) -> Error {
        let keyspace = self.identity.name.clone();
        Error::Conflict { keyspace }
    }
}
