//! Records from CSV or TSV.

use std::mem;

use anyhow::{Result, bail, ensure};
use naydb_bench::text::{Lines, excerpt};

use super::columns::{Choice, Columns};
use super::dialect::{self, Hints, name_of};
use super::rows::{Dialect, Fault, Row, Rows};
use super::source::{Record, Source};
use crate::output::counted;
use crate::store::Spelling;

pub struct Table {
    rows: Rows<Lines>,
    dialect: Dialect,
    columns: Columns,
    /// The header or the first record; every row must be as wide.
    first: Row,
    first_is_unread: bool,
    header_was_guessed: bool,
    trim: bool,
    spelling: Spelling,
    outer_spaces: Oddity,
    empty_keys: Oddity,
    repeated_headers: Oddity,
}

/// Records that are stored as they stand, though they may be slips.
#[derive(Default)]
struct Oddity {
    records: u64,
    first_line: u64,
}

impl Oddity {
    fn count(&mut self, applies: bool, line: u64) {
        if applies && self.records == 0 {
            self.first_line = line;
        }
        self.records += u64::from(applies);
    }

    fn note(&self, what: &str) -> Option<String> {
        let (records, line) = (counted(self.records, "record"), self.first_line);
        (self.records > 0).then(|| format!("stored {records} {what}, first on line {line}"))
    }
}

impl Table {
    pub fn new(
        mut lines: Lines,
        hints: Hints,
        choice: &Choice,
        spelling: Spelling,
    ) -> Result<Self> {
        let (dialect, sample) = dialect::detect(&mut lines, hints)?;
        let mut rows = Rows::new(lines, dialect);
        let Some(first) = next_row(&mut rows)? else {
            bail!(rows.lines().error(None, "every row is empty"));
        };
        let columns = Columns::choose(&first, sample.get(1..).unwrap_or_default(), choice)
            .map_err(|cause| rows.lines().error(first.line, cause))?;
        Ok(Self {
            rows,
            dialect,
            first,
            first_is_unread: !columns.has_header,
            columns,
            header_was_guessed: choice.has_header().is_none(),
            trim: hints.trim,
            spelling,
            outer_spaces: Oddity::default(),
            empty_keys: Oddity::default(),
            repeated_headers: Oddity::default(),
        })
    }

    fn parse(&mut self, row: &Row) -> Result<Record> {
        let width = self.first.cells.len();
        ensure!(
            row.filled() <= width
                && row.cells.len()
                    >= self
                        .first
                        .filled()
                        .max(self.columns.key.max(self.columns.value) + 1),
            "the row starting {} has {}, but line {} has {width}{}",
            excerpt(&row.cells[0]),
            counted(row.cells.len() as u64, "column"),
            self.first.line,
            if row.cells.len() > width {
                format!(
                    "; text that contains {} needs double quotes around it",
                    name_of(self.dialect.delimiter)
                )
            } else {
                String::new()
            },
        );
        let [key, value] = [self.columns.key, self.columns.value].map(|column| {
            let cell = &row.cells[column];
            if self.trim { cell.trim() } else { cell }
        });
        self.outer_spaces
            .count(key.trim() != key || value.trim() != value, row.line);
        self.empty_keys.count(key.is_empty(), row.line);
        self.repeated_headers.count(
            self.columns.has_header && row.cells == self.first.cells,
            row.line,
        );
        Record::new(
            row.line,
            self.spelling.field(key.to_owned())?,
            self.spelling.field(value.to_owned())?,
        )
    }

    fn header_note(&self) -> String {
        let Row { line, cells, .. } = &self.first;
        let [key, value] =
            [self.columns.key, self.columns.value].map(|column| excerpt(cells[column].trim()));
        if self.columns.has_header {
            format!(
                "line {line} is the header: keys from {key}, values from {value} (--no-header stores it)"
            )
        } else {
            format!("line {line} looks like data, so it was stored (--header skips it)")
        }
    }
}

impl Source for Table {
    fn next_record(&mut self) -> Result<Option<Record>> {
        let row = if mem::take(&mut self.first_is_unread) {
            Some(self.first.clone())
        } else {
            next_row(&mut self.rows)?
        };
        let Some(row) = row else { return Ok(None) };
        let record = self
            .parse(&row)
            .map_err(|cause| self.rows.lines().error(row.line, cause))?;
        Ok(Some(record))
    }

    fn notes(&self) -> Vec<String> {
        let padding = "every delimiter has a space after it, so those spaces were dropped";
        let notes = [
            self.header_was_guessed.then(|| self.header_note()),
            (self.dialect.padded && !self.trim).then(|| padding.to_owned()),
            self.outer_spaces
                .note("with spaces around the key or value (--trim drops them)"),
            self.empty_keys.note("with an empty key"),
            self.repeated_headers.note("equal to the header"),
        ];
        notes.into_iter().flatten().collect()
    }
}

fn next_row(rows: &mut Rows<Lines>) -> Result<Option<Row>> {
    let misquoted = "a column opens with a double quote but does not close with one; write a quote \
                     inside quotes as \"\", or pass --no-quotes if the file does not quote its columns";
    match rows.next().transpose() {
        Ok(row) => Ok(row),
        Err(Fault::Text(error)) => bail!(error),
        Err(Fault::Quoting { line }) => bail!(rows.lines().error(line, misquoted)),
    }
}
