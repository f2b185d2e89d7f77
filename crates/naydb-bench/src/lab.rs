//! What every experiment on stores works with: the data, the stores and the size of a round.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use naydb::unstable::{OsFileSystem, open_with};
use naydb::{Compression, Db, FilterBits, Options};

use crate::dataset::Dataset;
use crate::error::Result;
use crate::filter::Filter;
use crate::layers::Layers;
use crate::progress::Progress;
use crate::results::Variant;
use crate::rounds::Rounds;
use crate::scratch::Scratch;
use crate::script::Script;
use crate::settings::{Allocation, Experiment, Settings};

/// The sizes at which a comparison or a trace also runs OHBF.
const CURVE_BITS: [f64; 5] = [4.0, 8.0, 12.0, 16.0, 20.0];
/// The store's default, which the experiments that write make smaller.
pub(crate) const USUAL_MEMTABLE_BYTES: u64 = 64 << 20;
const LOAD_BATCH_KEYS: usize = 1_000;
const MIN_ROUNDS: u64 = 11;
/// Bounds the memory of a script, and the wait after Ctrl-C.
const MAX_SCRIPT_BYTES: u64 = 16 << 20;
const MAX_SCRIPT_STEPS: u64 = 100_000;

pub(crate) struct Lab<'a> {
    pub(crate) settings: &'a Settings,
    pub(crate) data: &'a Dataset,
    pub(crate) progress: &'a Progress<'a>,
    pub(crate) stores: Vec<Store>,
    pub(crate) scratch: Scratch,
}

/// The same data under one filter setting.
pub(crate) struct Store {
    pub(crate) variant: Variant,
    pub(crate) dir: PathBuf,
    options: Options,
    compression: Compression,
}

impl Store {
    /// Opens it for writing, with the run's options as `adjust` leaves them.
    pub(crate) fn open(&self, adjust: impl Fn(Options) -> Options) -> Result<Db> {
        Ok(adjust(self.options_to_write()).open(&self.dir)?)
    }

    /// The same with no background threads, so that the tree does not depend on their timing.
    pub(crate) fn open_repeatable(&self, adjust: impl Fn(Options) -> Options) -> Result<Db> {
        let options = adjust(self.options_to_write());
        Ok(open_with(
            &options,
            Arc::new(OsFileSystem),
            &self.dir,
            false,
        )?)
    }

    fn options_to_write(&self) -> Options {
        let bits = self.variant.bits_per_key;
        let options = self.options.clone().compression(self.compression);
        let options = match self.variant.allocation {
            _ if self.variant.filter == Filter::NONE => options,
            Allocation::PerLevel => options.filter_bits(FilterBits::Average(bits)),
            _ => options.filter_bits(FilterBits::Uniform(bits)),
        };
        self.variant.filter.apply(options)
    }

    pub(crate) fn open_to_read(&self) -> Result<Db> {
        Ok(self.options.clone().read_only(true).open(&self.dir)?)
    }
}

impl<'a> Lab<'a> {
    pub(crate) fn new(
        settings: &'a Settings,
        data: &'a Dataset,
        progress: &'a Progress<'a>,
    ) -> Result<Self> {
        let variants = variants(settings);
        // A merge holds its input and output at once, and YCSB's overwrites take room too.
        let copies = match settings.experiment {
            Experiment::Ycsb => 2 * variants.len() + 1,
            _ => variants.len() + 1,
        };
        let needed_bytes = data.count() * (data.entry_bytes() + 16);
        let scratch = Scratch::new(&settings.dir, needed_bytes.saturating_mul(copies as u64))?;
        let store = |(at, variant): (usize, Variant)| Store {
            variant,
            dir: scratch.path().join(at.to_string()),
            options: variant.filter.register(settings.options()),
            compression: settings.compression,
        };
        let stores = variants.into_iter().enumerate().map(store).collect();
        Ok(Self {
            settings,
            data,
            progress,
            stores,
            scratch,
        })
    }

    pub(crate) fn max_script_steps(&self) -> u64 {
        // A trace may put its longest entry at every step.
        let longest_value = self.data.values().longest_bytes(self.data.value_bytes);
        let longest_entry = self.data.longest_key_bytes + longest_value;
        let at_worst = 16 * MAX_SCRIPT_BYTES / longest_entry.max(1) as u64;
        let usually = MAX_SCRIPT_BYTES / self.data.entry_bytes();
        usually.min(at_worst).clamp(2, MAX_SCRIPT_STEPS)
    }

