//! The constants that let an x86 vector turn a hash into eight bit positions without dividing.

use std::array;

use super::reciprocal::Reciprocal;
use crate::partitions::{Partition, VECTOR_LANES as LANES};

/// Makes a byte shuffle write zero.
const NO_BYTE: u8 = 0x80;
const ONLY_THIRD_BYTE: u32 = u32::from_le_bytes([NO_BYTE, NO_BYTE, 0, NO_BYTE]);

/// Eight partitions, one in each 32-bit lane. Sizes and starts sit in the upper 16 bits of their
/// lane, where a 16-bit multiply leaves its result. What an AVX2 lookup needs comes first.
#[derive(Debug)]
#[repr(C, align(64))]
pub(super) struct Lanes {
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
    pub ones: [u32; LANES],

    /// At most two of these partitions reach into any 32-bit word of a block.
    pub first_owners: Owners,
    pub last_owners: Owners,
    /// A word permute that packs the lanes' upper 16 bits together, four times over.
    pub odd_words: [[u16; LANES]; 4],
    /// A byte shuffle that packs them together within each half of a vector.
    pub upper_halves: [[u8; 8]; LANES / 2],
}

impl Lanes {
    pub fn new(partitions: [Partition; LANES]) -> Self {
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
            odd_words: [[1, 3, 5, 7, 9, 11, 13, 15]; 4],
            ones: [1; LANES],
            bit_in_byte: [7 << 16 | ONLY_THIRD_BYTE; LANES],
            byte_masks: [array::from_fn(|bit| 1 << bit); LANES / 2],
        }
    }
}

/// For each 32-bit word of a block, one of the partitions that reach into it.
#[derive(Debug)]
#[repr(C)]
pub(super) struct Owners {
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
