//! Applies committed entries to a keyspace, and takes and installs its snapshots.

mod owner;

use std::marker::PhantomData;
use std::{fmt, io};

use futures_util::{Stream, TryStreamExt};
use naydb::{Db, Durability, Keyspace};
use openraft::storage::{EntryResponder, RaftSnapshotBuilder, RaftStateMachine};
use openraft::type_config::alias::{
    DefaultEntryOf, EntryPayloadOf, LogIdOf, SnapshotMetaOf, SnapshotOf, StoredMembershipOf,
};
use openraft::{Entry, EntryPayload, RaftTypeConfig, Snapshot, SnapshotMeta, StoredMembership};
use serde::{Deserialize, Serialize};

use self::owner::Owner;
use crate::blocking;
use crate::command::{Command, Response};
use crate::record;
use crate::snapshot::{APPLIED, Keyspaces, SnapshotData};

/// A longer run of entries is applied in parts, to stay within the store's limit for a transaction.
const TRANSACTION_BYTES: usize = 16 << 20;
/// What an entry counts beside its keys and values.
const ENTRY_BYTES: usize = 64;

/// A replicated keyspace, for types `C` that use [`Command`] and [`Response`].
/// The [crate's example](crate) starts one.
///
/// Commands are written atomically with the id of the last of them, so none is applied twice or
/// skipped after a crash. They are not synced, since the log has them; taking a snapshot, which
/// lets openraft purge the log, syncs. The keyspace itself serves as the current snapshot, so none
/// takes up disk space except while it is being sent.
pub struct StateMachine<C> {
    keyspaces: Keyspaces,
    owner: Owner,
    types: PhantomData<C>,
}

/// A [`StateMachine`] at one moment, from which openraft builds a snapshot.
#[derive(Clone)]
pub struct SnapshotBuilder<C> {
    snapshot: naydb::Snapshot,
    keyspaces: Keyspaces,
    types: PhantomData<C>,
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(bound = "")]
struct Applied<C: RaftTypeConfig> {
    last: Option<LogIdOf<C>>,
    membership: StoredMembershipOf<C>,
}

impl<C: RaftTypeConfig> StateMachine<C> {
    /// Opens the state machine in the keyspaces `name` and `name.applied`, creating them if
    /// missing. To choose the first one's settings, create it beforehand. This call blocks.
    ///
    /// It takes over from any `StateMachine` still open on them, whose later writes fail. So a node
    /// can start again on the same [`Db`] right after `Raft::shutdown`.
    ///
    /// # Errors
    /// The store's, and [`io::ErrorKind::InvalidData`] if `name` holds data that did not come
    /// through the log, which the other nodes would lack.
    pub fn open(db: &Db, name: &str) -> io::Result<Self> {
        let keyspaces = Keyspaces {
            db: db.clone(),
            data: db.keyspace(name)?,
            state: db.keyspace(&format!("{name}.applied"))?,
        };
        let owner = Owner::take_over(&keyspaces.data);
        if applied::<C>(&keyspaces)?.last.is_none() && keyspaces.data.first_key_value()?.is_some() {
            return Err(record::invalid(format!(
                "keyspace {name:?} holds data that was not replicated: start with an empty one"
            )));
        }
        // The log, which may be in another store, may be purged up to `last_applied` as it opens.
        record::unless_read_only(db.sync().map_err(io::Error::from))?;
        let types = PhantomData;
        Ok(Self {
            keyspaces,
            owner,
            types,
        })
    }

    /// The keyspace, for reading. A clone stays valid when a snapshot is installed. It may lag
    /// behind the cluster, unless `Raft::ensure_linearizable` comes first.
    ///
    /// Never write to it: the other nodes would not learn of that.
    #[must_use]
    pub fn data(&self) -> &Keyspace {
        &self.keyspaces.data
    }

    /// The id of the last entry that it holds, for [`LogStore::open`](crate::LogStore::open).
    pub fn last_applied(&self) -> io::Result<Option<LogIdOf<C>>> {
        applied::<C>(&self.keyspaces).map(|applied| applied.last)
    }

    /// An empty snapshot, to be filled by [`SnapshotData::read_from`] and then installed here.
    /// Once openraft owns the state machine, reach this through `Raft::with_state_machine`:
    ///
    /// ```
    /// # use naydb_raft::{Command, Response, SnapshotData, StateMachine};
    /// # openraft::declare_raft_types!(Types: D = Command, R = Response);
    /// async fn empty(raft: &openraft::Raft<Types, StateMachine<Types>>) -> anyhow::Result<SnapshotData> {
    ///     let empty = raft.with_state_machine(|it| Box::pin(async { it.begin_receiving_snapshot() }));
    ///     Ok(empty.await?)
    /// }
    /// ```
    #[must_use]
    pub fn begin_receiving_snapshot(&self) -> SnapshotData {
        SnapshotData::awaited(self.keyspaces.clone())
    }

    fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Keyspaces) -> io::Result<T> + Send + 'static,
    ) -> impl Future<Output = io::Result<T>> {
        let keyspaces = self.keyspaces.clone();
        blocking::run(move || work(&keyspaces))
    }

    fn write<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Keyspaces) -> io::Result<T> + Send + 'static,
    ) -> impl Future<Output = io::Result<T>> {
        let owner = self.owner.clone();
        self.run(move |keyspaces| owner.write(|| work(keyspaces)))
    }
}

