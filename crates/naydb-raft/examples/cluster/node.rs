//! One node: a store, openraft on top of it, and a server for its peers and clients.
//!
//! It prints its address, then a line for each snapshot that it installs. Each line of its input
//! lists the running nodes, and it exits when that input ends.

use std::collections::BTreeSet;
use std::io;
use std::net::Ipv4Addr;
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, bail};
use futures_util::TryStreamExt;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use naydb::{Keyspace, Options};
use naydb_raft::{Command, LogStore, StateMachine};
use openraft::async_runtime::WatchReceiver;
use openraft::raft::{SnapshotResponse, StreamAppendResult};
use openraft::type_config::alias::{SnapshotMetaOf, VoteOf};
use openraft::{Config, Raft, Snapshot, SnapshotPolicy};
use serde::{Deserialize, Serialize};
use tokio::net::TcpListener;
use tokio::task::spawn_blocking;
use tokio_util::io::{StreamReader, SyncIoBridge};

use crate::http::{self, Addresses, Body, Http, decode, encode};
use crate::network::Types;

pub const IDS: [u64; 3] = [1, 2, 3];

#[derive(Clone)]
struct Node {
    raft: Raft<Types, StateMachine<Types>>,
    data: Keyspace,
}

/// How large the memtable and the log may grow.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Sizes {
    Default,
    /// Even a short run flushes and needs snapshots.
    Tiny,
}

pub async fn run(id: u64, sizes: Sizes, dir: &Path) -> Result<()> {
    let mut options = Options::new();
    let mut config = Config {
        heartbeat_interval: 200,
        election_timeout_min: 600,
        election_timeout_max: 1200,
        ..Config::default()
    };
    if let Sizes::Tiny = sizes {
        options = options.memtable_bytes(256 << 10);
        config.snapshot_policy = SnapshotPolicy::LogsSinceLast(100);
        config.max_in_snapshot_log_to_keep = 20;
    }
    let db = options.open(dir)?;
    let machine = StateMachine::open(&db, "data")?;
    let log = LogStore::open(&db, "log", machine.last_applied()?, &config)?.without_committed_id();
    let (data, addresses) = (machine.data().clone(), Addresses::default());
    let network = Http::new(addresses.clone());
    let raft = Raft::new(id, config.validate()?.into(), network, log, machine).await?;
    if id == IDS[0] && !raft.is_initialized().await? {
        raft.initialize(BTreeSet::from(IDS)).await?;
    }

    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    println!("{}", listener.local_addr()?);
    std::thread::spawn(move || {
        for line in io::stdin().lines().map_while(Result::ok) {
            *addresses.lock() = serde_json::from_str(&line).unwrap_or_default();
        }
        std::process::exit(0);
    });

    let stopped = raft.wait(None);
    let stopped = stopped.metrics(|it| it.running_state.is_err(), "a failure");
    let node = Node {
        raft: raft.clone(),
        data,
    };
    tokio::select! {
        served = node.serve(listener) => served,
        _ = stopped => bail!("node {id} stopped: {:?}", raft.metrics().borrow_watched().running_state),
    }
}

impl Node {
    async fn serve(&self, listener: TcpListener) -> Result<()> {
        loop {
            let (socket, node) = (listener.accept().await?.0, self.clone());
            socket.set_nodelay(true)?;
            let service = service_fn(move |request| node.clone().respond(request));
            tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(socket), service));
        }
    }

    async fn respond(self, request: Request<Incoming>) -> hyper::http::Result<Response<Body>> {
        let (head, body) = request.into_parts();
        let (status, body) = match self.answer(head.uri.path(), body).await {
            Ok(body) => (StatusCode::OK, body),
            Err(error) => (
                StatusCode::SERVICE_UNAVAILABLE,
                http::body(format!("{error:#}")),
            ),
        };
        Response::builder().status(status).body(body)
    }

    async fn answer(self, path: &str, body: Incoming) -> Result<Body> {
        match path {
            "/append" => {
                let result = self.raft.append_entries(decode(body).await?).await?;
                let result: StreamAppendResult<Types> = result.map_err(Into::into);
                encode(&result)
            }
            "/vote" => encode(&self.raft.vote(decode(body).await?).await?),
            "/snapshot" => encode(&self.receive(body).await?),
            "/write" => {
                let command: Command = decode(body).await?;
                let written = self.raft.client_write(command).await?;
                encode(&(written.log_id.index, written.data))
            }
            // All that this node holds, once it has applied the entry with a given index.
            "/contents" => {
                let (index, wait) = (
                    decode(body).await?,
                    self.raft.wait(Some(Duration::from_secs(1))),
                );
                wait.applied_index_at_least(Some(index), "catching up")
                    .await?;
                spawn_blocking(move || {
                    let pairs = self
                        .data
                        .iter()
                        .map(|row| row.map(|(k, v)| (k.to_vec(), v.to_vec())));
                    encode(&pairs.collect::<naydb::Result<Vec<_>>>()?)
                })
                .await?
            }
            _ => bail!("there is no {path}"),
        }
    }

    async fn receive(&self, body: Incoming) -> Result<SnapshotResponse<Types>> {
        let mut snapshot = self
            .raft
            .with_state_machine(|it| Box::pin(async { it.begin_receiving_snapshot() }))
            .await?;
        let chunks = TryStreamExt::map_err(body.into_data_stream(), io::Error::other);
        let mut reader = SyncIoBridge::new(StreamReader::new(chunks));
        let (vote, snapshot) = spawn_blocking(move || {
            let (vote, meta): (VoteOf<Types>, SnapshotMetaOf<Types>) =
                rmp_serde::from_read(&mut reader)?;
            snapshot.read_from(reader)?;
            anyhow::Ok((vote, Snapshot { meta, snapshot }))
        })
        .await??;

        // openraft ignores a snapshot that is stale, or from a deposed leader.
        let last = snapshot.meta.last_log_id;
        let is_news = last
            > self
                .raft
                .with_raft_state(|state| state.local_committed().copied())
                .await?;
        let response = self.raft.install_full_snapshot(vote, snapshot).await?;
        if is_news && response.vote == vote {
            println!("installed a snapshot");
        }
        Ok(response)
    }
}
