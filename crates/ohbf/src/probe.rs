//! Tests and sets a key's bits in one block, on the chosen code path.

#![allow(unsafe_code)]

mod group;
#[cfg(target_arch = "x86_64")]
mod lanes;
mod portable;
#[cfg(test)]
mod tests;
#[cfg(target_arch = "x86_64")]
mod x86;

use self::group::Group;
use crate::blocks::{self, AtomicBlock};
use crate::code_path::CodePath;
use crate::partitions::{BLOCK_BYTES, Block, Layout};

/// A layout with its code path resolved, so that a probe pays only a predictable branch for it.
#[derive(Clone, Copy)]
pub(crate) struct Prober {
    first: &'static Group,
    second: Option<&'static Group>,
    /// Always one that the CPU supports.
    path: CodePath,
    layout: Layout,
}

impl Prober {
    pub fn new(layout: Layout) -> Self {
        Self::on_path(layout, CodePath::current())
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
        }
    }

    pub fn layout(&self) -> Layout {
        self.layout
    }

    #[inline(always)]
    pub fn contains(&self, block: &Block, hash: u64) -> bool {
        self.all(
            #[inline(always)]
            |group| match self.path {
                // SAFETY: the CPU supports `self.path`.
                #[cfg(target_arch = "x86_64")]
                CodePath::Avx2 => unsafe { x86::contains_avx2(&group.lanes, block, hash) },
                // SAFETY: the CPU supports `self.path`.
                #[cfg(target_arch = "x86_64")]
                CodePath::Avx512 => unsafe { x86::contains_avx512(&group.lanes, block, hash) },
                _ => group.portable().contains(block, hash),
            },
        )
    }

    #[inline(always)]
    pub fn insert(&self, block: &mut Block, hash: u64) {
        self.each(
            #[inline(always)]
            |group| match self.path {
                // SAFETY: the CPU supports `self.path`.
                #[cfg(target_arch = "x86_64")]
                CodePath::Avx2 => unsafe { x86::insert_avx2(&group.lanes, block, hash) },
                // SAFETY: the CPU supports `self.path`.
                #[cfg(target_arch = "x86_64")]
                CodePath::Avx512 => unsafe { x86::insert_avx512(&group.lanes, block, hash) },
                _ => group.portable().insert(block, hash),
            },
        );
    }

    #[inline(always)]
    pub fn contains_atomic(&self, shared: &AtomicBlock, hash: u64) -> bool {
        self.all(
            #[inline(always)]
            |group| match self.path {
                // SAFETY: the CPU supports `self.path`, and both include AVX2.
                #[cfg(target_arch = "x86_64")]
                CodePath::Avx2 | CodePath::Avx512 => unsafe {
                    x86::contains_copied(&group.lanes, blocks::load(shared), hash)
                },
                _ => group.portable().contains(&blocks::load(shared), hash),
            },
        )
    }

    #[inline]
    pub fn insert_atomic(&self, shared: &AtomicBlock, hash: u64) {
        let mut bits = [0; BLOCK_BYTES];
        self.insert(&mut bits, hash);
        blocks::merge(shared, &bits);
    }

    /// Nearly all absent keys fail in the first eight partitions, and never pay for the others.
    #[inline(always)]
    fn all(&self, test: impl Fn(&Group) -> bool) -> bool {
        match self.second {
            None => test(self.first),
            Some(second) => test(self.first) && test(second),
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
