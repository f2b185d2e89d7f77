//! Open stores, and how they are warmed.

use std::path::{Path, PathBuf};
use std::thread;

use anyhow::{Context, Result, ensure};
use naydb_bench::Dataset;
use naydb_bench::script::Script;
use tempfile::TempDir;

use crate::pages;
use crate::play::play;
use crate::results::Entrant;
use crate::store::{Engine, Store, Tuning};

/// A block holds 20 or more entries, so gets of one key in four miss next to no block.
const KEYS_PER_CACHING_GET: usize = 4;
/// A fault maps 16 pages that are in memory, so far fewer gets reach all of a mapped file.
const KEYS_PER_MAPPING_GET: usize = 32;

/// An open store.
pub struct Contender {
    pub engine: Engine,
    pub store: Box<dyn Store>,
    pub dir: PathBuf,
    tuning: Tuning,
    /// Removes a throwaway store; last, so that it outlives the store.
    _scratch: Option<TempDir>,
}

impl Contender {
    /// Waits for any work that opening the store began.
    pub fn open(engine: Engine, dir: &Path, tuning: Tuning, data: &Dataset) -> Result<Self> {
        let store = engine.open(dir, tuning.setup(data))?;
        store.settle()?;
        Ok(Self {
            engine,
            store,
            dir: dir.to_owned(),
            tuning,
            _scratch: None,
        })
    }

    pub fn throwaway(engine: Engine, dir: TempDir, tuning: Tuning, data: &Dataset) -> Result<Self> {
        let opened = Self::open(engine, dir.path(), tuning, data)?;
        Ok(Self {
            _scratch: Some(dir),
            ..opened
        })
    }

    fn warm(&self, data: &Dataset) -> Result<()> {
        pages::read_files(&self.dir)?;
        let (rows, keys) = (self.store.rows()?, data.count());
        ensure!(rows == keys, "it holds {rows} of {keys} keys");
        self.map_pages(data)
    }

    fn map_pages(&self, data: &Dataset) -> Result<()> {
        // The scan has filled the peers' caches. It leaves naydb's empty, and the filters and
        // branch pages of a mapped store unmapped.
        let stride = match self.tuning {
            Tuning::Pread => KEYS_PER_CACHING_GET,
            _ => KEYS_PER_MAPPING_GET,
        };
        let sample = Script::present(data, (0..data.count()).step_by(stride));
        play(&sample, &*self.store)?;
        Ok(())
    }
}

/// Brings all of `data` into each store's cache or memory map. They are read side by side, which
/// saves time and gives none the first pick of free memory.
pub fn warm(contenders: &[Contender], data: &Dataset) -> Result<()> {
    // Before as well as after, or the quickest store's pages lie idle while the others warm.
    pages::pin_resident_pages();
    thread::scope(|scope| {
        let threads: Vec<_> = contenders
            .iter()
            .map(|it| (it.engine, scope.spawn(|| it.warm(data))))
            .collect();
        for (engine, thread) in threads {
            let warmed = thread.join().expect("warming panicked");
            warmed.with_context(|| format!("warming {engine}"))?;
        }
        anyhow::Ok(())
    })?;
    // Where pages cannot be locked, the quickest stores may have lost some by now.
    for contender in contenders {
        pages::read_files(&contender.dir)?;
        contender.map_pages(data)?;
    }
    pages::pin_resident_pages();
    Ok(())
}

/// The store on which `entrant` takes its turns.
pub fn store_of(contenders: &[Contender], entrant: Entrant) -> &dyn Store {
    let found = contenders.iter().find(|it| it.engine == entrant.engine());
    &*found.expect("each entrant's store was opened").store
}
