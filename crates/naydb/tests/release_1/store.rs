//! The `naydb` crate.

use std::borrow::Borrow;
use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::iter::FusedIterator;
use std::ops::{Bound, Deref, Range, RangeFull};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{error, io};

use naydb::*;

use crate::Auto;

const _: () = {
    assert!(MAX_KEY_BYTES >= 64 << 10 && MAX_VALUE_BYTES >= 256 << 20);
    assert!(MAX_BATCH_BYTES >= 1 << 30 && MAX_NAME_BYTES >= 255);
    assert!(matches!(DEFAULT_KEYSPACE.as_bytes(), b"default"));
    let _: [usize; 4] = [
        MAX_KEY_BYTES,
        MAX_VALUE_BYTES,
        MAX_BATCH_BYTES,
        MAX_NAME_BYTES,
    ];
};

fn functions<K, V, Keys, R, P, Q>()
where
    K: AsRef<[u8]>,
    V: AsRef<[u8]>,
    Keys: IntoIterator<Item = K>,
    R: Into<KeyRange>,
    P: AsRef<Path>,
    Q: AsRef<Path>,
{
    let _: fn(P, Q) -> Result<RepairReport> = repair;
    functions! {
        Batch {
            put(&mut Batch, &Keyspace, K, V);
            delete(&mut Batch, &Keyspace, K);
            len(&Batch) -> usize;
            is_empty(&Batch) -> bool;
            commit(Batch) -> Result<()>;
            commit_with(Batch, Durability) -> Result<()>;
        }
        Db {
            open(P) -> Result<Db>;
            path(&Db) -> &Path;
            keyspace(&Db, &str) -> Result<Keyspace>;
            keyspace_with(&Db, &str, KeyspaceOptions) -> Result<Keyspace>;
            existing_keyspace(&Db, &str) -> Result<Keyspace>;
            keyspace_names(&Db) -> Vec<String>;
            drop_keyspace(&Db, &str) -> Result<()>;
            batch(&Db) -> Batch;
            snapshot(&Db) -> Snapshot;
            compact(&Db) -> Result<()>;
            checkpoint(&Db, P) -> Result<()>;
            verify(&Db) -> Result<VerifyReport>;
            total_disk_bytes(&Db) -> u64;
            recovery(&Db) -> RecoveryReport;
        }
        Keyspace {
            name(&Keyspace) -> &str;
            options(&Keyspace) -> KeyspaceOptions;
            get(&Keyspace, K) -> Result<Option<Value>>;
            contains_key(&Keyspace, K) -> Result<bool>;
            multi_get(&Keyspace, Keys) -> Result<Vec<Option<Value>>>;
            iter(&Keyspace) -> Iter;
            range(&Keyspace, R) -> Iter;
            prefix(&Keyspace, K) -> Iter;
            first_key_value(&Keyspace) -> Result<Option<(Key, Value)>>;
            last_key_value(&Keyspace) -> Result<Option<(Key, Value)>>;
            put(&Keyspace, K, V) -> Result<()>;
            delete(&Keyspace, K) -> Result<()>;
            compare_and_swap(&Keyspace, K, Option<&[u8]>, Option<&[u8]>) -> Result<Result<(), Conflict>>;
            clear(&Keyspace) -> Result<()>;
            sync(&Keyspace) -> Result<()>;
            flush(&Keyspace) -> Result<()>;
            wait_for_compaction(&Keyspace) -> Result<()>;
            compact(&Keyspace) -> Result<()>;
            approximate_len(&Keyspace) -> u64;
            disk_bytes(&Keyspace) -> u64;
            stats(&Keyspace) -> Stats;
            explain(&Keyspace, K) -> Result<Explanation>;
            tables(&Keyspace) -> Vec<TableInfo>;
            inspect_table(&Keyspace, u64) -> Result<TableLayout>;
        }
        Snapshot {
            get(&Snapshot, &Keyspace, K) -> Result<Option<Value>>;
            contains_key(&Snapshot, &Keyspace, K) -> Result<bool>;
            multi_get(&Snapshot, &Keyspace, Keys) -> Result<Vec<Option<Value>>>;
            iter(&Snapshot, &Keyspace) -> Iter;
            range(&Snapshot, &Keyspace, R) -> Iter;
            prefix(&Snapshot, &Keyspace, K) -> Iter;
            first_key_value(&Snapshot, &Keyspace) -> Result<Option<(Key, Value)>>;
            last_key_value(&Snapshot, &Keyspace) -> Result<Option<(Key, Value)>>;
        }
        KeyspaceOptions {
            new() -> KeyspaceOptions;
            filter(KeyspaceOptions, FilterKind) -> KeyspaceOptions;
            filter_bits(KeyspaceOptions, FilterBits) -> KeyspaceOptions;
            filter_last_level(KeyspaceOptions, bool) -> KeyspaceOptions;
            prefix_len(KeyspaceOptions, usize) -> KeyspaceOptions;
            compression(KeyspaceOptions, Compression) -> KeyspaceOptions;
        }
        Options {
            new() -> Options;
            memtable_bytes(Options, usize) -> Options;
            table_bytes(Options, usize) -> Options;
            cache_bytes(Options, usize) -> Options;
            max_open_files(Options, usize) -> Options;
            read_mode(Options, ReadMode) -> Options;
            durability(Options, Durability) -> Options;
            auto_compaction(Options, bool) -> Options;
            read_only(Options, bool) -> Options;
            create_if_missing(Options, bool) -> Options;
            default_keyspace(Options, KeyspaceOptions) -> Options;
            filter(Options, FilterKind) -> Options;
            filter_bits(Options, FilterBits) -> Options;
            compression(Options, Compression) -> Options;
            open(&Options, P) -> Result<Db>;
        }
        RepairReport {
            is_complete(&RepairReport) -> bool;
        }
        LevelStats {
            measured_rate(&LevelStats) -> Option<f64>;
            bits_per_key(&LevelStats) -> Option<f64>;
        }
        Stats {
            total(&Stats) -> LevelStats;
            since(&Stats, &Stats) -> Stats;
        }
    }
}

