//! Charts of what was counted: rates, wasted reads and where lookups ended.

use super::series::{by_family, key, line};
use crate::filter::Filter;
use crate::interval::Interval;
use crate::report::findings::warm_absent;
use crate::report::plot::{self, Chart, GREY, Key, Mark, Point, RATE, Scale, Series};
use crate::report::stores::Stores;
use crate::report::{advice, names};
use crate::results::{Pass, Row};

const BITS: Scale = Scale::Linear("real bits a key");
const WASTED: Scale = Scale::Log("wasted reads (log scale)");

/// OHBF through `FilterPolicy` has the very counts of OHBF, and would only cover it.
fn has_own_counts(row: &Row) -> bool {
    row.variant.filter != Filter::OHBF_POLICY
}

/// What the advice for one load rests on.
pub(super) fn cost_by_bits(stores: &Stores, rows: &[&Row]) -> Option<Chart> {
    let cost = stores.read_ns?;
    let (state, read_ns) = match cost.cold {
        Some(cold) => ("cold", cold),
        None => ("warm", cost.warm?),
    };
    let mut series = by_family(stores, rows, |row| {
        let pass = row.warm.mixed.as_ref().filter(|_| has_own_counts(row))?;
        let y = pass.wasted().times(read_ns.value);
        Some(Point {
            x: row.actual_bits_per_key,
            y,
        })
    });
    let limit = read_ns.value * advice::limit(rows[0].warm.mixed.as_ref()?);
    series.push(Series {
        key: Key::new("the advice's limit".into(), GREY, Mark::Dashed),
        points: rows
            .iter()
            .map(|row| Point::exact(row.actual_bits_per_key, limit))
            .collect(),
    });
    plot::lines(
        &format!(
            "Time lost to wasted reads against bits a key: {}",
            names::mix(rows[0])
        ),
        "Counted wasted reads times the measured cost of a read. The advice is the first size under the dashed line. Bars are the counts' 95% intervals, since an error in the cost moves every line alike; a size that wasted nothing has no point.",
        BITS,
        Scale::Log(&format!("{state} ns a lookup (log scale)")),
        series,
    )
}

pub(super) fn growth(stores: &Stores) -> Option<Chart> {
    let by_levels = stores
        .results
        .iter()
        .any(|row| row.runs != stores.results[0].runs);
    let mut series = Vec::new();
    for store in stores.each_store() {
        let trees = stores
            .results
            .iter()
            .filter(|row| row.variant == store.variant);
        let point = |row: &Row| {
            let x = if by_levels { row.runs } else { row.entries };
            Some(Point {
                x: x as f64,
                y: warm_absent(row)?.wasted(),
            })
        };
        series.push(line(stores, store.variant, trees.filter_map(point)));
    }
    plot::lines(
        "An absent key's wasted reads as the tree grows",
        "With equal bits, every level adds its own false positives. Giving small levels more bits keeps the sum bounded. Bars are 95% intervals.",
        if by_levels {
            Scale::Linear("levels")
        } else {
            Scale::Log("keys (log scale)")
        },
        WASTED,
        series,
    )
}

pub(super) fn repeats(stores: &Stores) -> Option<Chart> {
    let mut series = Vec::new();
    for row in &stores.results {
        let rounds = &row.warm.mixed.as_ref()?.rounds_wasted;
        let at = |share: f64| rounds[(share * (rounds.len() - 1) as f64).round() as usize];
        let point = |(x, share)| Point {
            x,
            y: Interval::of_quantile(share, rounds.len() as u64, at),
        };
        let shares = [(0.0, 0.1), (1.0, 0.5), (2.0, 0.9), (3.0, 0.99)];
        series.push(line(stores, row.variant, shares.into_iter().map(point)));
        if let Some(rate) = row.rates.predicted_rate {
            let name = format!("{} predicted", row.variant);
            series.push(Series {
                key: key(stores, row.variant, name, Mark::Dashed),
                points: [0.0, 3.0]
                    .map(|x| Point::exact(x, rate * row.runs as f64))
                    .into(),
            });
        }
    }
    plot::lines(
        "Wasted reads when absent keys repeat",
        "Each round has its own popular keys. Most rounds do better than the rate predicts, and those whose favourite is a false positive do far worse. Bars are 95% intervals.",
        Scale::Named("percentile of the rounds", &["p10", "p50", "p90", "p99"]),
        WASTED,
        series,
    )
}

