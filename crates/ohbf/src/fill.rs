//! What the bits that are set say about a filter.

use crate::partitions::{Block, Layout, Partition};

/// How full one partition is, over all blocks.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct PartitionFill {
    /// The partition's size in bits.
    pub size: u32,
    /// The share of its bits that are set, from 0 to 1.
    pub fill: f64,
}

/// The counts of set bits that every figure here follows from, taken in one pass.
pub(crate) struct Census {
    layout: Layout,
    blocks: u64,
    /// Each partition, and how many of its bits are set in all blocks.
    ones: Vec<(Partition, u64)>,
    /// How many choices of a block and of one bit in each partition find only set bits.
    passing: f64,
}

impl Census {
    pub fn of(layout: Layout, blocks: impl ExactSizeIterator<Item = Block>) -> Self {
        let mut census = Self {
            layout,
            blocks: blocks.len() as u64,
            ones: layout
                .partitions()
                .map(|partition| (partition, 0))
                .collect(),
            passing: 0.0,
        };
        for block in blocks {
            let mut passing = 1.0;
            for (partition, total) in &mut census.ones {
                let ones = partition.ones(&block);
                *total += u64::from(ones);
                passing *= f64::from(ones);
            }
            census.passing += passing;
        }
        census
    }

    pub fn by_partition(&self) -> impl Iterator<Item = PartitionFill> {
        self.ones.iter().map(|&(partition, ones)| PartitionFill {
            size: partition.size,
            fill: ones as f64 / (self.blocks as f64 * f64::from(partition.size)),
        })
    }

    pub fn fill(&self) -> f64 {
        let ones: u64 = self.ones.iter().map(|(_, ones)| ones).sum();
        ones as f64 / (self.blocks as f64 * self.sizes().sum::<f64>())
    }

    pub fn estimated_count(&self) -> u64 {
        let entries = self.by_partition().map(|partition| {
            // Each line of a key leaves a given bit of a partition clear with probability 1 - 1/bits.
            let bits = self.blocks as f64 * f64::from(partition.size);
            (-partition.fill.min(1.0 - 0.5 / bits)).ln_1p() / (-1.0 / bits).ln_1p()
        });
        (entries.sum::<f64>() / f64::from(self.layout.key_bits())).round() as u64
    }

    /// The share of all patterns of bits that pass, and the floor that colliding hashes set.
    pub fn predicted_rate(&self) -> f64 {
        let choices = self.blocks as f64 * self.sizes().product::<f64>();
        let passing = self.layout.rate_of_all_lines(self.passing / choices);
        // Where there are more patterns than hashes, a stranger has a key's own pattern more often
        // than `passing` allows for.
        let one_pattern = self.layout.rate_of_all_lines(1.0 / choices);
        let one_hash = 1.0 / self.layout.distinct_hashes(self.blocks);
        let colliding = self.estimated_count() as f64 * (one_hash - one_pattern).max(0.0);
        (passing + colliding).min(1.0)
    }

    fn sizes(&self) -> impl Iterator<Item = f64> {
        self.ones
            .iter()
            .map(|(partition, _)| f64::from(partition.size))
    }
}
