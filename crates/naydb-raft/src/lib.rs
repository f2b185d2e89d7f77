//! Storage for [openraft] 0.10 on [naydb], to replicate a store across machines.
//!
//! - [`LogStore`] keeps the vote and the log, for any of an application's types.
//! - [`StateMachine`] applies each [`Command`] to a keyspace, which you read as any other.
//! - [`SnapshotData`] streams that keyspace to a node that has fallen behind.
//!
//! You bring the network. `cargo run -p naydb-raft --example cluster` runs three processes over
//! HTTP, and its `network.rs` and `node.rs` show both ends. A cluster of one needs none:
//!
//! ```
//! # use openraft::errors::{RPCError, ReplicationClosed, StreamingError};
//! # use openraft::network::{RPCOption, RaftNetworkFactory, RaftNetworkV2};
//! # use openraft::raft::*;
//! # use openraft::type_config::alias::{SnapshotOf, VoteOf};
//! # struct NoNetwork;
//! # impl RaftNetworkFactory<Types> for NoNetwork {
//! #     type Network = Self;
//! #     async fn new_client(&mut self, _: u64, _: &BasicNode) -> Self { Self }
//! # }
//! # impl RaftNetworkV2<Types> for NoNetwork {
//! #     type SnapshotData = naydb_raft::SnapshotData;
//! #     async fn append_entries(&mut self, _: AppendEntriesRequest<Types>, _: RPCOption)
//! #         -> Result<AppendResult<Types>, RPCError<Types>> { unreachable!() }
//! #     async fn vote(&mut self, _: VoteRequest<Types>, _: RPCOption)
//! #         -> Result<VoteResponse<Types>, RPCError<Types>> { unreachable!() }
//! #     async fn full_snapshot(&mut self, _: VoteOf<Types>, _: SnapshotOf<Types, Self::SnapshotData>,
//! #         _: impl Future<Output = ReplicationClosed> + Send + 'static, _: RPCOption)
//! #         -> Result<SnapshotResponse<Types>, StreamingError<Types>> { unreachable!() }
//! # }
//! use naydb_raft::{Command, LogStore, Response, StateMachine};
//! use openraft::{BasicNode, Config, Raft, ReadPolicy, ServerState};
//! use std::collections::BTreeMap;
//!
//! openraft::declare_raft_types!(Types: D = Command, R = Response);
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let dir = tempfile::tempdir()?;
//! let db = naydb::Db::open(&dir)?;
//! let config = Config::default();
//! let machine = StateMachine::<Types>::open(&db, "fruit")?;
//! let log = LogStore::open(&db, "log", machine.last_applied()?, &config)?.without_committed_id();
//! let fruit = machine.data().clone();
//!
//! let raft = Raft::new(1, config.into(), NoNetwork, log, machine).await?;
//! raft.initialize(BTreeMap::from([(1, BasicNode::default())])).await?;
//! raft.wait(None).state(ServerState::Leader, "elected").await?;
//!
//! raft.client_write(Command::put("apple", "red")).await?;
//! let swap = Command::compare_and_swap("apple", None, Some(b"green"));
//! let current = Some(b"red".to_vec());
//! assert_eq!(raft.client_write(swap).await?.data, Response::Conflict { current });
//!
//! raft.ensure_linearizable(ReadPolicy::ReadIndex).await?;
//! assert_eq!(fruit.get("apple")?.unwrap(), "red");
//! # raft.shutdown().await?; Ok(()) }
//! ```
//!
//! # Speed
//!
//! Switches between threads cost a small write more than the store does. Two choices keep them few:
//!
//! - With this crate's [`StateMachine`], call [`LogStore::without_committed_id`].
//! - Where cores are few, run the node on Tokio's current-thread runtime. A write passes through
//!   several of openraft's tasks, and with more threads each step wakes another one.
//!
//! # Limits
//!
//! - It needs a Tokio runtime, on whose blocking threads openraft's calls do their I/O.
//! - It turns on openraft's `serde` feature, so your own types implement serde's traits.
//! - openraft stops a node at its first storage error, a full disk included. Once the cause is
//!   gone, call [`naydb::Db::resume`] or reopen the store, and start the node again.
//! - openraft's tasks keep the store open for a while after `Raft::shutdown`, so `Db::open` may find
//!   it [in use](naydb::Error::InUse). To restart within a process, keep the `Db`.
//! - A message to a follower has up to 1 MiB and one more entry. openraft suggests one
//!   `heartbeat_interval`, 50 ms by default, as its deadline. If your network enforces a deadline,
//!   allow time to send and sync your largest entry, as the example does, or replication stalls.
//! - On its way through the log and the state machine, a command is in memory four to eight times
//!   over. Split values of many megabytes.
//!
//! # Long checks
//!
//! ```sh
//! cargo run --release -p naydb-raft --example cluster -- --kills 100   # random kills under load
//! cargo run --release -p naydb-raft --example cluster -- --clients 64  # writes a second
//! cargo test --release -p naydb-raft --test adapter -- --ignored --nocapture
//! ```
//!
//! The last fails each call to a simulated disk in turn, installs a snapshot of 1 GB, appends and
//! purges 10 million entries, and watches the heap of a running node.

mod blocking;
mod command;
mod record;

mod log;

mod snapshot;

mod machine;

pub use openraft;

pub use self::command::{Command, MAX_COMMAND_BYTES, Response};
pub use self::log::{LogReader, LogStore};
pub use self::machine::{SnapshotBuilder, StateMachine};
pub use self::snapshot::SnapshotData;
