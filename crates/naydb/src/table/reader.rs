//! An open table: its verified filter and fences, and the way to its blocks.

use std::borrow::Cow;
use std::ops::{Deref, Range};
use std::sync::Arc;

use bytes::Bytes;

use super::PAGE_BYTES;
use super::block::{self, Block, Context, TYPICAL_HEADER_BYTES, frame};
use super::cache::{CachedBlock, TableBlocks, TableCache};
use super::fence_list::FenceList;
use super::filter::TableFilter;
use super::footer::{Footer, Section};
use super::large::LargeEntries;
use crate::base::encoding::Salt;
use crate::base::entry::{Entry, Query};
use crate::base::error::{Decoded, Error, Malformed, Result};
use crate::base::options::{Compression, FilterKind, FilterName};
use crate::fs::InFile;
use crate::structures::counters::Counts;
use crate::structures::fences::Fences;
use crate::structures::prefetch;

pub(crate) const FOREIGN: Malformed = Malformed("the table belongs to another store");

/// From here on, a hint to the kernel costs little beside reading the block from memory.
const LARGE_BLOCK_BYTES: usize = 32 << 10;

pub(crate) struct TableReader {
    /// A copy, which neither the page cache's eviction nor later damage to the file can touch.
    pub filter: TableFilter,
    fences: Fences,
    /// Where each block starts, and where the last ends.
    offsets: Vec<u64>,
    /// This many blocks from the start are one page each, which saves a cache miss in `offsets`.
    paged_blocks: usize,
    mapped: Option<Bytes>,
    /// Kept if it is mapped or pinned. Otherwise the cache lends a descriptor.
    file: Option<Arc<InFile>>,
    large_entries: LargeEntries,
    /// It has no slots if blocks are read in place.
    cached: TableBlocks,
    pub footer: Footer,
    number: u64,
    cache: Arc<TableCache>,
}

/// A block in its mapped file, in the cache, or read for one use.
pub(crate) enum BlockBytes<'a> {
    InPlace(&'a [u8]),
    Cached(CachedBlock),
    Passing(Vec<u8>),
}

impl Deref for BlockBytes<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Self::InPlace(bytes) => bytes,
            Self::Cached(bytes) => bytes,
            Self::Passing(bytes) => bytes,
        }
    }
}

impl TableReader {
    /// `pinned` is the file, if it is open already.
    pub fn open(
        cache: &Arc<TableCache>,
        number: u64,
        expected_bytes: u64,
        pinned: Option<Arc<InFile>>,
    ) -> Result<Self> {
        let file = pinned.clone().map_or_else(|| cache.open_file(number), Ok)?;
        if file.size() != expected_bytes {
            let problem = Malformed("the file has the wrong length");
            return Err(problem.at(file.path(), file.size().min(expected_bytes)));
        }
        let footer = Footer::read(&file, number)?;
        let built = footer.compression.check_built();
        built.map_err(|problem| problem.at(file.path(), footer.offset))?;
        let data_end = footer.filter.bytes.start;
        file.read_ahead(data_end..footer.offset);
        let sections = Sections {
            file: &file,
            number,
        };
        let filter = sections.load(&footer.filter, "the filter fails its checksum", |bytes| {
            TableFilter::new(&footer, bytes, &cache.policies)
        })?;
        let fences = sections.load(&footer.fences, "the fences fail their checksum", |bytes| {
            FenceList::decode(&bytes, data_end)
        })?;
        let large_entries = match &footer.large_entries {
            Some(section) => {
                sections.load(section, "the large entries fail their checksum", |bytes| {
                    LargeEntries::decode(&bytes, footer.format)
                })?
            }
            None => LargeEntries::default(),
        };

        let offsets = [&fences.offsets[..], &[data_end]].concat();
        let mapped = file.mapped();
        let in_place = mapped.is_some() && footer.compression == Compression::None;
        Ok(Self {
            filter,
            cached: cache.slots_for(if in_place { 0 } else { fences.offsets.len() }),
            fences: Fences::new(&fences.separators[1..]),
            paged_blocks: (0..)
                .zip(&offsets)
                .take_while(|&(page, &offset)| offset == page * PAGE_BYTES)
                .skip(1)
                .count(),
            offsets,
            file: if mapped.is_some() { Some(file) } else { pinned },
            mapped,
            large_entries,
            footer,
            number,
            cache: cache.clone(),
        })
    }

    #[inline]
    pub fn blocks(&self) -> usize {
        self.offsets.len() - 1
    }

    /// The block that holds the newest version of `key`, if the table has it.
    pub fn block_for(&self, key: &[u8]) -> usize {
        self.fences.rank(key)
    }

