//! How a block's 512 bits are cut up. This is stored format: nothing here may change.
//!
//! Partitions lie end to end from bit 0, and bit `i` of a block is bit `i % 8` of byte `i / 8`.
//! A key sets one bit in each: `x % size`, where `x` is the low 48 bits of its hash.
//!
//! In a strict filter a key does so in several blocks, which are called its lines. Each line has
//! a hash of its own, [derived](crate::hashing::line_hashes) from the key's.

pub(crate) const BLOCK_BYTES: usize = 64;
pub(crate) const BLOCK_BITS: u32 = 512;
pub(crate) const MAX_PARTITIONS: usize = 16;
/// Enough for any rate that a 64-bit hash allows.
const MAX_LINES: u8 = 8;
pub(crate) const X_BITS: u32 = 48;
/// How many partitions one vector probes at once.
pub(crate) const VECTOR_LANES: usize = 8;

pub(crate) type Block = [u8; BLOCK_BYTES];

/// For each count, pairwise coprime sizes, so that the remainders are independent, and as near
/// to equal as that allows, which gives the lowest rate.
const SIZES: [&[u32]; MAX_PARTITIONS] = [
    &[512],
    &[255, 257],
    &[169, 171, 172],
    &[125, 127, 129, 131],
    &[97, 101, 103, 105, 106],
    &[77, 81, 83, 85, 89, 97],
    &[67, 69, 71, 73, 76, 77, 79],
    &[53, 59, 61, 63, 65, 67, 71, 73],
    &[47, 49, 53, 55, 57, 59, 61, 64, 67],
    &[41, 43, 47, 49, 51, 52, 53, 55, 59, 61],
    &[31, 37, 41, 43, 46, 47, 49, 51, 53, 55, 59],
    &[25, 29, 31, 37, 41, 43, 46, 47, 49, 51, 53, 59],
    &[23, 25, 29, 31, 34, 37, 39, 41, 43, 47, 49, 53, 61],
    &[19, 23, 25, 26, 27, 29, 31, 37, 41, 43, 47, 49, 53, 61],
    &[13, 17, 19, 23, 29, 31, 32, 33, 35, 37, 41, 43, 47, 53, 59],
    &[
        11, 13, 17, 19, 23, 25, 27, 29, 31, 32, 37, 41, 43, 49, 53, 61,
    ],
];

/// How a block is cut, and in how many blocks a key sets bits.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Layout {
    partitions: u8,
    lines: u8,
}

/// A run of bits in every block.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Partition {
    pub start: u32,
    pub size: u32,
}

impl Layout {
    /// The layout in which a key sets this many bits. No two layouts share that number, so it is
    /// all that is stored.
    pub fn new(key_bits: u8) -> Option<Self> {
        Self::all().find(|layout| layout.key_bits() == key_bits)
    }

    pub fn all() -> impl Iterator<Item = Self> {
        Self::all_of_one_line().chain((2..=MAX_LINES).map(Self::of_lines))
    }

    pub fn all_of_one_line() -> impl Iterator<Item = Self> {
        (1..=MAX_PARTITIONS as u8).map(Self::of_one_line)
    }

    fn of_one_line(partitions: u8) -> Self {
        let lines = 1;
        Self { partitions, lines }
    }

    /// Eight partitions fill a vector. Two lines have nine, since 16 bits name a layout of one line.
    fn of_lines(lines: u8) -> Self {
        let partitions = if lines == 2 { 9 } else { 8 };
        Self { partitions, lines }
    }

    /// The layout of several lines for this density. Up to 16 bits a key, a line wastes only a
    /// tenth of its memory, and passes under 1% of strangers on to the next line.
    pub fn several_lines_for(bits_per_key: f64) -> Self {
        Self::of_lines(((bits_per_key / 16.0).ceil() as u8).clamp(2, MAX_LINES))
    }

