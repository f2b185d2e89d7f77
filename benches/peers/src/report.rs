//! The Markdown table of every measurement, printed a row at a time.

use std::cell::RefCell;

use naydb_bench::keys::KeyShape;
use naydb_bench::rounds::{Ratio, median};
use naydb_bench::system::Machine;
use naydb_text::number;

use crate::args::Args;
use crate::results::{Comparison, FEWEST_ROUNDS, Results, Rival};
use crate::store::Engine;
use crate::summary::{Figure, Summary, UNFIT};

pub struct Report {
    columns: Vec<Engine>,
    summary: RefCell<Summary>,
}

/// Prints the rows of one key shape and one kind of values.
pub struct Printer<'a> {
    pub report: &'a Report,
    pub shape: KeyShape,
    /// The count and kind of the values, in words.
    pub data: String,
}

impl Report {
    /// Prints the heading.
    pub fn start(args: &Args, versions: &str) -> Self {
        println!("- Machine: {}", Machine::this());
        println!("- Versions: {versions}");
        println!(
            "- Figures are medians of interleaved rounds. A ratio is the median of the rounds' \
             ratios, with its 95% interval, or with their range if there are under six. Above 1, \
             naydb wins, unless it says \"costs\". The LSM peers use LZ4 unless the values are \
             random bytes. A row's name overrides what \"Data\" says."
        );
        println!(
            "- Rounds go on until each ratio is within 10% of the ratio of the medians, up to {} \
             ({} for long turns). {UNFIT} marks one that is not, or that has under {FEWEST_ROUNDS} \
             rounds: it is unfit for a headline.\n",
            args.rounds().end(),
            args.long_rounds().end(),
        );
        let columns = args.engines(Engine::ALL);
        let stores: Vec<_> = columns.iter().map(Engine::to_string).collect();
        println!(
            "| Row | Data | Keys | {} | Rounds | naydb against |",
            stores.join(" | ")
        );
        println!("|---|---|---|{}--:|---|", "--:|".repeat(stores.len()));
        let summary = RefCell::default();
        Self { columns, summary }
    }

    /// Prints the summary.
    pub fn finish(self) {
        print!("{}", self.summary.into_inner());
    }
}

/// How a row compares naydb with its rivals.
#[derive(Clone, Copy, PartialEq)]
enum Verdict {
    /// How many times faster naydb was.
    Lead,
    /// naydb's figure as a multiple of its rivals'.
    Cost,
    /// The same for a figure with no noise, which needs no rounds.
    ExactCost,
    None,
}

impl Printer<'_> {
    /// Prints median times, and how many times faster naydb was.
    pub fn times(&self, label: &str, times: &Results) {
        self.row(label, times, median, Verdict::Lead);
    }

    /// As [`times`](Self::times), with each time in nanoseconds shown as so many a second.
    #[cfg(target_os = "linux")]
    pub fn rates(&self, label: &str, nanos: &Results) {
        self.row(label, nanos, |rounds| 1e9 / median(rounds), Verdict::Lead);
    }

    /// Prints medians, and naydb's as a multiple of its rivals'.
    pub fn multiples(&self, label: &str, figures: &Results) {
        self.row(label, figures, median, Verdict::Cost);
    }

    /// Prints sizes, which need no rounds, and naydb's as a multiple of its rivals'.
    pub fn sizes(&self, label: &str, sizes: &Results) {
        self.row(label, sizes, median, Verdict::ExactCost);
    }

    /// Prints medians alone.
    pub fn figures(&self, label: &str, figures: &Results) {
        self.row(label, figures, median, Verdict::None);
    }

    /// Prints each store's own ratios, with their interval.
    pub fn ratios(&self, label: &str, ratios: &Results) {
        let cell = |rounds: &[f64]| Ratio::of_measured(rounds).to_string();
        self.print(label, ratios, cell, Verdict::None);
    }

    fn row(&self, label: &str, results: &Results, figure: fn(&[f64]) -> f64, verdict: Verdict) {
        self.print(label, results, |rounds| number(figure(rounds)), verdict);
        if let Some(naydb) = results.of(Engine::Naydb)
            && verdict != Verdict::None
        {
            let mut figures = vec![Figure::own(figure(naydb))];
            for comparison in results.comparisons() {
                let (ratio, is_fit) = verdict.of(&comparison, results);
                let is_cost = verdict != Verdict::Lead;
                figures.push(Figure::ratio(
                    comparison.rival,
                    is_cost,
                    ratio.median,
                    is_fit,
                ));
            }
            let mut summary = self.report.summary.borrow_mut();
            summary.add(&self.data, label, figures);
        }
    }

    fn print(
        &self,
        label: &str,
        results: &Results,
        cell: impl Fn(&[f64]) -> String,
        verdict: Verdict,
    ) {
        if results.rounds.count() == 0 {
            return;
        }
        let columns = self.report.columns.iter();
        let cells = columns.map(|&engine| results.of(engine).map(&cell).unwrap_or_default());
        println!(
            "| {label} | {} | {} | {} | {} | {} |",
            self.data,
            self.shape,
            cells.collect::<Vec<_>>().join(" | "),
            results.rounds.count(),
            verdict.texts(results).join("; ")
        );
    }
}

