//! Ingestion: [parts](part) are written aside as tables, and one change of the manifest adds them all to
//! their keyspaces, or puts them in place of what those hold.
//!
//! The tables' entries store no sequence number, so the one that the commit gives a table in the manifest
//! holds for all of them.

mod dictionaries;
mod part;
mod window;

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;

use self::dictionaries::Dictionaries;
pub(crate) use self::part::PartWriter;
use super::admission::{self, Load};
use super::keyspaces;
use crate::base::entry::KeyspaceId;
use crate::base::error::{Error, Result};
use crate::base::range::KeyRange;
use crate::base::write::Write;
use crate::engine::store::{Store, Writer};
use crate::engine::tuning::{LAST_FLUSH_BYTES, MAX_EARLY_FLUSHES, MAX_UNMERGED_RUNS};
use crate::engine::{flush, logs};
use crate::fs::FileName;
use crate::structures::cursor::Entries;
use crate::table::{Table, TableFile, TableMeta};
use crate::tree::keyspace::Identity;
use crate::tree::run::{Run, RunCursor};
use crate::tree::shape::Tree;

/// The durable tables of an ingestion, which no manifest lists yet. A commit takes them out once it is up
/// to the store to list or remove their files. The owner must [discard](Self::discard) any that are left.
#[derive(Default)]
pub(crate) struct Parts {
    /// Whether they are to be all that their keyspaces hold, and not just the newest runs.
    replaces: bool,
    keyspaces: BTreeMap<KeyspaceId, NewRuns>,
    dictionaries: BTreeMap<KeyspaceId, Arc<Dictionaries>>,
}

struct NewRuns {
    identity: Arc<Identity>,
    /// Oldest first.
    runs: Vec<Vec<TableMeta>>,
}

impl Parts {
    pub fn replacing() -> Self {
        Self {
            replaces: true,
            ..Self::default()
        }
    }

    /// What a [`PartWriter`] for a keyspace shares with the others.
    pub fn dictionaries_for(&mut self, identity: &Arc<Identity>) -> Arc<Dictionaries> {
        let new = || Dictionaries::new(identity, !self.replaces).into();
        let shared = self.dictionaries.entry(identity.id).or_insert_with(new);
        shared.clone()
    }

    pub fn identities(&self) -> impl Iterator<Item = &Arc<Identity>> {
        self.keyspaces.values().map(|it| &it.identity)
    }

    /// Takes on a part that is newer than the others. If it is refused, its files are removed.
    ///
    /// Each table goes into the run just above the newest that it overlaps. So parts that do not overlap
    /// make one run, however many they are.
    pub fn push(
        &mut self,
        store: &Store,
        identity: &Arc<Identity>,
        part: Vec<TableMeta>,
    ) -> Result<()> {
        let new = self.keyspaces.entry(identity.id);
        let NewRuns { runs, .. } = new.or_insert_with(|| NewRuns {
            identity: identity.clone(),
            runs: Vec::new(),
        });
        let depth_of = |table| {
            let newest = runs.iter().rposition(|run| overlaps(run, table));
            newest.map_or(0, |it| it + 1)
        };
        let depths: Vec<_> = part.iter().map(depth_of).collect();
        if depths.contains(&MAX_UNMERGED_RUNS) {
            discard(store, &part);
            return Err(Error::invalid(format!(
                "an ingestion takes at most {MAX_UNMERGED_RUNS} overlapping parts for keyspace {:?}: \
                 commit it and start another, or make the parts larger",
                identity.name
            )));
        }
        for (table, depth) in part.into_iter().zip(depths) {
            runs.resize_with(runs.len().max(depth + 1), Vec::new);
            let place = place_in(&runs[depth], &table);
            runs[depth].insert(place, table);
        }
        Ok(())
    }

    pub fn discard(&mut self, store: &Store) {
        for new in mem::take(&mut self.keyspaces).into_values() {
            new.runs.iter().for_each(|run| discard(store, run));
        }
    }

    pub fn commit(&mut self, store: &Store) -> Result<()> {
        match self.replaces {
            true => self.replace(store),
            false => self.add(store),
        }
    }

