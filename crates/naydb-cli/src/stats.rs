//! `naydb stats`: sizes by level and, for a list of keys, where their lookups ended.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::Args;
use naydb::{Keyspace, LevelStats, MemtableStats};
use serde::Serialize;
use serde_json::Value;

use crate::input::KeyFile;
use crate::output::{
    Out, Style, counted, number, percent, saving, size, spinner, write_keyspace_heading,
    write_table,
};
use crate::spelling::Spelling;
use crate::store::{AnyKeyspace, Dir};

/// The JSON fields that count the reads of this process.
const READ_COUNTS: [&str; 12] = [
    "lookups",
    "found",
    "cache_hits",
    "cache_misses",
    "filter_probes",
    "filter_negatives",
    "false_positives",
    "true_positives",
    "hits",
    "range_skips",
    "blocks_read",
    "bytes_read",
];

/// Show sizes and filters by level, and what they do for a list of keys
#[derive(Args)]
#[command(
    after_help = "It reads the store's files, so it cannot see what a running program has counted. Lookups, probes
and cache hits are this command's own, for --keys, and are null in JSON without that.

JSON fields: `bytes`, `stall_micros`, `keyspaces`.
  A keyspace: `keyspace`, `approximate_len` (keys that have a value), `lookups`, `found`, `memtable`,
    `levels`, `range_tombstones`, `flush_bytes`, `compaction_bytes`, `garbage_bytes`,
    `pending_compaction_bytes`, `cache_hits`, `cache_misses`, `unknown_filters`
  The memtable and a level: `entries` (versions of keys, and tombstones), `bytes`, `filter_bytes`,
    `filter_probes`, `filter_negatives`, `false_positives`, `hits`
  Only the memtable: `memtables`, `filter_layers`
  Only a level: `level`, `runs`, `tables`, `saved_bytes` (by compression), `bits_per_key`,
    `predicted_rate`, `measured_rate`, `range_skips`, `true_positives`, `blocks_read`, `bytes_read`

Examples:
  naydb stats data
  naydb stats data --keyspace users --json
  seq -f 'user:%g' 100000 | naydb stats data --keys -"
)]
pub struct Stats {
    #[command(flatten)]
    dir: Dir,
    /// Look up these keys, one a line or in a --key-column; `-` is standard input
    #[arg(long, value_name = "FILE")]
    keys: Option<PathBuf>,
    #[command(flatten)]
    keyspace: AnyKeyspace,
    #[command(flatten)]
    spelling: Spelling,
    #[command(flatten)]
    style: Style,
    #[command(flatten, next_help_heading = "Options for --keys")]
    file: KeyFile,
}

#[derive(Serialize)]
struct Report<'a> {
    bytes: u64,
    stall_micros: u64,
    keyspaces: Vec<KeyspaceReport<'a>>,
}

#[derive(Serialize)]
struct KeyspaceReport<'a> {
    keyspace: &'a str,
    approximate_len: u64,
    lookups: u64,
    found: u64,
    memtable: MemtableStats,
    levels: Vec<Level>,
    range_tombstones: u64,
    flush_bytes: u64,
    compaction_bytes: u64,
    garbage_bytes: u64,
    pending_compaction_bytes: u64,
    cache_hits: u64,
    cache_misses: u64,
    unknown_filters: Vec<String>,
}

#[derive(Serialize)]
struct Level {
    level: usize,
    #[serde(flatten)]
    stats: LevelStats,
    bits_per_key: Option<f64>,
    measured_rate: Option<f64>,
}

impl Stats {
    pub fn run(self) -> Result<()> {
        ensure!(
            self.keys.is_some() || self.file == KeyFile::default(),
            "the options for files need --keys"
        );
        let db = self.dir.read()?;
        let keyspaces = self.keyspace.find(&db)?;
        let mut found = vec![0; keyspaces.len()];
        if let Some(path) = &self.keys {
            self.look_up(path, &keyspaces, &mut found)?;
        }
        let report = Report {
            bytes: db.total_disk_bytes(),
            stall_micros: db.stats().upkeep.stall_micros,
            keyspaces: keyspaces
                .iter()
                .zip(found)
                .map(|(keyspace, found)| describe(keyspace, found))
                .collect(),
        };
        let mut json = serde_json::to_value(&report)?;
        if self.keys.is_none() {
            blank_read_counts(&mut json);
        }
        self.style.print(&json, |out| {
            for (position, report) in report.keyspaces.iter().enumerate() {
                write_keyspace_heading(out, position, report.keyspace)?;
                write_sizes(out, report)?;
                if self.keys.is_some() {
                    write_lookups(out, report)?;
                }
            }
            let (bytes, stalled) = (size(report.bytes), number(report.stall_micros / 1000));
            writeln!(
                out,
                "\nthe store takes {bytes} on disk, and has held writers up for {stalled} ms"
            )
        })
    }

