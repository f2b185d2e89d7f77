//! A small embeddable LSM key-value store with very fast point lookups.
//!
//! Every table carries a One-Hash Bloom Filter, so a lookup of an absent key reads no data.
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
//! and writes. [`Batch`] writes atomically, and [`Snapshot`] reads one point in time.
//!
//! # Features
//!
//! - `serde`: `Serialize` for statistics, explanations and reports.
//! - `unstable`: hooks for tests, fuzzers and benchmarks, outside the compatibility promise.

// Each group imports only from itself and the groups above it.
mod encoding;
mod error;
mod key;
mod limits;
mod options;
mod prefetch;
mod range;
mod stats;
mod value;

mod cache;
mod counters;
mod cursor;
mod fs;

mod block;
mod fences;
mod filter;
mod memtable;
mod wal;

mod run;
mod table;

mod manifest;
mod snapshots;
mod store;
mod version;
mod view;

mod checkpoint;
mod compaction;
mod flush;
mod inspect;
mod keyspaces;
mod read;
mod recovery;
mod repair;
mod verify;
mod write;

mod background;

mod api;
#[cfg(feature = "unstable")]
pub mod unstable;

pub use api::{Batch, Conflict, Db, Iter, Keyspace, Snapshot};
pub use error::{Error, Result};
pub use inspect::{PartitionFill, TableInfo, TableLayout};
pub use limits::{MAX_BATCH_BYTES, MAX_KEY_BYTES, MAX_NAME_BYTES, MAX_VALUE_BYTES};
pub use options::{
    Compression, Durability, FilterBits, FilterKind, KeyspaceOptions, Options, ReadMode,
};
pub use range::KeyRange;
pub use read::explain::{BlockRead, Explanation, FilterProbe, Place, ProbedBit, Step};
pub use recovery::RecoveryReport;
pub use repair::{Damage, Loss, RepairReport, repair};
pub use stats::{LevelStats, MemtableStats, Outcome, Stats};
pub use value::{Key, Value};
pub use verify::VerifyReport;
pub use view::DEFAULT_KEYSPACE;
