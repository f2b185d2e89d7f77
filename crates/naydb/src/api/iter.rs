//! The iterators of every scan.

use std::fmt;
use std::iter::{FusedIterator, Skip};
use std::sync::Arc;

use super::Entry;
use crate::base::clock::time_of;
use crate::base::error::{Error, Result};
use crate::base::value::{Key, Value};
use crate::engine::lifecycle::Engine;
use crate::read::scan::{Row, Scan, Scope};
use crate::structures::cursor::Direction::{self, Backward, Forward};

/// Rows in key order, from either end, as they were when the iterator was made. It ends after an
/// error, which `count` counts as an item. `count`, `nth` and `skip` read no value that they pass.
/// But `rev().count()` is the standard library's, and reads them all.
///
/// It borrows nothing and can go to another thread. While it lives it keeps the store open, and
/// keeps the memtables and tables that it reads.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// # let db = naydb::Db::open(&dir)?;
/// db.put("a", "1")?;
/// let rows = db.iter();
/// db.put("b", "2")?;
///
/// let count = std::thread::spawn(move || rows.count());
/// assert_eq!(count.join().unwrap(), 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "iterators are lazy and do nothing unless consumed"]
pub struct Iter {
    /// `None` at the end.
    scan: Option<Scan>,
    /// Why the scan could not start.
    refusal: Option<Error>,
    /// Last, so that the scan lets go of its tables before the store closes.
    engine: Arc<Engine>,
}

impl Iter {
    pub(super) fn new(engine: &Arc<Engine>, scope: Result<Scope>) -> Self {
        Self {
            refusal: scope.as_ref().err().cloned(),
            scan: scope.ok().map(Scan::new),
            engine: engine.clone(),
        }
    }

    /// Only the keys of the rows that are left. No value is copied, and a large one is not even read.
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?;
    /// # let db = naydb::Db::open(&dir)?;
    /// db.put("photo:1", [0; 100_000])?;
    /// for key in db.prefix("photo:").keys() {
    ///     assert_eq!(key?, "photo:1");
    /// }
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn keys(self) -> Keys {
        Keys(self)
    }

    /// The rows that are left, each with its deadline.
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?;
    /// # let db = naydb::Db::open(&dir)?;
    /// db.put_with_ttl("session:7", "Ada", std::time::Duration::from_secs(60))?;
    /// let copy = db.keyspace("copy")?;
    /// copy.try_ingest(db.iter().entries())?;
    /// assert_eq!(copy.deadline("session:7")?, db.deadline("session:7")?);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn entries(self) -> Entries {
        Entries(self)
    }

    #[inline(always)]
    pub(super) fn step(&mut self, direction: Direction) -> Option<Result<(Key, Value)>> {
        self.take_row(
            direction,
            true,
            #[inline(always)]
            |(key, it)| (key.into(), it.value.into()),
        )
    }

    /// Passes up to `rows` without reading their values, and returns how many it has passed. An error
    /// is kept for the next step, so that skipping cannot hide it.
    fn pass(&mut self, direction: Direction, rows: usize) -> usize {
        for passed in 0..rows {
            match self.take_row(direction, false, |_| ()) {
                Some(Ok(())) => continue,
                Some(Err(error)) => self.refusal = Some(error),
                None => {}
            }
            return passed;
        }
        rows
    }

    #[inline(always)]
    fn take_row<T>(
        &mut self,
        direction: Direction,
        wants_value: bool,
        copy: impl FnOnce(Row<'_>) -> T,
    ) -> Option<Result<T>> {
        if self.engine.is_forked() {
            self.refuse_fork();
        }
        let Some(scan) = &mut self.scan else {
            return self.refusal.take().map(Err);
        };
        let end = match scan.next(direction, wants_value) {
            Ok(Some(row)) => return Some(Ok(copy(row))),
            Ok(None) => None,
            Err(error) => Some(Err(error)),
        };
        self.scan = None;
        end
    }

    /// In a forked child, the scan gives one error and ends.
    #[cold]
    fn refuse_fork(&mut self) {
        if self.scan.take().is_some() {
            self.refusal = self.engine.store().err();
        }
    }

    #[inline]
    fn rows(&mut self) -> &mut Self {
        self
    }
}

impl fmt::Debug for Iter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Iter").finish_non_exhaustive()
    }
}

/// The keys of a scan, from either end. See [`Iter::keys`].
#[derive(Debug)]
#[must_use = "iterators are lazy and do nothing unless consumed"]
pub struct Keys(Iter);

impl Keys {
    #[inline]
    fn step(&mut self, direction: Direction) -> Option<Result<Key>> {
        self.0.take_row(direction, false, |(key, _)| key.into())
    }

    fn rows(&mut self) -> &mut Iter {
        &mut self.0
    }
}

/// The rows of a scan with their deadlines, from either end. See [`Iter::entries`].
#[derive(Debug)]
#[must_use = "iterators are lazy and do nothing unless consumed"]
pub struct Entries(Iter);

impl Entries {
    #[inline]
    fn step(&mut self, direction: Direction) -> Option<Result<Entry>> {
        self.0.take_row(direction, true, |(key, it)| {
            Entry::new(key, it.value, it.deadline.map(time_of))
        })
    }

    fn rows(&mut self) -> &mut Iter {
        &mut self.0
    }
}

/// The iterator traits for a type that has `step`, and `rows` for the [`Iter`] that it takes them from.
macro_rules! iterator {
    ($name:ident, $item:ty) => {
        impl $name {
            /// As [`Iterator::skip`], which would read the last value that it skips. This one passes the
            /// rows at once.
            pub fn skip(mut self, n: usize) -> Skip<Self> {
                self.rows().pass(Forward, n);
                Iterator::skip(self, 0)
            }
        }

        impl Iterator for $name {
            type Item = Result<$item>;

            #[inline]
            fn next(&mut self) -> Option<Self::Item> {
                self.step(Forward)
            }

            fn nth(&mut self, n: usize) -> Option<Self::Item> {
                self.rows().pass(Forward, n);
                self.next()
            }

            fn count(mut self) -> usize {
                let rows = self.rows();
                rows.pass(Forward, usize::MAX) + usize::from(rows.refusal.is_some())
            }

            fn last(mut self) -> Option<Self::Item> {
                self.next_back()
            }
        }

        impl DoubleEndedIterator for $name {
            #[inline]
            fn next_back(&mut self) -> Option<Self::Item> {
                self.step(Backward)
            }

            fn nth_back(&mut self, n: usize) -> Option<Self::Item> {
                self.rows().pass(Backward, n);
                self.next_back()
            }
        }

        impl FusedIterator for $name {}
    };
}

iterator!(Iter, (Key, Value));
iterator!(Keys, Key);
iterator!(Entries, Entry);
