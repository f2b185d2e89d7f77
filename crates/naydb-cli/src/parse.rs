//! The values of flags as people type them: `1M`, `64MiB`, `90%`, `lz4`.

use std::fmt::Display;

use anyhow::{Context, Result, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};

const SUFFIXES: [(&str, u64); 9] = [
    ("kib", 1 << 10),
    ("mib", 1 << 20),
    ("gib", 1 << 30),
    ("kb", 1_000),
    ("mb", 1_000_000),
    ("gb", 1_000_000_000),
    ("k", 1_000),
    ("m", 1_000_000),
    ("g", 1_000_000_000),
];

/// A whole number, such as `5000`, `5_000`, `5k`, `1.5M`, `1e6` or `4KiB`.
pub fn amount<T: TryFrom<u64>>(text: &str) -> Result<T> {
    let text = text.trim().replace('_', "").to_lowercase();
    let amount = match text.parse::<u64>() {
        Ok(exact) => exact,
        Err(_) => scaled(&text)?,
    };
    T::try_from(amount).ok().context("the number is too large")
}

fn scaled(text: &str) -> Result<u64> {
    let suffixed = SUFFIXES
        .iter()
        .find_map(|&(suffix, unit)| Some((text.strip_suffix(suffix)?, unit)));
    let (digits, unit) = suffixed.unwrap_or((text, 1));
    // Much of the world writes a thousand as 1.000.
    ensure!(unit > 1 || digits.contains('e'), "{EXPECTED}");
    let amount = digits.trim().parse::<f64>().ok().context(EXPECTED)? * unit as f64;
    let is_whole = (amount - amount.round()).abs() < 1e-3;
    ensure!(
        is_whole && (0.0..u64::MAX as f64).contains(&amount),
        "{EXPECTED}"
    );
    Ok(amount.round() as u64)
}

const EXPECTED: &str = "expected a whole number, such as 5000, 5k, 1.5M or 4KiB";

/// A share of 1, such as `0.9` or `90%`.
pub fn share(text: &str) -> Result<f64> {
    // Dividing by 100 would round twice, and 0.7% would not equal 0.007.
    let text = match text.trim().strip_suffix('%') {
        Some(percent) => format!("{}e-2", percent.trim()),
        None => text.trim().to_owned(),
    };
    text.parse()
        .ok()
        .context("expected a share, such as 0.9 or 90%")
}

/// Parses the name of one of `values`, which clap then lists in help, errors and completions.
pub fn one_of<T>(values: &'static [T]) -> impl TypedValueParser<Value = T>
where
    T: Copy + Display + Send + Sync,
{
    PossibleValuesParser::new(values.iter().map(T::to_string)).try_map(|name| {
        let named = values
            .iter()
            .find(|value| value.to_string().eq_ignore_ascii_case(&name));
        named.copied().ok_or("unknown value")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn suffixes_scale_and_doubtful_numbers_are_refused() {
        for (text, expected) in [
            ("1M", 1_000_000),
            ("4.1m", 4_100_000),
            ("2_500", 2_500),
            ("1e6", 1_000_000),
            ("64 MiB", 64 << 20),
            ("5kB", 5_000),
        ] {
            assert_eq!(amount::<u64>(text).unwrap(), expected, "{text}");
        }
        for text in [
            "", "M", "1.000", "1,000", "-1k", "0.0005k", "nank", "1e30", "5x",
        ] {
            assert!(amount::<u64>(text).is_err(), "{text}");
        }
        assert!(amount::<u8>("1k").is_err());
        assert_eq!(
            ["90%", "0.9", "0.7%"].map(|text| share(text).unwrap()),
            [0.9, 0.9, 0.007]
        );
    }
}
