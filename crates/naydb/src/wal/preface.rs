//! The start of a log, which says which log it is and how much of it has been synced.
//!
//! ```text
//! preface = checksum:u32 "naydblog" version:u32 id:u64 synced_len:u64
//! ```
//!
//! The checksum is salted with the log's number. The preface is synced before the manifest lists the
//! log, so a bad one is always damage.
//!
//! `synced_len` shows when a log has lost its end, which takes the markers there with it. Now and then
//! the preface is written again after a sync, and reaches the disk with a later one. It lies within one
//! sector, so a power loss leaves either the old preface or the new.

use super::LogMeta;
use crate::base::encoding::{Decoder, Format, Salt, below};
use crate::base::error::{Decoded, Result, ensure};
use crate::base::limits::MAX_AMOUNT;
use crate::fs::InFile;

const MAGIC: &[u8; 8] = b"naydblog";
const ID_OFFSET: usize = 16;
pub(crate) const BYTES: u64 = 32;

pub(super) fn len_in(format: Format) -> u64 {
    match format {
        Format::V1 | Format::V2 => 0,
        Format::V3 => BYTES,
    }
}

/// It is empty for a log of an older format.
pub(crate) fn encode(meta: LogMeta) -> Vec<u8> {
    let mut bytes = [&[0; 4], &MAGIC[..], &(meta.format as u32).to_le_bytes()].concat();
    bytes.extend(
        [meta.id, meta.synced_len]
            .map(u64::to_le_bytes)
            .as_flattened(),
    );
    Salt::new(meta.number, 0).write_checksum(&mut bytes);
    bytes.truncate(meta.start() as usize);
    bytes
}

/// The id in a preface that may be damaged.
pub(crate) fn unverified_id(bytes: &[u8]) -> Option<u64> {
    Decoder(bytes.get(ID_OFFSET..)?).u64().ok()
}

/// Checks that `bytes` start the log that is `listed`, and adds what they say of its synced length.
pub(crate) fn check(listed: LogMeta, bytes: &[u8]) -> Decoded<LogMeta> {
    if listed.start() == 0 {
        return Ok(listed);
    }
    let preface = bytes.get(..BYTES as usize).unwrap_or_default();
    let problem = "the log's preface is missing or fails its checksum";
    let mut fields = Decoder(Salt::new(listed.number, 0).verify(preface, problem)?);
    let is_listed = fields.array()? == *MAGIC
        && fields.u32()? == listed.format as u32
        && fields.u64()? == listed.id;
    ensure(is_listed, "the log is not the one that the manifest lists")?;
    let synced_len = below(fields.u64()?, MAX_AMOUNT)?;
    Ok(LogMeta {
        synced_len: listed
            .synced_len
            .max(if listed.is_final { 0 } else { synced_len }),
        ..listed
    })
}

/// The same for a file that may be in use. A read can meet the preface half rewritten, so a bad one
/// counts only if it is read twice.
pub(crate) fn check_file(listed: LogMeta, file: &InFile) -> Result<LogMeta> {
    let mut last_read = None;
    loop {
        let bytes = file.read(0..listed.start().min(file.size()))?;
        match check(listed, &bytes) {
            Err(_) if last_read.as_ref() != Some(&bytes) => last_read = Some(bytes),
            checked => return checked.map_err(|problem| problem.at(file.path(), 0)),
        }
    }
}
