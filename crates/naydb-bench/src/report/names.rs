//! What a report calls the passes of a row.

use crate::results::{Pass, Passes, Row};

/// With all its digits: tables tell passes apart by name, and 99.99% is not 100%.
pub(super) fn absent_share(miss_ratio: f64) -> String {
    format!("{}% absent", (miss_ratio * 1e14).round() / 1e12)
}

/// What the keys of a row's mixed pass were.
pub(super) fn mix(row: &Row) -> String {
    let absent = absent_share(row.miss_ratio);
    match row.workload.as_deref() {
        None => absent,
        // The first two bring their own misses, and workload E only scans.
        Some(workload @ ("trace" | "repeating" | "E")) => workload.into(),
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
