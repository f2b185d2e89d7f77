//! Writes one table from sorted entries, keeping only their hashes and the fences in memory.

use std::sync::Arc;

use super::block::{BlockBuilder, Context, frame};
use super::codec::{self, Codec, ValueEncoder};
use super::fence_list::FenceList;
use super::filter::{self, Policies};
use super::footer::{Footer, Section};
use super::large::{LargeEntries, is_large};
use super::tokens::Dictionary;
use super::{PAGE_BYTES, Prefixes, TableMeta};
use crate::base::clock::Timestamp;
use crate::base::encoding::{Format, Salt, random_id};
use crate::base::entry::{Encoding, Entry, KeyspaceId, Kind, SeqNo};
use crate::base::error::Result;
use crate::base::limits::MAX_BLOCK_BYTES;
use crate::base::options::{Compression, FilterKind};
use crate::fs::OutFile;

/// Up to a tenth of a page is given up so that the next block starts on a page boundary, and a
/// cold lookup is one device read. Larger records are packed without gaps.
pub(crate) const MAX_PADDING_BYTES: u64 = PAGE_BYTES / 10;
const CACHE_LINE_BYTES: u64 = 64;
/// Aligned writes of this size let Linux cache the file in huge pages.
const WRITE_BYTES: usize = 2 << 20;

#[derive(Clone)]
pub(crate) struct TableSettings {
    pub keyspace: KeyspaceId,
    pub filter: FilterKind,
    pub bits_per_key: f64,
    pub prefixes: Prefixes,
    pub compression: Compression,
    /// It counts only for [`Compression::Tokens`].
    pub codec: Codec,
    pub compression_level: i32,
    pub block_bytes: usize,
    /// No entry is older, and those of this number are stored without it.
    pub base_seq: SeqNo,
    /// No range tombstone up to this number hides any entry.
    pub applied_seq: SeqNo,
}

impl TableSettings {
    /// The filter's bits a key, or 0 if there is none.
    pub fn filter_bits(&self) -> f64 {
        match self.filter {
            FilterKind::None => 0.0,
            _ => self.bits_per_key,
        }
    }
}

pub(crate) struct TableBuilder {
    settings: TableSettings,
    policies: Arc<Policies>,
    store: u64,
    meta: TableMeta,
    file: OutFile,
    written: u64,
    unwritten: Vec<u8>,
    block: BlockBuilder,
    block_limit: usize,
    /// `None` if values stay raw, and while it is at work.
    values: Option<Box<ValueEncoder>>,
    frames: frame::Writer,
    fences: FenceList,
    /// Of each distinct key and prefix.
    hashes: Vec<u64>,
    large_entries: LargeEntries,
    /// How many of the latest keys are deleted.
    streak: u64,
    has_lasting_value: bool,
}

impl TableBuilder {
    pub fn new(
        file: OutFile,
        store: u64,
        number: u64,
        settings: TableSettings,
        policies: Arc<Policies>,
    ) -> Self {
        let encodes = settings.compression == Compression::Tokens;
        let codec = if encodes {
            settings.codec.clone()
        } else {
            Codec::default()
        };
        let first_copy = |it: &Arc<Dictionary>| frame::of_dictionary(&it.save(), number);
        Self {
            policies,
            store,
            meta: TableMeta {
                number,
                id: random_id(),
                base_seq: settings.base_seq,
                applied_range_seq: settings.applied_seq,
                bits_per_key: settings.filter_bits(),
                compression: settings.compression,
                dictionary_id: codec.dictionary_id(),
                prefixes: settings.prefixes,
                ..TableMeta::default()
            },
            file,
            written: 0,
            unwritten: codec
                .dictionary
                .as_ref()
                .map(first_copy)
                .unwrap_or_default(),
            block: BlockBuilder::default(),
            block_limit: 0,
            values: encodes.then(|| ValueEncoder::new(codec.clone()).into()),
            frames: frame::Writer::new(settings.compression, settings.compression_level),
            fences: FenceList::default(),
            hashes: Vec::new(),
            large_entries: LargeEntries::default(),
            streak: 0,
            has_lasting_value: false,
            settings: TableSettings { codec, ..settings },
        }
    }

