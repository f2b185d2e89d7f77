//! Replays a list of accesses into empty stores.

use super::meters;
use crate::dataset::Dataset;
use crate::error::{Error, Result};
use crate::lab::Lab;
use crate::meter::Average;
use crate::results::{Measured, Passes, Row, Tree};
use crate::script::{Script, digest};
use crate::settings::Access;

/// The trace's writes fill about this many memtables, whatever its length.
const MEMTABLES: u64 = 42;

pub(super) fn run(lab: &Lab) -> Result<Measured> {
    let mut replay = Replay::new(lab.data, &lab.settings.accesses);
    if replay.writes_in_all() == 0 {
        return Err(Error::Settings(
            "the trace only reads, so the stores would stay empty; without its operations, \
             an absent key is put"
                .into(),
        ));
    }
    let memtable_writes = replay.writes_in_all().div_ceil(MEMTABLES);
    let memtable_bytes = memtable_writes * lab.data.memtable_entry_bytes();
    // Flushing by hand, a little ahead of the budget, keeps flushes outside the clock.
    let budget = (2 * memtable_bytes).clamp(16 << 10, 1 << 30) as usize;
    let mut dbs = Vec::new();
    for store in &lab.stores {
        dbs.push(
            store.open_repeatable(|options| options.memtable_bytes(budget).table_bytes(budget))?,
        );
    }

    lab.progress
        .phase("Replaying the trace", lab.data.accesses.len() as u64);
    let mut meters = meters(lab, 3);
    let (mut contest, mut flush_at) = (lab.contest(), memtable_writes);
    while !replay.is_done() {
        let scripts = replay.stretch(lab.max_script_steps() as usize, flush_at);
        let full = !replay.is_done() && replay.would_overfill(flush_at);
        contest.play(|store| -> Result<()> {
            for (meter, script) in meters[store].iter_mut().zip(&scripts) {
                meter.measure(&dbs[store], std::slice::from_ref(script))?;
            }
            if full {
                dbs[store].flush()?;
            }
            Ok(dbs[store].wait_for_compaction()?)
        })?;
        lab.progress.advance(scripts[1].steps().len() as u64)?;
        if full {
            flush_at += memtable_writes;
        }
    }

    let mut rows = Vec::new();
    for ((store, db), meters) in lab.stores.iter().zip(&dbs).zip(&meters) {
        let [absent, mixed, present] = [0, 1, 2].map(|at| meters[at].pass(Average::AllRounds));
        rows.push(Row {
            workload: Some("trace".into()),
            miss_ratio: replay.misses as f64 / replay.gets.max(1) as f64,
            ..Row::new(
                store.variant,
                &db.stats(),
                Passes {
                    absent,
                    present,
                    mixed,
                },
            )
        });
    }
    let stored = (0..lab.data.count()).filter(|&index| replay.stored[index as usize]);
    Ok(Measured {
        tree: Tree::new(&dbs[0].stats()),
        rows,
        not_cold: None,
        stored: Some(stored.collect()),
        memtable_bytes: Some(memtable_bytes),
    })
}

/// A place in the trace, and what the stores hold there.
struct Replay<'a> {
    data: &'a Dataset,
    /// Empty for "get, and put if absent".
    operations: &'a [Access],
    at: usize,
    stored: Vec<bool>,
    /// Keys are numbered in order of first access, so this is also the index of the next new one.
    keys_seen: u64,
    writes: u64,
    gets: u64,
    misses: u64,
}

impl<'a> Replay<'a> {
    fn new(data: &'a Dataset, operations: &'a [Access]) -> Self {
        Self {
            data,
            operations,
            at: 0,
            stored: vec![false; data.count() as usize],
            keys_seen: 0,
            writes: 0,
            gets: 0,
            misses: 0,
        }
    }

    fn writes_in_all(&self) -> u64 {
        if self.operations.is_empty() {
            return self.data.count();
        }
        self.operations
            .iter()
            .filter(|&&access| access != Access::Get)
            .count() as u64
    }

    fn is_done(&self) -> bool {
        self.at == self.data.accesses.len()
    }

    fn next_writes(&self) -> bool {
        match self.operations.get(self.at) {
            Some(&access) => access != Access::Get,
            None => !self.stored[self.data.accesses[self.at] as usize],
        }
    }

    fn would_overfill(&self, flush_at: u64) -> bool {
        self.writes == flush_at && self.next_writes()
    }

    /// The next stretch of the trace, between gets of its new keys alone and of its hits alone,
    /// which time them apart. It ends before the write that would pass `flush_at` writes.
    fn stretch(&mut self, max_steps: usize, flush_at: u64) -> [Script; 3] {
        let (mut new_keys, mut replay, mut hits) =
            (Script::default(), Script::default(), Vec::new());
        let (mut key, mut value) = (Vec::new(), Vec::new());
        while !self.is_done() && replay.steps().len() < max_steps && !self.would_overfill(flush_at)
        {
            let index = self.data.accesses[self.at];
            self.data.entry(index, &mut key, &mut value);
            if index == self.keys_seen {
                self.keys_seen += 1;
                new_keys.get(&key, None);
            }
            let (access, writes) = (self.operations.get(self.at).copied(), self.next_writes());
            let stored = &mut self.stored[index as usize];
            if matches!(access, None | Some(Access::Get)) {
                self.gets += 1;
                if *stored {
                    hits.push(index);
                } else {
                    self.misses += 1;
                }
            }
            match access {
                None if writes => replay.get_then_put(&key, None, &value),
                None | Some(Access::Get) => replay.get(&key, stored.then(|| digest(&value))),
                Some(Access::Set) => replay.put(&key, &value),
                Some(Access::Delete) => replay.delete(&key),
            }
            if writes {
                *stored = access != Some(Access::Delete);
                self.writes += 1;
            }
            self.at += 1;
        }
        hits.retain(|&index| self.stored[index as usize]);
        [
            new_keys,
            replay,
            Script::present(self.data, hits.into_iter()),
        ]
    }
}
