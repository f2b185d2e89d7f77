//! Merges runs. [`pick`] says which, retention what survives and [`filter_bits`] how large the
//! new filters are; this file streams the entries and installs the result.

mod pick;
pub(crate) mod plan;

use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use self::plan::Plan;
use crate::base::cursor::Cursor;
use crate::base::error::Result;
use crate::base::key::SeqNo;
use crate::tree::filter_bits;
use crate::tree::retention::Retention;

use crate::engine::store::Store;
use crate::table::TableSettings;
use crate::tree::run::{Run, RunCursor};
use crate::tree::version::Version;
use crate::tree::view::{Tree, View};

/// Level 0 is merged at this many runs even without automatic compaction, since a version's index
/// grows with the square of their number.
pub(crate) const MAX_UNMERGED_RUNS: usize = 256;

/// Compacts while some keyspace needs it and `wanted` says so.
pub(crate) fn run_while(store: &Store, wanted: impl Fn() -> bool) -> Result<()> {
    while wanted() && step_if(store, &wanted)? {}
    store.check_writable()
}

/// Does the most urgent compaction, and says whether there was one. `wanted` is asked after any
/// compaction in progress ends.
pub(crate) fn step_if(store: &Store, wanted: impl Fn() -> bool) -> Result<bool> {
    let _compacting = store.compacting.lock();
    let compacted = store.guarded(|| {
        let allowed =
            store.options.auto_compaction || store.state().most_level0_runs() >= MAX_UNMERGED_RUNS;
        let job = (allowed && wanted()).then(|| most_urgent(store)).flatten();
        job.map_or(Ok(false), |job| job.run(store).map(|()| true))
    });
    store.sweep();
    compacted
}

/// Compacts `tree` as `plan` says.
pub(crate) fn run_planned(
    store: &Store,
    tree: &Tree,
    plan: fn(&Version) -> Option<Plan>,
) -> Result<()> {
    let _compacting = store.compacting.lock();
    let view = tree.live_view()?;
    let job = plan(&view.version).map(|plan| Job::new(tree, &view, plan));
    drop(view);
    store.guarded(|| job.map_or(Ok(()), |job| job.run(store)))?;
    store.sweep();
    Ok(())
}

fn most_urgent(store: &Store) -> Option<Job> {
    let state = store.state();
    let oldest_snapshot = store
        .snapshots
        .live()
        .first()
        .map_or(SeqNo::MAX, |&seq| seq);
    let picks = state.keyspaces.values().filter_map(|(tree, view)| {
        Some((
            pick::pick(
                &view.version,
                store.options.table_bytes as u64,
                oldest_snapshot,
            )?,
            tree,
            view,
        ))
    });
    let (pick, tree, view) = picks.max_by(|a, b| a.0.urgency.total_cmp(&b.0.urgency))?;
    Some(Job::new(tree, view, pick.plan))
}

/// It holds no view, so a long compaction keeps no memtable alive.
struct Job {
    keyspace: u64,
    cleared_at: SeqNo,
    settings: TableSettings,
    is_bottom: bool,
    plan: Plan,
}

impl Job {
    fn new(tree: &Tree, view: &View, plan: Plan) -> Self {
        let settings =
            filter_bits::table_settings(tree.id, &view.options, &plan.placement(&view.version));
        Self {
            keyspace: tree.id,
            cleared_at: view.cleared_at,
            settings,
            is_bottom: plan.is_bottom(&view.version),
            plan,
        }
    }

    fn run(self, store: &Store) -> Result<()> {
        let start = Instant::now();
        let mut merged = RunCursor::merge(&self.plan.inputs)?;
        let mut retention = Retention::new(store.snapshots.live(), self.is_bottom);
        let mut writer = store.run_writer(self.settings);
        while let Some(entry) = merged.entry() {
            if store.closing.load(Relaxed) {
                return Ok(());
            }
            if let Some(entry) = retention.keep(entry) {
                writer.add(entry)?;
            }
            merged.advance()?;
        }

        let outputs = writer.finish()?;
        store.commit(&outputs, |state| {
            if let Some(view) = state
                .view_mut(self.keyspace)
                .filter(|view| view.cleared_at == self.cleared_at)
            {
                view.version = self.plan.apply(&view.version, &outputs);
            }
            Ok(())
        })?;
        let read: u64 = self.plan.inputs.iter().map(Run::bytes).sum();
        let written: u64 = outputs.iter().map(|table| table.meta.bytes).sum();
        log::info!(
            "compacted {read} bytes into {written} in level {} in {:.1?}",
            self.plan.level,
            start.elapsed()
        );
        Ok(())
    }
}
