//! The x86 vector forms of a probe. Their constants are the [`Lanes`].
//!
//! These are assembly because a function that enables AVX2 cannot be inlined into one that does
//! not, and the call makes a lookup a tenth slower. The AVX-512 lookup keeps to 256-bit vectors,
//! which hold all eight lanes and spare older CPUs the clock penalty of wider ones.

#![allow(unsafe_code)]

use std::arch::asm;
use std::mem::offset_of;

use super::lanes::Lanes;
use crate::blocks::{AtomicBlock, Readable};
use crate::partitions::Block;

// `vmovdqa` faults on an address that is not a multiple of its vector's size.
const _: () = {
    assert!(align_of::<Lanes>().is_multiple_of(64));
    assert!(offset_of!(Lanes, odd_words).is_multiple_of(64));
    assert!(offset_of!(Lanes, byte_masks).is_multiple_of(32));
    assert!(offset_of!(Lanes, ones).is_multiple_of(32));
};

/// Leaves each lane's remainder in the upper half of its lane of `ymm0`, and zero in the lower,
/// then runs the given instructions. All vector registers count as changed, since `vzeroupper`,
/// which spares the surrounding SSE code a stall, touches them all.
macro_rules! with_remainders {
    ($lanes:expr, $hash:expr, [$($line:literal),* $(,)?], $($operands:tt)*) => {
        asm!(
            "vmovq xmm0, {hash}",
            "vpbroadcastq ymm1, xmm0",
            "vpbroadcastd ymm0, xmm0",
            "vpshufb ymm1, ymm1, [{lanes} + {high_limb}]",
            "vpmulld ymm0, ymm0, [{lanes} + {low_factor}]",
            "vpmulld ymm1, ymm1, [{lanes} + {high_factor}]",
            "vpaddd ymm0, ymm0, [{lanes} + {bias}]",
            "vpaddd ymm0, ymm0, ymm1",
            "vpmulhuw ymm0, ymm0, [{lanes} + {size}]",
            $($line,)*
            "vzeroupper",
            hash = in(reg) $hash,
            lanes = in(reg) $lanes,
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
            options(nostack),
        )
    };
}

/// Spares a lookup the two instructions that would make any other byte a `bool`.
///
/// # Safety
/// `byte` must be 0 or 1.
#[inline(always)]
unsafe fn flag(byte: u8) -> bool {
    // SAFETY: the caller vouches for it.
    unsafe { std::hint::assert_unchecked(byte <= 1) };
    byte != 0
}

/// Whether the key's eight bits are set.
///
/// # Safety
/// The CPU must have AVX2, and AVX-512 F and VL.
#[inline(always)]
pub(super) unsafe fn contains_avx512(lanes: &Lanes, block: &impl Readable, hash: u64) -> bool {
    let all_set: u8;
    // SAFETY: the caller vouches for the instructions, which read only `lanes` and `block`.
    unsafe {
        with_remainders!(lanes, hash, [
            "vpaddd ymm0, ymm0, [{lanes} + {start}]",
            // Fetch the word that holds each lane's bit.
            "vpsrld ymm1, ymm0, 21",
            "vmovdqu ymm2, [{block}]",
            "vpermi2d ymm1, ymm2, [{block} + 32]",
            // Make that bit's mask while the block is still on its way, and test it.
            "vpsrld ymm0, ymm0, 16",
            "vmovdqa ymm2, [{lanes} + {ones}]",
            "vprolvd ymm0, ymm2, ymm0",
            "vptest ymm1, ymm0",
            "setc {all_set}",
        ],
            block = in(reg) block,
            start = const offset_of!(Lanes, start),
            ones = const offset_of!(Lanes, ones),
            all_set = lateout(reg_byte) all_set,
            options(readonly),
        );
    }
    // SAFETY: `setc` writes 0 or 1.
    unsafe { flag(all_set) }
}

