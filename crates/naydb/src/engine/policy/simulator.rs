//! Drives the policy with no disk. Each simulated entry stands for thousands of real ones, so a
//! terabyte takes a moment.

use std::collections::{BTreeMap, HashMap};
use std::convert::Infallible;
use std::rc::Rc;

use super::Sizes;
use super::edit::Edit;
use super::plan::{Action, Compaction, Conditions};
use super::queue::{Demand, Queue};
use super::split::{KeyDistribution, split};
use crate::base::entry::SeqNo;
use crate::base::options::KeyspaceOptions;
use crate::base::range::KeyRange;
use crate::engine::tuning::GARBAGE_SHARE;
use crate::structures::range_tombstones::RangeTombstones;
use crate::table::{self, Described, Garbage, TableMeta};
use crate::tree::filter_bits::{Placement, table_settings};
use crate::tree::keyspace::read_credit_after;
use crate::tree::run::{self, Run};
use crate::tree::snapshot_list::SnapshotList;

/// The size of the real entries that one stands for.
const REAL_ENTRY_BYTES: u64 = 128;

#[derive(Clone, Copy)]
pub(super) struct Write {
    pub key: u64,
    pub bytes: u64,
    pub is_tombstone: bool,
}

#[derive(Clone)]
pub(super) struct SimTable(Rc<(TableMeta, Vec<(Write, SeqNo)>)>);

impl Described for SimTable {
    fn meta(&self) -> &TableMeta {
        &self.0.0
    }
}

impl SimTable {
    fn entries(&self, range: &KeyRange) -> &[(Write, SeqNo)] {
        let all = &self.0.1;
        let start = all.partition_point(|(write, _)| range.starts_after(&write.key.to_be_bytes()));
        let end = all.partition_point(|(write, _)| !range.ends_before(&write.key.to_be_bytes()));
        &all[start..end]
    }
}

impl KeyDistribution for BTreeMap<u64, Write> {
    fn median(&self) -> Vec<u8> {
        let (half, mut sum) = (self.bytes_in(&KeyRange::default()) / 2, 0);
        let median = self.values().find(|write| {
            sum += write.bytes;
            sum > half
        });
        median.map_or(0, |write| write.key).to_be_bytes().into()
    }

    fn bytes_in(&self, range: &KeyRange) -> u64 {
        let within = self
            .values()
            .filter(|it| range.contains(&it.key.to_be_bytes()));
        within.map(|write| write.bytes).sum()
    }
}

pub(super) struct Simulator {
    pub runs: Vec<Run<SimTable>>,
    sizes: Sizes,
    queue: Queue,
    /// The flush that last wrote each live key, and its size.
    live: HashMap<u64, (SeqNo, u64)>,
    pub live_bytes: u64,
    seq: SeqNo,
    tables_made: u64,
    pub flushed_bytes: u64,
    pub compacted_bytes: u64,
    pub wasted_by_reads: u64,
    read_credit: u64,
}

impl Simulator {
    pub fn new(memtable_bytes: u64, table_bytes: u64) -> Self {
        Self {
            runs: Vec::new(),
            sizes: Sizes {
                table_bytes,
                memtable_bytes,
                step_bytes: table_bytes,
            },
            queue: Queue::default(),
            live: HashMap::new(),
            live_bytes: 0,
            seq: 0,
            tables_made: 0,
            flushed_bytes: 0,
            compacted_bytes: 0,
            wasted_by_reads: 0,
            read_credit: 0,
        }
    }

    pub fn disk_bytes(&self) -> u64 {
        self.runs.iter().map(Run::bytes).sum()
    }

    pub fn filter_bits_per_key(&self) -> f64 {
        let metas = || self.runs.iter().flat_map(Run::metas);
        let bits: f64 = metas()
            .map(|meta| meta.bits_per_key * meta.entries as f64)
            .sum();
        bits / metas().map(|meta| meta.entries as f64).sum::<f64>()
    }

