//! What a repair saved, and what it could not.

use std::path::PathBuf;

/// The outcome of [`repair`](crate::repair()).
#[derive(Debug, Clone, Default)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct RepairReport {
    /// The keyspaces of the new store.
    pub keyspaces: usize,
    /// The entries read from tables and logs, old versions and tombstones included.
    pub entries: u64,
    /// The torn end of a log, which had never been synced. Opening the original drops it too.
    pub dropped_log_bytes: u64,
    /// Each damaged place in the original, and what it cost.
    pub damage: Vec<Damage>,
}

impl RepairReport {
    /// Whether the new store is known to hold exactly what the original held before the damage.
    #[must_use]
    pub fn is_complete(&self) -> bool {
        self.damage
            .iter()
            .all(|damage| damage.loss == Loss::Nothing)
    }
}

/// One damaged place.
#[derive(Debug, Clone, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Damage {
    /// The file.
    pub path: PathBuf,
    /// Where the damaged block, record or section starts.
    pub offset: u64,
    /// Which check failed, or what the operating system said.
    pub problem: String,
    /// The keys that it may have touched.
    pub loss: Loss,
}

/// The keys that a repaired store may have wrong. Such a key may be missing, have an older value,
/// or be back after it was deleted.
#[derive(Debug, Clone, PartialEq, Eq)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize),
    serde(tag = "kind", rename_all = "snake_case")
)]
#[non_exhaustive]
pub enum Loss {
    /// None: the damaged part, such as a filter, was rebuilt.
    Nothing,
    /// Part of a table is gone.
    #[non_exhaustive]
    Keys {
        /// The keyspace that the table belongs to.
        keyspace: String,
        /// No smaller key is touched.
        first: Vec<u8>,
        /// No larger key is touched.
        last: Vec<u8>,
    },
    /// Part of a log is gone, or the manifest is, and nothing says which keys that touched.
    AnyKey,
}
