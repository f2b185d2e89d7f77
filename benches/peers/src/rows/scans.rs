//! Scans of warm stores.

use std::time::Duration;

use anyhow::Result;
use naydb_bench::script::Script;

use super::{Bench, reads};
use crate::contender::{Contender, store_of};
use crate::data::{Sorted, uniform};
use crate::play::play_for;
use crate::results::{Entrant, Rival};
use crate::store::Engine;

/// Scripts are long enough to fill a turn at this speed. A faster store finishes early.
const SEEK_NANOS: u64 = 5_000;
const SEEK_ROWS: usize = 50;
/// A small store is scanned again and again, until a turn is long enough to time.
const FEWEST_SCANNED_ROWS: u64 = 2_000_000;

const REDB: Rival = Rival::Store(Engine::Redb);

/// A turn's worth of short scans.
pub fn seeks(Bench { args, data, .. }: &Bench, sorted: &Sorted) -> Script {
    let (mut script, mut key) = (Script::default(), Vec::new());
    for rank in uniform(data.count(), args.requests_per_turn(SEEK_NANOS)) {
        data.present(sorted.index(rank), &mut key);
        script.scan(&key, SEEK_ROWS, sorted.scan(rank, SEEK_ROWS));
    }
    script
}

pub fn seek(bench: &Bench, stores: &[Contender]) -> Result<()> {
    let Bench { args, data, .. } = bench;
    let sorted = bench.shelf.sorted(data)?;
    let script = || seeks(bench, &sorted);
    let label = |way| format!("Seek and {SEEK_ROWS} rows, {way} (ns)");

    let contest = bench.contest(Engine::ORDERED, Rival::USUAL);
    let times = reads::time(bench, &contest, stores, script)?;
    bench.print.times(&label("iterator"), &times);

    // The peers have one way to scan, so only the fastest take part again.
    let engines = Engine::ours_and(&[Engine::Lmdb, Engine::Redb]);
    let contest = bench.contest(&engines, &[Rival::LMDB, REDB]);
    let times = contest.run_warm(script, |entrant, script| {
        let session = store_of(stores, entrant).lending_session()?;
        Ok(play_for(script, session, args.turn())?.nanos_each())
    })?;
    bench.print.times(&label("cursor"), &times);
    Ok(())
}

pub fn full_scan(bench: &Bench, stores: &[Contender]) -> Result<()> {
    const RIVALS: &[Rival] = &[
        REDB,
        Rival::LMDB,
        Rival::BestLsm,
        Rival::Baseline("its own iterator"),
    ];
    let mut script = Script::default();
    let rows = bench.shelf.sorted(&bench.data)?.scan(0, usize::MAX);
    for _ in 0..bench
        .args
        .scaled(FEWEST_SCANNED_ROWS)
        .div_ceil(bench.data.count())
    {
        script.scan(&[], usize::MAX, rows);
    }
    // Warming has scanned each store once already.
    let times = bench.long_contest(Engine::ORDERED, RIVALS).run(
        || (),
        |entrant, ()| {
            let session = match entrant {
                Entrant::Baseline => store_of(stores, entrant).session()?,
                Entrant::Store(_) => store_of(stores, entrant).lending_session()?,
            };
            let played = play_for(&script, session, Duration::MAX)?;
            Ok(played.nanos_each() / bench.data.count() as f64)
        },
    )?;
    bench.print.times("Full scan, cursor (ns a row)", &times);
    Ok(())
}
