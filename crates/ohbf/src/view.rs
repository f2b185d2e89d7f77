//! A filter probed in place, in bytes that someone else owns.

use std::fmt;
use std::ops::Deref;

use crate::blocks::{block_of, prefetch_line};
use crate::error::{Error, damaged};
use crate::fill::{self, PartitionFill};
use crate::hashing::block_index;
use crate::partitions::{BLOCK_BYTES, Block, Layout, Partition, is_set};
use crate::probe::Prober;

/// A read-only filter over the bytes of [`Filter::as_blocks`](crate::Filter::as_blocks), wherever
/// they are now: in a mapped file, a shared buffer or a slice. Nothing is copied.
///
/// Any alignment works, but on a 64-byte boundary a probe touches one cache line and not two.
/// Raw blocks carry no checksum and no seed, so whoever stores them must guard them, and probe
/// with the hash that they were built with.
///
/// ```
/// use ohbf::{Filter, FilterView};
///
/// let mut filter = Filter::with_bits_per_key(1000, 12.0)?;
/// filter.insert("plum");
/// let (stored, partition_count) = (filter.as_blocks().to_vec(), filter.partition_count());
///
/// let view = FilterView::new(stored, partition_count)?;
/// assert!(view.contains_hash(ohbf::hash(b"plum")));
/// # Ok::<(), ohbf::Error>(())
/// ```
#[derive(Clone, Copy)]
pub struct FilterView<B> {
    bytes: B,
    prober: Prober,
}

/// What one lookup looked at; see [`FilterView::explain_hash`].
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Probe {
    /// The key's block, from 0.
    pub block: u64,
    /// How many blocks the filter has.
    pub blocks: u64,
    /// The key's bit in each partition. The answer is "maybe" if all are set.
    pub bits: Vec<ProbedBit>,
}

/// A key's bit in one partition.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct ProbedBit {
    /// The partition's size in bits.
    pub partition_size: u32,
    /// The bit within the partition: the low 48 bits of the hash, modulo its size.
    pub bit: u32,
    /// Whether the bit is set.
    pub set: bool,
}

/// `block` is the one that `hash` chooses among `blocks`.
pub(crate) fn explain(layout: Layout, block: &Block, blocks: usize, hash: u64) -> Probe {
    let probed = |partition: Partition| {
        let bit = partition.remainder(hash);
        ProbedBit {
            partition_size: partition.size,
            bit,
            set: is_set(block, partition.start + bit),
        }
    };
    Probe {
        block: block_index(hash, blocks) as u64,
        blocks: blocks as u64,
        bits: layout.partitions().map(probed).collect(),
    }
}

impl<B: Deref<Target = [u8]>> FilterView<B> {
    /// Views `blocks`, which were built with `partition_count` partitions.
    ///
    /// # Errors
    /// [`Error::Damaged`] unless there is a whole, positive number of 64-byte blocks and the
    /// count is from 1 to 16.
    pub fn new(blocks: B, partition_count: u8) -> Result<Self, Error> {
        if blocks.is_empty() || !blocks.len().is_multiple_of(BLOCK_BYTES) {
            return Err(damaged("its length is not a positive multiple of 64 bytes"));
        }
        let layout =
            Layout::new(partition_count).ok_or(damaged("its partition count is not 1 to 16"))?;
        Ok(Self::with_prober(blocks, Prober::new(layout)))
    }

    pub(crate) fn with_prober(bytes: B, prober: Prober) -> Self {
        Self { bytes, prober }
    }

    /// Whether a key with this hash may be in the filter. `false` is certain.
    #[inline(always)]
    #[must_use]
    pub fn contains_hash(&self, hash: u64) -> bool {
        self.prober.contains(block_of(self.blocks(), hash), hash)
    }

    /// Starts to load this hash's block, so that a lookup shortly after does not wait for memory.
    #[inline(always)]
    pub fn prefetch(&self, hash: u64) {
        prefetch_line(block_of(self.blocks(), hash));
    }

    /// The block and the bits that a lookup of this hash tests.
    ///
    /// ```
    /// let mut filter = ohbf::Filter::with_bits_per_key(1000, 12.0)?;
    /// filter.insert("plum");
    /// let probe = filter.view().explain_hash(filter.hash("plum"));
    /// assert_eq!((probe.blocks, probe.bits.len()), (24, 7));
    /// assert!(probe.bits.iter().all(|bit| bit.set));
    /// # Ok::<(), ohbf::Error>(())
    /// ```
    #[must_use]
    pub fn explain_hash(&self, hash: u64) -> Probe {
        let blocks = self.blocks();
        explain(
            self.prober.layout(),
            block_of(blocks, hash),
            blocks.len(),
            hash,
        )
    }

    /// The size and fill of each partition. Reads the whole filter.
    #[must_use]
    pub fn partition_fill(&self) -> Vec<PartitionFill> {
        fill::by_partition(self.layout(), self.blocks().iter().copied())
    }

    /// The chance that an absent key tests positive, from the bits that are set. Reads the whole
    /// filter.
    #[must_use]
    pub fn predicted_rate(&self) -> f64 {
        fill::predicted_rate(self.layout(), self.blocks().iter().copied())
    }

    fn layout(&self) -> Layout {
        self.prober.layout()
    }

    #[inline(always)]
    fn blocks(&self) -> &[Block] {
        self.bytes.as_chunks().0
    }
}

impl<B: Deref<Target = [u8]>> fmt::Debug for FilterView<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FilterView")
            .field("bytes", &self.bytes.len())
            .field("partition_count", &self.layout().count())
            .finish()
    }
}
