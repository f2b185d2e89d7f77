//! The constants that turn a hash into eight bit positions without dividing.
//!
//! With `x = low + high * 2^24`, the fractional part of `x / p` is that of
//! `low * (1 / p) + high * (2^24 % p / p)`. In 32-bit fixed point, wrapping drops the whole part,
//! and multiplying what is left by `p` gives `x % p`. A bias keeps the rounding errors positive,
//! and they stay under `1 / p`, so the result is exact.

use std::array;
use std::sync::LazyLock;

use crate::partitions::{Layout, Partition};

pub(crate) const LANES: usize = 8;
const LIMB_BITS: u32 = 24;
const LIMB_MASK: u32 = (1 << LIMB_BITS) - 1;
/// Makes a byte shuffle write zero.
const NO_BYTE: u8 = 0x80;
const ONLY_THIRD_BYTE: u32 = u32::from_le_bytes([NO_BYTE, NO_BYTE, 0, NO_BYTE]);

/// Eight partitions, one in each 32-bit lane. Sizes and starts sit in the upper 16 bits of their
/// lane, where a 16-bit multiply leaves its result. What an AVX2 lookup needs comes first.
#[derive(Debug)]
#[repr(C, align(64))]
#[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
pub(crate) struct Lanes {
    /// A byte shuffle that puts the hash's high limb in every lane.
    pub high_limb: [[u8; 4]; LANES],
    pub low_factor: [u32; LANES],
    pub high_factor: [u32; LANES],
    pub bias: [u32; LANES],
    pub size: [u32; LANES],
    /// `start`, but counted from bit 128 in the last four lanes. The first four partitions end by
    /// bit 384 and the others start from bit 128, so each half of a vector needs only 48 bytes.
    /// All bytes but the position's lowest are marked for a shuffle to ignore.
    pub window_start: [u32; LANES],
    /// Keeps a position's low three bits, and the marks that `window_start` puts around it.
    pub bit_in_byte: [u32; LANES],
    /// `1 << i` at index `i`, for a byte shuffle to look up.
    pub byte_masks: [[u8; 8]; LANES / 2],

    pub start: [u32; LANES],
    /// A byte shuffle that packs the lanes' upper 16 bits together.
    pub upper_halves: [[u8; 8]; LANES / 2],
    /// At most two of these partitions reach into any 32-bit word of a block.
    pub first_owners: Owners,
    pub last_owners: Owners,
    pub ones: [u32; LANES],
}

impl Lanes {
    /// The lanes of a layout, and a second set if it has more than eight partitions. Spare lanes
    /// repeat a partition, which changes no answer.
    pub fn of(layout: Layout) -> (&'static Self, Option<&'static Self>) {
        static ALL: LazyLock<Vec<(Lanes, Option<Lanes>)>> = LazyLock::new(|| {
            let sets = |layout: Layout| {
                // Cut the partitions into eight slices, and take the first and the last of each.
                let all: Vec<_> = layout.partitions().collect();
                let first = |lane| all[lane * all.len() / LANES];
                let last = |lane| all[(lane + 1) * all.len() / LANES - 1];
                let second = (all.len() > LANES).then(|| Lanes::new(array::from_fn(last)));
                (Lanes::new(array::from_fn(first)), second)
            };
            Layout::all().map(sets).collect()
        });
        let (first, second) = &ALL[layout.index()];
        (first, second.as_ref())
    }

    fn new(partitions: [Partition; LANES]) -> Self {
        let reciprocals = partitions.map(|partition| Reciprocal::new(partition.size));
        Self {
            low_factor: reciprocals.map(|reciprocal| reciprocal.factors[0]),
            high_factor: reciprocals.map(|reciprocal| reciprocal.factors[1]),
            bias: reciprocals.map(|reciprocal| reciprocal.bias),
            size: partitions.map(|partition| partition.size << 16),
            start: partitions.map(|partition| partition.start << 16),
            window_start: array::from_fn(|lane| {
                let window = if lane < LANES / 2 { 0 } else { 128 };
                partitions[lane].start.wrapping_sub(window) << 16 | ONLY_THIRD_BYTE
            }),
            first_owners: Owners::new(&partitions, |bit| {
                partitions
                    .iter()
                    .position(|partition| partition.end() > bit)
            }),
            last_owners: Owners::new(&partitions, |bit| {
                partitions
                    .iter()
                    .rposition(|partition| partition.start < bit + 32)
            }),
            high_limb: [[3, 4, 5, NO_BYTE]; LANES],
            upper_halves: [[2, 3, 6, 7, 10, 11, 14, 15]; LANES / 2],
            ones: [1; LANES],
            bit_in_byte: [7 << 16 | ONLY_THIRD_BYTE; LANES],
            byte_masks: [array::from_fn(|bit| 1 << bit); LANES / 2],
        }
    }

    /// The key's bit in each lane's partition, counted from the start of the block.
    #[inline]
    pub fn positions(&self, hash: u64) -> [u16; LANES] {
        let (low, high) = (hash as u32, (hash >> LIMB_BITS) as u32 & LIMB_MASK);
        array::from_fn(|lane| {
            let fraction = (low.wrapping_mul(self.low_factor[lane]))
                .wrapping_add(high.wrapping_mul(self.high_factor[lane]))
                .wrapping_add(self.bias[lane]);
            (((fraction >> 16) * (self.size[lane] >> 16) + self.start[lane]) >> 16) as u16
        })
    }
}

/// For each 32-bit word of a block, one of the partitions that reach into it.
#[derive(Debug)]
#[repr(C)]
#[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
pub(crate) struct Owners {
    /// A byte shuffle that picks the owner's remainder from eight of 16 bits.
    pub shuffle: [[u8; 4]; 2 * LANES],
    /// The owner's start, counted from the start of the word.
    pub start: [u32; 2 * LANES],
}

impl Owners {
    fn new(partitions: &[Partition; LANES], lane_at: impl Fn(u32) -> Option<usize>) -> Self {
        // A word that no partition reaches may pick any: its bit lies outside the word.
        let owners =
            array::from_fn(|word| 32 * word as u32).map(|bit| (bit, lane_at(bit).unwrap_or(0)));
        Self {
            shuffle: owners.map(|(_, lane)| [2 * lane as u8, 2 * lane as u8 + 1, NO_BYTE, NO_BYTE]),
            start: owners.map(|(bit, lane)| partitions[lane].start.wrapping_sub(bit)),
        }
    }
}

/// Division by one size, in fixed point.
#[derive(Clone, Copy)]
struct Reciprocal {
    factors: [u32; 2],
    bias: u32,
}

impl Reciprocal {
    fn new(size: u32) -> Self {
        let size = f64::from(size);
        let unit = (1u64 << 32) as f64;
        let exact = [1.0, f64::from(1 << LIMB_BITS) % size].map(|weight| weight * unit / size);
        let errors = exact.map(|factor| (factor.round() - factor) * f64::from(LIMB_MASK));
        // Keeping only the fraction's upper 16 bits loses up to 2^16 more.
        let worst_loss: f64 = errors.iter().map(|error| -error.min(0.0)).sum();
        let worst_gain: f64 = errors.iter().map(|error| error.max(0.0)).sum();
        let bias = (worst_loss + 65_536.0).ceil() + 1.0;
        assert!(
            bias + worst_gain < unit / size,
            "remainders by {size} would not be exact"
        );
        // The low limb is passed unmasked, so the high factor takes back what its extra byte adds.
        let [low, high] = exact.map(|factor| factor.round() as u32);
        Self {
            factors: [low, high.wrapping_sub(low << LIMB_BITS)],
            bias: bias as u32,
        }
    }
}
