//! The charts of an experiment on stores. Those for which it has no figures are left out.

use naydb::FilterKind;

use super::findings::{cold_absent, warm_absent};
use super::names;
use super::plot::{self, Chart, GREY, Key, Mark, Point, Scale, Series};
use super::stores::Stores;
use crate::format;
use crate::results::{Pass, Row, Variant};
use crate::settings::{Allocation, Experiment};

const RATE: &str = "false-positive rate (%, log scale)";

pub(super) fn of(stores: &Stores) -> Vec<Chart> {
    let charts = [
        throughput(stores),
        rate_by_bits(stores),
        wasted_reads_by_memory(stores),
        warm_latency_by_rate(stores),
        cold_latency_by_rate(stores),
        latency_by_miss_ratio(stores),
        percentiles(stores, 0),
        percentiles(stores, 1),
        where_lookups_ended(stores),
    ];
    charts.into_iter().flatten().collect()
}

/// A filter kind and allocation has one colour in every chart.
fn key(variant: Variant, name: String, mark: Mark) -> Key {
    let colour = match (variant.filter, variant.allocation) {
        (FilterKind::None, _) => GREY,
        (FilterKind::Ohbf, Allocation::Uniform) => 0,
        (FilterKind::Ohbf, Allocation::PerLevel) => 5,
        (_, Allocation::Uniform) => 1,
        (_, Allocation::PerLevel) => 3,
    };
    Key { name, colour, mark }
}

fn exact(x: f64, y: f64) -> Point {
    Point { x, y, bar: None }
}

/// A pass's mean, with the quartiles of its rounds.
fn timed(x: f64, pass: &Pass, unit_ns: f64) -> Point {
    let bar = Some([pass.mean_low_ns / unit_ns, pass.mean_high_ns / unit_ns]);
    Point {
        x,
        y: pass.mean_ns / unit_ns,
        bar,
    }
}

/// A row's measured rate and its interval, times `factor`.
fn rate(x: f64, row: &Row, factor: f64) -> Option<Point> {
    let interval = row.rates.rate_low.zip(row.rates.rate_high);
    let bar = interval.map(|(low, high)| [factor * low, factor * high]);
    Some(Point {
        x,
        y: factor * row.rates.measured_rate?,
        bar,
    })
}

/// A series for each filter kind and allocation.
fn families(stores: &Stores, point: impl Fn(&Row) -> Option<Point>) -> Vec<Series> {
    let mut series = Vec::new();
    for &filter in &stores.settings.filters {
        for allocation in [Allocation::Uniform, Allocation::PerLevel] {
            let rows = stores.curve(filter, allocation);
            series.extend(rows.first().map(|first| Series {
                key: key(first.variant, first.variant.family(), Mark::Solid),
                points: rows.iter().filter_map(|row| point(row)).collect(),
            }));
        }
    }
    series
}

fn rate_by_bits(stores: &Stores) -> Option<Chart> {
    let (mut series, mut ideal) = (Vec::new(), Vec::new());
    for filter in [FilterKind::Ohbf, FilterKind::Bloom] {
        let rows = stores.curve(filter, stores.settings.allocations[0]);
        let Some(first) = rows.first() else { continue };
        let computed = |rate: fn(&Row) -> Option<f64>| -> Vec<_> {
            let point = |row: &&Row| Some(exact(row.variant.bits_per_key, 100.0 * rate(row)?));
            rows.iter().filter_map(point).collect()
        };
        let key = |what, mark| {
            key(
                first.variant,
                format!("{} {what}", first.variant.family()),
                mark,
            )
        };
        series.push(Series {
            key: key("predicted", Mark::Dashed),
            points: computed(|row| row.rates.predicted_rate),
        });
        series.push(Series {
            key: key("measured", Mark::Dots),
            points: rows
                .iter()
                .filter_map(|row| rate(row.variant.bits_per_key, row, 100.0))
                .collect(),
        });
        if ideal.is_empty() {
            ideal = computed(|row| row.rates.ideal_rate);
        }
    }
    // One size, predicted and measured, is no curve.
    if ideal.len() < 2 {
        return None;
    }
    let key = Key {
        name: "unblocked ideal".into(),
        colour: GREY,
        mark: Mark::Dashed,
    };
    series.insert(0, Series { key, points: ideal });
    plot::lines(
        "False-positive rate against bits a key",
        "How often a filter let an absent key through. Dashed lines are computed; bars are 95% intervals.",
        Scale::Linear("bits a key"),
        Scale::Log(RATE),
        series,
    )
}

fn wasted_reads_by_memory(stores: &Stores) -> Option<Chart> {
    let series = families(stores, |row| {
        let pass = warm_absent(row).filter(|_| row.variant.filter != FilterKind::None)?;
        let probes_each =
            (pass.filter_negatives + pass.false_positives) as f64 / pass.operations as f64;
        rate(row.filter_bytes as f64 / 1024.0, row, probes_each)
    });
    plot::lines(
        "Wasted reads against filter memory",
        "The false positives of one absent lookup, each of which reads a block for nothing. Bars are 95% intervals; a filter with no false positive has no point.",
        Scale::Linear("filter memory (KiB)"),
        Scale::Log("wasted reads (log scale)"),
        series,
    )
}

