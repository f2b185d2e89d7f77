//! Replays a list of accesses into empty stores as "get, and put if absent".

use naydb::Options;

use super::meters;
use crate::dataset::Dataset;
use crate::error::Result;
use crate::lab::Lab;
use crate::meter::Average;
use crate::results::{Measured, Passes, Row, Tree};
use crate::script::{Script, digest};

/// The trace's distinct keys fill about this many memtables, whatever its length.
const MEMTABLES: u64 = 42;

pub(super) fn run(lab: &Lab) -> Result<Measured> {
    let data = lab.data;
    let memtable_keys = data.count().div_ceil(MEMTABLES);
    // Flushing by hand, a little ahead of the budget, gives every store the same tree.
    let budget =
        (2 * memtable_keys * data.memtable_entry_bytes()).clamp(16 << 10, 1 << 30) as usize;
    let options = Options::new().memtable_bytes(budget).table_bytes(budget);
    let dbs: Vec<_> = lab
        .stores
        .iter()
        .map(|store| store.open(options.clone()))
        .collect::<Result<_>>()?;

    lab.progress
        .phase("Replaying the trace", data.accesses.len() as u64);
    let mut meters = meters(lab, 3);
    let (mut rest, mut seen, mut flushed) = (&data.accesses[..], 0, 0);
    for round in 0.. {
        // Keys are numbered in order of first access, so this one would overfill the memtable.
        let overflow = flushed + memtable_keys;
        let fitting = rest.iter().take(lab.max_script_steps() as usize);
        let (accesses, later) = rest.split_at(fitting.take_while(|&&key| key < overflow).count());
        let scripts = scripts(data, accesses, &mut seen);
        let full = later.first() == Some(&overflow);
        for store in lab.turns(round) {
            for (meter, script) in meters[store].iter_mut().zip(&scripts) {
                meter.measure(&dbs[store], std::slice::from_ref(script))?;
            }
            if full {
                dbs[store].flush()?;
            }
            dbs[store].wait_for_compaction()?;
        }
        lab.progress.advance(accesses.len() as u64)?;
        (rest, flushed) = (later, if full { overflow } else { flushed });
        if rest.is_empty() {
            break;
        }
    }

    let rows = lab
        .stores
        .iter()
        .zip(&dbs)
        .zip(&meters)
        .map(|((store, db), meters)| {
            let [absent, mixed, present] = [0, 1, 2].map(|at| meters[at].pass(Average::AllRounds));
            Row {
                workload: Some("trace".into()),
                miss_ratio: data.count() as f64 / data.accesses.len() as f64,
                ..Row::new(
                    store.variant,
                    &db.stats(),
                    Passes {
                        absent,
                        present,
                        mixed,
                    },
                )
            }
        });
    Ok(Measured {
        tree: Tree::new(&dbs[0].stats()),
        rows: rows.collect(),
        not_cold: None,
    })
}

/// A stretch of the trace, between its misses alone and its hits alone, which time them apart.
fn scripts(data: &Dataset, accesses: &[u64], seen: &mut u64) -> [Script; 3] {
    let [mut misses, mut replay, mut hits] = [(); 3].map(|()| Script::default());
    let (mut key, mut value) = (Vec::new(), Vec::new());
    for &index in accesses {
        data.entry(index, &mut key, &mut value);
        if index == *seen {
            *seen += 1;
            misses.get(&key, None);
            replay.get_then_put(&key, None, &value);
        } else {
            replay.get(&key, Some(digest(&value)));
            hits.get(&key, Some(digest(&value)));
        }
    }
    [misses, replay, hits]
}
