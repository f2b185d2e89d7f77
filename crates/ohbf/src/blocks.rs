//! A filter's memory: zeroed blocks on cache-line boundaries, as plain bytes or atomic words.

#![allow(unsafe_code)]

use std::alloc::{self, Layout};
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::slice;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use crate::error::Error;
use crate::hashing::block_index;
use crate::partitions::{BLOCK_BYTES, Block};

pub(crate) type AtomicBlock = [AtomicUsize; BLOCK_BYTES / size_of::<usize>()];

const _: () = assert!(size_of::<AtomicBlock>() == BLOCK_BYTES);
const _: () = assert!(BLOCK_BYTES.is_multiple_of(align_of::<AtomicBlock>()));

/// Reads a shared block one word at a time.
///
/// Bits only ever go from 0 to 1, so relaxed loads suffice: one that happens after an insert sees
/// that insert's word or a later one, and both have its bits.
#[inline(always)]
pub(crate) fn load(shared: &AtomicBlock) -> Block {
    let mut block = [0; BLOCK_BYTES];
    for (bytes, word) in block.as_chunks_mut().0.iter_mut().zip(shared) {
        *bytes = word.load(Relaxed).to_ne_bytes();
    }
    block
}

/// A block, plain or shared, that a lookup can read.
///
/// Assembly may load either as vectors. A vector load need not be atomic as a whole, but each byte
/// of it is, and answers depend on single bits. So they are what a relaxed load of its word for each
/// of those bits could give, and the compiler sees no other access.
///
/// # Safety
/// The type must be the 64 bytes of a block, which is what the assembly reads.
pub(crate) unsafe trait Readable {
    fn read<T>(&self, reader: impl FnOnce(&Block) -> T) -> T;
}

// SAFETY: it is a block.
unsafe impl Readable for Block {
    #[inline(always)]
    fn read<T>(&self, reader: impl FnOnce(&Block) -> T) -> T {
        reader(self)
    }
}

// SAFETY: its words are a block's bytes, and its size is asserted above.
unsafe impl Readable for AtomicBlock {
    #[inline(always)]
    fn read<T>(&self, reader: impl FnOnce(&Block) -> T) -> T {
        reader(&load(self))
    }
}

/// A bit for each word of a shared block that lacks some of `bits`.
#[inline(always)]
pub(crate) fn lacking_words(shared: &AtomicBlock, bits: &Block) -> u32 {
    let mut lacking = 0;
    for (index, (word, wanted)) in shared.iter().zip(bits.as_chunks().0).enumerate() {
        lacking |= u32::from(usize::from_ne_bytes(*wanted) & !word.load(Relaxed) != 0) << index;
    }
    lacking
}

/// Sets `bits` in those words of a shared block that have a bit in `words`.
#[inline(always)]
pub(crate) fn merge(shared: &AtomicBlock, bits: &Block, mut words: u32) {
    while words != 0 {
        let word = words.trailing_zeros() as usize % shared.len();
        shared[word].fetch_or(usize::from_ne_bytes(bits.as_chunks().0[word]), Relaxed);
        words &= words - 1;
    }
}

/// Owns at least one block.
///
/// The alignment is done by hand because the standard allocator, asked for aligned zeroes, writes
/// them all, whereas unaligned zeroes cost nothing until their pages are touched.
pub(crate) struct Blocks {
    first: NonNull<Block>,
    len: usize,
    allocation: NonNull<u8>,
}

// SAFETY: `Blocks` owns its bytes as a `Box<[u8]>` does, and lends them under the same rules.
unsafe impl Send for Blocks {}
// SAFETY: as above.
unsafe impl Sync for Blocks {}

impl Blocks {
    pub fn zeroed(count: u64) -> Result<Self, Error> {
        assert!(count > 0, "a filter has at least one block");
        let refused = || Error::OutOfMemory {
            bytes: count.saturating_mul(BLOCK_BYTES as u64),
        };
        let len = usize::try_from(count).map_err(|_| refused())?;
        let layout = padded_layout(len).ok_or_else(refused)?;
        // SAFETY: the layout's size is not zero.
        let allocation =
            NonNull::new(unsafe { alloc::alloc_zeroed(layout) }).ok_or_else(refused)?;
        let padding = allocation.addr().get().wrapping_neg() % BLOCK_BYTES;
        // SAFETY: the padding is less than the one spare block that the layout includes.
        let first = unsafe { allocation.add(padding) }.cast();
        let mut blocks = Self {
            first,
            len,
            allocation,
        };
        advise_huge_pages(blocks.as_flattened_mut());
        Ok(blocks)
    }

    /// For `Clone`, which cannot report a refused allocation, and so does what `Vec` does.
    pub fn zeroed_or_abort(len: usize) -> Self {
        Self::zeroed(len as u64).unwrap_or_else(|_| {
            alloc::handle_alloc_error(padded_layout(len).expect("it was allocated before"))
        })
    }
}

fn padded_layout(blocks: usize) -> Option<Layout> {
    Layout::array::<Block>(blocks.checked_add(1)?).ok()
}

impl Deref for Blocks {
    type Target = [Block];

