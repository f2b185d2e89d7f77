//! A scalable filter's rate, memory and lookup time as it grows.

use ohbf::{ScalableFilter, ScalableOptions};
use serde::Serialize;

use super::contest::{Contender, KeySet, LadderError, Progress, compare, report};

const FIRST_CAPACITY: u64 = 100;
const BUDGET: f64 = 0.01;
/// Expansion and tightening: the defaults, then each changed alone.
const PLANS: [(u32, f64); 3] = [(2, 0.9), (4, 0.9), (2, 0.5)];
/// How much a chain grows from one row to the next, at least.
const ROW_GROWTH: u64 = 10;
const INSERT_STEP: u64 = 50_000;

/// A chain just before it adds a layer, when its rate is highest and its memory best used.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ChainRow {
    /// Each layer's capacity over the last one's.
    pub expansion: u32,
    /// Each layer's budget over the last one's.
    pub tightening: f64,
    /// How many keys were inserted.
    pub keys: u64,
    /// How many layers hold them.
    pub layers: usize,
    /// The size of all layers.
    pub bits_per_key: f64,
    /// The rate that the chain must stay within.
    pub budget: f64,
    /// The rate that its bits imply.
    pub predicted_rate: f64,
    /// The share of absent keys that tested positive.
    pub measured_rate: f64,
    /// Nanoseconds for an absent key, in the median round.
    pub absent_ns: f64,
    /// Nanoseconds for a present key, in the median round.
    pub present_ns: f64,
}

pub(super) fn measure(
    keys: &KeySet,
    lookups: u64,
    progress: Progress,
) -> Result<Vec<ChainRow>, LadderError> {
    let mut rows = Vec::new();
    for (expansion, tightening) in PLANS {
        let options = ScalableOptions::new(FIRST_CAPACITY, BUDGET);
        let mut chain =
            ScalableFilter::with_options(options.expansion(expansion).tightening(tightening))?;
        let (mut inserted, mut reported) = (0, 0);
        let mut layer_capacity = FIRST_CAPACITY;
        while inserted + layer_capacity <= keys.count() {
            // A key that already tests positive takes no room, so count the ones that do.
            let mut room = layer_capacity;
            while room > 0 {
                report(
                    progress,
                    "growing a chain",
                    inserted.min(keys.count()),
                    keys.count(),
                )?;
                for key in keys.at(inserted..inserted + room.min(INSERT_STEP)) {
                    room -= u64::from(chain.insert(key)?);
                    inserted += 1;
                }
            }
            layer_capacity *= u64::from(expansion);
            let is_last = inserted + layer_capacity > keys.count();
            if inserted < reported * ROW_GROWTH && !is_last {
                continue;
            }
            reported = inserted;

            let info = chain.info();
            let contender = Contender::new("scalable", info.bytes, |key| chain.contains(key));
            let timed = &compare(&[contender], &keys.first(inserted), lookups, progress)?[0];
            rows.push(ChainRow {
                expansion,
                tightening,
                keys: inserted,
                layers: info.layers.len(),
                bits_per_key: timed.bits_per_key,
                budget: info.budget,
                predicted_rate: info.predicted_rate,
                measured_rate: timed.measured_rate,
                absent_ns: timed.absent_ns,
                present_ns: timed.present_ns,
            });
        }
    }
    Ok(rows)
}
