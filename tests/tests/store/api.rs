//! The traits that users rely on. Losing one breaks their code, so it should break this first.

use std::collections::{BTreeSet, HashSet};
use std::fmt::Debug;
use std::io;
use std::iter::FusedIterator;

use naydb::{
    Batch, Conflict, Db, Error, Ingestion, Iter, KeyRange, Keyspace, KeyspaceOptions, Options,
    Replacement, Snapshot, Stats, Value,
};

use crate::support::{keys_of, scratch};

const fn shared<T: Send + Sync + Debug + 'static>() {}
const fn cloned<T: Clone + Send + Sync + Debug + 'static>() {}
const fn plain_data<T: Clone + Default + PartialEq + Send + Sync + Debug>() {}
const fn error<T: std::error::Error + Clone + Send + Sync + 'static>() {}
const fn scan<T: DoubleEndedIterator + FusedIterator + Send + Debug + 'static>() {}

const _: () = {
    cloned::<(Db, Keyspace, Snapshot)>();
    shared::<(Batch, Ingestion, Replacement)>();
    plain_data::<(Options, KeyspaceOptions, KeyRange, Stats, Value)>();
    error::<Error>();
    error::<Conflict>();
    scan::<Iter>();
};

#[test]
fn stores_and_keyspaces_can_be_looped_over() {
    let (_dir, db) = scratch(Options::new());
    let users = db.keyspace("users").unwrap();
    db.put("a", "").unwrap();
    users.put("b", "").unwrap();
    assert_eq!(
        keys_of(db.into_iter().chain(&users).chain(&db)),
        [b"a", b"b", b"a"]
    );
}

#[test]
fn short_and_long_values_order_and_hash_as_their_bytes() {
    let bytes = [vec![], vec![1; 500], vec![2], vec![2; 500]];
    let values = || bytes.iter().map(|bytes| Value::from(&bytes[..]));
    assert!(
        BTreeSet::from_iter(values().rev())
            .into_iter()
            .map(Vec::from)
            .eq(bytes.clone())
    );
    let set: HashSet<_> = values().collect();
    assert!(bytes.iter().all(|bytes| set.contains(&bytes[..])));
}

#[test]
fn values_are_made_from_any_string_or_bytes() {
    let made: [Value; 4] = [
        "ab".into(),
        b"ab".into(),
        b"ab".to_vec().into(),
        "ab".to_owned().into(),
    ];
    assert_eq!(made, ["ab"; 4]);
}

#[test]
fn an_error_becomes_an_io_error_and_comes_back() {
    let (dir, _db) = scratch(Options::new());
    let error = io::Error::from(Db::open(&dir).unwrap_err());
    assert_eq!(error.kind(), io::ErrorKind::ResourceBusy);
    assert!(matches!(error.downcast(), Ok(Error::InUse { .. })));
}

#[test]
fn batches_and_transactions_tell_their_writes_and_bytes() {
    let (_dir, db) = scratch(Options::new());
    let (mut batch, mut tx) = (db.batch(), db.transaction());
    tx.get(&db, "a read counts as nothing").unwrap();
    assert!(batch.is_empty() && tx.is_empty() && batch.bytes() + tx.bytes() == 0);
    batch.put(&db, "key", [0; 100]);
    batch.delete(&db, "key");
    tx.put(&db, "key", [0; 100]);
    tx.delete(&db, "key");
    let expected = (2, 3 + 100 + 3 + 2 * 16);
    assert_eq!((batch.len(), batch.bytes()), expected);
    assert_eq!((tx.len(), tx.bytes()), expected);
}
