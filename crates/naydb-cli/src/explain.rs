//! `naydb explain`: words for what the store observed during one real lookup.

use std::ffi::OsString;
use std::io::{self, Write};

use anyhow::Result;
use clap::Args;
use naydb::{BlockRead, FilterProbe, Outcome, Place, ProbedBit, Step};
use serde::Serialize;

use crate::expiry::show_deadline;
use crate::output::{Out, Style, counted, filter_family, number, show_start};
use crate::record::Record;
use crate::spelling::Spelling;
use crate::store::{Dir, OneKeyspace};

/// Show one lookup: the hash, each filter's bits and each block read
#[derive(Args)]
#[command(after_help = "Exits with 0 whether or not the key is there.

JSON fields: `key`, `value` (if found), `found`, `hash` (hexadecimal), `steps`, `cost`.
  A step: `place`, `table`, `filter`, `unknown_filter`, `blocks` (each `index`, `offset`, `bytes`),
    `outcome` (out_of_range, filtered, hit, tombstone, range_deleted, expired, false_positive, or
    missing where there is no filter)
  A place: `kind` is memtable with `index`, or run with `level` and `run`
  A filter: `kind`, `name`, `maybe`, `block`, `blocks`, `bits` (each `partition_size`, `bit`, `set`)
  The cost: `filter_probes`, `false_positives`, `blocks_read`, `bytes_read`

A value that expires also has the field naydb_deadline.

Examples:
  naydb explain data user:1
  naydb explain data user:1 --json | jq '.steps[].outcome'")]
pub struct Explain {
    #[command(flatten)]
    dir: Dir,
    /// The key to look up
    #[arg(allow_negative_numbers = true)]
    key: OsString,
    #[command(flatten)]
    keyspace: OneKeyspace,
    #[command(flatten)]
    spelling: Spelling,
    #[command(flatten)]
    style: Style,
}

#[derive(Serialize)]
struct Report<'a> {
    #[serde(flatten)]
    record: Record<'a>,
    found: bool,
    /// In hexadecimal, because many JSON readers round integers above 2^53.
    hash: String,
    steps: Vec<StepReport<'a>>,
    cost: Cost,
}

#[derive(Serialize)]
struct StepReport<'a> {
    place: Place,
    table: Option<u64>,
    filter: Option<ProbeReport<'a>>,
    unknown_filter: Option<&'a str>,
    blocks: &'a [BlockRead],
    outcome: Outcome,
}

#[derive(Serialize)]
struct ProbeReport<'a> {
    kind: &'a str,
    name: &'a str,
    maybe: bool,
    block: Option<u64>,
    blocks: Option<u64>,
    bits: &'a [ProbedBit],
}

impl<'a> StepReport<'a> {
    fn of(step: &'a Step) -> Self {
        Self {
            place: step.place,
            table: step.table,
            filter: step.filter.as_ref().map(|probe| ProbeReport {
                kind: filter_family(&probe.kind),
                name: probe.kind.name(),
                maybe: probe.maybe,
                block: probe.block,
                blocks: probe.blocks,
                bits: &probe.bits,
            }),
            unknown_filter: step.unknown_filter.as_deref(),
            blocks: &step.blocks,
            outcome: step.outcome,
        }
    }
}

/// Sums over the steps, under the names that `stats` gives them.
#[derive(Serialize, Default)]
struct Cost {
    filter_probes: u64,
    false_positives: u64,
    blocks_read: u64,
    bytes_read: u64,
}

impl Cost {
    fn of(steps: &[Step]) -> Self {
        let mut cost = Self::default();
        for step in steps {
            cost.filter_probes += u64::from(step.filter.is_some());
            cost.false_positives += u64::from(step.outcome == Outcome::FalsePositive);
            cost.blocks_read += step.blocks.len() as u64;
            cost.bytes_read += step.blocks.iter().map(|block| block.bytes).sum::<u64>();
        }
        cost
    }
}

