//! Every read, written once for [`Keyspace`], [`Snapshot`] and [`Transaction`].

use std::time::SystemTime;

use super::{Cursor, Iter, Keyspace, Snapshot, Transaction};
use crate::base::clock::time_of;
use crate::base::entry::Stored;
use crate::base::error::Result;
use crate::base::key::successor;
use crate::base::range::KeyRange;
use crate::base::value::{Key, Value};
use crate::engine::store::Store;
use crate::read::pending::Pending;
use crate::read::scan::Scope;
use crate::read::timeline::SnapshotPoint;
use crate::structures::cursor::Direction;

/// A keyspace as one handle reads it: now, at a snapshot, or at a transaction's snapshot with its own
/// writes on top.
#[derive(Clone, Copy)]
pub(super) struct Reads<'a> {
    pub keyspace: &'a Keyspace,
    pub snapshot: Option<&'a Snapshot>,
    pub transaction: Option<&'a Transaction>,
}

impl<'a> Reads<'a> {
    #[inline(always)]
    pub fn get(self, key: &[u8]) -> Result<Option<Value>> {
        self.get_with(
            key,
            #[inline(always)]
            |value| value.into(),
        )
    }

    #[inline(always)]
    pub fn get_with<T>(self, key: &[u8], read: impl FnOnce(&[u8]) -> T) -> Result<Option<T>> {
        self.lookup(
            key,
            true,
            #[inline(always)]
            |stored| read(stored.value),
        )
    }

    #[inline(always)]
    pub fn contains_key(self, key: &[u8]) -> Result<bool> {
        Ok(self.lookup(key, false, |_| ())?.is_some())
    }

    pub fn deadline(self, key: &[u8]) -> Result<Option<SystemTime>> {
        let deadline = self.lookup(key, false, |stored| stored.deadline)?;
        Ok(deadline.flatten().map(time_of))
    }

    pub fn multi_get(
        self,
        keys: impl IntoIterator<Item = impl AsRef<[u8]>>,
    ) -> Result<Vec<Option<Value>>> {
        let keys: Vec<_> = keys.into_iter().collect();
        self.get_each(&keys.iter().map(AsRef::as_ref).collect::<Vec<_>>())
    }

    /// It is not generic, so that it is compiled in this crate, where the table's code can be inlined.
    fn get_each(self, keys: &[&[u8]]) -> Result<Vec<Option<Value>>> {
        let (store, snapshot) = self.source()?;
        // The transaction's own writes may answer any of the keys.
        if self.pending(store)?.is_some() {
            return keys.iter().map(|key| self.get(key)).collect();
        }
        keys.iter().for_each(|key| self.note_key(key));
        store
            .timeline
            .read(self.keyspace.identity(), snapshot, |reader| {
                reader.multi_get(keys, |stored| self.note_value(stored).value.into())
            })
    }

    pub fn range(self, range: KeyRange) -> Iter {
        self.note_range(|| range.clone());
        Iter::new(&self.keyspace.engine, self.scope(range))
    }

    pub fn prefix(self, prefix: &[u8]) -> Iter {
        self.range(KeyRange::of_prefix(prefix))
    }

    pub fn cursor(self) -> Cursor {
        self.note_range(KeyRange::default);
        Cursor::new(&self.keyspace.engine, self.scope(KeyRange::default()))
    }

    /// The first row in `direction`. A transaction has then read only as far as that row.
    pub fn end(self, direction: Direction) -> Result<Option<(Key, Value)>> {
        let scope = self.scope(KeyRange::default());
        let row = Iter::new(&self.keyspace.engine, scope)
            .step(direction)
            .transpose()?;
        self.note_range(|| match (&row, direction) {
            (None, _) => KeyRange::default(),
            (Some((key, _)), Direction::Forward) => KeyRange {
                start: Vec::new(),
                end: Some(successor(key)),
            },
            (Some((key, _)), Direction::Backward) => KeyRange {
                start: key.to_vec(),
                end: None,
            },
        });
        Ok(row)
    }

