//! The filter that grows.

use crate::error::Error;
use crate::filter::Filter;
use crate::growth::{ScalableInfo, ScalableOptions};
use crate::hashing::seeded_hash;

/// A Bloom filter for an unknown number of keys: a chain of ever larger and stricter layers whose
/// rates add up to less than one budget (Almeida et al., 2007). One hash serves all layers.
///
/// The budget bounds the false-positive rate and nothing else. Memory grows with the keys, keys
/// cannot be deleted, and someone who picks queries after seeing answers can exceed it, if only
/// by repeating one false positive.
///
/// ```
/// let mut seen = ohbf::ScalableFilter::new(100, 0.01)?;
/// assert!(seen.insert("first")?);
/// assert!(!seen.insert("first")?);
/// for number in 0..10_000u32 {
///     seen.insert(number.to_le_bytes())?;
/// }
/// assert!(seen.contains("first"));
/// assert!(seen.info().layers.len() > 1 && seen.info().predicted_rate < 0.01);
/// # Ok::<(), ohbf::Error>(())
/// ```
#[derive(Debug, Clone, PartialEq)]
pub struct ScalableFilter {
    pub(crate) options: ScalableOptions,
    /// Oldest first, and never empty. All but the last are full.
    pub(crate) layers: Vec<Filter>,
    /// How many more keys the last layer takes.
    pub(crate) room: u64,
}

impl ScalableFilter {
    /// A chain that starts with room for `first_capacity` keys and stays within `rate`.
    ///
    /// # Errors
    /// Those of [`Filter::with_rate`].
    pub fn new(first_capacity: u64, rate: f64) -> Result<Self, Error> {
        Self::with_options(ScalableOptions::new(first_capacity, rate))
    }

    /// A chain that grows as `options` say.
    ///
    /// # Errors
    /// Those of [`Filter::with_rate`], and [`Error::OutOfRange`] for any senseless option.
    pub fn with_options(options: ScalableOptions) -> Result<Self, Error> {
        options.check()?;
        Ok(Self {
            options,
            layers: vec![options.allocate(0)?],
            room: options.capacity(0),
        })
    }

    /// The seed that keys are hashed with.
    #[must_use]
    pub fn seed(&self) -> u64 {
        self.options.seed
    }

    /// The hash of `key` under this filter's seed, for the `_hash` methods.
    #[inline(always)]
    #[must_use]
    pub fn hash(&self, key: impl AsRef<[u8]>) -> u64 {
        seeded_hash(key.as_ref(), self.options.seed)
    }

    /// Adds a key, and returns whether it was new. One that already tests positive, rightly or
    /// not, changes nothing and uses no capacity.
    ///
    /// ```
    /// let mut seen = ohbf::ScalableFilter::new(100, 0.001)?;
    /// let mut fresh = Vec::new();
    /// for url in ["/a", "/b", "/a"] {
    ///     if seen.insert(url)? {
    ///         fresh.push(url);
    ///     }
    /// }
    /// assert_eq!(fresh, ["/a", "/b"]);
    /// # Ok::<(), ohbf::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the key needs a further layer: [`Error::Full`], [`Error::RateTooLow`],
    /// [`Error::TooLarge`] or [`Error::OutOfMemory`]. The key is then not added, and all earlier
    /// keys stay.
    #[inline]
    pub fn insert(&mut self, key: impl AsRef<[u8]>) -> Result<bool, Error> {
        self.insert_hash(self.hash(key))
    }

    /// [`insert`](Self::insert) for a key that is already [hashed](Self::hash).
    ///
    /// # Errors
    /// Those of [`insert`](Self::insert).
    pub fn insert_hash(&mut self, hash: u64) -> Result<bool, Error> {
        if self.contains_hash(hash) {
            return Ok(false);
        }
        if self.room == 0 {
            let next = self.layers.len();
            self.layers.push(self.options.allocate(next)?);
            self.room = self.options.capacity(next);
        }
        let last = self.layers.len() - 1;
        self.layers[last].insert_hash(hash);
        self.room -= 1;
        Ok(true)
    }

    /// Whether `key` may have been inserted. `false` is certain.
    #[inline]
    #[must_use]
    pub fn contains(&self, key: impl AsRef<[u8]>) -> bool {
        self.contains_hash(self.hash(key))
    }

    /// [`contains`](Self::contains) for a key that is already [hashed](Self::hash).
    #[inline]
    #[must_use]
    pub fn contains_hash(&self, hash: u64) -> bool {
        // The newest layers hold most of the keys.
        self.layers
            .iter()
            .rev()
            .any(|layer| layer.contains_hash(hash))
    }

    /// How many inserts found their key new. Unlike [`info`](Self::info), it reads no bits.
    #[must_use]
    pub fn count(&self) -> u64 {
        (0..self.layers.len())
            .map(|layer| self.count_in(layer))
            .sum()
    }

    /// Removes all keys and frees all layers but the first, keeping the options.
    pub fn clear(&mut self) {
        self.layers.truncate(1);
        self.layers[0].clear();
        self.room = self.options.capacity(0);
    }

    /// Capacity, count, memory and rates, in all and for each layer. Reads the whole filter.
    ///
    /// ```
    /// let mut filter = ohbf::ScalableFilter::new(2, 0.01)?;
    /// for key in ["a", "b", "c"] {
    ///     filter.insert(key)?;
    /// }
    /// let info = filter.info();
    /// assert_eq!((info.layers.len(), info.capacity, info.count), (2, 6, 3));
    /// assert!(info.layers.iter().all(|layer| layer.predicted_rate <= layer.budget));
    /// # Ok::<(), ohbf::Error>(())
    /// ```
    #[must_use]
    pub fn info(&self) -> ScalableInfo {
        let state = |(index, layer): (usize, &Filter)| {
            let bytes = layer.as_blocks().len();
            (self.count_in(index), bytes, layer.predicted_rate())
        };
        self.options
            .describe(self.layers.iter().enumerate().map(state))
    }

    fn count_in(&self, layer: usize) -> u64 {
        let is_last = layer + 1 == self.layers.len();
        self.options.capacity(layer) - if is_last { self.room } else { 0 }
    }
}

/// Options that hold a NaN are refused, so every filter equals itself.
impl Eq for ScalableFilter {}