    #[inline(always)]
    fn deref(&self) -> &[Block] {
        // SAFETY: `len` initialised blocks start at `first`, and live as long as `self`.
        unsafe { slice::from_raw_parts(self.first.as_ptr(), self.len) }
    }
}

impl DerefMut for Blocks {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [Block] {
        // SAFETY: as for `deref`, and `&mut self` makes this the only reference.
        unsafe { slice::from_raw_parts_mut(self.first.as_ptr(), self.len) }
    }
}

impl Clone for Blocks {
    fn clone(&self) -> Self {
        let mut blocks = Self::zeroed_or_abort(self.len);
        blocks.copy_from_slice(self);
        blocks
    }
}

impl Drop for Blocks {
    fn drop(&mut self) {
        if let Some(layout) = padded_layout(self.len) {
            // SAFETY: `zeroed` allocated this pointer with this layout.
            unsafe { alloc::dealloc(self.allocation.as_ptr(), layout) }
        }
    }
}

/// Blocks that are shared only as atomic words, so no plain access can race.
pub(crate) struct AtomicBlocks(Blocks);

impl AtomicBlocks {
    pub fn new(blocks: Blocks) -> Self {
        Self(blocks)
    }

    pub fn into_inner(self) -> Blocks {
        self.0
    }

    #[inline(always)]
    pub fn get_mut(&mut self) -> &mut [Block] {
        &mut self.0
    }
}

impl Deref for AtomicBlocks {
    type Target = [AtomicBlock];

    #[inline(always)]
    fn deref(&self) -> &[AtomicBlock] {
        // SAFETY: an `AtomicBlock` has a block's size, any bytes are a valid one, and blocks are
        // aligned to 64. The pointer is the allocator's, so it allows writes, and the only ways
        // back to plain access, `into_inner` and `get_mut`, end this borrow.
        unsafe { slice::from_raw_parts(self.0.first.as_ptr().cast(), self.0.len) }
    }
}

/// In a large filter nearly every probe misses the TLB as well as the cache, unless pages are huge.
#[cfg(all(target_os = "linux", not(miri)))]
fn advise_huge_pages(bytes: &mut [u8]) {
    use rustix::mm::{Advice, madvise};

    const HUGE_PAGE_BYTES: usize = 2 << 20;
    let skip = bytes.as_ptr().addr().wrapping_neg() % HUGE_PAGE_BYTES;
    let whole = bytes.len().saturating_sub(skip) / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES;
    if whole > 0 {
        let pages = &mut bytes[skip..skip + whole];
        // SAFETY: the pages are ours, and this advice leaves their contents alone. A kernel that
        // declines it costs only speed.
        let _ = unsafe { madvise(pages.as_mut_ptr().cast(), whole, Advice::LinuxHugepage) };
    }
}

#[cfg(not(all(target_os = "linux", not(miri))))]
fn advise_huge_pages(_: &mut [u8]) {}

/// The block that holds the bits of `hash`.
#[inline(always)]
pub(crate) fn block_of<B>(blocks: &[B], hash: u64) -> &B {
    &blocks[checked_index(blocks, hash)]
}

#[inline(always)]
pub(crate) fn block_of_mut<B>(blocks: &mut [B], hash: u64) -> &mut B {
    &mut blocks[checked_index(blocks, hash)]
}

/// Swaps the bounds check for one that does not wait for the hash, and that loops can hoist.
#[inline(always)]
fn checked_index<B>(blocks: &[B], hash: u64) -> usize {
    assert!(!blocks.is_empty());
    let index = block_index(hash, blocks.len());
    // SAFETY: `hash < 2^64`, so `hash * len / 2^64 < len` for any `len` above 0.
    unsafe { std::hint::assert_unchecked(index < blocks.len()) };
    index
}

/// Starts to load the cache line at `address`, where the CPU has an instruction for that. The
/// address need not be valid: a prefetch is a hint, and never faults.
#[inline(always)]
pub fn prefetch_line<T>(address: *const T) {
    let address = address.cast::<i8>();
    cfg_select! {
        all(target_arch = "x86_64", target_feature = "sse") => {
            use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
            // SAFETY: SSE is enabled, and a prefetch accesses nothing that a program can observe.
            unsafe { _mm_prefetch::<_MM_HINT_T0>(address) }
        }
        all(target_arch = "aarch64", not(miri)) => {
            // SAFETY: a prefetch accesses nothing that a program can observe.
            unsafe {
                std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(readonly, nostack));
            }
        }
        _ => { let _ = address; }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_are_zeroed_and_start_on_a_cache_line() {
        for count in (1..50).chain([100_000]) {
            let blocks = Blocks::zeroed(count).unwrap();
            assert_eq!(blocks.len() as u64, count);
            assert_eq!(blocks.as_ptr().addr() % BLOCK_BYTES, 0);
            assert!(blocks.as_flattened().iter().all(|&byte| byte == 0));
        }
    }

    #[test]
    fn a_refused_allocation_is_an_error() {
        for count in [1 << 56, 1 << 57, u64::MAX] {
            // The compiler may leave out an allocation that nothing uses, as if it had succeeded.
            let blocks = std::hint::black_box(Blocks::zeroed(count));
            assert!(matches!(blocks, Err(Error::OutOfMemory { .. })));
        }
    }
}
