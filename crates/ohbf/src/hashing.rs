//! From a key to its hash, and from the hash to its blocks. Both are part of the stored format.

use std::hash::{Hash, Hasher};

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

/// The hash that every filter without a seed uses for `key`: XXH3-64 with seed 0.
///
/// Compute it once to ask many filters about one key. The `_hash` methods also take the output
/// of any other good 64-bit hash, as long as a filter is always given the same one. They do not
/// mix their input, so ids and other raw integers will not do: see [`hash_value`].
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

/// The hash that the `_value` methods of every filter without a seed use for `value`.
///
/// Look a value up with the type that it was inserted with: `7u32` is not `7u64`, and the value
/// `"a"` is not the key `"a"`. An integer hashes as its `to_le_bytes()` would as a key.
///
/// ```
/// let mut filter = ohbf::Filter::with_rate(100, 0.01)?;
/// filter.insert_value(42u64);
/// filter.insert_value((7u32, "eu"));
/// assert!(filter.contains_value((7u32, "eu")));
/// assert!(filter.contains_hash(ohbf::hash_value(42u64)) && filter.contains(42u64.to_le_bytes()));
/// # Ok::<(), ohbf::Error>(())
/// ```
///
/// # Saved filters
///
/// Integers are hashed little-endian, and `usize` and `isize` as 64 bits. So these have the same
/// bits on every platform: integers, `bool`, `char`, strings, slices of bytes, and the tuples,
/// options and derived structs and enums made of them.
///
/// A slice, array or `Vec` of wider integers is hashed as it lies in memory, so it depends on byte
/// order, and for `usize` on its width. Paths and OS strings depend on the system. Rust also does
/// not promise that `Hash` feeds the same bytes in every release. For a filter that must outlive
/// its compiler, use integers alone, or give [`hash`] bytes that you encode.
#[inline]
#[must_use]
pub fn hash_value(value: impl Hash) -> u64 {
    seeded_hash_value(value, 0)
}

#[inline(always)]
pub(crate) fn seeded_hash_value(value: impl Hash, seed: u64) -> u64 {
    let mut hasher = ValueHasher {
        seed,
        piece: [0; PIECE_BYTES],
        len: 0,
    };
    value.hash(&mut hasher);
    hasher.finish()
}

const PIECE_BYTES: usize = 64;

/// Hashes a value's bytes in pieces of 64, each seeded with the hash of the one before. Most values
/// are one piece, and XXH3's own streaming state is too large to set up for each of them.
struct ValueHasher {
    seed: u64,
    piece: [u8; PIECE_BYTES],
    len: usize,
}

/// The signed integers of a fixed width come to these by default.
macro_rules! little_endian {
    ($($write:ident: $type:ty as $stored:ty),*) => {$(
        #[inline(always)]
        fn $write(&mut self, number: $type) {
            self.write(&(number as $stored).to_le_bytes());
        }
    )*};
}

impl Hasher for ValueHasher {
    #[inline(always)]
    fn write(&mut self, mut bytes: &[u8]) {
        while bytes.len() > PIECE_BYTES - self.len {
            let (fitting, rest) = bytes.split_at(PIECE_BYTES - self.len);
            self.piece[self.len..].copy_from_slice(fitting);
            (self.seed, self.len, bytes) = (seeded_hash(&self.piece, self.seed), 0, rest);
        }
        self.piece[self.len..][..bytes.len()].copy_from_slice(bytes);
        self.len += bytes.len();
    }

    little_endian!(write_u16: u16 as u16, write_u32: u32 as u32, write_u64: u64 as u64);
    little_endian!(write_u128: u128 as u128, write_usize: usize as u64, write_isize: isize as i64);

    #[inline(always)]
    fn finish(&self) -> u64 {
        seeded_hash(&self.piece[..self.len], self.seed)
    }
}

/// The hashes that choose the block and the bits of each of a key's lines. The first is the key's
/// own, and the others are the outputs of SplitMix64 seeded with it.
#[inline(always)]
pub(crate) fn line_hashes(hash: u64, lines: u8) -> impl Iterator<Item = u64> {
    std::iter::once(hash).chain(later_line_hashes(hash, lines))
}

/// [`line_hashes`] without the first.
#[inline(always)]
pub(crate) fn later_line_hashes(hash: u64, lines: u8) -> impl Iterator<Item = u64> {
    (1..u64::from(lines)).map(move |line| {
        let mixed = hash.wrapping_add(line.wrapping_mul(0x9e37_79b9_7f4a_7c15));
        let mixed = (mixed ^ mixed >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    })
}

/// Maps a hash evenly onto `0..blocks` by its high bits.
#[inline(always)]
pub(crate) fn block_index(hash: u64, blocks: usize) -> usize {
    ((u128::from(hash) * blocks as u128) >> 64) as usize
}
