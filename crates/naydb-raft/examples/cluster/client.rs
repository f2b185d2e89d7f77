//! Writes to whichever node leads, and checks what each node holds.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use naydb_raft::{Command, Response};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::time::{sleep, timeout};

use crate::http::{Addresses, Http, encode};
use crate::node::IDS;

pub type Contents = BTreeMap<Vec<u8>, Vec<u8>>;

const CALL_TIMEOUT: Duration = Duration::from_secs(30);
const PATIENCE: Duration = Duration::from_secs(120);

#[derive(Clone)]
pub struct Client {
    http: Http,
    leader: u64,
    /// The log index of its latest acknowledged write.
    last_index: u64,
}

impl Client {
    pub fn new(addresses: Addresses) -> Self {
        Self {
            http: Http::new(addresses),
            leader: IDS[0],
            last_index: 0,
        }
    }

    /// The node that acknowledged its latest write.
    pub fn leader(&self) -> u64 {
        self.leader
    }

    pub async fn write_done(&mut self, command: &Command) -> Result<()> {
        let response = self.write(command).await?;
        ensure!(response == Response::Done, "{command:?} met {response:?}");
        Ok(())
    }

    /// For a key that no one else writes.
    pub async fn swap(&mut self, key: &[u8], old: Option<&Vec<u8>>, new: &[u8]) -> Result<()> {
        let command = Command::compare_and_swap(key, old.map(Vec::as_slice), Some(new));
        match self.write(&command).await? {
            Response::Done => Ok(()),
            // An earlier try took effect, and its answer was lost.
            Response::Conflict { current } if current.as_deref() == Some(new) => Ok(()),
            response => bail!("a write was lost: {command:?} met {response:?}"),
        }
    }

    /// Tries until the write is acknowledged, so it may be applied more than once.
    async fn write(&mut self, command: &Command) -> Result<Response> {
        let nodes = IDS.into_iter().cycle().skip_while(|&id| id != self.leader);
        let (leader, (index, response)) = self.call(nodes, "/write", command).await?;
        (self.leader, self.last_index) = (leader, index);
        Ok(response)
    }

    /// Asks each of `nodes` in turn until one answers, and says which did.
    async fn call<T: DeserializeOwned>(
        &self,
        nodes: impl Iterator<Item = u64>,
        path: &str,
        request: &impl Serialize,
    ) -> Result<(u64, T)> {
        let start = Instant::now();
        for node in nodes {
            let answer = timeout(CALL_TIMEOUT, self.http.post(node, path, encode(request)?)).await;
            match answer.context("no answer").flatten() {
                Ok(answer) => return Ok((node, answer)),
                Err(error) if start.elapsed() > PATIENCE => return Err(error),
                Err(_) => sleep(Duration::from_millis(20)).await,
            }
        }
        bail!("no node answered")
    }
}

/// Waits for every node to apply what `clients` have written, and compares its own store.
pub async fn check_all(clients: &[Client], expected: &Contents) -> Result<()> {
    let latest = clients
        .iter()
        .max_by_key(|it| it.last_index)
        .context("no client")?;
    for node in IDS {
        let answer = latest.call(std::iter::repeat(node), "/contents", &latest.last_index);
        let (_, pairs): (_, Vec<_>) = answer.await?;
        let found = Contents::from_iter(pairs);
        let mut keys = expected.keys().chain(found.keys());
        if let Some(key) = keys.find(|&key| found.get(key) != expected.get(key)) {
            bail!("node {node} is wrong about \"{}\"", key.escape_ascii());
        }
    }
    Ok(())
}
