//! Finds the intact records in a table's bytes, with no help from its fences or footer.
//!
//! Checksums are salted with the file's number and the block's offset, so after damage the next
//! block is found by trying each offset, and a value that looks like a block is never taken for one.

use crate::base::buffer::Buffer;
use crate::base::encoding::{Format, Salt};
use crate::base::entry::{Entry, SeqNo};
use crate::base::error::{Malformed, Result};
use crate::base::limits::MAX_KEY_BYTES;
use crate::table::block::{Block, Context, frame};
use crate::table::tokens::Dictionary;
use crate::table::{MAX_PADDING_BYTES, PAGE_BYTES, codec};

/// More than any block's header takes, which bounds the cost of trying one offset.
const MAX_HEADER_BYTES: usize = 2 * MAX_KEY_BYTES;

pub(super) enum Piece<'a> {
    Entry(Entry<'a>),
    /// Entries may be missing here.
    Gap(Malformed),
    /// A block's frame is damaged, though all its records were read.
    Flaw(Malformed),
}

pub(super) struct Blocks<'a> {
    pub number: u64,
    pub format: Format,
    pub base_seq: SeqNo,
    /// The table up to its filter, or all of it if that place is unknown.
    pub bytes: &'a [u8],
    /// Where its first block starts, as far as that is known.
    pub start: usize,
    pub dictionary: Option<&'a Dictionary>,
}

impl<'a> Blocks<'a> {
    /// Visits every piece in order, with the offset of its block.
    pub fn walk(&self, mut visit: impl FnMut(u64, Piece<'_>) -> Result<()>) -> Result<()> {
        let mut offset = self.start;
        while offset < self.bytes.len() {
            let (rest, context) = (&self.bytes[offset..], self.context(offset));
            let mut visit = |piece: Piece<'_>| visit(offset as u64, piece);
            offset = match frame::open(rest, context.salt) {
                Ok(block) => {
                    self.visit_records(&block, context, &mut visit)?;
                    self.after(offset, frame::payload(rest).unwrap_or_default().len())
                }
                Err(problem) => {
                    let (block, next) = self.damaged_block(offset);
                    let is_intact = Block::new(block, context).is_ok()
                        && self.visit_records(block, context, &mut visit)?;
                    if !self.reaches(offset, block, next) {
                        visit(Piece::Gap(problem))?;
                    } else if is_intact {
                        visit(Piece::Flaw(problem))?;
                    }
                    next
                }
            };
        }
        Ok(())
    }

    /// The block in a frame that fails its checksum, and where the next frame that can be found starts.
    fn damaged_block(&self, offset: usize) -> (&'a [u8], usize) {
        if let Ok(payload) = frame::payload(&self.bytes[offset..])
            && let Ok(block) = Block::new(payload, self.context(offset))
        {
            let next = self.after(offset, payload.len());
            let is_length_believed = match intact_end(&block) {
                Some(end) => end == payload.len(),
                // A lone record may be a huge value, which is not worth searching if a block follows.
                None => block.count() == 1 && (next == self.bytes.len() || self.starts_block(next)),
            };
            if is_length_believed {
                return (payload, next);
            }
        }
        let next = (offset + 1..self.bytes.len())
            .find(|&next| self.starts_block(next))
            .unwrap_or(self.bytes.len());
        (
            self.bytes
                .get(offset + frame::HEADER_BYTES..next)
                .unwrap_or_default(),
            next,
        )
    }

    /// Whether the damaged `block` at `offset` has a sound header and is known to end at `next`. If not,
    /// whole blocks may be lost before `next`. A damaged record would not show that, since a block's
    /// records do not lie in key order, and so the one with its last key may be intact.
    fn reaches(&self, offset: usize, block: &[u8], next: usize) -> bool {
        Block::new(block, self.context(offset)).is_ok_and(|block| {
            let stated = frame::payload(&self.bytes[offset..]).map(<[u8]>::len);
            let mut lens = stated.into_iter().chain(intact_end(&block));
            lens.any(|len| self.after(offset, len) == next)
        })
    }

    /// Where the frame after the one at `offset` starts, past any padding.
    fn after(&self, offset: usize, payload_len: usize) -> usize {
        let end = offset + frame::HEADER_BYTES + payload_len;
        let padding = &self.bytes[end..end
            .next_multiple_of(PAGE_BYTES as usize)
            .min(self.bytes.len())];
        let is_padding =
            padding.len() as u64 <= MAX_PADDING_BYTES && padding.iter().all(|&byte| byte == 0);
        if is_padding && !self.starts_block(end) {
            end + padding.len()
        } else {
            end
        }
    }

    fn starts_block(&self, offset: usize) -> bool {
        let (rest, context) = (&self.bytes[offset..], self.context(offset));
        let Some(block) = rest.get(frame::HEADER_BYTES..) else {
            return false;
        };
        Block::new(&block[..block.len().min(MAX_HEADER_BYTES)], context).is_ok()
            || frame::is_compressed(rest, context.salt)
    }

    /// Whether any record is sound in this format. One of another has other lengths, so it fails
    /// its checksum.
    pub fn has_entries(&self) -> Result<bool> {
        let mut has_entries = false;
        self.walk(|_, piece| {
            has_entries |= matches!(piece, Piece::Entry(_));
            Ok(())
        })?;
        Ok(has_entries)
    }

    fn context(&self, offset: usize) -> Context {
        Context {
            salt: Salt::new(self.number, offset as u64),
            format: self.format,
            base_seq: self.base_seq,
        }
    }

    /// Returns whether every record was intact.
    fn visit_records(
        &self,
        block: &[u8],
        context: Context,
        visit: &mut impl FnMut(Piece<'_>) -> Result<()>,
    ) -> Result<bool> {
        let block = match Block::new(block, context) {
            Ok(block) => block,
            Err(problem) => return visit(Piece::Gap(problem)).map(|()| false),
        };
        let (mut key, mut decoded, mut all_intact) = (Vec::new(), Buffer::default(), true);
        for index in 0..block.count() {
            let entry = block.verified_record(index, &mut key).and_then(|record| {
                let (seq, kind) = (record.seq, record.kind);
                let value = codec::decode(
                    self.dictionary,
                    (kind, record.encoding),
                    record.value,
                    &mut decoded,
                )?;
                Ok(Entry {
                    key: &key,
                    seq,
                    kind,
                    value,
                })
            });
            all_intact &= entry.is_ok();
            visit(entry.map_or_else(Piece::Gap, Piece::Entry))?;
        }
        Ok(all_intact)
    }
}

/// Where in `block` the farthest of its intact records ends.
fn intact_end(block: &Block<&[u8]>) -> Option<usize> {
    let mut key = Vec::new();
    let intact = (0..block.count()).flat_map(|index| block.verified_record(index, &mut key));
    intact.map(|record| record.end).max()
}
