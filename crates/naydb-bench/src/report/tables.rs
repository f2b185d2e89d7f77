//! The tables of each experiment on stores.

use indicatif::HumanBytes;

use super::curves::families;
use super::names;
use super::stores::Stores;
use crate::filter::Filter;
use crate::format::{count, high_percent, number, percent, whole};
use crate::results::{Pass, Passes, Row};
use crate::settings::Experiment;
use crate::table::{Table, TableOf};

const NS: f64 = 1.0;
const US: f64 = 1e3;

pub(super) fn of(stores: &Stores) -> Vec<Table> {
    let tables = match stores.settings.experiment {
        Experiment::Compare => vec![rates(stores), warm(stores), cold(stores), curve(stores)],
        Experiment::Trace => vec![
            replay(stores),
            rates(stores),
            warm(stores),
            reads_and_writes(stores),
            cold(stores),
            curve(stores),
        ],
        Experiment::Ycsb => vec![workloads(stores), reads_and_writes(stores)],
        Experiment::Memory => unreachable!("it has a report of its own"),
        Experiment::Monkey => vec![growth(stores)],
        Experiment::Skew => vec![rates(stores), repeats(stores)],
        Experiment::Sweep => vec![
            rates(stores),
            means(stores, &warm_lines(stores), |pass| Some(pass.wasted_reads))
                .titled("Wasted reads a lookup"),
            means(stores, &warm_lines(stores), |pass| Some(pass.mean_ns))
                .titled("Warm: mean ns a lookup"),
            means(stores, &cold_lines(stores), |pass| Some(pass.mean_ns / US))
                .titled("Cold: mean µs a lookup"),
            means(stores, &cold_lines(stores), Pass::kernel_pages)
                .titled("Cold: pages read a lookup, by the kernel's count"),
        ],
    };
    tables.into_iter().flatten().collect()
}

/// For each piece of advice: no filter, and the advised size between its two neighbours.
pub(super) fn support(stores: &Stores) -> Option<Table> {
    let mut lines = Vec::new();
    for (load, advice) in stores.loads().iter().filter_map(|load| {
        let mut all = stores.advice.iter();
        Some((load, all.find(|it| it.miss_ratio == load[0].miss_ratio)?))
    }) {
        for family in families(load) {
            let shown = match family.iter().position(|row| row.variant == advice.variant) {
                Some(at) => &family[at.saturating_sub(1)..family.len().min(at + 2)],
                None if family[0].variant.filter == Filter::NONE => &family,
                None => continue,
            };
            lines.extend(shown.iter().map(|&row| (row, advice)));
        }
    }
    let mean = |pass: &Option<Pass>, unit_ns: f64| Some(number(pass.as_ref()?.mean_ns / unit_ns));
    TableOf::new(lines)
        .label("keys", |(row, _)| names::mix(row))
        .label("filter", |(row, advice)| {
            match row.variant == advice.variant {
                true => format!("{} *", row.variant),
                false => row.variant.to_string(),
            }
        })
        .figure("wasted reads", |(row, _)| {
            Some(number(row.warm.mixed.as_ref()?.wasted_reads))
        })
        .figure("limit", |(_, advice)| Some(number(advice.limit)))
        .figure("size", |(row, _)| {
            Some(HumanBytes(row.filter_bytes).to_string())
        })
        .figure("warm ns", |(row, _)| mean(&row.warm.mixed, NS))
        .figure("cold µs", |(row, _)| mean(&row.cold.as_ref()?.mixed, US))
        .titled("The advised size (*) beside its neighbours")
}

/// One pass of a row.
struct Line<'a> {
    row: &'a Row,
    keys: String,
    pass: &'a Pass,
}

impl Line<'_> {
    fn shares_store(&self, row: &Row) -> bool {
        (self.row.variant, self.row.threads) == (row.variant, row.threads)
    }
}

/// Rows that differ only in miss ratio share their absent and present passes, listed once here.
fn lines<'a>(stores: &'a Stores, passes: impl Fn(&'a Row) -> Option<&'a Passes>) -> Vec<Line<'a>> {
    let mut lines: Vec<Line> = Vec::new();
    for row in stores
        .results
        .iter()
        .filter(|row| stores.was_asked_for(row.variant))
    {
        for (keys, pass) in passes(row)
            .into_iter()
            .flat_map(|passes| names::named(row, passes))
        {
            if !lines
                .iter()
                .any(|line| line.shares_store(row) && line.keys == keys)
            {
                lines.push(Line { row, keys, pass });
            }
        }
    }
    lines
}

fn warm_lines(stores: &Stores) -> Vec<Line<'_>> {
    lines(stores, |row| Some(&row.warm))
}