    /// The block that holds the byte at `offset` of the file.
    pub fn block_at(&self, offset: u64) -> usize {
        self.offsets[1..self.blocks()].partition_point(|&start| start <= offset)
    }

    /// The one entry of a block, if it has a large value. That value is cut off after any deadline.
    #[inline]
    pub fn large_entry(&self, index: usize) -> Option<Entry<'_>> {
        self.large_entries.in_block(index, self.footer.base_seq)
    }

    /// Where a block lies in the file, padding included.
    #[inline]
    pub fn span(&self, index: usize) -> Range<u64> {
        if index < self.paged_blocks {
            return index as u64 * PAGE_BYTES..(index as u64 + 1) * PAGE_BYTES;
        }
        self.offsets[index]..self.offsets[index + 1]
    }

    /// The table's filter, if it is read without that.
    pub fn unknown_filter(&self) -> Option<FilterName> {
        match self.footer.filter_kind {
            FilterKind::Custom(name) if !self.filter.exists() => Some(name),
            _ => None,
        }
    }

    /// `false` is certain: no key in the table starts with `prefix`.
    pub fn may_contain_prefix(&self, prefix: &[u8]) -> bool {
        let filtered = prefix
            .get(..self.footer.prefix_len)
            .filter(|filtered| !filtered.is_empty());
        filtered.is_none_or(|filtered| self.filter.may_contain(ohbf::hash(filtered)))
    }

    /// A block for a point lookup, which must verify the records that it uses.
    #[inline]
    pub fn block(&self, index: usize, hash: u64, counts: &Counts) -> Result<Block<BlockBytes<'_>>> {
        let bytes = match self.frame_in_place(index) {
            Some(frame) => {
                frame::payload(self.with_read_ahead(index, frame)).map(BlockBytes::InPlace)
            }
            None => {
                counts.add(&counts.cache_reads, 1);
                let prefetch = |block| block::prefetch_lookup(block, hash);
                Ok(match self.cached.get(index, prefetch) {
                    Some(block) => BlockBytes::Cached(block),
                    None => BlockBytes::Passing(self.read_block(index, Some(counts))?),
                })
            }
        };
        bytes
            .and_then(|bytes| Block::new(bytes, self.context(index)))
            .map_err(|problem| self.damage(index, problem))
    }

    /// A block verified as a whole, for a cursor to hold. Only a read that has `counts` puts it
    /// in the cache.
    pub fn whole_block(&self, index: usize, counts: Option<&Counts>) -> Result<Block<Bytes>> {
        let bytes = match (self.frame_in_place(index), &self.mapped) {
            (Some(frame), Some(file)) => {
                frame::open(self.with_read_ahead(index, frame), self.salt(index)).map(|block| {
                    match block {
                        Cow::Borrowed(block) => file.slice_ref(block),
                        Cow::Owned(block) => block.into(),
                    }
                })
            }
            _ => {
                if let Some(counts) = counts {
                    counts.add(&counts.cache_reads, 1);
                }
                Ok(match self.cached.get(index, drop) {
                    Some(block) => Bytes::from_owner(block),
                    None => self.read_block(index, counts)?.into(),
                })
            }
        };
        bytes
            .and_then(|bytes| Block::new(bytes, self.context(index)))
            .map_err(|problem| self.damage(index, problem))
    }

    /// Starts loading into the CPU's cache what [`block`](Self::block) reads first.
    #[inline]
    pub fn prefetch_block(&self, index: usize) {
        match self.frame_in_place(index) {
            Some(frame) => prefetch::lines(frame.as_ptr(), TYPICAL_HEADER_BYTES),
            None => self.cached.prefetch_slot(index),
        }
    }

    /// Waits for a block's header, from the device if need be, and starts loading the record that
    /// it names for `hash`. Damage is left for the lookup itself to report.
    #[inline]
    pub fn prefetch_record(&self, index: usize, hash: u64, counts: &Counts) -> Result<()> {
        let span = self.span(index);
        let _ = match self.frame_in_place(index) {
            // The lookup may have no need of a large value.
            _ if self.large_entry(index).is_some() => Ok(()),
            Some(frame) => {
                frame::payload(frame).and_then(|block| block::prefetch_record(block, hash))
            }
            None if self.cached.can_keep((span.end - span.start) as usize) => {
                if let Some(block) = self.cached.get(index, drop) {
                    block::prefetch_record(&block, hash)
                } else {
                    counts.add(&counts.cache_misses, 1);
                    let block = CachedBlock::new(&self.read_block(index, None)?);
                    self.cached.keep(index, &block);
                    Ok(())
                }
            }
            // The cache would not keep it, so the lookup would read it again.
            None => {
                self.read_ahead(index..index + 1);
                Ok(())
            }
        };
        Ok(())
    }

    /// Finds the key's block and, if that is mapped, starts loading all that the lookup is likely
    /// to read of it.
    pub fn fetch_block_for(&self, query: &Query<'_>) -> usize {
        // Even a near miss loads the page table's line, which makes a hit 10% faster.
        let index = self.fences.rank_guessing(query.key, |guess| {
            if let Some(file) = self.mapped.as_ref().filter(|_| guess < self.paged_blocks) {
                prefetch::line(file.as_ptr().wrapping_add(guess * PAGE_BYTES as usize));
            }
        });
        match self.frame_in_place(index) {
            Some(frame) => block::prefetch_lookup(frame.as_ptr(), query.hash),
            None => self.cached.prefetch_slot(index),
        }
        index
    }

    /// Asks the device for `blocks` without waiting for them.
    pub fn read_ahead(&self, blocks: Range<usize>) {
        // The read itself will report a file that cannot be opened.
        if let Ok(file) = self.file() {
            file.read_ahead(self.offsets[blocks.start]..self.offsets[blocks.end]);
        }
    }

    pub fn preload(&self) -> Result<()> {
        self.file()?.preload()
    }

    #[cold]
    pub fn damage(&self, index: usize, problem: Malformed) -> Error {
        problem.at(&self.cache.path_of(self.number), self.offsets[index])
    }

    #[inline]
    fn salt(&self, index: usize) -> Salt {
        Salt::new(self.number, self.span(index).start)
    }

    #[inline]
    fn context(&self, index: usize) -> Context {
        Context {
            salt: self.salt(index),
            format: self.footer.format,
            base_seq: self.footer.base_seq,
        }
    }

    fn file(&self) -> Result<Cow<'_, Arc<InFile>>> {
        match &self.file {
            Some(file) => Ok(Cow::Borrowed(file)),
            None => self.cache.cached_file(self.number).map(Cow::Owned),
        }
    }

    #[inline]
    fn mapped_frame(&self, index: usize) -> Option<&[u8]> {
        let Range { start, end } = self.span(index);
        self.mapped
            .as_ref()
            .map(|file| &file[start as usize..end as usize])
    }

    /// A mapped frame that is about to be read whole. The map would fetch a large one from the
    /// device one page at a time, so that is asked for at once.
    #[inline]
    fn with_read_ahead<'a>(&self, index: usize, frame: &'a [u8]) -> &'a [u8] {
        if frame.len() > LARGE_BLOCK_BYTES {
            self.read_ahead(index..index + 1);
        }
        frame
    }

    #[inline]
    fn frame_in_place(&self, index: usize) -> Option<&[u8]> {
        self.mapped_frame(index)
            .filter(|_| self.footer.compression == Compression::None)
    }

    /// Reads and verifies a block that the cache lacks. Only a read that has `counts` offers it
    /// to the cache.
    fn read_block(&self, index: usize, counts: Option<&Counts>) -> Result<Vec<u8>> {
        let frame = match self.mapped_frame(index) {
            Some(frame) => {
                prefetch::lines(frame.as_ptr(), frame.len().min(PAGE_BYTES as usize));
                Cow::Borrowed(self.with_read_ahead(index, frame))
            }
            None => Cow::Owned(self.file()?.read(self.span(index))?),
        };
        let block =
            frame::open(&frame, self.salt(index)).map_err(|problem| self.damage(index, problem))?;
        if let Some(counts) = counts {
            counts.add(&counts.cache_misses, 1);
            if self.cached.admits(index, block.len()) {
                self.cached.keep(index, &CachedBlock::new(&block));
            }
        }
        Ok(block.into_owned())
    }
}

struct Sections<'a> {
    file: &'a InFile,
    number: u64,
}

impl Sections<'_> {
    /// Copies a section to the start of a cache line, then verifies and decodes the copy.
    fn load<T>(
        &self,
        Section { bytes, checksum }: &Section,
        problem: &'static str,
        decode: impl FnOnce(Bytes) -> Decoded<T>,
    ) -> Result<T> {
        let mut buffer = self.file.buffer_of(bytes.end - bytes.start + 63)?;
        let skip = buffer.as_ptr().addr().wrapping_neg() % 64;
        let copy = skip..skip + buffer.len() - 63;
        self.file
            .read_into(&mut buffer[copy.clone()], bytes.start)?;
        let copy = Bytes::from(buffer).slice(copy);
        let decoded = if Salt::new(self.number, bytes.start).checksum(&copy) == *checksum {
            decode(copy)
        } else {
            Err(Malformed(problem))
        };
        decoded.map_err(|problem| problem.at(self.file.path(), bytes.start))
    }
}
