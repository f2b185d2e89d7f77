//! Point lookups on a tree that is in the page cache and does not change.

use super::{meters, mixes, passes};
use crate::error::Result;
use crate::lab::{Lab, Store};
use crate::lookups::Lookups;
use crate::meter::Average;
use crate::results::{Measured, Row, Tree};

pub(super) fn run(lab: &Lab) -> Result<Measured> {
    lab.load()?;
    let dbs = lab.open_checked(Store::open_to_read)?;
    let mixes = mixes(lab);
    let turns = lab.settings.threads.len() * mixes.len() * dbs.len();
    lab.progress
        .phase("Warm lookups", lab.rounds() * turns as u64);

    let mut lookups = Lookups::new(lab.data, lab.settings.seed);
    let mut rows = Vec::new();
    for &threads in &lab.settings.threads {
        let mut meters = meters(lab, mixes.len());
        let mut contests = vec![lab.contest(); mixes.len()];
        for _ in 0..lab.rounds() {
            for (mix, &miss_ratio) in mixes.iter().enumerate() {
                // The other stores have had the processor's caches since this one's last turn.
                let warm_up = lookups.script(miss_ratio, lab.script_steps(1) / 3);
                let steps = lab.script_steps(threads);
                let scripts: Vec<_> = (0..threads)
                    .map(|_| lookups.script(miss_ratio, steps))
                    .collect();
                contests[mix].play(|store| {
                    warm_up.run(&mut &dbs[store])?;
                    meters[store][mix].measure(&dbs[store], &scripts)?;
                    lab.progress.advance(1)
                })?;
            }
        }
        for ((store, db), meters) in lab.stores.iter().zip(&dbs).zip(&meters) {
            for &miss_ratio in &lab.settings.miss_ratios {
                let warm = passes(lab, meters, miss_ratio, Average::MedianRound);
                rows.push(Row {
                    miss_ratio,
                    threads,
                    ..Row::new(store.variant, &db.stats(), warm)
                });
            }
        }
    }
    Ok(Measured {
        tree: Tree::new(&dbs[0].stats()),
        rows,
        not_cold: None,
        stored: None,
        memtable_bytes: None,
    })
}
