//! A filter probed in place, in bytes that someone else owns.

use std::fmt;
use std::ops::Deref;

use crate::blocks::{Readable, block_of, prefetch_line};
use crate::error::{Error, damaged};
use crate::fill::{Census, PartitionFill};
use crate::hashing::{block_index, line_hashes};
use crate::partitions::{BLOCK_BYTES, Block, Layout, is_set};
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
    /// The key's block, from 0; its first, if it has several.
    pub block: u64,
    /// How many blocks the filter has.
    pub blocks: u64,
    /// The key's bit in each partition of each of its blocks. The answer is "maybe" if all are set.
    pub bits: Vec<ProbedBit>,
}

/// A key's bit in one partition.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct ProbedBit {
    /// The block that holds the bit, from 0.
    pub block: u64,
    /// The partition's size in bits.
    pub partition_size: u32,
    /// The bit within the partition: the low 48 bits of the hash, modulo its size. A key's blocks
    /// after the first use hashes that are derived from the key's.
    pub bit: u32,
    /// Whether the bit is set.
    pub set: bool,
}

pub(crate) fn explain(layout: Layout, blocks: &[impl Readable], hash: u64) -> Probe {
    let index = |hash| block_index(hash, blocks.len()) as u64;
    let line = |hash| {
        let block = block_of(blocks, hash).read(|block| *block);
        layout.partitions().map(move |partition| {
            let bit = partition.remainder(hash);
            ProbedBit {
                block: index(hash),
                partition_size: partition.size,
                bit,
                set: is_set(&block, partition.start + bit),
            }
        })
    };
    Probe {
        block: index(hash),
        blocks: blocks.len() as u64,
        bits: line_hashes(hash, layout.lines()).flat_map(line).collect(),
    }
}

impl<B: Deref<Target = [u8]>> FilterView<B> {
    /// Views `blocks`, which were built with `partition_count` partitions.
    ///
    /// # Errors
    /// [`Error::Damaged`] unless there is a whole, positive number of 64-byte blocks and the
    /// count is one that a filter can have: 1 to 16, 18, or a multiple of 8 up to 64.
    #[inline]
    pub fn new(blocks: B, partition_count: u8) -> Result<Self, Error> {
        if blocks.is_empty() || !blocks.len().is_multiple_of(BLOCK_BYTES) {
            return Err(damaged("its length is not a positive multiple of 64 bytes"));
        }
        match Prober::for_key_bits(partition_count) {
            Some(&prober) => Ok(Self::with_prober(blocks, prober)),
            None => Err(damaged("no filter has its partition count")),
        }
    }

    #[inline]
    pub(crate) fn with_prober(bytes: B, prober: Prober) -> Self {
        Self { bytes, prober }
    }

    /// Whether a key with this hash may be in the filter. `false` is certain.
    #[inline(always)]
    #[must_use]
    pub fn contains_hash(&self, hash: u64) -> bool {
        self.prober.contains(self.blocks(), hash)
    }

    /// Starts to load this hash's first block, so that a lookup shortly after need not wait for it.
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
        explain(self.layout(), self.blocks(), hash)
    }

    /// The size and fill of each partition of a block. Reads the whole filter.
    #[must_use]
    pub fn partition_fill(&self) -> Vec<PartitionFill> {
        self.census().by_partition().collect()
    }

    /// The chance that an absent key tests positive, from the bits that are set. Reads the whole
    /// filter.
    #[must_use]
    pub fn predicted_rate(&self) -> f64 {
        self.census().predicted_rate()
    }

    pub(crate) fn census(&self) -> Census {
        Census::of(self.layout(), self.blocks().iter().copied())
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
            .field("partition_count", &self.layout().key_bits())
            .finish()
    }
}
