//! A standard Bloom filter, the baseline that the OHBF is measured against.

use std::f64::consts::LN_2;
use std::ops::Deref;

use crate::base::prefetch;

/// One array of bits, probed by double hashing (Kirsch and Mitzenmacher): probe `i` is at
/// `hash + i * step`, scaled to the array, and may land in any cache line.
#[derive(Debug, Clone)]
pub struct BloomFilter<B = Vec<u8>> {
    pub(super) bits: B,
    pub(super) probes: u8,
}

impl BloomFilter {
    /// An empty filter with the best number of probes for its size.
    #[must_use]
    pub fn new(keys: u64, bits_per_key: f64) -> Self {
        let bytes = (keys as f64 * bits_per_key / 8.0).ceil().max(8.0);
        Self {
            bits: vec![0; bytes as usize],
            probes: (bits_per_key * LN_2).round().max(1.0) as u8,
        }
    }

    /// Adds the key with this hash.
    #[inline]
    pub fn insert_hash(&mut self, hash: u64) {
        for (byte, mask) in positions(hash, self.probes, self.bits.len()) {
            self.bits[byte] |= mask;
        }
    }

    pub(super) fn predicted_rate(&self) -> f64 {
        let set: u64 = self
            .bits
            .iter()
            .map(|byte| u64::from(byte.count_ones()))
            .sum();
        (set as f64 / (self.bits.len() * 8) as f64).powi(self.probes.into())
    }
}

impl<B: Deref<Target = [u8]>> BloomFilter<B> {
    /// `false` is certain: the key with this hash was never added.
    pub fn contains_hash(&self, hash: u64) -> bool {
        positions(hash, self.probes, self.bits.len())
            .all(|(byte, mask)| self.bits[byte] & mask != 0)
    }

    /// Half the bits are set, so most absent keys are settled by their first two.
    pub(super) fn prefetch(&self, hash: u64) {
        positions(hash, 2, self.bits.len()).for_each(|(byte, _)| prefetch::line(&self.bits[byte]));
    }
}

/// The byte and the mask of each probe.
#[inline]
fn positions(hash: u64, probes: u8, bytes: usize) -> impl Iterator<Item = (usize, u8)> {
    let step = hash.rotate_left(32);
    (0..u64::from(probes)).map(move |probe| {
        let point = hash.wrapping_add(probe.wrapping_mul(step));
        let bit = ((u128::from(point) * (bytes as u128 * 8)) >> 64) as u64;
        ((bit / 8) as usize, 1 << (bit % 8))
    })
}
