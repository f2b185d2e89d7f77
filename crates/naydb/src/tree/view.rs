//! What a read sees of a keyspace, and the keyspace that hands it out.

use std::sync::Arc;

use arc_swap::{ArcSwap, Guard};

use crate::base::counters::Counters;
use crate::base::error::{Error, Result};
use crate::base::key::{KeyspaceId, SeqNo};
use crate::base::options::KeyspaceOptions;
use crate::memtable::Memtable;
use crate::table::Table;
use crate::tree::version::Version;

/// The name of the keyspace that [`Db`](crate::Db) itself reads and writes.
pub const DEFAULT_KEYSPACE: &str = "default";
pub(crate) const DEFAULT_KEYSPACE_ID: KeyspaceId = 0;

/// Memtables and tables that together hold a keyspace. Any change makes a new view.
#[derive(Clone)]
pub(crate) struct View {
    /// Newest first: the one that takes writes, then those that wait for their flush.
    pub memtables: Vec<Arc<Memtable>>,
    /// The number of each waiting one's log.
    pub sealed_logs: Vec<u64>,
    pub version: Arc<Version>,
    pub options: KeyspaceOptions,
    /// Writes up to here were cleared away.
    pub cleared_at: SeqNo,
    pub dropped: bool,
}

impl View {
    pub fn empty(options: KeyspaceOptions, expected_keys: u64) -> Result<Self> {
        Ok(Self {
            memtables: vec![Memtable::new(expected_keys)?],
            sealed_logs: Vec::new(),
            version: Version::new(Vec::new()),
            options,
            cleared_at: 0,
            dropped: false,
        })
    }

    #[inline]
    pub fn active(&self) -> &Memtable {
        &self.memtables[0]
    }

    /// Those that hold anything, newest first.
    #[inline]
    pub fn used_memtables(&self) -> &[Arc<Memtable>] {
        &self.memtables[usize::from(self.active().keys() == 0)..]
    }

    /// Ends the active memtable along with its log. The next one's filter is sized from it, with
    /// some room, so that one layer is the usual case.
    pub fn seal(&mut self, log: u64, least_keys: u64) -> Result<()> {
        let keys = self.active().keys();
        if keys > 0 {
            self.memtables
                .insert(0, Memtable::new(least_keys.max(keys + keys / 4))?);
            self.sealed_logs.insert(0, log);
        }
        Ok(())
    }

    /// The memtable of `log`, which must be the store's oldest, if this keyspace has one.
    pub fn sealed_with(&self, log: u64) -> Option<&Arc<Memtable>> {
        self.memtables
            .last()
            .filter(|_| self.sealed_logs.last() == Some(&log))
    }

    /// Puts `tables` in the place of that memtable. A keyspace cleared meanwhile has none.
    pub fn finish_flush(&mut self, log: u64, tables: Vec<Arc<Table>>) {
        if self.sealed_logs.pop_if(|oldest| *oldest == log).is_some() {
            self.memtables.pop();
            self.version = self.version.with_flushed(tables);
        }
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
