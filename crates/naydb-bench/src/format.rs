//! How reports write their figures.

use std::fmt::Display;

pub(crate) use naydb_text::{count, counted, number, percent, size};

pub(crate) fn whole(value: f64) -> String {
    count(value.round() as u64)
}

/// As [`number`], without trailing zeros.
pub(crate) fn short(value: f64) -> String {
    let text = number(value);
    text.parse::<f64>().map_or(text, |value| value.to_string())
}

/// For shares near 100%, where the last digits are the interesting ones.
pub(crate) fn high_percent(share: f64) -> String {
    format!("{:.3}%", 100.0 * share)
}

pub(crate) fn duration(ns: f64) -> String {
    if ns < 10.0 {
        format!("{ns:.1} ns")
    } else if ns < 1e3 {
        format!("{ns:.0} ns")
    } else {
        format!("{} µs", number(ns / 1e3))
    }
}

pub(crate) fn list<T: Display>(items: &[T]) -> String {
    let items: Vec<_> = items.iter().map(T::to_string).collect();
    items.join(", ")
}