    /// The size of the data so far.
    pub fn size(&self) -> u64 {
        self.offset() + self.block.size() as u64
    }

    pub fn last_key(&self) -> Option<&[u8]> {
        (self.meta.entries > 0).then_some(&self.meta.largest_key)
    }

    /// Entries must come in order. A value that is not raw must be of a table with the same dictionary.
    #[inline]
    pub fn add(&mut self, entry: Entry<'_>, encoding: Encoding) -> Result<()> {
        if encoding != Encoding::Raw {
            let dictionary = self.settings.codec.dictionary.as_deref();
            let len = codec::decoded_len(dictionary, (entry.kind, encoding), entry.value);
            self.meta.saved_bytes += len.unwrap_or(0).saturating_sub(entry.value.len()) as u64;
        } else if let Some(mut values) = self.values.take_if(|it| it.may_encode(entry.value)) {
            let (encoding, value) = values.encode(entry.kind, entry.value);
            self.meta.saved_bytes += (entry.value.len() - value.len()) as u64;
            let added = self.add_stored(Entry { value, ..entry }, encoding);
            self.values = Some(values);
            return added;
        }
        self.add_stored(entry, encoding)
    }

    fn add_stored(&mut self, entry: Entry<'_>, encoding: Encoding) -> Result<()> {
        let hash = ohbf::hash(entry.key);
        let context = self.context();
        if self.block.is_empty()
            || is_large(entry)
            || !self
                .block
                .try_add((entry, encoding), hash, context, self.block_limit)
        {
            self.finish_block()?;
            self.start_block(entry, encoding, hash);
        }

        let bytes = self.block.last_entry_bytes() as u64;
        self.meta.largest_entry_bytes = self.meta.largest_entry_bytes.max(bytes);
        if self.last_key() == Some(entry.key) {
            self.meta.shadowed_bytes += bytes;
        } else {
            self.hashes.push(hash);
            if entry.kind == Kind::Tombstone {
                self.meta.tombstone_bytes += bytes;
                self.streak += 1;
                self.meta.tombstone_streak = self.meta.tombstone_streak.max(self.streak);
            } else {
                self.streak = 0;
            }
        }
        let prefixes = self
            .settings
            .prefixes
            .new_in(entry.key, &self.meta.largest_key);
        prefixes.for_each(|prefix| self.hashes.push(ohbf::hash(prefix)));
        self.count(entry);
        Ok(())
    }

    /// Writes the filter, fences and footer. The file is still to be synced.
    pub fn finish(mut self) -> Result<(TableMeta, OutFile)> {
        self.finish_block()?;
        self.pad_to(CACHE_LINE_BYTES);
        let filter = filter::build(
            self.settings.filter,
            &self.policies,
            self.settings.bits_per_key,
            &self.hashes,
        )?;
        let large_entries = self.large_entries.encode();
        let dictionary = self.settings.codec.dictionary.as_ref().map(|it| it.save());
        let both_copies = |saved: &Vec<u8>| frame::dictionary_frame_bytes(saved) + saved.len();
        let dictionary_bytes = dictionary.as_ref().map_or(0, both_copies) as u64;
        // The fields are worked out in this order, which is the order of the file.
        let footer = Footer {
            filter: self.append_section(&filter.bytes),
            fences: self.append_section(&self.fences.encode()),
            large_entries: large_entries.map(|bytes| self.append_section(&bytes)),
            dictionary: dictionary.map(|bytes| self.append_section(&bytes)),
            offset: self.offset(),
            format: Format::CURRENT,
            store: Some(self.store),
            keyspace: self.settings.keyspace,
            id: self.meta.id,
            base_seq: self.settings.base_seq,
            prefixes: self.settings.prefixes,
            filter_kind: filter.kind,
            filter_probes: filter.probes,
            filter_witnesses: filter.witnesses,
            compression: self.settings.compression,
        };
        self.unwritten.extend(footer.encode(self.meta.number));
        self.file.append(&self.unwritten)?;
        if self.has_lasting_value {
            self.meta.last_deadline = self.meta.last_deadline.and(Some(Timestamp::MAX));
        }
        let meta = TableMeta {
            bytes: self.offset(),
            saved_bytes: self.meta.saved_bytes.saturating_sub(dictionary_bytes),
            filter: filter.kind,
            filter_bytes: filter.bytes.len() as u64,
            predicted_rate: filter.predicted_rate,
            ..self.meta
        };
        Ok((meta, self.file))
    }

