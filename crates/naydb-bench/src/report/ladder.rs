//! The filter ladder's part of a report.

use indicatif::{HumanBytes, HumanCount};
use serde::Serialize;

use super::Section;
use super::plot::{self, Chart, Key, Mark};
use super::verdict::Verdict;
use crate::format::{number, percent};
use crate::interval::Interval;
use crate::ladder::{LadderReport, LadderSettings, LookupRow};
use crate::table::{Table, TableOf};

#[derive(Debug, Serialize)]
pub(crate) struct Ladder {
    pub(crate) settings: LadderSettings,
    #[serde(flatten)]
    pub(crate) rows: LadderReport,
}

impl Ladder {
    /// The rungs at each size of filter, with that size in words.
    fn climbs(&self) -> impl Iterator<Item = (String, &[LookupRow])> {
        let first = self.rows.rungs.first().map(|rung| rung.filter);
        self.rows
            .rungs
            .chunk_by(move |_, next| Some(next.filter) != first)
            .map(|rungs| {
                let bytes = HumanBytes((rungs[0].keys as f64 * rungs[0].bits_per_key / 8.0) as u64);
                (
                    format!("{} keys in {bytes}", HumanCount(rungs[0].keys)),
                    rungs,
                )
            })
    }

    fn sharing(&self) -> Option<Table> {
        TableOf::new(&self.rows.sharing)
            .label("sharing", |row| row.sharing.into())
            .figure("threads", |row| Some(row.threads.to_string()))
            .figure("insert ns", |row| Some(number(row.insert_ns)))
            .figure("lookup ns", |row| Some(number(row.lookup_ns)))
            .titled("One filter shared by threads")
    }

    fn chains(&self) -> Option<Table> {
        TableOf::new(&self.rows.chains)
            .label("growth", |row| {
                format!("x{}, r = {}", row.expansion, row.tightening)
            })
            .figure("keys", |row| Some(HumanCount(row.keys).to_string()))
            .figure("layers", |row| Some(row.layers.to_string()))
            .figure("bits a key", |row| Some(number(row.bits_per_key)))
            .figure("budget", |row| Some(percent(row.budget)))
            .figure("predicted", |row| Some(percent(row.predicted_rate)))
            .figure("measured", |row| Some(percent(row.measured_rate)))
            .figure("absent ns", |row| Some(number(row.absent_ns)))
            .figure("present ns", |row| Some(number(row.present_ns)))
            .titled("A scalable filter as it grows, by capacity expansion and tightening ratio")
    }
}

impl Section for Ladder {
    fn facts(&self) -> Vec<(&'static str, String)> {
        let LadderSettings {
            bits_per_key,
            lookups,
            seed,
            ..
        } = self.settings;
        let lookups = HumanCount(lookups);
        let work = format!("{lookups} lookups of random 16-byte keys a row");
        vec![(
            "Ladder",
            format!("{bits_per_key} bits a key, {work}; seed {seed}"),
        )]
    }

    fn findings(&self) -> Vec<String> {
        let finding = |(size, rungs): (String, &[LookupRow])| {
            let (first, last) = (rungs.first()?, rungs.last()?);
            Some(format!(
                "For {size}, an absent key took {} ns on the top rung, \"{}\", and {} ns with \"{}\" ({}).",
                number(last.absent_ns),
                last.filter,
                number(first.absent_ns),
                first.filter,
                Verdict::of(&first.absent_rounds_ns, &last.absent_rounds_ns),
            ))
        };
        self.climbs().filter_map(finding).collect()
    }

    fn tables(&self) -> Vec<Table> {
        let climb = |(size, rungs): (String, &[LookupRow])| {
            TableOf::new(rungs)
                .label("rung", |row| row.filter.into())
                .figure("bits a key", |row| Some(number(row.bits_per_key)))
                .figure("measured", |row| Some(percent(row.measured_rate)))
                .figure("absent ns", |row| Some(number(row.absent_ns)))
                .figure("present ns", |row| Some(number(row.present_ns)))
                .figure("speed-up", |row| Some(format!("{}x", number(row.speedup))))
                .figure("95% interval", |row| {
                    Some(format!(
                        "{}-{}",
                        number(row.speedup_low),
                        number(row.speedup_high)
                    ))
                })
                .titled(format!("The filter ladder: {size}"))
        };
        self.climbs()
            .map(climb)
            .chain([self.sharing(), self.chains()])
            .flatten()
            .collect()
    }

    fn charts(&self) -> Vec<Chart> {
        let chart = |(size, rungs): (String, &[LookupRow])| {
            let bar = |row: &LookupRow| {
                let (ns, rate) = (number(row.absent_ns), percent(row.measured_rate));
                (
                    format!("{}: {ns} ns, {rate}", row.filter),
                    vec![Interval::of_median(row.absent_rounds_ns.clone())],
                )
            };
            let legend = vec![Key::new("median round".into(), 0, Mark::Dots)];
            let bars: Vec<_> = rungs.iter().map(bar).collect();
            plot::bars(
                &format!("The filter ladder: {size}"),
                "The filter alone, hash included, as each idea of its design is added. Each label ends with the false-positive rate. Black bars are 95% intervals.",
                "absent lookup (ns)",
                legend,
                &bars,
            )
        };
        self.climbs().filter_map(chart).collect()
    }
}
