//! `ohbf` and other filter crates, loaded with the same keys at the same false-positive rate.
//!
//! All hash with XXH3-64. `growable-bloom-filter` does so itself and takes no hash from outside;
//! the others are handed `ohbf::hash`.

use std::hash::{Hash, Hasher};
use std::thread;

use fastbloom::BloomFilter;
use growable_bloom_filter::GrowableBloomBuilder;
use naydb_bench::ladder::{Contender, Key, KeySet};
use xorf::Filter as _;

pub const CACHED_KEYS: u64 = 100_000;
pub const LARGE_KEYS: u64 = 100_000_000;
/// `ohbf` then has a rate of 0.99%, and the peers are sized to match it.
pub const BITS_PER_KEY: usize = 10;
/// The fewest that keep that rate in the same memory. Its default of seven is slower.
pub const FASTBLOOM_HASHES: u32 = 5;
/// A split-block filter needs this much for that rate.
const SBBF_BITS_PER_KEY: f64 = 10.56;
/// A rate at which `ohbf` has three lines a key.
const STRICT_RATE: f64 = 1e-7;
/// What `ohbf` takes for it.
const STRICT_BITS_PER_KEY: f64 = 35.6;
/// The fewest that keep the strict rate in that memory.
const STRICT_FASTBLOOM_HASHES: u32 = 16;

/// Loads a filter from `count` keys, which it gets by handing a sink to `feed`.
pub type Build = fn(count: usize, feed: Feed) -> Contender<'static>;
pub type Feed<'a> = &'a dyn Fn(&mut dyn FnMut(&[Key]));

/// `ohbf` comes first: the others are measured against it.
pub const PEERS: [Build; 7] = [
    ohbf_single,
    ohbf_batch,
    ohbf_atomic,
    sbbf,
    fastbloom,
    xorf,
    growable,
];

/// Leaves out the two that are slowest to load, and that cannot win: the atomic filter, and
/// `growable-bloom-filter`.
pub const LARGE_PEERS: [Build; 5] = [ohbf_single, ohbf_batch, sbbf, fastbloom, xorf];

/// A split-block filter has no place here: it would take many times the memory.
pub const STRICT_PEERS: [Build; 2] = [ohbf_strict, fastbloom_strict];

/// Each of `peers` holding `keys`. They load side by side.
pub fn load(peers: &[Build], keys: &KeySet) -> Vec<Contender<'static>> {
    thread::scope(|scope| {
        let start = |&build: &Build| {
            let keys = keys.clone();
            scope.spawn(move || {
                build(keys.count() as usize, &|insert| {
                    keys.load(&mut |_, _| true, insert)
                        .expect("nothing stops it")
                })
            })
        };
        let loading: Vec<_> = peers.iter().map(start).collect();
        loading
            .into_iter()
            .map(|peer| peer.join().expect("the peer loads"))
            .collect()
    })
}

fn empty_ohbf(count: usize) -> (ohbf::Filter, u64) {
    let filter = ohbf::Filter::with_bits_per_key(count as u64, BITS_PER_KEY as f64);
    let filter = filter.expect("the filter fits in memory");
    let bytes = filter.as_blocks().len() as u64;
    (filter, bytes)
}

fn ohbf_single(count: usize, feed: Feed) -> Contender<'static> {
    fill_ohbf("ohbf", empty_ohbf(count).0, feed)
}

fn fill_ohbf(name: &'static str, mut filter: ohbf::Filter, feed: Feed) -> Contender<'static> {
    feed(&mut |keys| keys.iter().for_each(|key| filter.insert(key)));
    let bytes = filter.as_blocks().len() as u64;
    Contender::new(name, bytes, move |key| filter.contains(key))
}

fn ohbf_batch(count: usize, feed: Feed) -> Contender<'static> {
    let (mut filter, bytes) = empty_ohbf(count);
    feed(&mut |keys| filter.extend(keys));
    Contender::batched("ohbf, batched", bytes, move |keys| {
        filter.contains_batch(keys).filter(|&maybe| maybe).count()
    })
}

fn ohbf_atomic(count: usize, feed: Feed) -> Contender<'static> {
    let (filter, bytes) = empty_ohbf(count);
    let filter = ohbf::AtomicFilter::from(filter);
    feed(&mut |keys| keys.iter().for_each(|key| _ = filter.insert(key)));
    Contender::new("ohbf, atomic", bytes, move |key| filter.contains(key))
}

fn ohbf_strict(count: usize, feed: Feed) -> Contender<'static> {
    let filter = ohbf::Filter::with_rate(count as u64, STRICT_RATE);
    fill_ohbf(
        "ohbf, strict",
        filter.expect("the filter fits in memory"),
        feed,
    )
}

fn sbbf(count: usize, feed: Feed) -> Contender<'static> {
    let mut filter = sbbf_rs_safe::Filter::new(1, (count as f64 * SBBF_BITS_PER_KEY) as usize);
    feed(&mut |keys| {
        keys.iter()
            .for_each(|key| _ = filter.insert_hash(ohbf::hash(key)))
    });
    let bytes = filter.as_bytes().len() as u64;
    Contender::new("sbbf-rs-safe", bytes, move |key| {
        filter.contains_hash(ohbf::hash(key))
    })
}

fn fastbloom(count: usize, feed: Feed) -> Contender<'static> {
    let filter = BloomFilter::with_num_bits(count * BITS_PER_KEY).hashes(FASTBLOOM_HASHES);
    fill_fastbloom("fastbloom", filter, feed)
}

fn fastbloom_strict(count: usize, feed: Feed) -> Contender<'static> {
    let bits = (count as f64 * STRICT_BITS_PER_KEY) as usize;
    let filter = BloomFilter::with_num_bits(bits).hashes(STRICT_FASTBLOOM_HASHES);
    fill_fastbloom("fastbloom, strict", filter, feed)
}

fn fill_fastbloom(name: &'static str, mut filter: BloomFilter, feed: Feed) -> Contender<'static> {
    feed(&mut |keys| {
        keys.iter()
            .for_each(|key| _ = filter.insert_hash(ohbf::hash(key)))
    });
    let bytes = filter.num_bits() as u64 / 8;
    Contender::new(name, bytes, move |key| {
        filter.contains_hash(ohbf::hash(key))
    })
}

/// A binary fuse filter: smaller for its rate, but built from all keys at once and then fixed.
fn xorf(count: usize, feed: Feed) -> Contender<'static> {
    let mut hashes = Vec::with_capacity(count);
    feed(&mut |keys| hashes.extend(keys.iter().map(|key| ohbf::hash(key))));
    let filter = xorf::BinaryFuse8::try_from(&hashes).expect("the hashes are distinct");
    Contender::new("xorf", filter.len() as u64, move |key| {
        filter.contains(&ohbf::hash(key))
    })
}

/// Told the final count, so that it has one layer, its quickest form. It is sized by rate and
/// does not tell its size; 1% is the rate that ten bits a key are meant to give.
fn growable(count: usize, feed: Feed) -> Contender<'static> {
    let builder = GrowableBloomBuilder::new().desired_error_ratio(0.01);
    let mut filter = builder.estimated_insertions(count).build();
    feed(&mut |keys| keys.iter().for_each(|key| _ = filter.insert(Bare(key))));
    Contender::new("growable-bloom-filter", 0, move |key| {
        filter.contains(Bare(key))
    })
}

/// Hashes a key's bytes without the length that `Hash` puts before an array.
struct Bare<'a>(&'a Key);

impl Hash for Bare<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write(self.0);
    }
}
