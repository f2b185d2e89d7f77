//! What happens to the node, and the entries that it is sent.

use std::collections::BTreeSet;

use naydb_raft::Command;
use openraft::{EntryPayload, Membership};

use self::Action::{Append, Commit, Install, InstallAndAppend, Purge, Truncate, Vote};
use crate::support::{Contents, Entry, LEADER, id};

/// The term of each entry that a node has, be it in the log or in the state machine.
pub type History = Vec<u64>;

#[derive(Debug, Clone, Copy)]
pub enum Action {
    /// Follows the leader of a new term.
    Vote(u64),
    /// Takes this many entries of the current term.
    Append(usize),
    /// Drops the entries from this index on.
    Truncate(u64),
    /// Applies the entries up to this index.
    Commit(u64),
    /// Takes a snapshot, and purges up to this index.
    Purge(u64),
    /// Installs a snapshot of the first `keeps` entries and `adds` more of the current term.
    Install { keeps: usize, adds: usize },
    /// The same, and takes one more entry, which is sent before the snapshot is acknowledged.
    InstallAndAppend { keeps: usize, adds: usize },
}

pub const SCRIPT: &[Action] = &[
    Vote(1),
    Append(1),
    Append(6),
    Commit(3),
    Append(5),
    Purge(2),
    Vote(2),
    Truncate(9),
    Truncate(8),
    Append(4),
    Commit(9),
    Purge(9),
    Truncate(11),
    Vote(3),
    Append(8),
    // A snapshot within the log,
    Install { keeps: 14, adds: 0 },
    Commit(15),
    Vote(4),
    // one that conflicts with a longer log,
    Install { keeps: 17, adds: 1 },
    Append(3),
    // and one past the log's end, twice with no write in between.
    Install { keeps: 21, adds: 9 },
    Install { keeps: 30, adds: 2 },
    Append(7),
    Commit(38),
    Purge(38),
    Append(2),
    Vote(5),
    InstallAndAppend { keeps: 39, adds: 1 },
];

/// The node as it is if nothing crashes.
#[derive(Debug, Clone, Default)]
pub struct Model {
    pub term: u64,
    pub history: History,
    /// How many entries it has applied.
    pub applied: usize,
}

impl Model {
    pub fn after(&self, action: &Action) -> Self {
        let mut after = self.clone();
        match *action {
            Vote(term) => after.term = term,
            Append(count) => after.history.extend(vec![self.term; count]),
            Truncate(first) => after.history.truncate(first as usize),
            Commit(last) => after.applied = last as usize + 1,
            Purge(_) => {}
            Install { keeps, adds } => {
                let snapshot = [&self.history[..keeps], &vec![self.term; adds]].concat();
                after.applied = snapshot.len();
                if !self.history.starts_with(&snapshot) {
                    after.history = snapshot;
                }
            }
            InstallAndAppend { keeps, adds } => {
                after = self.after(&Install { keeps, adds }).after(&Append(1));
            }
        }
        after
    }
}

/// No two are alike, and each leaves a mark that shows if it is skipped or applied twice.
pub fn entries_of(history: &[u64]) -> Vec<Entry> {
    let (mut entries, mut count) = (Vec::new(), None);
    for (index, &term) in (0..).zip(history) {
        let mark = format!("{term}.{index};").repeat(12).into_bytes();
        let payload = match index % 8 {
            0 => {
                let voters = BTreeSet::from([1, LEADER, 10 + index]);
                EntryPayload::Membership(Membership::new_with_defaults(vec![voters], []))
            }
            3 | 6 => {
                let expected = count.replace(mark.clone());
                let swap = Command::compare_and_swap("count", expected.as_deref(), Some(&mark));
                EntryPayload::Normal(swap)
            }
            5 => EntryPayload::Normal(Command::delete_range(key(index - 4)..key(index - 2))),
            _ => EntryPayload::Normal(Command::put(key(index), mark)),
        };
        let log_id = id(term, index);
        entries.push(Entry { log_id, payload });
    }
    entries
}

fn key(index: u64) -> String {
    format!("key:{index:03}")
}

pub fn contents_after(entries: &[Entry]) -> Contents {
    let mut contents = Contents::new();
    for entry in entries {
        match entry.payload.clone() {
            EntryPayload::Normal(
                Command::Put { key, value }
                | Command::CompareAndSwap {
                    key,
                    new: Some(value),
                    ..
                },
            ) => drop(contents.insert(key, value)),
            EntryPayload::Normal(Command::DeleteRange {
                start,
                end: Some(end),
            }) => {
                contents.retain(|key, _| *key < start || *key >= end);
            }
            _ => {}
        }
    }
    contents
}
