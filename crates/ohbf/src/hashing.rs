//! From a key to its hash, and from the hash to its block. Both are part of the stored format.

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

/// The hash that every filter without a seed uses for `key`: XXH3-64 with seed 0.
///
/// Compute it once to ask many filters about one key. The `_hash` methods also take the output
/// of any other good 64-bit hash, as long as a filter is always given the same one. They do not
/// mix their input, so counters and other raw integers will not do.
///
/// ```
/// let mut filter = ohbf::Filter::with_rate(100, 0.01)?;
/// filter.insert("pear");
/// assert!(filter.contains_hash(ohbf::hash(b"pear")));
/// # Ok::<(), ohbf::Error>(())
/// ```
#[inline]
#[must_use]
pub fn hash(key: &[u8]) -> u64 {
    xxh3_64(key)
}

#[inline(always)]
pub(crate) fn seeded_hash(key: &[u8], seed: u64) -> u64 {
    xxh3_64_with_seed(key, seed)
}

/// Maps a hash evenly onto `0..blocks` by its high bits.
#[inline(always)]
pub(crate) fn block_index(hash: u64, blocks: usize) -> usize {
    ((u128::from(hash) * blocks as u128) >> 64) as usize
}
