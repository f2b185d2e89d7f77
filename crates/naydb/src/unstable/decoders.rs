//! Ways to get made-up bytes past the checksums and into the decoders.

use std::hint::black_box;

use crate::base::encoding::Salt;
use crate::base::key::{Query, SeqNo};
use crate::table::block::{Block, frame};

/// Fills the first four bytes with the checksum that the rest need at this place in this file.
pub fn seal(file_number: u64, offset: u64, bytes: &mut [u8]) {
    Salt::new(file_number, offset).seal(bytes);
}

/// Uses the block that starts `bytes` in each way that a read does, ignoring errors. Only a fuzzing
/// build, which has no checksums, gets far.
pub fn read_block(bytes: &[u8], key: &[u8]) {
    let (salt, query) = (Salt::new(0, 0), Query::new(key, SeqNo::MAX));
    let Ok(block) = frame::open(bytes, salt).and_then(|block| Block::new(block, salt)) else {
        return;
    };
    let _ = black_box((block.find(&query), block.count_before(key)));
    for record in (0..block.count()).flat_map(|index| block.verified_record(index)) {
        black_box(record.value.map(|value| &block.bytes()[value]));
    }
}
