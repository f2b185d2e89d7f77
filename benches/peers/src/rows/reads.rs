//! Gets from warm stores.

use std::iter;

use anyhow::Result;
use naydb_bench::Dataset;
use naydb_bench::script::{Script, digest};

use super::{Bench, scans};
use crate::contender::{Contender, store_of};
use crate::data::uniform;
use crate::play::{BATCH_KEYS, Batches, play_for, play_in_chain, play_together};
use crate::results::{Entrant, Results, Rival};
use crate::rounds::Contest;
use crate::store::{Engine, Tuning};

/// Scripts are long enough to fill a turn at this speed. A faster store finishes early.
const GET_NANOS: u64 = 200;

const WITH_LKV: &[Rival] = &[Rival::BestLsm, Rival::LMDB, Rival::Store(Engine::Lkv)];

pub fn random_gets(bench: &Bench, data: &Dataset) -> impl Iterator<Item = u64> + use<> {
    uniform(data.count(), bench.args.requests_per_turn(GET_NANOS))
}

fn absent_keys(bench: &Bench) -> Script {
    Script::absent(&bench.data, random_gets(bench, &bench.data))
}

fn present_keys(bench: &Bench) -> Script {
    Script::present(&bench.data, random_gets(bench, &bench.data))
}

/// Nanoseconds a request, with a new script each round.
pub fn time(
    bench: &Bench,
    contest: &Contest,
    stores: &[Contender],
    script: impl FnMut() -> Script,
) -> Result<Results> {
    contest.run_warm(script, |entrant, script| {
        let session = store_of(stores, entrant).session()?;
        Ok(play_for(script, session, bench.args.turn())?.nanos_each())
    })
}

fn print_gets(bench: &Bench, row: &str, times: &Results) {
    bench.print.times(&format!("{row} (ns)"), times);
}

pub fn absent(bench: &Bench, stores: &[Contender]) -> Result<()> {
    let contest = bench.contest(Engine::ALL, WITH_LKV);
    let times = time(bench, &contest, stores, || absent_keys(bench))?;
    print_gets(bench, "Absent key", &times);
    Ok(())
}

pub fn present(bench: &Bench, stores: &[Contender]) -> Result<()> {
    let contest = bench.contest(Engine::ALL, WITH_LKV);
    let times = time(bench, &contest, stores, || present_keys(bench))?;
    print_gets(bench, "Present key, `get`", &times);
    Ok(())
}

pub fn chained(bench: &Bench, stores: &[Contender]) -> Result<()> {
    let times = bench.contest(Engine::ALL, WITH_LKV).run_warm(
        || present_keys(bench),
        |entrant, script| {
            let session = store_of(stores, entrant).session()?;
            Ok(play_in_chain(script, session, bench.args.turn())?.nanos_each())
        },
    )?;
    print_gets(
        bench,
        "Present key, each `get` waiting for the last",
        &times,
    );
    Ok(())
}

pub fn half_absent(bench: &Bench, stores: &[Contender]) -> Result<()> {
    let contest = bench.contest(Engine::ALL, Rival::USUAL);
    let times = time(bench, &contest, stores, || {
        let mut script = Script::default();
        for_random_keys(bench, fastrand::bool, |key, it| script.get(key, it));
        script
    })?;
    print_gets(bench, "Half absent, shuffled", &times);
    Ok(())
}

/// Visits a turn's worth of keys, each with the digest of its value if it `is_present`.
fn for_random_keys(
    bench: &Bench,
    is_present: impl Fn() -> bool,
    mut visit: impl FnMut(&[u8], Option<u64>),
) {
    let (mut key, mut value) = (Vec::new(), Vec::new());
    for index in random_gets(bench, &bench.data) {
        if is_present() {
            bench.data.entry(index, &mut key, &mut value);
            visit(&key, Some(digest(&value)));
        } else {
            bench.data.absent(index, &mut key);
            visit(&key, None);
        }
    }
}

pub fn multi_get(bench: &Bench, stores: &[Contender]) -> Result<()> {
    const RIVALS: &[Rival] = &[Rival::Baseline("its own `get`"), Rival::BestLsm];
    let (contest, turn) = (bench.contest(Engine::BATCHING, RIVALS), bench.args.turn());
    for (kind, is_present) in [("absent", false), ("present", true)] {
        // The gets have keys of their own, or naydb's later turn would find the earlier one's in
        // the processor's caches.
        let work = || {
            let (mut batches, mut gets) = (Batches::default(), Script::default());
            for_random_keys(bench, || is_present, |key, it| batches.get(key, it));
            for_random_keys(bench, || is_present, |key, it| gets.get(key, it));
            (batches, gets)
        };
        let times = contest.run_warm(work, |entrant, (batches, gets)| {
            let store = store_of(stores, entrant);
            let played = match entrant {
                Entrant::Baseline => play_for(gets, store.session()?, turn)?,
                Entrant::Store(_) => batches.play_for(store, turn)?,
            };
            Ok(played.nanos_each())
        })?;
        let label = format!("`multi_get` of {BATCH_KEYS} {kind}");
        bench.print.times(&format!("{label} (ns a key)"), &times);
    }
    Ok(())
}