/// Cold lookups run on one thread, whatever the row's count.
fn cold_lines(stores: &Stores) -> Vec<Line<'_>> {
    lines(stores, |row| {
        row.cold
            .as_ref()
            .filter(|_| row.threads == stores.settings.threads[0])
    })
}

fn threads(stores: &Stores, row: &Row) -> Option<String> {
    (stores.settings.threads != [1]).then(|| row.threads.to_string())
}

impl<'a> TableOf<&'a Row> {
    fn stores(rows: impl IntoIterator<Item = &'a Row>) -> Self {
        Self::new(rows)
            .label("filter", |row| row.variant.to_string())
            .figure("size", |row| Some(HumanBytes(row.filter_bytes).to_string()))
            .figure("real bits", |row| {
                Some(format!("{:.2}", row.actual_bits_per_key))
            })
    }

    fn rates(self) -> Self {
        self.figure("skipped", |row| row.rates.skipped_share.map(high_percent))
            .figure("predicted", |row| row.rates.predicted_rate.map(percent))
            .figure("measured", |row| row.rates.measured_rate.map(percent))
    }
}

impl<'a> TableOf<Line<'a>> {
    fn passes(lines: Vec<Line<'a>>, heading: &str) -> Self {
        Self::new(lines)
            .label("filter", |line| line.row.variant.to_string())
            .label(heading, |line| line.keys.clone())
    }

    fn mean(self, unit_ns: f64) -> Self {
        self.figure("mean", |line| Some(number(line.pass.mean_ns / unit_ns)))
    }

    fn percentiles(self, unit_ns: f64) -> Self {
        let scaled = |ns: Option<u64>| ns.map(|ns| number(ns as f64 / unit_ns));
        self.figure("p50", |line| scaled(line.pass.p50_ns))
            .figure("p99", |line| scaled(line.pass.p99_ns))
            .figure("p99.9", |line| scaled(line.pass.p999_ns))
    }

    fn block_reads(self) -> Self {
        self.figure("block reads", |line| Some(number(line.pass.blocks_read)))
    }

    fn throughput(self, heading: &str) -> Self {
        self.figure(heading, |line| Some(whole(line.pass.per_second)))
    }
}

fn rates(stores: &Stores) -> Option<Table> {
    TableOf::stores(
        stores
            .each_store()
            .into_iter()
            .filter(|row| stores.was_asked_for(row.variant)),
    )
    .figure("range skips", |row| {
        Some(format!("{:.3}", row.warm.absent.as_ref()?.range_skips))
    })
    .figure("block reads", |row| {
        Some(number(row.warm.absent.as_ref()?.blocks_read))
    })
    .rates()
    .figure("95% interval", |row| {
        Some(format!(
            "{}-{}",
            number(100.0 * row.rates.rate_low?),
            percent(row.rates.rate_high?)
        ))
    })
    .figure("build ns", |row| Some(number(row.build_ns?.value)))
    .titled("An absent key: reads, the share that the filter skipped, and its false-positive rate")
}

fn growth(stores: &Stores) -> Option<Table> {
    let wasted = |row: &Row| Some(row.warm.absent.as_ref()?.wasted());
    TableOf::stores(&stores.results)
        .figure("keys", |row| Some(count(row.entries)))
        .figure("levels", |row| Some(count(row.runs)))
        .figure("wasted reads", |row| Some(number(wasted(row)?.value)))
        .figure("95% interval", |row| {
            Some(format!(
                "{}-{}",
                number(wasted(row)?.low),
                number(wasted(row)?.high)
            ))
        })
        .figure("warm ns", |row| {
            Some(number(row.warm.absent.as_ref()?.mean_ns))
        })
        .titled("An absent key, as the tree grows")
}

fn repeats(stores: &Stores) -> Option<Table> {
    TableOf::passes(warm_lines(stores), "keys")
        .figure("all rounds", |line| Some(number(line.pass.wasted_reads)))
        .figure("median round", |line| {
            Some(number(line.pass.wasted_reads_median))
        })
        .figure("worst round", |line| {
            Some(number(line.pass.wasted_reads_max))
        })
        .titled("Wasted reads a lookup, for absent keys that never repeat and for those that do")
}

fn warm(stores: &Stores) -> Option<Table> {
    TableOf::passes(warm_lines(stores), "keys")
        .figure("threads", |line| threads(stores, line.row))
        .block_reads()
        .mean(NS)
        .figure("quartiles", |line| {
            let Pass {
                mean_low_ns,
                mean_high_ns,
                ..
            } = *line.pass;
            Some(format!("{}-{}", whole(mean_low_ns), whole(mean_high_ns)))
        })
        .percentiles(NS)
        .throughput("a second")
        .titled(match stores.settings.experiment {
            Experiment::Trace => "Warm: ns a lookup; the trace rows include their puts",
            _ => "Warm: ns a lookup",
        })
}

