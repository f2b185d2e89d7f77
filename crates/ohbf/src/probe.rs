//! Tests and sets a key's bits in its blocks, on the chosen code path.
//!
//! | Path | A lookup |
//! |---|---|
//! | `avx512` | Eight partitions in the lanes of one vector; one permute fetches their words from the block |
//! | `avx2` | The same arithmetic; byte shuffles fetch from three windows of the block |
//! | `neon` | The same arithmetic in two vectors; one table lookup fetches from the whole block |
//! | `portable` | Two multiplies a partition, with no branch on the bits of the first eight |
//!
//! A lookup probes further partitions and further lines only if the first eight bits are set.

#![allow(unsafe_code)]

mod group;
#[cfg(target_arch = "x86_64")]
mod lanes;
#[cfg(target_arch = "aarch64")]
mod neon;
mod portable;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod reciprocal;
#[cfg(test)]
mod tests;
#[cfg(target_arch = "x86_64")]
mod x86;

use std::sync::LazyLock;
use std::sync::atomic::AtomicUsize;

use self::group::Group;
use crate::blocks::{self, AtomicBlock, Readable, block_of, block_of_mut, prefetch_line};
use crate::code_path::CodePath;
use crate::hashing::{later_line_hashes, line_hashes};
use crate::partitions::{BLOCK_BYTES, Block, Layout};

/// A filter larger than this is taken to be mostly in main memory.
const LAST_LEVEL_CACHE_BYTES: usize = 32 << 20;

/// The vector paths that are compiled in, best first. A loop over them unrolls into one comparison
/// for each, behind which the path is a constant.
const VECTOR_PATHS: &[CodePath] = cfg_select! {
    target_arch = "x86_64" => { &[CodePath::Avx512, CodePath::Avx2] }
    target_arch = "aarch64" => { &[CodePath::Neon] }
    _ => { &[] }
};

/// A layout with its code path resolved, so that a probe pays only a predictable branch for it.
#[derive(Clone, Copy)]
pub(crate) struct Prober {
    first: &'static Group,
    second: Option<&'static Group>,
    /// Always one that the CPU supports.
    path: CodePath,
    layout: Layout,
    /// `path` if a key has one line, so that one comparison settles both questions.
    one_line_path: Option<CodePath>,
}

impl Prober {
    pub fn new(layout: Layout) -> Self {
        Self::on_path(layout, CodePath::current())
    }

