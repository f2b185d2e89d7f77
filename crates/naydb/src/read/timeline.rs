//! The points in time at which a store can be read: now, and at each open snapshot.
//!
//! Writers and jobs publish here, and readers take from here. A read of the present takes no lock.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::mem;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};

use super::Reader;
use super::scan::SnapshotNotes;
use super::view::{View, Views};
use crate::base::entry::{KeyspaceId, SeqNo};
use crate::base::error::Result;
use crate::memtable::Memtable;
use crate::structures::published::{Held, Published, Retired};
use crate::sync::{AtomicU64, Mutex};
use crate::tree::keyspace::{Identity, KeyspaceMeta};
use crate::tree::snapshot_list::SnapshotList;

/// It has its own cache lines, since every write changes it and every read loads it.
#[repr(align(128))]
pub(crate) struct Timeline {
    /// Every write up to this number is wholly in its memtables. A follower leaves it at 0.
    published: AtomicU64,
    views: Published<Views>,
    /// Views that were replaced while a reader may have had them. It is dropped after `views`.
    retired: Retired<Views>,
    registry: Mutex<Registry>,
}

#[derive(Default)]
struct Registry {
    /// How many snapshots there are at each number, and how many of those are transactions'.
    snapshots: BTreeMap<SeqNo, usize>,
    transactions: BTreeMap<SeqNo, usize>,
    cleared: Vec<ClearedView>,
}

/// What snapshots see of a keyspace as it was before a clear.
struct ClearedView {
    view: Arc<View>,
    /// From the clear before, to just past the newest snapshot that sees it.
    seqs: Range<SeqNo>,
}

/// A point in time that stays readable until it is [released](Timeline::release).
pub(crate) struct SnapshotPoint {
    pub seq: SeqNo,
    is_transaction: bool,
    /// A follower's snapshot holds its views itself.
    own_views: Option<Arc<Views>>,
    notes: Mutex<BTreeMap<KeyspaceId, Arc<SnapshotNotes>>>,
}

impl SnapshotPoint {
    pub fn notes_on(&self, identity: &Identity) -> Arc<SnapshotNotes> {
        self.notes.lock().entry(identity.id).or_default().clone()
    }

    pub fn notes_if_any(&self, identity: &Identity) -> Option<Arc<SnapshotNotes>> {
        self.notes.lock().get(&identity.id).cloned()
    }
}

impl Default for Timeline {
    fn default() -> Self {
        Self {
            published: AtomicU64::new(0),
            views: Published::new(Arc::default()),
            retired: Retired::default(),
            registry: Mutex::default(),
        }
    }
}

impl Timeline {
    #[inline]
    pub fn published(&self) -> SeqNo {
        self.published.load(Acquire)
    }

    /// Shows readers the writes up to `seq`.
    #[inline]
    pub fn publish(&self, seq: SeqNo) {
        debug_assert!(seq >= self.published(), "sequence numbers must rise");
        self.published.store(seq, Release);
    }

