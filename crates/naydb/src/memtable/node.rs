//! A memtable's nodes and versions, packed in an arena with their bytes behind them.
//!
//! ```text
//! node    = NodeHeader link*height key
//! version = VersionHeader value
//! ```
//!
//! Both are written in full before a release store makes them reachable. After that only the
//! atomic links change, and nothing is freed before the whole arena is.
#![allow(unsafe_code)]

use std::alloc::Layout;
use std::marker::PhantomData;
use std::ptr::{self, NonNull};
use std::slice;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};

use bumpalo::Bump;

use crate::base::key::{Entry, SeqNo};
use crate::base::prefetch;

/// A node and its first value, for typical sizes.
const PREFETCH_BYTES: usize = 192;

/// Ties a pointer to exactly one arena lifetime, so a link cannot take a shorter-lived node.
type InArena<'a> = PhantomData<fn(&'a ()) -> &'a ()>;

struct NodeHeader {
    newest: AtomicPtr<VersionHeader>,
    /// The node that was added just before.
    earlier: Option<NonNull<NodeHeader>>,
    key_len: u32,
    height: u32,
}

struct VersionHeader {
    older: *const VersionHeader,
    seq: SeqNo,
    /// `None` for a tombstone.
    value_len: Option<u32>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Node<'a>(NonNull<NodeHeader>, InArena<'a>);

// SAFETY: a node is a shared reference to bytes that never change and to atomics.
unsafe impl Send for Node<'_> {}
// SAFETY: as for `Send`.
unsafe impl Sync for Node<'_> {}

/// A place that holds a node or nothing.
#[derive(Default)]
#[repr(transparent)]
pub(super) struct Link<'a>(AtomicPtr<NodeHeader>, InArena<'a>);

impl<'a> Link<'a> {
    #[inline]
    pub fn get(&self) -> Option<Node<'a>> {
        NonNull::new(self.0.load(Acquire)).map(|header| Node(header, PhantomData))
    }

    #[inline]
    pub fn set(&self, node: Option<Node<'a>>) {
        self.0.store(
            node.map_or(ptr::null_mut(), |node| node.0.as_ptr()),
            Release,
        );
    }
}

impl<'a> Node<'a> {
    /// A node with `entry` as its only version and `height` empty links.
    pub fn new(arena: &'a Bump, entry: Entry<'_>, height: u32, earlier: Option<Self>) -> Self {
        // The arena grows downwards, so the value follows the node and one prefetch brings both.
        let newest = AtomicPtr::new(allocate_version(arena, entry, ptr::null()));
        let (earlier, key_len) = (earlier.map(|node| node.0), entry.key.len() as u32);
        let header = NodeHeader {
            newest,
            earlier,
            key_len,
            height,
        };
        Self(
            allocate(arena, header, height as usize, entry.key),
            PhantomData,
        )
    }

    /// Makes `entry` the newest version.
    pub fn push_version(self, arena: &'a Bump, entry: Entry<'_>) {
        let newest = &self.header().newest;
        newest.store(
            allocate_version(arena, entry, newest.load(Acquire)),
            Release,
        );
    }

    /// `last`, then the nodes added before it.
    pub fn back_from(last: Option<Self>) -> impl Iterator<Item = Self> {
        std::iter::successors(last, |node| Some(Self(node.header().earlier?, PhantomData)))
    }

    #[inline]
    fn header(self) -> &'a NodeHeader {
        // SAFETY: `new` wrote the header, in an arena that lives for `'a`.
        unsafe { self.0.as_ref() }
    }

    /// The skip list's links out of this node, lowest level first.
    #[inline]
    pub fn links(self) -> &'a [Link<'a>] {
        // SAFETY: `new` put `height` null pointers, which are empty links, right after the header.
        unsafe {
            slice::from_raw_parts(self.0.add(1).as_ptr().cast(), self.header().height as usize)
        }
    }

    #[inline]
    pub fn key(self) -> &'a [u8] {
        let header = self.header();
        // SAFETY: `new` put `key_len` bytes right after the links, in the same allocation.
        unsafe {
            let key = self.0.add(1).cast::<Link<'a>>().add(header.height as usize);
            slice::from_raw_parts(key.as_ptr().cast(), header.key_len as usize)
        }
    }

    #[inline]
    pub fn next(self) -> Option<Node<'a>> {
        self.links()[0].get()
    }

    #[inline]
    pub fn prefetch(self) {
        prefetch::lines(self.0.as_ptr().cast(), PREFETCH_BYTES);
    }

    /// Newest first.
    #[inline]
    pub fn versions(self) -> impl Iterator<Item = Entry<'a>> {
        let mut next = self.header().newest.load(Acquire).cast_const();
        std::iter::from_fn(move || {
            // SAFETY: a version pointer is null or comes from `allocate_version`, which put the
            // header and `value_len` bytes after it in an arena that lives for `'a`.
            let (header, value) = unsafe {
                let header = next.as_ref()?;
                (
                    header,
                    header
                        .value_len
                        .map(|len| slice::from_raw_parts(next.add(1).cast(), len as usize)),
                )
            };
            next = header.older;
            Some(Entry {
                key: self.key(),
                seq: header.seq,
                value,
            })
        })
    }

    #[inline]
    pub fn visible_at(self, seq: SeqNo) -> Option<Entry<'a>> {
        self.versions().find(|entry| entry.seq <= seq)
    }
}

fn allocate_version(
    arena: &Bump,
    entry: Entry<'_>,
    older: *const VersionHeader,
) -> *mut VersionHeader {
    let value_len = entry.value.map(|value| value.len() as u32);
    let header = VersionHeader {
        older,
        seq: entry.seq,
        value_len,
    };
    allocate(arena, header, 0, entry.value.unwrap_or_default()).as_ptr()
}

/// Lays out `header`, then `links` null pointers, then `bytes`.
fn allocate<H>(bump: &Bump, header: H, links: usize, bytes: &[u8]) -> NonNull<H> {
    const { assert!(align_of::<H>() >= align_of::<Link<'_>>()) };
    let links_bytes = links * size_of::<Link<'_>>();
    let layout =
        Layout::from_size_align(size_of::<H>() + links_bytes + bytes.len(), align_of::<H>());
    let start = bump
        .alloc_layout(layout.expect("sizes are checked against their limits"))
        .cast::<H>();
    // SAFETY: the allocation is fresh, aligned for `H`, and exactly as long as these three writes.
    unsafe {
        start.write(header);
        let rest = start.add(1).cast::<u8>();
        rest.write_bytes(0, links_bytes);
        ptr::copy_nonoverlapping(bytes.as_ptr(), rest.add(links_bytes).as_ptr(), bytes.len());
    }
    start
}
