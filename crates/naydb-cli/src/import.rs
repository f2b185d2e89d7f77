//! `naydb import`: its options, and the way from a file to the store.
//!
//! [`json`], [`table`] and [`list`] turn lines into records; [`load`] stores them and keeps count.

mod columns;
mod dialect;
mod json;
mod layout;
mod list;
mod load;
mod rows;
mod slips;
mod source;
mod table;

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use clap::{Args, ValueEnum};
use naydb_bench::text::escape_controls;
use serde_json::json;

use crate::input::{Keys, Line, Lines};
use crate::output::{Style, counted, tell};
use crate::spelling::Spelling;
use crate::store::{Dir, OneKeyspace};
use columns::Choice;
use layout::Layout;
use source::{MAX_RECORD_BYTES, Source};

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
    /// Ignore this many lines at the top, such as a title
    #[arg(long, value_name = "COUNT", default_value_t = 0)]
    skip_lines: usize,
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
        let mut lines = Lines::open(&self.file, MAX_RECORD_BYTES)?;
        let Some(first) = self.skip_to_data(&mut lines)? else {
            return Ok(Box::new(source::Empty));
        };
        let format = self
            .format
            .or_else(|| format_by_name(&self.file))
            .or_else(|| {
                (self.layout.delimiter.is_none() && json::looks_like_json(&first.text))
                    .then_some(Format::Jsonl)
            });
        if matches!(format, Some(Format::Jsonl | Format::Keys)) {
            ensure!(
                self.layout == Layout::default() && self.choice.has_header().is_none(),
                "the options for CSV and TSV do not apply to this format; see --format"
            );
        }
        let (choice, spelling, mut layout) = (&self.choice, self.spelling, self.layout);
        let likely = match format {
            Some(Format::Jsonl) => return Ok(Box::new(json::Json::new(lines, choice, spelling))),
            Some(Format::Keys) => {
                ensure!(
                    choice.key_column.is_none() && choice.value_column.is_none(),
                    "a list of keys has no columns to choose"
                );
                return Ok(Box::new(list::List {
                    keys: Keys::new(lines)?,
                    spelling,
                }));
            }
            Some(Format::Csv) => Some(b','),
            Some(Format::Tsv) => Some(b'\t'),
            None => None,
        };
        if self.format == Some(Format::Tsv) {
            layout.delimiter = layout.delimiter.or(likely);
        }
        if choice.has_header().is_none() && matches!(first.text.split(' ').next(), Some("#" | "##"))
        {
            let cause = "this looks like a comment; if so pass --comment '#', or else --header or --no-header";
            bail!(lines.error(first.number, cause));
        }
        Ok(Box::new(table::Table::new(
            lines, layout, likely, choice, spelling,
        )?))
    }

    /// Consumes all before the first line that holds data, and returns a copy of that line.
    fn skip_to_data(&self, lines: &mut Lines) -> Result<Option<Line>> {
        for skipped in lines.by_ref().take(self.skip_lines) {
            skipped?;
        }
        while lines
            .peek(0)
            .is_some_and(|line| line.is_blank() || self.layout.is_comment(line))
        {
            lines.next();
        }
        let Some(first) = lines.peek(0).cloned() else {
            return Ok(lines.next().transpose()?);
        };
        if first.text.starts_with("```") {
            let cause = "this is a code fence; remove it, and the one below the data";
            bail!(lines.error(first.number, cause));
        }
        Ok(Some(first))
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
