//! The false-positive rate of a blocked, partitioned filter, and the sizes that follow from it.
//!
//! A block that holds `j` keys passes a stranger with probability `Π (1 - (1 - 1/p)^j)` over its
//! partition sizes `p`, and `j` is binomial. A key of several lines counts once in each, and a
//! stranger must pass as many blocks. Only IEEE arithmetic and square roots are used, so every
//! platform arrives at the same size.

use std::cell::Cell;
use std::sync::OnceLock;

use crate::error::{Error, check_capacity, check_fraction};
use crate::partitions::{BLOCK_BITS, Layout, MAX_PARTITIONS};

/// 1 TiB.
const MAX_BLOCKS: u64 = 1 << 34;
/// A rate that needs more than this many blocks for each key is refused.
const MAX_BLOCKS_PER_KEY: u64 = 4;
/// At one bit a key, the densest allowed, a block never holds more keys than this.
const MAX_LOAD: usize = 768;
/// The rate at one bit a key, rounded up. No filter is made denser than that.
pub(crate) const HIGHEST_RATE: f64 = 0.64;
/// The allowance for chance, in standard deviations of the rate from one set of keys to another.
const DEVIATIONS: f64 = 4.0;
/// The share of filters whose fullest block may be fuller than allowed for.
const CROWDING_RISK: f64 = 1e-5;
/// Above this rate a key has one line. Several would shrink only small filters, and by few bytes.
const HIGHEST_RATE_FOR_SEVERAL_LINES: f64 = 2e-4;
/// Several lines slow inserts and hits, so they must shrink a filter to this share of its size.
const WORTHWHILE_SHARE: f64 = 0.9;

/// The size and layout of a filter.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Shape {
    pub blocks: u64,
    pub layout: Layout,
}

impl Shape {
    pub fn for_bits_per_key(keys: u64, bits: f64) -> Result<Self, Error> {
        check_capacity(keys)?;
        if !(1.0..=64.0).contains(&bits) {
            return Err(Error::OutOfRange {
                name: "bits per key",
                allowed: "from 1 to 64",
                value: bits,
            });
        }
        match (keys as f64 * bits / f64::from(BLOCK_BITS)).ceil() as u64 {
            blocks @ ..=MAX_BLOCKS => Ok(Self::of(keys, blocks, Layout::one_line_for)),
            _ => Err(Error::TooLarge { keys }),
        }
    }

    /// A shape that keeps `rate` even with an unlucky set of keys.
    pub fn for_rate(keys: u64, rate: f64) -> Result<Self, Error> {
        // The search is nearly all of the cost of a small filter, and a program that makes many
        // of those makes them alike.
        thread_local!(static LAST: Cell<Option<((u64, f64), Shape)>> = const { Cell::new(None) });
        if let Some((asked, shape)) = LAST.get()
            && asked == (keys, rate)
        {
            return Ok(shape);
        }
        let shape = Self::choose(keys, rate)?;
        LAST.set(Some(((keys, rate), shape)));
        Ok(shape)
    }

    fn choose(keys: u64, rate: f64) -> Result<Self, Error> {
        check_capacity(keys)?;
        check_fraction("the false-positive rate", rate)?;
        let one_line = Self::smallest(keys, rate, Layout::one_line_for);
        if rate > HIGHEST_RATE_FOR_SEVERAL_LINES {
            return one_line;
        }
        match (
            one_line,
            Self::smallest(keys, rate, Layout::several_lines_for),
        ) {
            (Ok(one), Ok(several))
                if several.blocks as f64 > WORTHWHILE_SHARE * one.blocks as f64 =>
            {
                Ok(one)
            }
            (Ok(one), Err(_)) => Ok(one),
            (_, several) => several,
        }
    }

