//! A run's results, and their forms: text, JSON, CSV and a web page.

mod charts;
mod findings;
mod flat;
mod html;
mod ladder;
mod names;
mod plot;
mod ratio;
mod stores;
mod tables;

use serde::Serialize;

use crate::system::Machine;
use crate::table::Table;

pub(crate) use ladder::Ladder;
use plot::Chart;
pub(crate) use stores::Stores;

/// The results of one run. Every form is made from the same figures.
#[derive(Debug, Serialize)]
pub struct Report {
    command: Option<String>,
    machine: Machine,
    #[serde(flatten)]
    stores: Option<Stores>,
    ladder: Option<Ladder>,
}

impl Report {
    /// How every page from [`html`](Self::html) begins, and nobody else's.
    pub const HTML_START: &str = "<!DOCTYPE html><!-- naydb bench -->";

    pub(crate) fn new(stores: Option<Stores>, ladder: Option<Ladder>) -> Self {
        Self {
            command: None,
            machine: Machine::this(),
            stores,
            ladder,
        }
    }

    /// Records the command line that made the report, with which the page then starts.
    #[must_use]
    pub fn with_command(mut self, command: String) -> Self {
        self.command = Some(command);
        self
    }

    /// The settings, tables and findings, for a terminal.
    pub fn text(&self) -> String {
        let fact = |(name, value): &(_, String)| format!("{name:9}{value}\n");
        let mut text: String = self.facts().iter().map(fact).collect();
        for table in self.tables() {
            text += &format!("\n{table}\n");
        }
        text.push('\n');
        for sentence in self.findings().iter().chain(&self.notes()) {
            text += &format!("{sentence}\n");
        }
        text
    }

    /// One JSON object, whose `results` list has an entry for each row.
    pub fn json(&self) -> String {
        let mut json = serde_json::to_value(self).expect("every map key is a string");
        json["findings"] = self.findings().into();
        json["notes"] = self.notes().into();
        format!("{json:#}\n")
    }

    /// The JSON form's rows, one a line, with nested fields named as in `absent.mean_ns`.
    pub fn csv(&self) -> String {
        let mut rows = Vec::new();
        if let Some(stores) = &self.stores {
            rows.extend(flat::rows("results", &stores.results));
        }
        if let Some(ladder) = &self.ladder {
            rows.extend(flat::rows("rungs", &ladder.rows.rungs));
            rows.extend(flat::rows("sharing", &ladder.rows.sharing));
            rows.extend(flat::rows("chains", &ladder.rows.chains));
        }
        flat::csv(&rows)
    }

    /// A page with charts that needs no other file and no network.
    pub fn html(&self) -> String {
        html::page(self)
    }

    fn facts(&self) -> Vec<(&'static str, String)> {
        let Machine {
            vector_path,
            clock_ns,
            version,
            ..
        } = &self.machine;
        let mut facts = self.gather(Stores::facts, Ladder::facts);
        facts.push(("Machine", self.machine.to_string()));
        let clock = format!("reading the clock takes {clock_ns} ns");
        facts.push((
            "Build",
            format!("naydb {version}, vector path {vector_path}; {clock}"),
        ));
        facts
    }

    fn findings(&self) -> Vec<String> {
        self.gather(findings::of, Ladder::findings)
    }

    /// Reasons to distrust or miss some of the figures.
    fn notes(&self) -> Vec<String> {
        let mut notes = self.stores.as_ref().map(Stores::notes).unwrap_or_default();
        if self.machine.debug_build {
            notes.push(
                "This is a debug build, so its times mean little: build with --release.".into(),
            );
        }
        notes
    }

    fn tables(&self) -> Vec<Table> {
        self.gather(tables::of, Ladder::tables)
    }

    fn charts(&self) -> Vec<Chart> {
        self.gather(charts::of, Ladder::charts)
    }

    fn gather<T>(&self, stores: fn(&Stores) -> Vec<T>, ladder: fn(&Ladder) -> Vec<T>) -> Vec<T> {
        self.stores
            .iter()
            .flat_map(stores)
            .chain(self.ladder.iter().flat_map(ladder))
            .collect()
    }
}
