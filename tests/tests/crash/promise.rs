//! What a store may hold, given what it has told its caller.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::workload::{Action, Contents, empty_contents};

#[derive(Clone)]
pub struct Promise {
    /// The contents at the last sync, and after each change that has been tried since.
    states: Vec<Arc<Contents>>,
    /// Only a power loss may bring back a state before this one.
    acknowledged: usize,
    /// The checkpoint that the latest action was to make.
    pub checkpoint: Option<Checkpoint>,
    pub shelf: Shelf,
}

/// Backups go by their names.
#[derive(Clone, Default)]
pub struct Shelf {
    /// What each backup that was ever begun must hold, if it is there.
    pub contents: BTreeMap<String, Arc<Contents>>,
    /// Those that were acknowledged, and that no pruning has been asked to remove.
    pub kept: Vec<String>,
    /// Those that the latest action has removed for good.
    pub gone: Vec<String>,
    /// Whether that action was a backup or a pruning.
    pub was_used: bool,
    /// What it adds to `kept` and to `gone` once it is acknowledged.
    coming: Option<String>,
    going: Vec<String>,
}

impl Shelf {
    fn begin(&mut self, action: &Action, latest: &Arc<Contents>, list: impl Fn() -> Vec<String>) {
        self.was_used = matches!(action, Action::Backup | Action::Prune(_));
        (self.coming, self.going, self.gone) = Default::default();
        if let Action::Backup = action {
            let number = |name: String| name["backup-".len()..].parse::<u64>().unwrap();
            let name = format!("backup-{:06}", list().pop().map_or(0, number) + 1);
            self.contents.insert(name.clone(), latest.clone());
            self.coming = Some(name);
        } else if let Action::Prune(keep) = action {
            self.going = list().into_iter().rev().skip(*keep).collect();
            self.kept.retain(|name| !self.going.contains(name));
        }
    }

    fn acknowledge(&mut self) {
        self.kept.extend(self.coming.take());
        self.gone.append(&mut self.going);
    }
}

#[derive(Clone)]
pub struct Checkpoint {
    pub path: String,
    pub contents: Arc<Contents>,
    pub is_acknowledged: bool,
}

impl From<Contents> for Promise {
    /// For a store that durably holds `contents`.
    fn from(contents: Contents) -> Self {
        Self {
            states: vec![Arc::new(contents)],
            acknowledged: 0,
            checkpoint: None,
            shelf: Shelf::default(),
        }
    }
}

impl Promise {
    pub fn new() -> Self {
        empty_contents().into()
    }

    /// From now on, the action may or may not have happened. `backups` lists those on the shelf.
    pub fn begin(&mut self, action: &Action, backups: impl Fn() -> Vec<String>) {
        let latest = self.states[self.states.len() - 1].clone();
        self.states.extend(action.applied_to(&latest).map(Arc::new));
        self.shelf.begin(action, &latest, backups);
        self.checkpoint = match action {
            Action::Checkpoint(path) => Some(Checkpoint {
                path: path.clone(),
                contents: latest,
                is_acknowledged: false,
            }),
            _ => None,
        };
    }

    pub fn acknowledge(&mut self) {
        self.acknowledged = self.states.len() - 1;
        self.shelf.acknowledge();
        if let Some(checkpoint) = &mut self.checkpoint {
            checkpoint.is_acknowledged = true;
        }
    }

    /// The latest action has failed in a way that changes nothing.
    pub fn refuse(&mut self) {
        self.states.truncate(self.acknowledged + 1);
    }

    pub fn sync(&mut self) {
        self.states.drain(..self.acknowledged);
        self.acknowledged = 0;
    }

    pub fn lose_power(&mut self) {
        self.acknowledged = 0;
    }

    /// Panics unless the store may hold `found`. Returns the newest state that matches.
    pub fn check(&self, found: &Contents) -> usize {
        let allowed = &self.states[self.acknowledged..];
        let Some(index) = allowed.iter().rposition(|state| **state == *found) else {
            let allowed: Vec<_> = allowed.iter().map(|state| summary(state)).collect();
            panic!(
                "the store holds\n{}\nbut should hold one of\n{}",
                summary(found),
                allowed.join("\n")
            );
        };
        self.acknowledged + index
    }

    /// Whether a crash or a failure has left more than one answer right.
    pub fn is_in_doubt(&self) -> bool {
        self.acknowledged + 1 < self.states.len()
    }

    /// Checks what a reopened store holds, and rules out every later state.
    pub fn settle_on(&mut self, found: &Contents) {
        self.acknowledged = self.check(found);
        self.states.truncate(self.acknowledged + 1);
    }
}

/// Each key with the start of its value, which names the batch that wrote it.
fn summary(contents: &Contents) -> String {
    let mut text = String::new();
    for (name, entries) in contents {
        text += &format!(" [{name}]");
        for (key, value) in entries {
            let batch = value.split(|&byte| byte == b',').next().unwrap_or_default();
            text += &format!(" {}={}", key.escape_ascii(), batch.escape_ascii());
        }
    }
    text
}
