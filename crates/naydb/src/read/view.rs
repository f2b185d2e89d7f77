//! What reads see of a store: for each keyspace, its memtables and its tree.

use std::ptr;
use std::sync::Arc;

use super::deleted_ranges::DeletedRanges;
use crate::base::clock::Clock;
use crate::base::entry::{KeyspaceId, SeqNo};
use crate::base::error::{Error, Result};
use crate::memtable::Memtable;
use crate::structures::range_tombstones::RangeTombstones;
use crate::tree::keyspace::{Identity, KeyspaceMeta};
use crate::tree::run::Run;
use crate::tree::shape::Tree;

/// The memtables and tables that together hold a keyspace. Any change to those makes a new view.
#[derive(Clone)]
pub(crate) struct View {
    /// Newest first: the active one, which takes writes, then the immutable ones.
    pub memtables: Vec<Arc<Memtable>>,
    pub meta: KeyspaceMeta,
    pub clock: Arc<Clock>,
    /// Each view of a keyspace hands these on to the next.
    pub(super) deleted_ranges: Arc<DeletedRanges>,
}

impl View {
    pub fn new(meta: KeyspaceMeta, memtables: Vec<Arc<Memtable>>, clock: Arc<Clock>) -> Self {
        Self {
            memtables,
            meta,
            clock,
            deleted_ranges: Arc::default(),
        }
    }

    /// The view that follows this one in the same history of the keyspace.
    pub fn followed_by(&self, meta: KeyspaceMeta, memtables: Vec<Arc<Memtable>>) -> Self {
        Self {
            memtables,
            meta,
            clock: self.clock.clone(),
            deleted_ranges: self.deleted_ranges.clone(),
        }
    }

    /// The same without the memtables and tables whose entries are all newer than `seq`.
    pub fn up_to(&self, seq: SeqNo) -> Self {
        let runs = self.tree().runs().iter().map(|run| {
            let tables = run.tables.iter().filter(|it| it.meta.min_seq <= seq);
            Run::new(run.level, tables.cloned().collect())
        });
        let mut view = self.clone();
        view.meta.tree = self
            .tree()
            .with_runs(runs.filter(|it| !it.tables.is_empty()).collect());
        // The cache holds only for the whole history of the keyspace.
        view.deleted_ranges = Arc::default();
        view.memtables.retain(|it| it.min_seq() <= seq);
        // A view needs a memtable. With no memory for an empty one, the oldest stays.
        if view.memtables.is_empty() {
            let oldest = || self.memtables[self.memtables.len() - 1].clone();
            view.memtables
                .push(Memtable::new(seq, 0).unwrap_or_else(|_| oldest()));
        }
        view
    }

    #[inline(always)]
    pub fn tree(&self) -> &Tree {
        &self.meta.tree
    }

    #[inline]
    pub fn active(&self) -> &Memtable {
        &self.memtables[0]
    }

    #[inline(always)]
    pub fn has_used_memtables(&self) -> bool {
        !matches!(&self.memtables[..], [only] if only.is_empty())
    }

    /// The memtables that hold anything, newest first.
    #[inline(always)]
    pub fn used_memtables(&self) -> &[Arc<Memtable>] {
        &self.memtables[usize::from(self.active().is_empty())..]
    }

    /// Fails if nobody can know what the keyspace holds, because its range table is damaged.
    #[inline(always)]
    pub fn check_sound(&self) -> Result<()> {
        self.tree().ranges.damage().map_or(Ok(()), fail)
    }

    /// The number of the newest range tombstone up to `seq` that covers `key`, or 0.
    #[inline(always)]
    pub fn range_deleted_at(&self, key: &[u8], seq: SeqNo) -> SeqNo {
        let is_any = !self.tree().ranges.tombstones.is_empty()
            || self.has_used_memtables()
                && self.memtables.iter().any(|it| it.has_range_tombstones());
        if is_any {
            self.search_range_tombstones(key, seq)
        } else {
            0
        }
    }

    #[inline(never)]
    fn search_range_tombstones(&self, key: &[u8], seq: SeqNo) -> SeqNo {
        let mut newest = self.tree().ranges.tombstones.covering(key, seq);
        for memtable in &self.memtables {
            newest = newest.max(memtable.range_deleted_at(key, seq));
        }
        newest
    }

    /// All range tombstones that a reader at `seq` sees.
    pub fn range_tombstones(&self, seq: SeqNo) -> RangeTombstones {
        let mut all = RangeTombstones::default();
        all.extend(&self.tree().ranges.tombstones, seq);
        for memtable in self.memtables.iter().rev() {
            memtable.add_range_tombstones_to(&mut all, seq);
        }
        all
    }
}

#[cold]
fn fail(error: &Error) -> Result<()> {
    Err(error.clone())
}

/// The views of all keyspaces. They are replaced together, so a change to several is atomic.
#[derive(Default)]
pub(crate) struct Views {
    /// In the order of the keyspaces' ids.
    pub by_id: Vec<Arc<View>>,
    /// They hold every change up to this number.
    pub seq: SeqNo,
    /// They are a follower's, and show nothing after `seq`. The writer knows nothing of a follower's
    /// snapshots, so each of those holds on to the views of its moment.
    pub is_follower: bool,
}

impl Views {
    /// `None` if the keyspace has been dropped.
    #[inline(always)]
    pub fn find(&self, identity: &Identity) -> Option<&Arc<View>> {
        let is_its = |view: &&Arc<View>| ptr::eq(&*view.meta.identity, identity);
        // Until a keyspace is dropped, each id is an index.
        let at_index = self.by_id.get(identity.id as usize).filter(is_its);
        at_index.or_else(|| self.search(identity.id).filter(is_its))
    }

    #[inline(always)]
    pub fn get(&self, identity: &Identity) -> Result<&Arc<View>> {
        self.find(identity).ok_or_else(|| identity.gone())
    }

    #[inline(always)]
    pub fn with_id(&self, id: KeyspaceId) -> Option<&Arc<View>> {
        match self.by_id.get(id as usize) {
            Some(view) if view.meta.identity.id == id => Some(view),
            _ => self.search(id),
        }
    }

    #[cold]
    #[inline(never)]
    fn search(&self, id: KeyspaceId) -> Option<&Arc<View>> {
        let at = self
            .by_id
            .binary_search_by_key(&id, |it| it.meta.identity.id);
        Some(&self.by_id[at.ok()?])
    }
}
