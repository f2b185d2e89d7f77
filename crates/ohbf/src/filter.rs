//! The filter of fixed size.

use std::fmt;
use std::hash::Hash;

use crate::batch::{Lookahead, outgrows_cache};
use crate::blocks::{Blocks, block_of, prefetch_line};
use crate::calls::lookups;
use crate::error::Error;
use crate::hashing::seeded_hash;
use crate::model::Shape;
use crate::partitions::BLOCK_BYTES;
use crate::probe::Prober;
use crate::view::{FilterView, Probe};

/// A Bloom filter of fixed size. A lookup costs one hash and one cache line, or at strict rates
/// [a few lines](Self::lines_per_key) for a key that is present.
///
/// It takes more keys than it was sized for, and never forgets one, but its rate then rises. If
/// the count is unknown, use a [`ScalableFilter`](crate::ScalableFilter).
///
/// ```
/// let mut filter = ohbf::Filter::with_rate(1_000_000, 0.01)?;
/// filter.insert("apple");
/// filter.insert_value(42u64);
/// filter.extend(["pear", "plum"]);
///
/// assert!(filter.contains("apple"));
/// assert!(!filter.contains("quince"));
/// assert_eq!(filter.estimated_count(), 4);
/// # Ok::<(), ohbf::Error>(())
/// ```
#[derive(Clone)]
pub struct Filter {
    pub(crate) blocks: Blocks,
    pub(crate) prober: Prober,
    pub(crate) seed: u64,
}

impl Filter {
    /// A filter that, holding `keys` keys, passes at most `rate` of all other keys.
    ///
    /// The size allows for an unlucky set of keys, so the rate holds for each filter and not
    /// only on average: four standard deviations, one crowded block, and keys whose hashes
    /// collide. That allowance is large for a few hundred keys and vanishes for many.
    ///
    /// It is the smallest such filter with one cache line a key, unless the rate is 0.02% or less
    /// and [several lines](Self::lines_per_key) save a tenth of the memory.
    ///
    /// ```
    /// let filter = ohbf::Filter::with_rate(1_000_000, 0.001)?;
    /// assert!(filter.as_blocks().len() < 2_000_000);
    /// # Ok::<(), ohbf::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::ZeroCapacity`], [`Error::OutOfRange`] unless `0 < rate < 1`,
    /// [`Error::RateTooLow`] (from about `keys / 2^64`), [`Error::TooLarge`] or [`Error::OutOfMemory`].
    pub fn with_rate(keys: u64, rate: f64) -> Result<Self, Error> {
        Self::with_rate_and_seed(keys, rate, 0)
    }

    /// A filter of `keys * bits` bits, rounded up to whole blocks of 512. Ten bits a key give a
    /// rate of 1%, and 16 give 0.1%. A key always has one cache line, so above about 24 bits
    /// [`with_rate`](Self::with_rate) makes better use of the memory.
    ///
    /// ```
    /// let filter = ohbf::Filter::with_bits_per_key(1024, 10.0)?;
    /// assert_eq!(filter.as_blocks().len(), 1280);
    /// # Ok::<(), ohbf::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::ZeroCapacity`], [`Error::OutOfRange`] unless `1 <= bits <= 64`,
    /// [`Error::TooLarge`] or [`Error::OutOfMemory`].
    pub fn with_bits_per_key(keys: u64, bits: f64) -> Result<Self, Error> {
        Self::with_bits_per_key_and_seed(keys, bits, 0)
    }

    /// [`with_rate`](Self::with_rate), hashing keys with `seed` in place of 0. Filters with
    /// different seeds err on different keys.
    ///
    /// ```
    /// let mut filter = ohbf::Filter::with_rate_and_seed(1000, 0.01, 7)?;
    /// filter.insert("fig");
    /// assert!(filter.contains_hash(filter.hash("fig")));
    /// # Ok::<(), ohbf::Error>(())
    /// ```
    ///
    /// # Errors
    /// Those of [`with_rate`](Self::with_rate).
    pub fn with_rate_and_seed(keys: u64, rate: f64, seed: u64) -> Result<Self, Error> {
        Self::with_shape(Shape::for_rate(keys, rate)?, seed)
    }

    /// [`with_bits_per_key`](Self::with_bits_per_key), hashing keys with `seed` in place of 0.
    ///
    /// # Errors
    /// Those of [`with_bits_per_key`](Self::with_bits_per_key).
    pub fn with_bits_per_key_and_seed(keys: u64, bits: f64, seed: u64) -> Result<Self, Error> {
        Self::with_shape(Shape::for_bits_per_key(keys, bits)?, seed)
    }

