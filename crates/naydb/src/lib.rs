//! A small embeddable LSM key-value store with very fast point lookups.
//!
//! Every table carries a One-Hash Bloom Filter, so a lookup of an absent key seldom reads any data.
//!
//! ```
//! # let dir = tempfile::tempdir()?;
//! let db = naydb::Db::open(&dir)?;
//! db.put("apple", "red")?;
//! db.put("banana", "yellow")?;
//! assert_eq!(db.get("apple")?.unwrap(), "red");
//! assert_eq!(db.get("cherry")?, None);
//!
//! for row in db.range("a".."c").rev() {
//!     let (key, value) = row?;
//!     println!("{key:?} is {value:?}");
//! }
//! db.sync()?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Start at [`Db`], which has the calls on a whole store, and [`Keyspace`], which has the reads
//! and writes. [`Batch`] writes atomically, [`Snapshot`] reads one point in time, and a
//! [`Transaction`] does both.
//!
//! # Logging
//!
//! The store reports through the `log` facade, under targets that start with `naydb`: opens, flushes
//! and compactions at `info`; write stalls, failed jobs and a dropped log tail at `warn`; and a halt
//! at `error`.
//!
//! # Features
//!
//! - `serde`: `Serialize` for statistics, explanations and reports.
//! - `zstd`: [`Compression::Zstd`]. It needs a C compiler.
//! - `unstable`: hooks for tests, fuzzers and benchmarks, outside the compatibility promise.

// The layers. Each imports only from those listed before it, and a test holds them to that.
mod sync;

mod base;

mod structures;

mod fs;

mod wal;

mod memtable;

mod table;

mod tree;

mod read;

mod engine;

mod tools;

mod api;

#[cfg(feature = "unstable")]
pub mod unstable;

pub use api::{
    AsEntry, Batch, Conflict, Cursor, Db, Entries, Entry, Ingestion, Iter, Keys, Keyspace,
    Replacement, Snapshot, Transaction,
};
pub use base::error::{Error, Result};
pub use base::limits::{MAX_BATCH_BYTES, MAX_KEY_BYTES, MAX_NAME_BYTES, MAX_VALUE_BYTES};
pub use base::options::{
    Compression, Durability, FilterBits, FilterKind, FilterName, FilterPolicy, KeyspaceOptions,
    Options, ReadMode,
};
pub use base::range::KeyRange;
pub use base::stats::{LevelStats, MemtableStats, Outcome, Stats, UpkeepStats};
pub use base::value::{Key, Value};
pub use engine::open::recovery::RecoveryReport;
pub use read::explain::{BlockRead, Explanation, FilterProbe, Place, ProbedBit, Step};
pub use tools::copy::CopyProgress;
pub use tools::inspect::{PartitionFill, TableInfo, TableLayout};
pub use tools::repair::{Damage, Loss, RepairReport, repair};
pub use tools::verify::VerifyReport;
pub use tree::keyspace::DEFAULT_KEYSPACE;