    #[inline(always)]
    fn lookup<T>(
        self,
        key: &[u8],
        wants_value: bool,
        read: impl FnOnce(Stored<'_>) -> T,
    ) -> Result<Option<T>> {
        // The compiler must see that a plain get has no snapshot and no transaction. It would lose sight
        // of that in the result of `source`, or if a closure borrowed `self`.
        let store = self.keyspace.store()?;
        let snapshot = match self.snapshot {
            Some(snapshot) => Some(snapshot.point_for(self.keyspace)?),
            None => None,
        };
        store.timeline.read_key(
            self.keyspace.identity(),
            snapshot,
            #[inline(always)]
            move |reader| {
                if let Some(pending) = self.pending(store)?
                    && let Some(own) = pending.find(key)
                {
                    return Ok(own.filter(|it| !it.has_expired(&store.clock)).map(read));
                }
                self.note_key(key);
                reader.get(
                    key,
                    wants_value,
                    #[inline(always)]
                    move |stored| read(self.note_value(stored)),
                )
            },
        )
    }

    fn scope(self, range: KeyRange) -> Result<Scope> {
        let ((store, snapshot), identity) = (self.source()?, self.keyspace.identity());
        let (notes, pending) = (
            snapshot.map(|it| it.notes_on(identity)),
            self.pending(store)?,
        );
        store.timeline.read(identity, snapshot, |reader| {
            Ok(reader.scope(range, notes, pending))
        })
    }

    fn source(self) -> Result<(&'a Store, Option<&'a SnapshotPoint>)> {
        let snapshot = self.snapshot.map(|it| it.point_for(self.keyspace));
        Ok((self.keyspace.store()?, snapshot.transpose()?))
    }

    #[inline(always)]
    fn pending(self, store: &Store) -> Result<Option<Pending>> {
        match self.transaction {
            Some(transaction) => transaction
                .writes
                .get()?
                .pending(store, self.keyspace.identity()),
            None => Ok(None),
        }
    }

    #[inline(always)]
    fn note_key(self, key: &[u8]) {
        if let Some(transaction) = self.transaction {
            transaction
                .reads
                .lock()
                .add_key(self.keyspace.identity(), key);
        }
    }

    /// A transaction must know when the values that it has read expire.
    #[inline(always)]
    fn note_value(self, stored: Stored<'_>) -> Stored<'_> {
        if self.transaction.is_some()
            && let Some(deadline) = stored.deadline
            && let Ok((_, Some(snapshot))) = self.source()
        {
            snapshot
                .notes_on(self.keyspace.identity())
                .add_deadline(deadline);
        }
        stored
    }

    fn note_range(self, range: impl FnOnce() -> KeyRange) {
        if let Some(transaction) = self.transaction.filter(|_| self.source().is_ok()) {
            transaction
                .reads
                .lock()
                .add_range(self.keyspace.identity(), range());
        }
    }
}

/// The public reads of a handle that spans keyspaces, and has `fn reads(&self, &Keyspace) -> Reads`. They
/// are inherent methods, so that a program needs no trait in scope.
macro_rules! read_calls {
    () => {
        /// See [`Keyspace::get`].
        #[inline]
        pub fn get(
            &self,
            keyspace: &Keyspace,
            key: impl AsRef<[u8]>,
        ) -> Result<Option<crate::Value>> {
            self.reads(keyspace).get(key.as_ref())
        }

        /// See [`Keyspace::contains_key`].
        pub fn contains_key(&self, keyspace: &Keyspace, key: impl AsRef<[u8]>) -> Result<bool> {
            self.reads(keyspace).contains_key(key.as_ref())
        }

        /// See [`Keyspace::get_with`].
        #[inline]
        pub fn get_with<T>(
            &self,
            keyspace: &Keyspace,
            key: impl AsRef<[u8]>,
            read: impl FnOnce(&[u8]) -> T,
        ) -> Result<Option<T>> {
            self.reads(keyspace).get_with(key.as_ref(), read)
        }

        /// See [`Keyspace::deadline`].
        pub fn deadline(
            &self,
            keyspace: &Keyspace,
            key: impl AsRef<[u8]>,
        ) -> Result<Option<std::time::SystemTime>> {
            self.reads(keyspace).deadline(key.as_ref())
        }

        /// See [`Keyspace::multi_get`].
        pub fn multi_get(
            &self,
            keyspace: &Keyspace,
            keys: impl IntoIterator<Item = impl AsRef<[u8]>>,
        ) -> Result<Vec<Option<crate::Value>>> {
            self.reads(keyspace).multi_get(keys)
        }

        /// See [`Keyspace::iter`].
        pub fn iter(&self, keyspace: &Keyspace) -> crate::Iter {
            self.range(keyspace, ..)
        }

        /// See [`Keyspace::range`].
        pub fn range(&self, keyspace: &Keyspace, range: impl Into<crate::KeyRange>) -> crate::Iter {
            self.reads(keyspace).range(range.into())
        }

        /// See [`Keyspace::prefix`].
        pub fn prefix(&self, keyspace: &Keyspace, prefix: impl AsRef<[u8]>) -> crate::Iter {
            self.reads(keyspace).prefix(prefix.as_ref())
        }

        /// See [`Keyspace::cursor`].
        pub fn cursor(&self, keyspace: &Keyspace) -> crate::Cursor {
            self.reads(keyspace).cursor()
        }

        /// See [`Keyspace::first_key_value`].
        pub fn first_key_value(
            &self,
            keyspace: &Keyspace,
        ) -> Result<Option<(crate::Key, crate::Value)>> {
            self.reads(keyspace)
                .end(crate::structures::cursor::Direction::Forward)
        }

        /// See [`Keyspace::last_key_value`].
        pub fn last_key_value(
            &self,
            keyspace: &Keyspace,
        ) -> Result<Option<(crate::Key, crate::Value)>> {
            self.reads(keyspace)
                .end(crate::structures::cursor::Direction::Backward)
        }
    };
}
pub(super) use read_calls;
