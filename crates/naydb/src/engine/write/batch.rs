//! The writes that a user's batch or transaction has gathered.

use std::collections::btree_map::Entry;
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};

use super::admission::{self, Load};
use crate::base::error::{Error, Result};
use crate::base::limits::{MAX_BATCH_BYTES, check_size};
use crate::base::options::Durability;
use crate::base::write::Write;
use crate::engine::state::Memtables;
use crate::engine::store::{Store, Writer};
use crate::memtable::Memtable;
use crate::read::pending::{FIRST_PENDING_SEQ, Pending};
use crate::tree::keyspace::Identity;
use crate::wal::WriteBatch;

#[derive(Default)]
pub(crate) struct IndexedBatch {
    writes: WriteBatch,
    load: Load,
    /// The keyspaces that it writes to, by id.
    identities: Vec<Arc<Identity>>,
    /// It is built only if a transaction reads its own writes, and catches up at each such read.
    index: Mutex<Index>,
}

#[derive(Default)]
struct Index {
    memtables: Memtables,
    /// How many writes it has, and their size in the batch.
    writes: u64,
    len: usize,
}

impl IndexedBatch {
    /// `what` is the name of the batch in an error.
    pub fn add(
        &mut self,
        store: &Store,
        identity: &Arc<Identity>,
        write: Write<'_>,
        what: &'static str,
    ) -> Result<()> {
        self.load.add(write);
        check_size(what, self.load.batch_bytes(), MAX_BATCH_BYTES)?;
        if let Err(at) = self.position_of(identity) {
            self.identities.insert(at, identity.clone());
        }
        let pushed = self.writes.push(identity.id, write);
        pushed.map_err(|_| Error::out_of_memory(store.dir.path()))
    }

    pub fn is_empty(&self) -> bool {
        self.identities.is_empty()
    }

    pub fn bytes(&self) -> usize {
        self.load.batch_bytes()
    }

    /// Its writes to a keyspace so far, if there are any.
    pub fn pending(&self, store: &Store, identity: &Identity) -> Result<Option<Pending>> {
        if self.position_of(identity).is_err() {
            return Ok(None);
        }
        let index = &mut *self.index.lock();
        if index.len < self.writes.len() {
            // The next read starts again, rather than trust an index that has part of the writes.
            let mut caught_up = std::mem::take(index);
            self.catch_up(store, &mut caught_up)?;
            *index = caught_up;
        }
        Ok(Some(Pending {
            memtable: index.memtables[&identity.id].clone(),
            seq: FIRST_PENDING_SEQ + index.writes - 1,
        }))
    }

    fn catch_up(&self, store: &Store, index: &mut Index) -> Result<()> {
        let writes = self
            .writes
            .writes_after(index.len, FIRST_PENDING_SEQ + index.writes);
        for (id, reservation) in super::reservations(writes.clone()) {
            let memtable = match index.memtables.entry(id) {
                Entry::Occupied(memtable) => memtable.into_mut(),
                Entry::Vacant(vacant) => vacant.insert(Memtable::new(0, 0)?),
            };
            if !memtable.reserve(reservation) {
                return Err(Error::out_of_memory(store.dir.path()));
            }
        }
        for (id, entry) in writes {
            index.memtables[&id].insert(entry)?;
        }
        (index.writes, index.len) = (self.load.writes as u64, self.writes.len());
        Ok(())
    }

    pub fn commit(self, store: &Store, durability: Durability) -> Result<()> {
        let writer = self.admit(store)?;
        self.commit_admitted(store, writer, durability)
    }

    pub(super) fn admit<'a>(&self, store: &'a Store) -> Result<MutexGuard<'a, Writer>> {
        admission::admit(store, &self.identities, self.load)
    }

    pub(super) fn commit_admitted(
        mut self,
        store: &Store,
        mut writer: MutexGuard<'_, Writer>,
        durability: Durability,
    ) -> Result<()> {
        if !self.is_empty() {
            super::prefetch(
                store,
                self.writes.writes(0).map(|(id, entry)| (id, entry.key)),
            );
            super::apply(store, &mut writer, Some(&mut self.writes), self.load)?;
        }
        super::finish(store, writer, durability)
    }

    fn position_of(&self, identity: &Identity) -> Result<usize, usize> {
        self.identities
            .binary_search_by_key(&identity.id, |it| it.id)
    }
}
