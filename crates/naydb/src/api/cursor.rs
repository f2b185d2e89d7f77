//! A cursor that seeks, turns, and lends its rows.

use std::fmt;
use std::sync::Arc;
use std::time::SystemTime;

use crate::base::clock::time_of;
use crate::base::error::Result;
use crate::base::range::first_key_after;
use crate::engine::lifecycle::Engine;
use crate::read::scan::{Row, RowCursor, Scope};
use crate::structures::cursor::Direction::{Backward, Forward};

/// A position in a keyspace as that was when the cursor was made. Each move lends the key and value
/// that it arrives at, or gives `None` past either end. It allocates nothing for a row.
///
/// A new cursor is before the first row and after the last. From past an end, a move back gives the
/// row at that end. After an error, every move repeats it until the next seek. Like an
/// [`Iter`](crate::Iter), it borrows nothing and keeps what it reads.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// # let db = naydb::Db::open(&dir)?;
/// # for key in ["a", "c", "e"] { db.put(key, "...")?; }
/// let mut cursor = db.cursor();
/// assert_eq!(cursor.seek("b")?.unwrap().0, b"c");
/// assert_eq!(cursor.prev()?.unwrap().0, b"a");
/// let mut bytes = 0;
/// while let Some((_key, value)) = cursor.next()? {
///     bytes += value.len();
/// }
/// assert_eq!(bytes, 6);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use]
pub struct Cursor {
    rows: Result<RowCursor>,
    /// Last, so that the cursor lets go of its tables before the store closes.
    engine: Arc<Engine>,
}

impl Cursor {
    pub(super) fn new(engine: &Arc<Engine>, scope: Result<Scope>) -> Self {
        Self {
            rows: scope.and_then(RowCursor::new),
            engine: engine.clone(),
        }
    }

    /// Moves to the first row whose key is `key` or greater.
    pub fn seek(&mut self, key: impl AsRef<[u8]>) -> Result<Option<(&[u8], &[u8])>> {
        self.lend(|rows| rows.seek(Some(key.as_ref()), Forward))
    }

    /// Moves to the last row whose key is `key` or less.
    pub fn seek_back(&mut self, key: impl AsRef<[u8]>) -> Result<Option<(&[u8], &[u8])>> {
        self.lend(|rows| rows.seek(first_key_after(key.as_ref()).as_deref(), Backward))
    }

    /// Moves to the first row.
    pub fn first(&mut self) -> Result<Option<(&[u8], &[u8])>> {
        self.lend(|rows| rows.seek(None, Forward))
    }

    /// Moves to the last row.
    pub fn last(&mut self) -> Result<Option<(&[u8], &[u8])>> {
        self.lend(|rows| rows.seek(None, Backward))
    }

    /// Moves to the row after this one.
    #[expect(clippy::should_implement_trait, reason = "an `Iterator` cannot lend")]
    #[inline]
    pub fn next(&mut self) -> Result<Option<(&[u8], &[u8])>> {
        self.lend(
            #[inline(always)]
            |rows| rows.step(Forward),
        )
    }

    /// Moves to the row before this one.
    #[inline]
    pub fn prev(&mut self) -> Result<Option<(&[u8], &[u8])>> {
        self.lend(|rows| rows.step(Backward))
    }

    /// Lends again what the last move did.
    pub fn current(&self) -> Result<Option<(&[u8], &[u8])>> {
        Ok(self.row()?.map(|(key, stored)| (key, stored.value)))
    }

    /// When the value of this row expires, if it does.
    #[must_use]
    pub fn deadline(&self) -> Option<SystemTime> {
        self.row().ok()??.1.deadline.map(time_of)
    }

    fn row(&self) -> Result<Option<Row<'_>>> {
        self.engine.store()?;
        self.rows.as_ref().map_err(Clone::clone)?.current()
    }

    #[inline(always)]
    fn lend(
        &mut self,
        go: impl FnOnce(&mut RowCursor) -> Result<Option<Row<'_>>>,
    ) -> Result<Option<(&[u8], &[u8])>> {
        self.engine.store()?;
        let row = go(self.rows.as_mut().map_err(|error| error.clone())?)?;
        Ok(row.map(|(key, stored)| (key, stored.value)))
    }
}

impl fmt::Debug for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cursor").finish_non_exhaustive()
    }
}