pub(super) fn rate_by_bits(stores: &Stores) -> Option<Chart> {
    let mut rows = stores.each_store();
    rows.retain(|Row { variant, .. }| {
        variant.filter != Filter::NONE && variant.allocation == stores.settings.allocations[0]
    });
    rows.retain(|row| has_own_counts(row));
    if stores.has_one_size() {
        return rate_by_filter(stores, &rows);
    }
    let computed =
        |row: &Row, rate: Option<f64>| Some(Point::exact(row.actual_bits_per_key, 100.0 * rate?));
    let mut series = vec![Series {
        key: Key::new("unblocked Bloom, ideal".into(), GREY, Mark::Dashed),
        // Filters round their small tables differently, so a line through them all would zigzag.
        points: rows
            .iter()
            .filter(|row| row.variant.filter == rows[0].variant.filter)
            .filter_map(|row| computed(row, row.rates.ideal_rate))
            .collect(),
    }];
    let predicted = by_family(stores, &rows, |row| computed(row, row.rates.predicted_rate));
    let measured = by_family(stores, &rows, |row| {
        Some(Point {
            x: row.actual_bits_per_key,
            y: measured_percent(row)?,
        })
    });
    for (mut predicted, mut measured) in predicted.into_iter().zip(measured) {
        predicted.key.name.clear();
        (predicted.key.mark, measured.key.mark) = (Mark::Dashed, Mark::Dots);
        series.extend([predicted, measured]);
    }
    plot::lines(
        "False-positive rate against bits a key",
        "How often a filter let an absent key through. Points are measured, and the dashed line of their colour is the prediction. Bars are 95% intervals.",
        BITS,
        Scale::Log(RATE),
        series,
    )
}

fn measured_percent(row: &Row) -> Option<Interval> {
    let rate = Interval {
        value: row.rates.measured_rate?,
        low: row.rates.rate_low?,
        high: row.rates.rate_high?,
    };
    Some(rate.times(100.0))
}

/// For filters of one size, whose points would all lie above each other.
fn rate_by_filter(stores: &Stores, rows: &[&Row]) -> Option<Chart> {
    let bar = |(place, row): (usize, &&Row)| {
        let mut parts = vec![Interval::exact(0.0); rows.len()];
        parts[place] = measured_percent(row)?;
        let label = format!(
            "{}: {:.1} bits a key",
            row.variant.family(),
            row.actual_bits_per_key
        );
        Some((label, parts))
    };
    // The labels name the filters, so the legend does not.
    let colour = |row: &&Row| key(stores, row.variant, String::new(), Mark::Dots);
    plot::bars(
        "False-positive rate by filter",
        "How often a filter let an absent key through. Each label gives its real size. Black bars are 95% intervals.",
        "false-positive rate (%)",
        rows.iter().map(colour).collect(),
        &Vec::from_iter(rows.iter().enumerate().filter_map(bar)),
    )
}

pub(super) fn wasted_reads_by_memory(stores: &Stores) -> Option<Chart> {
    if stores.has_one_size() {
        return None;
    }
    let series = by_family(stores, &stores.each_store(), |row| {
        let pass = warm_absent(row)
            .filter(|_| row.variant.filter != Filter::NONE && has_own_counts(row))?;
        Some(Point {
            x: row.filter_bytes as f64 / 1024.0,
            y: pass.wasted(),
        })
    });
    plot::lines(
        "Wasted reads against filter memory",
        "The false positives of one absent lookup, each of which reads a block for nothing. Bars are 95% intervals; a filter with no false positive has no point.",
        Scale::Linear("filter memory (KiB)"),
        WASTED,
        series,
    )
}

pub(super) fn where_lookups_ended(stores: &Stores) -> Option<Chart> {
    let store = *stores.headline().last()?;
    let rows = stores
        .results
        .iter()
        .filter(|row| (row.variant, row.threads) == (store.variant, store.threads));
    let mixed = rows.filter_map(|row| Some((names::mix(row), row.warm.mixed.as_ref()?)));
    let present = store
        .warm
        .present
        .as_ref()
        .map(|pass| ("present keys".into(), pass));
    let passes: Vec<_> = present.into_iter().chain(mixed).collect();

    let depth = passes
        .iter()
        .map(|(_, pass)| pass.ended.levels.len())
        .max()?;
    let at_level = |pass: &Pass, level: usize| pass.ended.levels.get(level).copied().unwrap_or(0.0);
    let levels: Vec<_> = (0..depth)
        .filter(|&level| passes.iter().any(|(_, pass)| at_level(pass, level) > 0.0))
        .collect();
    let places = ["memtable".into()]
        .into_iter()
        .chain(levels.iter().map(|level| format!("level {level}")));
    let keys = places
        .zip((0..GREY).cycle())
        .chain([("not found".into(), GREY)]);
    let legend = keys
        .map(|(name, colour)| Key::new(name, colour, Mark::Dots))
        .collect();
    let bars = passes.into_iter().filter_map(|(name, pass)| {
        let in_levels = levels.iter().map(|&level| at_level(pass, level));
        let shares = [pass.ended.memtable]
            .into_iter()
            .chain(in_levels)
            .chain([pass.ended.not_found]);
        let parts: Vec<_> = shares
            .map(|share| Interval::of_share(share, pass.ended.lookups.max(1) as f64).times(100.0))
            .collect();
        // Workload E only scans.
        parts
            .iter()
            .any(|part| part.value > 0.0)
            .then_some((name, parts))
    });
    plot::bars(
        "Where lookups ended, by level",
        "A lookup stops at the first place that has its key or its tombstone, from the memtable down. Black bars are 95% intervals.",
        "share of lookups (%)",
        legend,
        &bars.collect::<Vec<_>>(),
    )
}