    /// The operations in each timed measurement.
    pub(crate) fn lookups(&self) -> u64 {
        let usual = match self.settings.experiment {
            // A lookup that goes to the device takes hundreds of times as long as a warm one.
            Experiment::Memory => 11_000,
            _ => self.data.count().clamp(20_000, 400_000),
        };
        let default = usual.min(MIN_ROUNDS * self.max_script_steps());
        self.settings.lookups.unwrap_or(default)
    }

    /// The settings, with the figures that the data decided.
    pub(crate) fn settings_as_run(&self) -> Settings {
        let lookups = match self.settings.experiment {
            Experiment::Trace => self.data.accesses.len() as u64,
            _ => self.lookups(),
        };
        Settings {
            lookups: Some(lookups),
            value_bytes: self.data.value_bytes,
            ..self.settings.clone()
        }
    }

    pub(crate) fn rounds(&self) -> u64 {
        self.lookups()
            .div_ceil(self.max_script_steps())
            .max(MIN_ROUNDS)
    }

    /// The length of each thread's script in a round.
    pub(crate) fn script_steps(&self, threads: usize) -> u64 {
        self.lookups()
            .div_ceil(self.rounds() * threads as u64)
            .max(2)
    }

    /// The rounds of one measurement, in which each store is known by its index.
    pub(crate) fn contest<T>(&self) -> Rounds<T> {
        Rounds::new(self.stores.len())
    }

    pub(crate) fn index_of(&self, variant: Variant) -> usize {
        let found = self.stores.iter().position(|it| it.variant == variant);
        found.expect("each row has a store")
    }

    /// Fills every store with runs that span the whole key range, and part of a memtable.
    pub(crate) fn load(&self) -> Result<()> {
        let steps = self.data.count() * self.stores.len() as u64;
        self.progress.phase("Loading the stores", steps);
        let layers = Layers::new(self.data, self.settings)?;
        for store in &self.stores {
            for places in layers.runs.iter().chain([&layers.memtable]) {
                let db = store.open(|mut options| {
                    if store.variant.allocation == Allocation::Monkey {
                        let bits = layers.monkey_bits(places, store.variant.bits_per_key);
                        options = options.filter_bits(FilterBits::Uniform(bits));
                    }
                    options.auto_compaction(false)
                })?;
                self.apply(places.clone(), |indexes| self.put_in_batches(&db, indexes))?;
                if *places != layers.memtable {
                    naydb::unstable::stack_level(&db)?;
                }
            }
        }
        Ok(())
    }

    /// Batches spare a system call for each key.
    fn put_in_batches(&self, db: &Db, indexes: &[u64]) -> Result<()> {
        let (mut key, mut value) = (Vec::new(), Vec::new());
        for indexes in indexes.chunks(LOAD_BATCH_KEYS) {
            let mut batch = db.batch();
            for &index in indexes {
                self.data.entry(index, &mut key, &mut value);
                batch.put(db, &key, &value);
            }
            batch.commit()?;
        }
        Ok(())
    }

    /// Opens every store and gets every key, which rules out false negatives and maps each page.
    pub(crate) fn open_checked(&self, open: impl Fn(&Store) -> Result<Db>) -> Result<Vec<Db>> {
        self.progress.phase(
            "Checking every key",
            self.data.count() * self.stores.len() as u64,
        );
        let checked = |store| {
            let db = open(store)?;
            self.apply(0..self.data.order.len(), |indexes| {
                Script::present(self.data, indexes.iter().copied()).run(&mut &db)
            })?;
            Ok(db)
        };
        self.stores.iter().map(checked).collect()
    }

    /// Hands out the indexes at these places in the load order, a script's worth at a time.
    fn apply(&self, places: Range<usize>, each: impl Fn(&[u64]) -> Result<()>) -> Result<()> {
        for indexes in self.data.order[places].chunks(self.max_script_steps() as usize) {
            each(indexes)?;
            self.progress.advance(indexes.len() as u64)?;
        }
        Ok(())
    }
}

