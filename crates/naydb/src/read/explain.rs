//! Records one lookup, step by step.

use std::ops::Range;

use super::Reader;
use super::get::lookup;
use super::observer::Observer;
use crate::base::entry::Query;
use crate::base::error::Result;
use crate::base::options::FilterKind;
use crate::base::stats::Outcome;
use crate::base::value::Value;
use crate::memtable::Memtable;
use crate::structures::counters::Counts;
use crate::table::TableReader;
use crate::table::filter::TableFilter;
use crate::tree::shape::Candidate;

/// What one lookup did, from [`Keyspace::explain`](crate::Keyspace::explain).
#[derive(Debug, Clone, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Explanation {
    /// The key's one hash, which every filter uses.
    pub hash: u64,
    /// Each memtable and run that was consulted, in order.
    pub steps: Vec<Step>,
    /// The answer.
    pub value: Option<Value>,
}

/// A lookup's visit to one memtable or run.
#[derive(Debug, Clone, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Step {
    /// Which one.
    pub place: Place,
    /// The number of the run's table whose range holds the key.
    pub table: Option<u64>,
    /// What its filter said, if one was asked.
    pub filter: Option<FilterProbe>,
    /// The name of the table's filter, if this program does not know it and so could not ask.
    pub unknown_filter: Option<String>,
    /// The data blocks that were read.
    pub blocks: Vec<BlockRead>,
    /// How it ended.
    pub outcome: Outcome,
}

/// A memtable or a run.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize),
    serde(tag = "kind", rename_all = "snake_case")
)]
#[non_exhaustive]
pub enum Place {
    /// A memtable that holds anything.
    #[non_exhaustive]
    Memtable {
        /// 0 is the newest.
        index: usize,
    },
    /// A sorted run of tables.
    #[non_exhaustive]
    Run {
        /// Its level.
        level: usize,
        /// 0 is the keyspace's newest run.
        run: usize,
    },
}

/// One question to a filter.
#[derive(Debug, Clone, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct FilterProbe {
    /// The kind of filter.
    pub kind: FilterKind,
    /// Its verdict: `false` is "certainly not here".
    pub maybe: bool,
    /// The 64-byte block that the hash chose. This and the rest are given for an OHBF.
    pub block: Option<u64>,
    /// How many blocks the filter has.
    pub blocks: Option<u64>,
    /// The key's bit in each partition of that block.
    pub bits: Vec<ProbedBit>,
}

/// The key's bit in one partition.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct ProbedBit {
    /// The partition's size in bits.
    pub partition_size: u32,
    /// The bit within the partition.
    pub bit: u32,
    /// Whether it is set.
    pub set: bool,
}

/// One data block that a lookup read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct BlockRead {
    /// Its index in the table.
    pub index: usize,
    /// Where it starts in the file.
    pub offset: u64,
    /// Its size in the file.
    pub bytes: u64,
}

impl Reader<'_> {
    pub fn explain(&self, key: &[u8]) -> Result<Explanation> {
        let query = Query::new(key, self.seq);
        let counts = self.identity.counters.local();
        let mut recorder = Recorder {
            counts,
            hash: query.hash,
            steps: Vec::new(),
            blocks: Vec::new(),
            runs: 0,
        };
        let value = lookup(self.view, &query, &mut recorder, |it| it.value.into())?;
        Ok(Explanation {
            hash: query.hash,
            steps: recorder.steps,
            value,
        })
    }
}

struct Recorder<'a> {
    counts: &'a Counts,
    hash: u64,
    steps: Vec<Step>,
    /// Of the run now being searched.
    blocks: Vec<BlockRead>,
    runs: usize,
}

impl Observer for Recorder<'_> {
    fn counts(&self) -> &Counts {
        self.counts
    }

    fn lookup(&mut self) {
        self.counts.lookup();
    }

    fn memtable(&mut self, memtable: &Memtable, outcome: Outcome) {
        self.counts.memtable(memtable, outcome);
        let (place, filter) = (
            Place::Memtable {
                index: self.steps.len(),
            },
            Some(with_bits(&memtable.explain_filter(self.hash), outcome)),
        );
        self.steps.push(Step {
            place,
            table: None,
            filter,
            unknown_filter: None,
            blocks: Vec::new(),
            outcome,
        });
    }

    fn block(&mut self, candidate: &Candidate, index: usize, span: Range<u64>) {
        self.blocks.push(BlockRead {
            index,
            offset: span.start,
            bytes: span.end - span.start,
        });
        self.counts.block(candidate, index, span);
    }

    fn run(&mut self, candidate: &Candidate, outcome: Outcome, has_filter: bool) {
        self.counts.run(candidate, outcome, has_filter);
        let table = candidate.table.as_deref();
        let reader = table.and_then(|table| table.reader_if_open());
        let unknown_filter = reader.and_then(TableReader::unknown_filter);
        self.steps.push(Step {
            place: Place::Run {
                level: candidate.level,
                run: self.runs,
            },
            table: table.map(|table| table.number),
            filter: reader.and_then(|reader| describe(reader, self.hash, outcome)),
            unknown_filter: unknown_filter.map(|name| name.as_str().to_owned()),
            blocks: std::mem::take(&mut self.blocks),
            outcome,
        });
        self.runs += 1;
    }
}

fn verdict(kind: FilterKind, outcome: Outcome) -> FilterProbe {
    FilterProbe {
        kind,
        maybe: outcome != Outcome::Filtered,
        block: None,
        blocks: None,
        bits: Vec::new(),
    }
}

fn describe(table: &TableReader, hash: u64, outcome: Outcome) -> Option<FilterProbe> {
    match &table.filter {
        TableFilter::None => None,
        TableFilter::Bloom(_) | TableFilter::Custom(_) => {
            Some(verdict(table.footer.filter_kind, outcome))
        }
        TableFilter::Ohbf(filter) => Some(with_bits(&filter.explain_hash(hash), outcome)),
    }
}

fn with_bits(probe: &ohbf::Probe, outcome: Outcome) -> FilterProbe {
    let bits = probe.bits.iter().map(|bit| ProbedBit {
        partition_size: bit.partition_size,
        bit: bit.bit,
        set: bit.set,
    });
    FilterProbe {
        block: Some(probe.block),
        blocks: Some(probe.blocks),
        bits: bits.collect(),
        ..verdict(FilterKind::Ohbf, outcome)
    }
}