    /// Looks each listed key up in each keyspace, and counts how many each has.
    fn look_up(&self, path: &Path, keyspaces: &[Keyspace], found: &mut [u64]) -> Result<()> {
        let _spinner = spinner("looking up");
        let mut has_warned = false;
        self.file.read(path, None, &mut |key, _| {
            let key = self.spelling.field(key.into())?;
            let mut is_absent = true;
            for (keyspace, found) in keyspaces.iter().zip(&mut *found) {
                let is_found = keyspace.get(&key)?.is_some();
                *found += u64::from(is_found);
                is_absent &= !is_found;
            }
            has_warned = has_warned || (is_absent && self.spelling.warn_of_escapes(&key));
            Ok(())
        })?;
        Ok(())
    }
}

fn describe(keyspace: &Keyspace, found: u64) -> KeyspaceReport<'_> {
    let stats = keyspace.stats();
    let in_use = stats
        .levels
        .into_iter()
        .enumerate()
        .filter(|(_, stats)| stats.tables > 0);
    let levels = in_use.map(|(level, stats)| Level {
        level,
        bits_per_key: stats.bits_per_key(),
        measured_rate: stats.measured_rate(),
        stats,
    });
    KeyspaceReport {
        keyspace: keyspace.name(),
        // This reads too, so it comes after the counts have been taken.
        approximate_len: keyspace.approximate_len(),
        lookups: stats.lookups,
        found,
        memtable: stats.memtable,
        levels: levels.collect(),
        range_tombstones: stats.range_tombstones,
        flush_bytes: stats.upkeep.flush_bytes,
        compaction_bytes: stats.upkeep.compaction_bytes,
        garbage_bytes: stats.upkeep.garbage_bytes,
        pending_compaction_bytes: stats.upkeep.pending_compaction_bytes,
        cache_hits: stats.cache_hits,
        cache_misses: stats.cache_misses,
        unknown_filters: stats.unknown_filters,
    }
}

/// Zeroes would look like the counts of an idle program.
fn blank_read_counts(json: &mut Value) {
    match json {
        Value::Array(items) => items.iter_mut().for_each(blank_read_counts),
        Value::Object(fields) => {
            for (name, value) in fields {
                if READ_COUNTS.contains(&name.as_str()) {
                    *value = Value::Null;
                }
                blank_read_counts(value);
            }
        }
        _ => {}
    }
}

fn named_levels<'a>(report: &'a KeyspaceReport) -> impl Iterator<Item = (String, &'a LevelStats)> {
    report
        .levels
        .iter()
        .map(|Level { level, stats, .. }| (format!("level {level}"), stats))
}

fn write_sizes(out: &mut Out, report: &KeyspaceReport) -> io::Result<()> {
    let none = || "-".to_owned();
    let memtable = &report.memtable;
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
    let on_disk = named_levels(report).map(|(name, level)| {
        [
            name,
            number(level.runs),
            number(level.tables),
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
    write_table(out, headings, std::iter::once(in_memory).chain(on_disk))?;
    writeln!(out, "  about {}", counted(report.approximate_len, "key"))?;
    let sum = |of: fn(&LevelStats) -> u64| report.levels.iter().map(|it| of(&it.stats)).sum();
    let (bytes, saved_bytes) = (sum(|it| it.bytes), sum(|it| it.saved_bytes));
    if saved_bytes > 0 {
        writeln!(out, "  compression {}", saving(bytes, saved_bytes))?;
    }
    if report.pending_compaction_bytes > 0 {
        let bytes = size(report.pending_compaction_bytes);
        writeln!(out, "  awaiting compaction: {bytes}")?;
    }
    if report.range_tombstones > 0 {
        writeln!(
            out,
            "  {}",
            counted(report.range_tombstones, "range tombstone")
        )?;
    }
    for name in &report.unknown_filters {
        writeln!(
            out,
            "  the filter {name} is unknown here, so its tables are read without it"
        )?;
    }
    let [flushed, compacted, garbage] = [
        report.flush_bytes,
        report.compaction_bytes,
        report.garbage_bytes,
    ]
    .map(size);
    writeln!(
        out,
        "  written: {flushed} by flush, {compacted} by compaction; garbage: about {garbage}"
    )
}

fn write_lookups(out: &mut Out, report: &KeyspaceReport) -> io::Result<()> {
    writeln!(
        out,
        "\n  {} by this command, {} found",
        counted(report.lookups, "lookup"),
        number(report.found)
    )?;
    let memtable = &report.memtable;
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
    let on_disk = named_levels(report).map(|(name, level)| {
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
    write_table(out, headings, std::iter::once(in_memory).chain(on_disk))?;
    if report.cache_hits + report.cache_misses > 0 {
        let (hits, misses) = (number(report.cache_hits), number(report.cache_misses));
        writeln!(out, "  cache: {hits} hit, {misses} missed")?;
    }
    Ok(())
}
