//! One filter's rows across its sizes, and what lies between the sizes.

use indexmap::IndexMap;

use crate::results::Row;

/// The rows of each filter kind and allocation, smallest first.
pub(super) fn families<'a>(rows: &[&'a Row]) -> Vec<Vec<&'a Row>> {
    let mut families: IndexMap<String, Vec<&Row>> = IndexMap::new();
    for row in rows {
        families.entry(row.variant.family()).or_default().push(row);
    }
    for family in families.values_mut() {
        family.sort_by(|a, b| a.variant.bits_per_key.total_cmp(&b.variant.bits_per_key));
    }
    families.into_values().collect()
}

/// The value at `x` of the straight line through two points.
pub(super) fn between((x0, y0): (f64, f64), (x1, y1): (f64, f64), x: f64) -> f64 {
    y0 + (y1 - y0) * (x - x0) / (x1 - x0)
}

/// The least that a family's rate could be at `bits` real bits a key. A smaller filter errs at least
/// as often as a measured one, and no filter does better than to halve its rate with each further bit.
pub(super) fn least_rate_at(family: &[&Row], bits: f64) -> Option<f64> {
    let bound = |row: &&Row| {
        let further_bits = (bits - row.actual_bits_per_key).max(0.0);
        Some(row.rates.rate_low? / further_bits.exp2())
    };
    family.iter().filter_map(bound).reduce(f64::max)
}
