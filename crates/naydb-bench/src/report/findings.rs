//! The sentences that open a report, each computed from its rows.

use indicatif::HumanBytes;

use super::stores::Stores;
use super::verdict::Verdict;
use super::{names, wins};
use crate::filter::Filter;
use crate::format::{self, duration, high_percent, number};
use crate::results::{Pass, Row};
use crate::settings::{Allocation, Experiment};

pub(super) fn of(stores: &Stores) -> Vec<String> {
    let mut rivals = stores.headline();
    let filtered = rivals
        .iter()
        .position(|row| row.variant.filter != Filter::NONE);
    let ohbf = rivals
        .iter()
        .position(|row| row.variant.filter == Filter::OHBF);
    let Some(best) = ohbf.or(filtered).map(|at| rivals.remove(at)) else {
        return Vec::new();
    };
    let mut sentences = match stores.settings.experiment {
        Experiment::Monkey => {
            return stores
                .each_store()
                .iter()
                .filter_map(|row| growth(stores, row))
                .collect();
        }
        Experiment::Skew => return stores.results.iter().filter_map(repeats).collect(),
        Experiment::Ycsb => {
            let against = rivals.iter().map(|rival| workloads(stores, best, rival));
            against.collect()
        }
        _ => vec![
            skipped(best),
            latency("Warm", best, &rivals, warm_absent),
            latency("Cold", best, &rivals, cold_absent),
            allocation(stores, best),
            prediction(stores),
            stores
                .read_ns
                .map(|cost| format!("A block read took {}.", cost.of_reads(1.0))),
        ],
    };
    // Its sentence says what it is, and the others refer to it.
    rivals.sort_by_key(|row| row.variant.filter != Filter::OHBF_POLICY);
    for rival in rivals
        .iter()
        .filter(|row| row.variant.filter != Filter::NONE)
    {
        sentences.push(wins::of(stores, rival.variant.filter));
    }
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
        let ratio = Verdict::of(&theirs.rounds_ns, &ours.rounds_ns);
        let ratio = ratio.beside(theirs.mean_ns / ours.mean_ns);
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

/// A store's wasted reads in the shallowest tree and in the deepest.
fn growth(stores: &Stores, store: &Row) -> Option<String> {
    let trees = stores
        .results
        .iter()
        .filter(|row| row.variant == store.variant);
    let size = |row: &&Row| (row.runs, row.entries);
    let mut ends = Vec::new();
    for row in [trees.clone().min_by_key(size)?, trees.max_by_key(size)?] {
        ends.push(format!(
            "{} in {} of {} keys",
            number(warm_absent(row)?.wasted_reads),
            format::counted(row.runs, "level"),
            format::count(row.entries),
        ));
    }
    ends.dedup();
    Some(format!(
        "With {}, an absent key's wasted reads were {}.",
        store.variant,
        ends.join(", and ")
    ))
}

fn repeats(row: &Row) -> Option<String> {
    let (distinct, repeating) = (warm_absent(row)?, row.warm.mixed.as_ref()?);
    Some(format!(
        "With {}, distinct absent keys wasted {} reads a lookup, and {} in the worst round. \
         Repeating ones wasted {}: {} in the median round, and {} in the worst.",
        row.variant,
        number(distinct.wasted_reads),
        number(distinct.wasted_reads_max),
        number(repeating.wasted_reads),
        number(repeating.wasted_reads_median),
        number(repeating.wasted_reads_max),
    ))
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
        "Sharing {bits} bits a key per level, which is FilterBits::Average, took an absent key from {uniform} block reads to \
         {per_level}, and the filters from {uniform_bytes} to {per_level_bytes}."
    ))
}

fn prediction(stores: &Stores) -> Option<String> {
    let agrees = |row: &&Row| {
        Some((row.rates.rate_low?..=row.rates.rate_high?).contains(&row.rates.predicted_rate?))
    };
    let mut asked = stores.each_store();
    // The second has the very bits of OHBF.
    asked.retain(|row| {
        stores.was_asked_for(row.variant) && row.variant.filter != Filter::OHBF_POLICY
    });
    let verdicts: Vec<_> = asked.iter().filter_map(agrees).collect();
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
    let (loads, mut ratios) = (rows(best.variant).count(), Vec::new());
    for (ours, theirs) in rows(best.variant).zip(rows(rival.variant)) {
        let ratio = Verdict::among(
            &theirs.warm.mixed.as_ref()?.rounds_ns,
            &ours.warm.mixed.as_ref()?.rounds_ns,
            loads,
        );
        let threads = format::counted(ours.threads as u64, "thread");
        ratios.push((
            ratio,
            format!("{} on {threads} ({ratio})", names::mix(ours)),
        ));
    }
    let lacks_rounds = ratios.iter().all(|(ratio, _)| ratio.lacks_rounds());
    if loads > 1 {
        ratios.retain(|(ratio, _)| ratio.is_measurable());
    }
    ratios.sort_by(|a, b| a.0.0.median.total_cmp(&b.0.0.median));
    let verdict = match &ratios[..] {
        [] if lacks_rounds => format!("too few rounds to judge {loads} loads"),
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