    pub fn flush(&mut self, writes: impl IntoIterator<Item = Write>) {
        let memtable: BTreeMap<_, _> = writes.into_iter().map(|it| (it.key, it)).collect();
        self.seq += 1;
        let mut replaced = Vec::new();
        for write in memtable.values() {
            let old = if write.is_tombstone {
                self.live.remove(&write.key)
            } else {
                self.live.insert(write.key, (self.seq, write.bytes))
            };
            self.live_bytes += if write.is_tombstone { 0 } else { write.bytes };
            self.live_bytes -= old.map_or(0, |(_, bytes)| bytes);
            replaced.extend(old.map(|_| write.key));
        }
        self.estimate_garbage(&replaced);

        let mut tables = Vec::new();
        for part in split(&memtable, &self.runs, &self.sizes) {
            let within = memtable
                .values()
                .filter(|it| part.contains(&it.key.to_be_bytes()));
            let entries: Vec<_> = within.map(|&write| (write, self.seq)).collect();
            if !entries.is_empty() {
                let meta = self.describe(0, &entries, 0.0);
                let placement = Placement::of_flush(&self.runs, &meta.range(), meta.entries);
                tables.extend(self.write_tables(&entries, bits_of(&placement)));
            }
        }
        let bytes = table::total_bytes(&tables);
        self.flushed_bytes += bytes;
        self.runs.insert(0, Run::new(0, tables));
        self.read_credit = read_credit_after(self.read_credit, bytes, self.disk_bytes());
    }

    /// Forgets all that the manifest does not hold.
    pub fn reopen(&mut self) {
        self.queue = Queue::default();
    }

    /// Takes one step, and returns what it wrote, if any was due.
    pub fn step(&mut self) -> Option<u64> {
        let (snapshots, range_tombstones) = (&SnapshotList::NONE, &RangeTombstones::default());
        let demand = Demand {
            snapshots,
            garbage_share: GARBAGE_SHARE,
            range_tombstones,
            wasted_bytes: self.wasted_by_reads,
            read_credit: self.read_credit,
        };
        self.queue.has_new_garbage = true;
        self.queue.forget_finished(&self.runs);
        self.queue.start_if_due(&self.runs, &demand, &self.sizes);
        let task = self.queue.next_turn(|_| true)?;
        let (id, compaction) = (task.id, task.compaction.clone());
        let conditions = Conditions {
            sizes: self.sizes,
            snapshots,
            range_tombstones,
            filter_bits: bits_of(&compaction.budget),
        };
        let step = compaction.plan_step(&self.runs, &conditions);
        let mut edit = Edit::new(&step.actions);
        let reached = match step.actions.last() {
            Some(Action::Merge(range)) => self.merge(&compaction, range, &mut edit),
            _ => step.end,
        };
        assert!(reached > compaction.from, "a step must get somewhere");
        self.runs = edit.apply(&compaction, &self.runs);
        self.read_credit -= compaction.read_credit_due();
        self.queue.end_step(id, Some(Ok(reached)));
        let written = edit.written.iter().map(|table| table.meta().bytes).sum();
        self.compacted_bytes += written;
        Some(written)
    }

    /// Panics unless each run is in order and the newest entries are exactly the live keys.
    pub fn check(&self) {
        let mut newest = HashMap::new();
        for run in self.runs.iter().rev() {
            assert!(
                run.tables
                    .is_sorted_by(|a, b| a.meta().largest_key < b.meta().smallest_key)
            );
            for &(write, seq) in run.tables.iter().flat_map(|table| &table.0.1) {
                if write.is_tombstone {
                    newest.remove(&write.key)
                } else {
                    newest.insert(write.key, (seq, write.bytes))
                };
            }
        }
        assert!(newest == self.live);
    }

    /// Returns where it stopped.
    fn merge(
        &mut self,
        compaction: &Compaction,
        range: &KeyRange,
        edit: &mut Edit<SimTable>,
    ) -> Vec<u8> {
        let (position, runs) = (compaction.position(&self.runs), self.runs.clone());
        let is_bottom = !run::any_overlap(&runs[position.end..], range);
        let mut entries = Vec::new();
        for run in &runs[position.clone()] {
            let tables = &run.tables[run.overlapping(range)];
            entries.extend(tables.iter().flat_map(|table| table.entries(range)));
        }
        entries.sort_by_key(|(write, _): &(Write, SeqNo)| write.key);
        entries.dedup_by_key(|(write, _)| write.key);

        let (mut kept, mut bytes, mut merged) = (Vec::new(), 0, range.clone());
        for (write, seq) in entries {
            if bytes >= self.sizes.step_bytes {
                merged.end = Some(write.key.to_be_bytes().into());
                break;
            }
            if !(write.is_tombstone && is_bottom) {
                kept.push((write, seq));
                bytes += write.bytes;
            }
        }
        edit.written = self.write_tables(&kept, bits_of(&compaction.placement));
        let start = merged.end.clone().expect("a merge has an end");
        let rest = KeyRange { start, end: None };
        for run in &runs[position] {
            let trim = |table: &SimTable| Ok::<_, Infallible>(self.redescribe(table, &rest));
            let Ok(()) = edit.consume(run, &merged, trim);
        }
        rest.start
    }

