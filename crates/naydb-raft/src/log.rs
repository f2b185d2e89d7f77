//! Gives openraft the log, with every call to the store moved to a blocking thread.

mod stored;
mod tail;

use std::fmt::{self, Debug};
use std::io;
use std::ops::{Bound, RangeBounds};
use std::sync::Arc;

use naydb::{Db, Durability};
use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::type_config::alias::{LogIdOf, VoteOf};
use openraft::{Config, LogIdOptionExt, LogState, RaftLogReader, RaftTypeConfig};
use tokio::sync::oneshot;

use self::stored::{COMMITTED, Log, VOTE};
use self::tail::TAIL_BYTES;
use crate::command::{MAX_COMMAND_BYTES, within_limit};
use crate::{blocking, record};

/// One message to a follower takes no more entries once it has this much.
const MESSAGE_BYTES: usize = 1 << 20;
// A read of the tail is never cut short.
const _: () = assert!(TAIL_BYTES <= MESSAGE_BYTES);

/// A node's vote and log, for any types `C` whose entries implement `PartialEq`.
///
/// Entries are stored as MessagePack with named fields. An append refuses an entry that would not
/// read back equal, or that is larger than [`naydb::MAX_VALUE_BYTES`]. openraft then stops the node,
/// so pass requests of your own type to [`check`](Self::check) before you propose them.
///
/// An append returns once its entries can be read, and calls back after one sync. Logs in the same
/// store share their syncs. A truncation or a purge is one range delete, however long.
///
/// # Crashes
///
/// A saved vote and an append that has called back survive a power loss. A truncation or a purge
/// may be undone, unless one of those has followed it. That is on purpose: openraft truncates the
/// log *before* it installs a snapshot, and a crash must not leave the node with neither.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// openraft::declare_raft_types!(Types: D = String, R = u64);
///
/// let db = naydb::Db::open(&dir)?;
/// let config = openraft::Config::default();
/// let log = naydb_raft::LogStore::<Types>::open(&db, "log", None, &config)?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct LogStore<C: RaftTypeConfig> {
    reader: LogReader<C>,
    saves_committed: bool,
}

/// Reads the entries of a [`LogStore`], for replication.
#[derive(Clone)]
pub struct LogReader<C: RaftTypeConfig>(Arc<Log<C>>);

impl<C: RaftTypeConfig> LogStore<C> {
    /// Opens the log in the keyspaces `name` and `name.state`, creating them if missing. Nothing
    /// else may write to those, another `LogStore` included. This call blocks.
    ///
    /// `last_applied` is the last entry that the state machine holds durably as it starts. If the log
    /// lacks that entry, a crash came before the log caught up, and the log starts afresh after it.
    ///
    /// `config` is the one that you give to `Raft::new`. A node that restarts often may never live
    /// long enough for its snapshot policy to purge the log. So this call purges by that policy,
    /// if a snapshot is overdue.
    ///
    /// # Errors
    /// The store's, and [`io::ErrorKind::InvalidData`] if the keyspaces hold something else, or if
    /// entries after `last_applied` have been purged.
    pub fn open(
        db: &Db,
        name: &str,
        last_applied: Option<LogIdOf<C>>,
        config: &Config,
    ) -> io::Result<Self> {
        Ok(Self {
            reader: LogReader(Log::open(db, name, last_applied, config)?.into()),
            saves_committed: true,
        })
    }

    /// Stops saving the id of the last committed entry, which spares each commit a write and a turn
    /// on a blocking thread.
    ///
    /// With that id, a node that starts again applies what its state machine has lost before it hears
    /// from a leader. A state machine that writes to disk before it answers, as
    /// [`StateMachine`](crate::StateMachine) does, loses nothing when its process ends. After a power
    /// loss it may start further back, and catches up once a leader commits.
    #[must_use]
    pub fn without_committed_id(mut self) -> Self {
        self.saves_committed = false;
        self
    }

    /// Says whether the log can hold `request`, so that you can refuse it without proposing it. A
    /// [`Command`](crate::Command) needs no such check.
    ///
    /// ```
    /// # use naydb_raft::LogStore;
    /// #[derive(Debug, PartialEq, serde::Serialize, serde::Deserialize)]
    /// struct SetAge(Option<Option<u8>>);
    /// # impl std::fmt::Display for SetAge {
    /// #     fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result { write!(f, "{self:?}") }
    /// # }
    /// openraft::declare_raft_types!(Types: D = SetAge, R = ());
    ///
    /// assert!(LogStore::<Types>::check(&SetAge(Some(Some(30)))).is_ok());
    /// assert!(LogStore::<Types>::check(&SetAge(Some(None))).is_err());
    /// ```
    ///
    /// # Errors
    /// [`io::ErrorKind::InvalidInput`] if it takes more than [`MAX_COMMAND_BYTES`] when encoded, or
    /// if it would not read back equal. These do not: `Some(None)`, `Some(())`, a skipped field that
    /// lacks its default, and a 128-bit number in a flattened field or an internally tagged enum. A
    /// request that holds a NaN equals nothing, so it is compared by its `Debug` text.
    pub fn check(request: &C::D) -> io::Result<()>
    where
        C::D: PartialEq,
    {
        // The decoder limits the depth of nesting, and an entry has two levels above its request.
        let is_intact = |((read,),): ((C::D,),)| record::is_intact(&read, request);
        let bytes = record::encode_checked(&((request,),), is_intact)?;
        within_limit("request", bytes.len(), MAX_COMMAND_BYTES)
    }
}

