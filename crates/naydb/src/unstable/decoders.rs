//! Ways to get made-up bytes past the checksums and into the decoders.

use std::hint::black_box;
use std::sync::Arc;

use crate::base::buffer::Buffer;
use crate::base::encoding::{Format, Salt};
use crate::base::entry::{Encoding, Kind, Query, SeqNo};
use crate::table::block::{self, Block, Context, frame};
use crate::table::codec::{self, Codec, ValueEncoder};
use crate::table::tokens::{self, Dictionary};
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
        let Ok(bytes) = frame::open(bytes, salt) else {
            return;
        };
        black_box(block::find_short(&bytes, context, query.key, query.hash));
        let Ok(block) = Block::new(&bytes[..], context) else {
            return;
        };
        let _ = black_box((block.find(&query), block.count_before(key)));
        for index in 0..block.count() {
            let _ = black_box(
                block
                    .verified_record(index, &mut Vec::new())
                    .map(|it| it.value),
            );
        }
    }
}

/// Loads `saved` as a dictionary, and decodes `bytes` in each way with it. Then it checks that `bytes`
/// come back from being encoded, with that dictionary and with one that is trained on them.
pub fn read_values(saved: &[u8], bytes: &[u8]) {
    let (loaded, mut out) = (
        Dictionary::load(saved).ok().map(Arc::new),
        Buffer::default(),
    );
    for encoding in [Encoding::Tokens, Encoding::Lz4] {
        for kind in [Kind::Value, Kind::ExpiringValue] {
            let _ = black_box(codec::decode(
                loaded.as_deref(),
                (kind, encoding),
                bytes,
                &mut out,
            ));
        }
    }
    let train = || tokens::train(&vec![bytes.to_vec(); 8], tokens::MAX_TOKENS).into();
    // Training is slow, so few inputs get it.
    let dictionary = loaded.or_else(|| (saved == b"train").then(train));
    let mut encoder = ValueEncoder::new(Codec {
        dictionary: dictionary.clone(),
        tries_lz4: true,
    });
    let (encoding, stored) = encoder.encode(Kind::Value, bytes);
    assert_eq!(
        codec::decode(
            dictionary.as_deref(),
            (Kind::Value, encoding),
            stored,
            &mut out
        ),
        Ok(bytes)
    );
}
