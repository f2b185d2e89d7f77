//! Storage for [openraft] 0.9 on [naydb], to replicate a store across machines.
//!
//! - [`LogStore`] keeps the vote and the log, for any of an application's types.
//! - [`StateMachine`] applies each [`Command`] to a keyspace, which you read as any other.
//! - [`SnapshotData`] streams that keyspace to a node that has fallen behind.
//!
//! You bring the network. `cargo run -p naydb-raft --example cluster` runs three processes over
//! HTTP, and its `network.rs` and `node.rs` show both ends. A cluster of one needs none:
//!
//! ```
//! # use openraft::error::{Fatal, RPCError, RaftError, ReplicationClosed, StreamingError};
//! # use openraft::network::{RPCOption, RaftNetwork, RaftNetworkFactory};
//! # use openraft::raft::*;
//! # use openraft::{BasicNode, Snapshot, Vote};
//! # struct NoNetwork;
//! # type Rpc<T> = Result<T, RPCError<u64, BasicNode, RaftError<u64>>>;
//! # impl RaftNetworkFactory<Types> for NoNetwork {
//! #     type Network = Self;
//! #     async fn new_client(&mut self, _: u64, _: &BasicNode) -> Self { Self }
//! # }
//! # impl RaftNetwork<Types> for NoNetwork {
//! #     async fn append_entries(&mut self, _: AppendEntriesRequest<Types>, _: RPCOption)
//! #         -> Rpc<AppendEntriesResponse<u64>> { unreachable!() }
//! #     async fn vote(&mut self, _: VoteRequest<u64>, _: RPCOption)
//! #         -> Rpc<VoteResponse<u64>> { unreachable!() }
//! #     async fn full_snapshot(&mut self, _: Vote<u64>, _: Snapshot<Types>,
//! #         _: impl Future<Output = ReplicationClosed> + Send + 'static, _: RPCOption)
//! #         -> Result<SnapshotResponse<u64>, StreamingError<Types, Fatal<u64>>> { unreachable!() }
//! # }
//! use naydb_raft::{Command, LogStore, Response, SnapshotData, StateMachine};
//! use openraft::{Config, Raft, ServerState};
//! use std::collections::BTreeSet;
//!
//! openraft::declare_raft_types!(Types: D = Command, R = Response, SnapshotData = SnapshotData);
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let dir = tempfile::tempdir()?;
//! let db = naydb::Db::open(&dir)?;
//! let machine = StateMachine::<Types>::open(&db, "fruit")?;
//! let log = LogStore::open(&db, "log", machine.last_applied()?)?;
//! let fruit = machine.data().clone();
//!
//! let raft = Raft::new(1, Config::default().into(), NoNetwork, log, machine).await?;
//! raft.initialize(BTreeSet::from([1])).await?;
//! raft.wait(None).state(ServerState::Leader, "elected").await?;
//!
//! raft.client_write(Command::put("apple", "red")).await?;
//! let swap = Command::compare_and_swap("apple", None, Some(b"green"));
//! let current = Some(b"red".to_vec());
//! assert_eq!(raft.client_write(swap).await?.data, Response::Conflict { current });
//!
//! raft.ensure_linearizable().await?;
//! assert_eq!(fruit.get("apple")?.unwrap(), "red");
//! # raft.shutdown().await?; Ok(()) }
//! ```
//!
//! # Limits
//!
//! - It needs a Tokio runtime, on whose blocking threads openraft's calls do their I/O.
//! - It turns on openraft's `serde`, `storage-v2` and `generic-snapshot-data` features. So your
//!   network implements `full_snapshot`, even with a state machine of your own.
//! - openraft stops a node at its first storage error, a full disk included. Once the cause is
//!   gone, call [`naydb::Db::resume`] or reopen the store, and start the node again.
//! - openraft's tasks keep the store open for a while after `Raft::shutdown`, so `Db::open` may find
//!   it [in use](naydb::Error::InUse). To restart within a process, keep the `Db`.
//! - openraft gives a follower one `heartbeat_interval`, 50 ms by default, to receive and sync a
//!   message, and then sends it again. A message has up to 1 MiB and one more entry. So set the
//!   interval for your network and your largest entry, or replication stalls.
//! - On its way through the log and the state machine, a command is in memory four to eight times
//!   over. Split values of many megabytes.
//!
//! # Long checks
//!
//! ```sh
//! cargo run --release -p naydb-raft --example cluster -- --kills 100   # random kills under load
//! cargo test --release -p naydb-raft --test adapter -- --ignored --nocapture
//! ```
//!
//! The second fails each call to a simulated disk in turn, installs a snapshot of 1 GB, appends and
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
