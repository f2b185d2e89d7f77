//! The probe on 64-bit ARM: eight remainders from two vectors, and one table lookup in the block.

#![allow(unsafe_code)]

use std::arch::aarch64::*;

use super::reciprocal::{LIMB_BITS, LIMB_MASK, Reciprocal};
use crate::partitions::{BLOCK_BYTES, Block, Partition, VECTOR_LANES as LANES};

/// Eight partitions, one in each lane.
pub(super) struct Lanes {
    low_factor: [u32; LANES],
    high_factor: [u32; LANES],
    bias: [u32; LANES],
    size: [u16; LANES],
    start: [u16; LANES],
}

impl Lanes {
    pub fn new(partitions: [Partition; LANES]) -> Self {
        let reciprocals = partitions.map(|partition| Reciprocal::new(partition.size));
        Self {
            low_factor: reciprocals.map(|reciprocal| reciprocal.factors[0]),
            high_factor: reciprocals.map(|reciprocal| reciprocal.factors[1]),
            bias: reciprocals.map(|reciprocal| reciprocal.bias),
            size: partitions.map(|partition| partition.size as u16),
            start: partitions.map(|partition| partition.start as u16),
        }
    }

    /// Whether the key's eight bits are set.
    #[inline(always)]
    pub fn contains(&self, block: &Block, hash: u64) -> bool {
        let (bytes, masks) = self.bits(hash);
        // SAFETY: every aarch64 CPU has NEON, and the load reads the block's 64 bytes.
        unsafe {
            let found = vqtbl4_u8(vld1q_u8_x4(block.as_ptr()), bytes);
            vget_lane_u64::<0>(vreinterpret_u64_u8(vbic_u8(masks, found))) == 0
        }
    }

    /// Sets the key's eight bits. NEON cannot scatter, so each takes a store of its own.
    #[inline(always)]
    pub fn insert(&self, block: &mut Block, hash: u64) {
        let (bytes, masks) = self.bits(hash);
        // SAFETY: every aarch64 CPU has NEON.
        let [bytes, masks] = [bytes, masks]
            .map(|lanes| unsafe { vget_lane_u64::<0>(vreinterpret_u64_u8(lanes)) }.to_le_bytes());
        for (byte, mask) in bytes.into_iter().zip(masks) {
            block[usize::from(byte) % BLOCK_BYTES] |= mask;
        }
    }

    /// For each lane, which byte of the block holds the key's bit, and the bit's mask in it.
    #[inline(always)]
    fn bits(&self, hash: u64) -> (uint8x8_t, uint8x8_t) {
        let (low, high) = (hash as u32, (hash >> LIMB_BITS) as u32 & LIMB_MASK);
        // SAFETY: every aarch64 CPU has NEON, and each load reads one whole array.
        unsafe {
            let low_factor = vld1q_u32_x2(self.low_factor.as_ptr());
            let high_factor = vld1q_u32_x2(self.high_factor.as_ptr());
            let bias = vld1q_u32_x2(self.bias.as_ptr());
            let (size, start) = (
                vld1q_u16(self.size.as_ptr()),
                vld1q_u16(self.start.as_ptr()),
            );

            let first = vmlaq_n_u32(vmlaq_n_u32(bias.0, low_factor.0, low), high_factor.0, high);
            let second = vmlaq_n_u32(vmlaq_n_u32(bias.1, low_factor.1, low), high_factor.1, high);
            let fractions = upper_halves(first, second);
            let remainders = upper_halves(
                vmull_u16(vget_low_u16(fractions), vget_low_u16(size)),
                vmull_high_u16(fractions, size),
            );
            let positions = vaddq_u16(remainders, start);
            let bit_in_byte = vreinterpret_s8_u8(vand_u8(vmovn_u16(positions), vdup_n_u8(7)));
            (
                vshrn_n_u16::<3>(positions),
                vshl_u8(vdup_n_u8(1), bit_in_byte),
            )
        }
    }
}

#[inline(always)]
fn upper_halves(first: uint32x4_t, second: uint32x4_t) -> uint16x8_t {
    // SAFETY: every aarch64 CPU has NEON.
    unsafe { vshrn_high_n_u32::<16>(vshrn_n_u32::<16>(first), second) }
}
