//! `ohbf` against other filters in interleaved rounds, whose ratios hold on a noisy machine:
//! `cargo bench --bench filters_ratios`. One word after `--` chooses another comparison:
//!
//! - `large`: 100 million keys, which takes a minute and 4 GiB;
//! - `shared`: inserts from several threads;
//! - `rivals`: the filters of other stores, alone and in naydb, which takes a minute and 3 GB of disk.

#[path = "filters/peers.rs"]
mod peers;
#[path = "filters/rivals.rs"]
mod rivals;
#[path = "filters/shared.rs"]
mod shared;

use std::hint::black_box;
use std::time::Instant;

use anyhow::{Result, bail};
use naydb_bench::ladder::{KeySet, compare};
use naydb_bench::rounds::{Ratio, Rounds};

use self::peers::{Build, CACHED_KEYS, LARGE_KEYS, LARGE_PEERS, PEERS, STRICT_PEERS};

fn main() -> Result<()> {
    println!(
        "Keys of 16 bytes, {} path. Ratios have their 95% intervals.",
        ohbf::CodePath::current()
    );
    // Cargo adds `--bench`.
    match std::env::args()
        .skip(1)
        .find(|it| it != "--bench")
        .as_deref()
    {
        None => in_cache(),
        Some("large") => lookups(&LARGE_PEERS, &KeySet::new(LARGE_KEYS, 1)),
        Some("shared") => shared::inserts(),
        Some("rivals") => rivals::compare(),
        Some(other) => bail!("{other:?} is none of large, shared and rivals"),
    }
}

fn in_cache() -> Result<()> {
    let keys = KeySet::new(CACHED_KEYS, 1);
    for peers in [&PEERS[..], &STRICT_PEERS] {
        lookups(peers, &keys)?;
        building(peers, &keys)?;
    }
    Ok(())
}

fn lookups(peers: &[Build], keys: &KeySet) -> Result<()> {
    let contenders = peers::load(peers, keys);
    let rows = compare(&contenders, keys, 2_000_000, &mut |_, _| true)?;
    println!(
        "\n{:22} bits/key    rate  absent ns  present ns  time over ohbf's: absent, present",
        format!("lookup, {} keys", keys.count())
    );
    for row in &rows {
        let bits = if row.bits_per_key > 0.0 {
            format!("{:.1}", row.bits_per_key)
        } else {
            "?".into()
        };
        println!(
            "{:22} {bits:>8} {:6.2}% {:10.1} {:11.1}  {}, {}",
            row.filter,
            row.measured_rate * 100.0,
            row.absent_ns,
            row.present_ns,
            Ratio::of(&row.absent_rounds_ns, &rows[0].absent_rounds_ns),
            Ratio::of(&row.present_rounds_ns, &rows[0].present_rounds_ns),
        );
    }
    Ok(())
}

fn building(peers: &[Build], keys: &KeySet) -> Result<()> {
    let keys = keys.at(0..keys.count());
    let mut names = vec![""; peers.len()];
    let times = Rounds::run(peers.len(), 51, |peer| {
        let build = || black_box(peers[peer](keys.len(), &|insert| insert(&keys))).name;
        // A first build leaves the allocator with touched pages, whatever the last peer freed.
        names[peer] = build();
        let start = Instant::now();
        build();
        anyhow::Ok(start.elapsed().as_nanos() as f64 / keys.len() as f64)
    })?;
    print_times("building", names, &times);
    Ok(())
}

/// Prints each filter's nanoseconds a key, and its time over the first filter's.
fn print_times<'a>(title: &str, names: impl IntoIterator<Item = &'a str>, times: &Rounds) {
    println!("\n{title}: ns a key, and time over the first row's");
    for (at, name) in names.into_iter().enumerate() {
        println!(
            "  {name:26} {:6.1}  {}",
            times.median(at),
            times.ratio(at, 0)
        );
    }
}
