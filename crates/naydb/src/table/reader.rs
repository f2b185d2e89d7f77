//! An open table: its verified filter and fences, and the way to its blocks.

use std::borrow::Cow;
use std::ops::{Deref, Range};
use std::sync::Arc;

use bytes::Bytes;

use super::PAGE_BYTES;
use super::fence_list::FenceList;
use super::footer::{FOOTER_BYTES, Footer};
use crate::base::encoding::Salt;
use crate::base::error::{Error, Malformed, Result, ensure};
use crate::base::options::Compression;
use crate::base::prefetch;
use crate::fs::{FileName, InFile};
use crate::table::block::{self, Block, TYPICAL_HEADER_BYTES, frame};
use crate::table::cache::{CachedBlock, TableBlocks, TableCache};
use crate::table::fences::Fences;
use crate::table::filter::TableFilter;

/// From here on, a hint to the kernel costs little beside reading the block from memory.
const LARGE_BLOCK_BYTES: usize = 32 << 10;

pub(crate) struct TableReader {
    pub filter: TableFilter,
    fences: Fences,
    /// Where each block starts, and where the last ends.
    offsets: Vec<u64>,
    /// This many blocks from the start are one page each, which saves a cache miss in `offsets`.
    paged_blocks: usize,
    mapped: Option<(Bytes, InFile)>,
    /// It has no slots if blocks are read in place.
    cached: TableBlocks,
    pub footer: Footer,
    number: u64,
    cache: Arc<TableCache>,
}

/// A block in its mapped file, or in the cache.
pub(crate) enum BlockBytes<'a> {
    InPlace(&'a [u8]),
    Cached(CachedBlock),
}

impl Deref for BlockBytes<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Self::InPlace(bytes) => bytes,
            Self::Cached(bytes) => bytes,
        }
    }
}