fn variants(settings: &Settings) -> Vec<Variant> {
    let mut wanted = Vec::new();
    for &filter in &settings.filters {
        for &allocation in &settings.allocations {
            wanted.extend(
                settings
                    .bits_per_key
                    .iter()
                    .map(|&bits| (filter, bits, allocation)),
            );
        }
    }
    if settings.with_curve && settings.filters.contains(&Filter::OHBF) {
        wanted.extend(CURVE_BITS.map(|bits| (Filter::OHBF, bits, settings.allocations[0])));
    }
    let mut variants = Vec::new();
    for (filter, bits_per_key, allocation) in wanted {
        let mut variant = Variant {
            filter,
            bits_per_key,
            allocation,
        };
        if filter == Filter::NONE {
            (variant.bits_per_key, variant.allocation) = (0.0, Allocation::Uniform);
        }
        if !variants.contains(&variant) {
            variants.push(variant);
        }
    }
    variants
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicBool;

    use super::*;
    use crate::keys::KeyShape;
    use crate::lookups::Lookups;
    use crate::settings::KeySource;

    const COUNT: u64 = 12_000;

    /// Every key shape, and a list that gives each key twice.
    fn sources() -> Vec<KeySource> {
        let generated = |&shape| KeySource::Generated {
            shape,
            count: Some(COUNT),
            key_bytes: None,
        };
        let word = |at| format!("word{}", at % COUNT).into_bytes();
        let listed = KeySource::Listed {
            name: "words".into(),
            keys: (0..2 * COUNT).map(word).collect(),
        };
        KeyShape::ALL
            .iter()
            .map(generated)
            .chain([listed])
            .collect()
    }

    #[test]
    fn a_script_of_nothing_but_the_longest_key_stays_small() {
        let words = (0..COUNT).map(|at| at.to_string().into_bytes());
        let source = KeySource::Listed {
            name: "words".into(),
            keys: words.chain([vec![b'x'; 64_000]]).collect(),
        };
        let (settings, never) = (Settings::new(Experiment::Compare), AtomicBool::new(false));
        let data = Dataset::new(source, &settings).unwrap();
        let progress = Progress::new(&never);
        let lab = Lab::new(&settings, &data, &progress).unwrap();
        assert!(lab.max_script_steps() * 64_000 <= 256 << 20);
    }

    #[test]
    fn long_values_mean_fewer_lookups_beyond_memory() {
        let (settings, never) = (Settings::new(Experiment::Memory), AtomicBool::new(false));
        let progress = Progress::new(&never);
        let lookups = |value_bytes| {
            let data = Dataset::generated(KeyShape::Random, 4, value_bytes, 1);
            Lab::new(&settings, &data, &progress).unwrap().lookups()
        };
        assert_eq!([100, 1 << 20].map(lookups), [11_000, 165]);
    }

    #[test]
    fn the_benchmark_does_not_mislead() {
        let mut settings = Settings::new(Experiment::Compare);
        settings.filters = vec![Filter::NONE];
        let never = AtomicBool::new(false);
        let progress = Progress::new(&never);
        for source in sources() {
            let data = Dataset::new(source, &settings).unwrap();
            let lab = Lab::new(&settings, &data, &progress).unwrap();
            lab.load().unwrap();
            let db = lab.stores[0]
                .open(|options| options.auto_compaction(false))
                .unwrap();

            // Loaded keys are distinct.
            let (stats, name) = (db.stats(), &data.name);
            assert_eq!(db.iter().count() as u64, COUNT, "{name}");
            assert_eq!(
                stats.memtable.entries + stats.total().entries,
                COUNT,
                "{name}"
            );

            // Absent keys lie inside the ranges of all three runs, so only a filter can spare a read.
            Lookups::new(&data, 1)
                .script(1.0, 2_000)
                .run(&mut &db)
                .unwrap();
            let cost = db.stats().since(&stats).total();
            assert_eq!(
                (cost.runs, cost.blocks_read + cost.range_skips),
                (3, 3 * 2_000),
                "{name}"
            );
            assert!(cost.range_skips < 150, "{name}: {cost:?}");

            // One key too few is noticed.
            let (key, _) = db.last_key_value().unwrap().unwrap();
            db.delete(key).unwrap();
            drop(db);
            let error = lab.open_checked(Store::open_to_read).err().unwrap();
            assert!(
                error.to_string().ends_with("stored but not found"),
                "{name}: {error}"
            );
        }
    }
}
