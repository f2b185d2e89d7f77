//! What a node must still have after a crash, given what it has acknowledged.

use anyhow::{Context, Result, ensure};
use openraft::storage::{RaftLogStorage, RaftLogStorageExt, RaftStateMachine};
use openraft::{LogIdOptionExt, RaftLogReader, StorageHelper};

use super::script::{Action, History, Model, contents_after, entries_of};
use crate::support::{Log, Machine, contents};

#[derive(Debug, Clone)]
pub struct Promise {
    /// With the action under way.
    latest: Model,
    /// The term of the last acknowledged vote.
    term: u64,
    /// The last that is known to be durable, and all since. The node must have one of them whole.
    histories: Vec<History>,
    /// How many entries the last acknowledged snapshot has.
    snapshot: usize,
}

impl Default for Promise {
    fn default() -> Self {
        Self {
            latest: Model::default(),
            term: 0,
            histories: vec![History::new()],
            snapshot: 0,
        }
    }
}

impl Promise {
    /// Returns the node as it was before.
    pub fn begin(&mut self, action: &Action) -> Model {
        let before = self.latest.clone();
        self.latest = before.after(action);
        if let Action::InstallAndAppend { keeps, adds } = *action {
            self.histories
                .push(before.after(&Action::Install { keeps, adds }).history);
        }
        self.histories.push(self.latest.history.clone());
        before
    }

    pub fn acknowledge(&mut self, action: &Action) {
        if !matches!(
            action,
            Action::Truncate(_) | Action::Commit(_) | Action::Purge(_)
        ) {
            (self.term, self.histories) = (self.latest.term, vec![self.latest.history.clone()]);
        }
        if let Action::Purge(_) | Action::Install { .. } | Action::InstallAndAppend { .. } = action
        {
            self.snapshot = self.latest.applied;
        }
    }

    pub async fn check(&self, mut log: Log, mut machine: Machine) -> Result<()> {
        let term = log.read_vote().await?.map_or(0, |it| it.leader_id.term);
        ensure!(
            [self.term, self.latest.term].contains(&term),
            "lost the vote: term {term}"
        );

        let (state, found) = (
            log.get_log_state().await?,
            log.try_get_log_entries(..).await?,
        );
        let purged = state.last_purged_log_id.next_index() as usize;
        let mut allowed = self.histories.iter().map(|it| (it, entries_of(it)));
        let (history, entries) = allowed
            .find(|(_, entries)| {
                entries.get(purged..) == Some(&found[..])
                    && entries[..purged].last().map(|it| it.log_id) == state.last_purged_log_id
                    && entries.last().map(|it| it.log_id) == state.last_log_id
            })
            .with_context(|| format!("lost entries: {} in {state:?}", found.len()))?;

        // As it was found, and again once openraft has applied what was committed.
        for _ in 0..2 {
            let (last, membership) = machine.applied_state().await?;
            let count = last.next_index() as usize;
            ensure!(
                count >= purged.max(self.snapshot),
                "lost a snapshot: at {last:?}"
            );
            ensure!(count <= self.latest.applied, "applied too much: {last:?}");
            let applied = entries.get(..count).context("the log ends too soon")?;
            ensure!(
                applied.last().map(|it| it.log_id) == last,
                "applied {last:?}"
            );
            ensure!(
                contents(machine.data()) == contents_after(applied),
                "wrong data at {last:?}"
            );
            let last_membership = applied.iter().step_by(8).next_back();
            ensure!(*membership.log_id() == last_membership.map(|it| it.log_id));
            StorageHelper::new(&mut log, &mut machine)
                .with_id(1)
                .get_initial_state()
                .await?;
        }

        // Nothing that was cut comes back beside the next entry.
        let longer = entries_of(&[&history[..], &[self.latest.term + 1]].concat());
        log.blocking_append(longer.last().cloned()).await?;
        ensure!(log.try_get_log_entries(..).await? == longer[purged..]);
        Ok(())
    }
}
