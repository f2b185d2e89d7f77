//! Decides whether a table's first row is a header, and which columns hold keys and values.

use anyhow::{Result, bail, ensure};
use clap::Args;
use naydb_bench::text::excerpt;

use super::dialect::commonest;
use super::rows::Row;

const MAX_TITLE_ROWS: usize = 10;

#[derive(Args)]
pub struct Choice {
    /// The keys' column, by name or number from 1, or their JSON field [default: 1, or key]
    #[arg(long, value_name = "COLUMN")]
    pub key_column: Option<String>,
    /// The values' column or JSON field [default: 2, or value]
    #[arg(long, value_name = "COLUMN")]
    pub value_column: Option<String>,
    /// The first row names the columns [default, unless it looks like the rows below it]
    #[arg(long)]
    header: bool,
    /// The first row is a record like the others
    #[arg(long, conflicts_with = "header")]
    no_header: bool,
}

impl Choice {
    pub fn has_header(&self) -> Option<bool> {
        (self.header || self.no_header).then_some(self.header)
    }

    fn names(&self) -> impl Iterator<Item = &String> {
        let chosen = self.key_column.iter().chain(&self.value_column);
        chosen.filter(|column| column.parse::<usize>().is_err())
    }
}

pub struct Columns {
    pub key: usize,
    pub value: usize,
    pub has_header: bool,
    pub header_was_guessed: bool,
}

impl Columns {
    /// An error is about the `first` row.
    pub fn choose(first: &Row, below: &[Row], choice: &Choice) -> Result<Self> {
        if choice.has_header().is_none()
            && let Some(header) = find_header_below_title(first, below, choice)
        {
            bail!(
                "{} looks like a title, with the table starting on line {}; if so pass \
                 --skip-lines {}, or else --header or --no-header",
                excerpt(&first.cells[0]),
                header.line,
                header.line - 1,
            );
        }
        let find = |column: &Option<String>| {
            column
                .as_ref()
                .map(|column| position(first, column))
                .transpose()
        };
        let (key, value) = match (find(&choice.key_column)?, find(&choice.value_column)?) {
            (Some(key), Some(value)) => (key, value),
            (Some(key), None) => (key, usize::from(key == 0)),
            (None, Some(value)) => (usize::from(value == 0), value),
            (None, None)
                if !choice.no_header
                    && matches!(&first.cells[..], [a, b, ..] if is_named(a, "value") && is_named(b, "key")) =>
            {
                (1, 0)
            }
            (None, None) => (0, 1),
        };
        ensure!(
            key.max(value) < first.cells.len(),
            "{} is a single column, and a key and a value need two; name the character between \
             them with --delimiter, or pass --format keys for a list of keys",
            excerpt(&first.cells[0]),
        );
        let by_name = choice.names().next().is_some();
        ensure!(
            !(by_name && choice.no_header),
            "with --no-header, columns are chosen by number"
        );
        let names_itself =
            is_named(&first.cells[key], "key") && is_named(&first.cells[value], "value");
        let known = choice
            .has_header()
            .or((by_name || names_itself).then_some(true));
        Ok(Self {
            key,
            value,
            has_header: known.unwrap_or_else(|| !looks_like_data(first, below, [key, value])),
            header_was_guessed: known.is_none(),
        })
    }
}

fn is_named(cell: &str, name: &str) -> bool {
    cell.trim().to_lowercase() == name.trim().to_lowercase()
}

fn position(header: &Row, column: &str) -> Result<usize> {
    let cells = &header.cells;
    if let Ok(number) = column.parse::<usize>()
        && (1..=cells.len()).contains(&number)
    {
        return Ok(number - 1);
    }
    let matching = |test: fn(&str, &str) -> bool| {
        (0..cells.len())
            .filter(|&at| test(&cells[at], column))
            .collect::<Vec<_>>()
    };
    match (&matching(str::eq)[..], &matching(is_named)[..]) {
        (&[only], _) | (_, &[only]) => Ok(only),
        (_, []) => {
            let listed = cells
                .iter()
                .take(20)
                .enumerate()
                .map(|(at, cell)| format!("{} {}", at + 1, excerpt(cell)));
            bail!(
                "there is no column {}; the columns are {}",
                excerpt(column),
                listed.collect::<Vec<_>>().join(", ")
            )
        }
        _ => bail!(
            "several columns are named {}; choose one by number",
            excerpt(column)
        ),
    }
}

