//! The log as it lies in the store: one keyspace maps each index, big-endian, to its entry, and
//! another has the vote, the committed id and the last purged id.
//!
//! To install a snapshot that conflicts with the log, openraft first truncates all that it has not
//! committed. If that truncation reached the disk first, a crash would leave neither the entries
//! nor the snapshot. But openraft writes nothing more until the snapshot is in. So a truncation is
//! held back: readers go by it at once, and the next write takes it to the disk.

use std::fmt::Debug;
use std::io;
use std::marker::PhantomData;
use std::ops::{Bound, Range, RangeBounds};

use naydb::{Batch, Db, Durability, FilterKind, Iter, Key, Keyspace, Value};
use openraft::entry::RaftEntry;
use openraft::type_config::alias::LogIdOf;
use openraft::{Config, LogIdOptionExt, LogState, RaftTypeConfig, SnapshotPolicy};
use parking_lot::{Mutex, RwLock};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::tail::Tail;
use crate::record::{self, unless_read_only};

pub(super) const VOTE: &[u8] = b"vote";
pub(super) const COMMITTED: &[u8] = b"committed";
const PURGED: &[u8] = b"purged";

/// A longer append is split, to stay within the store's limit for a batch.
const BATCH_BYTES: usize = 16 << 20;

/// One thread at a time may write, beside any number of readers.
pub(super) struct Log<C: RaftTypeConfig> {
    db: Db,
    entries: Keyspace,
    state: Keyspace,
    /// The first index that a held truncation removes.
    truncated_from: Mutex<Option<u64>>,
    tail: RwLock<Tail>,
    types: PhantomData<C>,
}

impl<C: RaftTypeConfig> Log<C> {
    pub fn open(
        db: &Db,
        name: &str,
        applied: Option<LogIdOf<C>>,
        config: &Config,
    ) -> io::Result<Self> {
        // Entries are only ever scanned, so a filter would be built for nothing.
        let unfiltered = db.options().filter(FilterKind::None);
        let log = Self {
            db: db.clone(),
            entries: db
                .existing_keyspace(name)
                .or_else(|_| db.keyspace_with(name, unfiltered))?,
            state: db.keyspace(&format!("{name}.state"))?,
            truncated_from: Mutex::default(),
            tail: RwLock::default(),
            types: PhantomData,
        };
        let purged = log.state()?.last_purged_log_id;
        if purged.index() > applied.index() {
            return Err(record::invalid(format!(
                "the state machine needs entry {} next, but log {name:?} is purged up to {}",
                applied.next_index(),
                purged.next_index() - 1,
            )));
        }
        if purged.index() == applied.index() && purged != applied {
            return Err(record::invalid(format!(
                "the state machine and log {name:?} disagree on the term of the last purged entry"
            )));
        }
        if let Some(applied) = applied.filter(|id| Some(id) != purged.as_ref()) {
            if log.id_at(applied.index)?.as_ref() != Some(&applied) {
                // A snapshot or an applied entry got to the disk, and the log's writes did not.
                log.truncate(applied.index);
                log.purge(applied)?;
            } else if let Some(index) = overdue_purge(purged.next_index(), applied.index, config)
                && let Some(last) = log.id_at(index)?
            {
                unless_read_only(log.purge(last))?;
            }
        }
        // openraft takes all that it finds for durable, even what a failed append has left.
        unless_read_only(log.sync())?;
        Ok(log)
    }

    fn id_at(&self, index: u64) -> io::Result<Option<LogIdOf<C>>> {
        let index = Bound::Included(index);
        let entries = self.entries((index, index), usize::MAX)?;
        Ok(entries.first().map(RaftEntry::log_id))
    }

    pub fn name(&self) -> &str {
        self.entries.name()
    }

    pub fn read<T: DeserializeOwned>(&self, key: &[u8]) -> io::Result<Option<T>> {
        record::read(&self.state, key)
    }

    pub fn committed(&self) -> io::Result<Option<LogIdOf<C>>> {
        self.read(COMMITTED).map(Option::flatten)
    }

    pub fn state(&self) -> io::Result<LogState<C>> {
        let last_purged_log_id = self.read(PURGED)?;
        let last_log_id = match self.rows((Bound::Unbounded, Bound::Unbounded)).next_back() {
            Some(row) => Some(self.decode(&row?)?.log_id()),
            None => last_purged_log_id.clone(),
        };
        Ok(LogState {
            last_purged_log_id,
            last_log_id,
        })
    }

