//! A CSV or TSV file: its columns, its header, and rows of the right width.

use std::fmt::Display;

use anyhow::{Error, Result, bail};
use naydb_text::counted;
use naydb_text::excerpt;

use super::dialect::{self, name_of};
use super::header::{ASK, how_to_keep, how_to_skip, is_named, is_plainly_data, repeats_header};
use super::layout::Layout;
use super::rows::{Row, Rows};
use super::text::Text;

const MAX_TITLE_ROWS: usize = 10;
/// A number from here on that is asked for as a column, such as a year, may be the column's name.
const MIN_NUMERIC_NAME: usize = 1000;

/// A table whose first row has been read, so that columns can be chosen.
pub struct Table {
    rows: Rows,
    pub first: Row,
    /// A few of the rows after the first.
    below: Vec<Row>,
    is_only_row: bool,
    /// What the user has said of the first row, by a flag or by the names of columns.
    pub has_header: Option<bool>,
}

impl Table {
    /// `asked` are the columns that the user gave, by name or number. `likely` is the delimiter
    /// that the file's name suggests. Returns `None` if every row is empty.
    pub fn new(
        text: Text,
        layout: Layout,
        likely: Option<u8>,
        asked: &[Option<&str>],
    ) -> Result<Option<Self>> {
        let mut rows = dialect::detect(text, layout, likely)?;
        let Some(first) = rows.next_row()? else {
            return Ok(None);
        };
        let (mut below, is_all) = rows.sample();
        below.truncate(MAX_TITLE_ROWS);
        let mut table = Self {
            rows,
            first,
            is_only_row: is_all && below.is_empty(),
            below,
            has_header: layout.has_header(),
        };
        let mut names = Vec::from_iter(asked.iter().flatten().copied());
        names.retain(|column| table.number(column).is_none());
        if table.has_header == Some(false) {
            if !names.is_empty() {
                let cause = "with --no-header, columns are chosen by number";
                bail!(table.rows.text.error(table.first.line, cause));
            }
            return Ok(Some(table));
        }
        if names.is_empty() {
            names = vec!["key", "value"];
        }
        let has_names = |row: &Row| {
            let has = |name: &&str| row.cells.iter().any(|cell| is_named(cell, name));
            names.iter().all(has)
        };
        if has_names(&table.first) {
            table.has_header = Some(true);
        } else if let Some(header) = table.below.iter().find(|row| has_names(row)) {
            let cause = format!("is above the header on line {}", header.line);
            bail!(table.refuse_above(header.line, cause));
        }
        Ok(Some(table))
    }

    /// The position of a column, given its name or its number from 1.
    pub fn column(&self, column: &str) -> Result<usize> {
        let cells = &self.first.cells;
        let found = match self.number(column) {
            Some(number) => (1..=cells.len()).contains(&number).then(|| number - 1),
            None => self.named(column)?,
        };
        found.ok_or_else(|| {
            self.refuse(format!(
                "has no column {}; {}",
                excerpt(column),
                self.list()
            ))
        })
    }

    /// The position of the column that the header calls `name`, in any letter case.
    pub fn named(&self, name: &str) -> Result<Option<usize>> {
        let cells = &self.first.cells;
        let matching = |test: fn(&str, &str) -> bool| {
            Vec::from_iter((0..cells.len()).filter(|&at| test(&cells[at], name)))
        };
        match (&matching(str::eq)[..], &matching(is_named)[..]) {
            (&[only], _) | (_, &[only]) => Ok(Some(only)),
            (_, []) => Ok(None),
            _ => {
                let name = excerpt(name);
                let cause = format!("several columns are named {name}; choose one by number");
                Err(self.rows.text.error(self.first.line, cause))
            }
        }
    }

    /// The first cells of the first row with their numbers, for a message.
    pub fn list(&self) -> String {
        let numbered = (1..=20).zip(&self.first.cells);
        let listed = Vec::from_iter(numbered.map(|(at, cell)| format!("{at} {}", excerpt(cell))));
        format!("the columns are {}", listed.join(", "))
    }

    /// An error that shows the first row, then `cause`. Since a title causes all such errors, it
    /// also says how to skip to the first of the widest rows.
    pub fn refuse(&self, cause: impl Display) -> Error {
        let widest = self.below.iter().rev().max_by_key(|row| row.filled());
        let start = widest.map_or(self.first.line + 1, |row| row.line);
        self.refuse_above(start, cause)
    }

    fn refuse_above(&self, start: u64, cause: impl Display) -> Error {
        let mut message = format!("{} {cause}", self.rows.show(&self.first));
        if !self.is_only_row {
            message += &format!(". {}", how_to_skip(&self.first.cells[0], start));
        }
        self.rows.text.error(self.first.line, message)
    }

