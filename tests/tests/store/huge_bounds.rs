//! A key or bound far longer than any stored key gets its answer or `TooLarge`, and is not copied.

use std::ops::Bound::{Excluded, Unbounded};

use naydb::{Db, Error, Iter, MAX_KEY_BYTES, Options, Result};
use tempfile::TempDir;

use crate::support::{allocated_by, open_stepped};

const HUGE_BYTES: usize = 16 << 20;

/// Its name, the call, and how many rows it should find.
type Case = (&'static str, fn(&Db, &[u8]) -> Result<usize>, usize);

fn count(mut rows: Iter) -> Result<usize> {
    rows.try_fold(0, |count, row| row.map(|_| count + 1))
}

/// The store holds `a`, `z`, and the longest key that there can be. That one is a prefix of the huge
/// key and so sorts before it, which a bound that was merely cut short would get wrong.
fn assert_answered_without_a_copy(cases: &[Case]) {
    let (huge, mut copiers) = (vec![b'k'; HUGE_BYTES], Vec::new());
    for &(name, call, expected) in cases {
        let dir = TempDir::new().unwrap();
        let db = open_stepped(Options::new(), &dir);
        for key in [b"a", &huge[..MAX_KEY_BYTES], b"z"] {
            db.put(key, "").unwrap();
        }
        let allocated = allocated_by(|| match call(&db, &huge) {
            Ok(found) => assert_eq!(found, expected, "{name}"),
            Err(Error::TooLarge { .. }) => assert_eq!(db.iter().count(), 3, "{name}"),
            Err(error) => panic!("{name}: {error}"),
        });
        // There is room for copies of what any key could match.
        if allocated > HUGE_BYTES as u64 / 4 {
            copiers.push((name, allocated));
        }
    }
    assert_eq!(copiers, []);
}

#[test]
fn reads_do_not_copy_a_huge_key_or_bound() {
    assert_answered_without_a_copy(&[
        ("get", |db, huge| Ok(db.get(huge)?.iter().count()), 0),
        (
            "multi_get",
            |db, huge| Ok(db.multi_get([huge])?.iter().flatten().count()),
            0,
        ),
        ("prefix", |db, huge| count(db.prefix(huge)), 0),
        ("from", |db, huge| count(db.range(huge..)), 1),
        (
            "after",
            |db, huge| count(db.range((Excluded(huge), Unbounded))),
            1,
        ),
        ("before", |db, huge| count(db.range(..huge)), 2),
        ("up to", |db, huge| count(db.range(..=huge)), 2),
        (
            "snapshot",
            |db, huge| count(db.snapshot().prefix(db, huge)),
            0,
        ),
        (
            "approximate_bytes",
            |db, huge| Ok(db.approximate_bytes(huge..)?.min(1) as usize),
            1,
        ),
    ]);
}

#[test]
fn seeks_do_not_copy_a_huge_key() {
    assert_answered_without_a_copy(&[
        (
            "seek",
            |db, huge| Ok(db.cursor().seek(huge)?.unwrap().0.len()),
            1,
        ),
        (
            "seek_back",
            |db, huge| Ok(db.cursor().seek_back(huge)?.unwrap().0.len()),
            MAX_KEY_BYTES,
        ),
    ]);
}

#[test]
fn transactions_do_not_copy_a_huge_key_or_bound() {
    assert_answered_without_a_copy(&[
        (
            "get",
            |db, huge| Ok(db.transaction().get(db, huge)?.iter().count()),
            0,
        ),
        (
            "prefix",
            |db, huge| count(db.transaction().prefix(db, huge)),
            0,
        ),
        (
            "range",
            |db, huge| count(db.transaction().range(db, huge..)),
            1,
        ),
    ]);
}

#[test]
fn range_deletes_do_not_copy_a_huge_bound() {
    fn in_a_batch(db: &Db, huge: &[u8]) -> Result<usize> {
        let mut batch = db.batch();
        batch.delete_prefix(db, huge);
        batch.commit().and_then(|()| count(db.iter()))
    }
    fn in_a_transaction(db: &Db, huge: &[u8]) -> Result<usize> {
        let mut tx = db.transaction();
        tx.delete_range(db, ..huge);
        tx.commit().and_then(|()| count(db.iter()))
    }
    assert_answered_without_a_copy(&[
        (
            "prefix",
            |db, huge| db.delete_prefix(huge).and_then(|()| count(db.iter())),
            3,
        ),
        (
            "range",
            |db, huge| db.delete_range(huge..).and_then(|()| count(db.iter())),
            2,
        ),
        ("batch", in_a_batch, 3),
        ("transaction", in_a_transaction, 1),
    ]);
}