    /// The layout of one line with the lowest rate at this density, except that eight partitions,
    /// which fit one vector, are kept until they are 7% behind.
    pub fn one_line_for(bits_per_key: f64) -> Self {
        Self::of_one_line(match bits_per_key {
            ..2.1 => 1,
            ..3.6 => 2,
            ..5.2 => 3,
            ..6.8 => 4,
            ..8.5 => 5,
            ..10.1 => 6,
            ..12.4 => 7,
            ..17.0 => 8,
            ..20.1 => 10,
            ..28.4 => 11,
            ..45.9 => 13,
            _ => 15,
        })
    }

    /// How many partitions a block has.
    pub fn count(self) -> u8 {
        self.partitions
    }

    #[inline(always)]
    pub fn lines(self) -> u8 {
        self.lines
    }

    /// How many bits a key sets in all its lines.
    pub fn key_bits(self) -> u8 {
        self.partitions * self.lines
    }

    /// The place in [`Layout::all_of_one_line`] of the layout that cuts a block as this one does.
    pub fn index(self) -> usize {
        usize::from(self.partitions) - 1
    }

    /// The rate of a filter in which each line has this rate. Not `powi`, whose last digit depends
    /// on the platform.
    pub fn rate_of_all_lines(self, line_rate: f64) -> f64 {
        (0..self.lines).map(|_| line_rate).product()
    }

    /// How many hashes a filter of `blocks` blocks tells apart. One line uses only the block and
    /// `x`, while further lines depend on the whole hash.
    pub fn distinct_hashes(self, blocks: u64) -> f64 {
        match self.lines {
            1 => (u128::from(blocks) << X_BITS).min(1 << 64) as f64,
            _ => (1u128 << 64) as f64,
        }
    }

    pub fn partitions(self) -> impl Iterator<Item = Partition> {
        SIZES[self.index()].iter().scan(0, |end, &size| {
            let start = std::mem::replace(end, *end + size);
            Some(Partition { start, size })
        })
    }
}

impl Partition {
    /// The key's bit within this partition. This is the definition; probes reach the same value
    /// without dividing.
    pub fn remainder(self, hash: u64) -> u32 {
        (hash % (1 << X_BITS) % u64::from(self.size)) as u32
    }

    pub fn end(self) -> u32 {
        self.start + self.size
    }

    /// How many of this partition's bits are set in `block`.
    pub fn ones(self, block: &Block) -> u32 {
        let (words, _) = block.as_chunks();
        let in_word = |word: u32| {
            let from = self.start.saturating_sub(word * 64);
            let to = (self.end() - word * 64).min(64);
            (u64::from_le_bytes(words[word as usize]) << (64 - to) >> (64 - to + from)).count_ones()
        };
        (self.start / 64..self.end().div_ceil(64))
            .map(in_word)
            .sum()
    }
}

#[inline(always)]
pub(crate) fn is_set(block: &Block, bit: u32) -> bool {
    let (words, _) = block.as_chunks();
    u64::from_le_bytes(words[bit as usize / 64 % words.len()]) >> (bit % 64) & 1 == 1
}

#[inline(always)]
pub(crate) fn set(block: &mut Block, bit: u32) {
    block[bit as usize / 8 % BLOCK_BYTES] |= 1 << (bit % 8);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_pairwise_coprime_and_fill_the_block() {
        for (index, sizes) in SIZES.iter().enumerate() {
            assert_eq!(sizes.len(), index + 1);
            assert!((511..=BLOCK_BITS).contains(&sizes.iter().sum()));
            for factor in 2..BLOCK_BITS {
                assert!(
                    sizes.iter().filter(|&size| size % factor == 0).count() <= 1,
                    "{sizes:?}"
                );
            }
        }
    }

    #[test]
    fn each_layout_is_named_by_the_bits_that_a_key_sets() {
        for layout in Layout::all() {
            assert_eq!(Layout::new(layout.key_bits()), Some(layout));
        }
    }

    #[test]
    fn ones_counts_exactly_the_partitions_bits() {
        let mut rng = fastrand::Rng::with_seed(1);
        for partition in Layout::all().flat_map(Layout::partitions) {
            for block in [[0xff; BLOCK_BYTES], std::array::from_fn(|_| rng.u8(..))] {
                let ones = (partition.start..partition.end()).filter(|&bit| is_set(&block, bit));
                assert_eq!(partition.ones(&block) as usize, ones.count());
            }
        }
    }
}