    fn estimate_garbage(&mut self, replaced: &[u64]) {
        for index in 0..self.runs.len() {
            let holders = replaced
                .iter()
                .filter_map(|key| self.runs[index].table_for(&key.to_be_bytes()));
            let holders: Vec<_> = holders.map(|table| table.meta().number).collect();
            if !holders.is_empty() {
                let update = |table: &SimTable| {
                    if holders.contains(&table.meta().number) {
                        self.redescribe(table, &KeyRange::default())
                    } else {
                        table.clone()
                    }
                };
                self.runs[index].tables = self.runs[index].tables.iter().map(update).collect();
            }
        }
    }

    fn write_tables(&mut self, mut entries: &[(Write, SeqNo)], bits: f64) -> Vec<SimTable> {
        let mut tables = Vec::new();
        while !entries.is_empty() {
            let mut bytes = 0;
            let fitting = entries.iter().take_while(|(write, _)| {
                bytes += write.bytes;
                bytes - write.bytes < self.sizes.table_bytes
            });
            let (these, rest) = entries.split_at(fitting.count());
            self.tables_made += 1;
            tables.push(SimTable(Rc::new((
                self.describe(self.tables_made, these, bits),
                these.into(),
            ))));
            entries = rest;
        }
        tables
    }

    /// The part of `table` in `range`, with a fresh estimate of its garbage.
    fn redescribe(&self, table: &SimTable, range: &KeyRange) -> SimTable {
        let (old, entries) = (table.meta(), table.entries(range));
        let part = self.describe(old.number, entries, old.bits_per_key);
        let hidden = self.hidden_bytes(entries);
        let meta = TableMeta {
            smallest_key: part.smallest_key,
            trimmed_bytes: old.bytes - part.bytes,
            garbage: garbage_of(hidden, old),
            ..old.clone()
        };
        SimTable(Rc::new((meta, entries.into())))
    }

    fn describe(&self, number: u64, entries: &[(Write, SeqNo)], bits_per_key: f64) -> TableMeta {
        let bytes_of = |is_tombstone| -> u64 {
            let writes = entries
                .iter()
                .filter(|(write, _)| write.is_tombstone == is_tombstone);
            writes.map(|(write, _)| write.bytes).sum()
        };
        let (bytes, tombstone_bytes) = (bytes_of(false) + bytes_of(true), bytes_of(true));
        let mut meta = TableMeta {
            number,
            bytes,
            entries: bytes.div_ceil(REAL_ENTRY_BYTES),
            tombstones: tombstone_bytes.div_ceil(REAL_ENTRY_BYTES),
            tombstone_bytes,
            smallest_key: entries[0].0.key.to_be_bytes().into(),
            largest_key: entries[entries.len() - 1].0.key.to_be_bytes().into(),
            bits_per_key,
            ..TableMeta::default()
        };
        meta.garbage = garbage_of(self.hidden_bytes(entries), &meta);
        meta
    }

    fn hidden_bytes(&self, entries: &[(Write, SeqNo)]) -> u64 {
        let is_live = |write: &Write, seq| self.live.get(&write.key) == Some(&(seq, write.bytes));
        let hidden = entries
            .iter()
            .filter(|(write, seq)| !write.is_tombstone && !is_live(write, *seq));
        hidden.map(|(write, _)| write.bytes).sum()
    }
}

/// Marks the last samples, which trimming reaches last.
fn garbage_of(hidden_bytes: u64, meta: &TableMeta) -> Garbage {
    let count = (hidden_bytes * meta.samples() / meta.bytes) as u32;
    Garbage {
        overwritten: !u64::MAX.unbounded_shr(count) >> (u64::BITS - meta.samples() as u32),
        ..Garbage::default()
    }
}

fn bits_of(placement: &Placement) -> f64 {
    table_settings(0, &KeyspaceOptions::new(), placement).bits_per_key
}
