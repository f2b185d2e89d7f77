//! What a read sees of a keyspace, and the keyspace that hands it out.

use std::sync::Arc;

use arc_swap::{ArcSwap, Guard};

use crate::counters::Counters;
use crate::error::{Error, Result};
use crate::key::{KeyspaceId, SeqNo};
use crate::memtable::Memtable;
use crate::options::KeyspaceOptions;
use crate::version::Version;

/// The name of the keyspace that [`Db`](crate::Db) itself reads and writes.
pub const DEFAULT_KEYSPACE: &str = "default";
pub(crate) const DEFAULT_KEYSPACE_ID: KeyspaceId = 0;

/// Memtables and tables that together hold a keyspace. Any change makes a new view.
#[derive(Clone)]
pub(crate) struct View {
    pub active: Arc<Memtable>,
    /// Waiting for their flush, newest first, each with the number of its log.
    pub sealed: Vec<(u64, Arc<Memtable>)>,
    pub version: Arc<Version>,
    pub options: KeyspaceOptions,
    /// Writes up to here were cleared away.
    pub cleared_at: SeqNo,
    pub dropped: bool,
}

impl View {
    pub fn empty(options: KeyspaceOptions, expected_keys: u64) -> Result<Self> {
        let (active, version) = (Memtable::new(expected_keys)?, Version::new(Vec::new()));
        Ok(Self {
            active,
            sealed: Vec::new(),
            version,
            options,
            cleared_at: 0,
            dropped: false,
        })
    }

    /// Those that hold anything, newest first.
    #[inline]
    pub fn memtables(&self) -> impl Iterator<Item = &Arc<Memtable>> {
        let sealed = self.sealed.iter().map(|(_, memtable)| memtable);
        (self.active.keys() > 0)
            .then_some(&self.active)
            .into_iter()
            .chain(sealed)
    }

    /// Ends the active memtable along with its log. The next one's filter is sized from it, with
    /// some room, so that one layer is the usual case.
    pub fn seal(&mut self, log: u64, least_keys: u64) -> Result<()> {
        let keys = self.active.keys();
        if keys > 0 {
            let next = Memtable::new(least_keys.max(keys + keys / 4))?;
            self.sealed
                .insert(0, (log, std::mem::replace(&mut self.active, next)));
        }
        Ok(())
    }
}

/// One keyspace's LSM tree.
pub(crate) struct Tree {
    pub id: KeyspaceId,
    pub name: String,
    pub counters: Arc<Counters>,
    view: ArcSwap<View>,
}

impl Tree {
    pub fn new(id: KeyspaceId, name: String, view: Arc<View>) -> Arc<Self> {
        Arc::new(Self {
            id,
            name,
            counters: Arc::default(),
            view: ArcSwap::new(view),
        })
    }

    /// The current view. This takes no lock and writes to no shared cache line.
    #[inline]
    pub fn view(&self) -> Guard<Arc<View>> {
        self.view.load()
    }

    /// The same, unless the keyspace was dropped.
    #[inline]
    pub fn live_view(&self) -> Result<Guard<Arc<View>>> {
        let view = self.view();
        if view.dropped {
            Err(self.gone())
        } else {
            Ok(view)
        }
    }

    #[cold]
    pub fn gone(&self) -> Error {
        Error::NoKeyspace {
            name: self.name.clone(),
        }
    }

    pub fn publish(&self, view: Arc<View>) {
        self.view.store(view);
    }
}