fn warm_latency_by_rate(stores: &Stores) -> Option<Chart> {
    let first = stores.results.first()?;
    let (state, label) = match first.warm.absent {
        Some(_) => ("Warm read".into(), "absent lookup (mean ns, log scale)"),
        None => (
            format!("Workload {}:", names::mix(first)),
            "operation (mean ns, log scale)",
        ),
    };
    latency_by_rate(stores, &state, label, 1.0, |row| {
        warm_absent(row).or(row.warm.mixed.as_ref())
    })
}

fn cold_latency_by_rate(stores: &Stores) -> Option<Chart> {
    let label = "absent lookup (mean µs, log scale)";
    latency_by_rate(stores, "Cold read", label, 1e3, cold_absent)
}

fn latency_by_rate(
    stores: &Stores,
    state: &str,
    label: &str,
    unit_ns: f64,
    pass: fn(&Row) -> Option<&Pass>,
) -> Option<Chart> {
    let series = families(stores, |row| {
        Some(timed(100.0 * row.rates.measured_rate?, pass(row)?, unit_ns))
    });
    plot::lines(
        &format!("{state} latency against false-positive rate"),
        "Each point is one size of filter, larger to the left. Bars span the middle half of the rounds.",
        Scale::Log(RATE),
        Scale::Log(label),
        series,
    )
}

fn latency_by_miss_ratio(stores: &Stores) -> Option<Chart> {
    let mut series = Vec::new();
    for first in stores
        .headline()
        .into_iter()
        .filter(|row| row.workload.is_none())
    {
        let mut passes = vec![(0.0, &first.warm.present), (1.0, &first.warm.absent)];
        for row in &stores.results {
            let is_between = 0.0 < row.miss_ratio && row.miss_ratio < 1.0;
            if is_between && (row.variant, row.threads) == (first.variant, first.threads) {
                passes.push((row.miss_ratio, &row.warm.mixed));
            }
        }
        let point =
            |(ratio, pass): (f64, &Option<Pass>)| Some(timed(100.0 * ratio, pass.as_ref()?, 1.0));
        series.push(Series {
            key: key(first.variant, first.variant.to_string(), Mark::Solid),
            points: passes.into_iter().filter_map(point).collect(),
        });
    }
    plot::lines(
        "Warm read latency against miss ratio",
        "A filter saves most where most keys are absent. Bars span the middle half of the rounds.",
        Scale::Linear("absent keys (% of lookups)"),
        Scale::Linear("mean lookup (ns)"),
        series,
    )
}

/// Of each store's pass at this `place`: absent keys and then present ones, or the first workload.
fn percentiles(stores: &Stores, place: usize) -> Option<Chart> {
    let (mut series, mut title) = (Vec::new(), String::new());
    for row in stores.headline() {
        let (name, pass) = names::named(row, &row.warm).nth(place)?;
        title = format!("Warm latency percentiles: {name}");
        let ranks = (0..).zip([pass.p50_ns, pass.p99_ns, pass.p999_ns]);
        series.push(Series {
            key: key(row.variant, row.variant.to_string(), Mark::Solid),
            points: ranks
                .filter_map(|(at, ns)| Some(exact(f64::from(at), ns? as f64)))
                .collect(),
        });
    }
    plot::lines(
        &title,
        "Calls timed one by one, with the cost of reading the clock.",
        Scale::Named("percentile", &["p50", "p99", "p99.9"]),
        Scale::Log("latency (ns, log scale)"),
        series,
    )
}

fn where_lookups_ended(stores: &Stores) -> Option<Chart> {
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
    let keys = places.zip(0..).chain([("not found".into(), GREY)]);
    let legend = keys
        .map(|(name, colour)| Key {
            name,
            colour,
            mark: Mark::Dots,
        })
        .collect();
    let bars = passes.into_iter().filter_map(|(name, pass)| {
        let in_levels = levels.iter().map(|&level| at_level(pass, level));
        let shares = [pass.ended.memtable]
            .into_iter()
            .chain(in_levels)
            .chain([pass.ended.not_found]);
        let parts: Vec<_> = shares.map(|share| 100.0 * share).collect();
        // Workload E only scans.
        parts
            .iter()
            .any(|&part| part > 0.0)
            .then_some((name, parts))
    });
    plot::bars(
        "Where lookups ended, by level",
        "A lookup stops at the first place that has its key, from the memtable down.",
        "share of lookups (%)",
        legend,
        &bars.collect::<Vec<_>>(),
    )
}

fn throughput(stores: &Stores) -> Option<Chart> {
    if stores.settings.experiment != Experiment::Ycsb {
        return None;
    }
    let (headline, threads) = (stores.headline(), stores.settings.threads[0]);
    let shown = stores.results.iter().filter(|row| row.threads == threads);
    let bars = shown.filter_map(|row| {
        let place = headline
            .iter()
            .position(|first| first.variant == row.variant)?;
        let per_second = row.warm.mixed.as_ref()?.per_second;
        let mut parts = vec![0.0; headline.len()];
        parts[place] = per_second / 1e6;
        let (load, filter) = (names::mix(row), row.variant.family());
        Some((
            format!("{load}, {filter}: {}", format::whole(per_second)),
            parts,
        ))
    });
    let bars: Vec<_> = bars.collect();
    let legend = headline
        .iter()
        .map(|row| key(row.variant, row.variant.to_string(), Mark::Dots));
    let title = format!(
        "Throughput by workload, on {}",
        format::counted(threads as u64, "thread")
    );
    plot::bars(
        &title,
        "Over all rounds. The findings say whether the differences are measurable.",
        "operations a second (millions)",
        legend.collect(),
        &bars,
    )
}
