//! What the bits that are set say about a filter.

use crate::partitions::{Block, Layout};

/// How full one partition is, over all blocks.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct PartitionFill {
    /// The partition's size in bits.
    pub size: u32,
    /// The share of its bits that are set, from 0 to 1.
    pub fill: f64,
}

pub(crate) fn by_partition(
    layout: Layout,
    blocks: impl ExactSizeIterator<Item = Block>,
) -> Vec<PartitionFill> {
    let count = blocks.len() as f64;
    let mut totals: Vec<_> = layout.partitions().map(|part| (part, 0)).collect();
    for block in blocks {
        for (partition, ones) in &mut totals {
            *ones += u64::from(partition.ones(&block));
        }
    }
    let fills = totals.into_iter().map(|(partition, ones)| PartitionFill {
        size: partition.size,
        fill: ones as f64 / (count * f64::from(partition.size)),
    });
    fills.collect()
}

pub(crate) fn overall(layout: Layout, blocks: impl ExactSizeIterator<Item = Block>) -> f64 {
    let (mut ones, mut bits) = (0.0, 0.0);
    for partition in by_partition(layout, blocks) {
        ones += partition.fill * f64::from(partition.size);
        bits += f64::from(partition.size);
    }
    ones / bits
}

pub(crate) fn estimated_count(layout: Layout, blocks: impl ExactSizeIterator<Item = Block>) -> u64 {
    let (count, mut sum) = (blocks.len() as f64, 0.0);
    for partition in by_partition(layout, blocks) {
        // Each key leaves a given bit of a partition clear with probability 1 - 1/bits.
        let bits = count * f64::from(partition.size);
        sum += (-partition.fill.min(1.0 - 0.5 / bits)).ln_1p() / (-1.0 / bits).ln_1p();
    }
    (sum / f64::from(layout.count())).round() as u64
}

/// The mean, over blocks, of the product of their partitions' fills.
pub(crate) fn predicted_rate(layout: Layout, blocks: impl ExactSizeIterator<Item = Block>) -> f64 {
    let partitions: Vec<_> = layout.partitions().collect();
    let patterns: f64 = partitions
        .iter()
        .map(|partition| f64::from(partition.size))
        .product();
    let passing = |block: Block| -> f64 {
        partitions
            .iter()
            .map(|partition| f64::from(partition.ones(&block)))
            .product()
    };
    let count = blocks.len() as f64;
    blocks.map(|block| passing(block) / patterns).sum::<f64>() / count
}
