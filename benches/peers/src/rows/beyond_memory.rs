//! Lookups in a store four times as large as the memory that its process may use.

use std::thread;

use anyhow::Result;
use naydb_bench::format::size;

use super::Bench;
use crate::cgroup::Cgroup;
use crate::confined::{Confined, Request};
use crate::device::{Device, Reads};
use crate::pages::{evict, file_bytes};
use crate::play::BATCH_KEYS;
use crate::report::{print_figures, print_rates, print_times};
use crate::results::{Entrant, Results, Rival};
use crate::rounds::{Contest, Turn};
use crate::store::{Engine, Tuning};

const DATA_OVER_MEMORY: u64 = 4;
/// A process needs a few MiB whatever its store holds.
const LEAST_MEMORY_BYTES: u64 = 16 << 20;
const PAGE_BYTES: u64 = 4096;
/// A turn has as many present keys as would fill it at this speed.
const DEVICE_READ_NANOS: u64 = 100_000;

struct Lookups {
    nanos_each: f64,
    reads: Reads,
}

impl Turn for Lookups {
    fn figure(&self) -> f64 {
        self.nanos_each
    }
}

pub fn lookups(bench: &Bench) -> Result<()> {
    let Bench {
        args, shelf, data, ..
    } = bench;
    let skip = |why| {
        eprintln!("skipped `beyond-memory`: {why}");
        Ok(())
    };
    let device = match Device::holding(shelf.scratch()?.path()) {
        Ok(device) => device,
        Err(error) => return skip(format!("{error:#}")),
    };
    if let Err(error) = Cgroup::new("trial", LEAST_MEMORY_BYTES) {
        return skip(format!(
            "it needs the right to make a memory cgroup, which root has: {error:#}"
        ));
    }
    // A store can be smaller than its keys and values, by the prefixes that keys share.
    let (mut dirs, mut data_bytes) = (Vec::new(), data.count() * data.entry_bytes());
    for engine in args.engines(Engine::LSM) {
        let dir = shelf.loaded(engine, Tuning::Lookups, data)?;
        data_bytes = data_bytes.min(file_bytes(&dir)?);
        dirs.push((engine, dir));
    }
    let memory = data_bytes / DATA_OVER_MEMORY;
    if memory < LEAST_MEMORY_BYTES {
        let least = size(DATA_OVER_MEMORY * LEAST_MEMORY_BYTES);
        return skip(format!("it needs {least} of data; raise --keys"));
    }

    let mut stores = Vec::new();
    for (engine, dir) in dirs {
        evict(&dir)?;
        stores.push(Confined::start(engine, &dir, data, memory)?);
    }
    let present_keys = args.requests_per_turn(DEVICE_READ_NANOS);
    let mostly_absent = Request {
        lookups: 10 * present_keys,
        present_one_in: 10,
        is_batched: false,
        seed: 0,
    };
    fill_memory(&mut stores, memory, mostly_absent)?;
    let mut run = |contest, request| run(&contest, &mut stores, &device, request);
    let setting = bench.label(&format!("{} in {}", size(data_bytes), size(memory)));

    let turns = run(bench.contest(Engine::LSM, Rival::USUAL), mostly_absent)?;
    let label = |figure| format!("{setting}, 90% absent: {figure}");
    print_rates(&label("lookups a second"), &turns.map(Turn::figure));
    let reads = turns.map(|turn| turn.reads.count);
    print_figures(&label("device reads a lookup"), &reads);
    let bytes = turns.map(|turn| turn.reads.bytes);
    print_figures(&label("bytes read a lookup"), &bytes);

    let absent = Request {
        present_one_in: 0,
        ..mostly_absent
    };
    let reads = run(bench.contest(Engine::LSM, &[]), absent)?.map(|turn| turn.reads.count);
    print_figures(&format!("{setting}: device reads an absent key"), &reads);

    const RIVALS: &[Rival] = &[
        Rival::Baseline("its own `get`"),
        Rival::EARLIER,
        Rival::BestLsm,
    ];
    let batches = Request {
        lookups: present_keys.next_multiple_of(BATCH_KEYS),
        present_one_in: 1,
        is_batched: true,
        seed: 0,
    };
    let engines = [Engine::Naydb, Engine::Earlier, Engine::Rocksdb];
    let turns = run(bench.contest(&engines, RIVALS), batches)?;
    print_times(
        &format!("{setting}: `multi_get` of {BATCH_KEYS} present (µs a key)"),
        &turns.map(|turn| turn.nanos_each / 1e3),
    );
    Ok(())
}

/// Repeats `request` until each store has read more than its memory holds, so that the rounds see
/// the steady state in which every page read evicts another.
fn fill_memory(stores: &mut [Confined], memory: u64, request: Request) -> Result<()> {
    // A present key's block takes a page or more, and at most one in four is in memory.
    let present_keys = 3 * (memory / PAGE_BYTES) as usize / 2;
    let requests = (present_keys * request.present_one_in).div_ceil(request.lookups);
    let fill = |store: &mut Confined| {
        for seed in 0..requests as u64 {
            store.ask(Request { seed, ..request })?;
        }
        Ok(())
    };
    thread::scope(|scope| {
        let threads: Vec<_> = stores
            .iter_mut()
            .map(|store| scope.spawn(|| fill(store)))
            .collect();
        let mut threads = threads.into_iter();
        threads.try_for_each(|thread| thread.join().expect("filling panicked"))
    })
}

fn run(
    contest: &Contest,
    stores: &mut [Confined],
    device: &Device,
    request: Request,
) -> Result<Results<Lookups>> {
    contest.run(
        || fastrand::u64(..),
        |entrant, &seed| {
            let request = match entrant {
                Entrant::Store(_) => Request { seed, ..request },
                // Other keys, since naydb's other turn leaves its own in memory.
                Entrant::Baseline => Request {
                    seed: !seed,
                    is_batched: false,
                    ..request
                },
            };
            let store = stores.iter_mut().find(|it| it.engine == entrant.engine());
            let store = store.expect("each entrant's store was opened");
            let (elapsed, reads) = device.watch(request.lookups, || store.ask(request))?;
            let nanos_each = elapsed.as_nanos() as f64 / request.lookups as f64;
            Ok(Lookups { nanos_each, reads })
        },
    )
}
