//! A transaction's `deadline`, `multi_get` and `cursor` count as reads. The model checks what they
//! return.

use std::time::{Duration, UNIX_EPOCH};

use naydb::{Db, Error, Options, Transaction};

use crate::support::scratch;

/// Each would give another answer if `b` were put.
const READS: &[fn(&Transaction, &Db)] = &[
    |tx, db| assert_eq!(tx.deadline(db, "b").unwrap(), None),
    |tx, db| assert_eq!(tx.multi_get(db, ["a", "b"]).unwrap()[1], None),
    |tx, db| assert_eq!(tx.cursor(db).seek("b").unwrap().unwrap().0, b"c"),
    |tx, db| assert_eq!(tx.cursor(db).seek_back("b").unwrap().unwrap().0, b"a"),
    |tx, db| {
        let mut cursor = tx.cursor(db);
        cursor.first().unwrap();
        assert_eq!(cursor.next().unwrap().unwrap().0, b"c");
    },
];

#[test]
fn a_later_write_conflicts_with_every_kind_of_read_that_it_would_change() {
    for (index, read) in READS.iter().enumerate() {
        for keyspace in ["default", "unread"] {
            let (_dir, db) = scratch(Options::new());
            db.ingest([("a", ""), ("c", "")]).unwrap();
            let written = db.keyspace(keyspace).unwrap();
            let mut tx = db.transaction();
            read(&tx, &db);
            tx.put(&db, "result", "");
            written
                .put_until("b", "", UNIX_EPOCH + Duration::from_secs(1 << 35))
                .unwrap();
            match tx.commit() {
                Err(Error::Conflict { .. }) => assert_eq!(keyspace, "default", "read {index}"),
                committed => assert!(committed.is_ok() && keyspace == "unread", "read {index}"),
            }
        }
    }
}