fn cold(stores: &Stores) -> Option<Table> {
    TableOf::passes(cold_lines(stores), "keys")
        .block_reads()
        .mean(US)
        .percentiles(US)
        .figure("store bytes", |line| Some(whole(line.pass.bytes_read)))
        .figure("kernel bytes", |line| {
            line.pass.kernel_bytes_read.map(whole)
        })
        .figure("kernel pages", |line| line.pass.kernel_pages().map(number))
        .titled("Cold: µs a lookup, and what it read by the store's count and the kernel's")
}

fn curve(stores: &Stores) -> Option<Table> {
    let mean = |pass: &Option<Pass>, unit_ns: f64| Some(number(pass.as_ref()?.mean_ns / unit_ns));
    let sizes = stores.curve(Filter::OHBF, stores.settings.allocations[0]);
    if sizes.len() < 2 {
        return None;
    }
    TableOf::stores(sizes)
        .rates()
        .figure("absent ns", |row| mean(&row.warm.absent, NS))
        .figure("present ns", |row| mean(&row.warm.present, NS))
        .figure("cold absent µs", |row| {
            mean(&row.cold.as_ref()?.absent, US)
        })
        .titled("OHBF by bits a key")
}

/// A line for each store and a column for each kind of key.
fn means<'a>(
    stores: &Stores,
    lines: &[Line<'a>],
    figure: fn(&Pass) -> Option<f64>,
) -> TableOf<&'a Row> {
    let by_store: Vec<_> = lines.chunk_by(|a, b| a.shares_store(b.row)).collect();
    let mut table = TableOf::new(by_store.iter().map(|lines| lines[0].row))
        .label("filter", |row| row.variant.to_string());
    if lines
        .iter()
        .any(|line| line.row.threads != lines[0].row.threads)
    {
        table = table.figure("threads", |row| threads(stores, row));
    }
    for column in by_store.first().copied().unwrap_or_default() {
        table = table.figure(&column.keys, |row| {
            let line = lines
                .iter()
                .find(|line| line.shares_store(row) && line.keys == column.keys)?;
            figure(line.pass).map(number)
        });
    }
    table
}

fn replay(stores: &Stores) -> Option<Table> {
    let asked = stores
        .results
        .iter()
        .filter(|row| stores.was_asked_for(row.variant));
    let mixed = asked.filter_map(|row| Some((row, row.warm.mixed.as_ref()?)));
    TableOf::new(mixed)
        .label("filter", |(row, _)| row.variant.to_string())
        .figure("absent", |(row, _)| Some(percent(row.miss_ratio)))
        .figure("ended in memtable", |(_, pass)| {
            Some(percent(pass.ended.memtable))
        })
        .figure("in tables", |(_, pass)| {
            Some(percent(pass.ended.levels.iter().sum()))
        })
        .figure("block reads", |(_, pass)| Some(number(pass.blocks_read)))
        .figure("futile reads skipped", |(_, pass)| {
            pass.skipped_share.map(high_percent)
        })
        .titled("An access of the trace")
}

fn workloads(stores: &Stores) -> Option<Table> {
    TableOf::passes(warm_lines(stores), "workload")
        .figure("threads", |line| Some(line.row.threads.to_string()))
        .figure("real bits", |line| {
            Some(format!("{:.2}", line.row.actual_bits_per_key))
        })
        .throughput("a second")
        .mean(NS)
        .percentiles(NS)
        .block_reads()
        .figure("skipped", |line| line.pass.skipped_share.map(high_percent))
        .figure("writer's puts/s", |line| {
            line.row.writes_per_second.map(whole)
        })
        .titled("Workloads: operations a second, and ns an operation")
}

fn reads_and_writes(stores: &Stores) -> Option<Table> {
    let mut lines = warm_lines(stores);
    lines.retain(|line| line.pass.writes.is_some());
    let mut table =
        TableOf::passes(lines, "workload").figure("threads", |line| threads(stores, line.row));
    for kind in ["read", "write"] {
        let latency = |line: &Line| match kind {
            "read" => line.pass.reads.clone(),
            _ => line.pass.writes.clone(),
        };
        let ns = |ns: Option<u64>| Some(number(ns? as f64));
        table = table
            .figure(&format!("{kind} mean"), |line| {
                Some(number(latency(line)?.mean_ns))
            })
            .figure("p50", |line| ns(latency(line)?.p50_ns))
            .figure("p99", |line| ns(latency(line)?.p99_ns))
            .figure("p99.9", |line| ns(latency(line)?.p999_ns));
    }
    table.titled("Reads and writes apart: ns a call")
}