    /// Ends with the entry that brings them to `max_bytes`.
    pub fn entries(
        &self,
        indexes: (Bound<u64>, Bound<u64>),
        max_bytes: usize,
    ) -> io::Result<Vec<C::Entry>> {
        let (mut entries, mut bytes) = (Vec::new(), 0);
        for row in self.rows(indexes) {
            let row = row?;
            entries.push(self.decode(&row)?);
            bytes += row.1.len();
            if bytes >= max_bytes {
                break;
            }
        }
        Ok(entries)
    }

    /// The entries at `indexes`, if all of them are in memory. This call does no I/O.
    pub fn newest_entries(&self, indexes: Range<u64>) -> Option<io::Result<Vec<C::Entry>>> {
        let decode = |(index, entry): &(u64, Vec<u8>)| {
            record::decode(&self.entries, &index.to_be_bytes(), entry)
        };
        Some(self.tail.read().get(indexes)?.map(decode).collect())
    }

    pub fn save<T: Serialize + DeserializeOwned + PartialEq + Debug>(
        &self,
        key: &[u8],
        record: &T,
        durability: Durability,
    ) -> io::Result<()> {
        self.write(durability, |batch| {
            batch.put(&self.state, key, record::encode(record)?);
            Ok(())
        })
    }

    pub fn append(&self, entries: Vec<C::Entry>) -> io::Result<()>
    where
        C::Entry: PartialEq,
    {
        let mut entries = entries.into_iter();
        loop {
            self.write(Durability::Buffered, |batch| {
                let mut bytes = 0;
                while bytes < BATCH_BYTES
                    && let Some(entry) = entries.next()
                {
                    let value = record::encode(&entry).map_err(|cause| {
                        let problem = format!(
                            "entry {} is refused: {cause}. Pass each request to LogStore::check \
                             before you propose it",
                            entry.index()
                        );
                        io::Error::new(cause.kind(), problem)
                    })?;
                    bytes += value.len();
                    batch.put(&self.entries, entry.index().to_be_bytes(), &value);
                    self.tail.write().push(entry.index(), value);
                }
                Ok(())
            })
            .inspect_err(|_| self.tail.write().clear())?;
            if entries.len() == 0 {
                return Ok(());
            }
        }
    }

    pub fn sync(&self) -> io::Result<()> {
        Ok(self.db.sync()?)
    }

    pub fn truncate(&self, first: u64) {
        self.tail.write().clear();
        let held = &mut *self.truncated_from.lock();
        *held = Some(held.map_or(first, |earlier| earlier.min(first)));
    }

    pub fn purge(&self, last: LogIdOf<C>) -> io::Result<()> {
        self.tail.write().clear();
        self.write(Durability::Buffered, |batch| {
            batch.delete_range(&self.entries, ..=last.index.to_be_bytes());
            batch.put(&self.state, PURGED, record::encode(&last)?);
            Ok(())
        })
    }

    /// Commits the held truncation and then what `fill` adds, as one batch.
    fn write(
        &self,
        durability: Durability,
        fill: impl FnOnce(&mut Batch) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut batch = self.db.batch();
        if let Some(first) = *self.truncated_from.lock() {
            batch.delete_range(&self.entries, first.to_be_bytes()..);
        }
        fill(&mut batch)?;
        batch.commit_with(durability)?;
        *self.truncated_from.lock() = None;
        Ok(())
    }

    /// The rows at these indexes that no held truncation removes.
    fn rows(&self, (start, mut end): (Bound<u64>, Bound<u64>)) -> Iter {
        if let Some(first) = *self.truncated_from.lock()
            && (Bound::Unbounded, end).contains(&first)
        {
            end = Bound::Excluded(first);
        }
        self.entries
            .range((start.map(u64::to_be_bytes), end.map(u64::to_be_bytes)))
    }

    fn decode(&self, (key, value): &(Key, Value)) -> io::Result<C::Entry> {
        record::decode(&self.entries, key, value)
    }
}

/// The last index to purge as a node starts, if the log from `first` to `applied` has outgrown the
/// snapshot policy.
///
/// openraft purges only after it has built a snapshot, and counts the entries to the next one from
/// the snapshot that it finds at the start. A state machine on disk always has a fresh one then, so
/// the count starts again in each life of the node.
fn overdue_purge(first: u64, applied: u64, config: &Config) -> Option<u64> {
    let SnapshotPolicy::LogsSinceLast(interval) = config.snapshot_policy else {
        return None;
    };
    let last = applied.checked_sub(config.max_in_snapshot_log_to_keep)?;
    let count = last.checked_sub(first)?.saturating_add(1);
    (count >= interval.max(config.purge_batch_size)).then_some(last)
}
