//! `naydb stats`: sizes by level and, for a list of keys, where their lookups ended.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use naydb::{Keyspace, LevelStats};
use naydb_bench::text::read_keys;
use serde::Serialize;

use crate::output::{
    Out, Style, counted, number, percent, size, spinner, write_keyspace_heading, write_table,
};
use crate::store::{AnyKeyspace, Dir};

/// Show each keyspace's size and filters by level, and what they do for a list of keys
#[derive(Args)]
#[command(after_help = "Examples:
  naydb stats data
  naydb stats data --keyspace users --json
  seq -f 'user:%g' 100000 | naydb stats data --keys -")]
pub struct Stats {
    #[command(flatten)]
    dir: Dir,
    /// Look up these keys, one a line, and show where the lookups ended; `-` is standard input
    #[arg(long, value_name = "FILE")]
    keys: Option<PathBuf>,
    #[command(flatten)]
    keyspace: AnyKeyspace,
    #[command(flatten)]
    style: Style,
}

#[derive(Serialize)]
struct Report {
    disk_bytes: u64,
    keyspaces: Vec<KeyspaceReport>,
}

#[derive(Serialize)]
struct KeyspaceReport {
    name: String,
    found: u64,
    #[serde(flatten)]
    stats: naydb::Stats,
}

impl Stats {
    pub fn run(self) -> Result<()> {
        let keys = self
            .keys
            .as_deref()
            .map(read_keys)
            .transpose()?
            .unwrap_or_default();
        let db = self.dir.read()?;
        let keyspaces = self.keyspace.find(&db)?;
        let report = Report {
            disk_bytes: db.total_disk_bytes(),
            keyspaces: keyspaces
                .iter()
                .map(|keyspace| measure(keyspace, &keys))
                .collect::<Result<_>>()?,
        };
        self.style.print(&report, |out| {
            for (position, keyspace) in report.keyspaces.iter().enumerate() {
                write_keyspace_heading(out, position, &keyspace.name)?;
                write_sizes(out, &keyspace.stats)?;
                if !keys.is_empty() {
                    write_lookups(out, keyspace)?;
                }
            }
            writeln!(out, "\nthe store takes {} on disk", size(report.disk_bytes))
        })
    }
}

fn measure(keyspace: &Keyspace, keys: &[Vec<u8>]) -> Result<KeyspaceReport> {
    let _spinner = (!keys.is_empty()).then(|| spinner("looking up"));
    let mut found = 0;
    for key in keys {
        found += u64::from(keyspace.get(key)?.is_some());
    }
    Ok(KeyspaceReport {
        name: keyspace.name().to_owned(),
        found,
        stats: keyspace.stats(),
    })
}

fn levels_in_use(stats: &naydb::Stats) -> impl Iterator<Item = (String, &LevelStats)> {
    let levels = stats
        .levels
        .iter()
        .enumerate()
        .filter(|(_, level)| level.tables > 0);
    levels.map(|(depth, level)| (format!("level {depth}"), level))
}

fn write_sizes(out: &mut Out, stats: &naydb::Stats) -> io::Result<()> {
    let none = || "-".to_owned();
    let memtable = &stats.memtable;
    let in_memory = [
        "memtable".to_owned(),
        none(),
        none(),
        number(memtable.entries),
        size(memtable.bytes),
        size(memtable.filter_bytes),
        none(),
        none(),
    ];
    let on_disk = levels_in_use(stats).map(|(name, level)| {
        [
            name,
            number(level.runs as u64),
            number(level.tables as u64),
            number(level.entries),
            size(level.bytes),
            size(level.filter_bytes),
            level
                .bits_per_key()
                .map_or_else(none, |bits| format!("{bits:.1}")),
            percent(level.predicted_rate),
        ]
    });
    let headings = [
        "<",
        "runs",
        "tables",
        "entries",
        "size",
        "filter",
        "bits/key",
        "predicted rate",
    ];
    write_table(out, 2, headings, std::iter::once(in_memory).chain(on_disk))
}

fn write_lookups(out: &mut Out, report: &KeyspaceReport) -> io::Result<()> {
    let stats = &report.stats;
    writeln!(
        out,
        "\n  {}, {} found",
        counted(stats.lookups, "lookup"),
        number(report.found)
    )?;
    let memtable = &stats.memtable;
    let absent = memtable.false_positives + memtable.filter_negatives;
    let in_memory = [
        "memtable".to_owned(),
        "-".to_owned(),
        number(memtable.filter_negatives),
        number(memtable.false_positives),
        number(memtable.hits),
        "-".to_owned(),
        percent((absent > 0).then(|| memtable.false_positives as f64 / absent as f64)),
    ];
    let on_disk = levels_in_use(stats).map(|(name, level)| {
        [
            name,
            number(level.range_skips),
            number(level.filter_negatives),
            number(level.false_positives),
            number(level.hits),
            number(level.blocks_read),
            percent(level.measured_rate()),
        ]
    });
    let headings = [
        "<",
        "out of range",
        "filtered",
        "false positives",
        "hits",
        "blocks read",
        "measured rate",
    ];
    write_table(out, 2, headings, std::iter::once(in_memory).chain(on_disk))
}
