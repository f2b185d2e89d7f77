//! The engine's tuning constants, each with its reason. A constant named `_PART` is a divisor: 16 means
//! a sixteenth.

use std::ops::Range;
use std::time::Duration;

use crate::table::codec::MAX_SAMPLE_BYTES;

// Write buffers and logs.

/// Writers wait rather than start a write buffer while this many are unflushed. One is being flushed,
/// and the second absorbs a flush that is slow for a moment.
pub(super) const MAX_IMMUTABLE_BUFFERS: usize = 2;
/// The next log is made once this part of a write buffer is full, so that it is ready in time but a
/// store that writes little never makes one.
pub(super) const SPARE_LOG_PART: usize = 4;
/// Every open that writes anything leaves a log. At this many, the next open flushes them.
pub(super) const MAX_LOGS: usize = 16;
/// Sizes a first memtable's filter and index: a 16-byte key and a 72-byte value, with their overhead.
pub(super) const TYPICAL_ENTRY_BYTES: usize = 160;
/// A later memtable is sized for as many keys as the one before and this part more, so that its filter
/// usually needs just one layer,
pub(super) const EXTRA_KEYS_PART: u64 = 4;
/// and for at least this part of a first memtable's keys.
pub(super) const LEAST_KEYS_PART: u64 = 16;
/// Memory is reserved for a batch of this size. A smaller one that finds no memory is no worse off than
/// the rest of the program.
pub(super) const RESERVE_FROM_BYTES: usize = 1 << 20;
/// So many writes of a batch overlap their cache misses in the memtable with the logging, which saves
/// about a twelfth of a put.
pub(super) const PREFETCHED_WRITES: usize = 16;

// Flushes of a write buffer that is not full.

/// Freeing less than this is not worth a flush,
pub(super) const MIN_FLUSH_GAIN_BYTES: u64 = 256 << 10;
/// and nor is freeing less than this part of the store.
pub(super) const MIN_FLUSH_GAIN_PART: u64 = 16;
/// In a small store, this part of a write buffer takes the place of those bytes.
pub(super) const MIN_FLUSH_GAIN_BUFFER_PART: u64 = 4;
/// Tables that are nearly due for a compaction anyway must not make every write worth a flush. So a flush
/// must itself add this part of the garbage at which one is due.
pub(super) const MIN_HIDDEN_PART: u64 = 4;
/// On a full disk, a flush for every refused put would leave a trail of tiny tables. So the logs must hold
/// this part of the room for deletes.
pub(super) const FULL_DISK_FLUSH_PART: u64 = 4;
/// A flush looks at this many keys to decide where its tables end. That places an end to half a percent.
pub(super) const SPLIT_SAMPLES: usize = 256;

// When a compaction is due.

/// Runs are merged when level 0 has this many of like size, or this many of any size,
pub(super) const LIKE_LEVEL0_RUNS: usize = 4;
pub(super) const ANY_LEVEL0_RUNS: usize = 7;
/// or when there are this many in all, as an abandoned compaction can leave.
pub(super) const MANY_RUNS: usize = 16;
/// A run this many times as large as all those above it together is not of like size.
pub(super) const UNLIKE_RATIO: u64 = 32;
/// A run joins a merge if those above it are this many times its size. A byte is then rewritten once
/// for each tripling of the data.
pub(super) const SIZE_RATIO: f64 = 1.8;
/// Each two levels beyond this many halve that ratio, which keeps the tree shallow at any size.
pub(super) const SHALLOW_LEVELS: usize = 2;
/// Even without automatic compaction, a keyspace is compacted at this many runs, since a tree's
/// index grows with the square of their number.
pub(super) const MAX_UNMERGED_RUNS: usize = 256;

