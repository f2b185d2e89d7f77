//! What an earlier release stored opens whole. Never write these files again.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::{fmt, fs};

use naydb::Db;
use naydb_raft::{Command, LogStore};
use openraft::EntryPayload::{self, Blank, Normal};
use openraft::storage::{RaftLogStorage, RaftStateMachine};
use openraft::type_config::alias::MembershipOf;
use openraft::{BasicNode, Config, Membership, Raft, RaftLogReader, StoredMembership, Vote};
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use crate::network::NoNetwork;
use crate::support::{Contents, Entry, LEADER, Types, contents, id, open};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
enum Order {
    Cancel,
    Ship {
        to: SocketAddr,
        serial: u128,
        weight: f64,
        note: Option<String>,
        parts: BTreeMap<String, i32>,
    },
}

impl fmt::Display for Order {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self:?}")
    }
}

openraft::declare_raft_types!(Orders: D = Order, R = ());

fn copy_of_release_0_2() -> TempDir {
    let dir = TempDir::new().unwrap();
    let fixture = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/release-0.2");
    for file in fs::read_dir(fixture).unwrap().map(Result::unwrap) {
        fs::copy(file.path(), dir.path().join(file.file_name())).unwrap();
    }
    dir
}

/// Nodes 1 to 5, of which these vote.
fn members(configs: &[[u64; 3]]) -> MembershipOf<Types> {
    let nodes = (1..=5).map(|id| (id, BasicNode::new(format!("node-{id}"))));
    let configs = configs.iter().copied().map(BTreeSet::from).collect();
    Membership::new(configs, BTreeMap::from_iter(nodes)).unwrap()
}

fn fruit(pairs: &[(&str, &str)]) -> Contents {
    let pairs = pairs.iter().map(|&(key, value)| (key.into(), value.into()));
    pairs.chain([(vec![0, 0xff], vec![])]).collect()
}

#[tokio::test]
async fn a_node_of_release_0_2_opens_whole_and_goes_on() {
    let joint = members(&[[1, 2, 3], [2, 3, 4]]);
    let payloads = [
        Blank,
        Normal(Command::put("cherry", "dark")),
        EntryPayload::Membership(joint.clone()),
        Normal(Command::compare_and_swap(
            "apple",
            Some(b"red"),
            Some(b"green"),
        )),
        Normal(Command::put("plum", "blue")),
        Normal(Command::delete("cherry")),
        Normal(Command::delete_range("p".."q")),
        Normal(Command::compare_and_swap("fig", None, Some(b"ripe"))),
        EntryPayload::Membership(members(&[[2, 3, 4]])),
        Normal(Command::delete_range("a"..)),
        Normal(Command::compare_and_swap("fig", Some(b"ripe"), None)),
    ];
    let entry = |(index, payload)| Entry {
        log_id: id(2, index),
        payload,
    };
    let entries = Vec::from_iter((3..).zip(payloads).map(entry));

    let dir = copy_of_release_0_2();
    let (mut log, mut machine) = open(&Db::open(&dir).unwrap());
    assert_eq!(log.try_get_log_entries(..).await.unwrap(), entries);
    assert_eq!(
        log.read_vote().await.unwrap(),
        Some(Vote::new_committed(2, LEADER))
    );
    assert_eq!(log.read_committed().await.unwrap(), Some(id(2, 10)));
    let state = log.get_log_state().await.unwrap();
    assert_eq!(state.last_purged_log_id, Some(id(1, 2)));
    assert_eq!(state.last_log_id, Some(id(2, 13)));
    let membership = StoredMembership::new(Some(id(2, 5)), joint);
    assert_eq!(
        machine.applied_state().await.unwrap(),
        (Some(id(2, 7)), membership)
    );
    let data = machine.data().clone();
    let applied = [("apple", "green"), ("cherry", "dark"), ("plum", "blue")];
    assert_eq!(contents(&data), fruit(&applied));

    // As it starts, openraft applies the rest of what was committed.
    let raft = Raft::new(1, Config::default().into(), NoNetwork, log, machine);
    raft.await.unwrap().shutdown().await.unwrap();
    assert_eq!(
        contents(&data),
        fruit(&[("apple", "green"), ("fig", "ripe")])
    );
}

#[tokio::test]
async fn a_log_of_release_0_2_with_an_applications_type_opens_whole() {
    let dir = copy_of_release_0_2();
    let db = Db::open(&dir).unwrap();
    let mut log = LogStore::<Orders>::open(&db, "orders", None, &Config::default()).unwrap();
    let ship = Order::Ship {
        to: "[2001:db8::1]:80".parse().unwrap(),
        serial: u128::MAX,
        weight: 0.5,
        note: None,
        parts: [("bolt".into(), -3)].into(),
    };
    let entries = log.try_get_log_entries(..).await.unwrap();
    let found = Vec::from_iter(entries.into_iter().map(|it| (it.log_id, it.payload)));
    assert_eq!(
        found,
        [(id(1, 0), Normal(Order::Cancel)), (id(1, 1), Normal(ship))]
    );
    assert_eq!(log.read_vote().await.unwrap(), Some(Vote::new(3, 1)));
}
