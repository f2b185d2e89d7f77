//! A synced commit makes all earlier writes durable, even if it has none of its own.

use naydb::{Db, Durability, Options};
use naydb_tests::sim::SimDisk;

fn assert_syncs(options: Options, commit: fn(&Db) -> naydb::Result<()>) {
    let disk = SimDisk::default();
    let db = disk.open_store(&options, "/store").unwrap();
    let mut earlier = db.batch();
    earlier.put(&db, "k", "v");
    earlier.commit_with(Durability::Buffered).unwrap();
    commit(&db).unwrap();
    for seed in 0..20 {
        let after = disk.after_power_loss(seed);
        let recovered = after.open_store(&options, "/store").unwrap();
        assert!(recovered.contains_key("k").unwrap(), "seed {seed}");
    }
}

#[test]
fn a_synced_transaction_with_no_writes_syncs() {
    assert_syncs(Options::new(), |db| {
        db.transaction().commit_with(Durability::Synced)
    });
    // A reader that must act only on durable data.
    assert_syncs(Options::new().durability(Durability::Synced), |db| {
        db.transact(|tx| tx.get(db, "k").map(drop))
    });
}

#[test]
fn a_synced_batch_with_no_writes_syncs() {
    assert_syncs(Options::new(), |db| {
        db.batch().commit_with(Durability::Synced)
    });
}