    fn offset(&self) -> u64 {
        self.written + self.unwritten.len() as u64
    }

    fn salt(&self) -> Salt {
        Salt::new(self.meta.number, self.offset())
    }

    fn context(&self) -> Context {
        Context {
            salt: self.salt(),
            format: Format::CURRENT,
            base_seq: self.settings.base_seq,
        }
    }

    fn pad_to(&mut self, boundary: u64) {
        let padding = self.offset().next_multiple_of(boundary) - self.offset();
        self.unwritten
            .resize(self.unwritten.len() + padding as usize, 0);
    }

    fn append_section(&mut self, bytes: &[u8]) -> Section {
        let (start, checksum) = (self.offset(), self.salt().checksum(bytes));
        self.unwritten.extend_from_slice(bytes);
        Section {
            bytes: start..self.offset(),
            checksum,
        }
    }

    fn start_block(&mut self, first: Entry<'_>, encoding: Encoding, hash: u64) {
        let block_bytes = self.settings.block_bytes as u64;
        let paged =
            !self.settings.compression.is_of_blocks() && block_bytes.is_multiple_of(PAGE_BYTES);
        if paged && PAGE_BYTES - self.offset() % PAGE_BYTES <= MAX_PADDING_BYTES {
            self.pad_to(PAGE_BYTES);
        }
        let (offset, context) = (self.offset(), self.context());
        self.large_entries
            .offer(self.fences.count(), first, context.base_seq);
        self.fences.push(
            offset,
            (self.meta.entries > 0).then_some(&self.meta.largest_key),
            first.key,
        );
        self.block.try_add((first, encoding), hash, context, 0);

        // The block may fill its pages, and the one in which its first record ends.
        let (start, first_size) = (
            offset + frame::HEADER_BYTES as u64,
            self.block.size() as u64,
        );
        self.block_limit = if is_large(first) {
            0
        } else if paged && first_size < block_bytes {
            let least_end = start + first_size.max(block_bytes - PAGE_BYTES);
            MAX_BLOCK_BYTES.min((least_end.next_multiple_of(PAGE_BYTES) - start) as usize)
        } else {
            block_bytes as usize
        };
    }

    fn finish_block(&mut self) -> Result<()> {
        if !self.block.is_empty() {
            let salt = self.salt();
            let saved = self
                .frames
                .write(&mut self.unwritten, &mut self.block, salt);
            self.meta.saved_bytes += saved as u64;
        }
        let ready = self.unwritten.len() / WRITE_BYTES * WRITE_BYTES;
        if ready > 0 {
            self.file.append(&self.unwritten[..ready])?;
            self.unwritten.drain(..ready);
            self.written += ready as u64;
        }
        Ok(())
    }

    fn count(&mut self, entry: Entry<'_>) {
        let meta = &mut self.meta;
        if meta.entries == 0 {
            (meta.smallest_key, meta.min_seq) = (entry.key.to_vec(), entry.seq);
        }
        entry.key.clone_into(&mut meta.largest_key);
        meta.entries += 1;
        meta.min_seq = meta.min_seq.min(entry.seq);
        meta.max_seq = meta.max_seq.max(entry.seq);
        meta.tombstones += u64::from(entry.kind == Kind::Tombstone);
        self.has_lasting_value |= entry.kind == Kind::Value;
        if let Some(deadline) = entry.deadline() {
            let first = meta.garbage.next_deadline.get_or_insert(deadline);
            *first = deadline.min(*first);
            meta.last_deadline = meta.last_deadline.max(Some(deadline));
        }
    }
}