/// Whether the key's eight bits are set. The layout must have more than one partition.
///
/// # Safety
/// The CPU must have AVX2.
#[inline(always)]
pub(super) unsafe fn contains_avx2(lanes: &Lanes, block: &impl Readable, hash: u64) -> bool {
    let all_set: u8;
    // SAFETY: the caller vouches for the instructions, which read only `lanes` and `block`.
    unsafe {
        with_remainders!(lanes, hash, [
            "vpaddd ymm0, ymm0, [{lanes} + {window_start}]",
            // Fetch the byte that holds each lane's bit from three overlapping windows. Shuffles
            // within a vector's halves are several times as quick as permutes across them.
            "vmovdqu ymm2, [{block}]",
            "vmovdqu ymm3, [{block} + 16]",
            "vmovdqu ymm4, [{block} + 32]",
            "vpsrlw ymm1, ymm0, 3",
            "vpshufb ymm2, ymm2, ymm1",
            "vpshufb ymm3, ymm3, ymm1",
            "vpshufb ymm4, ymm4, ymm1",
            // Bits 7 and 8 of the position say which window was the right one.
            "vpsrlw ymm1, ymm0, 1",
            "vpblendvb ymm2, ymm2, ymm3, ymm0",
            "vpblendvb ymm2, ymm2, ymm4, ymm1",
            // Turn the position's low three bits into a mask for that byte, and test it.
            "vpand ymm0, ymm0, [{lanes} + {bit_in_byte}]",
            "vmovdqa ymm1, [{lanes} + {byte_masks}]",
            "vpshufb ymm0, ymm1, ymm0",
            "vptest ymm2, ymm0",
            "setc {all_set}",
        ],
            block = in(reg) block,
            window_start = const offset_of!(Lanes, window_start),
            bit_in_byte = const offset_of!(Lanes, bit_in_byte),
            byte_masks = const offset_of!(Lanes, byte_masks),
            all_set = lateout(reg_byte) all_set,
            options(readonly),
        );
    }
    // SAFETY: `setc` writes 0 or 1.
    unsafe { flag(all_set) }
}

/// Zeroes a block with stores as wide as the loads of [`insert_avx2`]. A load that spans the
/// compiler's narrower stores would stall until they have reached the cache.
///
/// # Safety
/// The CPU must have AVX2.
#[inline(always)]
pub(super) unsafe fn clear(block: &mut Block) {
    // SAFETY: the caller vouches for the instructions, which write only `block`.
    unsafe {
        asm!(
            "vpxor xmm0, xmm0, xmm0",
            "vmovdqu [{block}], ymm0",
            "vmovdqu [{block} + 32], ymm0",
            block = in(reg) block,
            out("xmm0") _,
            options(nostack, preserves_flags),
        );
    }
}

/// A bit for each word of `shared` that lacks some of `bits`.
///
/// # Safety
/// The CPU must have AVX2.
#[inline(always)]
pub(super) unsafe fn lacking_words(shared: &AtomicBlock, bits: &Block) -> u32 {
    let (low, high): (u32, u32);
    // SAFETY: the caller vouches for the instructions, which read only `shared`, as `Readable`
    // allows, and `bits`.
    unsafe {
        asm!(
            "vmovdqu ymm0, [{shared}]",
            "vmovdqu ymm1, [{shared} + 32]",
            "vpandn ymm0, ymm0, [{bits}]",
            "vpandn ymm1, ymm1, [{bits} + 32]",
            "vpxor xmm2, xmm2, xmm2",
            "vpcmpeqq ymm0, ymm0, ymm2",
            "vpcmpeqq ymm1, ymm1, ymm2",
            "vmovmskpd eax, ymm0",
            "vmovmskpd ecx, ymm1",
            "vzeroupper",
            shared = in(reg) shared,
            bits = in(reg) bits,
            out("eax") low,
            out("ecx") high,
            out("xmm0") _, out("xmm1") _, out("xmm2") _, out("xmm3") _,
            out("xmm4") _, out("xmm5") _, out("xmm6") _, out("xmm7") _,
            out("xmm8") _, out("xmm9") _, out("xmm10") _, out("xmm11") _,
            out("xmm12") _, out("xmm13") _, out("xmm14") _, out("xmm15") _,
            options(nostack, readonly),
        );
    }
    (low | high << 4) ^ 0xff
}