    pub(crate) fn with_shape(shape: Shape, seed: u64) -> Result<Self, Error> {
        Ok(Self {
            blocks: Blocks::zeroed(shape.blocks)?,
            prober: Prober::new(shape.layout),
            seed,
        })
    }

    /// The seed that keys are hashed with.
    #[inline(always)]
    #[must_use]
    pub fn seed(&self) -> u64 {
        self.seed
    }

    /// Adds a key. For many keys and a large filter, [`insert_batch`](Self::insert_batch) is
    /// faster.
    ///
    /// ```
    /// let mut filter = ohbf::Filter::with_rate(1000, 0.01)?;
    /// filter.insert("text");
    /// filter.insert(vec![0xff, 0x00]);
    /// filter.insert(42u64.to_le_bytes());
    /// # Ok::<(), ohbf::Error>(())
    /// ```
    #[inline(always)]
    pub fn insert(&mut self, key: impl AsRef<[u8]>) {
        self.insert_hash(self.hash(key));
    }

    /// Adds a key, and returns whether it tested negative before, as the other filters' `insert`
    /// does.
    ///
    /// ```
    /// let mut filter = ohbf::Filter::with_rate(1000, 0.01)?;
    /// assert!(filter.insert_new("fig"));
    /// assert!(!filter.insert_new("fig"));
    /// # Ok::<(), ohbf::Error>(())
    /// ```
    #[inline]
    pub fn insert_new(&mut self, key: impl AsRef<[u8]>) -> bool {
        self.insert_new_hash(self.hash(key))
    }

    /// [`insert_new`](Self::insert_new) for an integer, a tuple or any other
    /// [`Hash` value](crate::hash_value).
    #[inline]
    pub fn insert_value(&mut self, value: impl Hash) -> bool {
        self.insert_new_hash(self.hash_value(value))
    }

    /// [`insert_new`](Self::insert_new) for a key that is already [hashed](Self::hash).
    #[inline(always)]
    pub fn insert_new_hash(&mut self, hash: u64) -> bool {
        let is_new = !self.contains_hash(hash);
        self.insert_hash(hash);
        is_new
    }

    /// Adds a key by its [hash](Self::hash). An id is not a hash: give that to
    /// [`insert_value`](Self::insert_value).
    ///
    /// ```
    /// let mut today = ohbf::Filter::with_rate(1000, 0.01)?;
    /// let mut ever = ohbf::Filter::with_rate(1_000_000, 0.01)?;
    /// let hash = ohbf::hash(b"fig");
    /// today.insert_hash(hash);
    /// ever.insert_hash(hash);
    /// assert!(today.contains_hash(hash) && ever.contains("fig"));
    /// # Ok::<(), ohbf::Error>(())
    /// ```
    #[inline(always)]
    pub fn insert_hash(&mut self, hash: u64) {
        self.prober.insert(&mut self.blocks, hash);
    }

    /// Adds many keys, reading a few dozen ahead to fetch their blocks.
    ///
    /// ```
    /// let mut filter = ohbf::Filter::with_rate(1000, 0.001)?;
    /// filter.insert_batch(["a", "c"]);
    /// let answers: Vec<bool> = filter.contains_batch(["a", "b", "c"]).collect();
    /// assert_eq!(answers, [true, false, true]);
    /// # Ok::<(), ohbf::Error>(())
    /// ```
    #[inline]
    pub fn insert_batch(&mut self, keys: impl IntoIterator<Item: AsRef<[u8]>>) {
        let seed = self.seed;
        self.insert_hashes(keys.into_iter().map(|key| seeded_hash(key.as_ref(), seed)));
    }

    /// [`insert_batch`](Self::insert_batch) for keys that are already hashed.
    #[inline]
    pub fn insert_hashes(&mut self, hashes: impl IntoIterator<Item = u64>) {
        // A copy of the prober can stay in registers while the blocks are written.
        let prober = self.prober;
        Lookahead::new(hashes.into_iter(), outgrows_cache(self.bytes())).fold(
            &mut *self.blocks,
            |blocks, ahead| prober.prefetch_all(blocks, ahead),
            #[inline(always)]
            |blocks, hash| {
                prober.insert(blocks, hash);
                blocks
            },
        );
    }

    lookups!();

    /// Whether a key with this [hash](Self::hash) may have been inserted. `false` is certain.
    #[inline(always)]
    #[must_use]
    pub fn contains_hash(&self, hash: u64) -> bool {
        self.prober.contains(&self.blocks, hash)
    }

    /// Starts to load this hash's first block, so that a lookup shortly after need not wait for it.
    #[inline(always)]
    pub fn prefetch(&self, hash: u64) {
        prefetch_line(block_of(&self.blocks, hash));
    }

