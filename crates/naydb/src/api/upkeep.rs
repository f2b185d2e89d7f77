//! The calls of a keyspace that look after its tree, or look into it.

use super::Keyspace;
use crate::base::error::Result;
use crate::base::range::KeyRange;
use crate::base::stats::Stats;
use crate::engine::store::Store;
use crate::engine::{compaction, flush, logs, workers};
use crate::read::explain::Explanation;
use crate::tools::inspect::{self, TableInfo, TableLayout};
use crate::tools::{len, size};

/// # Upkeep
impl Keyspace {
    /// Makes all earlier writes, to any keyspace, survive a power loss.
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?;
    /// # let db = naydb::Db::open(&dir)?;
    /// db.put("order:1", "paid")?;
    /// db.sync()?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn sync(&self) -> Result<()> {
        self.view()?;
        logs::sync(self.store()?)
    }

    /// Reads this keyspace's tables into the system's page cache, so that no later read waits for the
    /// device. Linux takes in huge pages what was not cached yet, which makes lookups faster still.
    ///
    /// It is for a keyspace that fits in memory, just after opening. Nothing is locked in, and the
    /// store's own cache is not filled, so blocks with LZ4 or zstd are still decompressed on first use.
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?;
    /// let db = naydb::Db::open(&dir)?;
    /// db.preload()?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn preload(&self) -> Result<()> {
        let tree = self.view()?.meta.tree.clone();
        tree.tables()
            .try_for_each(|table| table.file.reader()?.preload())
    }

    /// Writes the memtables of all keyspaces into tables, durably. The next open then has no log
    /// to replay.
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?;
    /// # let db = naydb::Db::open(&dir)?;
    /// db.put("k", "v")?;
    /// db.flush()?;
    /// assert_eq!(db.tables().len(), 1);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn flush(&self) -> Result<()> {
        self.view()?;
        flush::flush_as_sync(self.store()?)
    }

    /// Returns once no flush or compaction is due in any keyspace. The background threads get there
    /// by themselves; this is for a caller that needs to know when.
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?;
    /// # let db = naydb::Db::open(&dir)?;
    /// for value in ["a", "b", "c", "d"] {
    ///     db.put("k", value)?;
    ///     db.flush()?;
    /// }
    /// db.wait_for_compaction()?;
    /// assert!(db.stats().total().runs < 4);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn wait_for_compaction(&self) -> Result<()> {
        self.view()?;
        workers::settle(self.store()?)
    }

    /// Flushes, then merges this keyspace into one run. That frees the space of all overwritten
    /// and deleted entries that no snapshot needs. It trains its dictionaries afresh, so no piece
    /// of those values stays in one. It frees its input as it goes, so it needs room for only a table
    /// or so of each run, and writers go on meanwhile.
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?;
    /// # let db = naydb::Db::open(&dir)?;
    /// let users = db.keyspace("users")?;
    /// users.put("k", "old")?;
    /// users.flush()?;
    /// users.put("k", "new")?;
    /// users.compact()?;
    /// assert_eq!(users.stats().total().entries, 1);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn compact(&self) -> Result<()> {
        self.view()?;
        compaction::compact_fully(self.store()?, &[self.identity().id])
    }
}

/// # Inspection
///
/// The calls that cannot fail describe a dropped keyspace as empty. In a forked child, some do too.
impl Keyspace {
    /// An estimate of how many keys have a value, within a quarter of the true number. It is exact for a
    /// small or a compacted keyspace.
    ///
    /// It looks up a sample of the entries: a few hundred if most are live, and more the more are
    /// overwritten, deleted or expired. If nearly all are dead, it takes as long as a scan.
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?;
    /// # let db = naydb::Db::open(&dir)?;
    /// db.put("a", "1")?;
    /// db.put("a", "2")?;
    /// db.delete("b")?;
    /// assert_eq!(db.approximate_len(), 1);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[must_use]
    pub fn approximate_len(&self) -> u64 {
        let estimate = |store: &Store| {
            store
                .timeline
                .read(self.identity(), None, |it| Ok(len::estimate(it)))
        };
        self.store().and_then(estimate).unwrap_or(0)
    }

    /// An estimate of the space that the keys in `range` take, in tables and memtables. In tables that
    /// is their compressed size. It reads no data, is right to a block or two in each run, and counts what
    /// is overwritten or deleted until compaction has removed that.
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?;
    /// # let db = naydb::Db::open(&dir)?;
    /// db.put("photo:1", [0; 100_000])?;
    /// assert!(db.approximate_bytes("photo:".."photo;")? >= 100_000);
    /// assert_eq!(db.approximate_bytes("video:"..)?, 0);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn approximate_bytes(&self, range: impl Into<KeyRange>) -> Result<u64> {
        size::estimate(&*self.view()?, &range.into())
    }

    /// The size of this keyspace's tables. The logs, which all keyspaces share, count only in
    /// [`Db::total_disk_bytes`](crate::Db::total_disk_bytes).
    #[must_use]
    pub fn disk_bytes(&self) -> u64 {
        self.describe(|view| view.tree().bytes() + view.tree().ranges.bytes())
    }

    /// The shape of the tree, and what its reads have cost. [`Stats`] has an example.
    #[must_use]
    pub fn stats(&self) -> Stats {
        let stats = |store| self.describe(|view| inspect::stats(store, view));
        self.store().map_or_else(|_| Stats::default(), stats)
    }

    /// Looks `key` up exactly as [`get`](Self::get) does, and reports each step.
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?;
    /// # let db = naydb::Db::open(&dir)?;
    /// db.put("a", "1")?;
    /// db.put("z", "2")?;
    /// db.flush()?;
    ///
    /// let lookup = db.explain("m")?;
    /// assert_eq!(lookup.steps[0].outcome, naydb::Outcome::Filtered);
    /// assert!(lookup.steps[0].blocks.is_empty());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn explain(&self, key: impl AsRef<[u8]>) -> Result<Explanation> {
        let timeline = &self.store()?.timeline;
        timeline.read_key(self.identity(), None, |reader| reader.explain(key.as_ref()))
    }

    /// The keyspace's tables: newest run first, and in key order within a run.
    #[must_use]
    pub fn tables(&self) -> Vec<TableInfo> {
        self.describe(|view| {
            inspect::tables(self.engine.path(), view)
                .map(|(_, info)| info)
                .collect()
        })
    }

    /// The layout of the table with this [`number`](TableInfo::number), and the fill of its filter.
    pub fn inspect_table(&self, number: u64) -> Result<TableLayout> {
        inspect::layout(self.engine.path(), &*self.view()?, number)
    }
}
