//! `naydb import`: its options, and the way from a file to the store.
//!
//! [`json`], [`table`] and [`list`] turn text into records; [`load`] or [`ingest`] stores them.

mod ingest;
mod json;
mod list;
mod load;
mod object;
mod slips;
mod source;
mod table;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use clap::{Args, ValueEnum};
use naydb_text::escape_controls;
use serde_json::json;

use crate::expiry::parse_ttl;
use crate::input::{Keys, Layout, Table, looks_like_json};
use crate::output::{Style, counted, tell};
use crate::spelling::Spelling;
use crate::store::{Dir, OneKeyspace};
use source::{Choice, Source};

/// Store a JSON Lines, CSV or TSV file, creating the store if need be
#[derive(Args)]
#[command(
    after_help = "The file is UTF-8, or UTF-16 with a byte-order mark. Line ends, format and delimiter are
detected. A failed import keeps the records before the fault, and says how many.

In JSON Lines, a string is stored as its text, and a number, boolean, array or object as it is
written; null is an error. Fields and columns are found in any letter case.

In CSV and TSV:
  - The first row is skipped as a header if you pass --header, if you ask for a column by name, or
    if it has the cells key and value, which then choose the columns.
  - It is stored if you pass --no-header, if it is the only row, or if its key is a number, date,
    UUID, hash, path, URL or mail address, or is like user:1. Otherwise nothing is stored.
  - Of two columns, the first is the key. Among more, choose with --key-column and --value-column.
  - The delimiter comes from a sep=; line, else from the first 100 rows.
  - Quotes and spaces are read as RFC 4180 says. Only --trim drops spaces.
  - Empty rows and empty trailing columns are ignored. A row of another width, a second header, a
    line of dashes under the header and a quote that is not closed are errors.
  - A repeated key (among the first 100,000), an empty key, stray spaces and a last row of totals
    are stored as they stand, with a warning.

In a list of keys, every line is a key unless you pass --header. A first line that reads `key`, or
stands out as a word above numbers does, needs --header or --no-header. Blank lines, spaces around a
key and empty columns are dropped. A key in double quotes is taken exactly, with \"\" for a quote.

A deadline is a time with its zone, such as 2030-01-31T12:00:00Z, in the field or column
naydb_deadline or the one that --deadline-column names. A record that has expired already deletes
its key's older value. Of two records with one key, the later wins.

JSON fields: `records`, `notes`, `warnings`.

Examples:
  naydb import data backup.jsonl
  naydb import data users.csv --key-column email --value-column name
  zcat pairs.tsv.gz | naydb import data - --no-header
  naydb import data sessions.csv --deadline-column expires
  LC_ALL=C sort pairs.tsv | naydb import data - --no-header --sorted
  naydb import data words.txt --format keys"
)]
pub struct Import {
    #[command(flatten)]
    dir: Dir,
    /// The file to read; `-` is standard input
    file: PathBuf,
    /// The file's format [default: from its name, else its first line]
    #[arg(long)]
    format: Option<Format>,
    /// Let the records that have no deadline expire after this long, such as 15min or 7days
    #[arg(long, value_name = "TIME", value_parser = parse_ttl)]
    ttl: Option<Duration>,
    /// The keys ascend by their bytes: write them straight into tables, all or none. It takes one
    /// keyspace
    #[arg(long)]
    sorted: bool,
    #[command(flatten)]
    keyspace: OneKeyspace,
    #[command(flatten)]
    spelling: Spelling,
    #[command(flatten)]
    style: Style,
    #[command(flatten)]
    choice: Choice,
    #[command(flatten)]
    layout: Layout,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    /// One object a line, as `export` writes
    Jsonl,
    /// Columns, usually separated by commas
    Csv,
    /// Columns separated by tabs
    Tsv,
    /// One key a line, stored with an empty value
    Keys,
}

impl Import {
    pub fn run(self) -> Result<()> {
        let mut source = match self.open() {
            Ok(source) => source,
            Err(error) => bail!("{error:#}. {}", load::NOTHING_STORED),
        };
        let (dir, keyspace) = (&self.dir, &self.keyspace.name);
        let load::Loaded { records, expired } = if self.sorted {
            ingest::ingest(source.as_mut(), dir, keyspace, self.ttl)?
        } else {
            load::load(source.as_mut(), dir, keyspace, self.ttl)?
        };
        let (mut notes, warnings) = (source.notes(), source.warnings());
        if expired > 0 {
            let expired = counted(expired, "record");
            notes.push(format!(
                "{expired} had expired already, which deletes any older value"
            ));
        }
        let report = json!({ "records": records, "notes": notes, "warnings": warnings });
        let printed = self.style.print(&report, |out| {
            writeln!(out, "imported {}", counted(records, "record"))?;
            notes
                .iter()
                .try_for_each(|note| writeln!(out, "note: {}", escape_controls(note)))
        });
        for warning in &warnings {
            tell(&format!("warning: {warning}"));
        }
        printed
    }

    fn open(&self) -> Result<Box<dyn Source>> {
        let (choice, spelling, mut layout) = (&self.choice, self.spelling, self.layout);
        let mut text = layout.open(&self.file)?;
        if text.is_at_end() {
            return Ok(Box::new(source::Empty));
        }
        let mut format = self.format.or_else(|| format_by_name(&self.file));
        if format.is_none() && layout.delimiter.is_none() && looks_like_json(text.ahead()) {
            format = Some(Format::Jsonl);
        }
        if matches!(format, Some(Format::Jsonl | Format::Keys)) {
            ensure!(
                !layout.has_table_options()
                    && (layout.has_header().is_none() || format == Some(Format::Keys)),
                "the options for CSV and TSV do not apply to this format; see --format"
            );
        }
        let columns = [
            &choice.key_column,
            &choice.value_column,
            &choice.deadline_column,
        ]
        .map(Option::as_deref);
        let likely = match format {
            Some(Format::Jsonl) => {
                return Ok(Box::new(json::Json::new(text, layout, choice, spelling)));
            }
            Some(Format::Keys) => {
                ensure!(
                    columns.iter().all(Option::is_none),
                    "a list of keys has no columns to choose"
                );
                let keys = Keys::new(text, layout)?;
                return Ok(Box::new(list::List { keys, spelling }));
            }
            Some(Format::Csv) => Some(b','),
            Some(Format::Tsv) => Some(b'\t'),
            None => None,
        };
        if self.format == Some(Format::Tsv) {
            layout.delimiter = layout.delimiter.or(likely);
        }
        Ok(match Table::new(text, layout, likely, &columns)? {
            Some(table) => Box::new(table::Pairs::new(table, choice, spelling)?),
            None => Box::new(source::Empty),
        })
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
