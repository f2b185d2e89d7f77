//! Reasons to distrust or miss some of an experiment's figures.

use super::names;
use super::stores::Stores;
use crate::filter::Filter;
use crate::format::{size, whole};
use crate::lab::USUAL_MEMTABLE_BYTES;
use crate::results::Row;
use crate::rounds::{by_round, quartiles};
use crate::settings::Experiment;

const NOISY_SPREAD: f64 = 1.5;
/// A writer below this share of its rate has missed it.
const WRITER_SHORTFALL: f64 = 0.9;

/// Whether rounding up to a block could add a tenth to the filter of some level's tables.
fn has_tiny_filters(stores: &Stores) -> bool {
    const BLOCK_BITS: f64 = 512.0;
    let table_keys = stores
        .tree
        .levels
        .iter()
        .map(|level| level.entries / level.tables);
    let fewest = table_keys.min().unwrap_or(u64::MAX) as f64;
    let is_tiny = |bits: &f64| bits * fewest < 10.0 * BLOCK_BITS;
    stores.settings.filters.contains(&Filter::OHBF)
        && stores.settings.bits_per_key.iter().any(is_tiny)
}

/// The upper quartile of like rounds over the lower one, averaged over the warm passes.
fn spread(stores: &Stores) -> f64 {
    let (first, mut logs) = (&stores.results[0], Vec::new());
    for row in &stores.results {
        let rounds = match (
            stores.settings.experiment,
            &row.warm.mixed,
            &first.warm.mixed,
        ) {
            // A trace's rounds differ in their work, which a ratio to another store cancels.
            (Experiment::Trace, Some(ours), Some(theirs)) if row.variant != first.variant => {
                vec![by_round(&ours.rounds_ns, &theirs.rounds_ns, |a, b| a / b)]
            }
            // The last two report counts.
            (Experiment::Trace | Experiment::Monkey | Experiment::Skew, ..) => Vec::new(),
            _ => names::named(row, &row.warm)
                .map(|(_, pass)| pass.rounds_ns.clone())
                .collect(),
        };
        for rounds in rounds {
            let [low, _, high] = quartiles(rounds, |&figure| figure).expect("a pass has a round");
            logs.push((high / low).ln());
        }
    }
    (logs.iter().sum::<f64>() / logs.len().max(1) as f64).exp()
}

pub(super) fn of(stores: &Stores) -> Vec<String> {
    let mut notes = Vec::new();
    if let Some(bytes) = stores
        .memtable_bytes
        .filter(|&bytes| bytes < USUAL_MEMTABLE_BYTES)
    {
        notes.push(format!(
            "The memtable was shrunk from the store's {} to {}, to force flushes. With the usual one, \
             more lookups would end in the memtable, and filters would matter less.",
            size(USUAL_MEMTABLE_BYTES),
            size(bytes),
        ));
    }
    if let Some(reason) = stores.cold_unavailable {
        notes.push(format!("No cold figures: {reason}."));
    }
    let present = stores
        .results
        .iter()
        .filter_map(|row| row.warm.present.as_ref()?.kernel_pages());
    let pages = present.fold(0.0, f64::max);
    if pages > 0.01 {
        notes.push(format!(
            "The stores did not all stay in memory: warm lookups read up to {pages:.2} pages each."
        ));
    }
    if has_tiny_filters(stores) {
        notes.push(
            "Some tables are so small that rounding up to whole blocks gives OHBF extra bits."
                .into(),
        );
    }
    if stores.settings.with_advice && stores.advice.len() < stores.loads().len() {
        notes.push("Advice needs a filter that the store offers: add ohbf to --filter.".into());
    }
    if stores.settings.uses_cache() {
        notes.push(
            "Block reads include those that the store's cache answered. It may hold any key that was asked for \
             before, so warm present keys and repeats do not show what a read costs."
                .into(),
        );
    } else if !stores.advice.is_empty() && stores.read_ns.is_none() {
        notes.push(
            "The cost of a read could not be told from the noise, so the advice gives counts and no times."
                .into(),
        );
    }
    let differs = |row: &Row| row.shape != stores.results[0].shape;
    if stores.settings.experiment == Experiment::Trace && stores.results.iter().any(differs) {
        notes.push(
            "The stores ended with different trees, and only the first is described. A store merges its runs when \
             reads waste much on them, so a weak filter saves some reads by writing more."
                .into(),
        );
    }
    let asked = stores.settings.write_rate as f64;
    let rates = stores
        .results
        .iter()
        .filter_map(|row| row.writes_per_second);
    let slowest = rates.fold(asked, f64::min);
    if slowest < WRITER_SHORTFALL * asked {
        notes.push(format!(
            "The writer missed its rate of {} puts a second, and reached as few as {}: the C+writer rows are not under equal loads.",
            whole(asked),
            whole(slowest),
        ));
    }
    let spread = spread(stores);
    if spread > NOISY_SPREAD {
        notes.push(format!("The machine was noisy: slow rounds took {spread:.1}x as long as fast ones. Counts are unaffected."));
    }
    notes
}
