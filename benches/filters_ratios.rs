//! `ohbf` against the peer crates in interleaved rounds, whose ratios hold on a noisy machine:
//! `cargo bench --bench filters_ratios`. Add `-- large` for 100 million keys (a minute, 4 GiB),
//! or `-- shared` for inserts from several threads.

#[path = "filters/peers.rs"]
mod peers;
#[path = "filters/shared.rs"]
mod shared;

use std::hint::black_box;
use std::time::Instant;

use naydb_bench::ladder::{Contender, KeySet, LadderError, Quartiles, compare, interleave};

use self::peers::{Build, CACHED_KEYS, LARGE_KEYS, LARGE_PEERS, PEERS, STRICT_PEERS};

fn main() -> Result<(), LadderError> {
    if std::env::args().any(|argument| argument == "shared") {
        println!("keys of 16 bytes, {} path", ohbf::CodePath::current());
        return shared::inserts();
    }
    let large = std::env::args().any(|argument| argument == "large");
    let keys = KeySet::new(if large { LARGE_KEYS } else { CACHED_KEYS }, 1);
    println!(
        "{} keys of 16 bytes, {} path",
        keys.count(),
        ohbf::CodePath::current()
    );
    if large {
        return lookups(&LARGE_PEERS, &keys);
    }
    for peers in [&PEERS[..], &STRICT_PEERS] {
        lookups(peers, &keys)?;
        building(peers, &keys)?;
    }
    Ok(())
}

fn lookups(peers: &[Build], keys: &KeySet) -> Result<(), LadderError> {
    let contenders = peers::load(peers, keys);
    let rows = compare(&contenders, keys, 2_000_000, &mut |_, _| true)?;
    let present = present_times(&contenders, keys)?;
    println!(
        "\n{:22} bits/key    rate  present ns  absent ns  time over ohbf's: absent, present",
        "lookup"
    );
    for (row, own) in rows.iter().zip(&present) {
        let bits = if row.bits_per_key > 0.0 {
            format!("{:.1}", row.bits_per_key)
        } else {
            "?".into()
        };
        let [high, median, low] = [row.speedup_low, row.speedup, row.speedup_high].map(f64::recip);
        println!(
            "{:22} {bits:>8} {:6.2}% {:11.1} {:10.1}  {}, {}",
            row.filter,
            row.measured_rate * 100.0,
            row.present_ns,
            row.absent_ns,
            spread(Quartiles { low, median, high }),
            spread(Quartiles::of_ratios(own, &present[0])),
        );
    }
    Ok(())
}

/// Each contender's seconds for some present keys, round by round.
fn present_times(contenders: &[Contender], keys: &KeySet) -> Result<Vec<Vec<f64>>, LadderError> {
    interleave(contenders.len(), 201, &mut |_, _| true, |index| {
        let [warm_up, asked] = [(); 2].map(|()| keys.present(10_000));
        black_box(contenders[index].count_positives(&warm_up));
        let start = Instant::now();
        black_box(contenders[index].count_positives(&asked));
        Ok(start.elapsed().as_secs_f64())
    })
}

fn building(peers: &[Build], keys: &KeySet) -> Result<(), LadderError> {
    let keys = keys.at(0..keys.count());
    let mut names = vec![""; peers.len()];
    let times = interleave(peers.len(), 51, &mut |_, _| true, |peer| {
        let build = || black_box(peers[peer](keys.len(), &|insert| insert(&keys))).name;
        // A first build leaves the allocator with touched pages, whatever the last peer freed.
        names[peer] = build();
        let start = Instant::now();
        build();
        Ok(start.elapsed().as_nanos() as f64 / keys.len() as f64)
    })?;
    println!("\n{:22} ns a key  time over ohbf's", "building");
    for (name, own) in names.iter().zip(&times) {
        let ratio = spread(Quartiles::of_ratios(own, &times[0]));
        println!("{name:22} {:8.1}  {ratio}", Quartiles::of(own).median);
    }
    Ok(())
}

fn spread(Quartiles { low, median, high }: Quartiles) -> String {
    format!("{median:.2} (quartiles {low:.2} to {high:.2})")
}
