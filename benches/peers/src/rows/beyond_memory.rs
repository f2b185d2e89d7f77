//! Lookups in data eight times as large as the memory that a store's process may use.

use std::thread;

use anyhow::{Context, Result};
use naydb_bench::Dataset;
use naydb_bench::confined::{Cgroups, Confined, DATA_OVER_MEMORY, Gets, LEAST_MEMORY_BYTES};
use naydb_bench::script::digest;
use naydb_bench::ycsb::zipfian_ranks;
use naydb_text::size;

use super::Bench;
use crate::args::Row;
use crate::confined::server;
use crate::device::Device;
use crate::pages::{evict, file_bytes};
use crate::play::BATCH_KEYS;
use crate::results::{Entrant, Results, Rival};
use crate::rounds::{Contest, Turn};
use crate::store::{Engine, Tuning, rocksdb_overlaps_reads};

const PAGE_BYTES: u64 = 4096;
/// A turn has as many uniform gets of present keys as would fill it at this speed.
const DEVICE_READ_NANOS: u64 = 50_000;
/// Most gets of absent or popular keys leave the device alone, so a turn has more of them.
const CHEAP_GETS_A_READ: usize = 10;
/// Stores are warmed with this many gets at a time.
const WARMING_GETS: usize = 50_000;

const RIVALS: &[Rival] = &[Rival::BestLsm, Rival::Store(Engine::Rocksdb)];

/// The gets of a turn. The same seed gives every store the same keys.
#[derive(Clone, Copy)]
struct Request {
    count: usize,
    absent_share: f64,
    is_skewed: bool,
    is_batched: bool,
}

impl Request {
    fn gets(self, data: &Dataset, seed: u64) -> Gets {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (mut ranks, mut value) = (zipfian_ranks(data.count(), seed), Vec::new());
        let get = |_| {
            let index = match self.is_skewed {
                true => data.load_order()[ranks.next().expect("they never end") as usize],
                false => rng.u64(..data.count()),
            };
            let mut key = Vec::new();
            if rng.f64() < self.absent_share {
                data.absent(index, &mut key);
                return (key, None);
            }
            data.entry(index, &mut key, &mut value);
            (key, Some(digest(&value)))
        };
        Gets {
            is_batched: self.is_batched,
            each: (0..self.count).map(get).collect(),
        }
    }
}

/// What one get cost.
struct Each {
    nanos: f64,
    device_reads: f64,
    device_bytes: f64,
}

impl Turn for Each {
    fn figure(&self) -> f64 {
        self.nanos
    }
}

pub fn uniform_gets(bench: &Bench) -> Result<()> {
    with_stores(bench, Row::BeyondMemory, |stores| {
        let present = Request {
            count: bench.args.requests_per_turn(DEVICE_READ_NANOS),
            absent_share: 0.0,
            is_skewed: false,
            is_batched: false,
        };
        // Enough to read more than the memory holds, so that every page read evicts another.
        stores.warm(present, 3 * (stores.memory_bytes / PAGE_BYTES) as usize)?;
        stores.print_gets("uniform, present", present)?;

        let mostly_absent = Request {
            count: CHEAP_GETS_A_READ * present.count,
            absent_share: 0.9,
            ..present
        };
        stores.print_gets("uniform, 90% absent", mostly_absent)?;

        let absent = Request {
            absent_share: 1.0,
            ..mostly_absent
        };
        let turns = stores.run(&bench.contest(Engine::LSM, &[]), absent)?;
        let label = format!("{}: device reads an absent key", stores.setting);
        bench
            .print
            .figures(&label, &turns.map(|it| it.device_reads));

        const BATCH_RIVALS: &[Rival] = &[Rival::Baseline("its own `get`"), Rival::BestLsm];
        let batches = Request {
            count: present.count.next_multiple_of(BATCH_KEYS),
            is_batched: true,
            ..present
        };
        let engines = Engine::ours_and(&[Engine::Rocksdb]);
        let turns = stores.run(&bench.contest(&engines, BATCH_RIVALS), batches)?;
        let caveat = match turns.of(Engine::Rocksdb) {
            Some(_) if !rocksdb_overlaps_reads() => {
                "; this RocksDB has no io_uring to overlap reads"
            }
            _ => "",
        };
        let label = format!(
            "{}: `multi_get` of {BATCH_KEYS} present (µs a key{caveat})",
            stores.setting
        );
        bench.print.times(&label, &turns.map(|it| it.nanos / 1e3));
        Ok(())
    })
}

pub fn skewed_gets(bench: &Bench) -> Result<()> {
    with_stores(bench, Row::Skewed, |stores| {
        let request = Request {
            count: CHEAP_GETS_A_READ * bench.args.requests_per_turn(DEVICE_READ_NANOS),
            absent_share: 0.5,
            is_skewed: true,
            is_batched: false,
        };
        // These get about a twelfth of the present keys, which is more than fits in half the memory
        // unless they are compressed.
        stores.warm(request, bench.data.count() as usize)?;
        stores.print_gets("Zipfian, half absent", request)
    })
}