    /// The fewest blocks that keep `rate`, given the layout for each number of bits a key.
    fn smallest(keys: u64, rate: f64, layout_for: fn(f64) -> Layout) -> Result<Self, Error> {
        let shape = |blocks| Self::of(keys, blocks, layout_for);
        let enough = |blocks| shape(blocks).unlucky_rate(keys) <= rate;
        let mut low = fewest_blocks(keys, layout_for(1.0));
        let mut high = keys.saturating_mul(MAX_BLOCKS_PER_KEY).min(MAX_BLOCKS);
        if low > high {
            return Err(Error::TooLarge { keys });
        }
        if !enough(high) {
            return Err(match high {
                MAX_BLOCKS if shape(high).collision_rate(keys) < rate => Error::TooLarge { keys },
                _ => Error::RateTooLow { keys, rate },
            });
        }
        while low < high {
            let middle = low.midpoint(high);
            if enough(middle) {
                high = middle
            } else {
                low = middle + 1
            }
        }
        Ok(shape(high))
    }

    fn of(keys: u64, blocks: u64, layout_for: fn(f64) -> Layout) -> Self {
        let bits_per_key = blocks as f64 * f64::from(BLOCK_BITS) / keys as f64;
        Self {
            blocks,
            layout: layout_for(bits_per_key),
        }
    }

    /// The rate with `keys` keys, averaged over all sets of keys; 1 below one bit a key and line.
    pub fn mean_rate(self, keys: u64) -> f64 {
        if fewest_blocks(keys, self.layout) > self.blocks {
            return 1.0;
        }
        let loads = load_shares(self.entries(keys), self.blocks);
        let mean = expectation(&loads, self.layout, |_, rate| rate.mean);
        self.layout.rate_of_all_lines(mean) + self.collision_rate(keys)
    }

    /// A rate that hardly any set of `keys` keys exceeds. Many blocks average out, and four
    /// deviations cover them; among few blocks, one crowded block can outweigh all the rest.
    fn unlucky_rate(self, keys: u64) -> f64 {
        let blocks = self.blocks as f64;
        let loads = load_shares(self.entries(keys), self.blocks);
        let mean = expectation(&loads, self.layout, |_, rate| rate.mean);

        let mut risk = 0.0;
        let fullest = loads.iter().rposition(|share| {
            risk += share * blocks;
            risk > CROWDING_RISK
        });
        let likely = &loads[..=fullest.unwrap_or(0)];
        let crowding = (block_rates(self.layout)[likely.len() - 1].mean - mean) / blocks;

        // The loads have a fixed sum, so what varies in step with a block's load cancels out.
        let load = self.entries(keys) as f64 / blocks;
        let slope = expectation(likely, self.layout, |j, rate| (j - load) * rate.mean) / load;
        let variance = expectation(likely, self.layout, |j, rate| {
            let residual = rate.mean - mean - slope * (j - load);
            rate.variance + residual * residual
        });
        let spread_squared = DEVIATIONS * DEVIATIONS * variance / blocks;

        let line_rate = mean + (spread_squared + crowding * crowding).sqrt();
        self.layout.rate_of_all_lines(line_rate) + self.collision_rate(keys)
    }

    /// The sum of the blocks' loads.
    fn entries(self, keys: u64) -> u64 {
        keys * u64::from(self.layout.lines())
    }

    /// The chance that the filter cannot tell a stranger's hash from some key's.
    fn collision_rate(self, keys: u64) -> f64 {
        keys as f64 / self.layout.distinct_hashes(self.blocks)
    }
}

/// One bit for each line of each key.
fn fewest_blocks(keys: u64, layout: Layout) -> u64 {
    keys.saturating_mul(layout.lines().into())
        .div_ceil(BLOCK_BITS.into())
}

