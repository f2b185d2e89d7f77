//! Which rows run, in what order, and on which stores.

#[cfg(target_os = "linux")]
mod beyond_memory;
mod churn;
#[cfg(target_os = "linux")]
mod cold;
mod commits;
mod fresh;
mod loads;
mod mixed;
mod range_deletes;
mod reads;
mod scans;
mod writing;

use anyhow::Result;
use naydb_bench::Dataset;
use naydb_bench::keys::KeyShape;

use crate::args::{Args, Row};
use crate::contender::{Contender, warm};
use crate::data::{VALUE_BYTES, dataset};
use crate::results::Rival;
use crate::rounds::Contest;
use crate::shelf::Shelf;
use crate::store::{Engine, Tuning};

type WarmRow = fn(&Bench, &[Contender]) -> Result<()>;
type OtherRow = fn(&Bench) -> Result<()>;

/// The rows that share one opening and warming of the kept stores, which takes longer than any of
/// them, and the stores that each needs.
const WARM_ROWS: &[(Row, &[Engine], WarmRow)] = &[
    (Row::Absent, Engine::ALL, reads::absent),
    (Row::Present, Engine::ALL, reads::present),
    (Row::Half, Engine::ALL, reads::half_absent),
    (Row::MultiGet, Engine::BATCHING, reads::multi_get),
    (Row::Seek, Engine::ORDERED, scans::seek),
    (Row::Scan, Engine::ORDERED, scans::full_scan),
    (Row::Threads, Engine::ALL, reads::two_threads),
];

/// The rows that open their own stores, the quicker ones first.
const OTHER_ROWS: &[(Row, OtherRow)] = &[
    #[cfg(target_os = "linux")]
    (Row::Preloaded, reads::preloaded),
    (Row::AsLoaded, reads::as_loaded),
    (Row::Lz4, reads::lz4),
    (Row::Pread, reads::pread),
    (Row::Memtable, fresh::memtable),
    (Row::RangeDeletes, range_deletes::gets),
    #[cfg(target_os = "linux")]
    (Row::Cold, cold::gets),
    #[cfg(target_os = "linux")]
    (Row::BeyondMemory, beyond_memory::lookups),
    (Row::Synced, commits::synced_puts),
    (Row::Transactions, commits::transactions),
    (Row::Ingest, loads::ingest),
    (Row::Zstd, fresh::zstd_sizes),
    (Row::Size, fresh::sizes),
    (Row::Busy, mixed::gets_beside_writer),
    (Row::Ycsb, mixed::ycsb),
    (Row::Load, loads::random),
    (Row::Ascending, loads::ascending),
    (Row::Queue, churn::queue),
    (Row::Retention, churn::retention),
    (Row::MixedSizes, churn::mixed_sizes),
    (Row::Tail, loads::steady_tail),
    (Row::FlatOut, loads::flat_out_tail),
];

/// What every row needs.
struct Bench<'a> {
    args: &'a Args,
    shelf: &'a Shelf,
    shape: KeyShape,
    data: Dataset,
}

pub fn prepare(args: &Args, shelf: &Shelf) -> Result<()> {
    for &shape in &args.shapes {
        let data = &dataset(shape, args.keys(), VALUE_BYTES);
        shelf.sorted(data)?;
        for engine in args.engines(Engine::ALL) {
            shelf.loaded(engine, Tuning::Lookups, data)?;
        }
        for (row, tuning) in [(Row::Lz4, Tuning::Lz4), (Row::AsLoaded, Tuning::AsLoaded)] {
            if args.wants(row, shape) {
                for engine in args.engines(Engine::LSM) {
                    shelf.loaded(engine, tuning, data)?;
                }
            }
        }
    }
    Ok(())
}

pub fn run(args: &Args, shelf: &Shelf) -> Result<()> {
    if !cfg!(target_os = "linux") {
        eprintln!("the rows `preloaded`, `cold` and `beyond-memory` need Linux, and are left out");
    }
    let bench = |&shape| Bench {
        args,
        shelf,
        shape,
        data: dataset(shape, args.keys(), VALUE_BYTES),
    };
    let benches: Vec<_> = args.shapes.iter().map(bench).collect();
    for bench in &benches {
        warm_rows(bench)?;
    }
    for &(row, measure) in OTHER_ROWS {
        for bench in &benches {
            if args.wants(row, bench.shape) {
                measure(bench)?;
            }
        }
    }
    Ok(())
}

fn warm_rows(bench: &Bench) -> Result<()> {
    let mut rows = WARM_ROWS.to_vec();
    rows.retain(|&(row, ..)| bench.args.wants(row, bench.shape));
    let mut engines = Engine::ALL.to_vec();
    engines.retain(|engine| rows.iter().any(|(_, needed, _)| needed.contains(engine)));
    let stores = bench.open_warm(&engines, Tuning::Lookups)?;
    for (.., measure) in rows {
        measure(bench, &stores)?;
    }
    #[cfg(target_os = "linux")]
    reads::huge_pages(bench, &stores, "Read back")?;
    Ok(())
}

impl Bench<'_> {
    /// Opens those of the `applicable` stores that the command line chose.
    fn open(
        &self,
        applicable: &[Engine],
        open: impl Fn(Engine) -> Result<Contender>,
    ) -> Result<Vec<Contender>> {
        let engines = self.args.engines(applicable);
        engines.into_iter().map(open).collect()
    }

    /// The kept stores, evicted and read back.
    fn open_warm(&self, applicable: &[Engine], tuning: Tuning) -> Result<Vec<Contender>> {
        let stores = self.open(applicable, |it| self.shelf.open(it, tuning, &self.data))?;
        warm(&stores, &self.data)?;
        Ok(stores)
    }

    /// Rounds among those of the `applicable` stores that the command line chose.
    fn contest(&self, applicable: &[Engine], rivals: &'static [Rival]) -> Contest {
        Contest::new(&self.args.engines(applicable), rivals, self.args.rounds())
    }

    /// As [`contest`](Self::contest), for turns that take seconds.
    fn long_contest(&self, applicable: &[Engine], rivals: &'static [Rival]) -> Contest {
        let engines = self.args.engines(applicable);
        Contest::new(&engines, rivals, self.args.long_rounds())
    }

    /// A row's name, with the key shape.
    fn label(&self, row: &str) -> String {
        format!("{row}, {} keys", self.shape)
    }
}
