//! Ways to get made-up bytes past the checksums and into the decoders.

use std::hint::black_box;

use crate::base::encoding::{Format, Salt};
use crate::base::entry::{Query, SeqNo};
use crate::table::block::{Block, Context, frame};
use crate::wal;

/// Fills the first four bytes with the checksum that the rest need at this place in this file.
pub fn write_checksum(file_number: u64, offset: u64, bytes: &mut [u8]) {
    Salt::new(file_number, offset).write_checksum(bytes);
}

/// Appends a record with any `payload` to a log of the current format.
pub fn append_log_record(log: &mut Vec<u8>, payload: &[u8]) {
    let id = wal::preface::unverified_id(log).unwrap_or_default();
    let mut header = Vec::new();
    wal::encode_header(&mut header, Salt::new(id, log.len() as u64), payload, 0);
    log.extend(header.iter().chain(payload));
}

/// The size of a log that has no records.
pub const EMPTY_LOG_BYTES: usize = wal::preface::BYTES as usize;

/// Uses the block that starts `bytes` in each way that a read does, ignoring errors. Only a fuzzing
/// build, which has no checksums, gets far.
pub fn read_block(bytes: &[u8], key: &[u8]) {
    let (salt, query) = (Salt::new(0, 0), Query::new(key, SeqNo::MAX));
    for format in Format::ALL {
        let context = Context {
            salt,
            format,
            base_seq: 1,
        };
        let Ok(block) = frame::open(bytes, salt).and_then(|block| Block::new(block, context))
        else {
            return;
        };
        let _ = black_box((block.find(&query), block.count_before(key)));
        for record in (0..block.count()).flat_map(|index| block.verified_record(index)) {
            black_box(&block.bytes()[record.value]);
        }
    }
}