impl<C> RaftStateMachine<C> for StateMachine<C>
where
    C: RaftTypeConfig<
            D = Command,
            R = Response,
            Payload = EntryPayloadOf<C>,
            Entry = DefaultEntryOf<C>,
        >,
{
    type SnapshotData = SnapshotData;
    type SnapshotBuilder = SnapshotBuilder<C>;

    async fn applied_state(&mut self) -> io::Result<(Option<LogIdOf<C>>, StoredMembershipOf<C>)> {
        let applied = self.run(applied::<C>).await?;
        Ok((applied.last, applied.membership))
    }

    async fn apply<S>(&mut self, entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<C>>> + Unpin + Send,
    {
        let (entries, responders): (Vec<_>, Vec<_>) = entries.try_collect().await?;
        let responses = self
            .write(|keyspaces| apply::<C>(keyspaces, entries))
            .await?;
        for (responder, response) in responders.into_iter().zip(responses) {
            if let Some(responder) = responder {
                responder.send(response);
            }
        }
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> SnapshotBuilder<C> {
        SnapshotBuilder {
            snapshot: self.keyspaces.db.snapshot(),
            keyspaces: self.keyspaces.clone(),
            types: PhantomData,
        }
    }

    async fn install_snapshot(
        &mut self,
        meta: &SnapshotMetaOf<C>,
        snapshot: SnapshotData,
    ) -> io::Result<()> {
        let expected = Applied::<C> {
            last: meta.last_log_id.clone(),
            membership: meta.last_membership.clone(),
        };
        self.write(move |target| {
            snapshot.install(target, |applied| {
                if expected != record::decode(&target.state, APPLIED, applied)? {
                    return Err(record::invalid("the snapshot came with another one's meta"));
                }
                Ok(())
            })
        })
        .await
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<SnapshotOf<C, SnapshotData>>> {
        let snapshot = self.get_snapshot_builder().await.build_snapshot().await?;
        Ok(snapshot.meta.last_log_id.is_some().then_some(snapshot))
    }
}

impl<C: RaftTypeConfig> SnapshotBuilder<C> {
    fn build(self) -> io::Result<SnapshotOf<C, SnapshotData>> {
        let Self {
            snapshot,
            keyspaces,
            ..
        } = self;
        // The log, which may be in another store, is about to be purged on the strength of this.
        keyspaces.db.sync()?;
        let applied: Applied<C> = match snapshot.get(&keyspaces.state, APPLIED)? {
            Some(bytes) => record::decode(&keyspaces.state, APPLIED, &bytes)?,
            None => Applied::default(),
        };
        let snapshot = SnapshotData::taken(keyspaces, snapshot, record::encode(&applied)?);
        let meta = SnapshotMeta {
            last_log_id: applied.last,
            last_membership: applied.membership,
        };
        Ok(Snapshot { meta, snapshot })
    }
}

impl<C: RaftTypeConfig> RaftSnapshotBuilder<C> for SnapshotBuilder<C> {
    type SnapshotData = SnapshotData;

    async fn build_snapshot(&mut self) -> io::Result<SnapshotOf<C, SnapshotData>> {
        let builder = self.clone();
        blocking::run(|| builder.build()).await
    }
}

fn applied<C: RaftTypeConfig>(keyspaces: &Keyspaces) -> io::Result<Applied<C>> {
    record::read(&keyspaces.state, APPLIED).map(Option::unwrap_or_default)
}

/// It uses transactions so that a compare-and-swap sees the commands just before it.
fn apply<C: RaftTypeConfig<D = Command, Payload = EntryPayloadOf<C>>>(
    keyspaces: &Keyspaces,
    entries: Vec<DefaultEntryOf<C>>,
) -> io::Result<Vec<Response>> {
    let mut applied = applied::<C>(keyspaces)?;
    let mut responses = Vec::with_capacity(entries.len());
    let mut entries = entries.into_iter();
    while entries.len() > 0 {
        let (mut tx, mut bytes) = (keyspaces.db.transaction(), 0);
        while bytes < TRANSACTION_BYTES
            && let Some(Entry { log_id, payload }) = entries.next()
        {
            responses.push(match payload {
                EntryPayload::Blank => Response::Done,
                EntryPayload::Normal(command) => {
                    bytes += command.bytes() + ENTRY_BYTES;
                    command.apply(&mut tx, &keyspaces.data)?
                }
                EntryPayload::Membership(membership) => {
                    applied.membership = StoredMembership::new(Some(log_id.clone()), membership);
                    Response::Done
                }
            });
            applied.last = Some(log_id);
        }
        tx.put(&keyspaces.state, APPLIED, record::encode(&applied)?);
        tx.commit_with(Durability::Buffered)?;
    }
    Ok(responses)
}

impl<C> fmt::Debug for StateMachine<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("StateMachine")
            .field(&self.keyspaces.data.name())
            .finish()
    }
}

impl<C> fmt::Debug for SnapshotBuilder<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("SnapshotBuilder")
            .field(&self.keyspaces.data.name())
            .finish()
    }
}
