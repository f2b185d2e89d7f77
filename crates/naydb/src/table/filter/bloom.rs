//! A standard Bloom filter, the baseline that the OHBF is measured against.

use std::f64::consts::LN_2;
use std::ops::Deref;

use crate::base::encoding::Format;
use crate::structures::prefetch;

/// One array of bits. Each probe may land in any cache line.
#[derive(Debug, Clone)]
pub struct BloomFilter<B = Vec<u8>> {
    pub(super) bits: B,
    pub(super) probes: u8,
    format: Format,
}

impl BloomFilter {
    /// An empty filter with the best number of probes for its size.
    #[must_use]
    pub fn new(keys: u64, bits_per_key: f64) -> Self {
        let bytes = (keys as f64 * bits_per_key / 8.0).ceil().max(8.0);
        Self {
            bits: vec![0; bytes as usize],
            probes: (bits_per_key * LN_2).round().max(1.0) as u8,
            format: Format::CURRENT,
        }
    }

    /// Adds the key with this hash.
    #[inline]
    pub fn insert_hash(&mut self, hash: u64) {
        for (byte, mask) in positions(hash, self.probes, self.bits.len(), self.format) {
            self.bits[byte] |= mask;
        }
    }

    /// The chance that a stranger finds all its bits set, or else has the hash of one of the `keys`.
    pub(super) fn predicted_rate(&self, keys: u64) -> f64 {
        let set: u64 = self
            .bits
            .iter()
            .map(|byte| u64::from(byte.count_ones()))
            .sum();
        let all_set = (set as f64 / (self.bits.len() * 8) as f64).powi(self.probes.into());
        let same_hash = keys as f64 / 2f64.powi(64);
        all_set + (1.0 - all_set) * same_hash
    }
}

impl<B: Deref<Target = [u8]>> BloomFilter<B> {
    pub(super) fn stored(bits: B, probes: u8, format: Format) -> Option<Self> {
        (!bits.is_empty()).then_some(Self {
            bits,
            probes,
            format,
        })
    }

    /// `false` is certain: the key with this hash was never added.
    pub fn contains_hash(&self, hash: u64) -> bool {
        positions(hash, self.probes, self.bits.len(), self.format)
            .all(|(byte, mask)| self.bits[byte] & mask != 0)
    }

    /// Half the bits are set, so most absent keys are settled by their first two.
    pub(super) fn prefetch(&self, hash: u64) {
        for (byte, _) in positions(hash, 2, self.bits.len(), self.format) {
            prefetch::line(&self.bits[byte]);
        }
    }
}

/// The byte and the mask of each probe.
///
/// Format 1 adds a fixed step from one probe to the next (double hashing). A key's bits then follow
/// from two positions, which in a small array too many keys share: at 20 bits a key, five keys gave
/// 20 times the predicted rate. Multiplying brings new bits of the hash into each probe.
#[inline]
fn positions(
    hash: u64,
    probes: u8,
    bytes: usize,
    format: Format,
) -> impl Iterator<Item = (usize, u8)> {
    /// From Steele and Vigna's table of multipliers whose successive products are well spread.
    const MULTIPLIER: u64 = 0xF135_7AEA_2E62_A9C5;
    let (factor, step) = match format {
        Format::V1 => (1, hash.rotate_left(32)),
        Format::V2 | Format::V3 => (MULTIPLIER, 0),
    };
    let mut point = hash;
    (0..probes).map(move |_| {
        let bit = ((u128::from(point) * (bytes as u128 * 8)) >> 64) as u64;
        point = point.wrapping_mul(factor).wrapping_add(step);
        ((bit / 8) as usize, 1 << (bit % 8))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_predicted_rate_counts_the_floor_that_colliding_hashes_set() {
        let mut filter = BloomFilter::new(1_000, 64.0);
        (1..=3).for_each(|key: u8| filter.insert_hash(ohbf::hash(&[key])));
        assert_eq!(filter.predicted_rate(3), 3.0 / 2f64.powi(64));
    }

    #[test]
    fn small_filters_are_on_their_prediction() {
        let mut rng = fastrand::Rng::with_seed(1);
        for keys in [5, 10, 30, 100] {
            let (mut predicted, mut measured) = (0.0, 0);
            for _ in 0..200 {
                let mut filter = BloomFilter::new(keys, 20.0);
                (0..keys).for_each(|_| filter.insert_hash(rng.u64(..)));
                let strangers = 0..20_000;
                predicted += filter.predicted_rate(keys) * strangers.len() as f64;
                measured += strangers
                    .filter(|_| filter.contains_hash(rng.u64(..)))
                    .count();
            }
            let ratio = measured as f64 / predicted;
            assert!((0.8..1.2).contains(&ratio), "{keys} keys: {ratio}");
        }
    }
}
