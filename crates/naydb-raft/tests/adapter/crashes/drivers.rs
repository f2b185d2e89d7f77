//! Two ways to put a node through the script.

use anyhow::{Result, ensure};
use openraft::raft::AppendEntriesRequest;
use openraft::storage::{RaftLogStorage, RaftLogStorageExt, RaftSnapshotBuilder, RaftStateMachine};
use openraft::type_config::alias::LogIdOf;
use openraft::{Config, Raft, Snapshot, SnapshotPolicy, Vote};

use super::script::{Action, Model, entries_of};
use crate::network::NoNetwork;
use crate::support::{Entry, LEADER, Log, Machine, Node, Types, apply, id, snapshot_after};

fn last_id(entries: &[Entry]) -> Option<LogIdOf<Types>> {
    entries.last().map(|it| it.log_id)
}

pub trait Driver: Sized {
    async fn start(log: Log, machine: Machine) -> Result<Self>;
    /// Returns once the node has acknowledged the action.
    async fn take(&mut self, action: &Action, before: &Model) -> Result<()>;
    async fn stop(self) -> Result<()>;
}

/// Makes openraft's calls itself, so that the disk's steps are the same on every run.
pub struct Direct(Log, Machine);

impl Driver for Direct {
    async fn start(log: Log, machine: Machine) -> Result<Self> {
        Ok(Self(log, machine))
    }

    async fn take(&mut self, action: &Action, before: &Model) -> Result<()> {
        let (Self(log, machine), after) = (self, before.after(action));
        let (old, new) = (entries_of(&before.history), entries_of(&after.history));
        match *action {
            Action::Vote(term) => log.save_vote(&Vote::new_committed(term, LEADER)).await?,
            Action::Append(_) => log.blocking_append(new[old.len()..].to_vec()).await?,
            Action::Truncate(first) => log.truncate_after(last_id(&old[..first as usize])).await?,
            Action::Commit(last) => {
                log.save_committed(Some(new[last as usize].log_id)).await?;
                apply(machine, new[before.applied..after.applied].to_vec()).await?;
            }
            Action::Purge(last) => {
                machine
                    .get_snapshot_builder()
                    .await
                    .build_snapshot()
                    .await?;
                log.purge(new[last as usize].log_id).await?;
            }
            Action::Install { .. } | Action::InstallAndAppend { .. } => {
                let (meta, bytes) = snapshot_after(new[..after.applied].to_vec()).await;
                let mut snapshot = machine.begin_receiving_snapshot();
                snapshot.read_from(&*bytes)?;
                // openraft truncates before it installs, and purges afterwards.
                let last = &new[after.applied - 1];
                if old.get(after.applied - 1).is_some_and(|own| own != last) {
                    log.truncate_after(last_id(&old[..before.applied])).await?;
                }
                machine.install_snapshot(&meta, snapshot).await?;
                log.purge(last.log_id).await?;
                if let Action::InstallAndAppend { .. } = action {
                    log.blocking_append(new[after.applied..].to_vec()).await?;
                }
            }
        }
        Ok(())
    }

    async fn stop(self) -> Result<()> {
        Ok(())
    }
}

/// Sends a leader's messages to openraft.
pub struct Follower(Node);

impl Driver for Follower {
    async fn start(log: Log, machine: Machine) -> Result<Self> {
        let config = Config {
            enable_tick: false,
            snapshot_policy: SnapshotPolicy::Never,
            ..Config::default()
        };
        Ok(Self(
            Raft::new(1, config.into(), NoNetwork, log, machine).await?,
        ))
    }

    async fn take(&mut self, action: &Action, before: &Model) -> Result<()> {
        let (raft, after) = (&self.0, before.after(action));
        let (old, new) = (entries_of(&before.history), entries_of(&after.history));
        let vote = Vote::new_committed(after.term, LEADER);
        let mut request = AppendEntriesRequest {
            vote,
            prev_log_id: last_id(&old),
            entries: Vec::new(),
            leader_commit: None,
        };
        let last_applied = last_id(&new[..after.applied]);
        match *action {
            Action::Vote(_) => {}
            Action::Append(_) => request.entries = new[old.len()..].to_vec(),
            Action::Truncate(first) => request.prev_log_id = Some(id(0, first)),
            Action::Commit(_) => request.leader_commit = last_applied,
            Action::Purge(last) => {
                raft.trigger().snapshot().await?;
                raft.wait(None).snapshot(last_applied.unwrap(), "").await?;
                raft.trigger().purge_log(last).await?;
                raft.wait(None)
                    .purged(Some(new[last as usize].log_id), "")
                    .await?;
                return Ok(());
            }
            Action::Install { .. } | Action::InstallAndAppend { .. } => {
                let (meta, bytes) = snapshot_after(new[..after.applied].to_vec()).await;
                let mut snapshot = raft
                    .with_state_machine(|it| Box::pin(async { it.begin_receiving_snapshot() }))
                    .await?;
                snapshot.read_from(&*bytes)?;
                let install = raft.install_full_snapshot(vote, Snapshot { meta, snapshot });
                if let Action::InstallAndAppend { .. } = action {
                    // Were this written at once, it would take the truncation to the disk too soon.
                    (request.prev_log_id, request.entries) =
                        (last_applied, new[after.applied..].to_vec());
                    let (installed, appended) =
                        tokio::join!(biased; install, raft.append_entries(request));
                    ensure!(installed.is_ok() && appended?.is_ok());
                } else {
                    install.await?;
                }
                return Ok(());
            }
        }
        let response = raft.append_entries(request).await?;
        ensure!(response.is_ok() != matches!(action, Action::Truncate(_)));
        raft.wait(None)
            .metrics(|it| it.last_applied == last_applied, "")
            .await?;
        Ok(())
    }

    async fn stop(self) -> Result<()> {
        Ok(self.0.shutdown().await?)
    }
}
