//! The charts of an experiment on stores. Those for which it has no figures are left out.

use naydb::FilterKind;

use super::findings::{cold_absent, warm_absent};
use super::names;
use super::plot::{self, Chart, GREY, Key, Mark, Scale, Series};
use super::stores::Stores;
use crate::format;
use crate::results::{Pass, Row, Variant};
use crate::settings::{Allocation, Experiment};

const RATE: &str = "false-positive rate (%, log scale)";

pub(super) fn of(stores: &Stores) -> Vec<Chart> {
    let charts = [
        throughput(stores),
        rate_by_bits(stores),
        skipped_by_memory(stores),
        warm_latency_by_rate(stores),
        cold_latency_by_rate(stores),
        latency_by_miss_ratio(stores),
        percentiles(stores),
        where_lookups_ended(stores),
    ];
    charts.into_iter().flatten().collect()
}

/// A filter kind has one colour in every chart.
fn key(variant: Variant, name: String, mark: Mark) -> Key {
    let colour = match variant.filter {
        FilterKind::Ohbf => 0,
        FilterKind::None => GREY,
        _ => 1,
    };
    Key { name, colour, mark }
}

/// A series for each filter kind and allocation.
fn families(stores: &Stores, point: impl Fn(&Row) -> Option<(f64, f64)>) -> Vec<Series> {
    let mut series = Vec::new();
    for &filter in &stores.settings.filters {
        for (allocation, mark) in [
            (Allocation::Uniform, Mark::Solid),
            (Allocation::PerLevel, Mark::Dashed),
        ] {
            let rows = stores.curve(filter, allocation);
            series.extend(rows.first().map(|first| Series {
                key: key(first.variant, first.variant.family(), mark),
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
        let points = |rate: fn(&Row) -> Option<f64>| -> Vec<_> {
            rows.iter()
                .filter_map(|row| Some((row.variant.bits_per_key, 100.0 * rate(row)?)))
                .collect()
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
            points: points(|row| row.rates.predicted_rate),
        });
        series.push(Series {
            key: key("measured", Mark::Dots),
            points: points(|row| row.rates.measured_rate),
        });
        if ideal.is_empty() {
            ideal = points(|row| row.rates.ideal_rate);
        }
    }
    let key = Key {
        name: "unblocked ideal".into(),
        colour: GREY,
        mark: Mark::Dashed,
    };
    series.insert(0, Series { key, points: ideal });
    plot::lines(
        "False-positive rate against bits a key",
        Scale::Linear("bits a key"),
        Scale::Log(RATE),
        series,
    )
}

fn skipped_by_memory(stores: &Stores) -> Option<Chart> {
    let series = families(stores, |row| {
        let point = (
            row.filter_bytes as f64 / 1024.0,
            100.0 * row.rates.skipped_share?,
        );
        (row.variant.filter != FilterKind::None).then_some(point)
    });
    let (x, y) = (
        Scale::Linear("filter memory (KiB)"),
        Scale::Linear("futile block reads skipped (%)"),
    );
    plot::lines("Skipped I/O against filter memory", x, y, series)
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
    latency_by_rate(stores, &state, label, |row| {
        Some(warm_absent(row).or(row.warm.mixed.as_ref())?.mean_ns)
    })
}

fn cold_latency_by_rate(stores: &Stores) -> Option<Chart> {
    latency_by_rate(
        stores,
        "Cold read",
        "absent lookup (mean µs, log scale)",
        |row| Some(cold_absent(row)?.mean_ns / 1e3),
    )
}

fn latency_by_rate(
    stores: &Stores,
    state: &str,
    label: &str,
    latency: fn(&Row) -> Option<f64>,
) -> Option<Chart> {
    let series = families(stores, |row| {
        Some((100.0 * row.rates.measured_rate?, latency(row)?))
    });
    let title = format!("{state} latency against false-positive rate");
    plot::lines(&title, Scale::Log(RATE), Scale::Log(label), series)
}

fn latency_by_miss_ratio(stores: &Stores) -> Option<Chart> {
    let series = stores
        .headline()
        .into_iter()
        .filter(|row| row.workload.is_none())
        .map(|first| {
            let rows = stores
                .results
                .iter()
                .filter(|row| (row.variant, row.threads) == (first.variant, first.threads));
            let mixed = rows.map(|row| (row.miss_ratio, &row.warm.mixed));
            let passes = mixed.chain([(0.0, &first.warm.present), (1.0, &first.warm.absent)]);
            Series {
                key: key(first.variant, first.variant.to_string(), Mark::Solid),
                points: passes
                    .filter_map(|(ratio, pass)| Some((100.0 * ratio, pass.as_ref()?.mean_ns)))
                    .collect(),
            }
        });
    let (x, y) = (
        Scale::Linear("absent keys (% of lookups)"),
        Scale::Linear("mean lookup (ns)"),
    );
    plot::lines(
        "Warm read latency against miss ratio",
        x,
        y,
        series.collect(),
    )
}

fn percentiles(stores: &Stores) -> Option<Chart> {
    let mut series = Vec::new();
    for row in stores.headline() {
        for ((name, pass), mark) in names::named(row, &row.warm).zip([Mark::Solid, Mark::Dashed]) {
            let name = if row.warm.absent.is_some() {
                name
            } else {
                format!("workload {name}")
            };
            let ranks = (0..)
                .map(f64::from)
                .zip([pass.p50_ns, pass.p99_ns, pass.p999_ns]);
            series.push(Series {
                key: key(row.variant, format!("{}: {name}", row.variant), mark),
                points: ranks
                    .filter_map(|(at, ns)| Some((at, ns? as f64)))
                    .collect(),
            });
        }
    }
    let x = Scale::Named("percentile", &["p50", "p99", "p99.9"]);
    plot::lines(
        "Warm latency percentiles",
        x,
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
        "operations a second (millions)",
        legend.collect(),
        &bars,
    )
}