/// All runs are merged when this share of what that rewrites is garbage. Settled tables then take at
/// most 1.43 times what is live, and each byte freed costs at most 2.33 bytes written.
pub(super) const GARBAGE_SHARE: f64 = 0.3;
/// Less garbage than this share of a keyspace is not worth a sweep across it.
pub(super) const MIN_GARBAGE_SHARE: f64 = 1.0 / 64.0;
/// A compaction starts again, with the newer runs too, once those have made this share of the keyspace
/// garbage. Going on would mostly copy that garbage.
pub(super) const OVERTAKING_GARBAGE_SHARE: f64 = 0.4;
/// The first seek after an open steps over a streak of tombstones one by one. So a streak of this length
/// is worth a compaction, if that rewrites at most this many entries for each tombstone.
pub(super) const MIN_STREAK: u64 = 256;
pub(super) const REWRITES_PER_TOMBSTONE: u64 = 8;
/// Range tombstones are held in memory, and written again by each flush that adds one. They are too
/// many once they exceed both this part of a write buffer and this part of their keyspace.
pub(super) const RANGE_TOMBSTONE_BUFFER_PART: u64 = 16;
pub(super) const RANGE_TOMBSTONE_KEYSPACE_PART: u64 = 256;

/// What a read wastes on a needless filter probe, skipped entry or block, as the bytes that could be
/// merged in eight times as long. A reader's time is worth more than a background thread's.
pub(super) const WASTED_PROBE_BYTES: u64 = 32;
pub(super) const WASTED_ENTRY_BYTES: u64 = 64;
pub(super) const WASTED_BLOCK_BYTES: u64 = 1024;
/// Reads must have wasted this much before they start any merge, so that a few lookups start none.
pub(super) const MIN_WASTED_BYTES: u64 = 16 << 20;
/// Costing a merge takes a search for each table, so it is repeated only when the waste has grown by this part.
pub(super) const RECOSTING_PART: u64 = 8;

// The steps of a compaction.

/// A table below this part of a full one is merged with its neighbours rather than moved. Frequent
/// flushes of ascending keys would otherwise leave a trail of tiny files.
pub(super) const SMALL_TABLE_PART: u64 = 8;
/// Level 0 would back up during a compaction of more write buffers than this, so others may start above it.
pub(super) const LONG_COMPACTION_BUFFERS: u64 = 6;
/// A table may be moved if its filter has up to this many bits a key more than its compaction's budget.
pub(super) const SPARE_FILTER_BITS: f64 = 1.0;
/// A step reads at most this many times what it may write, so that it ends even if all it reads is garbage.
pub(super) const READ_STEPS: u64 = 4;
/// Each step writes a manifest, so it writes at least this many times as much in tables.
pub(super) const MANIFESTS_IN_STEP: u64 = 4;
/// Keyspaces below this part of a step share one commit, which would otherwise cost more than they do.
pub(super) const SMALL_KEYSPACE_PART: u64 = 4;

// Slowing writers down.

/// Writes to a keyspace slow down at the start of either range, and stall at its end: for the runs in
/// level 0, and for all runs. Both start above the numbers at which a compaction is due.
pub(super) const SLOW_LEVEL0_RUNS: Range<usize> = 8..12;
pub(super) const SLOW_RUNS: Range<usize> = 24..32;
/// The delay for each byte when the backlog is halfway to its limit. It is about what a byte costs to
/// flush and merge.
pub(super) const HALFWAY_NANOS_PER_BYTE: f64 = 10.0;
/// A shorter sleep would be mostly overshoot, and a longer one would be felt as a stall.
pub(super) const DELAYS: Range<Duration> = Duration::from_micros(500)..Duration::from_millis(20);

// The disk's free space.

/// A compaction needs room for one table of each run, so tables shrink until this many fit on the disk,
pub(super) const TABLES_IN_FREE_SPACE: u64 = 32;
/// but not below this size, at which the files themselves would be the cost.
pub(super) const MIN_TABLE_BYTES: u64 = 256 << 10;
/// What a table may take for an entry beyond what the log does. Padding adds up to an eighth more.
pub(super) const TABLE_ENTRY_OVERHEAD_BYTES: u64 = 20;
/// A file takes whole blocks of this size.
pub(super) const FILE_BLOCK_BYTES: u64 = 4096;
/// Room for deletes is kept on a full disk: this part of the store, up to one write buffer,
pub(super) const DELETE_ROOM_PART: u64 = 32;
/// and this much even in an empty store.
pub(super) const MIN_DELETE_ROOM_BYTES: u64 = 64 << 10;
/// Other programs use the disk too, so free space is measured again after this much has been logged.
pub(super) const MAX_ALLOWANCE_BYTES: u64 = 4 << 20;
/// A log allocates at most this part of the free space ahead of its records.
pub(super) const AHEAD_PART: u64 = 64;
/// XFS creates no file unless a few hundred KiB are free. So the reserve holds up to this much more than
/// a manifest needs, but no more than this part of the store.
pub(super) const MAX_EXTRA_RESERVE_BYTES: u64 = 1 << 20;
pub(super) const EXTRA_RESERVE_PART: u64 = 32;
/// On a full disk, this share of garbage is worth a compaction to let puts in. For any less, most of the
/// time would go to rewriting the store. Deletes that have used up their room take what they can get.
pub(super) const GARBAGE_SHARE_FOR_PUTS: f64 = 1.0 / 32.0;
pub(super) const GARBAGE_SHARE_FOR_DELETES: f64 = 1.0 / 256.0;

