//! Reads every file of a store afresh and checks all that a read could rest on.

use std::cmp::Reverse;

use bytes::Bytes;

use crate::base::buffer::Buffer;
use crate::base::entry::SeqNo;
use crate::base::error::{Decoded, Result, ensure};
use crate::engine::capture::{Capture, capture};
use crate::engine::store::Store;
use crate::fs::InFile;
use crate::table::block::{Block, tag_of};
use crate::table::{TableCache, TableMeta, TableReader, codec};
use crate::tree::manifest::Manifest;
use crate::wal::{LogMeta, LogReader, preface};

/// What [`Db::verify`](crate::Db::verify) checked and found sound.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct VerifyReport {
    /// Keyspaces.
    pub keyspaces: u64,
    /// Table files.
    pub tables: u64,
    /// Log files.
    pub logs: u64,
    /// Entries in the tables, old versions and tombstones of keys and of ranges included.
    pub entries: u64,
    /// The size of the tables and logs.
    pub bytes: u64,
    /// Tables whose [custom filter](crate::FilterPolicy) this program does not know. Only the
    /// checksum of such a filter was verified.
    pub unknown_filter_tables: u64,
}

pub(crate) fn verify(store: &Store) -> Result<VerifyReport> {
    Manifest::read(&store.dir, &store.files.cache)?;
    let Capture { manifest, logs } = capture(store)?;
    let mut report = VerifyReport {
        keyspaces: manifest.keyspaces.len() as u64,
        ..VerifyReport::default()
    };
    for (&log, (file, _)) in manifest.logs.iter().zip(logs) {
        verify_log(log, &file)?;
        report.logs += 1;
        report.bytes += log.record_bytes();
    }

    let options = store.options.clone().cache_bytes(0).max_open_files(1);
    let uncached = TableCache::new(&store.dir, &options);
    for table in manifest.tables() {
        let reader = table.file.read_afresh(&uncached)?;
        verify_table(&reader, &table.meta)?;
        report.unknown_filter_tables += u64::from(reader.unknown_filter().is_some());
        report.tables += 1;
        report.entries += table.meta.entries;
        report.bytes += table.meta.bytes;
    }
    Ok(report)
}

pub(super) fn verify_log(log: LogMeta, file: &InFile) -> Result<()> {
    preface::check_file(log, file)?;
    // What has been appended since may be half written.
    let records = log.start()..file.size().min(log.synced_len);
    file.read_ahead(records.clone());
    let bytes = file.read(records)?;
    let mut reader = LogReader::new(file.path(), log, log.start(), &bytes);
    while reader.next_batch()?.is_some() {}
    Ok(())
}

pub(super) fn verify_table(table: &TableReader, meta: &TableMeta) -> Result<()> {
    const READ_AHEAD_BLOCKS: usize = 512;
    let mut check = TableCheck {
        table,
        meta,
        last: None,
        entries: 0,
    };
    table.verify_spare_dictionary()?;
    for index in 0..table.blocks() {
        if index % READ_AHEAD_BLOCKS == 0 {
            table.read_ahead(index..table.blocks().min(index + READ_AHEAD_BLOCKS));
        }
        check
            .block(index, &table.whole_block(index, None)?)
            .map_err(|problem| table.damage(index, problem))?;
    }
    let complete = table.dictionary.as_ref().map_or(0, |it| it.id) == meta.dictionary_id
        && check.entries == meta.entries
        && check.last.is_some_and(|(key, _)| key == meta.largest_key);
    ensure(complete, "the table does not hold what the manifest says")
        .map_err(|problem| table.damage(0, problem))
}

struct TableCheck<'a> {
    table: &'a TableReader,
    meta: &'a TableMeta,
    last: Option<(Vec<u8>, Reverse<SeqNo>)>,
    entries: u64,
}

impl TableCheck<'_> {
    fn block(&mut self, index: usize, block: &Block<Bytes>) -> Decoded<()> {
        block.verify_header()?;
        let mut decoded = Buffer::default();
        for (position, &tag) in block.tags().iter().enumerate() {
            let mut key = Vec::new();
            let record = block.verified_record(position, &mut key)?;
            let here = (key, Reverse(record.seq));
            let (key, hash) = (&here.0, ohbf::hash(&here.0));
            let in_order = match &self.last {
                Some(last) => *last < here,
                None if self.meta.is_trimmed() => *key < self.meta.smallest_key,
                None => *key == self.meta.smallest_key,
            };
            let is_as_listed = self.table.large_entry(index).is_none_or(|large| {
                block.count() == 1
                    && (large.key, large.seq, large.kind) == (key, record.seq, record.kind)
                    && record.value.starts_with(large.value)
            });
            ensure(is_as_listed, "a large entry is not where it is listed")?;
            let is_older_version = self
                .last
                .as_ref()
                .is_some_and(|(last_key, _)| last_key == key);
            let (dictionary, form) = (
                self.table.dictionary.as_deref(),
                (record.kind, record.encoding),
            );
            let value = codec::decode(dictionary, form, record.value, &mut decoded)?;
            ensure(
                !(record.is_newest && is_older_version && position > 0),
                "an older version is marked as the newest",
            )?;
            ensure(
                record.kind.allows(key, value),
                "an entry has an impossible size",
            )?;
            ensure(in_order, "keys are out of order")?;
            ensure(tag == tag_of(hash), "a key has the wrong tag")?;
            ensure(
                self.table.filter.may_contain(hash),
                "a key is missing from the filter",
            )?;
            let before = self.last.as_ref().map_or(&[][..], |it| &it.0);
            ensure(
                self.table
                    .footer
                    .prefixes
                    .new_in(key, before)
                    .all(|it| self.table.may_contain_prefix(it)),
                "a prefix is missing from the filter",
            )?;
            ensure(
                is_older_version || self.table.block_for(key) == index,
                "the fences do not lead to a key",
            )?;
            self.last = Some(here);
            self.entries += 1;
        }
        Ok(())
    }
}
