//! Times the building of each store's filter, apart from the rest of writing a table.

use std::time::Instant;

use crate::error::Result;
use crate::filter::Filter;
use crate::interval::Interval;
use crate::lab::Lab;
use crate::results::Row;

/// Enough to judge every row of a sweep although a few rounds are disturbed.
const ROUNDS: u64 = 21;
const MAX_KEYS: u64 = 100_000;

pub(super) fn add_to(rows: &mut [Row], lab: &Lab) -> Result<()> {
    let (mut hashes, mut key) = (Vec::new(), Vec::new());
    for index in 0..lab.data.count().min(MAX_KEYS) {
        lab.data.present(index, &mut key);
        hashes.push(ohbf::hash(&key));
    }
    lab.progress
        .phase("Building filters", ROUNDS * lab.stores.len() as u64);
    let mut times = lab.contest();
    for _ in 0..ROUNDS {
        times.play(|at| -> Result<f64> {
            lab.progress.advance(1)?;
            let (variant, start) = (lab.stores[at].variant, Instant::now());
            if variant.filter != Filter::NONE {
                variant.filter.build(&hashes, variant.bits_per_key)?;
            }
            Ok(start.elapsed().as_nanos().max(1) as f64 / hashes.len() as f64)
        })?;
    }
    for row in rows
        .iter_mut()
        .filter(|row| row.variant.filter != Filter::NONE)
    {
        row.build_rounds_ns = times.of(lab.index_of(row.variant)).to_vec();
        row.build_ns = Some(Interval::of_median(row.build_rounds_ns.clone()));
    }
    Ok(())
}
