//! Times to live and deadlines, as text.

use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, anyhow, ensure};
use chrono::{DateTime, FixedOffset};
use naydb_text::excerpt;

/// The JSON field or the column that holds a record's deadline. `import` heeds it unasked, so it
/// is a name that nobody's own data has: a column of due dates must not make records vanish.
pub const DEADLINE_FIELD: &str = "naydb_deadline";

/// Whether a column's heading is [`DEADLINE_FIELD`], however its words are joined or capitalised.
pub fn is_deadline_heading(heading: &str) -> bool {
    let [heading, field] = [heading, DEADLINE_FIELD].map(|text| {
        let letters = text.bytes().filter(|byte| !b" _-".contains(byte));
        letters.map(|letter| letter.to_ascii_lowercase())
    });
    heading.eq(field)
}

pub fn parse_ttl(text: &str) -> Result<Duration> {
    let ttl = humantime::parse_duration(text)
        .map_err(|cause| anyhow!("{cause}; expected a time such as 90s, 15min, 2h30m or 7days"))?;
    // To some stores, 0 means "for ever".
    ensure!(
        ttl.as_millis() > 0,
        "the value would expire at once; without --ttl it never does"
    );
    Ok(ttl)
}

/// A blank is no deadline. A time without its zone is refused, since it may be local, and so is a
/// short year: `31-01-30` would be in the first century, and its record would vanish.
pub fn parse_deadline(text: &str) -> Result<Option<SystemTime>> {
    let time = text.trim();
    if time.is_empty() {
        return Ok(None);
    }
    let has_full_year = time.bytes().take_while(u8::is_ascii_digit).count() == 4;
    let deadline = time.parse().ok().filter(|_| has_full_year);
    let deadline: DateTime<FixedOffset> = deadline.with_context(|| {
        format!(
            "{} is not a deadline; expected a date, a time and a zone, as in \
             2030-01-31T12:00:00Z or 2030-01-31 13:00:00+01:00",
            excerpt(text)
        )
    })?;
    Ok(Some(deadline.into()))
}

pub fn show_deadline(deadline: SystemTime) -> String {
    humantime::format_rfc3339_millis(deadline).to_string()
}
