//! Rows of CSV or TSV, as RFC 4180 defines them.
//!
//! The `csv` crate takes any quoting as valid and a cell of any length. With it, a stray quote
//! would silently swallow the rows below it, and an open one would use up the memory.

use std::iter;

use anyhow::{Result, bail};
use naydb_text::excerpt;
use naydb_text::size;

use super::layout::Layout;
use super::text::{MAX_RECORD_BYTES, Text};

/// Far more than a spreadsheet has. It bounds the memory of a row of empty cells.
const MAX_COLUMNS: usize = 1 << 20;
const SAMPLED_ROWS: usize = 100;

const MISQUOTED: &str = "a column opens with a double quote but does not close with one; write a \
    quote inside quotes as \"\", or pass --no-quotes if the file does not quote its columns";

#[derive(Clone)]
pub struct Row {
    /// The line on which the row starts.
    pub line: u64,
    pub cells: Vec<String>,
}

impl Row {
    /// The number of cells, less the blank ones at the end.
    pub fn filled(&self) -> usize {
        let last = self.cells.iter().rposition(|cell| !cell.trim().is_empty());
        last.map_or(0, |last| last + 1)
    }

    /// What the row would be as a header, whatever the order, letter case and spacing of its cells.
    pub fn names(&self) -> Vec<String> {
        let cells = self.cells.iter().map(|cell| cell.trim().to_lowercase());
        let mut names = Vec::from_iter(cells.filter(|name| !name.is_empty()));
        names.sort();
        names
    }

    /// Whether it is the line of dashes that `sqlcmd` and Markdown put under a header.
    pub fn is_rule(&self) -> bool {
        let is_drawn = |cell: &String| cell.chars().all(|c| "-:+ ".contains(c));
        self.cells.iter().all(is_drawn) && self.cells.iter().any(|cell| cell.contains("--"))
    }
}

pub struct Rows {
    pub text: Text,
    pub layout: Layout,
    pub delimiter: u8,
}

impl Rows {
    /// The next row that is not empty.
    pub fn next_row(&mut self) -> Result<Option<Row>> {
        while self.layout.find_record(&mut self.text)? {
            let row = self.read_row()?;
            if row.cells.iter().any(|cell| !cell.is_empty()) {
                return Ok(Some(row));
            }
        }
        Ok(None)
    }

    /// The next few rows, without consuming them, and whether they are all that is left.
    pub fn sample(&mut self) -> (Vec<Row>, bool) {
        let mut copy = Self {
            text: self.text.sample(),
            ..*self
        };
        let rows = iter::from_fn(|| copy.next_row().transpose()).take(SAMPLED_ROWS);
        let mut sample = Vec::new();
        for row in rows {
            let Ok(row) = row else {
                return (sample, false);
            };
            sample.push(row);
        }
        (sample, copy.text.is_at_end())
    }

    /// The start of `row`, for a message.
    pub fn show(&self, row: &Row) -> String {
        let cells = row.cells.iter();
        let chars = cells.flat_map(|cell| iter::once(self.delimiter.into()).chain(cell.chars()));
        excerpt(&String::from_iter(chars.skip(1).take(100)))
    }

    fn read_row(&mut self) -> Result<Row> {
        let line = self.text.line;
        let (mut cells, mut room) = (Vec::new(), MAX_RECORD_BYTES);
        while cells.len() < MAX_COLUMNS {
            let cell = self.read_cell(line, room)?;
            room -= cell.len();
            cells.push(cell);
            if !self.text.eat(self.delimiter.into()) {
                self.text.eat_line_end();
                return Ok(Row { line, cells });
            }
        }
        let cause = format!("the row has more than {MAX_COLUMNS} columns");
        Err(self.text.error(line, cause))
    }

    /// Reads a cell of at most `room` bytes, of the row that starts on `line`.
    fn read_cell(&mut self, line: u64, room: usize) -> Result<String> {
        let Self { text, layout, .. } = self;
        let mut cell = String::new();
        while layout.trim && text.eat(' ') {}
        let is_quoted = !layout.no_quotes && text.eat('"');
        if is_quoted {
            loop {
                if !text.read_until([b'"'; 3], &mut cell, room)? || !text.eat('"') {
                    bail!(text.error(line, MISQUOTED));
                }
                if !text.eat('"') {
                    break;
                }
                cell.push('"');
            }
            while layout.trim && self.delimiter != b' ' && text.eat(' ') {}
        }
        // Nothing may come between a closing quote and the end of its cell.
        let limit = if is_quoted { cell.len() } else { room };
        if !text.read_until([self.delimiter, b'\r', b'\n'], &mut cell, limit)? {
            let too_long = format!("the row is longer than {}", size(MAX_RECORD_BYTES as u64));
            bail!(text.error(line, if is_quoted { MISQUOTED } else { &too_long }));
        }
        if layout.trim {
            cell.truncate(cell.trim_end().len());
            cell.drain(..cell.len() - cell.trim_start().len());
        }
        Ok(cell)
    }
}
