//! Point lookups in stores that are larger than the memory which each may use.

use std::ffi::OsString;
use std::process::Command;
use std::time::Instant;

use naydb::{Options, ReadMode};

use super::mixes;
use crate::confined::{self, Cgroups, Confined, Cost};
use crate::dataset::Dataset;
use crate::error::{Error, Result};
use crate::filter::Filter;
use crate::lab::{Lab, Store};
use crate::lookups::Lookups;
use crate::progress::Progress;
use crate::report::BeyondMemory;
use crate::results::{ConfinedRow, PAGE_BYTES};
use crate::rounds::Rounds;
use crate::settings::{KeySource, Settings, read_mode_name};
use crate::system;

/// At most this many warming gets are made between looks at the stop flag.
const WARMING_GETS: u64 = 2_000;

pub(super) fn run(
    settings: &Settings,
    keys: KeySource,
    progress: &Progress,
) -> Result<BeyondMemory> {
    let memory_bytes = settings.memory_bytes.expect("the settings were checked");
    // Before the load, which may take minutes.
    let cgroups = Cgroups::find()?;
    let data = Dataset::new(keys, settings)?;
    let lab = Lab::new(settings, &data, progress)?;
    if let Some(reason) = system::why_never_cold(lab.scratch.path()) {
        return Err(Error::Confinement(format!(
            "cannot measure beyond memory: {reason}"
        )));
    }
    lab.load()?;

    let (mut tables, mut stores) = (Vec::new(), Vec::new());
    for store in &lab.stores {
        let db = store.open_to_read()?;
        tables.push(db.stats().total());
        let paths: Vec<_> = db.tables().into_iter().map(|table| table.path).collect();
        // Mapped pages cannot be evicted.
        drop(db);
        for path in paths {
            system::evict(&path).map_err(Error::io("evict", &path))?;
        }
        stores.push(Confined::start(
            &cgroups,
            &mut server(settings, store)?,
            memory_bytes,
        )?);
    }
    let mut lookups = Lookups::new(&data, settings.seed);
    let gets = warming_gets(memory_bytes, tables[0].bytes, data.count());
    warm(&lab, &mut stores, &mut lookups, gets)?;

    let (mixes, steps) = (mixes(&lab), lab.script_steps(1));
    progress.phase(
        "Lookups beyond memory",
        lab.rounds() * (mixes.len() * stores.len()) as u64,
    );
    let mut rows = Vec::new();
    for miss_ratio in mixes {
        let mut costs: Rounds<Cost> = lab.contest();
        for _ in 0..lab.rounds() {
            let gets = lookups.gets(miss_ratio, steps);
            costs.play(|store| progress.advance(1).and_then(|()| stores[store].ask(&gets)))?;
        }
        let times = costs.map(|cost| cost.elapsed.as_nanos().max(1) as f64 / steps as f64);
        let operations = lab.rounds() * steps;
        for (at, (store, tables)) in lab.stores.iter().zip(&tables).enumerate() {
            let device_bytes: u64 = costs.of(at).iter().map(|cost| cost.device_bytes).sum();
            rows.push(ConfinedRow {
                variant: store.variant,
                miss_ratio,
                filter_bytes: tables.filter_bytes,
                table_bytes: tables.bytes,
                operations,
                mean_ns: times.median(at),
                device_pages: device_bytes as f64 / (PAGE_BYTES * operations) as f64,
                rounds_ns: times.of(at).to_vec(),
            });
        }
    }
    Ok(BeyondMemory::new(&lab, memory_bytes, rows))
}

/// As many gets as read twice what the memory can hold of the tables, so that it is full and every
/// page that a store then reads evicts another. A get reads a page, or an entry if that is longer.
fn warming_gets(memory_bytes: u64, table_bytes: u64, entries: u64) -> u64 {
    let bytes_a_get = (table_bytes / entries).max(PAGE_BYTES);
    (2 * memory_bytes.min(table_bytes)).div_ceil(bytes_a_get)
}

fn warm(lab: &Lab, stores: &mut [Confined], lookups: &mut Lookups, gets: u64) -> Result<()> {
    let gets_a_turn = WARMING_GETS.min(lab.max_script_steps());
    let turns = gets.div_ceil(gets_a_turn);
    lab.progress
        .phase("Filling the memory", turns * stores.len() as u64);
    for _ in 0..turns {
        let gets = lookups.gets(0.0, gets_a_turn);
        for store in &mut *stores {
            store.ask(&gets)?;
            lab.progress.advance(1)?;
        }
    }
    Ok(())
}

/// The command whose last arguments [`serve_store`] reads.
fn server(settings: &Settings, store: &Store) -> Result<Command> {
    let Some((program, arguments)) = settings.server.split_first() else {
        return Err(Error::Settings(
            "no program was given to serve the stores".into(),
        ));
    };
    let cache_bytes = settings.cache_bytes.expect("the settings were completed");
    let mut command = Command::new(program);
    command
        .args(arguments)
        .args([read_mode_name(settings.read_mode), cache_bytes.to_string()])
        .arg(&store.dir);
    Ok(command)
}

/// The whole work of the process that [`Settings::server`] starts, given the `arguments` that
/// follow those.
///
/// # Errors
///
/// Senseless arguments, a failing store or a wrong answer.
pub fn serve_store(arguments: &[OsString]) -> Result<()> {
    let senseless = || Error::Settings("only `naydb bench --memory` starts this process".into());
    let [read_mode, cache_bytes, dir] = arguments else {
        return Err(senseless());
    };
    let mut modes = [ReadMode::Mmap, ReadMode::Pread].into_iter();
    let read_mode = modes.find(|&mode| *read_mode == *read_mode_name(mode));
    let cache_bytes = cache_bytes.to_str().and_then(|text| text.parse().ok());
    let (read_mode, cache_bytes) = read_mode.zip(cache_bytes).ok_or_else(senseless)?;
    let mut options = Options::new()
        .read_only(true)
        .read_mode(read_mode)
        .cache_bytes(cache_bytes);
    for filter in Filter::ALL {
        options = filter.register(options);
    }
    confined::serve(
        || Ok(options.open(dir)?),
        |mut db, gets| {
            let (script, start) = (gets.script(), Instant::now());
            script.run(&mut db)?;
            Ok(start.elapsed())
        },
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn warming_reads_twice_the_memory_however_long_the_values() {
        let gets = |entry_bytes: u64| warming_gets(16 << 20, 128 << 20, (128 << 20) / entry_bytes);
        assert_eq!([128, 4 << 10, 1 << 20].map(gets), [8_192, 8_192, 32]);
    }
}