impl Explain {
    pub fn run(self) -> Result<()> {
        let key = self.spelling.argument(&self.key)?;
        let keyspace = self.keyspace.find(&self.dir.read()?)?;
        // Asked second, it would say "none" of a value that expired in between.
        let deadline = keyspace.deadline(&key)?;
        let explanation = keyspace.explain(&key)?;
        let deadline = deadline.filter(|_| explanation.value.is_some());
        let value = explanation.value.as_deref();
        if value.is_none() {
            self.spelling.warn_of_escapes(&key);
        }
        let report = Report {
            record: Record::new(&key, value, self.spelling).until(deadline),
            found: value.is_some(),
            hash: format!("{:016x}", explanation.hash),
            steps: explanation.steps.iter().map(StepReport::of).collect(),
            cost: Cost::of(&explanation.steps),
        };
        self.style.print(&report, |out| {
            writeln!(out, "key     {}", show_start(&key, self.spelling))?;
            writeln!(out, "hash    0x{}", report.hash)?;
            explanation
                .steps
                .iter()
                .try_for_each(|step| write_step(out, step))?;
            match value {
                Some(value) => {
                    let length = counted(value.len() as u64, "byte");
                    writeln!(
                        out,
                        "\nresult  found, {length}: {}",
                        show_start(value, self.spelling)
                    )?;
                }
                None => writeln!(out, "\nresult  not found")?,
            }
            if let Some(deadline) = deadline {
                writeln!(out, "expires {}", show_deadline(deadline))?;
            }
            writeln!(
                out,
                "cost    1 hash, {}, {} read, {}",
                counted(report.cost.filter_probes, "filter probe"),
                counted(report.cost.blocks_read, "data block"),
                counted(report.cost.false_positives, "false positive"),
            )
        })
    }
}

fn write_step(out: &mut Out, step: &Step) -> io::Result<()> {
    match step.place {
        Place::Memtable { index, .. } => write!(out, "\nmemtable {index}")?,
        Place::Run { level, run, .. } => write!(out, "\nlevel {level}, run {run}")?,
        ref other => write!(out, "\n{other:?}")?,
    }
    match step.table {
        Some(table) => writeln!(out, ", table {table}")?,
        None => writeln!(out)?,
    }
    match &step.filter {
        Some(probe) => write_probe(out, probe)?,
        None if let Some(name) = &step.unknown_filter => writeln!(
            out,
            "  filter   {name}, which is unknown here and was not asked"
        )?,
        None if step.table.is_some() => writeln!(out, "  filter   none")?,
        None => {}
    }
    for block in &step.blocks {
        let (bytes, offset) = (counted(block.bytes, "byte"), number(block.offset));
        writeln!(
            out,
            "  read     data block {}: {bytes} at offset {offset}",
            block.index
        )?;
    }
    let outcome = match step.outcome {
        Outcome::OutOfRange => "skipped by range: no table of this run spans the key",
        Outcome::Filtered => "skipped by the filter",
        Outcome::Hit => "hit",
        Outcome::Tombstone => "tombstone: the key was deleted",
        Outcome::FalsePositive => "false positive: the key is not here",
        Outcome::Missing => "the key is not here",
        Outcome::RangeDeleted => "deleted: a value is here, but a later range delete covers it",
        Outcome::Expired => "expired: a value is here, but its deadline has passed",
        ref other => &format!("{other:?}"),
    };
    writeln!(out, "  outcome  {outcome}")
}

fn write_probe(out: &mut Out, probe: &FilterProbe) -> io::Result<()> {
    match probe.block.zip(probe.blocks) {
        Some((block, blocks)) => {
            writeln!(out, "  filter   {}, block {block} of {blocks}", probe.kind)?
        }
        None => writeln!(out, "  filter   {}", probe.kind)?,
    }
    if !probe.bits.is_empty() {
        let mut write_row = |label: &str, cell: fn(&ProbedBit) -> u64| {
            let cells: String = probe
                .bits
                .iter()
                .map(|bit| format!(" {:>3}", cell(bit)))
                .collect();
            writeln!(out, "           {label:<14}{cells}")
        };
        write_row("partition size", |probed| probed.partition_size.into())?;
        write_row("bit", |probed| probed.bit.into())?;
        write_row("value", |probed| probed.set.into())?;
    }
    writeln!(
        out,
        "  verdict  {}",
        if probe.maybe { "maybe" } else { "absent" }
    )
}
