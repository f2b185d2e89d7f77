//! Types, entries and nodes for the tests.

use std::collections::BTreeMap;
use std::io;

use futures_util::stream;
use naydb::{Db, Keyspace, Options};
use naydb_raft::{Command, LogStore, Response, StateMachine};
use naydb_tests::sim::SimDisk;
use openraft::storage::{RaftSnapshotBuilder, RaftStateMachine};
use openraft::type_config::alias::{CommittedLeaderIdOf, EntryOf, LogIdOf, SnapshotMetaOf};
use openraft::vote::RaftLeaderId;
use openraft::{BasicNode, Config, EntryPayload, LogId, Raft, ServerState};

use crate::network::NoNetwork;

openraft::declare_raft_types!(pub Types: D = Command, R = Response);

pub type Entry = EntryOf<Types>;
pub type Log = LogStore<Types>;
pub type Machine = StateMachine<Types>;
pub type Meta = SnapshotMetaOf<Types>;
pub type Node = Raft<Types, Machine>;
pub type Contents = BTreeMap<Vec<u8>, Vec<u8>>;

pub const LEADER: u64 = 2;

/// A few entries make it flush, and a few flushes make it compact.
pub fn tiny() -> Options {
    Options::new().memtable_bytes(1 << 10).table_bytes(1 << 10)
}

pub fn in_memory() -> Db {
    SimDisk::default().open_store(&tiny(), "/store").unwrap()
}

pub fn open(db: &Db) -> (Log, Machine) {
    let machine = Machine::open(db, "data").unwrap();
    let log = Log::open(
        db,
        "log",
        machine.last_applied().unwrap(),
        &Config::default(),
    )
    .unwrap();
    (log, machine)
}

/// A cluster of one.
pub async fn lone_leader(db: &Db) -> Node {
    let (log, machine) = open(db);
    lone_leader_of(log, machine).await
}

pub async fn lone_leader_of(log: Log, machine: Machine) -> Node {
    let raft = Raft::new(1, Config::default().into(), NoNetwork, log, machine);
    let raft = raft.await.unwrap();
    let members = BTreeMap::from([(1, BasicNode::default())]);
    raft.initialize(members).await.unwrap();
    let wait = raft.wait(None);
    wait.state(ServerState::Leader, "elected").await.unwrap();
    raft
}

pub fn id(term: u64, index: u64) -> LogIdOf<Types> {
    LogId::new(CommittedLeaderIdOf::<Types>::new(term, LEADER), index)
}

/// Entries of term 1, from the index `first` on.
pub fn entries(first: u64, commands: impl IntoIterator<Item = Command>) -> Vec<Entry> {
    let entry = |(index, command)| Entry {
        log_id: id(1, index),
        payload: EntryPayload::Normal(command),
    };
    (first..).zip(commands).map(entry).collect()
}

pub async fn apply(machine: &mut Machine, entries: Vec<Entry>) -> io::Result<()> {
    let unanswered = entries.into_iter().map(|entry| Ok((entry, None)));
    machine.apply(stream::iter(unanswered)).await
}

pub fn contents(keyspace: &Keyspace) -> Contents {
    let rows = keyspace.iter().map(Result::unwrap);
    rows.map(|(key, value)| (key.to_vec(), value.to_vec()))
        .collect()
}

/// The snapshot of a state machine that has applied `entries`, as it is sent.
pub async fn snapshot_after(entries: Vec<Entry>) -> (Meta, Vec<u8>) {
    let mut machine = Machine::open(&in_memory(), "data").unwrap();
    apply(&mut machine, entries).await.unwrap();
    let mut builder = machine.get_snapshot_builder().await;
    let (snapshot, mut bytes) = (builder.build_snapshot().await.unwrap(), Vec::new());
    snapshot.snapshot.write_to(&mut bytes).unwrap();
    (snapshot.meta, bytes)
}
