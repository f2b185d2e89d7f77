//! The flags that say how a table is written.

use anyhow::{Result, bail};
use clap::Args;

use crate::input::Line;

#[derive(Args, Clone, Copy, Default, PartialEq)]
#[command(next_help_heading = "Options for CSV and TSV")]
pub struct Layout {
    /// The character between columns, or `tab` [default: detected among , ; | and tab]
    #[arg(short, long, value_name = "CHAR", value_parser = delimiter)]
    pub delimiter: Option<u8>,
    /// Ignore the lines that start with this character
    #[arg(long, value_name = "CHAR")]
    comment: Option<char>,
    /// Take double quotes as ordinary text, as most Unix tools write TSV
    #[arg(long)]
    pub no_quotes: bool,
    /// Allow rows with fewer or more columns than the first
    #[arg(long)]
    pub ragged: bool,
    /// Drop the spaces around each column's text
    #[arg(long)]
    pub trim: bool,
}

impl Layout {
    pub fn is_comment(self, line: &Line) -> bool {
        self.comment.is_some_and(|mark| line.text.starts_with(mark))
    }
}

fn delimiter(argument: &str) -> Result<u8> {
    match argument.as_bytes() {
        b"tab" | br"\t" => Ok(b'\t'),
        &[byte] if !b"\"\r\n".contains(&byte) => Ok(byte),
        _ => bail!("expected `tab` or one ASCII character other than a quote"),
    }
}
