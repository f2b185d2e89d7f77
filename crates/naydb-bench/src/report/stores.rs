//! The results of an experiment on stores, and the selections of rows that reports draw on.

use indicatif::HumanCount;
use serde::Serialize;

use super::advice::{self, Advice, ReadCost};
use super::setup::{self, KeysUsed};
use crate::filter::Filter;
use crate::format::{counted, list, short};
use crate::lab::Lab;
use crate::results::{Measured, Row, Tree, Variant};
use crate::settings::{Allocation, Experiment, Settings};
use crate::ycsb::Mix;

#[derive(Debug, Serialize)]
pub(crate) struct Stores {
    pub(super) settings: Settings,
    keys: KeysUsed,
    pub(super) memtable_bytes: Option<u64>,
    pub(super) tree: Tree,
    pub(super) results: Vec<Row>,
    pub(super) cold_unavailable: Option<&'static str>,
    pub(super) read_ns: Option<ReadCost>,
    pub(super) advice: Vec<Advice>,
}

impl Stores {
    pub(crate) fn new(lab: &Lab, measured: Measured) -> Self {
        let mut stores = Self {
            settings: lab.settings_as_run(),
            keys: KeysUsed::new(lab.data),
            memtable_bytes: measured.memtable_bytes,
            tree: measured.tree,
            results: measured.rows,
            cold_unavailable: measured.not_cold,
            read_ns: None,
            advice: Vec::new(),
        };
        if stores.settings.with_advice {
            stores.read_ns = ReadCost::of(&stores.results, &stores.settings);
            stores.advice = advice::of(&stores.loads(), stores.read_ns);
        }
        stores
    }

    /// Every store's row at each miss ratio, on the first count of threads.
    pub(super) fn loads(&self) -> Vec<Vec<&Row>> {
        let mut loads: Vec<Vec<&Row>> = Vec::new();
        for row in self
            .results
            .iter()
            .filter(|row| row.threads == self.results[0].threads)
        {
            match loads
                .iter_mut()
                .find(|load| load[0].miss_ratio == row.miss_ratio)
            {
                Some(load) => load.push(row),
                None => loads.push(vec![row]),
            }
        }
        loads
    }

    /// The first row of each store.
    pub(super) fn each_store(&self) -> Vec<&Row> {
        let mut rows: Vec<&Row> = Vec::new();
        for row in &self.results {
            if rows.iter().all(|other| other.variant != row.variant) {
                rows.push(row);
            }
        }
        rows
    }

    /// Whether the settings named this store, which the bits-a-key table's extra ones are not.
    pub(super) fn was_asked_for(&self, variant: Variant) -> bool {
        variant.filter == Filter::NONE || self.settings.bits_per_key.contains(&variant.bits_per_key)
    }

    /// Whether each filter was tried at one size only.
    pub(super) fn has_one_size(&self) -> bool {
        self.settings.bits_per_key.len() == 1 && !self.settings.with_curve
    }

    /// One store for each filter kind, at the size asked for that is nearest the store's default.
    pub(super) fn headline(&self) -> Vec<&Row> {
        let distance = |bits: f64| (bits - 12.0).abs();
        let asked = self.settings.bits_per_key.iter().copied();
        let bits = asked.min_by(|a, b| distance(*a).total_cmp(&distance(*b)));
        let mut rows = self.each_store();
        rows.retain(|Row { variant, .. }| {
            variant.filter == Filter::NONE
                || (Some(variant.bits_per_key) == bits
                    && variant.allocation == self.settings.allocations[0])
        });
        rows
    }

    /// One filter kind and allocation at each size, smallest first.
    pub(super) fn curve(&self, filter: Filter, allocation: Allocation) -> Vec<&Row> {
        let mut rows = self.each_store();
        rows.retain(|row| (row.variant.filter, row.variant.allocation) == (filter, allocation));
        rows.sort_by(|a, b| a.variant.bits_per_key.total_cmp(&b.variant.bits_per_key));
        rows
    }

    pub(super) fn describe(&self) -> Vec<(&'static str, String)> {
        let Settings {
            experiment,
            threads,
            ..
        } = &self.settings;
        let mut tree = format!(
            "keys in memtable: {}",
            HumanCount(self.tree.memtable_entries)
        );
        for level in &self.tree.levels {
            tree += &format!(", level {}: {}", level.level, HumanCount(level.entries));
        }
        let runs: u64 = self.tree.levels.iter().map(|level| level.runs).sum();
        let tables: u64 = self.tree.levels.iter().map(|level| level.tables).sum();
        tree += &format!(" ({}, {})", counted(runs, "run"), counted(tables, "table"));
        let lookups = HumanCount(self.settings.lookups.unwrap_or(0));
        let work = match experiment {
            Experiment::Trace if !self.settings.accesses.is_empty() => {
                format!("{lookups} gets, sets and deletes")
            }
            Experiment::Trace => format!("{lookups} accesses, each a get, and a put if absent"),
            _ => format!(
                "{lookups} operations a measurement; threads: {}",
                list(threads)
            ),
        };
        let mut facts = setup::facts(&self.keys, &self.settings);
        facts.extend([("Tree", tree), ("Work", work)]);
        if *experiment == Experiment::Monkey {
            let trees = counted(
                (self.results.len() / self.each_store().len()) as u64,
                "tree",
            );
            let ratio = self.settings.level_ratio;
            facts.insert(
                0,
                (
                    "Trees",
                    format!("{trees} with a level ratio of {ratio}; the last is described here"),
                ),
            );
        }
        facts.extend(self.settings.mix.map(|mix| ("Custom", describe(mix))));
        facts
    }
}

fn describe(mix: Mix) -> String {
    let kinds = ["reads", "updates", "inserts", "scans", "read-modify-writes"];
    let total: f64 = mix.proportions().iter().sum();
    let mut parts = Vec::new();
    for (kind, proportion) in kinds.into_iter().zip(mix.proportions()) {
        if proportion > 0.0 {
            parts.push(format!("{}% {kind}", short(100.0 * proportion / total)));
        }
    }
    let distribution = format!("{:?}", mix.distribution).to_lowercase();
    format!("{}; {distribution} keys", list(&parts))
}
