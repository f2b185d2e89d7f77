//! Stores on disk: loaded once, kept, and copied for the rows that write.

use std::cell::RefCell;
use std::collections::HashSet;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use naydb_bench::Dataset;
use naydb_bench::script::Script;
use tempfile::TempDir;
use walkdir::WalkDir;

use crate::args::Args;
use crate::pages::{self, files, sync_files};
use crate::play::play;
use crate::store::{Engine, Store, Tuning};

/// A block holds 20 or more entries, so gets of one key in four miss next to no block.
const WARMING_STRIDE: usize = 4;

pub struct Shelf {
    root: PathBuf,
    reload: Vec<Engine>,
    loaded_in_this_run: RefCell<HashSet<PathBuf>>,
    scratch: TempDir,
}

/// An open store.
pub struct Contender {
    pub engine: Engine,
    pub store: Box<dyn Store>,
    dir: PathBuf,
    /// Removes a throwaway store; last, so that it outlives the store.
    _scratch: Option<TempDir>,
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

    /// The directory of a closed store that holds `data`, loaded now unless it is there already.
    pub fn loaded(&self, engine: Engine, data: &Dataset) -> Result<PathBuf> {
        let name = format!("{}-{}-{engine}", data.name(), data.count())
            .to_lowercase()
            .replace(' ', "-");
        let dir = self.root.join(&name);
        let complete = dir.with_extension("loaded");
        let mut loaded_in_this_run = self.loaded_in_this_run.borrow_mut();
        let stale = self.reload.contains(&engine) && !loaded_in_this_run.contains(&dir);
        if complete.exists() && !stale {
            return Ok(dir);
        }
        if complete.exists() {
            fs::remove_file(&complete)?;
        }
        if dir.exists() {
            fs::remove_dir_all(&dir)?;
        }
        let start = Instant::now();
        load(engine, &dir, data).with_context(|| format!("loading {name}"))?;
        sync_files(&dir)?;
        File::create(complete)?;
        eprintln!("loaded {name} in {:.1?}", start.elapsed());
        loaded_in_this_run.insert(dir.clone());
        Ok(dir)
    }

    /// Reopens the kept store, for reading only, with none of it in memory.
    ///
    /// Pages that were just written can be larger, and so faster to map, than pages read back. The
    /// eviction puts a store loaded in this run on the same footing as one kept from an earlier one.
    pub fn open(&self, engine: Engine, tuning: Tuning, data: &Dataset) -> Result<Contender> {
        let dir = self.loaded(engine, data)?;
        pages::evict(&dir)?;
        Contender::new(engine, engine.open(&dir, tuning, data)?, dir)
    }

    /// Opens a throwaway copy of the kept store.
    pub fn open_copy(&self, engine: Engine, data: &Dataset) -> Result<Contender> {
        let (original, copy) = (self.loaded(engine, data)?, self.scratch()?);
        for entry in WalkDir::new(&original).min_depth(1) {
            let entry = entry?;
            let target = copy.path().join(entry.path().strip_prefix(&original)?);
            if entry.file_type().is_dir() {
                fs::create_dir(target)?;
            } else {
                fs::copy(entry.path(), target)?;
            }
        }
        sync_files(copy.path())?;
        Contender::throwaway(engine, copy, Tuning::Lookups, data)
    }

    /// Creates a throwaway store for `data`.
    pub fn open_empty(&self, engine: Engine, tuning: Tuning, data: &Dataset) -> Result<Contender> {
        pages::unpin_pages();
        Contender::throwaway(engine, self.scratch()?, tuning, data)
    }
}

impl Contender {
    /// Waits for any work that opening the store began.
    fn new(engine: Engine, store: Box<dyn Store>, dir: PathBuf) -> Result<Self> {
        store.settle()?;
        Ok(Self {
            engine,
            store,
            dir,
            _scratch: None,
        })
    }

    fn throwaway(engine: Engine, dir: TempDir, tuning: Tuning, data: &Dataset) -> Result<Self> {
        let opened = Self::new(
            engine,
            engine.open(dir.path(), tuning, data)?,
            dir.path().to_owned(),
        )?;
        Ok(Self {
            _scratch: Some(dir),
            ..opened
        })
    }

    /// Brings all of `data` into the store's cache or memory map.
    pub fn warmed(self, data: &Dataset) -> Result<Self> {
        let engine = self.engine;
        self.read_files()?;
        let rows = self.rows()?;
        ensure!(
            rows == data.count(),
            "{engine} holds {rows} of {} keys",
            data.count()
        );
        // A scan fills a cache, but leaves filters and branch pages unmapped.
        if engine.is_naydb() || engine == Engine::Lmdb {
            let sample = Script::present(data, (0..data.count()).step_by(WARMING_STRIDE));
            play(&sample, &*self.store).context("warming")?;
        }
        pages::pin_resident_pages();
        Ok(self)
    }

    /// Counts the rows with a full scan.
    pub fn rows(&self) -> Result<u64> {
        let mut rows = 0;
        self.store
            .session()?
            .scan(&[], usize::MAX, &mut |_, _| rows += 1)?;
        Ok(rows)
    }

    pub fn disk_bytes(&self) -> u64 {
        pages::disk_bytes(&self.dir)
    }

    fn read_files(&self) -> Result<()> {
        let mut buffer = vec![0; 1 << 20];
        for (path, _) in files(&self.dir)? {
            // Closing any descriptor of a file releases the POSIX locks on it.
            if !path.ends_with("lock.mdb") && !path.ends_with("LOCK") {
                // A file that is gone was one that the store no longer needed.
                let Ok(mut file) = File::open(path) else {
                    continue;
                };
                while file.read(&mut buffer)? > 0 {}
            }
        }
        Ok(())
    }
}

fn load(engine: Engine, dir: &Path, data: &Dataset) -> Result<()> {
    let store = engine.open(dir, Tuning::Lookups, data)?;
    store.load(data)?;
    // The peers get empty memtables, at which they read best: fjall's has no filter, and a full
    // one adds microseconds to every get. naydb keeps its memtable as loading left it.
    if !engine.is_naydb() {
        store.flush()?;
    }
    store.settle()
}