    /// Makes them the newest runs of their keyspaces.
    fn add(&mut self, store: &Store) -> Result<()> {
        self.keyspaces.retain(|_, new| !new.runs.is_empty());
        let identities: Vec<_> = self.identities().cloned().collect();
        if identities.is_empty() {
            return Ok(());
        }
        // New runs wait for compaction as a write does.
        let load = Load {
            has_puts: true,
            ..Load::default()
        };
        drop(admission::admit(store, &identities, load)?);

        // A lookup stops at its first answer, so an older write in a memtable would hide a new run.
        let has_unflushed = || {
            let views = store.timeline.views();
            let mut views = identities.iter().filter_map(|it| views.find(it));
            views.any(|view| !view.used_memtables().is_empty())
        };
        for _ in 0..MAX_EARLY_FLUSHES {
            let is_large = store.writer.lock().buffered_bytes > LAST_FLUSH_BYTES;
            if has_unflushed() && (is_large || !store.state().immutable.is_empty()) {
                flush::flush_all(store)?;
            }
        }
        // Syncing now leaves little to sync while writers wait.
        logs::sync(store)?;
        let flusher = store.flusher.lock();
        let mut writer = store.writer.lock();
        let mut dictionaries = self.dictionaries.values();
        if dictionaries.any(|it| it.may_hold_erased_values(store)) {
            drop((writer, flusher));
            self.give_up_borrowed_dictionaries(store)?;
            return self.add(store);
        }
        if has_unflushed() {
            flush::flush_all_locked(store, &flusher, &mut writer)?;
        }
        let committed = self.list_in_manifest(store, &writer);
        drop((writer, flusher));
        store.delete_obsolete();
        committed
    }

    /// Writes each table with a borrowed dictionary afresh, without that.
    fn give_up_borrowed_dictionaries(&mut self, store: &Store) -> Result<()> {
        let shared = mem::take(&mut self.dictionaries);
        for (id, new) in &mut self.keyspaces {
            let own = Dictionaries::new(&new.identity, false);
            for run in &mut new.runs {
                // Backward, since one table can become several.
                for place in (0..run.len()).rev() {
                    if shared[id].has_borrowed(run[place].dictionary_id) {
                        let old = Table::new(run[place].clone(), &store.files.cache);
                        run.splice(place..=place, rewrite(store, &old, &own)?);
                        let file = Arc::into_inner(old).and_then(|it| Arc::into_inner(it.file));
                        file.into_iter().for_each(TableFile::delete);
                    }
                }
            }
        }
        Ok(())
    }

    /// Makes them all that their keyspaces hold. The logs still have the older writes, and recovery
    /// skips those.
    fn replace(&mut self, store: &Store) -> Result<()> {
        let committed = self.list_in_manifest(store, &store.writer.lock());
        match committed {
            Ok(()) => keyspaces::free_space(store),
            Err(_) => store.delete_obsolete(),
        }
        committed
    }

    /// A keyspace's runs take rising sequence numbers. Readers are shown the last along with the new
    /// views, so they see all runs or none.
    fn list_in_manifest(&mut self, store: &Store, writer: &Writer) -> Result<()> {
        store.health.check_writable()?;
        for identity in self.identities() {
            store.timeline.views().get(identity)?;
        }
        let first_seq = keyspaces::prepare_change(store, writer)?;
        let (mut last_seq, mut tables, mut keyspaces) = (first_seq, Vec::new(), Vec::new());
        for (id, new) in mem::take(&mut self.keyspaces) {
            let mut runs = Vec::new();
            for (run, seq) in new.runs.into_iter().zip(first_seq..) {
                tables.extend_from_slice(runs.push_mut(store.files.run_at(run, seq)));
                last_seq = last_seq.max(seq);
            }
            keyspaces.push((id, runs));
        }
        store.commit_manifest(&tables, |manifest| {
            manifest.last_seq = last_seq;
            for (id, runs) in keyspaces {
                if let Some(keyspace) = manifest.keyspaces.get_mut(&id) {
                    if self.replaces {
                        (keyspace.tree, keyspace.cleared_at) = (Tree::empty(), first_seq);
                    }
                    runs.into_iter().for_each(|run| keyspace.add_run(run));
                }
            }
        })
    }
}

/// A clear is a replacement by nothing.
pub(crate) fn clear(store: &Store, identity: &Arc<Identity>) -> Result<()> {
    let mut parts = Parts::replacing();
    parts.push(store, identity, Vec::new())?;
    parts.commit(store)
}

fn rewrite(store: &Store, table: &Arc<Table>, own: &Dictionaries) -> Result<Vec<TableMeta>> {
    let run = Run::new(0, vec![table.clone()]);
    let mut entries = RunCursor::merge(&[run], &KeyRange::default())?;
    let mut part = PartWriter::start(store, own)?;
    while let Some(entry) = entries.entry()? {
        part.add(Write::of(entry))?;
        entries.advance()?;
    }
    part.finish()
}

/// How many tables of `run` lie wholly before `table`.
fn place_in(run: &[TableMeta], table: &TableMeta) -> usize {
    run.partition_point(|it| it.largest_key < table.smallest_key)
}

fn overlaps(run: &[TableMeta], table: &TableMeta) -> bool {
    let next = run.get(place_in(run, table));
    next.is_some_and(|it| it.smallest_key <= table.largest_key)
}

fn discard(store: &Store, tables: &[TableMeta]) {
    for table in tables {
        store.dir.discard(FileName::Table(table.number));
    }
}