/// [`with_remainders`], with the operands that both inserts need.
macro_rules! set_bits {
    ($lanes:expr, $block:expr, $hash:expr, $lines:tt, $($operands:tt)*) => {
        with_remainders!($lanes, $hash, $lines,
            block = in(reg) $block,
            first_owner = const offset_of!(Lanes, first_owners.shuffle),
            first_start = const offset_of!(Lanes, first_owners.start),
            last_owner = const offset_of!(Lanes, last_owners.shuffle),
            last_start = const offset_of!(Lanes, last_owners.start),
            ones = const offset_of!(Lanes, ones),
            $($operands)*
        )
    };
}

/// Sets the key's eight bits.
///
/// # Safety
/// The CPU must have AVX2.
#[inline(always)]
pub(super) unsafe fn insert_avx2(lanes: &Lanes, block: &mut Block, hash: u64) {
    // SAFETY: the caller vouches for the instructions, which read `lanes` and write `block`.
    unsafe {
        set_bits!(lanes, block, hash, [
            // Put all eight remainders, 16 bits each, in both halves of the vector.
            "vpshufb ymm0, ymm0, [{lanes} + {upper_halves}]",
            "vpermq ymm0, ymm0, 0x88",
            // Give each of the block's 16 words the two remainders that may fall in it, and count
            // them from the start of that word.
            "vpshufb ymm1, ymm0, [{lanes} + {first_owner}]",
            "vpshufb ymm2, ymm0, [{lanes} + {last_owner}]",
            "vpshufb ymm3, ymm0, [{lanes} + {first_owner} + 32]",
            "vpshufb ymm4, ymm0, [{lanes} + {last_owner} + 32]",
            "vpaddd ymm1, ymm1, [{lanes} + {first_start}]",
            "vpaddd ymm2, ymm2, [{lanes} + {last_start}]",
            "vpaddd ymm3, ymm3, [{lanes} + {first_start} + 32]",
            "vpaddd ymm4, ymm4, [{lanes} + {last_start} + 32]",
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
            upper_halves = const offset_of!(Lanes, upper_halves),
        );
    }
}

/// [`insert_avx2`] with the whole block in one vector.
///
/// # Safety
/// The CPU must have AVX2, and AVX-512 F and BW.
#[inline(always)]
pub(super) unsafe fn insert_avx512(lanes: &Lanes, block: &mut Block, hash: u64) {
    // SAFETY: the caller vouches for the instructions, which read `lanes` and write `block`.
    unsafe {
        set_bits!(lanes, block, hash, [
            "vmovdqa32 zmm1, [{lanes} + {odd_words}]",
            "vpermw zmm0, zmm1, zmm0",
            "vpshufb zmm1, zmm0, [{lanes} + {first_owner}]",
            "vpshufb zmm2, zmm0, [{lanes} + {last_owner}]",
            "vpaddd zmm1, zmm1, [{lanes} + {first_start}]",
            "vpaddd zmm2, zmm2, [{lanes} + {last_start}]",
            "vpbroadcastd zmm0, dword ptr [{lanes} + {ones}]",
            "vpsllvd zmm1, zmm0, zmm1",
            "vpsllvd zmm2, zmm0, zmm2",
            // An "or" of all three.
            "vpternlogd zmm1, zmm2, [{block}], 0xfe",
            "vmovdqu32 [{block}], zmm1",
        ],
            odd_words = const offset_of!(Lanes, odd_words),
        );
    }
}
