//! `naydb import`: its options, and the way from a file to the store.
//!
//! [`json`] and [`table`] turn lines into records; [`load`] stores them and keeps count.

mod columns;
mod dialect;
mod json;
mod load;
mod rows;
mod source;
mod table;

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use clap::{Args, ValueEnum};
use naydb_bench::text::{Lines, escape_controls};
use serde_json::json;

use crate::output::{Style, counted};
use crate::store::{Dir, OneKeyspace, Spelling};
use columns::Choice;
use dialect::Hints;
use source::{MAX_RECORD_BYTES, Source};

/// Store the records of a JSON Lines, CSV or TSV file, creating the store if need be
#[derive(Args)]
#[command(
    after_help = "The encoding (UTF-8 or UTF-16), line ends, format and delimiter are detected.
A failed import keeps the records before the fault, and says how many.

Examples:
  naydb import data backup.jsonl
  naydb import data users.csv --key-column email --value-column name
  zcat pairs.tsv.gz | naydb import data - --no-header"
)]
pub struct Import {
    #[command(flatten)]
    dir: Dir,
    /// The file to read; `-` is standard input
    file: PathBuf,
    /// The file's format [default: from its name, else its first line]
    #[arg(long)]
    format: Option<Format>,
    /// Ignore this many lines at the top, such as a title
    #[arg(long, value_name = "COUNT", default_value_t = 0)]
    skip_lines: usize,
    #[command(flatten)]
    choice: Choice,
    /// The character between columns, or `tab` [default: detected among , ; | and tab]
    #[arg(short, long, value_name = "CHAR", value_parser = delimiter)]
    delimiter: Option<u8>,
    /// Take double quotes as ordinary text, as most Unix tools write TSV
    #[arg(long)]
    no_quotes: bool,
    /// Drop the spaces around each column's text
    #[arg(long)]
    trim: bool,
    #[command(flatten)]
    keyspace: OneKeyspace,
    #[command(flatten)]
    spelling: Spelling,
    #[command(flatten)]
    style: Style,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Jsonl,
    Csv,
    Tsv,
}

fn delimiter(argument: &str) -> Result<u8> {
    match argument.as_bytes() {
        b"tab" | br"\t" => Ok(b'\t'),
        &[byte] if !b"\"\r\n".contains(&byte) => Ok(byte),
        _ => bail!("expected `tab` or one ASCII character other than a quote"),
    }
}

impl Import {
    pub fn run(self) -> Result<()> {
        let mut source = match self.open() {
            Ok(source) => source,
            Err(error) => bail!("{error:#}. {}", load::NOTHING_STORED),
        };
        let records = load::load(source.as_mut(), &self.dir, &self.keyspace.name)?;
        let notes = source.notes();
        self.style
            .print(&json!({ "records": records, "notes": notes }), |out| {
                writeln!(out, "imported {}", counted(records, "record"))?;
                notes
                    .iter()
                    .try_for_each(|note| writeln!(out, "note: {}", escape_controls(note)))
            })
    }

    fn open(&self) -> Result<Box<dyn Source>> {
        let mut lines = Lines::open(&self.file, MAX_RECORD_BYTES)?;
        for skipped in lines.by_ref().take(self.skip_lines) {
            skipped?;
        }
        while lines.peek(0).is_some_and(|line| line.is_blank()) {
            lines.next();
        }
        let Some(first) = lines.peek(0).cloned() else {
            lines.next().transpose()?;
            return Ok(Box::new(source::Empty));
        };
        if first.text.starts_with("```") {
            let cause = "this is a code fence; remove it, and the one below the data";
            bail!(lines.error(first.number, cause));
        }
        let format = self.format.or_else(|| format_by_name(&self.file));
        let is_json = match format {
            Some(format) => format == Format::Jsonl,
            None => self.delimiter.is_none() && json::looks_like_json(&first.text),
        };
        if is_json {
            let for_tables = self.delimiter.is_some()
                || self.no_quotes
                || self.trim
                || self.choice.has_header().is_some();
            ensure!(
                !for_tables,
                "--delimiter, --no-quotes, --trim, --header and --no-header do not apply to JSON Lines"
            );
            return Ok(Box::new(json::Json::new(
                lines,
                &self.choice,
                self.spelling,
            )));
        }
        let hints = Hints {
            delimiter: self
                .delimiter
                .or((self.format == Some(Format::Tsv)).then_some(b'\t')),
            likely: format.map(|format| if format == Format::Tsv { b'\t' } else { b',' }),
            quotes: !self.no_quotes,
            trim: self.trim,
        };
        Ok(Box::new(table::Table::new(
            lines,
            hints,
            &self.choice,
            self.spelling,
        )?))
    }
}

fn format_by_name(path: &Path) -> Option<Format> {
    match path.extension()?.to_ascii_lowercase().to_str()? {
        "jsonl" | "ndjson" | "json" => Some(Format::Jsonl),
        "csv" => Some(Format::Csv),
        "tsv" | "tab" => Some(Format::Tsv),
        _ => None,
    }
}
