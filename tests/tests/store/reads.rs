//! What lookups ask of the device.

use naydb::{Options, ReadMode};
use naydb_tests::sim::SimDisk;

#[test]
fn multi_get_reads_each_block_once_with_or_without_a_cache() {
    for cache_bytes in [0, 1 << 20] {
        let (disk, options) = (
            SimDisk::default(),
            Options::new().read_mode(ReadMode::Pread),
        );
        let db = disk
            .open_store(&options.cache_bytes(cache_bytes), "/db")
            .unwrap();
        let keys: Vec<_> = (0..20u8).map(|number| [number]).collect();
        // Each value fills a block of its own.
        keys.iter().for_each(|key| db.put(key, [0; 5000]).unwrap());
        db.flush().unwrap();
        assert!(db.contains_key(keys[0]).unwrap());

        let before = disk.steps();
        assert!(
            db.multi_get(&keys[1..])
                .unwrap()
                .iter()
                .all(Option::is_some)
        );
        assert_eq!(
            disk.steps() - before,
            19,
            "with {cache_bytes} bytes of cache"
        );
    }
}
