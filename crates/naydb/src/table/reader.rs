//! An open table: its verified filter and fences, and the way to its blocks.

mod copies;

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

pub(crate) use self::copies::Copies;
use super::block::{self, Block, Context, TYPICAL_HEADER_BYTES, frame};
use super::cache::TableCache;
use super::filter::TableFilter;
use super::footer::{Footer, Section};
use super::large::LargeEntries;
use super::tokens::Dictionary;
use super::{PAGE_BYTES, codec, fence_list};
use crate::base::buffer::Buffer;
use crate::base::encoding::{Salt, random_id};
use crate::base::entry::{Encoding, Entry, Found, Kind, Query};
use crate::base::error::{Decoded, Error, Malformed, Result, ensure};
use crate::base::options::{FilterKind, FilterName};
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
    first_offset: u64,
    mapped: Option<Bytes>,
    /// The mapped file if its blocks are read where they lie, and otherwise empty.
    in_place: Bytes,
    pub dictionary: Option<Arc<Dictionary>>,
    /// Kept if it is mapped or pinned. Otherwise the cache lends a descriptor.
    file: Option<Arc<InFile>>,
    large_entries: LargeEntries,
    /// Random. It tells this reader's items in the cache from all others.
    cache_id: u64,
    pub footer: Footer,
    number: u64,
    cache: Arc<TableCache>,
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
        let (offsets, fences) =
            sections.load(&footer.fences, "the fences fail their checksum", |bytes| {
                fence_list::decode(&bytes, data_end)
            })?;
        let large_entries = match &footer.large_entries {
            Some(section) => {
                sections.load(section, "the large entries fail their checksum", |bytes| {
                    LargeEntries::decode(&bytes, footer.format)
                })?
            }
            None => LargeEntries::default(),
        };
        let dictionary = footer.dictionary.as_ref().map(|section| {
            sections.load(section, "the dictionary fails its checksum", |bytes| {
                Dictionary::load(&bytes)
            })
        });

        let mapped = file.mapped();
        let in_place = mapped
            .clone()
            .filter(|_| !footer.compression.is_of_blocks());
        Ok(Self {
            filter,
            cache_id: random_id(),
            in_place: in_place.unwrap_or_default(),
            dictionary: dictionary.transpose()?.map(|it| cache.share(it)),
            first_offset: offsets[0],
            fences,
            paged_blocks: (0..)
                .zip(&offsets)
                .take_while(|&(page, &offset)| offset == offsets[0] + page * PAGE_BYTES)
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
    #[inline(always)]
    pub fn span(&self, index: usize) -> Range<u64> {
        if index < self.paged_blocks {
            let start = self.first_offset + index as u64 * PAGE_BYTES;
            return start..start + PAGE_BYTES;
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
        let filtered = self.footer.prefixes.longest_in(prefix);
        filtered.is_none_or(|filtered| self.filter.may_contain(ohbf::hash(filtered)))
    }

    /// The stored value of `key` in block `index`, if that is read in place and one short record proves it.
    /// The value has no deadline, is the newest of its key and has the table's base sequence number.
    /// `None` proves nothing, so [`find`](Self::find) must then be asked.
    #[inline(never)]
    pub fn find_short(&self, index: usize, key: &[u8], hash: u64) -> Option<(Encoding, &[u8])> {
        // The lookup may have no need of a large value, and must then not touch its block. A block of
        // one page is too small to hold one.
        if index >= self.paged_blocks && self.large_entry(index).is_some() {
            return None;
        }
        // The block's end is not needed. Checksums are salted with their block's offset, so if damage
        // leads to a record of a later block, that record fails its checksum.
        let start = self.span(index).start as usize + frame::HEADER_BYTES;
        block::find_short(self.in_place.get(start..)?, self.context(index), key, hash)
    }

    /// The newest version in block `index` that the query may see. `is_first` says that the key's
    /// versions start in that block.
    pub fn find<'a>(
        &'a self,
        (index, is_first): (usize, bool),
        query: &Query<'_>,
        counts: &Counts,
        copies: &'a mut Copies,
    ) -> Result<Found<'a>> {
        let Some(frame) = self.frame_in_place(index) else {
            return self.find_in_copy((index, is_first), query, counts, copies);
        };
        frame::payload(self.with_read_ahead(index, frame))
            .and_then(|block| Block::unverified(block, self.context(index))?.find(query))
            .map_err(|problem| self.damage(index, problem))
    }

    /// The value of an entry that block `index` stores in this `form`.
    #[inline(never)]
    pub fn decode<'a>(
        &self,
        index: usize,
        form: (Kind, Encoding),
        stored: &'a [u8],
        out: &'a mut Buffer,
    ) -> Result<&'a [u8]> {
        codec::decode(self.dictionary.as_deref(), form, stored, out)
            .map_err(|problem| self.damage(index, problem))
    }

    /// A block verified as a whole, for a cursor to hold. Only a read that has `counts` uses the cache.
    pub fn whole_block(&self, index: usize, counts: Option<&Counts>) -> Result<Block<Bytes>> {
        let bytes =
            match self.frame_in_place(index) {
                Some(frame) => frame::open(self.with_read_ahead(index, frame), self.salt(index))
                    .map(|block| match block {
                        Cow::Borrowed(block) => self.in_place.slice_ref(block),
                        Cow::Owned(block) => block.into(),
                    }),
                None => Ok(self.copy_of_block(index, counts)?.into()),
            };
        bytes
            .and_then(|bytes| Block::unverified(bytes, self.context(index)))
            .and_then(|block| ensure(block.count() > 0, "a block is empty").map(|()| block))
            .map_err(|problem| self.damage(index, problem))
    }

    /// Starts loading a block's header into the CPU's cache.
    #[inline]
    pub fn prefetch_header(&self, index: usize) {
        if let Some(frame) = self.frame_in_place(index) {
            prefetch::lines(frame.as_ptr(), TYPICAL_HEADER_BYTES);
        }
    }

    /// Waits for a mapped block's header, from the device if need be, and starts loading the record that
    /// it names for `hash`. Damage is left for the lookup itself to report.
    #[inline]
    pub fn prefetch_record(&self, index: usize, hash: u64) {
        // The lookup may have no need of a large value.
        let frame = self
            .frame_in_place(index)
            .filter(|_| self.large_entry(index).is_none());
        if let Some(block) = frame.and_then(|it| it.get(frame::HEADER_BYTES..)) {
            block::prefetch_record(block, self.context(index), hash);
        }
    }

    /// Asks the device for the block that a lookup of `hash` will read, unless it may not need it.
    pub fn read_ahead_for(&self, index: usize, hash: u64) {
        if self.large_entry(index).is_none() && !(self.in_place.is_empty() && self.has_cached(hash))
        {
            self.read_ahead(index..index + 1);
        }
    }

    /// Finds the key's block and, if that is mapped, starts loading all that the lookup is likely
    /// to read of it.
    #[inline(never)]
    pub fn fetch_block_for(&self, key: &[u8], hash: u64) -> usize {
        let first_block = self
            .in_place
            .as_ptr()
            .wrapping_add(self.first_offset as usize);
        // Even a guess that is a few blocks off loads the right part of the page table, which makes a
        // hit 10% faster.
        let index = self.fences.rank_guessing(key, |guess| {
            prefetch::line(first_block.wrapping_add(guess * PAGE_BYTES as usize));
        });
        if !self.in_place.is_empty() {
            let block = self
                .in_place
                .as_ptr()
                .wrapping_add(self.span(index).start as usize);
            block::prefetch_lookup(block, hash);
        }
        index
    }

    /// Checks the copy of the dictionary that only a repair uses.
    pub fn verify_spare_dictionary(&self) -> Result<()> {
        let Some(dictionary) = &self.dictionary else {
            return Ok(());
        };
        let (file, problem) = (
            self.file()?,
            Malformed("the dictionary's first copy is damaged"),
        );
        let start = file.read(0..self.first_offset)?;
        let is_same = frame::dictionary_in(&start, self.number) == Some(&dictionary.save());
        is_same
            .then_some(())
            .ok_or_else(|| problem.at(file.path(), 0))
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

    #[inline(always)]
    fn salt(&self, index: usize) -> Salt {
        Salt::new(self.number, self.span(index).start)
    }

    #[inline(always)]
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

    #[inline(always)]
    fn frame_in_place(&self, index: usize) -> Option<&[u8]> {
        let Range { start, end } = self.span(index);
        self.in_place.get(start as usize..end as usize)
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
