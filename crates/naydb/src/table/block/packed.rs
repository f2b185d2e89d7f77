//! A block without what can be worked out again, for zstd to compress.
//!
//! ```text
//! packed = (shared:varint suffix_len:varint value_len:varint seq_and_kind:varint suffix value)*
//! ```
//!
//! Entries are in key order, and `shared` is with the key before. Values are raw, and a sequence number of
//! 0 stands for the table's base. Checksums, tags and starts are left out: they do not compress, and would
//! add half to a table of small values.

use super::{Block, BlockBuilder, Context};
use crate::base::encoding::{Decoder, Encode, Format, Salt};
use crate::base::entry::{Encoding, Entry, Kind};
use crate::base::error::{Decoded, ensure};
use crate::base::key::shared_len;
use crate::base::limits::{MAX_BLOCK_BYTES, MAX_KEY_BYTES};

/// Sequence numbers pass through as they are stored. All values are raw.
fn context(salt: Salt) -> Context {
    Context {
        salt,
        format: Format::CURRENT,
        base_seq: 0,
    }
}

pub(super) fn pack(block: &[u8], salt: Salt) -> Decoded<Vec<u8>> {
    let mut packed = Vec::with_capacity(block.len());
    let block = Block::new(block, context(salt))?;
    let (mut key, mut previous) = (Vec::new(), Vec::new());
    for index in 0..block.count() {
        let record = block.record(index)?;
        record.key_in(&mut key);
        let shared = shared_len(&previous, &key);
        let (suffix, value) = (&key[shared..], record.value);
        packed.varints([shared, suffix.len(), value.len()].map(|len| len as u64));
        packed.varint(record.kind.pack(record.seq));
        packed.extend_from_slice(suffix);
        packed.extend_from_slice(value);
        previous.clone_from(&key);
    }
    Ok(packed)
}

/// The very block that was packed, or for a table of format 2 a new block with the same entries.
pub(super) fn unpack(packed: Vec<u8>, salt: Salt) -> Decoded<Vec<u8>> {
    let (mut builder, mut key) = (BlockBuilder::default(), Vec::new());
    let (mut fields, mut limit) = (Decoder(&packed), MAX_BLOCK_BYTES);
    while !fields.0.is_empty() {
        let (shared, suffix_len, value_len) = (fields.size()?, fields.size()?, fields.size()?);
        let (seq, kind) = Kind::unpack(fields.varint()?)?;
        ensure(shared <= key.len(), "a key shares more than there is")?;
        // A key is held twice more than a value, so a false one could take a gigabyte.
        ensure(suffix_len <= MAX_KEY_BYTES - shared, "a key is too long")?;
        key.truncate(shared);
        key.extend_from_slice(fields.bytes(suffix_len)?);
        let entry = Entry {
            key: &key,
            seq,
            kind,
            value: fields.bytes(value_len)?,
        };
        // A record of the long form has one byte more than it had in format 2, so a full block of that
        // format outgrows the limit. Its starts still fit, since each record's slot counts three bytes.
        limit += 1;
        let fits = builder.try_add(
            (entry, Encoding::Raw),
            ohbf::hash(&key),
            context(salt),
            limit,
        );
        ensure(fits, "a block is too large")?;
    }
    drop(packed);
    let mut block = Vec::with_capacity(builder.size());
    builder.finish_into(&mut block, salt);
    Ok(block)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unpacking_stops_at_the_longest_key_and_the_largest_block() {
        let unpacked = |key_len: usize, versions: usize| {
            let mut packed = Vec::new();
            packed.varints([0, key_len as u64, 0, Kind::Value.pack(0)]);
            packed.resize(packed.len() + key_len, b'k');
            for _ in 1..versions {
                packed.varints([key_len as u64, 0, 0, Kind::Value.pack(0)]);
            }
            unpack(packed, Salt::new(3, 0)).map(drop).map_err(|it| it.0)
        };
        assert_eq!(unpacked(MAX_KEY_BYTES, 1), Ok(()));
        assert_eq!(unpacked(MAX_KEY_BYTES + 1, 1), Err("a key is too long"));
        assert_eq!(unpacked(MAX_KEY_BYTES, 2), Err("a block is too large"));
        assert_eq!(unpacked(1, 10_000), Err("a block is too large"));
    }

    #[test]
    fn a_full_block_of_format_2_unpacks_although_its_records_grow() {
        // In format 2 the header had 10 bytes and the first key, and each of these records had a slot of 3
        // bytes, a checksum, four fields of one byte and its suffix.
        let (mut packed, mut keys, mut old_size) = (Vec::new(), Vec::new(), 10 + 2);
        for key in (0..u16::MAX).map(u16::to_be_bytes) {
            old_size += 3 + 4 + 4 + 2 - shared_len(&key, &[0, 0]);
            if old_size > MAX_BLOCK_BYTES {
                break;
            }
            packed.varints([0, 2, 0, Kind::Tombstone.pack(0)]);
            packed.extend(key);
            keys.push(key);
        }
        let salt = Salt::new(3, 0);
        let bytes = unpack(packed, salt).unwrap();
        let (block, mut key) = (Block::new(bytes, context(salt)).unwrap(), Vec::new());
        assert_eq!(block.count(), keys.len());
        for (index, expected) in keys.iter().enumerate() {
            block.verified_record(index, &mut key).unwrap();
            assert_eq!(key, expected);
        }
    }

    #[test]
    fn a_block_comes_back_byte_for_byte_and_damage_does_not_panic() {
        let (mut rng, salt) = (fastrand::Rng::with_seed(1), Salt::new(3, 4096));
        for count in [1, 2, 40, 300] {
            let mut keys: Vec<_> = (0..count).map(|_| rng.u16(..500).to_string()).collect();
            keys.sort();
            let (mut builder, mut block) = (BlockBuilder::default(), Vec::new());
            for key in keys.iter().map(String::as_bytes) {
                let entry = Entry {
                    key,
                    seq: rng.u64(..3) << 40,
                    kind: [Kind::Value, Kind::ExpiringValue][rng.usize(..2)],
                    value: &vec![7; rng.usize(..150)],
                };
                assert!(builder.try_add(
                    (entry, Encoding::Raw),
                    ohbf::hash(key),
                    context(salt),
                    MAX_BLOCK_BYTES
                ));
            }
            builder.finish_into(&mut block, salt);
            let packed = pack(&block, salt).unwrap();
            assert!(packed.len() + 7 * count < block.len());
            assert_eq!(unpack(packed.clone(), salt).as_ref(), Ok(&block));
            for _ in 0..200 {
                let mut changed = packed.clone();
                changed[rng.usize(..packed.len())] ^= rng.u8(1..);
                assert_ne!(unpack(changed, salt).as_ref(), Ok(&block));
            }
        }
    }
}