/// The share of blocks that hold 0, 1, 2, ... keys, up to where it has become negligible.
fn load_shares(keys: u64, blocks: u64) -> Vec<f64> {
    let load = keys as f64 / blocks as f64;
    let last = ((load + 10.0 * load.sqrt() + 20.0) as u64).min(keys) as usize;
    let mut shares = vec![0.0; last + 1];
    if blocks == 1 {
        shares[last] = 1.0;
        return shares;
    }
    // Relative weights, which span up to 308 powers of ten.
    shares[0] = 1e-150;
    for j in 0..last {
        let step = (keys - j as u64) as f64 / ((j + 1) as f64 * (blocks - 1) as f64);
        shares[j + 1] = shares[j] * step;
    }
    let scale = 1.0 / shares.iter().sum::<f64>();
    shares.iter_mut().for_each(|share| *share *= scale);
    shares
}

fn expectation(loads: &[f64], layout: Layout, of: impl Fn(f64, &BlockRate) -> f64) -> f64 {
    let terms = loads.iter().zip(block_rates(layout)).zip(0..);
    terms
        .map(|((share, rate), j)| share * of(f64::from(j), rate))
        .sum()
}

/// The rate of one block with a known load. It varies because keys may share bits.
struct BlockRate {
    mean: f64,
    variance: f64,
}

/// Indexed by load, and computed once so that sizing a filter takes microseconds.
fn block_rates(layout: Layout) -> &'static [BlockRate] {
    static TABLES: [OnceLock<Vec<BlockRate>>; MAX_PARTITIONS] =
        [const { OnceLock::new() }; MAX_PARTITIONS];
    TABLES[layout.index()].get_or_init(|| {
        let mut moments = vec![(1.0, 1.0); MAX_LOAD + 1];
        for size in layout
            .partitions()
            .map(|partition| f64::from(partition.size))
        {
            // The chances that one given bit, and that two given bits, are still clear.
            let (mut one_clear, mut two_clear) = (1.0, 1.0);
            for (mean, square) in &mut moments {
                let both_set = 1.0 - 2.0 * one_clear + two_clear;
                *mean *= 1.0 - one_clear;
                *square *= (1.0 - one_clear + (size - 1.0) * both_set) / size;
                one_clear *= 1.0 - 1.0 / size;
                two_clear *= 1.0 - 2.0 / size;
            }
        }
        let rate = |(mean, square): (f64, f64)| BlockRate {
            mean,
            variance: (square - mean * mean).max(0.0),
        };
        moments.into_iter().map(rate).collect()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mean_rate(bits_per_key: f64, layout: Layout) -> f64 {
        Shape {
            blocks: (bits_per_key * 1e6) as u64,
            layout,
        }
        .mean_rate(512_000_000)
    }

    #[test]
    fn the_chosen_layout_is_within_seven_percent_of_the_best() {
        for bits in (10..=640).map(|tenths| f64::from(tenths) / 10.0) {
            let best = Layout::all_of_one_line()
                .map(|layout| mean_rate(bits, layout))
                .fold(1.0, f64::min);
            assert!(
                mean_rate(bits, Layout::one_line_for(bits)) <= best * 1.07,
                "{bits} bits a key"
            );
        }
    }

    /// Many blocks make the load Poisson, and then a lone partition has a closed form.
    #[test]
    fn one_partition_matches_the_textbook() {
        for bits in [1.0, 2.0, 10.0, 64.0] {
            let textbook = 1.0 - f64::exp(-1.0 / bits);
            assert!((mean_rate(bits, Layout::one_line_for(1.0)) / textbook - 1.0).abs() < 1e-6);
        }
    }

    #[test]
    fn every_small_shape_has_a_rate() {
        for blocks in 1..=4 {
            for keys in 1..=blocks * 512 {
                let shape = Shape::of(keys, blocks, Layout::one_line_for);
                let (mean, unlucky) = (shape.mean_rate(keys), shape.unlucky_rate(keys));
                assert!(
                    0.0 < mean && mean <= unlucky && mean < HIGHEST_RATE,
                    "{keys} in {blocks}"
                );
            }
        }
    }
}
