//! The filter ladder and the peer crates under criterion: `cargo bench --bench filters`.
//!
//! A word selects groups, as in `-- cached`. The `large` groups take a minute and 4 GiB to load.

#[path = "filters/peers.rs"]
mod peers;

use std::cell::LazyCell;
use std::time::Duration;

use criterion::measurement::WallTime;
use criterion::{BatchSize, BenchmarkGroup, Criterion, Throughput};
use naydb_bench::ladder::{self, Contender, KeySet, Sharing};
use ohbf::{Filter, ScalableFilter};

use self::peers::{CACHED_KEYS, LARGE_KEYS, LARGE_PEERS, PEERS, STRICT_PEERS};

const LOOKUPS: u64 = 10_000;
const SEED: u64 = 1;

type Load = fn(&KeySet) -> Vec<Contender<'static>>;

fn main() {
    let mut criterion = Criterion::default()
        .warm_up_time(Duration::from_millis(300))
        .measurement_time(Duration::from_secs(1))
        .sample_size(20)
        .configure_from_args();
    let rungs: Load = |keys| ladder::rungs(keys, 10.0, &mut |_, _| true).expect("the rungs fit");
    let sizes: [(_, _, Load); 2] = [
        ("cached", CACHED_KEYS, |keys| peers::load(&PEERS, keys)),
        ("large", LARGE_KEYS, |keys| peers::load(&LARGE_PEERS, keys)),
    ];
    for (size, count, peers) in sizes {
        lookups(&mut criterion, &format!("peers/{size}"), count, peers);
        lookups(&mut criterion, &format!("ladder/{size}"), count, rungs);
    }
    let strict: Load = |keys| peers::load(&STRICT_PEERS, keys);
    lookups(&mut criterion, "peers/strict", CACHED_KEYS, strict);
    building(&mut criterion);
    sharing(&mut criterion);
    chain(&mut criterion);
    criterion.final_summary();
}

fn group<'a>(criterion: &'a mut Criterion, name: &str, keys: u64) -> BenchmarkGroup<'a, WallTime> {
    let mut group = criterion.benchmark_group(name);
    group.throughput(Throughput::Elements(keys));
    group
}

fn lookups(criterion: &mut Criterion, name: &str, count: u64, load: Load) {
    let keys = KeySet::new(count, SEED);
    // Nothing large is loaded unless one of its benchmarks is selected.
    let contenders = LazyCell::new(|| load(&keys));
    let names: Vec<_> = load(&KeySet::new(100, SEED))
        .iter()
        .map(|filter| filter.name)
        .collect();
    let draws = [
        ("absent", KeySet::absent as fn(&KeySet, u64) -> _),
        ("present", KeySet::present),
    ];
    for (kind, draw) in draws {
        let mut group = group(criterion, &format!("{name}/{kind}"), LOOKUPS);
        for (index, &name) in names.iter().enumerate() {
            group.bench_function(name, |bencher| {
                let filter = &contenders[index];
                bencher.iter_batched_ref(
                    || draw(&keys, LOOKUPS),
                    |asked| filter.count_positives(asked),
                    BatchSize::PerIteration,
                );
            });
        }
    }
}

fn building(criterion: &mut Criterion) {
    let keys = KeySet::new(CACHED_KEYS, SEED).at(0..CACHED_KEYS);
    let mut group = group(criterion, "peers/cached/build", CACHED_KEYS);
    for build in PEERS {
        let build = || build(keys.len(), &|insert| insert(&keys));
        group.bench_function(build().name, |bencher| bencher.iter(build));
    }
}

fn sharing(criterion: &mut Criterion) {
    let keys = KeySet::new(CACHED_KEYS, SEED).at(0..CACHED_KEYS);
    let empty = Filter::with_bits_per_key(CACHED_KEYS, 10.0).expect("the filter fits");
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    for (phase, operation) in ["insert", "lookup"].into_iter().enumerate() {
        let mut group = group(
            criterion,
            &format!("sharing/{threads} threads/{operation}"),
            CACHED_KEYS,
        );
        for sharing in Sharing::ALL {
            let round = |_| {
                let ns = sharing
                    .time(empty.clone(), &keys, threads)
                    .expect("no key is missed");
                Duration::from_secs_f64(ns[phase] * CACHED_KEYS as f64 / 1e9)
            };
            group.bench_function(sharing.name(), |bencher| {
                bencher.iter_custom(|rounds| (0..rounds).map(round).sum());
            });
        }
    }
}

fn chain(criterion: &mut Criterion) {
    let grown: Load = |keys| {
        let mut chain = ScalableFilter::new(100, 0.01).expect("the first layer fits");
        for key in keys.at(0..keys.count()) {
            chain.insert(key).expect("the chain fits");
        }
        vec![Contender::new("scalable", chain.info().bytes, move |key| {
            chain.contains(key)
        })]
    };
    for count in [100, 10_000, 1_000_000] {
        lookups(criterion, &format!("chain/{count} keys"), count, grown);
    }
}
