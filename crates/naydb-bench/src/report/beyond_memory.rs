//! The report on stores that are larger than their memory.

use serde::Serialize;

use super::plot::{self, Chart, Key, Mark};
use super::setup::{self, KeysUsed};
use super::verdict::Verdict;
use super::{Section, names};
use crate::filter::Filter;
use crate::format::{count, duration, list, number, size, whole};
use crate::interval::Interval;
use crate::lab::Lab;
use crate::results::ConfinedRow;
use crate::rounds::Ratio;
use crate::settings::Settings;
use crate::table::{Table, TableOf};

#[derive(Debug, Serialize)]
pub(crate) struct BeyondMemory {
    settings: Settings,
    keys: KeysUsed,
    memory_bytes: u64,
    pub(super) rows: Vec<ConfinedRow>,
}

impl BeyondMemory {
    /// The `rows` of one miss ratio lie together.
    pub(crate) fn new(lab: &Lab, memory_bytes: u64, rows: Vec<ConfinedRow>) -> Self {
        Self {
            settings: lab.settings_as_run(),
            keys: KeysUsed::new(lab.data),
            memory_bytes,
            rows,
        }
    }

    fn loads(&self) -> impl Iterator<Item = &[ConfinedRow]> {
        self.rows.chunk_by(|a, b| a.miss_ratio == b.miss_ratio)
    }

    fn tables_over_memory(&self) -> f64 {
        self.rows[0].table_bytes as f64 / self.memory_bytes as f64
    }
}

fn with(load: &[ConfinedRow], filter: Filter) -> Option<&ConfinedRow> {
    load.iter().find(|row| row.variant.filter == filter)
}

/// Sets a filter, OHBF if it was tried, beside no filter.
fn finding(load: &[ConfinedRow]) -> Option<String> {
    let any_filter = load.iter().find(|row| row.variant.filter != Filter::NONE);
    let ours = with(load, Filter::OHBF).or(any_filter).or(load.first())?;
    let cost = |row: &ConfinedRow| {
        let (pages, time) = (number(row.device_pages), duration(row.mean_ns));
        let variant = row.variant;
        format!("{pages} pages from the device and {time} with {variant}")
    };
    let mut costs = vec![cost(ours)];
    if let Some(none) = with(load, Filter::NONE).filter(|none| none.variant != ours.variant) {
        let verdict = Verdict::of(&none.rounds_ns, &ours.rounds_ns);
        let verdict = verdict.beside(none.mean_ns / ours.mean_ns);
        costs.push(format!("and {} ({verdict})", cost(none)));
    }
    let lookup = match ours.miss_ratio {
        1.0 => "An absent key".into(),
        0.0 => "A present key".into(),
        ratio => format!("With {}, a lookup", names::absent_share(ratio)),
    };
    Some(format!("{lookup} took {}.", list(&costs)))
}

impl Section for BeyondMemory {
    fn facts(&self) -> Vec<(&'static str, String)> {
        let mut facts = setup::facts(&self.keys, &self.settings);
        let lookups = count(self.rows[0].operations);
        facts.push((
            "Work",
            format!("{lookups} lookups a measurement, of uniformly chosen keys"),
        ));
        facts
    }

    fn findings(&self) -> Vec<String> {
        let setting = format!(
            "Each store had {} of memory, and its tables were {} times as large ({}).",
            size(self.memory_bytes),
            number(self.tables_over_memory()),
            size(self.rows[0].table_bytes),
        );
        [setting]
            .into_iter()
            .chain(self.loads().filter_map(finding))
            .collect()
    }

    fn notes(&self) -> Vec<String> {
        let is_read = |row: &ConfinedRow| row.miss_ratio == 0.0 && row.device_pages > 0.1;
        let note = if self.tables_over_memory() < 1.0 {
            "The tables fit in the memory. Load more keys to measure beyond it."
        } else if !self.rows.iter().any(is_read) {
            "Present keys read little from the device: the tables nearly fit in the memory, or \
             the file system keeps a cache of its own (try another --dir)."
        } else {
            return Vec::new();
        };
        vec![note.into()]
    }

    fn tables(&self) -> Vec<Table> {
        let lines = self.loads().flat_map(|load| {
            let none = with(load, Filter::NONE);
            load.iter().map(move |row| (row, none))
        });
        let table = TableOf::new(lines)
            .label("keys", |(row, _)| names::absent_share(row.miss_ratio))
            .label("filter", |(row, _)| row.variant.to_string())
            .figure("size", |(row, _)| Some(size(row.filter_bytes)))
            .figure("device pages", |(row, _)| Some(number(row.device_pages)))
            .figure("mean µs", |(row, _)| Some(number(row.mean_ns / 1e3)))
            .figure("a second", |(row, _)| Some(whole(1e9 / row.mean_ns)))
            .figure("speed over no filter", |(row, none)| {
                let none = none.filter(|none| none.variant != row.variant)?;
                Some(Ratio::of(&none.rounds_ns, &row.rounds_ns).to_string())
            });
        Vec::from_iter(table.titled("A lookup beyond memory"))
    }

    fn charts(&self) -> Vec<Chart> {
        let chart = |load: &[ConfinedRow]| {
            let bar = |row: &ConfinedRow| {
                let label = format!("{}: {} pages", row.variant, number(row.device_pages));
                (
                    label,
                    vec![Interval::of_median(row.rounds_ns.clone()).times(1e-3)],
                )
            };
            plot::bars(
                &format!(
                    "A lookup beyond memory: {}",
                    names::absent_share(load[0].miss_ratio)
                ),
                "Each label ends with the 4 KiB pages that a lookup read from the device. Black bars are 95% intervals.",
                "mean lookup (µs)",
                vec![Key::new("median round".into(), 0, Mark::Dots)],
                &Vec::from_iter(load.iter().map(bar)),
            )
        };
        self.loads().filter_map(chart).collect()
    }
}