    /// The block and the bits that a lookup of this hash tests.
    #[must_use]
    pub fn explain_hash(&self, hash: u64) -> Probe {
        self.view().explain_hash(hash)
    }

    /// Adds every key of `other`. The rate is that of one filter holding both sets, so size
    /// both for the total.
    ///
    /// ```
    /// let mut left = ohbf::Filter::with_rate(1000, 0.01)?;
    /// let mut right = left.clone();
    /// right.insert("fig");
    /// left.union_with(&right)?;
    /// assert!(left.contains("fig"));
    /// # Ok::<(), ohbf::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::Incompatible`], changing nothing, unless size, partitions and seed are the same.
    pub fn union_with(&mut self, other: &Self) -> Result<(), Error> {
        if (self.shape(), self.seed) != (other.shape(), other.seed) {
            return Err(Error::Incompatible);
        }
        for (ours, theirs) in self
            .blocks
            .as_flattened_mut()
            .iter_mut()
            .zip(other.as_blocks())
        {
            *ours |= theirs;
        }
        Ok(())
    }

    /// Removes all keys, keeping the size and seed.
    pub fn clear(&mut self) {
        self.blocks.fill([0; BLOCK_BYTES]);
    }

    /// The share of bits that are set, from 0 to 1; near one half at capacity. Reads the whole
    /// filter.
    #[must_use]
    pub fn fill(&self) -> f64 {
        self.view().census().fill()
    }

    /// About how many distinct keys were inserted, judged by the bits that are set. Too low once
    /// nearly all are. Reads the whole filter.
    #[must_use]
    pub fn estimated_count(&self) -> u64 {
        self.view().census().estimated_count()
    }

    /// The chance that an absent key tests positive now, from the bits that are set. Reads the
    /// whole filter.
    ///
    /// ```
    /// let mut filter = ohbf::Filter::with_rate(1000, 0.01)?;
    /// filter.extend((0..1000u32).map(u32::to_le_bytes));
    /// assert!(filter.predicted_rate() <= 0.01);
    /// filter.extend((1000..2000u32).map(u32::to_le_bytes));
    /// assert!(filter.predicted_rate() > 0.05);
    /// # Ok::<(), ohbf::Error>(())
    /// ```
    #[must_use]
    pub fn predicted_rate(&self) -> f64 {
        self.view().predicted_rate()
    }

    /// The raw 64-byte blocks, the same on every platform. With the
    /// [partition count](Self::partition_count) they are all that a [`FilterView`] needs.
    #[must_use]
    pub fn as_blocks(&self) -> &[u8] {
        self.blocks.as_flattened()
    }

    /// How many bits a key sets, each in a partition of its own: the `k` of the literature. Up to
    /// 16 they are the partitions of one block, and above that of [several](Self::lines_per_key).
    #[must_use]
    pub fn partition_count(&self) -> u8 {
        self.prober.layout().key_bits()
    }

    /// How many cache lines hold a key's bits. An absent key is nearly always refused by the first.
    ///
    /// ```
    /// use ohbf::Filter;
    ///
    /// assert_eq!(Filter::with_rate(100_000, 0.001)?.lines_per_key(), 1);
    /// assert_eq!(Filter::with_rate(100_000, 1e-8)?.lines_per_key(), 3);
    /// # Ok::<(), ohbf::Error>(())
    /// ```
    #[must_use]
    pub fn lines_per_key(&self) -> u8 {
        self.prober.layout().lines()
    }

    /// A view of this filter, which can explain a lookup and show each partition's fill.
    #[must_use]
    pub fn view(&self) -> FilterView<&[u8]> {
        FilterView::with_prober(self.as_blocks(), self.prober)
    }

    fn bytes(&self) -> usize {
        self.as_blocks().len()
    }

    pub(crate) fn shape(&self) -> Shape {
        Shape {
            blocks: self.blocks.len() as u64,
            layout: self.prober.layout(),
        }
    }
}

/// Adds many keys, fetching blocks ahead.
impl<K: AsRef<[u8]>> Extend<K> for Filter {
    #[inline]
    fn extend<I: IntoIterator<Item = K>>(&mut self, keys: I) {
        self.insert_batch(keys);
    }
}

/// Filters are equal if they have the same partitions, seed and bits.
impl PartialEq for Filter {
    fn eq(&self, other: &Self) -> bool {
        (self.shape(), self.seed, self.as_blocks())
            == (other.shape(), other.seed, other.as_blocks())
    }
}

impl Eq for Filter {}

impl fmt::Debug for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Filter")
            .field("bytes", &self.bytes())
            .field("partition_count", &self.partition_count())
            .finish_non_exhaustive()
    }
}
