use super::*;
use crate::base::entry::{Encoding, Entry, Kind};
use crate::base::limits::MAX_BLOCK_BYTES;

const BASE_SEQ: SeqNo = 5;

fn context() -> Context {
    Context {
        salt: Salt::new(3, 4096),
        format: Format::V3,
        base_seq: BASE_SEQ,
    }
}

/// Keys with one to three versions, in both forms of record. Those at odd places are left out.
fn block_of(keys: &[Vec<u8>], rng: &mut fastrand::Rng) -> Vec<u8> {
    let (mut builder, mut block) = (BlockBuilder::default(), Vec::new());
    for key in keys.iter().step_by(2) {
        for seq in (BASE_SEQ..=BASE_SEQ + rng.u64(..8).saturating_sub(5)).rev() {
            let kind = [Kind::Value, Kind::Value, Kind::ExpiringValue][rng.usize(..3)];
            let value: Vec<_> = (0..rng.usize(8..20)).map(|_| rng.u8(..)).collect();
            let entry = Entry {
                key,
                seq,
                kind,
                value: &value,
            };
            let encoding = Encoding::decode(rng.u32(..3)).unwrap();
            assert!(builder.try_add(
                (entry, encoding),
                ohbf::hash(key),
                context(),
                MAX_BLOCK_BYTES
            ));
        }
    }
    builder.finish_into(&mut block, context().salt);
    block
}

fn keys(count: usize, prefix_len: usize) -> Vec<Vec<u8>> {
    let key = |number| format!("{}{number:03}", "p".repeat(prefix_len)).into_bytes();
    (0..count).map(key).collect()
}

/// The answer of a walk through all records.
fn plainly<'a>(block: &'a Block<&[u8]>, query: &Query<'_>) -> Found<'a> {
    let mut found = Found::Nothing;
    for record in (0..block.count()).map(|index| block.record(index).unwrap()) {
        if [record.head, record.suffix].concat() == query.key {
            if record.seq <= query.seq {
                return record.found();
            }
            found = Found::TooNew;
        }
    }
    found
}

fn quickly<'a>(bytes: &'a [u8], query: &Query<'_>) -> Option<Found<'a>> {
    let (encoding, value) = find_short(bytes, context(), query.key, query.hash)?;
    Some(Found::Entry {
        seq: BASE_SEQ,
        kind: Kind::Value,
        encoding,
        value,
    })
}

#[test]
fn both_lookups_answer_as_a_walk_through_the_block_does() {
    let (mut rng, mut quick_hits) = (fastrand::Rng::with_seed(1), 0);
    for (count, prefix_len) in [(1, 0), (6, 300), (100, 253), (128, 1), (900, 9)] {
        let keys = keys(count, prefix_len);
        let bytes = block_of(&keys, &mut rng);
        let block = Block::new(&bytes[..], context()).unwrap();
        for (key, seq) in keys
            .iter()
            .flat_map(|key| (4..8).map(move |seq| (key, seq)))
        {
            let query = Query::new(key, seq);
            let (expected, newest) = (
                plainly(&block, &query),
                plainly(&block, &Query::new(key, 9)),
            );
            assert_eq!(block.find(&query), Ok(expected));
            // The quick lookup gives up at the first record of the long form that has the key's tag.
            let mut tagged = block
                .tagged(query.hash)
                .take_while(|&it| block.short_fields(it).is_some());
            let is_short = tagged.any(|it| block.record(it).unwrap().has_key(key));
            assert_eq!(quickly(&bytes, &query), is_short.then_some(newest));
            quick_hits += usize::from(is_short);
        }
    }
    assert!(quick_hits > 500, "{quick_hits}");
}

#[test]
fn no_flipped_bit_changes_the_answer_of_either_lookup() {
    let keys = keys(24, 2);
    let bytes = block_of(&keys, &mut fastrand::Rng::with_seed(2));
    let block = Block::new(&bytes[..], context()).unwrap();
    for bit in 0..8 * bytes.len() {
        let mut damaged = bytes.clone();
        damaged[bit / 8] ^= 1 << (bit % 8);
        for query in keys.iter().map(|key| Query::new(key, SeqNo::MAX)) {
            let quick = quickly(&damaged, &query);
            let full = Block::unverified(&damaged[..], context()).and_then(|it| it.find(&query));
            let expected = plainly(&block, &query);
            assert!(
                quick.into_iter().chain(full).all(|it| it == expected),
                "{bit}"
            );
        }
    }
}