fn has_digit(text: &str) -> bool {
    text.contains(|c: char| c.is_ascii_digit())
}

/// Whether any cell of the `first` row is unlike a column's name.
fn looks_like_data(first: &Row, below: &[Row], chosen: [usize; 2]) -> bool {
    // Joined files repeat their header.
    let records = below.iter().filter(|row| row.cells != first.cells);
    first.cells.iter().enumerate().any(|(column, cell)| {
        let cell = cell.trim();
        let cells_below: Vec<_> = records
            .clone()
            .filter_map(|row| Some(row.cells.get(column)?.trim()))
            .collect();
        // Wide tables have a column for each year.
        let names_a_year = !chosen.contains(&column) && matches!(cell.parse(), Ok(1000..3000));
        !cell.is_empty() && !names_a_year && (is_no_name(cell) || belongs_with(cell, &cells_below))
    })
}

/// A number, JSON, a URL or an e-mail address.
fn is_no_name(cell: &str) -> bool {
    (has_digit(cell) && cell.parse::<f64>().is_ok())
        || cell.starts_with('{')
        || cell.contains("://")
        || (cell.contains('@') && cell.contains('.'))
}

/// Whether `cell` recurs `below`, differs from the next only in digits (`user:1`, `user:2`), or
/// opens a sorted list of codes (`AD`, `AE`, ...).
fn belongs_with(cell: &str, below: &[&str]) -> bool {
    const MIN_CODES: usize = 20;
    let Some(&next) = below.first() else {
        return false;
    };
    let letters = |text: &str| text.replace(|c: char| c.is_ascii_digit(), "");
    let shape = |text: &str| {
        (
            text.len(),
            has_digit(text),
            text.contains(char::is_lowercase),
        )
    };
    let opens_codes = below.len() >= MIN_CODES
        && cell < next
        && below.is_sorted()
        && below.iter().all(|code| shape(code) == shape(cell));
    below.contains(&cell) || (has_digit(cell) && letters(next) == letters(cell)) || opens_codes
}

/// The row at which the table seems to start, if that is not the `first`.
fn find_header_below_title<'a>(first: &Row, below: &'a [Row], choice: &Choice) -> Option<&'a Row> {
    let usual_width = commonest(&below.iter().map(Row::filled).collect::<Vec<_>>())?;
    let has_all_names = |row: &Row| {
        choice
            .names()
            .all(|name| row.cells.iter().any(|cell| is_named(cell, name)))
    };
    let is_key_and_value = |row: &Row| matches!(&row.cells[..], [a, b, ..] if is_named(a, "key") && is_named(b, "value"));
    let mut near = below.iter().take(MAX_TITLE_ROWS);
    if choice.names().next().is_some() {
        return near.find(|row| !has_all_names(first) && has_all_names(row));
    }
    if is_key_and_value(first) {
        return None;
    }
    // Only the first column may go unnamed, as data frames save their index.
    let is_full = |row: &Row| {
        row.filled() >= usual_width
            && !row
                .cells
                .iter()
                .take(usual_width)
                .skip(1)
                .any(|cell| cell.trim().is_empty())
    };
    let is_wordy = |row: &Row| !row.cells.iter().any(|cell| has_digit(cell));
    let starts_table = |&(at, row): &(usize, &Row)| {
        let data = &below[at + 1..];
        let names_the_data = is_wordy(row) && !data.is_empty() && !data.iter().any(is_wordy);
        is_key_and_value(row) || (row.after_gap && names_the_data)
    };
    let evident = near
        .clone()
        .enumerate()
        .find(starts_table)
        .map(|(_, row)| row);
    evident.or_else(|| {
        if is_full(first) {
            return None;
        }
        // A header with fewer names than a longer row has cells is that row's fault.
        near.clone()
            .find(|row| row.after_gap && is_full(row))
            .or_else(|| {
                near.find(|row| {
                    is_full(row)
                        && (first.filled() == 1
                            || is_wordy(row) && first.cells.len() == row.cells.len())
                })
            })
    })
}
