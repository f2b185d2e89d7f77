//! The manifest's twin in memory: the live logs, and each keyspace with its view.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::base::key::{KeyspaceId, SeqNo};
use crate::table::Table;
use crate::tree::manifest::{KeyspaceMeta, Manifest};
use crate::tree::run::Run;
use crate::tree::view::{Tree, View};
use crate::wal::LogMeta;

#[derive(Clone)]
pub(crate) struct State {
    /// Oldest first. The last takes writes; the memtables of the others wait for their flush.
    pub logs: Vec<LogMeta>,
    pub next_keyspace: KeyspaceId,
    pub keyspaces: BTreeMap<KeyspaceId, (Arc<Tree>, Arc<View>)>,
}

impl State {
    pub fn sealed_logs(&self) -> &[LogMeta] {
        self.logs
            .split_last()
            .map_or(&[], |(_active, sealed)| sealed)
    }

    pub fn trees(&self) -> impl Iterator<Item = &Arc<Tree>> {
        self.keyspaces.values().map(|(tree, _)| tree)
    }

    pub fn views(&self) -> impl Iterator<Item = &Arc<View>> {
        self.keyspaces.values().map(|(_, view)| view)
    }

    pub fn tables(&self) -> impl Iterator<Item = &Arc<Table>> {
        self.views().flat_map(|view| view.version.tables())
    }

    pub fn most_level0_runs(&self) -> usize {
        self.views()
            .map(|view| view.version.level0().len())
            .max()
            .unwrap_or(0)
    }

    pub fn view_mut(&mut self, id: KeyspaceId) -> Option<&mut View> {
        self.keyspaces
            .get_mut(&id)
            .map(|(_, view)| Arc::make_mut(view))
    }

    pub fn to_manifest(&self, last_seq: SeqNo, next_file: u64) -> Manifest {
        let run_meta = |run: &Run| {
            (
                run.level,
                run.tables.iter().map(|table| table.meta.clone()).collect(),
            )
        };
        let keyspaces = self.keyspaces.values().map(|(tree, view)| KeyspaceMeta {
            id: tree.id,
            name: tree.name.clone(),
            cleared_at: view.cleared_at,
            options: view.options.clone(),
            runs: view.version.runs().iter().map(run_meta).collect(),
        });
        Manifest {
            last_seq: self
                .views()
                .map(|view| view.cleared_at)
                .fold(last_seq, SeqNo::max),
            next_file,
            next_keyspace: self.next_keyspace,
            logs: self.logs.clone(),
            keyspaces: keyspaces.collect(),
        }
    }
}
