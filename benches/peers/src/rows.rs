//! Which rows run, in what order, and on which stores.

mod churn;
#[cfg(target_os = "linux")]
mod cold;
mod fresh;
mod loads;
mod mixed;
mod reads;
mod writing;

use anyhow::Result;
use naydb_bench::Dataset;
use naydb_bench::keys::KeyShape;

use crate::args::{Args, Row};
use crate::data::{Model, VALUE_BYTES, dataset};
use crate::shelf::{Contender, Shelf};
use crate::store::{Engine, Tuning};

/// The rows on kept, warm stores that every store can run.
const WARM_ROWS: [Row; 5] = [
    Row::Absent,
    Row::Present,
    Row::Seek,
    Row::Scan,
    Row::Threads,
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
        let bench = Bench::new(args, shelf, shape);
        for engine in args.engines(Engine::ALL) {
            shelf.loaded(engine, &bench.data)?;
        }
    }
    Ok(())
}

pub fn run(args: &Args, shelf: &Shelf) -> Result<()> {
    for (place, &shape) in args.shapes.iter().enumerate() {
        let wants =
            |row| args.wants(row) && (place == 0 || matches!(row, Row::Absent | Row::Present));
        warm_rows(&Bench::new(args, shelf, shape), wants)?;
    }
    let bench = Bench::new(args, shelf, args.shapes[0]);
    if args.wants(Row::Memtable) {
        fresh::memtable(&bench)?;
    }
    if args.wants(Row::Cold) {
        #[cfg(target_os = "linux")]
        cold::gets(&bench)?;
        #[cfg(not(target_os = "linux"))]
        eprintln!("skipped the cold rows, which need Linux");
    }
    if args.wants(Row::Busy) {
        mixed::gets_beside_writer(&bench)?;
    }
    if args.wants(Row::Ycsb) {
        mixed::ycsb(&bench)?;
    }
    if args.wants(Row::Load) {
        loads::random(&bench)?;
    }
    if args.wants(Row::Ascending) {
        loads::ascending(&bench)?;
    }
    if args.wants(Row::Queue) {
        churn::queue(&bench)?;
    }
    if args.wants(Row::Retention) {
        churn::retention(&bench)?;
    }
    if args.wants(Row::MixedSizes) {
        churn::mixed_sizes(&bench)?;
    }
    if args.wants(Row::Tail) {
        loads::steady_tail(&bench)?;
    }
    if args.wants(Row::FlatOut) {
        loads::flat_out_tail(&bench)?;
    }
    if args.wants(Row::Size) {
        fresh::sizes(&bench)?;
    }
    Ok(())
}

/// These rows share one opening and warming of the stores, which takes longer than any of them.
fn warm_rows(bench: &Bench, wants: impl Fn(Row) -> bool) -> Result<()> {
    let Bench { shelf, data, .. } = bench;
    let engines = if WARM_ROWS.into_iter().any(&wants) {
        Engine::ALL
    } else if wants(Row::Pread) {
        Engine::LSM
    } else if wants(Row::MultiGet) {
        Engine::NAYDB_AND_ROCKSDB
    } else {
        return Ok(());
    };
    let mut stores = bench.open(engines, |engine| {
        shelf.open(engine, Tuning::Lookups, data)?.warmed(data)
    })?;
    let setting = format!("warm, {} keys", data.name());
    if wants(Row::Absent) {
        reads::absent(bench, &stores, &setting)?;
    }
    if wants(Row::Present) {
        reads::present(bench, data, &stores, &setting)?;
    }
    if wants(Row::Threads) {
        reads::two_threads(bench, &stores)?;
    }
    if wants(Row::Seek) || wants(Row::Scan) {
        let model = Model::new(data);
        if wants(Row::Seek) {
            reads::seek(bench, &stores, &model)?;
        }
        if wants(Row::Scan) {
            reads::full_scan(bench, &stores, &model)?;
        }
    }
    if wants(Row::MultiGet) {
        reads::multi_get(bench, among(&stores, Engine::NAYDB_AND_ROCKSDB))?;
    }
    if wants(Row::Pread) {
        for at in 0..stores.len() {
            let engine = stores[at].engine;
            if engine.is_naydb() {
                drop(stores.remove(at));
                stores.insert(at, shelf.open(engine, Tuning::Pread, data)?.warmed(data)?);
            }
        }
        let (stores, setting) = (among(&stores, Engine::LSM), "pread mode with a warm cache");
        reads::absent(bench, stores, setting)?;
        reads::present(bench, data, stores, setting)?;
    }
    Ok(())
}

/// The stores of `engines`. Every such list is a prefix of [`Engine::ALL`], whose order `stores` has.
fn among<'a>(stores: &'a [Contender], engines: &[Engine]) -> &'a [Contender] {
    &stores[..stores.partition_point(|store| engines.contains(&store.engine))]
}

impl<'a> Bench<'a> {
    fn new(args: &'a Args, shelf: &'a Shelf, shape: KeyShape) -> Self {
        let data = dataset(shape, args.keys(), VALUE_BYTES);
        Self {
            args,
            shelf,
            shape,
            data,
        }
    }

    /// Opens those of the `applicable` stores that the command line chose.
    fn open(
        &self,
        applicable: &[Engine],
        open: impl Fn(Engine) -> Result<Contender>,
    ) -> Result<Vec<Contender>> {
        self.args
            .engines(applicable)
            .into_iter()
            .map(open)
            .collect()
    }
}
