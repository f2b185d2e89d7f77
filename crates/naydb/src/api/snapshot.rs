//! Reads of one point in time, across keyspaces.

use std::fmt;
use std::sync::Arc;

use super::Keyspace;
use super::reads::{Reads, read_calls};
use crate::base::error::Result;
use crate::engine::lifecycle::Engine;
use crate::read::timeline::SnapshotPoint;

/// All keyspaces as they were at one moment, with the read calls of [`Keyspace`].
///
/// It is cheap to take. While it or a clone lives, it keeps the store open, and compaction keeps
/// the values that it sees. They still [expire](Keyspace::put_with_ttl).
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// # let db = naydb::Db::open(&dir)?;
/// db.put("k", "old")?;
/// let snapshot = db.snapshot();
/// db.put("k", "new")?;
/// assert_eq!(snapshot.get(&db, "k")?.unwrap(), "old");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Snapshot(Arc<Registered>);

struct Registered {
    /// A forked child cannot take one.
    point: Result<SnapshotPoint>,
    /// Last, so that the snapshot lets go of its tables before the store closes.
    engine: Arc<Engine>,
}

impl Drop for Registered {
    fn drop(&mut self) {
        if let (Ok(store), Ok(point)) = (self.engine.store(), &self.point) {
            store.timeline.release(point);
        }
    }
}

impl Snapshot {
    pub(super) fn new(engine: Arc<Engine>, is_transaction: bool) -> Self {
        let point = engine
            .store()
            .map(|store| store.timeline.snapshot(is_transaction));
        Self(Arc::new(Registered { point, engine }))
    }

    read_calls!();

    #[inline(always)]
    fn reads<'a>(&'a self, keyspace: &'a Keyspace) -> Reads<'a> {
        Reads {
            keyspace,
            snapshot: Some(self),
            transaction: None,
        }
    }

    #[inline]
    pub(super) fn point(&self) -> Result<&SnapshotPoint> {
        self.0.point.as_ref().map_err(Clone::clone)
    }

    /// The same, unless `keyspace` is another store's.
    #[inline]
    pub(super) fn point_for(&self, keyspace: &Keyspace) -> Result<&SnapshotPoint> {
        keyspace.identity_in(&self.0.engine)?;
        self.point()
    }
}

impl fmt::Debug for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let seq = self.point().map_or(0, |point| point.seq);
        f.debug_struct("Snapshot").field("seq", &seq).finish()
    }
}
