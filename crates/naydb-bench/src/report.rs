//! A run's results, and their forms: text, JSON, CSV and a web page.

mod advice;
mod beyond_memory;
mod charts;
mod curves;
mod findings;
mod flat;
mod html;
mod ladder;
mod lu;
mod names;
mod notes;
mod plot;
mod setup;
mod stores;
mod tables;
mod verdict;
mod wins;

use serde::Serialize;

use crate::system::Machine;
use crate::table::Table;

use advice::Advice;
pub(crate) use beyond_memory::BeyondMemory;
pub(crate) use ladder::Ladder;
pub(crate) use lu::Lu;
use plot::Chart;
pub(crate) use stores::Stores;

/// The results of one run. Every form is made from the same figures.
#[derive(Debug, Serialize)]
pub struct Report {
    command: Option<String>,
    machine: Machine,
    #[serde(flatten)]
    pub(crate) stores: Option<Stores>,
    pub(crate) beyond_memory: Option<BeyondMemory>,
    pub(crate) ladder: Option<Ladder>,
    pub(crate) lu: Option<Lu>,
}

/// What one experiment adds to a report.
trait Section {
    fn facts(&self) -> Vec<(&'static str, String)>;
    fn findings(&self) -> Vec<String>;
    /// Reasons to distrust or miss some of the figures.
    fn notes(&self) -> Vec<String> {
        Vec::new()
    }
    fn tables(&self) -> Vec<Table>;
    fn charts(&self) -> Vec<Chart>;
}

impl Report {
    /// How every page from [`html`](Self::html) begins, and nobody else's.
    pub const HTML_START: &str = "<!DOCTYPE html><!-- naydb bench -->";

    pub(crate) fn new() -> Self {
        Self {
            command: None,
            machine: Machine::this(),
            stores: None,
            beyond_memory: None,
            ladder: None,
            lu: None,
        }
    }

    /// Records the command line that made the report, which the page and the JSON then show.
    #[must_use]
    pub fn with_command(mut self, command: String) -> Self {
        self.command = Some(command);
        self
    }

    /// For a terminal: the [`summary`](Self::summary), and then every table.
    pub fn text(&self) -> String {
        let tables = self
            .tables()
            .into_iter()
            .map(|table| format!("\n{table}\n"));
        self.summary() + &tables.collect::<String>()
    }

    /// The advice with the rows that support it, then the findings, warnings and settings.
    pub fn summary(&self) -> String {
        let lines = |lines: Vec<String>| lines.join("\n");
        let mut paragraphs = Vec::new();
        for advice in self.advice() {
            let Advice {
                headline,
                rust,
                command,
                ..
            } = advice;
            paragraphs.push(format!("{headline}\n  {rust}\n  {command}"));
        }
        paragraphs.extend(self.support().as_ref().map(Table::to_string));
        paragraphs.extend(self.advice().iter().map(|it| it.grounds.clone()));
        paragraphs.extend([lines(self.findings()), lines(self.notes())]);
        let fact = |(name, value)| format!("{name:9}{value}");
        paragraphs.push(lines(self.facts().into_iter().map(fact).collect()));
        paragraphs.retain(|paragraph| !paragraph.is_empty());
        paragraphs.join("\n\n") + "\n"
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
        if let Some(beyond_memory) = &self.beyond_memory {
            rows.extend(flat::rows("beyond_memory", &beyond_memory.rows));
        }
        if let Some(ladder) = &self.ladder {
            rows.extend(flat::rows("rungs", &ladder.rows.rungs));
            rows.extend(flat::rows("sharing", &ladder.rows.sharing));
            rows.extend(flat::rows("chains", &ladder.rows.chains));
        }
        if let Some(lu) = &self.lu {
            rows.extend(flat::rows("lu", &lu.rows));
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
        let mut facts = self.gather(|section| section.facts());
        facts.push(("Machine", self.machine.to_string()));
        let clock = format!("reading the clock takes {clock_ns} ns");
        facts.push((
            "Build",
            format!("naydb {version}, vector path {vector_path}; {clock}"),
        ));
        facts
    }

    fn findings(&self) -> Vec<String> {
        self.gather(|section| section.findings())
    }

    fn advice(&self) -> &[Advice] {
        self.stores.as_ref().map_or(&[], |stores| &stores.advice)
    }

    /// The rows that the advice rests on.
    fn support(&self) -> Option<Table> {
        tables::support(self.stores.as_ref()?)
    }

    fn notes(&self) -> Vec<String> {
        let mut notes = self.gather(|section| section.notes());
        if self.machine.debug_build {
            notes.push(
                "This is a debug build, so its times mean little: build with --release.".into(),
            );
        }
        notes
    }

    fn tables(&self) -> Vec<Table> {
        self.gather(|section| section.tables())
    }

    fn charts(&self) -> Vec<Chart> {
        self.gather(|section| section.charts())
    }

    fn gather<T>(&self, part: impl Fn(&dyn Section) -> Vec<T>) -> Vec<T> {
        let mut parts = Vec::new();
        parts.extend(self.stores.iter().flat_map(|stores| part(stores)));
        parts.extend(self.beyond_memory.iter().flat_map(|it| part(it)));
        parts.extend(self.ladder.iter().flat_map(|ladder| part(ladder)));
        parts.extend(self.lu.iter().flat_map(|lu| part(lu)));
        parts
    }
}

impl Section for Stores {
    fn facts(&self) -> Vec<(&'static str, String)> {
        self.describe()
    }

    fn findings(&self) -> Vec<String> {
        findings::of(self)
    }

    fn notes(&self) -> Vec<String> {
        notes::of(self)
    }

    fn tables(&self) -> Vec<Table> {
        tables::of(self)
    }

    fn charts(&self) -> Vec<Chart> {
        charts::of(self)
    }
}
