//! A row with its deadline, as scans give it and ingestion takes it.

use std::time::SystemTime;

use crate::base::clock::timestamp_of;
use crate::base::error::Result;
use crate::base::value::{Key, Value};
use crate::base::write::Write;

/// A key with its value and its deadline, from [`Iter::entries`](crate::Iter::entries).
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// # let db = naydb::Db::open(&dir)?;
/// use std::time::{Duration, SystemTime};
///
/// let tomorrow = SystemTime::now() + Duration::from_secs(86_400);
/// db.ingest([naydb::Entry::new("session:7", "Ada", Some(tomorrow))])?;
/// assert!(db.deadline("session:7")?.is_some());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Entry {
    /// The key.
    pub key: Key,
    /// Its value.
    pub value: Value,
    /// When the value expires, if it does.
    pub deadline: Option<SystemTime>,
}

impl Entry {
    /// Copies `key` and `value`.
    pub fn new(
        key: impl AsRef<[u8]>,
        value: impl AsRef<[u8]>,
        deadline: Option<SystemTime>,
    ) -> Self {
        Self {
            key: key.as_ref().into(),
            value: value.as_ref().into(),
            deadline,
        }
    }
}

/// What [ingestion](crate::Keyspace::ingest) takes: an [`Entry`], or a pair of a key and a value that does
/// not expire.
pub trait AsEntry {
    /// The key, the value and the deadline.
    fn parts(&self) -> (&[u8], &[u8], Option<SystemTime>);
}

impl AsEntry for Entry {
    fn parts(&self) -> (&[u8], &[u8], Option<SystemTime>) {
        (&self.key, &self.value, self.deadline)
    }
}

impl<K: AsRef<[u8]>, V: AsRef<[u8]>> AsEntry for (K, V) {
    fn parts(&self) -> (&[u8], &[u8], Option<SystemTime>) {
        (self.0.as_ref(), self.1.as_ref(), None)
    }
}

#[inline]
pub(super) fn put_of(entry: &impl AsEntry) -> Result<Write<'_>> {
    let (key, value, deadline) = entry.parts();
    Write::put(key, value, deadline.map(timestamp_of))
}
