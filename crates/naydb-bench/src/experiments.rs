//! The experiments on stores. In each, the stores take turns at the same scripts, round by round,
//! so that the machine's noise falls on all alike.

mod beyond_memory;
mod builds;
mod cold;
mod lookups;
mod monkey;
mod skew;
mod trace;
mod workloads;

use std::sync::atomic::AtomicBool;

use naydb::Db;

pub use self::beyond_memory::serve_store;
use crate::dataset::Dataset;
use crate::error::Error;
use crate::lab::{Lab, Store};
use crate::ladder::{self, LadderSettings};
use crate::meter::{Average, Meter};
use crate::progress::Progress;
use crate::report::{Ladder, Lu, Report, Stores};
use crate::results::Passes;
use crate::settings::{Experiment, KeySource, MAX_LOOKUPS, Settings, within};

/// Runs an experiment in a scratch directory, which is gone when this returns.
///
/// Draws a progress bar if standard error is a terminal. Raising `stop` ends the run soon after.
///
/// # Errors
///
/// Senseless settings, too little disk space, a failing store, a wrong answer, or `stop`.
pub fn run(settings: Settings, keys: KeySource, stop: &AtomicBool) -> Result<Report, Error> {
    settings.check()?;
    let settings = settings.completed();
    let progress = Progress::new(stop);
    let mut report = Report::new();
    if settings.experiment == Experiment::Monkey {
        report.stores = monkey::run(&settings, &keys, &progress)?;
        return Ok(report);
    }
    if settings.experiment == Experiment::Memory {
        report.beyond_memory = Some(beyond_memory::run(&settings, keys, &progress)?);
        return Ok(report);
    }
    let data = Dataset::new(keys, &settings)?;
    let lab = Lab::new(&settings, &data, &progress)?;
    let mut measured = match settings.experiment {
        Experiment::Trace => trace::run(&lab)?,
        Experiment::Ycsb => workloads::run(&lab)?,
        Experiment::Skew => skew::run(&lab)?,
        _ => lookups::run(&lab)?,
    };
    if !matches!(settings.experiment, Experiment::Ycsb | Experiment::Skew) {
        builds::add_to(&mut measured.rows, &lab)?;
        measured.not_cold = cold::add_to(&mut measured.rows, measured.stored.as_deref(), &lab)?;
    }
    report.stores = Some(Stores::new(&lab, measured));
    Ok(report)
}

/// Runs the filter ladder, with progress and `stop` as for [`run`].
///
/// # Errors
///
/// Senseless settings, a filter that cannot be made or misses a key, or `stop`.
pub fn run_ladder(settings: LadderSettings, stop: &AtomicBool) -> Result<Report, Error> {
    let progress = Progress::new(stop);
    let rows = ladder::run(&settings, &mut |phase, done| {
        progress.show(phase, done).is_ok()
    })?;
    if rows.rungs.is_empty() && rows.chains.is_empty() {
        return Err(Error::Settings(
            "the counts are too small, so there is nothing to measure".into(),
        ));
    }
    let mut report = Report::new();
    report.ladder = Some(Ladder { settings, rows });
    Ok(report)
}

/// Computes Table I of Lu et al., "One-Hashing Bloom Filter", and measures each of its rates with
/// about `lookups` absent keys. Progress and `stop` are as for [`run`].
///
/// # Errors
///
/// A senseless count of lookups, or `stop`.
pub fn run_lu(lookups: u64, seed: u64, stop: &AtomicBool) -> Result<Report, Error> {
    within("lookups", Some(lookups), 1..=MAX_LOOKUPS)?;
    let progress = Progress::new(stop);
    let rows = ladder::lu::measure(lookups, seed, &mut |phase, done| {
        progress.show(phase, done).is_ok()
    })?;
    let mut report = Report::new();
    report.lu = Some(Lu { seed, rows });
    Ok(report)
}

/// Builds and checks the stores that [`run`] would read, and lends each in turn to `visit`, with a
/// name such as `ohbf, 12 bits`. This is for measuring them with another harness.
///
/// # Errors
///
/// As for [`run`].
pub fn visit_stores(
    settings: &Settings,
    keys: KeySource,
    mut visit: impl FnMut(&str, &Db),
) -> Result<(), Error> {
    settings.check()?;
    let data = Dataset::new(keys, settings)?;
    let never = AtomicBool::new(false);
    let progress = Progress::new(&never);
    let lab = Lab::new(settings, &data, &progress)?;
    lab.load()?;
    let dbs = lab.open_checked(Store::open_to_read)?;
    progress.clear();
    for (store, db) in lab.stores.iter().zip(&dbs) {
        visit(&store.variant.to_string(), db);
    }
    Ok(())
}

/// The miss ratios to measure: absent keys, present keys, then those asked for.
fn mixes(lab: &Lab) -> Vec<f64> {
    let between = lab
        .settings
        .miss_ratios
        .iter()
        .filter(|&&ratio| 0.0 < ratio && ratio < 1.0);
    [1.0, 0.0].iter().chain(between).copied().collect()
}

/// A row's passes, from one meter for each of [`mixes`].
fn passes(lab: &Lab, meters: &[Meter], miss_ratio: f64, average: Average) -> Passes {
    let mixes = mixes(lab);
    let at = |ratio| meters[mixes.iter().position(|&mix| mix == ratio)?].pass(average);
    Passes {
        absent: at(1.0),
        present: at(0.0),
        mixed: at(miss_ratio),
    }
}

/// A meter for each store and each of `kinds` of operation.
fn meters(lab: &Lab, kinds: usize) -> Vec<Vec<Meter>> {
    lab.stores
        .iter()
        .map(|_| (0..kinds).map(|_| Meter::default()).collect())
        .collect()
}
