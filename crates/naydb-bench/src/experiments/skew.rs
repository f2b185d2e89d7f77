//! Absent keys that repeat. A filter gives one key the same answer every time, so a popular false
//! positive wastes a read at every lookup, whatever the rate.

use super::meters;
use crate::error::Result;
use crate::lab::{Lab, Store};
use crate::lookups::Lookups;
use crate::meter::Average;
use crate::results::{Measured, Passes, Row, Tree};
use crate::script::Script;
use crate::ycsb::zipfian_ranks;

/// Each has popular keys of its own. It takes hundreds to meet a false positive among the first few.
const ROUNDS: u64 = 400;
const KEYS_A_ROUND: u64 = 1_000;
/// Far beyond the indexes that the distinct keys reach.
const FIRST_INDEX: u64 = 1 << 40;

pub(super) fn run(lab: &Lab) -> Result<Measured> {
    lab.load()?;
    let dbs = lab.open_checked(Store::open_to_read)?;
    lab.progress.phase("Repeating lookups", ROUNDS);
    let steps = lab.lookups().div_ceil(ROUNDS).min(lab.max_script_steps());
    let mut distinct = Lookups::new(lab.data, lab.settings.seed);
    let mut ranks = zipfian_ranks(KEYS_A_ROUND, lab.settings.seed);
    let mut contest = lab.contest();
    let (mut meters, mut key) = (meters(lab, 2), Vec::new());
    for round in 0..ROUNDS {
        let mut repeating = Script::default();
        for rank in ranks.by_ref().take(steps as usize) {
            lab.data
                .absent(FIRST_INDEX + round * KEYS_A_ROUND + rank + 1, &mut key);
            repeating.get(&key, None);
        }
        let scripts = [[distinct.script(1.0, steps)], [repeating]];
        contest.play(|store| {
            let mut passes = meters[store].iter_mut().zip(&scripts);
            passes.try_for_each(|(meter, script)| meter.measure(&dbs[store], script))
        })?;
        lab.progress.advance(1)?;
    }
    let mut rows = Vec::new();
    for ((store, db), meters) in lab.stores.iter().zip(&dbs).zip(&meters) {
        let [absent, mixed] = [0, 1].map(|at| meters[at].pass(Average::AllRounds));
        let passes = Passes {
            absent,
            present: None,
            mixed,
        };
        rows.push(Row {
            workload: Some("repeating".into()),
            miss_ratio: 1.0,
            ..Row::new(store.variant, &db.stats(), passes)
        });
    }
    Ok(Measured {
        tree: Tree::new(&dbs[0].stats()),
        rows,
        not_cold: None,
        stored: None,
        memtable_bytes: None,
    })
}