// Ingestion and transactions.

/// Writers wait for an ingestion's last flush. So it first flushes beside them, until the write buffer
/// is this small or it has tried this often.
pub(super) const LAST_FLUSH_BYTES: usize = 1 << 20;
pub(super) const MAX_EARLY_FLUSHES: usize = 4;
/// A part holds back this much to choose a codec from, so that even a full sample is spread out.
pub(super) const WINDOW_BYTES: u64 = 4 * MAX_SAMPLE_BYTES;
/// Holding an entry back costs a quarter as much as writing it raw. So after a window that has found no use
/// for a dictionary, the next is only this large, and at least this far on.
pub(super) const PROBE_BYTES: u64 = MAX_SAMPLE_BYTES / 2;
pub(super) const MIN_PROBE_GAP_BYTES: u64 = WINDOW_BYTES / 2;
/// A window with less than this in short values says too little to change the codec for.
pub(super) const MIN_WINDOW_VALUE_BYTES: u64 = 32 << 10;
/// A sample has about this many values even if they are long, so that no single one decides.
pub(super) const MIN_SAMPLED_VALUES: u64 = 24;
/// The gap before the next window is this part of what the codec has served for, which bounds the share
/// of the data that a codec can fit badly. It is at most a default table, for which a merge chooses once.
pub(super) const GAP_PART: u64 = 16;
pub(super) const MAX_GAP_BYTES: u64 = 64 << 20;
/// A part tries so many of the codecs that its ingestion has chosen last.
pub(super) const SHARED_CODECS: usize = 4;
/// A dictionary that small parts share is sized for this many of them. Each table holds its own copies,
/// so a larger one would cost more than it saves.
pub(super) const PARTS_IN_JOB: u64 = 4;
/// Past this much, a transaction counts as having read all of each keyspace that it reads.
pub(super) const MAX_READ_SET_BYTES: usize = 64 << 20;
/// What a set takes for each key or range beyond its bytes.
pub(super) const READ_OVERHEAD_BYTES: usize = 64;
/// A commit searches tables for conflicts before it takes the writer's lock. If a flush has come in
/// between this often, it searches the last one under the lock.
pub(super) const MAX_EARLY_CHECKS: usize = 3;
/// `transact` and `update` give up after this many tries. The first few go at once, since most succeed.
pub(super) const MAX_TRIES: u32 = 1000;
pub(super) const PROMPT_TRIES: u32 = 3;
/// The longest wait between tries doubles from a microsecond, this many times.
pub(super) const MAX_DOUBLINGS: u32 = 11;
/// From this try on, each one whose number is a power of two holds other writers back.
pub(super) const FIRST_FAVOURED_TRY: u32 = 8;
/// They wait for at most this many times as long as a try has taken so far, and this much more.
pub(super) const LEASE_TRIES: u32 = 4;
pub(super) const LEASE_MARGIN: Duration = Duration::from_millis(100);

// Background threads and followers.

/// Each change of state wakes the threads. They also look this often, in memory, for what reads, the
/// clock, a released snapshot or the end of the writes have made due.
pub(super) const WORKER_PERIOD: Duration = Duration::from_secs(1);
/// The wait before a failed job is tried again doubles through this range: soon enough for a passing
/// fault, and seldom enough not to flood the log with a lasting one.
pub(super) const RETRY_WAITS: Range<Duration> = Duration::from_millis(500)..Duration::from_secs(30);
/// A follower believes damage only when it sees it this often at one place under one manifest. The writer
/// may have been cutting a failed write off its log, or have overtaken the read of it.
pub(super) const FOLLOWER_ATTEMPTS: usize = 3;
