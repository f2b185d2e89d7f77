//! How figures are written for people.

use std::fmt::Display;

use indicatif::HumanCount;

use crate::results::{Pass, Passes, Row};

/// Three significant digits, or every digit before the point.
pub(super) fn number(value: f64) -> String {
    if value == 0.0 || !value.is_finite() {
        return value.to_string();
    }
    if value >= 99.95 {
        return whole(value);
    }
    let decimals = (2.0 - value.abs().log10().floor()).clamp(0.0, 12.0) as usize;
    format!("{value:.decimals$}")
}

pub(super) fn whole(value: f64) -> String {
    HumanCount(value.round() as u64).to_string()
}

/// As [`number`], without trailing zeros.
pub(super) fn short(value: f64) -> String {
    let text = number(value);
    text.parse::<f64>().map_or(text, |value| value.to_string())
}

pub(super) fn percent(share: f64) -> String {
    format!("{}%", number(100.0 * share))
}

/// For shares near 100%, where the last digits are the interesting ones.
pub(super) fn high_percent(share: f64) -> String {
    format!("{:.3}%", 100.0 * share)
}

pub(super) fn duration(ns: f64) -> String {
    if ns < 1e3 {
        format!("{ns:.0} ns")
    } else {
        format!("{} µs", number(ns / 1e3))
    }
}

pub(super) fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub(super) fn list<T: Display>(items: &[T]) -> String {
    items
        .iter()
        .map(T::to_string)
        .collect::<Vec<_>>()
        .join(", ")
}

/// What the keys of a row's mixed pass were.
pub(super) fn mix(row: &Row) -> String {
    let absent = format!("{}% absent", short(100.0 * row.miss_ratio));
    match row.workload.as_deref() {
        None => absent,
        // A trace brings its own misses, and workload E only scans.
        Some(workload @ ("trace" | "E")) => workload.into(),
        Some(workload) if row.miss_ratio == 0.0 => workload.into(),
        Some(workload) => format!("{workload}, {absent}"),
    }
}

/// The passes that a row has, each with its name.
pub(super) fn named<'a>(
    row: &Row,
    passes: &'a Passes,
) -> impl Iterator<Item = (String, &'a Pass)> + use<'a> {
    let repeats = row.workload.is_none() && (row.miss_ratio == 0.0 || row.miss_ratio == 1.0);
    [
        ("absent".into(), passes.absent.as_ref()),
        ("present".into(), passes.present.as_ref()),
        (mix(row), passes.mixed.as_ref().filter(|_| !repeats)),
    ]
    .into_iter()
    .filter_map(|(name, pass)| Some((name, pass?)))
}
