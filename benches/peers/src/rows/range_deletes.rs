//! Gets from a store with many live range deletes, against a copy with none.

use anyhow::Result;
use naydb_bench::script::Script;
use naydb_text::count;

use super::Bench;
use super::reads::random_gets;
use crate::contender::{Contender, store_of, warm};
use crate::play::{play, play_for};
use crate::results::{Entrant, Rival};
use crate::store::{Engine, Store, Tuning};

const DELETES: u64 = 10_000;
const KEYS_PER_DELETE: u64 = 3;
/// A small store gets fewer deletes, so that they still cover few of its keys.
const FEWEST_KEYS_PER_STRETCH: u64 = 10;

pub fn gets(bench: &Bench) -> Result<()> {
    let Bench {
        args, shelf, data, ..
    } = bench;
    if args.engines(&[Engine::Naydb]).is_empty() {
        return Ok(());
    }
    let copy = |engine| shelf.open_copy(engine, Tuning::AsLoaded, data);
    // The last copy is the baseline, which gets no deletes.
    let mut stores = bench.open(Engine::OURS, copy)?;
    stores.push(copy(Engine::Naydb)?);
    warm(&stores, data)?;
    let (without, with) = stores.split_last().expect("one was just added");
    let deletes = DELETES.min(data.count() / FEWEST_KEYS_PER_STRETCH);
    let is_deleted = delete_scattered(bench, with, deletes)?;

    // Only keys that both stores hold, so that they do the same work.
    let present = || {
        let live = random_gets(bench, data).filter(|&index| !is_deleted[index as usize]);
        Script::present(data, live)
    };
    let absent = || Script::absent(data, random_gets(bench, data));
    let contest = bench.contest(Engine::OURS, &[Rival::Baseline("itself with none")]);
    for place in ["in the memtable", "flushed"] {
        for contender in with {
            check_deleted(bench, &*contender.store, &is_deleted)?;
        }
        for (kind, script) in [("Present", &present as &dyn Fn() -> _), ("Absent", &absent)] {
            let times = contest.run_warm(script, |entrant, script| {
                let store = match entrant {
                    Entrant::Baseline => &*without.store,
                    Entrant::Store(_) => store_of(with, entrant),
                };
                Ok(play_for(script, store.session()?, args.turn())?.nanos_each())
            })?;
            let row = format!("{kind} key, {} range deletes {place}", count(deletes));
            bench.print.multiples(&(row + " (ns)"), &times);
        }
        for contender in with {
            contender.store.flush()?;
        }
    }
    Ok(())
}

/// Deletes a few keys somewhere in each of `deletes` equal stretches, taken in random order.
/// Returns whether the key at each index is gone.
fn delete_scattered(bench: &Bench, stores: &[Contender], deletes: u64) -> Result<Vec<bool>> {
    let data = &bench.data;
    let sorted = bench.shelf.sorted(data)?;
    let mut stretches: Vec<_> = (0..deletes).collect();
    fastrand::shuffle(&mut stretches);
    let mut is_deleted = vec![false; data.count() as usize];
    let (mut start, mut end) = (Vec::new(), Vec::new());
    for stretch in stretches {
        let room = data.count() / deletes - KEYS_PER_DELETE;
        let first = stretch * data.count() / deletes + fastrand::u64(..room);
        data.present(sorted.index(first), &mut start);
        data.present(sorted.index(first + KEYS_PER_DELETE), &mut end);
        for contender in stores {
            contender.store.delete_range(&start, &end)?;
        }
        for rank in first..first + KEYS_PER_DELETE {
            is_deleted[sorted.index(rank) as usize] = true;
        }
    }
    Ok(is_deleted)
}

fn check_deleted(bench: &Bench, store: &dyn Store, is_deleted: &[bool]) -> Result<()> {
    let (mut script, mut key) = (Script::default(), Vec::new());
    for index in (0..bench.data.count()).filter(|&index| is_deleted[index as usize]) {
        bench.data.present(index, &mut key);
        script.get(&key, None);
    }
    play(&script, store)?;
    Ok(())
}
