//! Settings that a keyspace remembers across opens.

use std::fmt;

use super::check_range;
use crate::base::error::{Decoded, Malformed, Result};
use crate::base::limits::{MAX_KEY_BYTES, MAX_LEVEL_FIGURES};

/// The filter that a table embeds.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize),
    serde(rename_all = "snake_case")
)]
#[non_exhaustive]
pub enum FilterKind {
    /// No filter: every lookup within a table's key range reads a block.
    None = 0,
    /// A standard Bloom filter with double hashing, as a baseline: a cache miss for each bit.
    Bloom = 1,
    /// A blocked One-Hash Bloom Filter: one cache line for all bits.
    #[default]
    Ohbf = 2,
}

impl FilterKind {
    const ALL: [Self; 3] = [Self::None, Self::Bloom, Self::Ohbf];

    /// What a table calls its filter.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Bloom => "bloom",
            Self::Ohbf => "ohbf",
        }
    }

    pub(crate) fn named(name: &[u8]) -> Option<Self> {
        Self::ALL
            .into_iter()
            .find(|kind| kind.name().as_bytes() == name)
    }

    pub(crate) fn decode(code: u8) -> Decoded<Self> {
        Self::ALL
            .into_iter()
            .find(|kind| *kind as u8 == code)
            .ok_or(Malformed("unknown filter kind"))
    }
}

impl fmt::Display for FilterKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// How data blocks are compressed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize),
    serde(rename_all = "snake_case")
)]
#[non_exhaustive]
pub enum Compression {
    /// Blocks are stored as they are, and read in place.
    #[default]
    None = 0,
    /// LZ4. A block that does not shrink is stored as it is.
    Lz4 = 1,
}

impl Compression {
    pub(crate) fn decode(code: u8) -> Decoded<Self> {
        let known = [Self::None, Self::Lz4];
        known
            .into_iter()
            .find(|kind| *kind as u8 == code)
            .ok_or(Malformed("unknown compression"))
    }
}

impl fmt::Display for Compression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::None => "none",
            Self::Lz4 => "lz4",
        })
    }
}

/// How many bits a key the filters get. Each figure is from 1 to 64.
#[derive(Debug, Clone, PartialEq)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize),
    serde(rename_all = "snake_case")
)]
#[non_exhaustive]
pub enum FilterBits {
    /// About this many on average, with more for small runs than for large ones, which wastes
    /// the fewest reads for the memory (the Monkey rule). The default is an average of 12.
    Average(f64),
    /// This many in every table.
    Uniform(f64),
    /// One figure for each level, from level 0. The last one serves all deeper levels.
    PerLevel(Vec<f64>),
}

impl Default for FilterBits {
    fn default() -> Self {
        Self::Average(12.0)
    }
}

impl FilterBits {
    pub(crate) const MIN: f64 = 1.0;
    pub(crate) const MAX: f64 = 64.0;

    pub(crate) fn figures(&self) -> &[f64] {
        match self {
            Self::Average(bits) | Self::Uniform(bits) => std::slice::from_ref(bits),
            Self::PerLevel(bits) => bits,
        }
    }
}

/// Settings of one keyspace. They are remembered across opens. A change applies to the tables
/// written after it; each table records how it was made, so older ones keep working.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// # let db = naydb::Db::open(&dir)?;
/// use naydb::{Compression, KeyspaceOptions};
///
/// let options = KeyspaceOptions::new().prefix_len(8).compression(Compression::Lz4);
/// let events = db.keyspace_with("events", options)?;
/// assert_eq!(events.options().prefix_len, 8);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Clone, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
#[must_use]
pub struct KeyspaceOptions {
    /// The filter in each table.
    pub filter: FilterKind,
    /// The size of those filters.
    pub filter_bits: FilterBits,
    /// Whether the last level has filters too.
    pub filter_last_level: bool,
    /// The length of the key prefixes that enter the filters, or 0 for none.
    pub prefix_len: usize,
    /// How data blocks are compressed.
    pub compression: Compression,
}

impl Default for KeyspaceOptions {
    fn default() -> Self {
        Self {
            filter: FilterKind::default(),
            filter_bits: FilterBits::default(),
            filter_last_level: true,
            prefix_len: 0,
            compression: Compression::default(),
        }
    }
}

impl KeyspaceOptions {
    /// The defaults: an OHBF at an average of 12 bits a key, no prefixes, no compression.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the filter in each table.
    pub fn filter(mut self, kind: FilterKind) -> Self {
        self.filter = kind;
        self
    }

    /// Sets the size of the filters.
    pub fn filter_bits(mut self, bits: FilterBits) -> Self {
        self.filter_bits = bits;
        self
    }

    /// With `false`, the last level has no filters. That saves most of the filter memory, and
    /// costs nothing if the keys looked up nearly always exist.
    pub fn filter_last_level(mut self, filtered: bool) -> Self {
        self.filter_last_level = filtered;
        self
    }

    /// Adds the first `len` bytes of each key to the filters, so that a scan of a
    /// [`prefix`](crate::Keyspace::prefix) at least that long skips the tables that lack it.
    pub fn prefix_len(mut self, len: usize) -> Self {
        self.prefix_len = len;
        self
    }

    /// Sets how data blocks are compressed.
    pub fn compression(mut self, compression: Compression) -> Self {
        self.compression = compression;
        self
    }

    pub(crate) fn validate(&self) -> Result<()> {
        let figures = self.filter_bits.figures();
        check_range(
            "the number of levels in filter_bits",
            figures.len(),
            1..=MAX_LEVEL_FIGURES,
        )?;
        for &bits in figures {
            check_range("filter bits a key", bits, FilterBits::MIN..=FilterBits::MAX)?;
        }
        check_range("prefix_len", self.prefix_len, 0..=MAX_KEY_BYTES)
    }
}
