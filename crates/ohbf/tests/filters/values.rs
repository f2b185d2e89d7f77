//! Integers, tuples and other `Hash` types as keys.

use std::hash::Hash;

use ohbf::{Filter, hash, hash_value};

use crate::Measured;

#[derive(Hash)]
enum Region {
    Europe,
    Other(u16),
}

/// Saved filters depend on these bytes, which are the same on every platform.
#[test]
fn values_hash_as_their_little_endian_bytes() {
    assert_eq!(hash_value(0x0102_u16), hash(&[2, 1]));
    assert_eq!(hash_value(-2i32), hash(&[0xfe, 0xff, 0xff, 0xff]));
    assert_eq!(hash_value(7u128), hash(&7u128.to_le_bytes()));
    assert_eq!(hash_value(7usize), hash(&7u64.to_le_bytes()));
    assert_eq!(hash_value(-7isize), hash(&(-7i64).to_le_bytes()));
    assert_eq!(hash_value((true, 'a', 9u8)), hash(b"\x01a\0\0\0\x09"));
    assert_eq!(hash_value("ab"), hash(b"ab\xff"));
    assert_eq!(hash_value(String::from("ab")), hash(b"ab\xff"));
    assert_eq!(hash_value(b"ab"), hash(b"\x02\0\0\0\0\0\0\0ab"));
    assert_eq!(hash_value(Some(9u8)), hash(b"\x01\0\0\0\0\0\0\0\x09"));
    assert_eq!(hash_value(Region::Europe), hash(&[0; 8]));
    assert_eq!(
        hash_value(Region::Other(9)),
        hash(b"\x01\0\0\0\0\0\0\0\x09\0")
    );
}

#[test]
fn a_long_value_is_hashed_in_pieces_of_64_bytes_however_it_is_fed() {
    struct Fed<'a>(&'a [u8], usize);
    impl Hash for Fed<'_> {
        fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
            self.0.chunks(self.1).for_each(|chunk| state.write(chunk));
        }
    }
    let bytes: Vec<u8> = (0..200).collect();
    for len in 1..=bytes.len() {
        let pieces = bytes[..len].chunks(64);
        let expected = pieces.fold(0, |seed, piece| {
            xxhash_rust::xxh3::xxh3_64_with_seed(piece, seed)
        });
        for step in [1, 7, 64, 65, 200] {
            assert_eq!(hash_value(Fed(&bytes[..len], step)), expected);
        }
    }
}

#[test]
fn ids_and_tuples_keep_the_rate() {
    fn check<T: Hash>(value: impl Fn(u64) -> T) {
        let mut filter = Filter::with_rate(20_000, 0.01).unwrap();
        for id in 0..20_000 {
            filter.insert_value(value(id));
        }
        assert!((0..20_000).all(|id| filter.contains_value(value(id))));
        let answers = (20_000..120_000).map(|id| filter.contains_value(value(id)));
        Measured::of(answers).assert_at_most(0.01);
    }
    check(|id| id);
    check(|id| id as u32);
    check(|id| id << 40);
    check(|id| ((id / 300) as u16, (id % 300) as u16));
    // Values that differ only in their first piece.
    check(|id| (id, [0u8; 100]));
}
