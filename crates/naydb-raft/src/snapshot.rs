//! A state machine's contents on their way from one store to another.

mod stream;

use std::io::{self, Read, Write};
use std::{fmt, iter};

use naydb::{Db, Keyspace, Replacement, Snapshot};

use self::stream::{Decoder, Encoder};

/// The one key of [`Keyspaces::state`].
pub(crate) const APPLIED: &[u8] = b"applied";

/// Where a state machine lies.
#[derive(Clone)]
pub(crate) struct Keyspaces {
    pub db: Db,
    pub data: Keyspace,
    /// Has the last applied id and the membership, and changes only together with `data`.
    pub state: Keyspace,
}

/// The contents of a [`StateMachine`](crate::StateMachine) at one log id: the `SnapshotData` of
/// your network.
///
/// Your network's `full_snapshot` sends the vote and the snapshot's `meta` in any way it likes, and
/// then calls [`write_to`](Self::write_to). The other node takes an empty one from
/// [`begin_receiving_snapshot`](crate::StateMachine::begin_receiving_snapshot), calls
/// [`read_from`](Self::read_from), and passes it to `Raft::install_full_snapshot`. Both calls
/// block, and hold one pair at a time.
///
/// The sender copies nothing to disk: it reads a [`naydb::Snapshot`]. The receiver writes straight
/// into the tables of a [`Replacement`], so it needs room for the old data and the new. Installing
/// is then one commit, and a failed transfer changes nothing.
///
/// ```
/// use naydb_raft::{Command, Response, StateMachine};
/// use openraft::storage::{RaftSnapshotBuilder, RaftStateMachine};
/// # openraft::declare_raft_types!(Types: D = Command, R = Response);
///
/// async fn copy(from: &mut StateMachine<Types>, to: &mut StateMachine<Types>) -> anyhow::Result<()> {
///     let sent = from.get_snapshot_builder().await.build_snapshot().await?;
///     let mut received = to.begin_receiving_snapshot();
///     let (reader, writer) = std::io::pipe()?;
///     let sending = tokio::task::spawn_blocking(move || sent.snapshot.write_to(writer));
///     let receiving = tokio::task::spawn_blocking(|| received.read_from(reader).map(|()| received));
///     sending.await??;
///     Ok(to.install_snapshot(&sent.meta, receiving.await??).await?)
/// }
/// ```
pub struct SnapshotData {
    contents: Contents,
    /// The state machine that it was taken from, or that it is being received for.
    home: Keyspaces,
}

/// `applied` is the value of [`APPLIED`].
enum Contents {
    Awaited,
    Taken {
        applied: Vec<u8>,
        snapshot: Snapshot,
    },
    Received {
        applied: Vec<u8>,
        replacement: Replacement,
    },
}

impl SnapshotData {
    pub(crate) fn awaited(home: Keyspaces) -> Self {
        let contents = Contents::Awaited;
        Self { contents, home }
    }

    pub(crate) fn taken(home: Keyspaces, snapshot: Snapshot, applied: Vec<u8>) -> Self {
        let contents = Contents::Taken { applied, snapshot };
        Self { contents, home }
    }

    /// Writes the contents, with a checksum, and flushes `out`.
    ///
    /// # Errors
    /// Those of `out` and of the store, and [`io::ErrorKind::InvalidInput`] for a snapshot that came
    /// from `begin_receiving_snapshot`.
    pub fn write_to(&self, out: impl Write) -> io::Result<()> {
        let Contents::Taken { applied, snapshot } = &self.contents else {
            return Err(misuse("a snapshot that is for receiving cannot be sent"));
        };
        let mut encoder = Encoder::start(out, applied)?;
        let mut cursor = snapshot.cursor(&self.home.data);
        let mut row = cursor.first()?;
        while let Some((key, value)) = row {
            encoder.pair(key, value)?;
            row = cursor.next()?;
        }
        encoder.finish()
    }

    /// Takes what [`write_to`](Self::write_to) wrote as its contents. It reads ahead, so nothing
    /// else should follow in `input`.
    ///
    /// # Errors
    /// Those of `input` and of the store, and one for a stream that is damaged or cut short. What
    /// had arrived is then removed.
    pub fn read_from(&mut self, input: impl Read) -> io::Result<()> {
        let (mut decoder, applied) = Decoder::start(input)?;
        let mut replacement = self.home.db.replacement();
        replacement.try_ingest(
            &self.home.data,
            iter::from_fn(|| decoder.pair().transpose()),
        )?;
        self.contents = Contents::Received {
            applied,
            replacement,
        };
        Ok(())
    }

    /// Replaces all that `target` holds, unless `check` objects to the value of [`APPLIED`].
    pub(crate) fn install(
        self,
        target: &Keyspaces,
        check: impl FnOnce(&[u8]) -> io::Result<()>,
    ) -> io::Result<()> {
        let (applied, mut replacement) = match self.contents {
            Contents::Awaited => return Err(misuse("the snapshot has not been received")),
            Contents::Received { .. } if self.home.data.name() != target.data.name() => {
                return Err(misuse(
                    "the snapshot was received for another state machine",
                ));
            }
            Contents::Received {
                applied,
                replacement,
            } => (applied, replacement),
            Contents::Taken { applied, snapshot } => {
                let mut replacement = target.db.replacement();
                replacement.try_ingest(&target.data, snapshot.iter(&self.home.data))?;
                (applied, replacement)
            }
        };
        check(&applied)?;
        replacement.ingest(&target.state, [(APPLIED, applied)])?;
        Ok(replacement.commit()?)
    }
}

fn misuse(problem: &'static str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, problem)
}

impl fmt::Debug for SnapshotData {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SnapshotData")
            .field("keyspace", &self.home.data.name())
            .finish_non_exhaustive()
    }
}
