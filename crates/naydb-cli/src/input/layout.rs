//! The flags that say how a file is laid out.

use std::path::Path;

use anyhow::{Result, bail};
use clap::Args;

use super::text::{Line, MAX_RECORD_BYTES, Text};

const TABLES: &str = "Options for CSV and TSV";

#[derive(Args, Clone, Copy, Default, PartialEq)]
pub struct Layout {
    /// Ignore this many lines at the top, such as a title
    #[arg(long, value_name = "COUNT", default_value_t = 0)]
    skip_lines: u64,
    /// The first row names the columns, so skip it
    #[arg(long)]
    header: bool,
    /// The first row is data, like the others
    #[arg(long, conflicts_with = "header")]
    no_header: bool,
    /// Ignore the lines that start with this character
    #[arg(long, value_name = "CHAR")]
    comment: Option<char>,
    /// The character between columns, or `tab` [default: detected among , ; | and tab]
    #[arg(short, long, value_name = "CHAR", value_parser = delimiter, help_heading = TABLES)]
    pub delimiter: Option<u8>,
    /// Take double quotes as ordinary text, as most Unix tools write TSV
    #[arg(long, help_heading = TABLES)]
    pub no_quotes: bool,
    /// Allow rows with fewer or more columns than the first
    #[arg(long, help_heading = TABLES)]
    pub ragged: bool,
    /// Drop the spaces around each column's text
    #[arg(long, help_heading = TABLES)]
    pub trim: bool,
}

impl Layout {
    /// `None` if neither flag was given.
    pub fn has_header(self) -> Option<bool> {
        (self.header || self.no_header).then_some(self.header)
    }

    pub fn has_table_options(self) -> bool {
        self.delimiter.is_some() || self.no_quotes || self.ragged || self.trim
    }

    /// The file's text from its first record on.
    pub fn open(self, path: &Path) -> Result<Text> {
        let mut text = Text::open(path)?;
        while text.line <= self.skip_lines && text.next_line(MAX_RECORD_BYTES)?.is_some() {}
        if self.find_record(&mut text)? && text.ahead().starts_with("```") {
            let cause = "this is a code fence; remove it, and the one below the data";
            bail!(text.error(text.line, cause));
        }
        Ok(text)
    }

    /// Passes comments and blank lines. Returns whether anything follows them.
    pub fn find_record(self, text: &mut Text) -> Result<bool> {
        loop {
            // Files that were joined with `cat` have a byte-order mark each.
            text.eat('\u{feff}');
            let is_comment = self
                .comment
                .is_some_and(|mark| text.ahead().starts_with(mark));
            if text.is_at_end() || !(is_comment || text.is_at_blank_line()) {
                return Ok(!text.is_at_end());
            }
            text.next_line(MAX_RECORD_BYTES)?;
        }
    }

    /// The next line that is neither a comment nor blank. It may have `limit` bytes.
    pub fn next_line(self, text: &mut Text, limit: usize) -> Result<Option<Line>> {
        self.find_record(text)?;
        text.next_line(limit)
    }
}

fn delimiter(argument: &str) -> Result<u8> {
    match argument.as_bytes() {
        b"tab" | br"\t" => Ok(b'\t'),
        &[byte] if !b"\"\r\n".contains(&byte) => Ok(byte),
        _ => bail!("expected `tab` or one ASCII character other than a quote"),
    }
}
