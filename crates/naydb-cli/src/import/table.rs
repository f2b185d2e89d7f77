//! Records from CSV or TSV.

use std::mem;

use anyhow::{Result, bail};
use naydb_bench::text::excerpt;

use super::columns::{Choice, Columns};
use super::dialect::{self, name_of};
use super::layout::Layout;
use super::rows::{Dialect, Fault, Row, Rows};
use super::slips::Slips;
use super::source::{Record, Source};
use crate::input::Lines;
use crate::output::counted;
use crate::spelling::Spelling;

pub struct Table {
    rows: Rows<Lines>,
    dialect: Dialect,
    columns: Columns,
    /// The header or the first record; every row must be as wide.
    first: Row,
    first_is_unread: bool,
    spelling: Spelling,
    slips: Slips,
}

impl Table {
    pub fn new(
        mut lines: Lines,
        layout: Layout,
        likely: Option<u8>,
        choice: &Choice,
        spelling: Spelling,
    ) -> Result<Self> {
        let (dialect, sample) = dialect::detect(&mut lines, layout, likely)?;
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
            spelling,
            slips: Slips::default(),
        })
    }

    /// A row of the wrong width has usually lost or gained a delimiter, which shifts its columns.
    fn check_width(&self, row: &Row) -> Result<()> {
        let width = self.first.cells.len();
        let remedy = if row.cells.len() <= self.columns.key.max(self.columns.value) {
            String::new()
        } else if self.dialect.layout.ragged {
            return Ok(());
        } else if row.filled() > width {
            format!(
                "; put text that contains {} in double quotes",
                name_of(self.dialect.delimiter)
            )
        } else if row.cells.len() < self.first.filled() {
            "; --ragged allows that".to_owned()
        } else {
            return Ok(());
        };
        bail!(
            "the row starting {} has {}, but line {} has {width}{remedy}",
            excerpt(&row.cells[0]),
            counted(row.cells.len() as u64, "column"),
            self.first.line,
        )
    }

    fn parse(&mut self, row: &Row) -> Result<Record> {
        self.check_width(row)?;
        let [key, value] = [self.columns.key, self.columns.value].map(|column| {
            let cell = &row.cells[column];
            if self.dialect.layout.trim {
                cell.trim()
            } else {
                cell
            }
        });
        let equals_header = self.columns.has_header && row.cells == self.first.cells;
        self.slips.watch(row.line, key, value, equals_header);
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
        let padding = "the delimiters have spaces after them, so those spaces were dropped";
        let notes = [
            self.columns.header_was_guessed.then(|| self.header_note()),
            (self.dialect.padded && !self.dialect.layout.trim).then(|| padding.to_owned()),
        ];
        notes.into_iter().flatten().collect()
    }

    fn warnings(&self) -> Vec<String> {
        self.slips.warnings()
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
