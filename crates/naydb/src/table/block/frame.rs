//! How a block lies in its file: whole under one checksum, and perhaps compressed.
//!
//! ```text
//! frame   = checksum:u32 payload_len:u32 compression:u8 payload
//! payload = block | block_len:u32 lz4(block) | packed_len:u32 zstd(packed)
//! ```
//!
//! `compression` is 0, 1 or 2 for these three payloads. It is 3 if the payload is the first copy of the
//! table's dictionary.
//!
//! Scans and compaction take a whole block, so they verify this one checksum
//! instead of one for each record.
//!
//! That checksum and those in the block are all salted with the frame's offset. `lz4` is the LZ4 block
//! format, and `zstd` one Zstandard frame. A block that does not shrink is stored as it is.

#[cfg(feature = "zstd")]
mod zstd;

use std::borrow::Cow;

use super::BlockBuilder;
use crate::base::encoding::{Decoder, Salt};
use crate::base::error::{Decoded, Malformed, ensure};
use crate::base::options::Compression;
use crate::table::PAGE_BYTES;

pub(crate) const HEADER_BYTES: usize = 9;

/// LZ4 cannot expand more than this, which caps what a false length can make us allocate.
const LZ4_MAX_RATIO: usize = 255;
const UNDECODABLE: Malformed = Malformed("a block does not decompress");

/// Writes the frames of one table.
pub(crate) struct Writer {
    compression: Compression,
    #[cfg(feature = "zstd")]
    zstd: zstd::Packer,
}

impl Writer {
    #[cfg_attr(not(feature = "zstd"), expect(unused_variables))]
    pub fn new(compression: Compression, level: i32) -> Self {
        Self {
            compression,
            #[cfg(feature = "zstd")]
            zstd: zstd::Packer::new(level),
        }
    }

    /// Finishes `block` and appends its frame to `out`. Returns the bytes that compression saved.
    pub fn write(&mut self, out: &mut Vec<u8>, block: &mut BlockBuilder, salt: Salt) -> usize {
        let (start, mut compression) = (out.len(), Compression::None);
        let payload_start = start + HEADER_BYTES;
        out.resize(payload_start, 0);
        block.finish_into(out, salt);
        let plain_end = out.len();
        if let Some(packed) = self.compress(&out[payload_start..], salt)
            && packed.len() < plain_end - payload_start
        {
            out.truncate(payload_start);
            out.extend_from_slice(&packed);
            compression = self.compression;
        }
        write_header(&mut out[start..], compression, salt);
        plain_end - out.len()
    }

    #[cfg_attr(not(feature = "zstd"), expect(unused_variables))]
    fn compress(&mut self, block: &[u8], salt: Salt) -> Option<Vec<u8>> {
        match self.compression {
            Compression::Lz4 => Some(lz4_flex::block::compress_prepend_size(block)),
            #[cfg(feature = "zstd")]
            Compression::Zstd => self.zstd.compress(&super::packed::pack(block, salt).ok()?),
            _ => None,
        }
    }
}

fn write_header(frame: &mut [u8], compression: Compression, salt: Salt) {
    let payload_len = (frame.len() - HEADER_BYTES) as u32;
    frame[4..8].copy_from_slice(&payload_len.to_le_bytes());
    frame[8] = compression as u8;
    salt.write_checksum(frame);
}

/// The frame of a saved dictionary, padded to whole pages, for the start of table `number`.
pub(crate) fn of_dictionary(saved: &[u8], number: u64) -> Vec<u8> {
    let mut frame = [&[0; HEADER_BYTES], saved].concat();
    write_header(&mut frame, Compression::Tokens, Salt::new(number, 0));
    frame.resize(dictionary_frame_bytes(saved), 0);
    frame
}

/// The size of what [`of_dictionary`] makes.
pub(crate) fn dictionary_frame_bytes(saved: &[u8]) -> usize {
    (HEADER_BYTES + saved.len()).next_multiple_of(PAGE_BYTES as usize)
}

/// The saved dictionary at the start of table `number`, if it has a sound one.
pub(crate) fn dictionary_in(table: &[u8], number: u64) -> Option<&[u8]> {
    let is_dictionary = table.get(HEADER_BYTES - 1) == Some(&(Compression::Tokens as u8));
    is_dictionary.then(|| verified_payload(table, Salt::new(number, 0)).ok())?
}

/// The payload of the frame that starts `bytes`, unverified.
#[inline]
pub(crate) fn payload(bytes: &[u8]) -> Decoded<&[u8]> {
    let mut fields = Decoder(bytes);
    let (_checksum, payload_len, _compression) = (fields.u32()?, fields.u32()?, fields.u8()?);
    fields.bytes(payload_len as usize)
}

fn verified_payload(bytes: &[u8], salt: Salt) -> Decoded<&[u8]> {
    let payload = payload(bytes)?;
    salt.verify(
        &bytes[..HEADER_BYTES + payload.len()],
        "a block fails its checksum",
    )?;
    Ok(payload)
}

/// Whether `bytes` start with a sound frame that is compressed, in a way that this build may lack.
pub(crate) fn is_compressed(bytes: &[u8], salt: Salt) -> bool {
    let code = bytes.get(HEADER_BYTES - 1);
    code.is_some_and(|&code| Compression::decode(code).is_ok_and(Compression::is_of_blocks))
        && verified_payload(bytes, salt).is_ok()
}

/// Verifies the frame that starts `bytes`, and returns its block.
pub(crate) fn open(bytes: &[u8], salt: Salt) -> Decoded<Cow<'_, [u8]>> {
    let payload = verified_payload(bytes, salt)?;
    match Compression::decode(bytes[HEADER_BYTES - 1])? {
        Compression::None => Ok(Cow::Borrowed(payload)),
        Compression::Tokens => Err(UNDECODABLE),
        Compression::Lz4 => decompress_lz4(payload).map(Cow::Owned),
        #[cfg(feature = "zstd")]
        Compression::Zstd => {
            super::packed::unpack(zstd::decompress(payload)?, salt).map(Cow::Owned)
        }
        #[cfg(not(feature = "zstd"))]
        Compression::Zstd => Err(Malformed::NEEDS_ZSTD),
    }
}

fn decompress_lz4(payload: &[u8]) -> Decoded<Vec<u8>> {
    let mut fields = Decoder(payload);
    let block_len = fields.u32()? as usize;
    ensure(block_len / LZ4_MAX_RATIO <= payload.len(), UNDECODABLE.0)?;
    let mut block = vec![0; block_len];
    let written =
        lz4_flex::block::decompress_into(fields.0, &mut block).map_err(|_| UNDECODABLE)?;
    ensure(written == block_len, UNDECODABLE.0)?;
    Ok(block)
}
