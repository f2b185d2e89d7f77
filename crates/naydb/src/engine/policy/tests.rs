//! Bounds on bytes written, space and runs, under the loads that programs bring.

use fastrand::Rng;

use super::simulator::{Simulator, Write};
use crate::tree::run;

const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;
/// What a default memtable of 100-byte values flushes to, in this many simulated entries.
const FLUSH_BYTES: u64 = 44 * MIB;
const FLUSH_ENTRIES: u64 = 22;

fn put(key: u64) -> Write {
    Write {
        key,
        bytes: FLUSH_BYTES / FLUSH_ENTRIES,
        is_tombstone: false,
    }
}

/// The worst that a load came to whenever compaction had settled.
#[derive(Debug, Default)]
struct Outcome {
    /// Bytes written to tables over bytes flushed, at the end.
    written: f64,
    /// Bytes in tables over live bytes.
    space: f64,
    /// The most that a compaction took beyond its input, in tables for each run.
    room: f64,
    runs: usize,
    filter_bits: f64,
}

/// Flushes `bytes` in all. `writes` is given the number of each simulated entry.
fn load<W: IntoIterator<Item = Write>>(
    bytes: u64,
    mut writes: impl FnMut(u64, &mut Rng) -> W,
) -> Outcome {
    // Larger tables make no difference to the runs, and keep the largest loads quick.
    let table_bytes = (bytes / 512).max(64 * MIB);
    let (mut tree, mut rng) = (Simulator::new(64 * MIB, table_bytes), Rng::with_seed(1));
    let mut worst = Outcome::default();
    for flush in 0..bytes / FLUSH_BYTES {
        let numbers = flush * FLUSH_ENTRIES..(flush + 1) * FLUSH_ENTRIES;
        tree.flush(numbers.flat_map(|number| writes(number, &mut rng)));
        let (before, runs) = (tree.disk_bytes(), tree.runs.len());
        while let Some(written) = tree.step() {
            assert!(written <= table_bytes + put(0).bytes);
            let taken = tree.disk_bytes().saturating_sub(before) as f64;
            worst.room = worst.room.max(taken / (table_bytes * runs as u64) as f64);
        }
        worst.space = worst
            .space
            .max(tree.disk_bytes() as f64 / tree.live_bytes as f64);
        worst.runs = worst.runs.max(tree.runs.len());
        worst.filter_bits = worst.filter_bits.max(tree.filter_bits_per_key());
    }
    tree.check();
    worst.written = 1.0 + tree.compacted_bytes as f64 / tree.flushed_bytes as f64;
    println!("{} GiB: {worst:.2?}", bytes as f64 / GIB as f64);
    assert!(worst.room <= 1.05 && worst.space <= 1.5 && worst.filter_bits <= 13.0);
    worst
}

#[test]
fn random_keys_cost_a_rewrite_and_a_run_for_each_few_times_the_data() {
    for (bytes, written, runs) in [
        (8 * FLUSH_BYTES, 2.0, 5),
        (32 * GIB, 7.0, 9),
        (1024 * GIB, 13.0, 11),
    ] {
        let outcome = load(bytes, |_, rng| [put(rng.u64(..))]);
        assert!(outcome.written <= written && outcome.runs <= runs);
    }
}

#[test]
fn ascending_or_descending_keys_are_never_rewritten() {
    for order in [|number| number, |number| u64::MAX - number] {
        let outcome = load(128 * GIB, |number, _| [put(order(number))]);
        assert!(outcome.written == 1.0 && outcome.runs <= 10);
    }
}

#[test]
fn counters_at_both_ends_of_an_ascending_load_cost_little() {
    let counter = |key| Write {
        bytes: 32,
        ..put(key)
    };
    for (bytes, written) in [(8 * FLUSH_BYTES, 1.4), (128 * GIB, 1.05)] {
        let outcome = load(bytes, |number, _| {
            [counter(0), put(number + 1), counter(u64::MAX)]
        });
        assert!(outcome.written <= written && outcome.runs <= 10);
    }
}

#[test]
fn a_retention_window_is_hardly_rewritten() {
    for window in [250 * MIB, 16 * GIB].map(|bytes| bytes / put(0).bytes) {
        let outcome = load(128 * GIB, |number, _| {
            let oldest = number.checked_sub(window).map(|key| Write {
                key,
                bytes: put(0).bytes / 5,
                is_tombstone: true,
            });
            oldest.into_iter().chain([put(number)])
        });
        assert!(outcome.written <= 1.7 && outcome.runs <= 10);
    }
}

