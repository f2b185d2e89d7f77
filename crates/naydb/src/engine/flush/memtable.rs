//! Writes one memtable as a run, and its range tombstones with those that the keyspace has.

use std::sync::Arc;

use crate::base::clock::Timestamp;
use crate::base::entry::SeqNo;
use crate::base::error::Result;
use crate::base::options::Compression;
use crate::base::range::KeyRange;
use crate::engine::policy::Sizes;
use crate::engine::policy::split::{KeyDistribution, split};
use crate::engine::tuning::SPLIT_SAMPLES;
use crate::memtable::{Memtable, SortedEntries};
use crate::structures::range_tombstones::RangeTombstones;
use crate::table::codec::Codec;
use crate::table::tokens::MAX_VALUE_BYTES;
use crate::table::{Table, TableSettings};
use crate::tree::dictionaries;
use crate::tree::filter_bits::{Placement, table_settings};
use crate::tree::keyspace::KeyspaceMeta;
use crate::tree::merge::merge;
use crate::tree::range_table::RangeTable;
use crate::tree::retention::Retention;
use crate::tree::run::{self, Output, Run};
use crate::tree::snapshot_list::SnapshotList;

pub(super) struct Flush<'a> {
    keyspace: &'a KeyspaceMeta,
    memtable: &'a Memtable,
    last_seq: SeqNo,
    snapshots: &'a SnapshotList,
    /// The memtable's own. The keyspace's older ones hide nothing in it.
    tombstones: RangeTombstones,
}

impl<'a> Flush<'a> {
    pub fn new(
        keyspace: &'a KeyspaceMeta,
        memtable: &'a Memtable,
        last_seq: SeqNo,
        snapshots: &'a SnapshotList,
    ) -> Self {
        let mut tombstones = RangeTombstones::default();
        memtable.add_range_tombstones_to(&mut tombstones, last_seq);
        Self {
            keyspace,
            memtable,
            last_seq,
            snapshots,
            tombstones,
        }
    }

    pub fn write_run(
        &self,
        sizes: &Sizes,
        now: Timestamp,
        reuses_dictionaries: bool,
        output: &mut Output<'_>,
    ) -> Result<Vec<Arc<Table>>> {
        let mut entries = self.memtable.sorted(self.last_seq);
        let (keyspace, runs) = (self.keyspace, self.keyspace.tree.runs());
        // Entries take no higher number than the memtable's newest. A repair without the manifest would
        // otherwise put them above an ingestion that began after them.
        let max_seq = self.last_seq.min(self.memtable.max_seq());
        let sampled = Sampled::new(&entries);
        let mut codec = Codec::default();
        if keyspace.options.compression == Compression::Tokens {
            let known =
                dictionaries::in_use(keyspace.tree.tables().filter(|_| reuses_dictionaries));
            let job_bytes = sampled.bytes_in(&KeyRange::default());
            codec = Codec::choose((job_bytes, sizes.table_bytes), known, |bytes| {
                Ok(self.sample_values(&entries, job_bytes / bytes, now))
            })?;
        }
        for part in split(&sampled, runs, sizes) {
            let ranks = entries.ranks(&part);
            if ranks.is_empty() {
                continue;
            }
            let (first, last) = (entries.nth(ranks.start), entries.nth(ranks.end - 1));
            let range = KeyRange::inclusive(first.key, last.key);
            let placement = Placement::of_flush(runs, &range, ranks.len() as u64);
            let is_bottom = !run::any_overlap(runs, &range);
            let retention =
                Retention::new(self.snapshots, &self.tombstones, now, is_bottom, max_seq);
            let settings = TableSettings {
                codec: codec.clone(),
                ..table_settings(keyspace.identity.id, &keyspace.options, &placement)
            };
            merge(&mut entries, retention, settings, output, |key, _| {
                part.ends_before(key)
            })?;
        }
        output.end_run()
    }

    /// The keyspace's range table once `run` is its newest run, if the memtable adds any tombstones.
    pub fn write_ranges(
        &self,
        run: &[Arc<Table>],
        output: &mut Output<'_>,
    ) -> Result<Option<RangeTable>> {
        if self.tombstones.is_empty() {
            return Ok(None);
        }
        let tree = &self.keyspace.tree;
        let runs = [&[Run::new(0, run.to_vec())], tree.runs()].concat();
        let place = (self.keyspace.identity.id, &runs[..]);
        tree.ranges
            .rewrite(&self.tombstones, place, self.snapshots, false, output)
            .map(Some)
    }

    /// About one in `step` of the live values, from all over `entries`.
    fn sample_values(
        &self,
        entries: &SortedEntries<'_>,
        step: u64,
        now: Timestamp,
    ) -> Vec<Vec<u8>> {
        let step = step.max(1) as usize;
        // Even steps could fall in with a pattern, such as two kinds of record that alternate.
        let rank = |start: usize| start + ohbf::hash(&start.to_le_bytes()) as usize % step;
        let ranks = (0..entries.len()).step_by(step).map(rank);
        ranks
            .filter(|&rank| rank < entries.len())
            .map(|rank| entries.nth(rank))
            .filter(|it| !self.tombstones.hides(it.key, it.seq, SeqNo::MAX))
            .filter(|it| it.deadline().is_none_or(|deadline| deadline > now))
            .filter_map(|it| Some(it.kind.stored(it.value)?.value))
            .filter(|value| value.len() <= MAX_VALUE_BYTES)
            .map(<[u8]>::to_vec)
            .collect()
    }
}

/// Evenly spaced keys of a memtable, each with the bytes that it stands for.
struct Sampled<'a>(Vec<(&'a [u8], u64)>);

impl<'a> Sampled<'a> {
    fn new(entries: &SortedEntries<'a>) -> Self {
        let step = entries.len().div_ceil(SPLIT_SAMPLES).max(1);
        let sample = |rank| {
            let entry = entries.nth(rank);
            (
                entry.key,
                (step * (entry.key.len() + entry.value.len())) as u64,
            )
        };
        Self((0..entries.len()).step_by(step).map(sample).collect())
    }
}

impl KeyDistribution for Sampled<'_> {
    fn median(&self) -> Vec<u8> {
        let mut left = self.bytes_in(&KeyRange::default()) / 2;
        for &(key, bytes) in &self.0 {
            if bytes > left {
                return key.to_vec();
            }
            left -= bytes;
        }
        Vec::new()
    }

    fn bytes_in(&self, range: &KeyRange) -> u64 {
        let within = self.0.iter().filter(|(key, _)| range.contains(key));
        within.map(|(_, bytes)| bytes).sum()
    }
}
