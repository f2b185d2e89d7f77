//! Rows of CSV or TSV with their true line numbers, and a strict reading of quotes.
//!
//! The `csv` crate does the parsing. It never fails: an unclosed quote silently swallows the rows
//! below it. So it is fed one line at a time, and each row is checked against the text it came from.

use std::io::{self, Read};

use super::layout::Layout;
use super::source::MAX_RECORD_BYTES;
use crate::input::{Error, Line};

#[derive(Clone, Copy)]
pub struct Dialect {
    pub delimiter: u8,
    pub layout: Layout,
    /// Spaces after a delimiter belong to the delimiter.
    pub padded: bool,
}

#[derive(Clone)]
pub struct Row {
    pub line: u64,
    /// Whether a blank line or an empty row comes just before it.
    pub after_gap: bool,
    pub cells: Vec<String>,
}

impl Row {
    /// The number of cells, less the empty ones at the end.
    pub fn filled(&self) -> usize {
        self.cells
            .iter()
            .rposition(|cell| !cell.trim().is_empty())
            .map_or(0, |last| last + 1)
    }
}

pub enum Fault {
    Text(Error),
    Quoting { line: u64 },
}

/// The rows that are not empty.
pub struct Rows<L> {
    reader: csv::Reader<Feed<L>>,
    record: csv::StringRecord,
}

impl<L: Iterator<Item = Result<Line, Error>>> Rows<L> {
    pub fn new(lines: L, dialect: Dialect) -> Self {
        let feed = Feed {
            lines,
            dialect,
            row: Pending::default(),
            fault: None,
        };
        let reader = csv::ReaderBuilder::new()
            .delimiter(dialect.delimiter)
            .quoting(!dialect.layout.no_quotes)
            .has_headers(false)
            .flexible(true)
            .from_reader(feed);
        Self {
            reader,
            record: csv::StringRecord::new(),
        }
    }

    pub fn lines(&self) -> &L {
        &self.reader.get_ref().lines
    }
}

impl<L: Iterator<Item = Result<Line, Error>>> Iterator for Rows<L> {
    type Item = Result<Row, Fault>;

    fn next(&mut self) -> Option<Self::Item> {
        let mut after_empty_row = false;
        loop {
            let read = self.reader.read_record(&mut self.record);
            let feed = self.reader.get_mut();
            let Pending {
                text,
                line,
                after_gap,
                ..
            } = std::mem::take(&mut feed.row);
            if let Some(fault) = feed.fault.take() {
                return Some(Err(fault));
            }
            match read {
                Ok(false) => return None,
                Ok(true)
                    if feed.dialect.layout.no_quotes || is_well_quoted(&text, &self.record) => {}
                _ => return Some(Err(Fault::Quoting { line })),
            }
            let cells = self.record.iter().map(str::to_owned).collect();
            let row = Row {
                line,
                after_gap: after_gap || after_empty_row,
                cells,
            };
            if row.filled() > 0 {
                return Some(Ok(row));
            }
            after_empty_row = true;
        }
    }
}

/// Whether every cell that opens with a quote in `text` is closed by one, right at its end.
fn is_well_quoted(text: &str, cells: &csv::StringRecord) -> bool {
    let mut rest = Some(text);
    for cell in cells {
        let after_cell = rest.and_then(|rest| match rest.strip_prefix('"') {
            Some(quoted) => quoted
                .strip_prefix(&cell.replace('"', "\"\""))?
                .strip_prefix('"'),
            None => rest.strip_prefix(cell),
        });
        // The delimiter or the line's end.
        rest = after_cell.and_then(|rest| rest.get(1..));
    }
    rest.is_some()
}

/// The text of the row that the parser is in.
#[derive(Default)]
struct Pending {
    text: String,
    handed_over: usize,
    line: u64,
    after_gap: bool,
    in_quotes: bool,
}

/// Hands the parser no more than a line at a time, so that it never reads past a row.
struct Feed<L> {
    lines: L,
    dialect: Dialect,
    row: Pending,
    fault: Option<Fault>,
}

impl<L: Iterator<Item = Result<Line, Error>>> Feed<L> {
    fn fetch_line(&mut self) -> Result<(), Fault> {
        if self.row.text.len() > MAX_RECORD_BYTES {
            return Err(Fault::Quoting {
                line: self.row.line,
            });
        }
        while let Some(line) = self.lines.next().transpose().map_err(Fault::Text)? {
            if self.row.text.is_empty() {
                if line.is_blank() {
                    self.row.after_gap = true;
                    continue;
                }
                if self.dialect.layout.is_comment(&line) {
                    continue;
                }
                self.row.line = line.number;
            }
            self.append(&line.text);
            self.row.text += if line.end.is_empty() { "\n" } else { line.end };
            break;
        }
        Ok(())
    }

    fn append(&mut self, text: &str) {
        let Self { row, dialect, .. } = self;
        if !dialect.padded {
            row.text += text;
            return;
        }
        for c in text.chars() {
            let starts_cell = row
                .text
                .bytes()
                .next_back()
                .is_none_or(|last| last == dialect.delimiter);
            if c == '"'
                && !dialect.layout.no_quotes
                && (starts_cell || row.in_quotes || row.text.ends_with('"'))
            {
                row.in_quotes = !row.in_quotes;
            }
            if c != ' ' || row.in_quotes || !starts_cell {
                row.text.push(c);
            }
        }
    }
}

impl<L: Iterator<Item = Result<Line, Error>>> Read for Feed<L> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.row.handed_over == self.row.text.len() {
            // A fault looks like the end of the file to the parser; `Rows` then reports it.
            self.fault = self.fault.take().or_else(|| self.fetch_line().err());
        }
        let count = (&self.row.text.as_bytes()[self.row.handed_over..]).read(buffer)?;
        self.row.handed_over += count;
        Ok(count)
    }
}
