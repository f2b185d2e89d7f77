//! Keyspaces, checkpoints and read-only stores.

use std::fs;

use naydb::{
    Compression, DEFAULT_KEYSPACE, Db, FilterBits, FilterKind, KeyspaceOptions, Options, ReadMode,
};
use naydb_tests::values::filler;
use tempfile::TempDir;

use crate::support::{contents, keys_of, open_unsynced, scratch, sized};

#[test]
fn settings_are_remembered_until_they_are_replaced() {
    let settings = KeyspaceOptions::new()
        .filter(FilterKind::Bloom)
        .filter_bits(FilterBits::PerLevel(vec![20.5, 7.0]))
        .filter_last_level(false)
        .prefix_len(3)
        .compression(Compression::Lz4);
    let (dir, db) = scratch(Options::new().default_keyspace(settings.clone().prefix_len(9)));
    db.keyspace_with("events", settings.clone()).unwrap();
    drop(db);

    let db = open_unsynced(Options::new().filter(FilterKind::None), &dir);
    assert_eq!(db.keyspace_names(), [DEFAULT_KEYSPACE, "events"]);
    assert_eq!(db.keyspace("events").unwrap().options(), settings);
    assert_eq!(
        db.options(),
        settings.prefix_len(9).filter(FilterKind::None)
    );
    db.keyspace_with("events", KeyspaceOptions::new()).unwrap();
    drop(db);
    assert_eq!(
        open_unsynced(Options::new(), &dir)
            .keyspace("events")
            .unwrap()
            .options(),
        KeyspaceOptions::new()
    );
}

#[test]
fn count_and_size_follow_the_data() {
    let (dir, db) = scratch(sized(64 << 10));
    let other = db.keyspace("other").unwrap();
    (0..3000_u32).for_each(|key| db.put(key.to_be_bytes(), filler::<100>()).unwrap());
    assert_eq!((db.approximate_len(), other.approximate_len()), (3000, 0));
    (0..1000_u32).for_each(|key| db.delete(key.to_be_bytes()).unwrap());
    db.compact().unwrap();
    db.wait_for_compaction().unwrap();

    assert_eq!((db.approximate_len(), other.disk_bytes()), (2000, 0));
    assert!(
        (200_000..260_000).contains(&db.disk_bytes()),
        "{}",
        db.disk_bytes()
    );
    let in_files: u64 = contents(&dir)
        .values()
        .map(|bytes| bytes.len() as u64)
        .sum();
    assert!((db.disk_bytes()..=in_files).contains(&db.total_disk_bytes()));
    assert!(
        in_files < db.disk_bytes() + 2000,
        "only the manifest and an empty log may remain besides"
    );
}

#[test]
fn compression_shrinks_text_and_leaves_noise_as_it_is() {
    let bytes_with = |compression, noise: bool| {
        let (_dir, db) = scratch(Options::new().compression(compression));
        let (mut rng, mut value) = (
            fastrand::Rng::with_seed(1),
            *b"the same words, "
                .repeat(320)
                .first_chunk::<5000>()
                .unwrap(),
        );
        for key in 0..100_u32 {
            if noise {
                rng.fill(&mut value);
            }
            db.put(key.to_be_bytes(), value).unwrap();
        }
        db.flush().unwrap();
        db.disk_bytes()
    };
    assert!(bytes_with(Compression::Lz4, false) * 10 < bytes_with(Compression::None, false));
    assert!(bytes_with(Compression::Lz4, true) <= bytes_with(Compression::None, true));
}

#[test]
fn a_checkpoint_shares_tables_and_then_goes_its_own_way() {
    let (_dir, db) = scratch(Options::new());
    db.put("flushed", "").unwrap();
    db.flush().unwrap();
    db.put("logged", "").unwrap();
    let parent = TempDir::new().unwrap();
    let path = parent.path().join("made/on/demand");
    db.checkpoint(&path).unwrap();
    #[cfg(unix)]
    assert_eq!(
        std::os::unix::fs::MetadataExt::nlink(&fs::metadata(&db.tables()[0].path).unwrap()),
        2
    );

    let copy = Db::open(&path).unwrap();
    db.delete("flushed").unwrap();
    db.compact().unwrap();
    copy.put("own", "").unwrap();
    assert_eq!(keys_of(db.iter()), [b"logged"]);
    assert_eq!(keys_of(copy.iter()), [&b"flushed"[..], b"logged", b"own"]);
}

#[test]
fn read_only_opens_share_a_store_and_change_no_byte() {
    let (dir, db) = scratch(sized(4 << 10));
    (0..500_u32).for_each(|key| db.put(key.to_be_bytes(), "value").unwrap());
    drop(db);
    fs::write(dir.path().join("999999.table"), "left by a crash").unwrap();
    let before = contents(&dir);

    // With memtables this small, a writer would flush at once.
    let options = sized(1 << 10).read_only(true);
    let readers = [ReadMode::Mmap, ReadMode::Pread]
        .map(|mode| options.clone().read_mode(mode).open(&dir).unwrap());
    for db in readers {
        assert_eq!(db.iter().count(), 500);
        db.verify().unwrap();
        let copy = TempDir::new().unwrap();
        db.checkpoint(&copy).unwrap();
        assert_eq!(open_unsynced(Options::new(), &copy).iter().count(), 500);
    }
    assert!(contents(&dir) == before);
}
