//! Reads of a table that is not mapped or has compressed blocks, which go through the store's cache.
//!
//! A lookup caches what the table holds of one key: its newest version as it is stored, or that it has
//! none, which cures a popular false positive. A table never changes, so nothing is ever invalidated.
//! Snapshots, range tombstones and deadlines are judged afterwards. Only scans cache whole blocks,
//! but a lookup looks for its block there before it reads the file.
//!
//! ```text
//! item = BLOCK:u8 cache_id:u64 index:u64 block | ABSENT:u8 key | encoding:u8 seq_and_kind key:sized value
//! ```

use std::borrow::Cow;

use super::TableReader;
use crate::base::encoding::{Decoder, Encode};
use crate::base::entry::{Encoding, Found, Kind, Query, SeqNo};
use crate::base::error::Result;
use crate::structures::counters::Counts;
use crate::structures::prefetch;
use crate::structures::spare::Reusable;
use crate::table::PAGE_BYTES;
use crate::table::block::{Block, frame};

const ABSENT: u8 = 3;
const BLOCK: u8 = 4;

/// Holds what a lookup's answer borrows.
#[derive(Default)]
pub(crate) struct Copies {
    item: Vec<u8>,
    /// The last block that was read, so that lookups in key order decompress each block once.
    block: Vec<u8>,
    /// Its reader's `cache_id`, and its index.
    block_place: Option<(u64, usize)>,
}

impl Reusable for Copies {
    fn heap_bytes(&self) -> usize {
        self.item.capacity() + self.block.capacity()
    }
}

impl TableReader {
    /// As [`find`](Self::find).
    pub(super) fn find_in_copy<'a>(
        &self,
        (index, is_first): (usize, bool),
        query: &Query<'_>,
        counts: &Counts,
        Copies {
            item,
            block,
            block_place,
        }: &'a mut Copies,
    ) -> Result<Found<'a>> {
        let (items, id) = (&self.cache.items, self.cache_id ^ query.hash);
        counts.add(&counts.cache_reads, 1);
        let is_cached = items.get(id, |bytes| bytes.clone_into(item)).is_some();
        if is_cached && let Some(found) = self.cached_answer(item, query) {
            return Ok(found);
        }

        let place = Some((self.cache_id, index)).filter(|_| items.is_on());
        if !self.copy_cached_block(index, block) {
            counts.add(&counts.cache_misses, 1);
            if place.is_none() || place != *block_place {
                *block = self.read_block(index)?;
            }
        }
        *block_place = place;
        let find = |seq| {
            let found = Block::unverified(&block[..], self.context(index))
                .and_then(|it| it.find(&Query { seq, ..*query }));
            found.map_err(|problem| self.damage(index, problem))
        };
        let newest = find(SeqNo::MAX)?;
        if is_first && !is_cached {
            self.offer_answer(id, query.key, newest);
        }
        match newest {
            Found::Entry { seq, .. } if seq > query.seq => find(query.seq),
            newest => Ok(newest),
        }
    }

    /// Whether the cache has anything for the key with `hash`.
    pub(super) fn has_cached(&self, hash: u64) -> bool {
        self.cache.items.get(self.cache_id ^ hash, |_| ()).is_some()
    }

    /// `None` if the item is another key's, or is too new for the query. An id and a key that both match
    /// can only be this table's, since the id is the key's hash and the table's own id combined.
    fn cached_answer<'a>(&self, item: &'a [u8], query: &Query<'_>) -> Option<Found<'a>> {
        let (&form, rest) = item.split_first()?;
        let Some(encoding) = Encoding::decode(form.into()) else {
            return (form == ABSENT && rest == query.key).then_some(Found::Nothing);
        };
        let mut fields = Decoder(rest);
        let (seq, kind) = match Kind::unpack(fields.varint().ok()?).ok()? {
            (0, kind) => (self.footer.base_seq, kind),
            own => own,
        };
        let (key, value) = (fields.sized().ok()?, fields.0);
        (key == query.key && seq <= query.seq).then_some(Found::Entry {
            seq,
            kind,
            encoding,
            value,
        })
    }

    fn offer_answer(&self, id: u64, key: &[u8], newest: Found<'_>) {
        let Found::Entry {
            seq,
            kind,
            encoding,
            value,
        } = newest
        else {
            return self.cache.items.offer(id, &[&[ABSENT], key]);
        };
        let mut fields = vec![encoding as u8];
        let seq = if seq == self.footer.base_seq { 0 } else { seq };
        fields.varints([kind.pack(seq), key.len() as u64]);
        self.cache.items.offer(id, &[&fields, key, value]);
    }

    /// A verified block. Only a user's scan, which has `counts`, uses the cache.
    pub(super) fn copy_of_block(&self, index: usize, counts: Option<&Counts>) -> Result<Vec<u8>> {
        let Some(counts) = counts else {
            return self.read_block(index);
        };
        counts.add(&counts.cache_reads, 1);
        let mut block = Vec::new();
        if !self.copy_cached_block(index, &mut block) {
            counts.add(&counts.cache_misses, 1);
            block = self.read_block(index)?;
            let head = self.block_head(index);
            self.cache.items.offer(ohbf::hash(&head), &[&head, &block]);
        }
        Ok(block)
    }

    /// Whether the block is cached. If it is not, `out` stays as it was.
    fn copy_cached_block(&self, index: usize, out: &mut Vec<u8>) -> bool {
        let head = self.block_head(index);
        let copy = |item: &[u8]| item.strip_prefix(&head).map(|block| block.clone_into(out));
        self.cache.items.get(ohbf::hash(&head), copy) == Some(Some(()))
    }

    /// What a cached block's item starts with.
    fn block_head(&self, index: usize) -> [u8; 17] {
        let mut head = [BLOCK; 17];
        head[1..9].copy_from_slice(&self.cache_id.to_le_bytes());
        head[9..].copy_from_slice(&(index as u64).to_le_bytes());
        head
    }

    fn read_block(&self, index: usize) -> Result<Vec<u8>> {
        let frame = match self.mapped_frame(index) {
            Some(frame) => {
                prefetch::lines(frame.as_ptr(), frame.len().min(PAGE_BYTES as usize));
                Cow::Borrowed(self.with_read_ahead(index, frame))
            }
            None => Cow::Owned(self.file()?.read(self.span(index))?),
        };
        let block = frame::open(&frame, self.salt(index));
        Ok(block
            .map_err(|problem| self.damage(index, problem))?
            .into_owned())
    }
}