impl Verdict {
    /// The ratio, and whether it is fit for a headline.
    fn of(self, comparison: &Comparison, results: &Results) -> (Ratio, bool) {
        let is_fit = comparison.agrees && results.rounds.count() >= FEWEST_ROUNDS;
        match self {
            Self::Lead | Self::None => (comparison.lead, is_fit),
            Self::Cost => (comparison.cost, is_fit),
            Self::ExactCost => (comparison.cost, true),
        }
    }

    fn texts(self, results: &Results) -> Vec<String> {
        let text = |comparison: &Comparison| {
            let ((ratio, is_fit), name) = (self.of(comparison, results), name(comparison));
            let mark = if is_fit { "" } else { UNFIT };
            match self {
                Self::Lead => Some(format!("{name} {ratio}{mark}")),
                Self::Cost => Some(format!("{name} costs {ratio}{mark}")),
                Self::ExactCost => Some(format!("{name} costs {}x", number(ratio.median))),
                Self::None => None,
            }
        };
        results.comparisons().iter().filter_map(text).collect()
    }
}

fn name(comparison: &Comparison) -> String {
    match comparison.rival {
        Rival::Store(engine) => format!("{engine}:"),
        Rival::BestLsm => format!("best LSM, {}:", comparison.engine),
        // It has no column for its figure.
        Rival::Baseline(name) => format!("{name}, at {}:", number(comparison.rival_median)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::results::Entrant;

    fn said(times: &[(Engine, &[f64])]) -> Vec<String> {
        let entrants: Vec<_> = times.iter().map(|it| Entrant::Store(it.0)).collect();
        let mut results = Results::new(&entrants, Rival::USUAL);
        for round in 0..times[0].1.len() {
            let turn = |at: usize| anyhow::Ok(times[at].1[round]);
            results.rounds.play(turn).unwrap();
        }
        Verdict::Lead.texts(&results)
    }

    #[test]
    fn ratios_pair_each_round_with_the_rival_of_the_best_median() {
        let said = said(&[
            (Engine::Naydb, &[10.0, 20.0, 10.0]),
            (Engine::Rocksdb, &[20.0, 90.0, 90.0]),
            (Engine::Fjall, &[40.0, 60.0, 42.0]),
        ]);
        assert_eq!(said, ["best LSM, fjall: 4.00x (3.00-4.20)"]);
    }

    #[test]
    fn a_ratio_is_marked_if_its_medians_disagree_or_its_rounds_are_few() {
        let against_lmdb = |naydb, lmdb| said(&[(Engine::Naydb, naydb), (Engine::Lmdb, lmdb)]);
        assert_eq!(
            against_lmdb(&[1.0, 2.0, 3.0], &[4.0, 8.0, 3.0]),
            ["LMDB: 4.00x (1.00-4.00)†"]
        );
        assert_eq!(
            against_lmdb(&[1.0; 2], &[2.0; 2]),
            ["LMDB: 2.00x (2.00-2.00)†"]
        );
    }
}
