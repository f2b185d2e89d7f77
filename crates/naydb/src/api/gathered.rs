//! The writes that a [`Batch`](super::Batch) or a [`Transaction`](super::Transaction) gathers, written
//! once for both.

use std::sync::Arc;

use super::Keyspace;
use crate::base::clock::Clock;
use crate::base::error::{Error, Result};
use crate::base::write::Write;
use crate::engine::lifecycle::Engine;
use crate::engine::write::batch::IndexedBatch;

/// Adding a write cannot fail. The first that is refused spoils them all, and its error is kept.
pub(super) struct Gathered {
    batch: Result<IndexedBatch>,
    /// How many writes it was given, refused ones included.
    pub len: usize,
    /// What they count against the limit for a batch, up to the first that was refused.
    pub bytes: usize,
    /// What an error calls it.
    what: &'static str,
    pub engine: Arc<Engine>,
}

impl Gathered {
    pub fn new(engine: Arc<Engine>, what: &'static str) -> Self {
        Self {
            batch: Ok(IndexedBatch::default()),
            len: 0,
            bytes: 0,
            what,
            engine,
        }
    }

    pub fn add<'a>(
        &mut self,
        keyspace: &Keyspace,
        write: impl FnOnce(&Clock) -> Result<Write<'a>>,
    ) {
        self.len += 1;
        let add = |batch: &mut IndexedBatch| {
            let (store, identity) = (self.engine.store()?, keyspace.identity_in(&self.engine)?);
            let added = batch.add(store, identity, write(&store.clock)?, self.what);
            self.bytes = batch.bytes();
            added
        };
        if let Ok(Err(refusal)) = self.batch.as_mut().map(add) {
            self.batch = Err(refusal);
        }
    }

    pub fn get(&self) -> Result<&IndexedBatch> {
        self.batch.as_ref().map_err(Error::clone)
    }

    pub fn into_parts(self) -> (Arc<Engine>, Result<IndexedBatch>) {
        (self.engine, self.batch)
    }
}

/// The public writes of a handle that has a field `writes: Gathered`. They are inherent methods, so that
/// a program needs no trait in scope.
macro_rules! write_calls {
    () => {
        /// Adds a put.
        pub fn put(&mut self, keyspace: &Keyspace, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) {
            self.writes
                .add(keyspace, |_| Write::put(key.as_ref(), value.as_ref(), None));
        }

        /// See [`Keyspace::put_with_ttl`]. The time runs from this call.
        pub fn put_with_ttl(
            &mut self,
            keyspace: &Keyspace,
            key: impl AsRef<[u8]>,
            value: impl AsRef<[u8]>,
            ttl: std::time::Duration,
        ) {
            self.writes.add(keyspace, |clock| {
                Write::put(key.as_ref(), value.as_ref(), Some(clock.deadline_in(ttl)))
            });
        }

        /// See [`Keyspace::put_until`].
        pub fn put_until(
            &mut self,
            keyspace: &Keyspace,
            key: impl AsRef<[u8]>,
            value: impl AsRef<[u8]>,
            deadline: std::time::SystemTime,
        ) {
            let deadline = Some(crate::base::clock::timestamp_of(deadline));
            self.writes.add(keyspace, |_| {
                Write::put(key.as_ref(), value.as_ref(), deadline)
            });
        }

        /// Adds a delete.
        pub fn delete(&mut self, keyspace: &Keyspace, key: impl AsRef<[u8]>) {
            self.writes.add(keyspace, |_| Write::delete(key.as_ref()));
        }

        /// See [`Keyspace::delete_range`]. It deletes all that is in the range at the commit, the
        /// earlier puts of this handle included, and none of its later puts.
        pub fn delete_range(&mut self, keyspace: &Keyspace, range: impl Into<crate::KeyRange>) {
            let range = range.into();
            self.writes
                .add(keyspace, |_| Ok(Write::delete_range(&range)));
        }

        /// See [`Keyspace::delete_prefix`].
        pub fn delete_prefix(&mut self, keyspace: &Keyspace, prefix: impl AsRef<[u8]>) {
            self.delete_range(keyspace, crate::KeyRange::of_prefix(prefix));
        }

        /// How many writes it was given.
        #[must_use]
        pub fn len(&self) -> usize {
            self.writes.len
        }

        /// Whether it was given no writes.
        #[must_use]
        pub fn is_empty(&self) -> bool {
            self.len() == 0
        }

        /// What its writes count against [`MAX_BATCH_BYTES`](crate::MAX_BATCH_BYTES): their keys and
        /// values, and a few bytes more for each.
        #[must_use]
        pub fn bytes(&self) -> usize {
            self.writes.bytes
        }
    };
}
pub(super) use write_calls;
