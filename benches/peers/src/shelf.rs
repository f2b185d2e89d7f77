//! Stores on disk: loaded once, kept, and copied for the rows that write.

use std::cell::RefCell;
use std::collections::HashSet;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result};
use naydb_bench::Dataset;
use naydb_bench::values::Values;
use tempfile::TempDir;
use walkdir::WalkDir;

use crate::args::Args;
use crate::contender::Contender;
use crate::data::{Entries, Sorted};
use crate::pages;
use crate::store::{Engine, Tuning};

/// Written beside a kept store once it is whole. Raise it with any change to how stores are
/// loaded, so that the kept ones are loaded again.
const RECIPE: &str = "5";

pub struct Shelf {
    root: PathBuf,
    reload: Vec<Engine>,
    loaded_in_this_run: RefCell<HashSet<PathBuf>>,
    scratch: TempDir,
}

impl Shelf {
    pub fn new(args: &Args) -> Result<Self> {
        let parent = args.dir.clone().unwrap_or_else(std::env::temp_dir);
        fs::create_dir_all(&parent).with_context(|| format!("creating {}", parent.display()))?;
        let scratch = TempDir::with_prefix_in("peers-scratch-", parent)?;
        Ok(Self {
            root: args
                .dir
                .clone()
                .unwrap_or_else(|| scratch.path().to_owned()),
            reload: args.reload.clone(),
            loaded_in_this_run: RefCell::default(),
            scratch,
        })
    }

    /// An empty directory on the stores' file system, removed when dropped.
    pub fn scratch(&self) -> Result<TempDir> {
        Ok(TempDir::new_in(&self.scratch)?)
    }

    fn path(&self, data: &Dataset, name: &str) -> PathBuf {
        let values = match data.values() {
            Values::Listed(_) => format!("file-{:x}", fingerprint(data)),
            values => format!("{values}-{}", data.value_bytes()),
        };
        let name = format!("{}-{}-{values}-{name}", data.name(), data.count());
        self.root.join(name.to_lowercase().replace(' ', "-"))
    }

    /// The directory of a closed store that holds `data`, loaded now unless it is there already.
    pub fn loaded(&self, engine: Engine, tuning: Tuning, data: &Dataset) -> Result<PathBuf> {
        // Other tunings change how a store is opened, and not its files.
        let (tuning, name) = match tuning {
            Tuning::AsLoaded => (tuning, format!("{engine}-as-loaded")),
            _ => (Tuning::Lookups, engine.to_string()),
        };
        let dir = self.path(data, &name);
        let complete = dir.with_extension("loaded");
        let mut loaded_in_this_run = self.loaded_in_this_run.borrow_mut();
        let stale = self.reload.contains(&engine) && !loaded_in_this_run.contains(&dir);
        if !stale && fs::read_to_string(&complete).is_ok_and(|recipe| recipe == RECIPE) {
            return Ok(dir);
        }
        if complete.exists() {
            fs::remove_file(&complete)?;
        }
        if dir.exists() {
            fs::remove_dir_all(&dir)?;
        }
        let start = Instant::now();
        engine
            .create(&dir, tuning, data)
            .with_context(|| format!("loading {}", dir.display()))?;
        pages::evict(&dir)?;
        fs::write(complete, RECIPE)?;
        eprintln!("loaded {} in {:.1?}", dir.display(), start.elapsed());
        loaded_in_this_run.insert(dir.clone());
        Ok(dir)
    }

    /// The order of `data`'s keys, sorted now unless it was kept.
    pub fn sorted(&self, data: &Dataset) -> Result<Sorted> {
        let path = self.path(data, &format!("order-{RECIPE}"));
        if let Ok(bytes) = fs::read(&path)
            && let Some(sorted) = Sorted::decode(&bytes, data)
        {
            return Ok(sorted);
        }
        let sorted = Sorted::new(data);
        fs::write(&path, sorted.encode())?;
        fs::File::options().write(true).open(path)?.sync_all()?;
        Ok(sorted)
    }

    /// Reopens the kept store, for reading only, with none of it in memory.
    ///
    /// Pages that were just written can be larger, and so faster to map, than pages read back. The
    /// eviction puts a store loaded in this run on the same footing as one kept from an earlier one.
    pub fn open(&self, engine: Engine, tuning: Tuning, data: &Dataset) -> Result<Contender> {
        let dir = self.loaded(engine, tuning, data)?;
        pages::evict(&dir)?;
        Contender::open(engine, &dir, tuning, data)
            .context("if the store's format has changed since it was loaded, pass --reload")
    }

    /// Reopens the kept store with its files read into huge pages and mapped. naydb does that
    /// itself, and it is done for the others from outside.
    #[cfg(target_os = "linux")]
    pub fn open_preloaded(&self, engine: Engine, data: &Dataset) -> Result<Contender> {
        if engine.is_naydb() {
            let contender = self.open(engine, Tuning::Lookups, data)?;
            contender.store.preload()?;
            return Ok(contender);
        }
        let dir = self.loaded(engine, Tuning::Lookups, data)?;
        pages::evict(&dir)?;
        // Before the open, which would read some of the files into small pages.
        pages::read_into_huge_pages(&dir)?;
        let contender = Contender::open(engine, &dir, Tuning::Lookups, data)?;
        pages::populate_maps(&dir)?;
        Ok(contender)
    }

    /// As [`open`](Self::open), for a throwaway copy that may be written to.
    pub fn open_copy(&self, engine: Engine, tuning: Tuning, data: &Dataset) -> Result<Contender> {
        let copy = self.scratch()?;
        copy_files(&self.loaded(engine, tuning, data)?, copy.path())?;
        pages::evict(copy.path())?;
        Contender::throwaway(engine, copy, tuning, data)
    }

    /// Creates a throwaway store for `data`.
    pub fn open_empty(&self, engine: Engine, tuning: Tuning, data: &Dataset) -> Result<Contender> {
        pages::unpin_pages();
        Contender::throwaway(engine, self.scratch()?, tuning, data)
    }
}

/// Tells one file's values from another's, by a sample of them.
fn fingerprint(data: &Dataset) -> u64 {
    let sample = (0..data.count()).step_by(data.count().div_ceil(1_000) as usize);
    let mut hasher = DefaultHasher::new();
    for entry in Entries::new(data, sample).iter() {
        entry.hash(&mut hasher);
    }
    hasher.finish()
}

fn copy_files(from: &Path, to: &Path) -> Result<()> {
    for entry in WalkDir::new(from).min_depth(1) {
        let entry = entry?;
        let target = to.join(entry.path().strip_prefix(from)?);
        if entry.file_type().is_dir() {
            fs::create_dir(target)?;
        } else {
            fs::copy(entry.path(), target)?;
        }
    }
    Ok(())
}
