//! `naydb inspect`: the tables of the tree, or the inside of one.

use std::borrow::Cow;
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result};
use clap::Args;
use naydb::{Compression, FilterKind, Keyspace, PartitionFill, TableInfo, TableLayout};
use naydb_text::escape_controls;
use serde::Serialize;
use serde_json::json;

use crate::output::{
    Out, Style, counted, file_name, filter_family, number, percent, prefixes_note, saving,
    show_start, size, write_keyspace_heading, write_table,
};
use crate::record::KeySpan;
use crate::spelling::Spelling;
use crate::store::{AnyKeyspace, Dir};

/// List the tables in lookup order, or show one table's layout and filter
#[derive(Args)]
#[command(
    after_help = "JSON fields of a table: `keyspace`, `table`, `file`, `level`, `run`, `bytes`, `entries`,
`tombstones`, `smallest_key`, `largest_key`, `filter`, `filter_name`, `filter_is_unknown`,
`filter_bytes`, `predicted_rate`, `prefix_len`, `prefix_delimiter`, `compression`, `saved_bytes`.

Without TABLE, they come in a list called `tables`.

With TABLE, there are also `format_version`, `blocks`, `dictionary_bytes`, `sections` (each
`name`, `offset`, `bytes`) and `partitions` (each `size` in bits, `fill`).

A table of range tombstones has only keyspace, table and range_tombstones.

Examples:
  naydb inspect data
  naydb inspect data 4"
)]
pub struct Inspect {
    #[command(flatten)]
    dir: Dir,
    /// A table's number or file name
    #[arg(value_parser = table_number)]
    table: Option<u64>,
    #[command(flatten)]
    keyspace: AnyKeyspace,
    #[command(flatten)]
    spelling: Spelling,
    #[command(flatten)]
    style: Style,
}

fn table_number(argument: &str) -> Result<u64> {
    let stem = Path::new(argument)
        .file_stem()
        .and_then(|stem| stem.to_str());
    stem.and_then(|stem| stem.parse().ok())
        .context("expected a table's number, as `naydb inspect DIR` lists them")
}

/// A [`TableInfo`] with its keys spelled as in all other JSON of this command.
#[derive(Serialize)]
struct Table<'a> {
    keyspace: &'a str,
    table: u64,
    file: Cow<'a, str>,
    level: usize,
    run: usize,
    bytes: u64,
    entries: u64,
    tombstones: u64,
    #[serde(flatten)]
    keys: KeySpan<'a>,
    filter: &'a str,
    filter_name: &'a str,
    filter_is_unknown: bool,
    filter_bytes: u64,
    predicted_rate: Option<f64>,
    prefix_len: usize,
    prefix_delimiter: Option<u8>,
    compression: Compression,
    saved_bytes: u64,
}

#[derive(Serialize)]
struct Tree<'a> {
    tables: Vec<Table<'a>>,
}

#[derive(Serialize)]
struct Layout<'a> {
    #[serde(flatten)]
    table: Table<'a>,
    format_version: u32,
    blocks: u64,
    dictionary_bytes: u64,
    sections: Vec<Section>,
    partitions: &'a [PartitionFill],
}

#[derive(Serialize)]
struct Section {
    name: &'static str,
    offset: u64,
    bytes: u64,
}

impl Inspect {
    pub fn run(self) -> Result<()> {
        let keyspaces = self.keyspace.find(&self.dir.read()?)?;
        let Some(number) = self.table else {
            return self.print_tree(&keyspaces);
        };
        if let Some(owner) = keyspaces
            .iter()
            .find(|it| it.stats().range_table == Some(number))
        {
            return self.print_range_table(owner, number);
        }
        let owner = keyspaces
            .iter()
            .find(|keyspace| keyspace.tables().iter().any(|table| table.number == number))
            .with_context(|| {
                format!("there is no table {number}; `naydb inspect DIR` lists the tables")
            })?;
        self.print_layout(owner.name(), &owner.inspect_table(number)?)
    }

    fn print_tree(&self, keyspaces: &[Keyspace]) -> Result<()> {
        let trees: Vec<_> = keyspaces
            .iter()
            .map(|keyspace| (keyspace.name(), keyspace.tables()))
            .collect();
        let tables = trees
            .iter()
            .flat_map(|(name, tables)| tables.iter().map(|info| self.table(name, info)));
        self.style.print(
            &Tree {
                tables: tables.collect(),
            },
            |out| {
                for (position, (name, tables)) in trees.iter().enumerate() {
                    write_keyspace_heading(out, position, name)?;
                    self.write_tables(out, tables)?;
                    if let Some(number) = keyspaces[position].stats().range_table {
                        writeln!(out, "  table {number} holds the range tombstones")?;
                    }
                }
                Ok(())
            },
        )
    }

    fn write_tables(&self, out: &mut Out, tables: &[TableInfo]) -> io::Result<()> {
        if tables.is_empty() {
            return writeln!(
                out,
                "  no tables; recent writes stay in the log until `naydb compact`"
            );
        }
        let rows = tables.iter().map(|table| {
            [
                table.level.to_string(),
                table.run.to_string(),
                table.number.to_string(),
                number(table.entries),
                size(table.bytes),
                size(table.saved_bytes),
                filter_name(table),
                percent(table.predicted_rate),
                self.key_range(table),
            ]
        });
        let headings = [
            "level",
            "run",
            "table",
            "entries",
            "size",
            "saved",
            "<filter",
            "predicted rate",
            "<keys",
        ];
        write_table(out, headings, rows)
    }

