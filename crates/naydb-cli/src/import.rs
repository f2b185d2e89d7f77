//! `naydb import`: its options, and the way from a file to the store.
//!
//! [`json`], [`table`] and [`list`] turn lines into records; [`load`] stores them and keeps count.

mod json;
mod list;
mod load;
mod slips;
mod source;
mod table;

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use clap::{Args, ValueEnum};
use naydb_bench::text::escape_controls;
use serde_json::json;

use crate::input::{Keys, Layout, Table};
use crate::output::{Style, counted, tell};
use crate::spelling::Spelling;
use crate::store::{Dir, OneKeyspace};
use source::{Choice, Source};

/// Store a JSON Lines, CSV or TSV file, creating the store if need be
#[derive(Args)]
#[command(
    after_help = "The encoding (UTF-8 or UTF-16), line ends, format and delimiter are detected.
A failed import keeps the records before the fault, and says how many.

Examples:
  naydb import data backup.jsonl
  naydb import data users.csv --key-column email --value-column name
  zcat pairs.tsv.gz | naydb import data - --no-header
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
        let records = load::load(source.as_mut(), &self.dir, &self.keyspace.name)?;
        let (notes, warnings) = (source.notes(), source.warnings());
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
        let mut lines = layout.open(&self.file)?;
        let Some(first) = lines.peek(0) else {
            return Ok(Box::new(source::Empty));
        };
        let mut format = self.format.or_else(|| format_by_name(&self.file));
        if format.is_none() && layout.delimiter.is_none() && json::looks_like_json(&first.text) {
            format = Some(Format::Jsonl);
        }
        if matches!(format, Some(Format::Jsonl | Format::Keys)) {
            ensure!(
                !layout.has_table_options()
                    && (layout.has_header().is_none() || format == Some(Format::Keys)),
                "the options for CSV and TSV do not apply to this format; see --format"
            );
        }
        let likely = match format {
            Some(Format::Jsonl) => return Ok(Box::new(json::Json::new(lines, choice, spelling))),
            Some(Format::Keys) => {
                ensure!(
                    choice.key_column.is_none() && choice.value_column.is_none(),
                    "a list of keys has no columns to choose"
                );
                let keys = Keys::new(lines, layout.has_header())?;
                return Ok(Box::new(list::List { keys, spelling }));
            }
            Some(Format::Csv) => Some(b','),
            Some(Format::Tsv) => Some(b'\t'),
            None => None,
        };
        if self.format == Some(Format::Tsv) {
            layout.delimiter = layout.delimiter.or(likely);
        }
        let columns = [&choice.key_column, &choice.value_column];
        let table = Table::new(lines, layout, likely, &columns)?;
        Ok(Box::new(table::Pairs::new(table, choice, spelling)?))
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