    /// Settles whether the first row is a header, by its cell in the column `key` if the user has
    /// not said. Every row must reach the column `last`.
    pub fn into_records(self, key: usize, last: usize) -> Result<Records> {
        let is_data = |row: &Row| row.cells.get(key).is_some_and(|cell| is_plainly_data(cell));
        // A spreadsheet saves a title as one cell and some empty ones. It may well be a date.
        let is_title = self.first.filled() == 1
            && (self.below.first()).is_some_and(|next| next.filled() > 1 && !is_data(next));
        let is_wider = |row: &Row| row.filled() > self.first.cells.len();
        if !self.rows.layout.ragged && self.below.len() > 1 && self.below.iter().all(is_wider) {
            bail!(self.refuse("has fewer columns than the rows below it"));
        }
        let stored_because = match self.has_header {
            Some(true) if is_title => bail!(self.refuse("names only one column")),
            Some(_) => None,
            None if self.is_only_row => Some("is the only row"),
            None if is_data(&self.first) && !is_title => Some("has a key that is no column's name"),
            None => bail!(self.refuse(ASK)),
        };
        let line = self.first.line;
        if self.has_header == Some(true)
            && let Some(rule) = self.below.first().filter(|row| row.is_rule())
        {
            let cause = format!("the row underlines the header; {}", how_to_keep(line));
            bail!(self.rows.text.error(rule.line, cause));
        }
        Ok(Records {
            note: stored_because
                .map(|why| format!("line {line} {why}, so it was stored (--header skips it)")),
            first_line: line,
            widths: (self.first.filled(), self.first.cells.len()),
            last,
            names: match self.has_header {
                Some(true) => self.first.names(),
                Some(false) => Vec::new(),
                None => vec!["key".into(), "value".into()],
            },
            unread: (self.has_header != Some(true)).then_some(self.first),
            rows: self.rows,
        })
    }

    /// The number from 1 that `column` stands for, unless it is a name.
    fn number(&self, column: &str) -> Option<usize> {
        let is_position = |&it: &usize| it < MIN_NUMERIC_NAME || it <= self.first.cells.len();
        column.parse().ok().filter(is_position)
    }
}

/// The rows of a [`Table`] that hold data.
pub struct Records {
    /// Why the first row counts as data, if the user did not say so.
    pub note: Option<String>,
    rows: Rows,
    first_line: u64,
    /// The first row's cells, without and with the blank ones at its end.
    widths: (usize, usize),
    /// The last column that is read.
    last: usize,
    /// The [`Row::names`] of a header. No row of data may have them.
    names: Vec<String>,
    /// The first row, if it is data and has not been handed out.
    unread: Option<Row>,
}

impl Records {
    pub fn next_row(&mut self) -> Result<Option<Row>> {
        let row = match self.unread.take() {
            None => self.rows.next_row()?,
            first => first,
        };
        if let Some(row) = &row {
            self.check(row)?;
        }
        Ok(row)
    }

    pub fn text(&self) -> &Text {
        &self.rows.text
    }

    /// A row of the wrong width has usually lost or gained a delimiter, which shifts its columns.
    fn check(&self, row: &Row) -> Result<()> {
        let (first_line, (least, most)) = (self.first_line, self.widths);
        let has = |name: &String| row.cells.iter().any(|cell| is_named(cell, name));
        if self.names.first().is_some_and(has) && row.names() == self.names {
            let cause = match self.note {
                None => repeats_header(first_line),
                Some(_) => "the row is a header among the data, as in a file that was sorted; \
                    remove it, or pass --no-header if it is data"
                    .to_owned(),
            };
            bail!(self.text().error(row.line, cause));
        }
        let Layout { ragged, trim, .. } = self.rows.layout;
        let fits = row.cells.len() >= least && row.filled() <= most;
        let mut before = row.cells.iter().take(row.filled().min(self.last + 1));
        if self.rows.delimiter == b' ' && !trim && (ragged || !fits) && before.any(String::is_empty)
        {
            let cause = format!(
                "{} has extra spaces, which would shift its columns; --trim drops them",
                self.rows.show(row)
            );
            bail!(self.text().error(row.line, cause));
        }
        let remedy = if row.cells.len() <= self.last {
            String::new()
        } else if ragged || fits {
            return Ok(());
        } else if row.cells.len() < least {
            "; --ragged allows that".to_owned()
        } else if row.cells.iter().any(|cell| cell.starts_with(" \"")) {
            "; a quote after a space is ordinary text, unless you pass --trim".to_owned()
        } else {
            let delimiter = name_of(self.rows.delimiter);
            format!("; put text that contains {delimiter} in double quotes, or pass --ragged")
        };
        let cause = format!(
            "{} has {}, but line {first_line} has {most}{remedy}",
            self.rows.show(row),
            counted(row.cells.len() as u64, "column"),
        );
        Err(self.text().error(row.line, cause))
    }
}
