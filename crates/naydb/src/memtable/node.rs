//! A memtable's nodes and versions, packed in an arena with their bytes behind them.
//!
//! ```text
//! node    = NodeHeader key value      the key's first version
//! version = VersionHeader value       each later one
//! ```
//!
//! Both are written in full before a release store makes them reachable. After that only a node's
//! pointer to its newest version changes, and nothing is freed before the whole arena is.
#![allow(unsafe_code)]

use std::alloc::Layout;
use std::marker::PhantomData;
use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::{Acquire, Release};
use std::{iter, slice};

use bumpalo::Bump;

use crate::base::entry::{Entry, Kind, SeqNo};
use crate::structures::prefetch;
use crate::sync::{AtomicPtr, alloc_null_pointers};

/// The larger header, and padding for its alignment.
pub(super) const MAX_OVERHEAD_BYTES: usize = size_of::<VersionHeader>() + 8;
const _: () = assert!(size_of::<NodeHeader>() <= size_of::<VersionHeader>());

/// A node with a key and a value of typical sizes.
const PREFETCH_BYTES: usize = 160;

/// Ties a pointer to exactly one arena lifetime, so a link cannot take a shorter-lived node.
type InArena<'a> = PhantomData<fn(&'a ()) -> &'a ()>;

struct NodeHeader {
    /// Null while the first version is the only one.
    newest: AtomicPtr<VersionHeader>,
    /// The node that was added just before.
    earlier: Option<NonNull<NodeHeader>>,
    seq_and_kind: u64,
    key_len: u32,
    value_len: u32,
}

struct VersionHeader {
    older: Option<NonNull<VersionHeader>>,
    /// A version 1, 3, 7, 15, ... older, or `None` for the oldest: Myers's skew-binary pointers. With
    /// them an old snapshot reaches its version in a few dozen steps, however long the chain.
    shortcut: Option<NonNull<VersionHeader>>,
    seq_and_kind: u64,
    value_len: u32,
    /// How many versions are older.
    depth: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Node<'a>(NonNull<NodeHeader>, InArena<'a>);

// SAFETY: a node is a shared reference to bytes that never change and to an atomic.
unsafe impl Send for Node<'_> {}
// SAFETY: as for `Send`.
unsafe impl Sync for Node<'_> {}

/// A version after a key's first.
#[derive(Clone, Copy)]
struct Version<'a>(NonNull<VersionHeader>, InArena<'a>);

/// A place that holds a node or nothing. Zero bytes are an empty one.
#[derive(Default)]
#[repr(transparent)]
pub(super) struct Link<'a>(AtomicPtr<NodeHeader>, InArena<'a>);

impl<'a> Link<'a> {
    #[inline]
    pub fn get(&self) -> Option<Node<'a>> {
        NonNull::new(self.0.load(Acquire)).map(|header| Node(header, PhantomData))
    }

    #[inline]
    pub fn set(&self, node: Node<'a>) {
        self.0.store(node.0.as_ptr(), Release);
    }

    /// `len` empty links, or `None` without the memory. A large block comes from the system
    /// untouched, so its cost is spread over the writes that use it.
    pub fn empty_slice(len: usize) -> Option<Box<[Self]>> {
        let layout = Layout::array::<Self>(len).ok().filter(|_| len > 0)?;
        // SAFETY: the layout is not empty, and is the one that a box of `len` links frees with.
        // A link is a pointer, for which zero bytes are a valid value.
        unsafe {
            let start = NonNull::new(alloc_null_pointers(layout))?.cast();
            Some(Box::from_raw(ptr::slice_from_raw_parts_mut(
                start.as_ptr(),
                len,
            )))
        }
    }
}

impl<'a> Node<'a> {
    /// A node with `entry` as its only version.
    pub fn new(arena: &'a Bump, entry: Entry<'_>, earlier: Option<Self>) -> Self {
        let header = NodeHeader {
            newest: AtomicPtr::default(),
            earlier: earlier.map(|node| node.0),
            seq_and_kind: entry.kind.pack(entry.seq),
            key_len: entry.key.len() as u32,
            value_len: entry.value.len() as u32,
        };
        Self(allocate(arena, header, entry.key, entry.value), PhantomData)
    }

    /// Makes `entry` the newest version.
    pub fn push_version(self, arena: &'a Bump, entry: Entry<'_>) {
        let older = self.newest_version();
        let depth_of = |version: Option<Version<'a>>| version.map_or(0, |it| it.header().depth);
        let first = older.and_then(Version::shortcut);
        let second = first.and_then(Version::shortcut);
        // Two shortcuts of the same length join into one.
        let joins = depth_of(older) - depth_of(first) == depth_of(first) - depth_of(second);
        let (shortcut, depth) = (if joins { second } else { older }, depth_of(older) + 1);
        let header = VersionHeader {
            older: older.map(|version| version.0),
            shortcut: shortcut.map(|version| version.0),
            seq_and_kind: entry.kind.pack(entry.seq),
            value_len: entry.value.len() as u32,
            depth,
        };
        let version = allocate(arena, header, &[], entry.value);
        self.header().newest.store(version.as_ptr(), Release);
    }

    /// `last`, then the nodes added before it.
    pub fn back_from(last: Option<Self>) -> impl Iterator<Item = Self> {
        iter::successors(last, |node| Some(Self(node.header().earlier?, PhantomData)))
    }

