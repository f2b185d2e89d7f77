//! The iterator of every scan.

use std::fmt;
use std::iter::FusedIterator;
use std::sync::Arc;

use crate::base::cursor::Direction;
use crate::base::error::{Error, Result};
use crate::base::value::{Key, Value};
use crate::engine::lifecycle::Engine;
use crate::read::Reader;
use crate::read::scan::{Scan, Span};

/// Entries in key order, from either end, as they were when the iterator was made. It ends after
/// an error.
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
        let refusal = reader.as_ref().err().cloned();
        Self {
            scan: reader.ok().map(|reader| reader.scan(span)),
            refusal,
            _engine: engine.clone(),
        }
    }

    #[inline]
    fn step(&mut self, direction: Direction) -> Option<Result<(Key, Value)>> {
        let Some(scan) = &mut self.scan else {
            return self.refusal.take().map(Err);
        };
        let row = scan.next(direction).transpose();
        if !matches!(row, Some(Ok(_))) {
            self.scan = None;
        }
        row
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