/// The confined stores of a row.
struct Stores<'a> {
    bench: &'a Bench<'a>,
    each: Vec<(Engine, Confined<'a>)>,
    device: Device,
    memory_bytes: u64,
    /// The sizes of the data and the memory, in words.
    setting: String,
}

/// Starts the stores for `measure`, or says why the row is skipped.
fn with_stores(
    bench: &Bench,
    row: Row,
    measure: impl FnOnce(&mut Stores) -> Result<()>,
) -> Result<()> {
    let Bench {
        args, shelf, data, ..
    } = bench;
    let skip = |why| {
        eprintln!("skipped a row beyond memory: {why}");
        Ok(())
    };
    let data_bytes = data.count() * data.entry_bytes();
    let memory_bytes = data_bytes / DATA_OVER_MEMORY;
    if memory_bytes < LEAST_MEMORY_BYTES {
        let least = size(DATA_OVER_MEMORY * LEAST_MEMORY_BYTES);
        return skip(format!("it needs {least} of data; raise --keys"));
    }
    let (device, cgroups) = match (Device::holding(shelf.scratch()?.path()), Cgroups::find()) {
        (Ok(device), Ok(cgroups)) => (device, cgroups),
        (Err(error), _) => return skip(format!("{error:#}")),
        (_, Err(error)) => return skip(error.to_string()),
    };

    let (engines, mut each) = (args.engines(Engine::LSM), Vec::new());
    let dir = |engine| shelf.loaded(engine, Tuning::Lookups, data);
    for &engine in &engines {
        evict(&dir(engine)?)?;
        let mut server = server(
            args,
            row,
            data.values(),
            engine,
            &dir(engine)?,
            memory_bytes,
        )?;
        each.push((
            engine,
            Confined::start(&cgroups, &mut server, memory_bytes)?,
        ));
    }
    let setting = format!("{} in {}", size(data_bytes), size(memory_bytes));
    let label = format!("{setting}: files over memory");
    measure(&mut Stores {
        bench,
        each,
        device,
        memory_bytes,
        setting,
    })?;
    // Only now, since a store may remove its obsolete files when it is next opened.
    let sizes = Contest::new(&engines, &[], 1..=1).run(
        || (),
        |entrant, ()| Ok(file_bytes(&dir(entrant.engine())?)? as f64 / memory_bytes as f64),
    )?;
    bench.print.figures(&label, &sizes);
    Ok(())
}

impl Stores<'_> {
    /// Has all stores, side by side, make about `gets` like those of `request`.
    fn warm(&mut self, request: Request, gets: usize) -> Result<()> {
        let count = gets.min(WARMING_GETS);
        for seed in 0..gets.div_ceil(count) as u64 {
            let gets = &Request { count, ..request }.gets(&self.bench.data, seed);
            thread::scope(|scope| {
                let stores = self.each.iter_mut();
                let threads = stores.map(|(engine, store)| {
                    scope.spawn(move || {
                        store
                            .ask(gets)
                            .with_context(|| format!("warming {engine}"))?;
                        anyhow::Ok(())
                    })
                });
                let mut threads = threads.collect::<Vec<_>>().into_iter();
                threads.try_for_each(|thread| thread.join().expect("warming panicked"))
            })?;
        }
        Ok(())
    }

    fn print_gets(&mut self, keys: &str, request: Request) -> Result<()> {
        let turns = self.run(&self.bench.contest(Engine::LSM, RIVALS), request)?;
        let label = |figure| format!("{}, {keys}: {figure}", self.setting);
        let print = &self.bench.print;
        print.rates(&label("gets a second"), &turns.map(Turn::figure));
        print.figures(
            &label("device reads a get"),
            &turns.map(|it| it.device_reads),
        );
        print.figures(&label("bytes read a get"), &turns.map(|it| it.device_bytes));
        Ok(())
    }

    fn run(&mut self, contest: &Contest, request: Request) -> Result<Results<Each>> {
        let data = &self.bench.data;
        let singly = Request {
            is_batched: false,
            ..request
        };
        contest.run(
            || fastrand::u64(..),
            |entrant, &seed| {
                let gets = match entrant {
                    Entrant::Store(_) => request.gets(data, seed),
                    // Other keys, since naydb's other turn leaves its own in memory.
                    Entrant::Baseline => singly.gets(data, !seed),
                };
                let found = self.each.iter_mut().find(|it| it.0 == entrant.engine());
                let (_, store) = found.expect("each entrant's store was opened");
                let (cost, reads) = self.device.watch(request.count, || Ok(store.ask(&gets)?))?;
                Ok(Each {
                    nanos: cost.elapsed.as_nanos() as f64 / request.count as f64,
                    device_reads: reads.count,
                    device_bytes: cost.device_bytes as f64 / request.count as f64,
                })
            },
        )
    }
}
