//! The sentences that open a report, each computed from its rows.

use indicatif::HumanBytes;
use naydb::FilterKind;

use super::names;
use super::stores::Stores;
use crate::format::{self, duration, high_percent, number};
use crate::results::{Pass, Row};
use crate::settings::{Allocation, Experiment};

/// Latency within this factor of the best counts as no longer improving.
const PLATEAU: f64 = 1.1;

pub(super) fn of(stores: &Stores) -> Vec<String> {
    let headline = stores.headline();
    let of_kind = |kind| {
        headline
            .iter()
            .copied()
            .find(|row| row.variant.filter == kind)
    };
    let Some(best) = of_kind(FilterKind::Ohbf).or(of_kind(FilterKind::Bloom)) else {
        return Vec::new();
    };
    let rivals: Vec<_> = headline
        .iter()
        .copied()
        .filter(|row| row.variant != best.variant)
        .collect();
    if stores.settings.experiment == Experiment::Ycsb {
        let against = rivals
            .iter()
            .filter_map(|rival| workloads(stores, best, rival));
        return against.chain(fastest(stores, best)).collect();
    }
    let curve = stores.curve(best.variant.filter, best.variant.allocation);
    let sentences = [
        skipped(best),
        latency("Warm", best, &rivals, warm_absent),
        latency("Cold", best, &rivals, cold_absent),
        plateau("Warm", &curve, warm_absent),
        plateau("Cold", &curve, cold_absent),
        allocation(stores, best),
        prediction(stores),
    ];
    sentences.into_iter().flatten().collect()
}

pub(super) fn warm_absent(row: &Row) -> Option<&Pass> {
    row.warm.absent.as_ref()
}

pub(super) fn cold_absent(row: &Row) -> Option<&Pass> {
    row.cold.as_ref()?.absent.as_ref()
}

fn skipped(row: &Row) -> Option<String> {
    Some(format!(
        "At {} bits a key ({}), {} skipped {} of the block reads that absent keys would cause.",
        row.variant.bits_per_key,
        HumanBytes(row.filter_bytes),
        row.variant.family(),
        high_percent(row.rates.skipped_share?),
    ))
}

fn latency(
    state: &str,
    best: &Row,
    rivals: &[&Row],
    pass: fn(&Row) -> Option<&Pass>,
) -> Option<String> {
    let ns = pass(best)?.mean_ns;
    let mut times = vec![format!("{} with {}", duration(ns), best.variant.family())];
    for rival in rivals.iter().rev() {
        let (theirs, name) = (pass(rival)?.mean_ns, rival.variant.family());
        let ratio = number(theirs / ns);
        times.push(format!("{} with {name} ({ratio}x)", duration(theirs)));
    }
    Some(format!(
        "{state}, an absent key took {}.",
        format::list(&times)
    ))
}

fn plateau(state: &str, curve: &[&Row], pass: fn(&Row) -> Option<&Pass>) -> Option<String> {
    let point = |row: &&Row| Some((row.variant.bits_per_key, pass(row)?.mean_ns));
    let points: Vec<_> = curve.iter().filter_map(point).collect();
    let (bits, is_last) = knee(&points)?;
    Some(if is_last {
        format!(
            "{state}, absent lookups were still getting faster at {bits} bits a key, the most tried."
        )
    } else {
        let gain = format::short(100.0 * (PLATEAU - 1.0));
        format!(
            "{state}, absent lookups stopped improving at {bits} bits a key: no larger filter was {gain}% faster."
        )
    })
}

/// The fewest bits whose latency is near the best, and whether no more were tried.
fn knee(points: &[(f64, f64)]) -> Option<(f64, bool)> {
    let best = points
        .iter()
        .map(|&(_, ns)| ns)
        .fold(f64::INFINITY, f64::min);
    let at = points.iter().position(|&(_, ns)| ns <= best * PLATEAU)?;
    (points.len() > 2).then(|| (points[at].0, at + 1 == points.len()))
}

fn allocation(stores: &Stores, best: &Row) -> Option<String> {
    let bits = best.variant.bits_per_key;
    let reads = |allocation| {
        let curve = stores.curve(best.variant.filter, allocation);
        let row = curve.iter().find(|row| row.variant.bits_per_key == bits)?;
        Some((
            number(warm_absent(row)?.blocks_read),
            HumanBytes(row.filter_bytes),
        ))
    };
    let (uniform, uniform_bytes) = reads(Allocation::Uniform)?;
    let (per_level, per_level_bytes) = reads(Allocation::PerLevel)?;
    Some(format!(
        "Sharing {bits} bits a key per level took an absent key from {uniform} block reads to \
         {per_level}, and the filters from {uniform_bytes} to {per_level_bytes}."
    ))
}

fn prediction(stores: &Stores) -> Option<String> {
    let agrees = |row: &&Row| {
        Some((row.rates.rate_low?..=row.rates.rate_high?).contains(&row.rates.predicted_rate?))
    };
    let verdicts: Vec<_> = stores.each_store().iter().filter_map(agrees).collect();
    let agreed = verdicts.iter().filter(|&&agrees| agrees).count();
    (!verdicts.is_empty()).then(|| {
        let filters = verdicts.len();
        format!(
            "The predicted rate lay in the measured 95% interval for {agreed} of {filters} filters."
        )
    })
}

fn workloads(stores: &Stores, best: &Row, rival: &Row) -> Option<String> {
    let rows = |variant| {
        stores
            .results
            .iter()
            .filter(move |row| row.variant == variant)
    };
    let speed = |row: &Row| Some(row.warm.mixed.as_ref()?.per_second);
    let pairs = rows(best.variant).zip(rows(rival.variant));
    let mut ratios: Vec<_> = pairs
        .filter_map(|(ours, theirs)| Some((speed(ours)? / speed(theirs)?, ours)))
        .collect();
    ratios.sort_by(|a, b| a.0.total_cmp(&b.0));
    let [low, high] = [ratios.first()?, ratios.last()?].map(|&(ratio, row)| {
        let threads = format::counted(row.threads as u64, "thread");
        format!("{}x ({}, {threads})", number(ratio), names::mix(row))
    });
    let (ours, theirs) = (best.variant.filter, rival.variant.family());
    Some(if ratios.len() == 1 {
        format!("Against {theirs}, the throughput of {ours} was {low}.")
    } else {
        format!("Against {theirs}, the throughput of {ours} ranged from {low} to {high}.")
    })
}

fn fastest(stores: &Stores, best: &Row) -> Option<String> {
    let rows = stores
        .results
        .iter()
        .filter(|row| row.variant == best.variant);
    let speeds = rows.filter_map(|row| Some((row.warm.mixed.as_ref()?.per_second, row)));
    let (per_second, row) = speeds.max_by(|a, b| a.0.total_cmp(&b.0))?;
    Some(format!(
        "With {}, the fastest load was {} on {}: {} operations a second.",
        best.variant.filter,
        names::mix(row),
        format::counted(row.threads as u64, "thread"),
        number(per_second),
    ))
}

#[cfg(test)]
mod tests {
    use super::knee;

    #[test]
    fn the_knee_is_the_first_size_near_the_best() {
        let curve =
            |ns: [f64; 4]| knee(&[(4.0, ns[0]), (8.0, ns[1]), (12.0, ns[2]), (16.0, ns[3])]);
        assert_eq!(curve([300.0, 108.0, 100.0, 120.0]), Some((8.0, false)));
        assert_eq!(curve([300.0, 200.0, 150.0, 100.0]), Some((16.0, true)));
        assert_eq!(knee(&[(12.0, 100.0)]), None);
    }
}
