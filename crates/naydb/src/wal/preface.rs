//! The start of a log, which says which log it is and how much of it has been synced.
//!
//! ```text
//! preface = checksum:u32 "naydblog" version:u32 id:u64 note
//! note    = checksum:u32 synced_len:u64
//! ```
//!
//! The preface is synced before the manifest lists the log, so a bad one is always damage. Its first
//! checksum covers the bytes up to the note, and is salted with the log's number.
//!
//! The note shows when a log has lost its end, which takes the markers there with it. It is written
//! over now and then after a sync, and reaches the disk with a later one. A note that fails its
//! checksum was torn, and says nothing. It is salted with the log's id.

use super::LogMeta;
use crate::base::encoding::{Decoder, Format, Salt};
use crate::base::error::{Decoded, ensure};

const MAGIC: &[u8; 8] = b"naydblog";
pub(super) const NOTE_OFFSET: u64 = 24;
const BYTES: u64 = NOTE_OFFSET + 12;

pub(super) fn len_in(format: Format) -> u64 {
    match format {
        Format::V1 | Format::V2 => 0,
        Format::V3 => BYTES,
    }
}

pub(super) fn encode(meta: LogMeta) -> Vec<u8> {
    let mut bytes = [&[0; 4], &MAGIC[..], &(meta.format as u32).to_le_bytes()].concat();
    bytes.extend(meta.id.to_le_bytes());
    Salt::new(meta.number, 0).write_checksum(&mut bytes);
    bytes.extend(encode_note(meta.id, BYTES));
    bytes
}

pub(super) fn encode_note(id: u64, synced_len: u64) -> [u8; 12] {
    let mut note = [0; 12];
    note[4..].copy_from_slice(&synced_len.to_le_bytes());
    Salt::new(id, NOTE_OFFSET).write_checksum(&mut note);
    note
}

/// What the log with this number, which starts with `bytes`, says of itself.
pub(crate) fn decode(number: u64, bytes: &[u8]) -> Decoded<LogMeta> {
    const PROBLEM: &str = "the log's preface is missing or fails its checksum";
    let preface = bytes.get(..BYTES as usize).unwrap_or_default();
    let (fixed, note) = preface.split_at(preface.len().min(NOTE_OFFSET as usize));
    let mut fields = Decoder(Salt::new(number, 0).verify(fixed, PROBLEM)?);
    let is_known = fields.array()? == *MAGIC && fields.u32()? == Format::V3 as u32;
    ensure(is_known, "the file does not start like a log")?;
    let mut meta = LogMeta::new(number, fields.u64()?, Format::V3);
    if let Ok(note) = Salt::new(meta.id, NOTE_OFFSET).verify(note, PROBLEM) {
        meta.synced_len = meta.synced_len.max(Decoder(note).u64()?);
    }
    Ok(meta)
}

/// Checks that `bytes` start the log that the manifest lists, and adds what the note knows.
pub(crate) fn check(listed: LogMeta, bytes: &[u8]) -> Decoded<LogMeta> {
    if listed.start() == 0 {
        return Ok(listed);
    }
    let found = decode(listed.number, bytes)?;
    ensure(
        found.id == listed.id,
        "the log is not the one that the manifest lists",
    )?;
    // A checkpoint's copy of a log may end before the note's length.
    let noted_len = if listed.is_final { 0 } else { found.synced_len };
    Ok(LogMeta {
        synced_len: listed.synced_len.max(noted_len),
        ..listed
    })
}
