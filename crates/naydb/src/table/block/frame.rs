//! How a block lies in its file: whole under one checksum, and perhaps compressed.
//!
//! ```text
//! frame   = checksum:u32 payload_len:u32 compression:u8 payload
//! payload = block | block_len:u32 lz4(block)
//! ```
//!
//! Scans, compaction and the block cache take a whole block, so they verify this one checksum
//! instead of one for each record.

use std::borrow::Cow;

use super::BlockBuilder;
use crate::base::encoding::{Decoder, Salt};
use crate::base::error::{Decoded, Malformed, ensure};
use crate::base::options::Compression;

pub(crate) const HEADER_BYTES: usize = 9;

/// LZ4 cannot expand more than this, which caps what a false length can make us allocate.
const LZ4_MAX_RATIO: usize = 255;

/// Finishes `block` and appends its frame to `out`.
pub(crate) fn write(
    out: &mut Vec<u8>,
    block: &mut BlockBuilder,
    compression: Compression,
    salt: Salt,
) {
    let start = out.len();
    let payload_start = start + HEADER_BYTES;
    out.resize(payload_start, 0);
    block.finish_into(out, salt);
    if compression == Compression::Lz4 {
        let packed = lz4_flex::block::compress_prepend_size(&out[payload_start..]);
        if packed.len() < out.len() - payload_start {
            out.truncate(payload_start);
            out.extend_from_slice(&packed);
            out[payload_start - 1] = Compression::Lz4 as u8;
        }
    }
    let payload_len = (out.len() - payload_start) as u32;
    out[start + 4..start + 8].copy_from_slice(&payload_len.to_le_bytes());
    salt.write_checksum(&mut out[start..]);
}

/// The payload of the frame that starts `bytes`, unverified.
#[inline]
pub(crate) fn payload(bytes: &[u8]) -> Decoded<&[u8]> {
    let mut fields = Decoder(bytes);
    let (_checksum, payload_len, _compression) = (fields.u32()?, fields.u32()?, fields.u8()?);
    fields.bytes(payload_len as usize)
}

/// Verifies the frame that starts `bytes`, and returns its block.
pub(crate) fn open(bytes: &[u8], salt: Salt) -> Decoded<Cow<'_, [u8]>> {
    let payload = payload(bytes)?;
    salt.verify(
        &bytes[..HEADER_BYTES + payload.len()],
        "a block fails its checksum",
    )?;
    match Compression::decode(bytes[HEADER_BYTES - 1])? {
        Compression::None => Ok(Cow::Borrowed(payload)),
        Compression::Lz4 => decompress(payload).map(Cow::Owned),
    }
}

fn decompress(payload: &[u8]) -> Decoded<Vec<u8>> {
    const PROBLEM: &str = "a block does not decompress";
    let mut fields = Decoder(payload);
    let block_len = fields.u32()? as usize;
    ensure(block_len / LZ4_MAX_RATIO <= payload.len(), PROBLEM)?;
    let mut block = vec![0; block_len];
    let written =
        lz4_flex::block::decompress_into(fields.0, &mut block).map_err(|_| Malformed(PROBLEM))?;
    ensure(written == block_len, PROBLEM)?;
    Ok(block)
}
