//! The bytes that compactions and checkpoints write for a small cause.

use naydb::Options;
use naydb_tests::sim::SimDisk;
use tempfile::TempDir;

use crate::support::{assert_level, key, noise, open_stepped};

#[test]
fn compact_writes_the_same_for_each_tiny_keyspace_however_many_there_are() {
    assert_level("bytes for each keyspace", 30, 0, |count| {
        let disk = SimDisk::default();
        let db = disk.open_store(&Options::new(), "/store").unwrap();
        let create = |id: u64| db.keyspace(&id.to_string()).unwrap();
        let keyspaces: Vec<_> = (0..count).map(create).collect();
        for value in ["old", "new"] {
            keyspaces.iter().for_each(|it| it.put("k", value).unwrap());
            db.flush().unwrap();
        }
        let before = disk.bytes_written();
        db.compact().unwrap();
        assert!(keyspaces.iter().all(|it| it.stats().total().entries == 1));
        (disk.bytes_written() - before) / count
    });
}

#[test]
fn a_program_of_short_lives_does_not_rewrite_its_store_in_each() {
    for rows in [1000, 10_000] {
        let dir = TempDir::new().unwrap();
        let open = || open_stepped(Options::new(), &dir);
        open()
            .ingest((0..rows).map(|it| (key(it), noise(it, 1000))))
            .unwrap();
        let (store_bytes, mut rng) = (open().stats().total().bytes, fastrand::Rng::with_seed(1));
        for _life in 0..5 {
            let db = open();
            (0..100).for_each(|_| db.put(key(rng.u64(..rows)), "new").unwrap());
            db.flush().unwrap();
            // These lose enough time to the second run to make a merge look worth its cost.
            let mut cursor = db.cursor();
            for _ in 0..20_000 {
                assert!(cursor.seek(key(rng.u64(..rows))).unwrap().is_some());
            }
            drop(cursor);
            db.wait_for_compaction().unwrap();
        }
        let written = open().stats().upkeep.compaction_bytes;
        assert!(
            written <= store_bytes * 21 / 10,
            "{written} bytes for a store of {store_bytes}"
        );
    }
}

#[test]
fn many_checkpoints_do_not_each_copy_a_short_log() {
    let disk = SimDisk::default();
    let db = disk.open_store(&Options::new(), "/store").unwrap();
    (0..100).for_each(|row| db.put(key(row), noise(row, 1000)).unwrap());
    let before = disk.bytes_written();
    (0..100).for_each(|number| db.checkpoint(format!("/checkpoint-{number}")).unwrap());
    let written = disk.bytes_written() - before;
    assert!(written <= 5 * 100 * 1016, "{written}");
}

#[test]
fn twenty_checkpoints_a_put_apart_share_their_data() {
    for rows in [2000, 20_000] {
        let (disk, data_bytes) = (SimDisk::default(), rows * 1016);
        // As with 45 MB and the default options, all of it is still in the log.
        let options = Options::new().memtable_bytes(data_bytes as usize * 3 / 2);
        let db = disk.open_store(&options, "/store").unwrap();
        (0..rows).for_each(|row| db.put(key(row), noise(row, 1000)).unwrap());
        assert_eq!(db.stats().total().tables, 0);

        // A hard link writes nothing, so this bounds the space that the checkpoints take.
        let before = disk.bytes_written();
        for number in 0..20 {
            db.put(key(rows + number), "").unwrap();
            db.checkpoint(format!("/checkpoint-{number}")).unwrap();
            db.wait_for_compaction().unwrap();
        }
        let written = disk.bytes_written() - before;
        assert!(
            written <= 3 * data_bytes,
            "{written} bytes for {data_bytes}"
        );
        for number in [0, 19] {
            let copy = disk.open_store(&options, format!("/checkpoint-{number}"));
            assert_eq!(copy.unwrap().iter().count() as u64, rows + number + 1);
        }
    }
}
