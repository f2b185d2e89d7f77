//! Settings that a keyspace remembers across opens.

use std::fmt;

use super::check_range;
use super::filter::FilterKind;
use crate::base::error::{Decoded, Error, Malformed, Result};
use crate::base::limits::{MAX_BLOCK_BYTES, MAX_KEY_BYTES, MAX_LEVEL_FIGURES};

/// How tables are compressed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize),
    serde(rename_all = "snake_case")
)]
#[non_exhaustive]
pub enum Compression {
    /// Values are stored as they are.
    None = 0,
    /// Each block is compressed with LZ4, unless it does not shrink. A lookup that misses the cache
    /// decompresses a whole block.
    Lz4 = 1,
    /// The same with Zstandard, which is smaller and slower. A build without the `zstd` feature refuses this
    /// setting, and any store that uses it, with [`Error::MissingFeature`].
    Zstd = 2,
    /// Each value is compressed alone, against a dictionary that the keyspace trains by itself. A lookup
    /// decodes only its own value, so it is about as fast as with no compression. Values that the
    /// dictionary does not help are stored with LZ4 or as they are.
    #[default]
    Tokens = 3,
}

impl Compression {
    const ALL: [Self; 4] = [Self::None, Self::Lz4, Self::Zstd, Self::Tokens];
    const UNKNOWN: Malformed = Malformed("unknown compression");

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Lz4 => "lz4",
            Self::Zstd => "zstd",
            Self::Tokens => "tokens",
        }
    }

    /// If not, the blocks of a mapped table are read in place.
    #[inline]
    pub(crate) fn is_of_blocks(self) -> bool {
        matches!(self, Self::Lz4 | Self::Zstd)
    }

    pub(crate) fn named(name: &[u8]) -> Decoded<Self> {
        let mut all = Self::ALL.into_iter();
        all.find(|kind| kind.name().as_bytes() == name)
            .ok_or(Self::UNKNOWN)
    }

    #[inline]
    pub(crate) fn decode(code: u8) -> Decoded<Self> {
        let known = Self::ALL.get(usize::from(code));
        known.copied().ok_or(Self::UNKNOWN)
    }

    /// Fails if this build cannot read it.
    pub(crate) fn check_built(self) -> Decoded<()> {
        if self == Self::Zstd && !cfg!(feature = "zstd") {
            return Err(Malformed::NEEDS_ZSTD);
        }
        Ok(())
    }
}

impl fmt::Display for Compression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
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
    ///
    /// A table's bits are fixed when it is written, so the real average moves around the figure,
    /// and rises by a bit or two while level 0 is backed up.
    Average(f64),
    /// This many in every table.
    Uniform(f64),
    /// One figure for each level, from level 0, and at most 12. The last one serves all deeper levels.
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
    /// The byte that ends each key prefix that enters the filters, if any does.
    pub prefix_delimiter: Option<u8>,
    /// How tables are compressed.
    pub compression: Compression,
    /// The level of [`Compression::Zstd`].
    pub compression_level: i32,
    /// The size of a data block before compression.
    pub block_bytes: usize,
}

impl Default for KeyspaceOptions {
    fn default() -> Self {
        Self {
            filter: FilterKind::default(),
            filter_bits: FilterBits::default(),
            filter_last_level: true,
            prefix_len: 0,
            prefix_delimiter: None,
            compression: Compression::default(),
            compression_level: 3,
            block_bytes: 4096,
        }
    }
}

impl KeyspaceOptions {
    /// The defaults: an OHBF at an average of 12 bits a key, no prefixes, and [`Compression::Tokens`].
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the filter in each table.
    pub fn filter(mut self, kind: FilterKind) -> Self {
        self.filter = kind;
        self
    }

    /// Sets the filter in each table to the [`FilterPolicy`](crate::FilterPolicy) of this name,
    /// which the store must have been opened with: see
    /// [`Options::register_filter`](crate::Options::register_filter). If `name` is not a valid
    /// [`FilterName`](crate::FilterName), the store refuses these settings with
    /// [`Error::InvalidArgument`].
    pub fn custom_filter(self, name: &str) -> Self {
        self.filter(FilterKind::custom(name))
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

    /// Adds the first `len` bytes of each key to the filters. A scan whose keys must all share that
    /// many bytes, such as one of a [`prefix`](crate::Keyspace::prefix), then skips the tables that lack
    /// them. Each distinct prefix in a table takes as many bits as a key. 0, the default, adds none.
    pub fn prefix_len(mut self, len: usize) -> Self {
        self.prefix_len = len;
        self
    }

    /// Adds to the filters each prefix of a key that ends with `delimiter` and has at most 256 bytes.
    /// This is [`prefix_len`](Self::prefix_len) for prefixes whose length varies. Both can be set.
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?;
    /// # let db = naydb::Db::open(&dir)?;
    /// let posts = db.keyspace_with("posts", naydb::KeyspaceOptions::new().prefix_delimiter(b'/'))?;
    /// posts.put("ada/1", "Hello")?;
    /// posts.put("grace/1", "Hi")?;
    /// posts.flush()?;
    ///
    /// assert_eq!(posts.prefix("bob/").count(), 0);
    /// assert_eq!(posts.stats().scan_blocks_read, 0);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn prefix_delimiter(mut self, delimiter: u8) -> Self {
        self.prefix_delimiter = Some(delimiter);
        self
    }

    /// Sets how tables are compressed.
    pub fn compression(mut self, compression: Compression) -> Self {
        self.compression = compression;
        self
    }

    /// Sets the level of [`Compression::Zstd`]: -7 to 22, 3 by default. A higher one writes more
    /// slowly and makes smaller tables, which are read about as fast.
    pub fn compression_level(mut self, level: i32) -> Self {
        self.compression_level = level;
        self
    }

    /// Sets the size of a data block before compression: 1 KiB to 64 KiB, 4 KiB by default. Larger
    /// blocks need fewer fences in memory and compress better with LZ4 or zstd, but slow lookups down.
    pub fn block_bytes(mut self, bytes: usize) -> Self {
        self.block_bytes = bytes;
        self
    }

    pub(crate) fn validate(&self) -> Result<()> {
        self.check_ranges()?;
        let built = self.compression.check_built();
        built.map_err(|_| Error::needs_zstd("Compression::Zstd"))
    }

    /// Whether any build could have these settings.
    pub(crate) fn check_ranges(&self) -> Result<()> {
        self.filter.validate()?;
        check_range("compression_level", self.compression_level, -7..=22)?;
        check_range("block_bytes", self.block_bytes, 1 << 10..=MAX_BLOCK_BYTES)?;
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
