use super::*;
use crate::base::range::KeyRange;
use crate::structures::cursor::{Direction, Entries, Merge};

fn put(memtable: &Memtable, key: &[u8], seq: SeqNo) {
    let (kind, value) = (Kind::Value, &seq.to_le_bytes());
    let entry = Entry {
        key,
        seq,
        kind,
        value,
    };
    memtable.insert(entry).unwrap();
}

#[test]
fn any_snapshot_reaches_its_version_of_300_000_in_few_steps() {
    let memtable = Memtable::new(0, 0).unwrap();
    (1..=300_000).for_each(|seq| put(&memtable, b"k", seq));
    let node = memtable.newest.get().unwrap();
    assert_eq!(node.visible_at(0), None);
    for seq in (1..=300_000).step_by(7) {
        assert_eq!(node.visible_at(seq).unwrap().value, seq.to_le_bytes());
        assert!(node.search_steps(seq) <= 60, "{seq}");
    }
}

#[test]
fn keys_that_collide_in_the_filters_hash_do_not_in_the_index() {
    // XXH3 multiplies by the XOR of a key's first word with this word of its secret.
    const SECRET: [u8; 8] = [0xB8, 0xFE, 0x6C, 0x39, 0x23, 0xA4, 0x4B, 0xBE];
    let keys: Vec<_> = (0..30_000u64)
        .map(|number| [SECRET, number.to_le_bytes(), [0; 8], [0; 8]].concat())
        .collect();
    assert_eq!(ohbf::hash(&keys[1]), ohbf::hash(&keys[2]));
    let memtable = Memtable::new(0, 30_000).unwrap();
    keys.iter().for_each(|key| put(&memtable, key, 1));
    let passed: usize = keys
        .iter()
        .map(|key| memtable.index.slots_passed(key))
        .sum();
    assert!(passed < 10 * keys.len(), "{passed}");
}

#[test]
fn no_scan_orders_more_than_a_small_share_and_together_they_order_all() {
    let (memtable, mut rng) = (Memtable::new(0, 0).unwrap(), fastrand::Rng::with_seed(1));
    (1..=300_000).for_each(|seq| put(&memtable, &rng.u128(..).to_be_bytes(), seq));
    let mut order = memtable.order.lock();
    let sorted: usize = order.chunks().map(|chunk| chunk.len()).sum();
    assert!(300_000 - sorted < 4096);
    order.catch_up(memtable.newest.get());
    for _ in 0..10_000 {
        assert!(order.merge_some() <= 10_000);
    }
    assert!(order.chunks().count() <= 3);
    assert!(
        order
            .chunks()
            .all(|chunk| chunk.is_sorted_by_key(|node| node.key()))
    );
    assert_eq!(
        order.chunks().map(|chunk| chunk.len()).sum::<usize>(),
        300_000
    );
}

#[test]
fn a_merge_of_cursors_seeks_anywhere_in_either_direction() {
    let mut rng = fastrand::Rng::with_seed(1);
    let (mut cursors, mut expected) = (Vec::new(), Vec::new());
    for seq in (1..=4).rev() {
        let memtable = Memtable::new(0, 0).unwrap();
        for key in (0..40).filter(|_| rng.bool()) {
            put(&memtable, &[key], seq);
            expected.push((key, seq));
        }
        memtable.cursors(&KeyRange::default(), 4, |cursor| cursors.push(cursor));
    }
    expected.sort_by_key(|&(key, _)| key);
    let mut merge = Merge::new(cursors);
    for bound in 0..42 {
        let (before, after) = expected.split_at(expected.partition_point(|it| it.0 < bound));
        let backward = before.iter().rev().copied().collect();
        for (direction, expected) in [
            (Direction::Forward, after.to_vec()),
            (Direction::Backward, backward),
        ] {
            merge.seek(Some(&[bound]), direction).unwrap();
            for entry in expected {
                assert_eq!(merge.key().map(|it| (it.key[0], it.seq)), Some(entry));
                merge.advance().unwrap();
            }
            assert_eq!(merge.key(), None);
        }
    }
}

#[test]
fn a_search_for_later_writes_looks_at_those_or_at_the_range_whichever_is_less() {
    const KEYS: u64 = 10_000;
    let memtable = Memtable::new(0, 0).unwrap();
    (1..=KEYS).for_each(|seq| put(&memtable, &seq.to_be_bytes(), seq));
    let below = |end: u64| KeyRange::from(..end.to_be_bytes());
    assert!(!memtable.has_write_after(KEYS - 1, &below(KEYS)));
    let looks = |seq, range| {
        let mut looks = 0;
        memtable.any_suspect(seq, &range, |_| {
            looks += 1;
            false
        });
        looks
    };
    put(&memtable, &KEYS.to_be_bytes(), KEYS + 1);
    put(&memtable, b"new", KEYS + 2);
    assert_eq!(looks(KEYS, below(KEYS)), 2);
    (3..KEYS).for_each(|later| put(&memtable, b"new", KEYS + later));
    assert_eq!(looks(KEYS, below(4)), 2 * 3);
}

#[test]
fn a_search_for_later_writes_finds_what_a_plain_list_does() {
    let mut rng = fastrand::Rng::with_seed(1);
    for first_question in [1, 30, 100] {
        let (memtable, mut keys) = (Memtable::new(0, 0).unwrap(), Vec::new());
        for seq in 1..400 {
            keys.push(rng.u8(..100));
            put(&memtable, &keys[keys.len() - 1..], seq);
            for _ in (0..20).filter(|_| seq >= first_question) {
                let (snapshot, start) = (seq.saturating_sub(rng.u64(..20)), rng.u8(..100));
                let end = start + rng.u8(..30);
                let later = &keys[snapshot as usize..];
                assert_eq!(
                    memtable.has_write_after(snapshot, &([start]..[end]).into()),
                    later.iter().any(|key| (start..end).contains(key))
                );
            }
        }
    }
}

#[test]
fn a_cursor_stops_at_each_key_that_is_too_new_and_does_not_search_on() {
    let memtable = Memtable::new(0, 0).unwrap();
    for (key, seq) in [(b"b", 1), (b"a", 2), (b"b", 3), (b"c", 4), (b"c", 5)] {
        put(&memtable, key, seq);
    }
    let mut cursors = Vec::new();
    memtable.cursors(&KeyRange::default(), 1, |cursor| cursors.push(cursor));
    let mut merge = Merge::new(cursors);
    merge.seek(None, Direction::Forward).unwrap();
    for entry in [(b'a', 2), (b'b', 1), (b'c', 4)] {
        assert_eq!(merge.key().map(|it| (it.key[0], it.seq)), Some(entry));
        merge.advance().unwrap();
    }
    assert_eq!(merge.key(), None);
}
