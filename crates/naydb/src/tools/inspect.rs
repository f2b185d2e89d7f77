//! Describes a keyspace's tree and its tables.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::{Path, PathBuf};

use crate::base::entry::SeqNo;
use crate::base::error::{Error, Result};
use crate::base::options::{Compression, FilterKind};
use crate::base::stats::{LevelStats, Stats, mean_rate};
use crate::engine::store::Store;
use crate::fs::FileName;
use crate::read::view::View;
use crate::table::Table;
use crate::table::filter::TableFilter;
use crate::tree::garbage;
use crate::tree::run::Run;

/// One table file, from [`Keyspace::tables`](crate::Keyspace::tables).
#[derive(Debug, Clone, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct TableInfo {
    /// The number in its file name.
    pub number: u64,
    /// The file.
    pub path: PathBuf,
    /// Its level.
    pub level: usize,
    /// Its run; 0 is the keyspace's newest.
    pub run: usize,
    /// The size of the file.
    pub bytes: u64,
    /// Entries, old versions and tombstones included.
    pub entries: u64,
    /// Tombstones.
    pub tombstones: u64,
    /// Its first key. While a compaction is under way, the file may also hold earlier ones that
    /// have been merged already.
    pub smallest_key: Vec<u8>,
    /// Its last key.
    pub largest_key: Vec<u8>,
    /// The kind of its filter.
    pub filter: FilterKind,
    /// Whether it is read without its [custom filter](crate::FilterPolicy), which this program
    /// does not know.
    pub filter_is_unknown: bool,
    /// The size of its filter.
    pub filter_bytes: u64,
    /// The filter's false-positive rate, computed from the bits that are set.
    pub predicted_rate: Option<f64>,
    /// The length of the prefixes in the filter, or 0.
    pub prefix_len: usize,
    /// The byte that ends the other prefixes in the filter, if it has any.
    pub prefix_delimiter: Option<u8>,
    /// How it is compressed.
    pub compression: Compression,
    /// How much larger the file would be without compression. A table that naydb 0.2 wrote says 0.
    pub saved_bytes: u64,
}

/// Where things lie in a table file, from [`Keyspace::inspect_table`](crate::Keyspace::inspect_table).
#[derive(Debug, Clone, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct TableLayout {
    /// The table.
    pub info: TableInfo,
    /// The version of its format.
    pub format_version: u32,
    /// How it is compressed.
    pub compression: Compression,
    /// How many data blocks it has.
    pub blocks: usize,
    /// The size of its dictionary, or 0. One copy lies before the data, and one after the fences.
    pub dictionary_bytes: u64,
    /// The bytes of the data blocks.
    pub data: Range<u64>,
    /// The bytes of the filter.
    pub filter: Range<u64>,
    /// The bytes of the fences, and of any list of large entries and dictionary after them.
    pub fences: Range<u64>,
    /// The bytes of the footer.
    pub footer: Range<u64>,
    /// The partitions of an OHBF; empty for other kinds.
    pub partitions: Vec<PartitionFill>,
}

/// One partition, over all blocks of a filter.
#[derive(Debug, Clone, Copy, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct PartitionFill {
    /// Its size in bits.
    pub size: u32,
    /// The share of them that are set.
    pub fill: f64,
}

