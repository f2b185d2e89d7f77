//! The sentences that open a report, each computed from its rows.

use indicatif::HumanBytes;
use naydb::FilterKind;

use super::names;
use super::ratio::Ratio;
use super::stores::Stores;
use crate::format::{self, duration, high_percent, number};
use crate::results::{Pass, Row};
use crate::settings::{Allocation, Experiment};

/// A larger filter counts as an improvement if it is surely faster by more than this factor.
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
    let ours = pass(best)?;
    let mut times = vec![format!(
        "{} with {}",
        duration(ours.mean_ns),
        best.variant.family()
    )];
    for rival in rivals.iter().rev() {
        let (theirs, name) = (pass(rival)?, rival.variant.family());
        let ratio = Ratio::of(theirs, ours);
        times.push(format!(
            "{} with {name} ({ratio})",
            duration(theirs.mean_ns)
        ));
    }
    Some(format!(
        "{state}, an absent key took {}.",
        format::list(&times)
    ))
}

fn plateau(state: &str, curve: &[&Row], pass: fn(&Row) -> Option<&Pass>) -> Option<String> {
    let passes: Vec<_> = curve.iter().map(|row| pass(row)).collect::<Option<_>>()?;
    let at = knee(passes.len(), |smaller, larger| {
        Ratio::of(passes[smaller], passes[larger]).low
    })?;
    let bits = curve[at].variant.bits_per_key;
    Some(if at + 1 == curve.len() {
        format!(
            "{state}, absent lookups were still getting faster at {bits} bits a key, the most tried."
        )
    } else {
        let gain = format::short(100.0 * (PLATEAU - 1.0));
        format!(
            "{state}, absent lookups stopped improving at {bits} bits a key: no larger filter was measurably {gain}% faster."
        )
    })
}

/// The first of `sizes` sizes over which no larger one has a `sure_gain` beyond the plateau.
fn knee(sizes: usize, sure_gain: impl Fn(usize, usize) -> f64) -> Option<usize> {
    let is_level = |&at: &usize| (at + 1..sizes).all(|larger| sure_gain(at, larger) <= PLATEAU);
    (0..sizes).find(is_level).filter(|_| sizes > 2)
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
    let mut ratios = Vec::new();
    for (ours, theirs) in rows(best.variant).zip(rows(rival.variant)) {
        let ratio = Ratio::of(theirs.warm.mixed.as_ref()?, ours.warm.mixed.as_ref()?);
        let threads = format::counted(ours.threads as u64, "thread");
        ratios.push((
            ratio,
            format!("{} on {threads} ({ratio})", names::mix(ours)),
        ));
    }
    let loads = ratios.len();
    if loads > 1 {
        ratios.retain(|(ratio, _)| ratio.is_measurable());
    }
    ratios.sort_by(|a, b| a.0.median.total_cmp(&b.0.median));
    let verdict = match &ratios[..] {
        [] => format!("no measurable difference in any of {loads} loads"),
        [(_, only)] if loads == 1 => only.clone(),
        [(_, only)] => format!("a measurable difference in 1 of {loads} loads, {only}"),
        [(_, low), .., (_, high)] => {
            format!(
                "a measurable difference in {} of {loads} loads, from {low} to {high}",
                ratios.len()
            )
        }
    };
    let (ours, theirs) = (best.variant.filter, rival.variant.family());
    Some(format!("The speed of {ours} against {theirs}: {verdict}."))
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
        let curve = |ns: &[f64]| knee(ns.len(), |smaller, larger| ns[smaller] / ns[larger]);
        assert_eq!(curve(&[300.0, 108.0, 100.0, 120.0]), Some(1));
        assert_eq!(curve(&[300.0, 200.0, 150.0, 100.0]), Some(3));
        assert_eq!(curve(&[100.0]), None);
    }
}