    /// The current views, for a caller that lets go of them soon.
    #[inline(always)]
    pub fn views(&self) -> Held<'_, Views> {
        self.views.read()
    }

    /// Shows readers new views, and with them any change that took the number `views.seq`. Only one
    /// thread at a time may call this.
    pub fn publish_views(&self, views: Views) {
        let (old, mut cleared) = (self.views.get(), Vec::new());
        for old in &old.by_id {
            let new = views.find(&old.meta.identity);
            if let Some(new) = new.filter(|new| new.meta.cleared_at > old.meta.cleared_at) {
                let (view, seqs) = (old.clone(), old.meta.cleared_at..new.meta.cleared_at);
                cleared.push(ClearedView { view, seqs });
            }
        }
        // Under this lock no snapshot can be taken between the views and their number.
        let mut registry = self.registry.lock();
        registry.cleared.append(&mut cleared);
        let unseen = registry.trim_cleared(|view| views.find(&view.meta.identity).is_some());
        let seq = if views.is_follower { 0 } else { views.seq };
        self.views.replace(views.into(), &self.retired);
        self.published.fetch_max(seq, Release);
        drop(registry);
        drop(unseen);
    }

    /// Frees the replaced views that no reader has any more, which can take milliseconds.
    pub fn free_retired(&self) {
        self.retired.free_unused();
    }

    /// Lends `read` a keyspace at `snapshot`, or as it is now. This is for reading one key.
    #[inline(always)]
    pub fn read_key<T>(
        &self,
        identity: &Identity,
        snapshot: Option<&SnapshotPoint>,
        read: impl FnOnce(Reader<'_>) -> Result<T>,
    ) -> Result<T> {
        // The views come first. The other way round, a compaction between the two loads could drop the
        // version that the sequence number needs.
        let views = self.views();
        self.lend(&views, self.published(), identity, snapshot, read)
    }

    /// The same for many keys. Views that were replaced before the number was loaded may lack writes up
    /// to it. That gives a right answer for any one key, but no single point in time.
    #[inline]
    pub fn read<T>(
        &self,
        identity: &Identity,
        snapshot: Option<&SnapshotPoint>,
        read: impl FnOnce(Reader<'_>) -> Result<T>,
    ) -> Result<T> {
        loop {
            let (views, published) = (self.views(), self.published());
            if snapshot.is_some() || self.views.is_current(&views) {
                return self.lend(&views, published, identity, snapshot, read);
            }
        }
    }

    #[inline(always)]
    fn lend<T>(
        &self,
        views: &Views,
        published: SeqNo,
        identity: &Identity,
        snapshot: Option<&SnapshotPoint>,
        read: impl FnOnce(Reader<'_>) -> Result<T>,
    ) -> Result<T> {
        let (mut view, mut seq) = (views.get(identity)?, published.max(views.seq));
        let earlier_view;
        if let Some(snapshot) = snapshot {
            seq = snapshot.seq;
            if let Some(own) = snapshot.own_views.as_ref().and_then(|it| it.find(identity)) {
                view = own;
            } else if snapshot.own_views.is_some() || seq < view.meta.cleared_at {
                earlier_view = self.earlier_view(view, seq)?;
                view = &earlier_view;
            }
        }
        view.check_sound()?;
        read(Reader {
            identity,
            view,
            seq,
        })
    }

    /// The keyspace as it was at `seq`, before it was cleared or, for a follower, created.
    #[cold]
    fn earlier_view(&self, current: &View, seq: SeqNo) -> Result<Arc<View>> {
        let KeyspaceMeta {
            identity, options, ..
        } = &current.meta;
        let registry = self.registry.lock();
        let mut cleared = registry.cleared.iter();
        if let Some(it) =
            cleared.find(|it| it.view.meta.identity.id == identity.id && it.seqs.contains(&seq))
        {
            return Ok(it.view.clone());
        }
        // A drop takes the cleared views with it, and may have come since `current` was loaded.
        self.views().get(identity)?;
        let empty = KeyspaceMeta::empty(identity.id, identity.name.clone(), options.clone());
        Ok(View::new(empty, vec![Memtable::new(0, 0)?], current.clock.clone()).into())
    }

    /// The number is read under the registry's lock. So a compaction either knows of this snapshot, or
    /// chose its inputs before any write that the snapshot must not see.
    pub fn snapshot(&self, is_transaction: bool) -> SnapshotPoint {
        let (mut registry, views) = (self.registry.lock(), self.views());
        let (seq, is_follower) = (self.published().max(views.seq), views.is_follower);
        if !is_follower {
            *registry.snapshots.entry(seq).or_default() += 1;
            if is_transaction {
                *registry.transactions.entry(seq).or_default() += 1;
            }
        }
        SnapshotPoint {
            seq,
            is_transaction,
            own_views: is_follower.then(|| views.to_arc()),
            notes: Mutex::default(),
        }
    }

    pub fn release(&self, snapshot: &SnapshotPoint) {
        let mut registry = self.registry.lock();
        count_down(&mut registry.snapshots, snapshot.seq);
        if snapshot.is_transaction {
            count_down(&mut registry.transactions, snapshot.seq);
        }
        let unseen = registry.trim_cleared(|_| true);
        // Freeing their memtables takes milliseconds, which other snapshots should not wait for.
        drop(registry);
        drop(unseen);
    }

    pub fn snapshots(&self) -> SnapshotList {
        let registry = self.registry.lock();
        let oldest_transaction = registry.transactions.keys().next();
        SnapshotList {
            seqs: registry.snapshots.keys().copied().collect(),
            oldest_transaction: oldest_transaction.map_or(SeqNo::MAX, |&seq| seq),
        }
    }
}

impl Registry {
    /// Cuts each cleared view down to what its snapshots see, if its keyspace still `exists`. Returns the
    /// views that it has let go of.
    fn trim_cleared(&mut self, exists: impl Fn(&View) -> bool) -> Vec<Arc<View>> {
        let mut unseen = Vec::new();
        self.cleared.retain_mut(|ClearedView { view, seqs }| {
            let newest = self.snapshots.range(seqs.clone()).next_back();
            let Some((&newest, _)) = newest.filter(|_| exists(view)) else {
                unseen.push(view.clone());
                return false;
            };
            if newest + 1 < seqs.end {
                seqs.end = newest + 1;
                let trimmed = view.up_to(newest).into();
                unseen.push(mem::replace(view, trimmed));
            }
            true
        });
        unseen
    }
}

fn count_down(counts: &mut BTreeMap<SeqNo, usize>, seq: SeqNo) {
    if let Entry::Occupied(mut count) = counts.entry(seq) {
        *count.get_mut() -= 1;
        if *count.get() == 0 {
            count.remove();
        }
    }
}