pub(crate) fn stats(store: &Store, view: &View) -> Stats {
    let mut stats = view.meta.identity.counters.sum();
    for memtable in &view.memtables {
        memtable.add_shape_to(&mut stats.memtable);
    }
    let run_rate = |run: &Run| {
        let filtered = run.tables.iter().filter(|it| !it.has_unknown_filter());
        mean_rate(filtered.map(|table| (table.meta.predicted_rate, table.meta.entries)))
    };
    for runs in view.tree().runs().chunk_by(|a, b| a.level == b.level) {
        if stats.levels.len() <= runs[0].level {
            stats
                .levels
                .resize(runs[0].level + 1, LevelStats::default());
        }
        let level = &mut stats.levels[runs[0].level];
        level.predicted_rate = mean_rate(runs.iter().map(|run| (run_rate(run), 1)));
        for run in runs {
            level.runs += 1;
            level.tables += run.tables.len() as u64;
            level.entries += run.entries();
            level.bytes += run.bytes();
            level.saved_bytes += run
                .metas()
                .map(|meta| meta.untrimmed(meta.saved_bytes))
                .sum::<u64>();
            level.filter_bytes += run
                .metas()
                .map(|meta| meta.untrimmed(meta.filter_bytes))
                .sum::<u64>();
        }
    }
    let last_used = stats
        .levels
        .iter()
        .rposition(|level| *level != LevelStats::default());
    stats.levels.truncate(last_used.unwrap_or(0) + 1);

    let open_tables = view
        .tree()
        .tables()
        .filter(|table| table.file.reader_if_open().is_some() && !table.has_unknown_filter());
    stats.resident_filter_bytes = open_tables.map(|table| table.meta.filter_bytes).sum();
    stats.cache_used_bytes = store.files.cache.items.used_bytes() as u64;
    stats.range_tombstones = view.range_tombstones(SeqNo::MAX).count_and_bytes().0;
    stats.range_table = view.tree().ranges.files().last().map(|it| it.meta.number);
    stats.unknown_filters = unknown_filters(store, view);
    stats.upkeep.flush_bytes = view.meta.flush_bytes;
    stats.upkeep.compaction_bytes = view.meta.compaction_bytes;
    stats.upkeep.garbage_bytes =
        garbage::total_bytes(view.tree().runs(), &store.timeline.snapshots());
    store.add_to(&view.meta, &mut stats.upkeep);
    stats
}

fn unknown_filters(store: &Store, view: &View) -> Vec<String> {
    let tables = view.tree().tables().filter(|it| it.has_unknown_filter());
    let mut names: BTreeSet<_> = tables.map(|table| table.meta.filter.name()).collect();
    let chosen = view.meta.options.filter;
    if store.options.lacks_filter(chosen) {
        names.insert(chosen.name());
    }
    names.into_iter().map(str::to_owned).collect()
}

pub(crate) fn tables<'a>(
    dir: &'a Path,
    view: &'a View,
) -> impl Iterator<Item = (&'a Table, TableInfo)> {
    view.tree()
        .runs()
        .iter()
        .enumerate()
        .flat_map(move |(index, run)| {
            run.tables.iter().map(move |table| {
                let meta = &table.meta;
                let info = TableInfo {
                    number: meta.number,
                    path: dir.join(FileName::Table(meta.number).to_string()),
                    level: run.level,
                    run: index,
                    bytes: meta.bytes,
                    entries: meta.entries,
                    tombstones: meta.tombstones,
                    smallest_key: meta.smallest_key.clone(),
                    largest_key: meta.largest_key.clone(),
                    filter: meta.filter,
                    filter_is_unknown: table.has_unknown_filter(),
                    filter_bytes: meta.filter_bytes,
                    predicted_rate: meta.predicted_rate,
                    prefix_len: meta.prefixes.len,
                    prefix_delimiter: meta.prefixes.delimiter,
                    compression: meta.compression,
                    saved_bytes: meta.saved_bytes,
                };
                (&**table, info)
            })
        })
}

pub(crate) fn layout(dir: &Path, view: &View, number: u64) -> Result<TableLayout> {
    let found = tables(dir, view).find(|(_, info)| info.number == number);
    let (table, info) =
        found.ok_or_else(|| Error::invalid(format!("the keyspace has no table {number}")))?;
    let reader = table.file.reader()?;
    let partitions = match &reader.filter {
        TableFilter::Ohbf(filter) => filter
            .partition_fill()
            .iter()
            .map(|part| PartitionFill {
                size: part.size,
                fill: part.fill,
            })
            .collect(),
        _ => Vec::new(),
    };
    let footer = &reader.footer;
    Ok(TableLayout {
        format_version: footer.format as u32,
        compression: footer.compression,
        blocks: reader.blocks(),
        dictionary_bytes: footer
            .dictionary
            .as_ref()
            .map_or(0, |it| it.bytes.end - it.bytes.start),
        data: reader.span(0).start..footer.filter.bytes.start,
        filter: footer.filter.bytes.clone(),
        fences: footer.fences.bytes.start..footer.offset,
        footer: footer.offset..info.bytes,
        partitions,
        info,
    })
}

pub(crate) fn total_disk_bytes(store: &Store) -> u64 {
    let state = store.state();
    state.manifest.table_bytes() + state.log_bytes()
}
