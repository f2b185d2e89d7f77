//! The filter that many threads fill at once.

use std::fmt;

use crate::blocks::{AtomicBlocks, block_of, load, prefetch_line};
use crate::error::Error;
use crate::filter::Filter;
use crate::hashing::seeded_hash;
use crate::partitions::BLOCK_BYTES;
use crate::probe::Prober;
use crate::view::{Probe, explain, predicted_rate};

/// A [`Filter`] that takes inserts through `&self`, with atomic instructions and no lock.
///
/// A lookup that starts after an insert has returned never misses it. The bits are those of a
/// `Filter`, and converting either way copies nothing: convert to give it a seed, to save it, or
/// for faster lookups once it is built. To save one that is still shared, convert a clone.
///
/// ```
/// use ohbf::{AtomicFilter, Filter};
///
/// let shared = AtomicFilter::with_rate(1000, 0.01)?;
/// std::thread::scope(|scope| {
///     scope.spawn(|| shared.insert("left"));
///     scope.spawn(|| shared.insert("right"));
/// });
/// let filter = Filter::from(shared);
/// assert!(filter.contains("left") && filter.contains("right"));
/// # Ok::<(), ohbf::Error>(())
/// ```
#[derive(Clone)]
pub struct AtomicFilter {
    blocks: AtomicBlocks,
    prober: Prober,
    seed: u64,
}

impl AtomicFilter {
    /// An empty filter, sized as by [`Filter::with_rate`].
    ///
    /// # Errors
    /// Those of [`Filter::with_rate`].
    pub fn with_rate(keys: u64, rate: f64) -> Result<Self, Error> {
        Filter::with_rate(keys, rate).map(Self::from)
    }

    /// An empty filter, sized as by [`Filter::with_bits_per_key`].
    ///
    /// # Errors
    /// Those of [`Filter::with_bits_per_key`].
    pub fn with_bits_per_key(keys: u64, bits: f64) -> Result<Self, Error> {
        Filter::with_bits_per_key(keys, bits).map(Self::from)
    }

    /// The seed that keys are hashed with.
    #[must_use]
    pub fn seed(&self) -> u64 {
        self.seed
    }

    /// The hash of `key` under this filter's seed, for the `_hash` methods.
    #[inline(always)]
    #[must_use]
    pub fn hash(&self, key: impl AsRef<[u8]>) -> u64 {
        seeded_hash(key.as_ref(), self.seed)
    }

    /// Adds a key, and returns whether it tested negative just before. Threads that add the same
    /// key at the same moment may each be told so.
    ///
    /// ```
    /// let filter = ohbf::AtomicFilter::with_rate(1000, 0.01)?;
    /// assert!(filter.insert("fig"));
    /// assert!(!filter.insert("fig"));
    /// assert!(filter.contains("fig"));
    /// # Ok::<(), ohbf::Error>(())
    /// ```
    #[inline]
    pub fn insert(&self, key: impl AsRef<[u8]>) -> bool {
        self.insert_hash(self.hash(key))
    }

    /// [`insert`](Self::insert) for a key that is already [hashed](Self::hash).
    #[inline]
    pub fn insert_hash(&self, hash: u64) -> bool {
        // A key that is there writes nothing, so its cache line stays shared with readers.
        let is_new = !self.contains_hash(hash);
        if is_new {
            self.set_bits(hash);
        }
        is_new
    }

    /// Whether `key` may have been inserted. `false` is certain.
    #[inline(always)]
    #[must_use]
    pub fn contains(&self, key: impl AsRef<[u8]>) -> bool {
        self.contains_hash(self.hash(key))
    }

    /// [`contains`](Self::contains) for a key that is already [hashed](Self::hash).
    #[inline(always)]
    #[must_use]
    pub fn contains_hash(&self, hash: u64) -> bool {
        self.prober
            .contains_atomic(block_of(&self.blocks, hash), hash)
    }

    /// Starts to load this hash's block, so that a lookup shortly after does not wait for memory.
    #[inline(always)]
    pub fn prefetch(&self, hash: u64) {
        prefetch_line(block_of(&self.blocks, hash));
    }

    /// The block and the bits that a lookup of this hash tests.
    #[must_use]
    pub fn explain_hash(&self, hash: u64) -> Probe {
        let block = load(block_of(&self.blocks, hash));
        explain(self.prober.layout(), &block, self.blocks.len(), hash)
    }

    /// The chance that an absent key tests positive now, from the bits that are set. Reads the
    /// whole filter.
    #[must_use]
    pub fn predicted_rate(&self) -> f64 {
        predicted_rate(self.prober.layout(), self.blocks.iter().map(load))
    }

    #[inline]
    pub(crate) fn set_bits(&self, hash: u64) {
        self.prober
            .insert_atomic(block_of(&self.blocks, hash), hash);
    }

    pub(crate) fn bytes(&self) -> usize {
        self.blocks.len() * BLOCK_BYTES
    }
}

impl From<Filter> for AtomicFilter {
    fn from(filter: Filter) -> Self {
        Self {
            blocks: AtomicBlocks::new(filter.blocks),
            prober: filter.prober,
            seed: filter.seed,
        }
    }
}

impl From<AtomicFilter> for Filter {
    fn from(shared: AtomicFilter) -> Self {
        Self {
            blocks: shared.blocks.into_inner(),
            prober: shared.prober,
            seed: shared.seed,
        }
    }
}

impl fmt::Debug for AtomicFilter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AtomicFilter")
            .field("bytes", &self.bytes())
            .field("partition_count", &self.prober.layout().count())
            .finish_non_exhaustive()
    }
}