impl<C: RaftTypeConfig> LogReader<C> {
    fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Log<C>) -> io::Result<T> + Send + 'static,
    ) -> impl Future<Output = io::Result<T>> {
        let log = self.0.clone();
        blocking::run(move || work(&log))
    }

    async fn entries(
        &self,
        indexes: (Bound<u64>, Bound<u64>),
        max_bytes: usize,
    ) -> io::Result<Vec<C::Entry>> {
        if let (Bound::Included(start), Bound::Excluded(end)) = indexes
            && let Some(entries) = self.0.newest_entries(start..end)
        {
            return entries;
        }
        self.run(move |log| log.entries(indexes, max_bytes)).await
    }
}

impl<C: RaftTypeConfig> RaftLogReader<C> for LogReader<C> {
    async fn try_get_log_entries<R>(&mut self, range: R) -> io::Result<Vec<C::Entry>>
    where
        R: RangeBounds<u64> + Clone + Debug + Send,
    {
        let indexes = (range.start_bound().cloned(), range.end_bound().cloned());
        self.entries(indexes, usize::MAX).await
    }

    async fn limited_get_log_entries(&mut self, start: u64, end: u64) -> io::Result<Vec<C::Entry>> {
        let indexes = (Bound::Included(start), Bound::Excluded(end));
        self.entries(indexes, MESSAGE_BYTES).await
    }

    async fn read_vote(&mut self) -> io::Result<Option<VoteOf<C>>> {
        self.run(|log| log.read(VOTE)).await
    }
}

impl<C: RaftTypeConfig> RaftLogReader<C> for LogStore<C> {
    async fn try_get_log_entries<R>(&mut self, range: R) -> io::Result<Vec<C::Entry>>
    where
        R: RangeBounds<u64> + Clone + Debug + Send,
    {
        self.reader.try_get_log_entries(range).await
    }

    async fn limited_get_log_entries(&mut self, start: u64, end: u64) -> io::Result<Vec<C::Entry>> {
        self.reader.limited_get_log_entries(start, end).await
    }

    async fn read_vote(&mut self) -> io::Result<Option<VoteOf<C>>> {
        self.reader.read_vote().await
    }
}

impl<C: RaftTypeConfig<Entry: PartialEq>> RaftLogStorage<C> for LogStore<C> {
    type LogReader = LogReader<C>;

    async fn get_log_state(&mut self) -> io::Result<LogState<C>> {
        self.reader.run(Log::state).await
    }

    async fn get_log_reader(&mut self) -> LogReader<C> {
        self.reader.clone()
    }

    async fn save_vote(&mut self, vote: &VoteOf<C>) -> io::Result<()> {
        let vote = vote.clone();
        self.reader
            .run(move |log| log.save(VOTE, &vote, Durability::Synced))
            .await
    }

    async fn save_committed(&mut self, id: Option<LogIdOf<C>>) -> io::Result<()> {
        if !self.saves_committed {
            return Ok(());
        }
        // If a power loss takes this back, the leader tells the node again.
        self.reader
            .run(move |log| log.save(COMMITTED, &id, Durability::Buffered))
            .await
    }

    async fn read_committed(&mut self) -> io::Result<Option<LogIdOf<C>>> {
        self.reader.run(Log::committed).await
    }

    async fn append<I>(&mut self, entries: I, callback: IOFlushed<C>) -> io::Result<()>
    where
        I: IntoIterator<Item = C::Entry> + Send,
        I::IntoIter: Send,
    {
        let (log, entries) = (self.reader.0.clone(), Vec::from_iter(entries));
        let (report, written) = oneshot::channel();
        let append_and_sync = move || {
            let appended = log.append(entries);
            let must_sync = appended.is_ok();
            let _ = report.send(appended);
            if must_sync {
                let synced = log.sync();
                // Whoever is called back may close the store, and expect to open it again.
                drop(log);
                callback.io_completed(synced);
            }
        };
        blocking::runtime()?.spawn_blocking(append_and_sync);
        written
            .await
            .map_err(|_| io::Error::other("the append panicked or was cancelled"))?
    }

    async fn truncate_after(&mut self, last: Option<LogIdOf<C>>) -> io::Result<()> {
        self.reader.0.truncate(last.next_index());
        Ok(())
    }

    async fn purge(&mut self, last: LogIdOf<C>) -> io::Result<()> {
        self.reader.run(move |log| log.purge(last)).await
    }
}

impl<C: RaftTypeConfig> Debug for LogStore<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("LogStore")
            .field(&self.reader.0.name())
            .finish()
    }
}

impl<C: RaftTypeConfig> Debug for LogReader<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("LogReader").field(&self.0.name()).finish()
    }
}