    #[inline]
    fn header(self) -> &'a NodeHeader {
        // SAFETY: `new` wrote the header, in an arena that lives for `'a`.
        unsafe { self.0.as_ref() }
    }

    #[inline]
    fn key_and_value(self) -> (&'a [u8], &'a [u8]) {
        let (key_len, value_len) = (self.header().key_len, self.header().value_len);
        // SAFETY: `new` put the key and the value right after the header, in the same allocation.
        let bytes = unsafe {
            slice::from_raw_parts(
                self.0.add(1).as_ptr().cast(),
                (key_len + value_len) as usize,
            )
        };
        bytes.split_at(key_len as usize)
    }

    #[inline]
    pub fn key(self) -> &'a [u8] {
        self.key_and_value().0
    }

    #[inline]
    pub fn prefetch(self) {
        prefetch::lines(self.0.as_ptr().cast(), PREFETCH_BYTES);
    }

    #[inline]
    pub fn prefetch_key(self) {
        prefetch::line(self.0.as_ptr().wrapping_add(1));
        prefetch::line(self.0.as_ptr());
    }

    #[inline]
    pub fn oldest(self) -> Entry<'a> {
        self.entry_of(None)
    }

    #[inline]
    pub fn newest(self) -> Entry<'a> {
        self.entry_of(self.newest_version())
    }

    #[inline]
    pub fn visible_at(self, seq: SeqNo) -> Option<Entry<'a>> {
        Some(self.visible_or_oldest(seq)).filter(|entry| entry.seq <= seq)
    }

    /// The version that is visible at `seq`, or the oldest if all are too new.
    #[inline]
    pub fn visible_or_oldest(self, seq: SeqNo) -> Entry<'a> {
        self.entry_of(self.search(seq).last().flatten())
    }

    /// The versions that a search for the one visible at `seq` visits. `None` is the oldest.
    #[inline]
    fn search(self, seq: SeqNo) -> impl Iterator<Item = Option<Version<'a>>> {
        let is_too_new = move |version: &Version<'a>| unpack(version.header().seq_and_kind).0 > seq;
        iter::successors(Some(self.newest_version()), move |here| {
            let here = here.filter(is_too_new)?;
            Some(here.shortcut().filter(is_too_new).or(here.older()))
        })
    }

    #[cfg(test)]
    pub fn search_steps(self, seq: SeqNo) -> usize {
        self.search(seq).count()
    }

    /// Every version, newest first.
    #[inline]
    pub fn versions(self) -> Versions<'a> {
        Versions {
            node: self,
            next: Some(self.newest_version()),
        }
    }

    #[inline]
    fn newest_version(self) -> Option<Version<'a>> {
        Version::at(NonNull::new(self.header().newest.load(Acquire)))
    }

    #[inline]
    fn entry_of(self, version: Option<Version<'a>>) -> Entry<'a> {
        let (key, first_value) = self.key_and_value();
        let ((seq, kind), value) = match version {
            Some(version) => (unpack(version.header().seq_and_kind), version.value()),
            None => (unpack(self.header().seq_and_kind), first_value),
        };
        Entry {
            key,
            seq,
            kind,
            value,
        }
    }
}

impl<'a> Version<'a> {
    #[inline]
    fn at(header: Option<NonNull<VersionHeader>>) -> Option<Self> {
        header.map(|header| Self(header, PhantomData))
    }

    #[inline]
    fn header(self) -> &'a VersionHeader {
        // SAFETY: `push_version` wrote the header, in an arena that lives for `'a`.
        unsafe { self.0.as_ref() }
    }

    #[inline]
    fn value(self) -> &'a [u8] {
        let len = self.header().value_len as usize;
        // SAFETY: `push_version` put the value right after the header, in the same allocation.
        unsafe { slice::from_raw_parts(self.0.add(1).as_ptr().cast(), len) }
    }

    #[inline]
    fn older(self) -> Option<Self> {
        Self::at(self.header().older)
    }

    #[inline]
    fn shortcut(self) -> Option<Self> {
        Self::at(self.header().shortcut)
    }
}

pub(super) struct Versions<'a> {
    node: Node<'a>,
    /// `Some(None)` is the node's own, and `None` the end.
    next: Option<Option<Version<'a>>>,
}

impl<'a> Iterator for Versions<'a> {
    type Item = Entry<'a>;

    #[inline]
    fn next(&mut self) -> Option<Entry<'a>> {
        let version = self.next?;
        self.next = version.map(Version::older);
        Some(self.node.entry_of(version))
    }
}

#[inline]
fn unpack(seq_and_kind: u64) -> (SeqNo, Kind) {
    Kind::unpack(seq_and_kind).expect("it was packed from a kind")
}

/// Lays out `header`, `key` and `value`.
fn allocate<H>(arena: &Bump, header: H, key: &[u8], value: &[u8]) -> NonNull<H> {
    let layout = Layout::from_size_align(size_of::<H>() + key.len() + value.len(), align_of::<H>());
    let start = arena
        .alloc_layout(layout.expect("sizes are checked against their limits"))
        .cast::<H>();
    // SAFETY: the allocation is fresh, aligned for `H`, and exactly as long as these three writes.
    unsafe {
        start.write(header);
        let rest = start.add(1).cast::<u8>().as_ptr();
        ptr::copy_nonoverlapping(key.as_ptr(), rest, key.len());
        ptr::copy_nonoverlapping(value.as_ptr(), rest.add(key.len()), value.len());
    }
    start
}
