//! The iterators of every scan.

use std::fmt;
use std::iter::FusedIterator;
use std::sync::Arc;

use crate::base::error::{Error, Result};
use crate::base::value::{Key, Value};
use crate::engine::lifecycle::Engine;
use crate::read::Reader;
use crate::read::scan::{Row, Scan, Scope, Span};
use crate::structures::cursor::Direction;

/// Entries in key order, from either end, as they were when the iterator was made. It ends after
/// an error, which `count` counts as an item.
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
    _engine: Arc<Engine>,
}

impl Iter {
    pub(super) fn new(engine: &Arc<Engine>, reader: Result<Reader<'_>>, span: Span) -> Self {
        Self::of(engine, reader.map(|reader| reader.scope(span, None)))
    }

    pub(super) fn of(engine: &Arc<Engine>, scope: Result<Scope>) -> Self {
        Self {
            refusal: scope.as_ref().err().cloned(),
            scan: scope.ok().map(Scan::new),
            _engine: engine.clone(),
        }
    }

    /// Only the keys of the entries that are left. No value is copied, and a large one is not even
    /// read unless it has a deadline.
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

    #[inline]
    fn step(&mut self, direction: Direction) -> Option<Result<(Key, Value)>> {
        self.take_row(direction, true, |(key, it)| (key.into(), it.value.into()))
    }

    #[inline]
    fn take_row<T>(
        &mut self,
        direction: Direction,
        wants_value: bool,
        copy: impl FnOnce(Row<'_>) -> T,
    ) -> Option<Result<T>> {
        let Some(scan) = &mut self.scan else {
            return self.refusal.take().map(Err);
        };
        let row = scan.next(direction, wants_value).map(|row| row.map(copy));
        if !matches!(row, Ok(Some(_))) {
            self.scan = None;
        }
        row.transpose()
    }
}

impl Iterator for Iter {
    type Item = Result<(Key, Value)>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        self.step(Direction::Forward)
    }

    fn last(mut self) -> Option<Self::Item> {
        self.next_back()
    }
}

impl DoubleEndedIterator for Iter {
    #[inline]
    fn next_back(&mut self) -> Option<Self::Item> {
        self.step(Direction::Backward)
    }
}

impl FusedIterator for Iter {}

impl fmt::Debug for Iter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Iter").finish_non_exhaustive()
    }
}

/// The keys of a scan, from either end. See [`Iter::keys`].
#[derive(Debug)]
#[must_use = "iterators are lazy and do nothing unless consumed"]
pub struct Keys(Iter);

impl Iterator for Keys {
    type Item = Result<Key>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        self.0
            .take_row(Direction::Forward, false, |row| row.0.into())
    }

    fn last(mut self) -> Option<Self::Item> {
        self.next_back()
    }
}

impl DoubleEndedIterator for Keys {
    #[inline]
    fn next_back(&mut self) -> Option<Self::Item> {
        self.0
            .take_row(Direction::Backward, false, |row| row.0.into())
    }
}

impl FusedIterator for Keys {}