#[cfg(target_os = "linux")]
pub fn preloaded(bench: &Bench) -> Result<()> {
    let Bench { shelf, data, .. } = bench;
    let stores = bench.open(Engine::MAPPED, |it| shelf.open_preloaded(it, data))?;
    crate::contender::warm(&stores, data)?;
    let times = bench.contest(Engine::MAPPED, WITH_LKV).run_warm(
        || present_keys(bench),
        |entrant, script| {
            let session = store_of(&stores, entrant).lending_session()?;
            Ok(play_for(script, session, bench.args.turn())?.nanos_each())
        },
    )?;
    print_gets(bench, "Present key, `get_with` after `preload`", &times);
    huge_pages(bench, &stores, "Preloaded")
}

/// Shows whether the stores that map their files were in the same `state`.
#[cfg(target_os = "linux")]
pub fn huge_pages(bench: &Bench, stores: &[Contender], state: &str) -> Result<()> {
    let (mut entrants, mut shares) = (Vec::new(), Vec::new());
    for store in stores {
        if let Some(share) = crate::pages::huge_share(&store.dir)? {
            entrants.push(Entrant::Store(store.engine));
            shares.push(share);
        }
    }
    let mut percentages = Results::new(&entrants, &[]);
    percentages
        .rounds
        .play(|at| anyhow::Ok(100.0 * shares[at]))?;
    let label = format!("{state}: mapped in huge pages (%)");
    bench.print.figures(&label, &percentages);
    Ok(())
}

pub fn as_loaded(bench: &Bench) -> Result<()> {
    let stores = bench.open_warm(Engine::LSM, Tuning::AsLoaded)?;
    let contest = bench.contest(Engine::LSM, Rival::USUAL);
    let times = time(bench, &contest, &stores, || absent_keys(bench))?;
    print_gets(bench, "Absent key, as loaded", &times);
    let times = time(bench, &contest, &stores, || present_keys(bench))?;
    print_gets(bench, "Present key, as loaded", &times);
    let sorted = bench.shelf.sorted(&bench.data)?;
    let times = time(bench, &contest, &stores, || scans::seeks(bench, &sorted))?;
    print_gets(bench, "Seek and 50 rows, iterator, as loaded", &times);
    Ok(())
}

pub fn small_cache(bench: &Bench) -> Result<()> {
    let stores = bench.open_warm(Engine::LSM, Tuning::SmallCache)?;
    let contest = bench.contest(Engine::LSM, Rival::USUAL);
    let times = time(bench, &contest, &stores, || present_keys(bench))?;
    print_gets(bench, "Present key, block cache of a tenth", &times);
    Ok(())
}

pub fn pread(bench: &Bench) -> Result<()> {
    let stores = bench.open_warm(Engine::LSM, Tuning::Pread)?;
    let contest = bench.contest(Engine::LSM, Rival::USUAL);
    let times = time(bench, &contest, &stores, || absent_keys(bench))?;
    print_gets(bench, "Absent key, pread mode", &times);
    let times = time(bench, &contest, &stores, || present_keys(bench))?;
    print_gets(bench, "Present key, pread mode", &times);
    Ok(())
}

pub fn two_threads(bench: &Bench, stores: &[Contender]) -> Result<()> {
    let data = &bench.data;
    let uniform_keys = || [(); 3].map(|()| present_keys(bench));
    let hot_key = || {
        let gets = bench.args.requests_per_turn(GET_NANOS);
        let hot = iter::repeat_n(fastrand::u64(..data.count()), gets);
        [(); 3].map(|()| Script::present(data, hot.clone()))
    };
    let rows: [(_, &dyn Fn() -> _); 2] =
        [("uniform keys", &uniform_keys), ("one hot key", &hot_key)];
    let (contest, limit) = (bench.contest(Engine::ALL, &[]), bench.args.turn() / 2);
    for (keys, scripts) in rows {
        let gains = contest.run_warm(scripts, |entrant, scripts| {
            let play = |script: &_| play_for(script, store_of(stores, entrant).session()?, limit);
            let (one, two) = scripts.split_at(1);
            Ok(play_together(one, play)?.nanos_each() / play_together(two, play)?.nanos_each())
        })?;
        bench.print.ratios(
            &format!("Throughput of two threads over one, {keys}"),
            &gains,
        );
    }
    Ok(())
}
