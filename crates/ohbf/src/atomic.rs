//! The filter that many threads fill at once.
//!
//! An insert makes an atomic "or" on some words only if a bit is lacking, so a key that is there
//! writes nothing. On x86 a lookup is the plain filter's: its answer depends on single bits, and a
//! vector load reads each byte atomically. Other paths copy the block as relaxed atomic words.

use std::fmt;
use std::hash::Hash;
use std::sync::atomic::Ordering::Relaxed;

use crate::batch::Lookahead;
use crate::blocks::{AtomicBlocks, Blocks, block_of, lacking_words, load, merge, prefetch_line};
use crate::calls::lookups;
use crate::error::Error;
use crate::fill::Census;
use crate::filter::Filter;
use crate::hashing::{block_index, line_hashes};
use crate::model::Shape;
use crate::partitions::{BLOCK_BYTES, Block};
use crate::probe::Prober;
use crate::view::{Probe, explain};

/// How many blocks are copied out of a shared filter at a time: 64 KiB.
pub(crate) const CHUNK_BLOCKS: usize = 1024;

/// The most memory that a batch takes for itself: 16 MiB.
const MAX_GATHERED_BLOCKS: usize = 1 << 18;
/// A block takes up to eight atomic writes and a lone key about four, so this at least halves them.
const MIN_GATHERED_KEYS_PER_BLOCK: usize = 4;

/// A [`Filter`] that takes inserts through `&self`, with atomic instructions and no lock.
///
/// A lookup that starts after an insert has returned never misses it. The bits are those of a
/// `Filter`, and converting either way copies nothing: convert to give it a seed.
///
/// It can be cloned or [saved](Self::write_to) while others insert. The copy holds every key whose
/// insert had returned before the call.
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
    #[inline(always)]
    #[must_use]
    pub fn seed(&self) -> u64 {
        self.seed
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

    /// [`insert`](Self::insert) for an integer, a tuple or any other
    /// [`Hash` value](crate::hash_value).
    #[inline]
    pub fn insert_value(&self, value: impl Hash) -> bool {
        self.insert_hash(self.hash_value(value))
    }

    /// [`insert`](Self::insert) for a key that is already [hashed](Self::hash). An id is not a
    /// hash: give that to [`insert_value`](Self::insert_value).
    #[inline(always)]
    pub fn insert_hash(&self, hash: u64) -> bool {
        self.prober.insert_atomic(&self.blocks, hash)
    }

    /// Adds many keys, reading a few dozen ahead to fetch their blocks. Other threads may not
    /// find them until it returns.
    ///
    /// A batch of about a tenth of the filter's capacity or more, by its iterator's `size_hint`,
    /// is quicker still: in a filter of up to 16 MiB, it is built apart and then merged in.
    #[inline]
    pub fn insert_batch(&self, keys: impl IntoIterator<Item: AsRef<[u8]>>) {
        self.insert_hashes(keys.into_iter().map(|key| self.hash(key)));
    }

    /// [`insert_batch`](Self::insert_batch) for keys that are already hashed.
    #[inline]
    pub fn insert_hashes(&self, hashes: impl IntoIterator<Item = u64>) {
        let (hashes, blocks) = (hashes.into_iter(), self.blocks.len());
        let lines = usize::from(self.prober.layout().lines());
        // Atomic writes are most of the cost. Keys that share a block can share them too, if their
        // bits are first gathered in a private filter.
        if blocks <= MAX_GATHERED_BLOCKS
            && hashes.size_hint().0 >= MIN_GATHERED_KEYS_PER_BLOCK * blocks / lines
            && let Ok(mut gathered) = Filter::with_shape(self.shape(), self.seed)
        {
            gathered.insert_hashes(hashes);
            for (shared, bits) in self.blocks.iter().zip(gathered.blocks.iter()) {
                merge(shared, bits, lacking_words(shared, bits));
            }
            return;
        }
        // Even a small filter's blocks may have to come from another core.
        Lookahead::new(hashes, true).fold(
            (),
            |(), ahead| self.prober.prefetch_all(&self.blocks, ahead),
            #[inline(always)]
            |(), hash| _ = self.insert_hash(hash),
        );
    }

    lookups!();

    /// [`contains`](Self::contains) for a key that is already [hashed](Self::hash).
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
        explain(self.prober.layout(), &self.blocks, hash)
    }

    /// Removes all keys, keeping the size and seed. A key that is inserted meanwhile may be
    /// removed too.
    pub fn clear(&self) {
        for word in self.blocks.as_flattened() {
            word.store(0, Relaxed);
        }
    }

    /// The share of bits that are set, from 0 to 1; near one half at capacity. Reads the whole
    /// filter.
    #[must_use]
    pub fn fill(&self) -> f64 {
        self.census().fill()
    }

    /// About how many distinct keys were inserted, judged by the bits that are set. Too low once
    /// nearly all are. Reads the whole filter.
    #[must_use]
    pub fn estimated_count(&self) -> u64 {
        self.census().estimated_count()
    }

    /// The chance that an absent key tests positive now, from the bits that are set. Reads the
    /// whole filter.
    #[must_use]
    pub fn predicted_rate(&self) -> f64 {
        self.census().predicted_rate()
    }

    fn census(&self) -> Census {
        Census::of(self.prober.layout(), self.blocks())
    }

    /// With no other thread, the plain insert will do.
    #[inline(always)]
    pub(crate) fn insert_hash_mut(&mut self, hash: u64) {
        self.prober.insert(self.blocks.get_mut(), hash);
    }

    pub(crate) fn shape(&self) -> Shape {
        Shape {
            blocks: self.blocks.len() as u64,
            layout: self.prober.layout(),
        }
    }

    pub(crate) fn bytes(&self) -> usize {
        self.blocks.len() * BLOCK_BYTES
    }

    /// The blocks that an insert of this hash changes.
    pub(crate) fn block_indexes(&self, hash: u64) -> impl Iterator<Item = usize> {
        let lines = line_hashes(hash, self.prober.layout().lines());
        lines.map(|hash| block_index(hash, self.blocks.len()))
    }

    pub(crate) fn block(&self, index: usize) -> Block {
        load(&self.blocks[index])
    }

    pub(crate) fn blocks(&self) -> impl ExactSizeIterator<Item = Block> {
        self.blocks.iter().map(load)
    }

    /// Fills `blocks` with those from index `first` on.
    pub(crate) fn read(&self, first: usize, blocks: &mut [Block]) {
        for (block, shared) in blocks.iter_mut().zip(&self.blocks[first..]) {
            *block = load(shared);
        }
    }

    /// A filter like this one, whose blocks come from a function like [`read`](Self::read).
    pub(crate) fn same_shape_with(&self, read: impl Fn(usize, &mut [Block])) -> Self {
        let mut blocks = Blocks::zeroed_or_abort(self.blocks.len());
        for (index, chunk) in blocks.chunks_mut(CHUNK_BLOCKS).enumerate() {
            read(index * CHUNK_BLOCKS, chunk);
        }
        Self {
            blocks: AtomicBlocks::new(blocks),
            ..*self
        }
    }
}

impl Clone for AtomicFilter {
    fn clone(&self) -> Self {
        self.same_shape_with(|first, blocks| self.read(first, blocks))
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
            .field("partition_count", &self.prober.layout().key_bits())
            .finish_non_exhaustive()
    }
}