impl TableReader {
    pub fn open(cache: &Arc<TableCache>, number: u64, expected_bytes: u64) -> Result<Self> {
        let name = FileName::Table(number);
        let file = cache.dir.open(name, cache.read_mode)?;
        let mapped = file.mapped();
        let at = |offset| move |problem: Malformed| problem.at(&cache.dir.path_of(name), offset);
        let section = |range: Range<u64>, checksum, problem| {
            let bytes = read_aligned(&file, mapped.as_ref(), range.clone())?;
            let intact = Salt::new(number, range.start).checksum(&bytes) == checksum;
            ensure(intact, problem)
                .map(|()| bytes)
                .map_err(at(range.start))
        };

        let size = file.size();
        ensure(
            size == expected_bytes && size >= FOOTER_BYTES,
            "the file has the wrong length",
        )
        .map_err(at(size.min(expected_bytes)))?;
        let end = size - FOOTER_BYTES;
        let footer = Footer::decode(&file.read(end..size)?, number, end).map_err(at(end))?;
        let Footer {
            filter_offset,
            fences_offset,
            ..
        } = footer;
        file.read_ahead(filter_offset..end);
        let filter = section(
            filter_offset..fences_offset,
            footer.filter_checksum,
            "the filter fails its checksum",
        )?;
        let filter = TableFilter::new(footer.filter, filter, footer.filter_probes)
            .map_err(at(filter_offset))?;
        let fences = section(
            fences_offset..end,
            footer.fences_checksum,
            "the fences fail their checksum",
        )?;
        let fences = FenceList::decode(&fences, filter_offset).map_err(at(fences_offset))?;
        let offsets = [&fences.offsets[..], &[filter_offset]].concat();
        let in_place = mapped.is_some() && footer.compression == Compression::None;
        Ok(Self {
            filter,
            cached: cache
                .blocks
                .for_table(if in_place { 0 } else { fences.offsets.len() }),
            fences: Fences::new(&fences.separators[1..]),
            paged_blocks: (0..)
                .zip(&offsets)
                .take_while(|&(page, &offset)| offset == page * PAGE_BYTES)
                .skip(1)
                .count(),
            offsets,
            mapped: mapped.map(|bytes| (bytes, file)),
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

    /// Where a block lies in the file, padding included.
    #[inline]
    pub fn span(&self, index: usize) -> Range<u64> {
        if index < self.paged_blocks {
            return index as u64 * PAGE_BYTES..(index as u64 + 1) * PAGE_BYTES;
        }
        self.offsets[index]..self.offsets[index + 1]
    }

    /// `false` is certain: no key in the table starts with `prefix`.
    pub fn may_contain_prefix(&self, prefix: &[u8]) -> bool {
        let filtered = prefix
            .get(..self.footer.prefix_len as usize)
            .filter(|filtered| !filtered.is_empty());
        filtered.is_none_or(|filtered| self.filter.may_contain(ohbf::hash(filtered)))
    }

    /// A block for a point lookup, which must verify the records that it uses.
    #[inline]
    pub fn block(&self, index: usize) -> Result<Block<BlockBytes<'_>>> {
        let bytes = match self.frame_in_place(index) {
            Some(frame) => frame::payload(self.announced(index, frame)).map(BlockBytes::InPlace),
            None => Ok(BlockBytes::Cached(self.cached_block(index, true)?)),
        };
        bytes
            .and_then(|bytes| Block::new(bytes, self.salt(index)))
            .map_err(|problem| self.damage(index, problem))
    }

    /// A block verified as a whole, for a cursor to hold. With `keep`, it may enter the cache.
    pub fn whole_block(&self, index: usize, keep: bool) -> Result<Block<Bytes>> {
        let bytes = match (self.frame_in_place(index), &self.mapped) {
            (Some(frame), Some((file, _))) => {
                frame::open(self.announced(index, frame), self.salt(index)).map(|block| match block
                {
                    Cow::Borrowed(block) => file.slice_ref(block),
                    Cow::Owned(block) => block.into(),
                })
            }
            _ => Ok(Bytes::from_owner(
                self.cached_block(index, keep)?.detached(),
            )),
        };
        bytes
            .and_then(|bytes| Block::new(bytes, self.salt(index)))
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
    pub fn prefetch_record(&self, index: usize, hash: u64) -> Result<()> {
        let span = self.span(index);
        let _ = match self.frame_in_place(index) {
            Some(frame) => {
                frame::payload(frame).and_then(|block| block::prefetch_record(block, hash))
            }
            None if self.cached.can_keep((span.end - span.start) as usize) => {
                block::prefetch_record(&self.cached_block(index, true)?, hash)
            }
            // The cache would not keep it, so the lookup would read it again.
            None => {
                self.read_ahead(index..index + 1);
                Ok(())
            }
        };
        Ok(())
    }

    /// Starts loading all that a lookup of `hash` is likely to read of a block.
    #[inline]
    pub fn prefetch_lookup(&self, index: usize, hash: u64) {
        if let Some(frame) = self.frame_in_place(index) {
            block::prefetch_lookup(frame.as_ptr(), hash);
        } else if let Some(block) = self.cached.get(index) {
            block::prefetch_lookup(block.as_ptr(), hash);
        }
    }

    /// Asks the device for `blocks` without waiting for them.
    pub fn read_ahead(&self, blocks: Range<usize>) {
        let range = self.offsets[blocks.start]..self.offsets[blocks.end];
        match &self.mapped {
            Some((_, file)) => file.read_ahead(range),
            // The read itself will report a file that cannot be opened.
            None => self
                .cache
                .file(self.number)
                .into_iter()
                .for_each(|file| file.read_ahead(range.clone())),
        }
    }

    #[cold]
    pub fn damage(&self, index: usize, problem: Malformed) -> Error {
        problem.at(
            &self.cache.dir.path_of(FileName::Table(self.number)),
            self.offsets[index],
        )
    }

    #[inline]
    fn salt(&self, index: usize) -> Salt {
        Salt::new(self.number, self.span(index).start)
    }

    #[inline]
    fn mapped_frame(&self, index: usize) -> Option<&[u8]> {
        let Range { start, end } = self.span(index);
        self.mapped
            .as_ref()
            .map(|(file, _)| &file[start as usize..end as usize])
    }

    /// A mapped frame that is about to be read whole. The map would fetch a large one from the
    /// device one page at a time, so that is asked for at once.
    #[inline]
    fn announced<'a>(&self, index: usize, frame: &'a [u8]) -> &'a [u8] {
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

    fn cached_block(&self, index: usize, keep: bool) -> Result<CachedBlock> {
        if let Some(block) = self.cached.get(index) {
            return Ok(block);
        }
        let frame = match self.mapped_frame(index) {
            Some(frame) => Cow::Borrowed(self.announced(index, frame)),
            None => Cow::Owned(self.cache.file(self.number)?.read(self.span(index))?),
        };
        let block =
            frame::open(&frame, self.salt(index)).map_err(|problem| self.damage(index, problem))?;
        let block = CachedBlock::new(&block);
        if keep {
            self.cached.keep(index, &block);
        }
        Ok(block)
    }
}

/// Part of a file: in place if it is mapped, or else a copy that starts on a cache line.
fn read_aligned(file: &InFile, mapped: Option<&Bytes>, range: Range<u64>) -> Result<Bytes> {
    if let Some(mapped) = mapped {
        return Ok(mapped.slice(range.start as usize..range.end as usize));
    }
    let len = (range.end - range.start) as usize;
    let mut buffer = vec![0; len + 63];
    let skip = buffer.as_ptr().addr().wrapping_neg() % 64;
    file.read_into(&mut buffer[skip..skip + len], range.start)?;
    Ok(Bytes::from(buffer).slice(skip..skip + len))
}