    /// For the layout in which a key sets this many bits, if there is one. It comes from a table,
    /// so that a caller who keeps only a filter's bytes can afford a new view for each lookup.
    #[inline]
    pub fn for_key_bits(key_bits: u8) -> Option<&'static Self> {
        static ALL: LazyLock<[Option<Prober>; 256]> = LazyLock::new(|| {
            std::array::from_fn(|key_bits| Layout::new(key_bits as u8).map(Prober::new))
        });
        ALL[usize::from(key_bits)].as_ref()
    }

    fn on_path(layout: Layout, path: CodePath) -> Self {
        assert!(path.is_supported());
        let (first, second) = Group::of(layout);
        // A lone partition spans the block, which is more than the AVX2 windows do.
        let path = if layout.count() == 1 {
            CodePath::Portable
        } else {
            path
        };
        Self {
            first,
            second,
            path,
            layout,
            one_line_path: (layout.lines() == 1).then_some(path),
        }
    }

    /// This prober, with the path that it already has made known to the compiler.
    #[inline(always)]
    fn on(&self, path: CodePath) -> Self {
        debug_assert_eq!(path, self.path);
        Self { path, ..*self }
    }

    #[inline(always)]
    pub fn layout(&self) -> Layout {
        self.layout
    }

    #[inline(always)]
    pub fn contains(&self, blocks: &[impl Readable], hash: u64) -> bool {
        let block = block_of(blocks, hash);
        for &path in VECTOR_PATHS {
            if self.one_line_path == Some(path) {
                return self.on(path).line_passes(block, hash);
            }
        }
        // Only this copy needs an address, so a view that is made for one lookup stays in registers.
        self.on(self.path).all_lines_pass(blocks, hash)
    }

    /// Cold where vectors are the rule, so that callers do not carry its code. `#[inline]` lets the
    /// compiler see that it writes nothing, and so keep the filter's fields in registers through a
    /// caller's loop, which makes lookups a seventh quicker.
    #[cfg_attr(any(target_arch = "x86_64", target_arch = "aarch64"), cold)]
    #[inline]
    fn all_lines_pass(&self, blocks: &[impl Readable], hash: u64) -> bool {
        self.line_passes(block_of(blocks, hash), hash)
            && (self.layout.lines() == 1 || self.later_lines_pass(blocks, hash))
    }

    /// Apart, so that a lookup on the portable path does not pay to set up its loop.
    #[cold]
    #[inline]
    fn later_lines_pass(&self, blocks: &[impl Readable], hash: u64) -> bool {
        later_line_hashes(hash, self.layout.lines())
            .all(|hash| self.line_passes(block_of(blocks, hash), hash))
    }

    /// Nearly all absent keys fail in the first eight partitions, and never pay for the others.
    #[inline(always)]
    fn line_passes(&self, block: &impl Readable, hash: u64) -> bool {
        match self.second {
            None => self.group_passes(self.first, block, hash),
            Some(second) => {
                self.group_passes(self.first, block, hash) && self.group_passes(second, block, hash)
            }
        }
    }

    #[inline(always)]
    fn group_passes(&self, group: &Group, block: &impl Readable, hash: u64) -> bool {
        match self.path {
            // SAFETY: the CPU supports `self.path`.
            #[cfg(target_arch = "x86_64")]
            CodePath::Avx2 => unsafe { x86::contains_avx2(&group.lanes, block, hash) },
            // SAFETY: the CPU supports `self.path`.
            #[cfg(target_arch = "x86_64")]
            CodePath::Avx512 => unsafe { x86::contains_avx512(&group.lanes, block, hash) },
            #[cfg(target_arch = "aarch64")]
            CodePath::Neon => block.read(|block| group.lanes.contains(block, hash)),
            _ => block.read(|block| group.portable().contains(block, hash)),
        }
    }

    #[inline(always)]
    pub fn insert(&self, blocks: &mut [Block], hash: u64) {
        let block = block_of_mut(blocks, hash);
        for &path in VECTOR_PATHS {
            if self.one_line_path == Some(path) {
                return self.on(path).insert_line(block, hash);
            }
        }
        match self.layout.lines() {
            1 => self.on(CodePath::Portable).insert_line(block, hash),
            _ => self.insert_all_lines(blocks, hash),
        }
    }

    #[cold]
    #[inline]
    fn insert_all_lines(&self, blocks: &mut [Block], hash: u64) {
        for hash in line_hashes(hash, self.layout.lines()) {
            self.insert_line(block_of_mut(blocks, hash), hash);
        }
    }

    #[inline(always)]
    fn insert_line(&self, block: &mut Block, hash: u64) {
        self.each(
            #[inline(always)]
            |group| match self.path {
                // SAFETY: the CPU supports `self.path`.
                #[cfg(target_arch = "x86_64")]
                CodePath::Avx2 => unsafe { x86::insert_avx2(&group.lanes, block, hash) },
                // SAFETY: the CPU supports `self.path`.
                #[cfg(target_arch = "x86_64")]
                CodePath::Avx512 => unsafe { x86::insert_avx512(&group.lanes, block, hash) },
                #[cfg(target_arch = "aarch64")]
                CodePath::Neon => group.lanes.insert(block, hash),
                _ => group.portable().insert(block, hash),
            },
        );
    }

    /// Returns whether a bit was lacking.
    #[inline(always)]
    pub fn insert_atomic(&self, blocks: &[AtomicBlock], hash: u64) -> bool {
        let waits_for_memory = size_of_val(blocks) > LAST_LEVEL_CACHE_BYTES;
        let mut lacked = false;
        for hash in line_hashes(hash, self.layout.lines()) {
            lacked |= self.insert_atomic_line(block_of(blocks, hash), hash, waits_for_memory);
        }
        lacked
    }

    /// An atomic write costs more than all the rest, so only the words that lack a bit are written:
    /// for a key that is there, none are, and its cache line stays shared with readers. Fetching
    /// the line for writing first would save new keys a twentieth, and cost repeated ones far more.
    #[inline(always)]
    fn insert_atomic_line(&self, shared: &AtomicBlock, hash: u64, waits_for_memory: bool) -> bool {
        static EMPTY: AtomicBlock = [const { AtomicUsize::new(0) }; _];
        let bits = &mut [0; BLOCK_BYTES];
        match self.path {
            // Not 512-bit vectors, which on some CPUs slow the atomic writes that follow.
            // SAFETY: the CPU supports `self.path`, and both include AVX2.
            #[cfg(target_arch = "x86_64")]
            CodePath::Avx2 | CodePath::Avx512 => unsafe {
                x86::clear(bits);
                self.each(
                    #[inline(always)]
                    |group| x86::insert_avx2(&group.lanes, bits, hash),
                );
            },
            _ => self.insert_line(bits, hash),
        }
        let mut words = self.lacking_words(shared, bits);
        if words == 0 {
            return false;
        }
        // If the number of writes depends on the block, the CPU cannot start on the next key until
        // the block has arrived. Writing every word that has one of the key's bits is then a fifth
        // quicker, though in the cache it is a fifth slower.
        if waits_for_memory {
            words = self.lacking_words(&EMPTY, bits);
        }
        blocks::merge(shared, bits, words);
        true
    }

    #[inline(always)]
    fn lacking_words(&self, shared: &AtomicBlock, bits: &Block) -> u32 {
        match self.path {
            // SAFETY: the CPU supports `self.path`, and both include AVX2.
            #[cfg(target_arch = "x86_64")]
            CodePath::Avx2 | CodePath::Avx512 => unsafe { x86::lacking_words(shared, bits) },
            _ => blocks::lacking_words(shared, bits),
        }
    }

    /// Starts to load every block that an insert of this hash changes.
    #[inline(always)]
    pub fn prefetch_all<B>(&self, blocks: &[B], hash: u64) {
        prefetch_line(block_of(blocks, hash));
        if self.layout.lines() > 1 {
            std::hint::cold_path();
            for hash in later_line_hashes(hash, self.layout.lines()) {
                prefetch_line(block_of(blocks, hash));
            }
        }
    }

    #[inline(always)]
    fn each(&self, mut action: impl FnMut(&Group)) {
        action(self.first);
        if let Some(second) = self.second {
            action(second);
        }
    }
}
