//! Tests and sets a key's bits in one block, on the chosen code path.

#![allow(unsafe_code)]

mod lanes;
#[cfg(test)]
mod tests;
#[cfg(target_arch = "x86_64")]
mod x86;

use self::lanes::Lanes;
use crate::blocks::{self, AtomicBlock};
use crate::code_path::CodePath;
use crate::partitions::{self, Block, Layout};

/// A layout with its code path resolved, so that a probe pays only a predictable branch for it.
#[derive(Clone, Copy)]
pub(crate) struct Prober {
    first: &'static Lanes,
    second: Option<&'static Lanes>,
    /// Always one that the CPU supports.
    #[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
    path: CodePath,
    layout: Layout,
}

impl Prober {
    pub fn new(layout: Layout) -> Self {
        Self::on_path(layout, CodePath::current())
    }

    fn on_path(layout: Layout, path: CodePath) -> Self {
        assert!(path.is_supported());
        let (first, second) = Lanes::of(layout);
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
            |lanes| match self.path {
                // SAFETY: the CPU supports `self.path`.
                #[cfg(target_arch = "x86_64")]
                CodePath::Avx2 => unsafe { x86::contains_avx2(lanes, block, hash) },
                // SAFETY: the CPU supports `self.path`.
                #[cfg(target_arch = "x86_64")]
                CodePath::Avx512 => unsafe { x86::contains_avx512(lanes, block, hash) },
                _ => contains_portable(lanes, block, hash),
            },
        )
    }

    #[inline(always)]
    pub fn insert(&self, block: &mut Block, hash: u64) {
        self.each(
            #[inline(always)]
            |lanes| match self.path {
                // SAFETY: the CPU supports `self.path`, and both include AVX2.
                #[cfg(target_arch = "x86_64")]
                CodePath::Avx2 | CodePath::Avx512 => unsafe { x86::insert(lanes, block, hash) },
                _ => insert_portable(lanes, block, hash),
            },
        );
    }

    #[inline(always)]
    pub fn contains_atomic(&self, shared: &AtomicBlock, hash: u64) -> bool {
        self.all(
            #[inline(always)]
            |lanes| match self.path {
                // SAFETY: the CPU supports `self.path`, and both include AVX2.
                #[cfg(target_arch = "x86_64")]
                CodePath::Avx2 | CodePath::Avx512 => unsafe {
                    x86::contains_copied(lanes, blocks::load(shared), hash)
                },
                _ => contains_portable(lanes, &blocks::load(shared), hash),
            },
        )
    }

    #[inline]
    pub fn insert_atomic(&self, shared: &AtomicBlock, hash: u64) {
        self.each(|lanes| {
            lanes
                .positions(hash)
                .into_iter()
                .for_each(|bit| blocks::set(shared, bit))
        });
    }

    /// Nearly all absent keys fail in the first eight partitions, and never pay for the others.
    #[inline(always)]
    fn all(&self, test: impl Fn(&Lanes) -> bool) -> bool {
        match self.second {
            None => test(self.first),
            Some(second) => test(self.first) && test(second),
        }
    }

    #[inline(always)]
    fn each(&self, mut action: impl FnMut(&Lanes)) {
        action(self.first);
        if let Some(second) = self.second {
            action(second);
        }
    }
}

#[cfg_attr(target_arch = "x86_64", cold, inline(never))]
#[cfg_attr(not(target_arch = "x86_64"), inline)]
fn contains_portable(lanes: &Lanes, block: &Block, hash: u64) -> bool {
    let positions = lanes.positions(hash).into_iter();
    positions.fold(true, |all, bit| all & partitions::is_set(block, bit.into()))
}

#[cfg_attr(target_arch = "x86_64", cold, inline(never))]
#[cfg_attr(not(target_arch = "x86_64"), inline)]
fn insert_portable(lanes: &Lanes, block: &mut Block, hash: u64) {
    for bit in lanes.positions(hash) {
        partitions::set(block, bit.into());
    }
}
