//! The default filters in the trees that flush and compaction build by themselves.

use fastrand::Rng;
use naydb::{FilterBits, Options};
use tempfile::TempDir;

use crate::support::{noise, open_stepped, sized};

const WRITES: u64 = 150_000;
const MEMTABLE_KEYS: u64 = 750;

/// Looks at the tree again and again as it grows to three levels. Stored keys are even and absent
/// ones odd. Without `keeps_up`, compaction runs only when it stalls the writer.
fn filters_keep_their_budget(keeps_up: bool, key_of: fn(u64) -> u64) {
    let dir = TempDir::new().unwrap();
    let db = open_stepped(
        Options::new()
            .memtable_bytes(64 << 10)
            .table_bytes(64 << 10),
        &dir,
    );
    let mut rng = Rng::with_seed(1);
    let mut bits = Vec::new();
    for write in 1..=WRITES {
        db.put((key_of(write) << 1).to_be_bytes(), write.to_be_bytes())
            .unwrap();
        if keeps_up && write % MEMTABLE_KEYS == 0 {
            db.wait_for_compaction().unwrap();
        }
        if write % 7001 == 0 {
            let before = db.stats();
            for _ in 0..10_000 {
                let absent = key_of(rng.u64(1..write)) << 1 | 1;
                assert_eq!(db.get(absent.to_be_bytes()).unwrap(), None);
            }
            let tree = db.stats().since(&before).total();
            bits.push(tree.bits_per_key().unwrap());
            assert!(
                tree.blocks_read * 100 <= tree.filter_probes,
                "after {write} writes: {tree:?}"
            );
        }
    }
    let mean = bits.iter().sum::<f64>() / bits.len() as f64;
    assert!((11.5..12.5).contains(&mean), "{mean} over {bits:.1?}");
    // The older runs' filters were sized for a short level 0, and cannot shrink when it backs up.
    let allowed = 11.0..if keeps_up { 13.0 } else { 14.0 };
    assert!(bits.iter().all(|bits| allowed.contains(bits)), "{bits:.1?}");
}

fn random(write: u64) -> u64 {
    ohbf::hash(&write.to_le_bytes())
}

#[test]
fn random_keys_get_12_bits_each_and_skip_99_percent() {
    filters_keep_their_budget(true, random);
}

#[test]
fn random_keys_get_the_same_when_compaction_lags() {
    filters_keep_their_budget(false, random);
}

#[test]
fn ascending_keys_get_the_same() {
    filters_keep_their_budget(true, |write| write);
}

#[test]
fn overwritten_keys_get_the_same() {
    filters_keep_their_budget(true, |write| random(random(write) % 20_000));
}

/// Each flush overlaps the end of the one before, as with timestamps from several threads.
#[test]
fn keys_that_arrive_nearly_in_order_are_rewritten_no_more_than_with_uniform_bits() {
    let [average, uniform] = [FilterBits::Average, FilterBits::Uniform].map(|bits| {
        let dir = TempDir::new().unwrap();
        let db = open_stepped(sized(64 << 10).filter_bits(bits(12.0)), &dir);
        for write in 1..=21_000 {
            let key = format!("{:08}/{write}", write + random(write) % 20);
            db.put(key, noise(write, 50)).unwrap();
            if write % 350 == 0 {
                db.flush().and_then(|()| db.wait_for_compaction()).unwrap();
            }
        }
        let stats = db.stats();
        assert!((11.0..13.0).contains(&stats.total().bits_per_key().unwrap()));
        stats.upkeep.compaction_bytes
    });
    assert!(average <= uniform * 21 / 20, "{average} against {uniform}");
}
