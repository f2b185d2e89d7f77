//! How a node calls the others. `node.rs` answers.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use futures_util::TryStreamExt;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Body, Frame};
use naydb_raft::{Command, Response, SnapshotData};
use openraft::EmptyNode;
use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::{RPCOption, RaftNetworkFactory, RaftNetworkV2};
use openraft::raft::{
    AppendEntriesRequest, AppendResult, SnapshotResponse, StreamAppendResult, VoteRequest,
    VoteResponse,
};
use openraft::type_config::alias::{SnapshotOf, VoteOf};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::time::timeout;
use tokio_util::io::{ReaderStream, SyncIoBridge};

use crate::http::{Http, encode};

openraft::declare_raft_types!(pub Types: D = Command, R = Response, Node = EmptyNode);

const CHUNK_BYTES: usize = 64 << 10;

type Rpc<T> = Result<T, RPCError<Types>>;

pub struct Peer {
    http: Http,
    id: u64,
}

impl RaftNetworkFactory<Types> for Http {
    type Network = Peer;

    async fn new_client(&mut self, id: u64, _: &EmptyNode) -> Peer {
        let http = self.clone();
        Peer { http, id }
    }
}

impl RaftNetworkV2<Types> for Peer {
    type SnapshotData = SnapshotData;

    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<Types>,
        option: RPCOption,
    ) -> Rpc<AppendResult<Types>> {
        let result: StreamAppendResult<Types> = self.call("/append", request, option).await?;
        Ok(result.map_err(Into::into))
    }

    async fn vote(
        &mut self,
        request: VoteRequest<Types>,
        option: RPCOption,
    ) -> Rpc<VoteResponse<Types>> {
        self.call("/vote", request, option).await
    }

    async fn full_snapshot(
        &mut self,
        vote: VoteOf<Types>,
        snapshot: SnapshotOf<Types, SnapshotData>,
        cancel: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        tokio::select! {
            closed = cancel => Err(closed.into()),
            response = self.send(vote, snapshot) => Ok(response.map_err(unreachable)?),
        }
    }
}

impl Peer {
    async fn call<T: DeserializeOwned>(
        &self,
        path: &str,
        request: impl Serialize,
        option: RPCOption,
    ) -> Rpc<T> {
        let body = encode(&request).map_err(unreachable)?;
        // openraft's deadline suits a small message. A large entry would miss it at every try, and
        // hold up all later ones. So this allows one more second for each megabyte.
        let patience = option.soft_ttl() + Duration::from_micros(body.size_hint().lower());
        let answer = timeout(patience, self.http.post(self.id, path, body)).await;
        Ok(answer.context("no answer").flatten().map_err(unreachable)?)
    }

    /// The body is the vote, the meta and then the data, written as fast as the peer reads.
    async fn send(
        &self,
        vote: VoteOf<Types>,
        snapshot: SnapshotOf<Types, SnapshotData>,
    ) -> Result<SnapshotResponse<Types>> {
        let (reader, writer) = tokio::io::duplex(CHUNK_BYTES);
        let mut writer = SyncIoBridge::new(writer);
        let writing = tokio::task::spawn_blocking(move || {
            rmp_serde::encode::write(&mut writer, &(vote, snapshot.meta))?;
            anyhow::Ok(snapshot.snapshot.write_to(writer)?)
        });
        let chunks = ReaderStream::with_capacity(reader, CHUNK_BYTES).map_ok(Frame::data);
        let body = StreamBody::new(chunks).boxed_unsync();
        let response = self.http.post(self.id, "/snapshot", body).await;
        if writing.is_finished() {
            // If the store failed, the peer knows only that the stream was cut short.
            writing
                .await?
                .map_err(|cause| anyhow!("cannot send a snapshot: {cause}"))?;
        }
        response
    }
}

/// openraft tries again after a pause.
fn unreachable(error: anyhow::Error) -> Unreachable<Types> {
    Unreachable::from_string(format!("{error:#}"))
}
