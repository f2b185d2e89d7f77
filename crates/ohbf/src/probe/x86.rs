//! The vector forms of a probe. [`Lanes::positions`] states the arithmetic in plain Rust.
//!
//! These are assembly because a function that enables AVX2 cannot be inlined into one that does
//! not, and the call costs a fifth of a lookup. The AVX-512 form uses 256-bit vectors, which are
//! wide enough and never lower the CPU's clock.

#![allow(unsafe_code)]

use std::arch::asm;
use std::mem::offset_of;

use super::lanes::{LANES, Lanes};
use crate::partitions::Block;

/// Leaves each lane's remainder in the upper half of its lane of `ymm0`, and zero in the lower,
/// then runs the given instructions. All vector registers count as changed, since `vzeroupper`,
/// which spares the surrounding SSE code a stall, touches them all.
macro_rules! with_remainders {
    ($lanes:expr, $hash:expr, [$($line:literal),* $(,)?], $($operands:tt)*) => {
        asm!(
            "vmovq xmm0, {hash}",
            "vpbroadcastq ymm0, xmm0",
            "vpshufb ymm1, ymm0, [{lanes} + {high_limb}]",
            "vpshufb ymm0, ymm0, [{lanes} + {low_limb}]",
            "vpmulld ymm0, ymm0, [{lanes} + {low_factor}]",
            "vpmulld ymm1, ymm1, [{lanes} + {high_factor}]",
            "vpaddd ymm0, ymm0, [{lanes} + {bias}]",
            "vpaddd ymm0, ymm0, ymm1",
            "vpmulhuw ymm0, ymm0, [{lanes} + {size}]",
            $($line,)*
            "vzeroupper",
            hash = in(reg) $hash,
            lanes = in(reg) $lanes,
            low_limb = const offset_of!(Lanes, low_limb),
            high_limb = const offset_of!(Lanes, high_limb),
            low_factor = const offset_of!(Lanes, low_factor),
            high_factor = const offset_of!(Lanes, high_factor),
            bias = const offset_of!(Lanes, bias),
            size = const offset_of!(Lanes, size),
            $($operands)*
            out("xmm0") _, out("xmm1") _, out("xmm2") _, out("xmm3") _,
            out("xmm4") _, out("xmm5") _, out("xmm6") _, out("xmm7") _,
            out("xmm8") _, out("xmm9") _, out("xmm10") _, out("xmm11") _,
            out("xmm12") _, out("xmm13") _, out("xmm14") _, out("xmm15") _,
            options(nostack, preserves_flags),
        )
    };
}

/// Whether the key's eight bits are set.
///
/// # Safety
/// The CPU must have AVX2, AVX-512 F and AVX-512 VL.
#[inline(always)]
pub(super) unsafe fn contains_avx512(lanes: &Lanes, block: &Block, hash: u64) -> bool {
    let signs: u32;
    // SAFETY: the caller vouches for the instructions, which read only `lanes` and `block`.
    unsafe {
        with_remainders!(lanes, hash, [
            "vpaddd ymm0, ymm0, [{lanes} + {start}]",
            // Fetch the word that holds each lane's bit.
            "vpsrld ymm1, ymm0, 21",
            "vmovdqu ymm2, [{block}]",
            "vpermi2d ymm1, ymm2, [{block} + 32]",
            // Rotate that bit to the bottom, and shift it to the sign.
            "vpsrld ymm0, ymm0, 16",
            "vprorvd ymm1, ymm1, ymm0",
            "vpslld ymm1, ymm1, 31",
            "vmovmskps {signs:e}, ymm1",
        ],
            block = in(reg) block,
            start = const offset_of!(Lanes, start),
            signs = lateout(reg) signs,
        );
    }
    signs == 0xff
}

