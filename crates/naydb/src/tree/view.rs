//! What a read sees of a keyspace, and the keyspace that hands it out.

use std::sync::Arc;

use super::version::Version;
use crate::base::clock::Clock;
use crate::base::entry::{KeyspaceId, SeqNo};
use crate::base::error::{Error, Result};
use crate::base::options::KeyspaceOptions;
use crate::memtable::Memtable;
use crate::structures::counters::Counters;
use crate::structures::published::{Held, Published, Retired};
use crate::structures::range_tombstones::RangeTombstones;

/// The name of the keyspace that [`Db`](crate::Db) itself reads and writes.
pub const DEFAULT_KEYSPACE: &str = "default";
pub(crate) const DEFAULT_KEYSPACE_ID: KeyspaceId = 0;

/// Memtables and tables that together hold a keyspace. Any change makes a new view.
#[derive(Clone)]
pub(crate) struct View {
    /// Newest first: the active one, which takes writes, then the immutable ones.
    pub memtables: Vec<Arc<Memtable>>,
    pub version: Arc<Version>,
    pub options: KeyspaceOptions,
    /// Writes up to here were cleared away.
    pub cleared_at: SeqNo,
    pub dropped: bool,
    pub clock: Arc<Clock>,
}

impl View {
    pub fn empty(options: KeyspaceOptions) -> Result<Self> {
        Ok(Self {
            memtables: vec![Memtable::new(0, 0)?],
            version: Version::empty(),
            options,
            cleared_at: 0,
            dropped: false,
            clock: Arc::default(),
        })
    }

    #[inline]
    pub fn active(&self) -> &Memtable {
        &self.memtables[0]
    }

    /// Those that hold anything, newest first.
    #[inline]
    pub fn used_memtables(&self) -> &[Arc<Memtable>] {
        &self.memtables[usize::from(self.active().is_empty())..]
    }

    /// The number of the newest range tombstone up to `seq` that covers `key`, or 0.
    #[inline(always)]
    pub fn range_deleted_at(&self, key: &[u8], seq: SeqNo) -> SeqNo {
        let (flushed, mut newest) = (&self.version.ranges.tombstones, 0);
        if !flushed.is_empty() {
            newest = flushed.covering(key, seq);
        }
        for memtable in &self.memtables {
            if let Some(tombstones) = memtable.range_tombstones(seq) {
                newest = newest.max(tombstones.covering(key, seq));
            }
        }
        newest
    }

    /// All that a reader at `seq` sees.
    pub fn range_tombstones(&self, seq: SeqNo) -> RangeTombstones {
        let mut all = RangeTombstones::default();
        all.extend(&self.version.ranges.tombstones, seq);
        for unflushed in self
            .memtables
            .iter()
            .rev()
            .filter_map(|it| it.range_tombstones(seq))
        {
            all.extend(&unflushed, seq);
        }
        all
    }
}

/// One keyspace's LSM tree.
pub(crate) struct Tree {
    pub id: KeyspaceId,
    pub name: String,
    pub counters: Arc<Counters>,
    view: Published<View>,
}

impl Tree {
    /// It is empty until a view is published.
    pub fn new(id: KeyspaceId, name: String) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            id,
            name,
            counters: Arc::default(),
            view: Published::new(View::empty(KeyspaceOptions::new())?.into()),
        }))
    }

    /// The current view. This takes no lock and writes to no shared cache line.
    #[inline(always)]
    pub fn view(&self) -> Held<'_, View> {
        self.view.read()
    }

    /// The same, unless the keyspace was dropped.
    #[inline(always)]
    pub fn live_view(&self) -> Result<Held<'_, View>> {
        let view = self.view();
        if view.dropped {
            Err(self.gone())
        } else {
            Ok(view)
        }
    }

    #[cold]
    fn gone(&self) -> Error {
        Error::NoKeyspace {
            name: self.name.clone(),
        }
    }

    pub fn publish(&self, view: Arc<View>, retired: &Retired<View>) {
        self.view.replace(view, retired);
    }
}