    fn print_range_table(&self, keyspace: &Keyspace, number: u64) -> Result<()> {
        let (name, tombstones) = (keyspace.name(), keyspace.stats().range_tombstones);
        let report = json!({ "keyspace": name, "table": number, "range_tombstones": tombstones });
        self.style.print(&report, |out| {
            writeln!(
                out,
                "table {number} holds the range tombstones of keyspace {}, and is in no run\n\
                 reads heed {}, counting any that are still in the log",
                escape_controls(name),
                counted(tombstones, "range tombstone"),
            )
        })
    }

    fn print_layout(&self, keyspace: &str, layout: &TableLayout) -> Result<()> {
        let info = &layout.info;
        let dictionary = layout.fences.end - layout.dictionary_bytes..layout.fences.end;
        let sections = [
            ("spare dictionary", 0..layout.data.start),
            ("data", layout.data.clone()),
            ("filter", layout.filter.clone()),
            ("fences", layout.fences.start..dictionary.start),
            ("dictionary", dictionary),
            ("footer", layout.footer.clone()),
        ];
        let sections = sections
            .into_iter()
            .filter(|(name, _)| layout.dictionary_bytes > 0 || !name.ends_with("dictionary"))
            .map(|(name, range)| Section {
                name,
                offset: range.start,
                bytes: range.end - range.start,
            });
        let report = Layout {
            table: self.table(keyspace, info),
            format_version: layout.format_version,
            blocks: layout.blocks as u64,
            dictionary_bytes: layout.dictionary_bytes,
            sections: sections.collect(),
            partitions: &layout.partitions,
        };
        self.style.print(&report, |out| {
            let (file, keyspace) = (&report.table.file, escape_controls(keyspace));
            writeln!(
                out,
                "file     {file}, {}, format {}, compression {}",
                size(info.bytes),
                layout.format_version,
                layout.compression
            )?;
            if info.saved_bytes > 0 {
                writeln!(
                    out,
                    "size     compression {}",
                    saving(info.bytes, info.saved_bytes)
                )?;
            }
            writeln!(
                out,
                "place    keyspace {keyspace}, level {}, run {}",
                info.level, info.run
            )?;
            writeln!(out, "keys     {}", self.key_range(info))?;
            let (blocks, tombstones) = (
                counted(report.blocks, "block"),
                counted(info.tombstones, "tombstone"),
            );
            writeln!(
                out,
                "entries  {} in {blocks}, {tombstones} among them",
                number(info.entries)
            )?;
            writeln!(out, "filter   {}\n", describe_filter(info))?;
            let rows = report.sections.iter().map(|section| {
                [
                    section.name.to_owned(),
                    number(section.offset),
                    number(section.bytes),
                ]
            });
            write_table(out, ["<section", "offset", "bytes"], rows)?;
            write_partitions(out, &layout.partitions)
        })
    }

    fn key_range(&self, table: &TableInfo) -> String {
        let [smallest, largest] =
            [&table.smallest_key, &table.largest_key].map(|key| show_start(key, self.spelling));
        format!("{smallest} .. {largest}")
    }

    fn table<'a>(&self, keyspace: &'a str, info: &'a TableInfo) -> Table<'a> {
        Table {
            keyspace,
            table: info.number,
            file: file_name(&info.path),
            level: info.level,
            run: info.run,
            bytes: info.bytes,
            entries: info.entries,
            tombstones: info.tombstones,
            keys: KeySpan::new(&info.smallest_key, &info.largest_key, self.spelling),
            filter: filter_family(&info.filter),
            filter_name: info.filter.name(),
            filter_is_unknown: info.filter_is_unknown,
            filter_bytes: info.filter_bytes,
            predicted_rate: info.predicted_rate,
            prefix_len: info.prefix_len,
            prefix_delimiter: info.prefix_delimiter,
            compression: info.compression,
            saved_bytes: info.saved_bytes,
        }
    }
}

fn filter_name(table: &TableInfo) -> String {
    let note = if table.filter_is_unknown {
        " (unknown here)"
    } else {
        ""
    };
    format!("{}{note}", table.filter)
}

fn describe_filter(table: &TableInfo) -> String {
    if table.filter == FilterKind::None {
        return table.filter.to_string();
    }
    let bits = 8.0 * table.filter_bytes as f64 / table.entries as f64;
    let rate = percent(table.predicted_rate);
    let prefixes = prefixes_note(table.prefix_len, table.prefix_delimiter);
    format!(
        "{}, {bits:.1} bits a key, predicted false-positive rate {rate}{prefixes}",
        filter_name(table)
    )
}

fn write_partitions(out: &mut Out, partitions: &[PartitionFill]) -> io::Result<()> {
    const BAR_WIDTH: usize = 40;
    if partitions.is_empty() {
        return Ok(());
    }
    let rows = partitions.iter().enumerate().map(|(index, partition)| {
        let bar = "#".repeat((partition.fill * BAR_WIDTH as f64).round() as usize);
        [
            index.to_string(),
            partition.size.to_string(),
            percent(Some(partition.fill)),
            format!("{bar:.<BAR_WIDTH$}"),
        ]
    });
    writeln!(out)?;
    write_table(out, ["partition", "size", "fill", "<"], rows)
}