/// Whether the key's eight bits are set. The layout must have more than one partition.
///
/// # Safety
/// The CPU must have AVX2.
#[inline(always)]
pub(super) unsafe fn contains_avx2(lanes: &Lanes, block: &Block, hash: u64) -> bool {
    let signs: u32;
    // SAFETY: the caller vouches for the instructions, which read only `lanes` and `block`.
    unsafe {
        with_remainders!(lanes, hash, [
            "vpaddd ymm0, ymm0, [{lanes} + {window_start}]",
            // Fetch the byte that holds each lane's bit from three overlapping loads. Shuffles
            // within a vector's halves are several times as quick as permutes across them.
            "vpsrlw ymm1, ymm0, 3",
            "vmovdqu ymm2, [{block}]",
            "vmovdqu ymm3, [{block} + 16]",
            "vmovdqu ymm4, [{block} + 32]",
            "vpshufb ymm2, ymm2, ymm1",
            "vpshufb ymm3, ymm3, ymm1",
            "vpshufb ymm4, ymm4, ymm1",
            // Bits 7 and 8 of the position say which load was the right one.
            "vpsrlw ymm1, ymm0, 1",
            "vpblendvb ymm2, ymm2, ymm3, ymm0",
            "vpblendvb ymm2, ymm2, ymm4, ymm1",
            // Shift the bit to the sign of that byte, the third of its lane.
            "vpsrld ymm0, ymm0, 16",
            "vpandn ymm0, ymm0, [{lanes} + {sevens}]",
            "vpsllvd ymm2, ymm2, ymm0",
            "vpmovmskb {signs:e}, ymm2",
        ],
            block = in(reg) block,
            window_start = const offset_of!(Lanes, window_start),
            sevens = const offset_of!(Lanes, sevens),
            signs = lateout(reg) signs,
        );
    }
    !signs & 0x4444_4444 == 0
}

/// Sets the key's eight bits.
///
/// # Safety
/// The CPU must have AVX2.
#[inline(always)]
pub(super) unsafe fn insert(lanes: &Lanes, block: &mut Block, hash: u64) {
    // SAFETY: the caller vouches for the instructions, which read `lanes` and write `block`.
    unsafe {
        with_remainders!(lanes, hash, [
            // Put all eight positions, 16 bits each, in both halves of the vector.
            "vpaddd ymm0, ymm0, [{lanes} + {start}]",
            "vpsrld ymm0, ymm0, 16",
            "vpackusdw ymm0, ymm0, ymm0",
            "vpermq ymm0, ymm0, 0x88",
            // Give each of the block's 16 words the two positions that may fall in it.
            "vpshufb ymm1, ymm0, [{lanes} + {first_owner}]",
            "vpshufb ymm2, ymm0, [{lanes} + {last_owner}]",
            "vpshufb ymm3, ymm0, [{lanes} + {first_owner} + 32]",
            "vpshufb ymm4, ymm0, [{lanes} + {last_owner} + 32]",
            "vpsubd ymm1, ymm1, [{lanes} + {word_start}]",
            "vpsubd ymm2, ymm2, [{lanes} + {word_start}]",
            "vpsubd ymm3, ymm3, [{lanes} + {word_start} + 32]",
            "vpsubd ymm4, ymm4, [{lanes} + {word_start} + 32]",
            // A position outside the word shifts its bit out.
            "vmovdqa ymm0, [{lanes} + {ones}]",
            "vpsllvd ymm1, ymm0, ymm1",
            "vpsllvd ymm2, ymm0, ymm2",
            "vpsllvd ymm3, ymm0, ymm3",
            "vpsllvd ymm4, ymm0, ymm4",
            "vpor ymm1, ymm1, [{block}]",
            "vpor ymm3, ymm3, [{block} + 32]",
            "vpor ymm1, ymm1, ymm2",
            "vpor ymm3, ymm3, ymm4",
            "vmovdqu [{block}], ymm1",
            "vmovdqu [{block} + 32], ymm3",
        ],
            block = in(reg) block,
            start = const offset_of!(Lanes, start),
            first_owner = const offset_of!(Lanes, first_owner),
            last_owner = const offset_of!(Lanes, last_owner),
            word_start = const offset_of!(Lanes, word_start),
            ones = const offset_of!(Lanes, ones),
        );
    }
}

/// The same as [`Lanes::positions`].
///
/// # Safety
/// The CPU must have AVX2.
#[inline(always)]
pub(super) unsafe fn positions(lanes: &Lanes, hash: u64) -> [u16; LANES] {
    let mut positions = [0u16; LANES];
    // SAFETY: the caller vouches for the instructions, which read `lanes` and write the 16 bytes
    // of `positions`.
    unsafe {
        with_remainders!(lanes, hash, [
            "vpaddd ymm0, ymm0, [{lanes} + {start}]",
            "vpsrld ymm0, ymm0, 16",
            "vextracti128 xmm1, ymm0, 1",
            "vpackusdw xmm0, xmm0, xmm1",
            "vmovdqu [{positions}], xmm0",
        ],
            positions = in(reg) &raw mut positions,
            start = const offset_of!(Lanes, start),
        );
    }
    positions
}