fn fields_and_variants() {
    let _: fn(Key) -> Value = |key| key;
    let _: fn(Result<u8>) -> std::result::Result<u8, Error> = |result| result;
    fields! {
        Conflict { current: Option<Value> }
        PartitionFill { size: u32, fill: f64 }
        TableInfo {
            number: u64, path: PathBuf, level: usize, run: usize, bytes: u64, entries: u64,
            tombstones: u64, smallest_key: Vec<u8>, largest_key: Vec<u8>, filter: FilterKind,
            filter_bytes: u64, predicted_rate: Option<f64>, prefix_len: usize
        }
        TableLayout {
            info: TableInfo, format_version: u32, compression: Compression, blocks: usize,
            data: Range<u64>, filter: Range<u64>, fences: Range<u64>, footer: Range<u64>,
            partitions: Vec<PartitionFill>
        }
        KeyspaceOptions {
            filter: FilterKind, filter_bits: FilterBits, filter_last_level: bool, prefix_len: usize,
            compression: Compression
        }
        BlockRead { index: usize, offset: u64, bytes: u64 }
        Explanation { hash: u64, steps: Vec<Step>, value: Option<Value> }
        FilterProbe {
            kind: FilterKind, maybe: bool, block: Option<u64>, blocks: Option<u64>,
            bits: Vec<ProbedBit>
        }
        ProbedBit { partition_size: u32, bit: u32, set: bool }
        Step {
            place: Place, table: Option<u64>, filter: Option<FilterProbe>, blocks: Vec<BlockRead>,
            outcome: Outcome
        }
        RecoveryReport { replayed_batches: u64, dropped_log_bytes: u64 }
        Damage { path: PathBuf, offset: u64, problem: String, loss: Loss }
        RepairReport { keyspaces: usize, entries: u64, dropped_log_bytes: u64, damage: Vec<Damage> }
        LevelStats {
            runs: u64, tables: u64, entries: u64, bytes: u64, filter_bytes: u64,
            predicted_rate: Option<f64>, range_skips: u64, filter_probes: u64,
            filter_negatives: u64, true_positives: u64, false_positives: u64, hits: u64,
            blocks_read: u64, bytes_read: u64
        }
        MemtableStats {
            memtables: u64, entries: u64, bytes: u64, filter_bytes: u64, filter_layers: u64,
            filter_probes: u64, filter_negatives: u64, hits: u64, false_positives: u64
        }
        Stats {
            lookups: u64, memtable: MemtableStats, levels: Vec<LevelStats>, scan_blocks_read: u64,
            scan_tables_skipped: u64
        }
        VerifyReport { keyspaces: u64, tables: u64, logs: u64, entries: u64, bytes: u64 }
    }
    variants! {
        Error::Io { action: &'static str, path: PathBuf, cause: Arc<io::Error> }
        Error::Damaged { path: PathBuf, offset: u64, problem: &'static str }
        Error::InUse { path: PathBuf }
        Error::NoStore { path: PathBuf }
        Error::NotAStore { path: PathBuf }
        Error::NewerFormat { path: PathBuf, version: u32 }
        Error::Occupied { path: PathBuf }
        Error::NoKeyspace { name: String }
        Error::TooLarge { what: &'static str, bytes: usize, limit: usize }
        Error::InvalidArgument { problem: String }
        Error::Filter { problem: String }
        Error::Panicked { message: String }
        Error::Halted { cause: Box<Error> }
        Place::Memtable { index: usize }
        Place::Run { level: usize, run: usize }
        Loss::Keys { keyspace: String, first: Vec<u8>, last: Vec<u8> }
    }
    let _ = [Error::ReadOnly];
    let _ = [Compression::None, Compression::Lz4];
    let _ = [Durability::Buffered, Durability::Synced];
    let _ = [FilterKind::None, FilterKind::Bloom, FilterKind::Ohbf];
    let _ = [ReadMode::Mmap, ReadMode::Pread];
    let _ = [Loss::Nothing, Loss::AnyKey];
    let _ = [
        Outcome::OutOfRange,
        Outcome::Filtered,
        Outcome::Hit,
        Outcome::Tombstone,
        Outcome::FalsePositive,
        Outcome::Missing,
    ];
    let _ = [
        FilterBits::Average(1f64),
        FilterBits::Uniform(1f64),
        FilterBits::PerLevel(vec![1f64]),
    ];
}

fn traits() {
    implements! {
        Batch: [Send + Sync + Unpin + Debug]
        Conflict: [Auto + Clone + Debug + Display + Eq + PartialEq + error::Error]
        Db: [Send + Sync + Unpin + Clone + Debug + Deref<Target = Keyspace>]
        Iter: [Send + Sync + Unpin + Debug]
        Iter: [Iterator<Item = Result<(Key, Value)>> + DoubleEndedIterator + FusedIterator]
        Keyspace, Snapshot: [Send + Sync + Unpin + Clone + Debug]
        Error: [Send + Sync + Unpin + Clone + Debug + Display + error::Error]
        PartitionFill: [Auto + Clone + Copy + Debug + PartialEq]
        TableInfo, TableLayout: [Auto + Clone + Debug + PartialEq]
        Compression, FilterKind:
            [Auto + Clone + Copy + Debug + Default + Display + Eq + Hash + PartialEq]
        Durability, ReadMode: [Auto + Clone + Copy + Debug + Default + Eq + Hash + PartialEq]
        FilterBits, KeyspaceOptions, Options, LevelStats, MemtableStats, Stats:
            [Auto + Clone + Debug + Default + PartialEq]
        KeyRange: [Auto + Clone + Debug + Default + Eq + Hash + PartialEq + From<RangeFull>]
        BlockRead, ProbedBit: [Auto + Clone + Copy + Debug + Eq + PartialEq]
        Explanation, FilterProbe, Step, Damage, Loss: [Auto + Clone + Debug + Eq + PartialEq]
        Place, Outcome: [Auto + Clone + Copy + Debug + Eq + Hash + PartialEq]
        RecoveryReport, VerifyReport: [Auto + Clone + Copy + Debug + Default + Eq + PartialEq]
        RepairReport: [Auto + Clone + Debug + Default]
        Value: [Auto + Clone + Debug + Default + Eq + Hash + Ord + PartialEq + PartialOrd]
        Value: [AsRef<[u8]> + Borrow<[u8]> + Deref<Target = [u8]> + From<String> + From<Vec<u8>>]
        &Db, &Keyspace: [IntoIterator<Item = Result<(Key, Value)>, IntoIter = Iter>]
        io::Error: [From<Error>]
        Vec<u8>: [From<Value>]
    }
}

fn generic_traits<K: AsRef<[u8]>, T: AsRef<[u8]> + ?Sized, const N: usize>(key: fn() -> K) {
    let _ = [
        KeyRange::from(key()..key()),
        KeyRange::from(key()..=key()),
        KeyRange::from(key()..),
        KeyRange::from(..key()),
        KeyRange::from(..=key()),
        KeyRange::from((Bound::Excluded(key()), Bound::Included(key()))),
    ];
    let _: fn(&[u8], &str, &[u8; N]) -> [Value; 3] = |a, b, c| [a.into(), b.into(), c.into()];
    let _: fn(&Value, &T) -> bool = PartialEq::eq;
}

#[cfg(feature = "serde")]
fn serde_traits() {
    implements! {
        PartitionFill, TableInfo, TableLayout, Compression, FilterBits, FilterKind, KeyspaceOptions,
        BlockRead, Explanation, FilterProbe, Place, ProbedBit, Step, RecoveryReport, Damage, Loss,
        RepairReport, LevelStats, MemtableStats, Outcome, Stats, Value, VerifyReport:
        [serde::Serialize]
    }
}
