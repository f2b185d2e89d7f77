//! Numbers, counts and sizes.

use indicatif::{HumanBytes, HumanCount};

/// Three significant digits, or every digit before the point.
pub fn number(value: f64) -> String {
    if value == 0.0 || !value.is_finite() {
        return value.to_string();
    }
    if value >= 99.95 {
        return count(value.round() as u64);
    }
    if value.abs() < 1e-10 {
        return format!("{value:.2e}");
    }
    let decimals = (2.0 - value.abs().log10().floor()).max(0.0) as usize;
    format!("{value:.decimals$}")
}

/// Every digit, with commas between thousands.
pub fn count(count: u64) -> String {
    HumanCount(count).to_string()
}

/// A count with its noun, in the singular or the plural.
pub fn counted(how_many: u64, noun: &str) -> String {
    match (how_many, noun.strip_suffix("ry")) {
        (1, _) => format!("1 {noun}"),
        (_, Some(stem)) => format!("{} {stem}ries", count(how_many)),
        (_, None) => format!("{} {noun}s", count(how_many)),
    }
}

/// Bytes in the largest binary unit that fits, as in `1.50 MiB`.
pub fn size(bytes: u64) -> String {
    HumanBytes(bytes).to_string()
}

/// A share of 1 as a percentage, with the digits of [`number`].
pub fn percent(share: f64) -> String {
    format!("{}%", number(100.0 * share))
}
