//! The warm lookups of `naydb bench`, on the same stores, under criterion.

use criterion::{BatchSize, BenchmarkId, Criterion};
use naydb::Db;
use naydb_bench::keys::KeyShape;
use naydb_bench::{Dataset, Experiment, KeySource, Settings};

/// `cargo test --benches` runs this file too, unoptimised, and needs no more than a smoke test.
const COUNT: u64 = if cfg!(debug_assertions) {
    1_000
} else {
    500_000
};
/// Keys are made a batch at a time, outside the clock, few enough to stay in the cache.
const BATCH: BatchSize = BatchSize::NumIterations(2_000);

fn read_path(criterion: &mut Criterion) {
    let mut settings = Settings::new(Experiment::Compare);
    settings.dir = env!("CARGO_TARGET_TMPDIR").into();
    let shape = KeyShape::Random;
    let data = Dataset::generated(shape, COUNT, settings.value_bytes, settings.seed);
    let source = KeySource::Generated {
        shape,
        count: Some(COUNT),
        key_bytes: None,
    };

    let mut group = criterion.benchmark_group("get");
    let mut next_index = 0;
    let measure = |name: &str, db: &Db| {
        for (kind, is_present) in [("absent", false), ("present", true)] {
            group.bench_function(BenchmarkId::new(kind, name), |bencher| {
                let next_lookup = || {
                    next_index += 1;
                    lookup(&data, next_index, is_present)
                };
                let get = |(key, expected): &mut Lookup| {
                    assert_eq!(db.get(key).unwrap().as_deref(), expected.as_deref());
                };
                bencher.iter_batched_ref(next_lookup, get, BATCH);
            });
        }
    };
    naydb_bench::visit_stores(&settings, source, measure).unwrap();
}

/// A key and its right answer.
type Lookup = (Vec<u8>, Option<Vec<u8>>);

/// Neighbouring indexes give unrelated random keys, so counting upwards reads all over the tree.
fn lookup(data: &Dataset, index: u64, is_present: bool) -> Lookup {
    let (mut key, mut value) = (Vec::new(), Vec::new());
    match is_present {
        true => data.entry(index % COUNT, &mut key, &mut value),
        false => data.absent(index, &mut key),
    }
    (key, is_present.then_some(value))
}

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    read_path(&mut criterion);
    criterion.final_summary();
}