#[test]
fn overwrites_cost_a_bounded_number_of_rewrites_whatever_their_skew() {
    const KEYS: u64 = 8 * GIB / (FLUSH_BYTES / FLUSH_ENTRIES);
    for skew in [1, 3, 10] {
        let key = |rng: &mut Rng| (rng.f64().powi(skew) * KEYS as f64) as u64;
        let scattered = |rng: &mut Rng| key(rng).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        for outcome in [
            load(32 * GIB, |_, rng| [put(key(rng))]),
            load(32 * GIB, |_, rng| [put(scattered(rng))]),
        ] {
            assert!(outcome.written <= 7.0 && outcome.runs <= 9);
        }
    }
}

#[test]
fn level_0_is_merged_while_a_long_compaction_goes_on_under_it() {
    let (mut tree, mut rng) = (Simulator::new(64 * MIB, 64 * MIB), Rng::with_seed(1));
    let mut most_runs = 0;
    for _ in 0..32 * GIB / FLUSH_BYTES {
        tree.flush((0..FLUSH_ENTRIES).map(|_| put(rng.u64(..))));
        // Somewhat more than the load needs on average, and far less than its largest merges.
        (0..6).for_each(|_| _ = tree.step());
        assert!(run::level0_len(&tree.runs) < 8);
        most_runs = most_runs.max(tree.runs.len());
    }
    tree.check();
    assert!(most_runs <= 24, "{most_runs}");
}

#[test]
fn reads_get_their_runs_merged_for_a_bounded_amount_of_writing() {
    let (mut tree, mut rng) = (Simulator::new(64 * MIB, 64 * MIB), Rng::with_seed(1));
    let mut flush_and_settle = |tree: &mut Simulator| {
        tree.flush((0..FLUSH_ENTRIES).map(|_| put(rng.u64(..))));
        while tree.step().is_some() {}
    };
    (0..59).for_each(|_| flush_and_settle(&mut tree));
    tree.wasted_by_reads = MIB;
    assert!(tree.step().is_none() && tree.runs.len() > 4);
    tree.wasted_by_reads = tree.disk_bytes();
    tree.wasted_by_reads += tree.runs.len() as u64;
    while tree.step().is_some() {}
    assert_eq!(tree.runs.len(), 1);

    for _ in 0..300 {
        tree.wasted_by_reads += 1024 * GIB;
        flush_and_settle(&mut tree);
    }
    let unread = load(359 * FLUSH_BYTES, |_, rng| [put(rng.u64(..))]);
    assert!((tree.compacted_bytes as f64 / tree.flushed_bytes as f64) < unread.written + 1.0);
}

/// Ends with a compaction of the whole tree just begun.
fn tree_at_a_long_compaction(rng: &mut Rng) -> (Simulator, Vec<u64>) {
    let (mut tree, mut keys) = (Simulator::new(64 * MIB, 64 * MIB), Vec::new());
    loop {
        keys.extend((0..FLUSH_ENTRIES).map(|_| rng.u64(..)));
        tree.flush(
            keys.iter()
                .rev()
                .take(FLUSH_ENTRIES as usize)
                .map(|&key| put(key)),
        );
        while tree.step().is_some() {
            if tree.disk_bytes() > GIB
                && tree.runs.iter().rev().skip(1).all(|run| run.merges_down)
                && tree.runs.len() > 1
            {
                return (tree, keys);
            }
        }
    }
}

#[test]
fn opens_that_each_take_a_step_or_two_get_through_a_long_compaction() {
    let mut rng = Rng::with_seed(1);
    let (mut tree, _) = tree_at_a_long_compaction(&mut rng);
    let (before, bytes) = (tree.compacted_bytes, tree.disk_bytes());
    for _ in 0..bytes / (64 * MIB) + 4 {
        tree.reopen();
        tree.flush([0, rng.u64(..), u64::MAX].map(|key| Write {
            bytes: 1000,
            ..put(key)
        }));
        (0..2).for_each(|_| _ = tree.step());
    }
    tree.check();
    assert!(tree.runs.len() <= 8 && tree.compacted_bytes - before <= bytes);
}

#[test]
fn a_long_compaction_stops_copying_what_has_since_been_deleted() {
    let (mut tree, keys) = tree_at_a_long_compaction(&mut Rng::with_seed(1));
    let delete = |&key: &u64| Write {
        key,
        bytes: 32,
        is_tombstone: true,
    };
    tree.flush(keys[keys.len() / 20..].iter().map(delete));
    let before = tree.compacted_bytes;
    while tree.step().is_some() {}
    tree.check();
    assert!(
        tree.compacted_bytes - before <= tree.live_bytes && tree.disk_bytes() == tree.live_bytes
    );
}
