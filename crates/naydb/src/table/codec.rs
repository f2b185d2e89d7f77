//! How [`Compression::Tokens`](crate::Compression::Tokens) stores each value: as tokens, with LZ4, or raw.
//!
//! ```text
//! value = [deadline:u64] (bytes | codes | len:varint lz4(bytes))
//! ```
//!
//! The record says which of the three it holds. A deadline stays raw, so that a value can be judged
//! without decoding it. `lz4` is the LZ4 block format.

mod choice;

use std::sync::Arc;

use lz4_flex::block::{compress_into, decompress_into, get_maximum_output_size};

pub(crate) use self::choice::MAX_SAMPLE_BYTES;
use super::tokens::{self, Dictionary};
use crate::base::buffer::Buffer;
use crate::base::encoding::{Decoder, Encode};
use crate::base::entry::{Encoding, Kind};
use crate::base::error::{Decoded, Malformed, ensure};

/// A value is stored raw unless an encoding saves one part in this many, which pays for decoding it.
const MIN_SAVING_PART: usize = 16;
/// LZ4 finds nothing to save in a shorter value.
const MIN_LZ4_BYTES: usize = 32;
/// A longer value stays raw, so that neither writing nor reading it needs a second copy in memory.
const MAX_LZ4_BYTES: usize = 16 << 20;

const UNDECODABLE: Malformed = Malformed("a value does not decompress");

/// What a new table tries on its values. With neither, it tries LZ4 only on those too long for tokens.
#[derive(Clone, Default)]
pub(crate) struct Codec {
    pub dictionary: Option<Arc<Dictionary>>,
    pub tries_lz4: bool,
}

impl Codec {
    /// For values of which no sample is at hand.
    pub fn unsampled(dictionary: Option<Arc<Dictionary>>) -> Self {
        Self {
            tries_lz4: dictionary.is_none(),
            dictionary,
        }
    }

    /// 0 if there is no dictionary.
    pub fn dictionary_id(&self) -> u64 {
        self.dictionary.as_ref().map_or(0, |it| it.id)
    }
}

pub(crate) struct ValueEncoder {
    codec: Codec,
    /// Made on first use, since a merge may only copy values that are encoded already.
    tokens: Option<tokens::Encoder>,
    as_tokens: Vec<u8>,
    as_lz4: Vec<u8>,
}

impl ValueEncoder {
    pub fn new(codec: Codec) -> Self {
        Self {
            codec,
            tokens: None,
            as_tokens: Vec::new(),
            as_lz4: Vec::new(),
        }
    }

    /// If not, [`encode`](Self::encode) would leave `value` raw, and a table can spare itself the call.
    #[inline]
    pub fn may_encode(&self, value: &[u8]) -> bool {
        self.codec.dictionary.is_some()
            || self.codec.tries_lz4
            || value.len() > tokens::MAX_VALUE_BYTES
    }

    /// The smallest form of an entry's value.
    #[inline]
    pub fn encode<'a>(&'a mut self, kind: Kind, value: &'a [u8]) -> (Encoding, &'a [u8]) {
        let (deadline, bytes) = value.split_at(kind.deadline_len());
        let is_long = bytes.len() > tokens::MAX_VALUE_BYTES;
        let (mut best, mut limit) = ((Encoding::Raw, value), worthwhile_limit(value));
        if let Some(dictionary) = self.codec.dictionary.as_ref().filter(|_| !is_long) {
            let new_encoder = || tokens::Encoder::new(dictionary.clone());
            deadline.clone_into(&mut self.as_tokens);
            let encoder = self.tokens.get_or_insert_with(new_encoder);
            encoder.encode(bytes, &mut self.as_tokens);
            if self.as_tokens.len() < limit {
                (best, limit) = (
                    (Encoding::Tokens, &self.as_tokens[..]),
                    self.as_tokens.len(),
                );
            }
        }
        if (self.codec.tries_lz4 || is_long)
            && (MIN_LZ4_BYTES..=MAX_LZ4_BYTES).contains(&bytes.len())
        {
            // A long value whose start does not shrink is most likely compressed already.
            let start = &bytes[..bytes.len().min(tokens::MAX_VALUE_BYTES)];
            let out = &mut self.as_lz4;
            if (!is_long || lz4(&[], start, out) < worthwhile_limit(start))
                && lz4(deadline, bytes, out) < limit
            {
                best = (Encoding::Lz4, out);
            }
        }
        best
    }
}

fn worthwhile_limit(value: &[u8]) -> usize {
    value.len() - value.len() / MIN_SAVING_PART
}

/// Fills `out`, and returns its length.
fn lz4(deadline: &[u8], bytes: &[u8], out: &mut Vec<u8>) -> usize {
    deadline.clone_into(out);
    out.varint(bytes.len() as u64);
    let start = out.len();
    out.resize(start + get_maximum_output_size(bytes.len()), 0);
    let len = compress_into(bytes, &mut out[start..]).expect("there is room for any outcome");
    out.truncate(start + len);
    out.len()
}

/// The value of an entry of `kind` that a table with `dictionary` stores as `stored`.
#[inline(always)]
pub(crate) fn decode<'a>(
    dictionary: Option<&Dictionary>,
    (kind, encoding): (Kind, Encoding),
    stored: &'a [u8],
    out: &'a mut Buffer,
) -> Decoded<&'a [u8]> {
    let (deadline, bytes) = split(kind, stored)?;
    match encoding {
        Encoding::Raw => return Ok(stored),
        Encoding::Tokens => {
            dictionary
                .ok_or(Malformed::LACKS_DICTIONARY)?
                .decode(bytes, out, deadline.len())?
        }
        Encoding::Lz4 => decode_lz4(bytes, out, deadline.len())?,
    }
    if !deadline.is_empty() {
        out.room(0)[..deadline.len()].copy_from_slice(deadline);
    }
    Ok(out.bytes())
}

/// The length of what [`decode`] gives.
pub(super) fn decoded_len(
    dictionary: Option<&Dictionary>,
    (kind, encoding): (Kind, Encoding),
    stored: &[u8],
) -> Decoded<usize> {
    let (deadline, bytes) = split(kind, stored)?;
    let len = match encoding {
        Encoding::Raw => bytes.len(),
        Encoding::Tokens => dictionary
            .ok_or(Malformed::LACKS_DICTIONARY)?
            .decoded_len(bytes)?,
        Encoding::Lz4 => Decoder(bytes).varint_below(MAX_LZ4_BYTES as u64 + 1)? as usize,
    };
    Ok(deadline.len() + len)
}

#[inline(always)]
fn split(kind: Kind, stored: &[u8]) -> Decoded<(&[u8], &[u8])> {
    stored
        .split_at_checked(kind.deadline_len())
        .ok_or(UNDECODABLE)
}

fn decode_lz4(bytes: &[u8], out: &mut Buffer, kept: usize) -> Decoded<()> {
    let mut fields = Decoder(bytes);
    let len = fields.varint_below(MAX_LZ4_BYTES as u64 + 1)? as usize;
    let written = decompress_into(fields.0, &mut out.room(kept + len)[kept..kept + len]);
    // Otherwise the end of an earlier value, which is still in the buffer, would be part of this one.
    ensure(written.is_ok_and(|it| it == len), UNDECODABLE.0)?;
    out.set_len(kept + len);
    Ok(())
}
