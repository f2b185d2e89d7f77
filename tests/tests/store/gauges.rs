//! What `stats` says of the compactions that are due or under way.

use naydb::unstable::compaction_step;
use naydb::{Db, Keyspace, Options};
use tempfile::TempDir;

use crate::support::{key, noise, open_stepped};

fn gauges(keyspace: &Keyspace) -> (u64, u64) {
    let upkeep = keyspace.stats().upkeep;
    (upkeep.running_compactions, upkeep.pending_compaction_bytes)
}

fn add_run(db: &Db, run: u64) {
    let rows = (0..400).map(|it| (key(4 * it + run), noise(4 * it + run, 200)));
    db.ingest(rows).unwrap();
}

#[test]
fn pending_bytes_appear_once_a_compaction_is_due_and_fall_with_each_step() {
    let dir = TempDir::new().unwrap();
    let db = open_stepped(Options::new().table_bytes(32 << 10), &dir);
    let idle = db.keyspace("idle").unwrap();
    (0..3).for_each(|run| add_run(&db, run));
    assert_eq!(gauges(&db), (0, 0));
    add_run(&db, 3);
    assert_eq!(gauges(&db), (0, db.disk_bytes()));

    let follower = Options::new().follow(true).open(&dir).unwrap();
    let (mut last, mut steps) = (db.disk_bytes(), 0);
    while compaction_step(&db).unwrap() {
        let (running, pending) = gauges(&db);
        assert!(pending < last, "{pending} after {last}");
        assert_eq!(running, u64::from(pending > 0));
        assert_eq!(gauges(&idle), (0, 0));

        // Another process runs none, but knows what is left.
        follower.refresh().unwrap();
        let seen = gauges(&follower);
        assert!(
            seen.0 == 0 && seen.1.abs_diff(pending) <= 32 << 10,
            "{seen:?} for {pending}"
        );
        (last, steps) = (pending, steps + 1);
    }
    assert!(steps > 3);
    assert_eq!([gauges(&db), gauges(&follower)], [(0, 0); 2]);
}
