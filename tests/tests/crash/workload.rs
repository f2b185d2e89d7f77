//! Seeded lists of calls, and what each should do to a store's contents.

use std::collections::BTreeMap;
use std::mem;
use std::ops::Range;

use fastrand::Rng;
use naydb::{Compression, DEFAULT_KEYSPACE, Db, Durability, FilterKind, Options, ReadMode};
use naydb_tests::values::{echo, words};

/// Each keyspace's keys and values.
pub type Contents = BTreeMap<String, Rows>;
pub type Rows = BTreeMap<Vec<u8>, Vec<u8>>;

const KEYSPACES: [&str; 3] = [DEFAULT_KEYSPACE, "orders", "users"];
/// Few enough that most writes replace or delete something.
const KEYS: u8 = 16;
/// It lies beyond every table, so looking it up takes no step on the disk.
const UNUSED_KEY: u8 = 100;

/// Ends each value that has a deadline, and no other.
pub const DEADLINE_MARK: &[u8] = b"!";

pub fn key(index: u8) -> Vec<u8> {
    vec![b'k', b'a' + index]
}

/// The contents of a new store.
pub fn empty_contents() -> Contents {
    Contents::from([(DEFAULT_KEYSPACE.to_owned(), BTreeMap::new())])
}

/// Scans the whole store.
///
/// # Panics
///
/// If a point lookup disagrees with the scan, or a value has lost its deadline.
pub fn read_contents(db: &Db) -> naydb::Result<Contents> {
    let mut contents = Contents::new();
    for name in db.keyspace_names() {
        let keyspace = db.existing_keyspace(&name)?;
        let entries = keyspace
            .iter()
            .map(|entry| entry.map(|(key, value)| (key.to_vec(), value.to_vec())));
        let entries: BTreeMap<_, _> = entries.collect::<naydb::Result<_>>()?;
        for key in (0..KEYS).map(key) {
            assert_eq!(
                keyspace.get(&key)?.as_deref(),
                entries.get(&key).map(Vec::as_slice),
                "{name}: {key:?}"
            );
            if entries
                .get(&key)
                .is_some_and(|it| it.ends_with(DEADLINE_MARK))
            {
                assert!(keyspace.deadline(&key)?.is_some(), "{name}: {key:?}");
            }
        }
        contents.insert(name, entries);
    }
    Ok(contents)
}

#[derive(Debug, Clone)]
pub struct Write {
    pub keyspace: &'static str,
    pub key: Vec<u8>,
    pub change: Change,
}

#[derive(Debug, Clone)]
pub enum Change {
    Put(Vec<u8>),
    /// With a deadline that never comes.
    PutExpiring(Vec<u8>),
    /// With one that has passed.
    PutExpired,
    Delete,
    /// From the key up to this one.
    DeleteUpTo(Vec<u8>),
}

/// One call to the store, or one way for its process to end.
#[derive(Debug, Clone)]
pub enum Action {
    Commit(Vec<Write>, Durability),
    Transact(Vec<Write>, Durability),
    /// A transaction that is committed unchecked.
    Unchecked(Vec<Write>),
    /// Puts this before the key's value, or with none, deletes the key.
    Update(&'static str, Vec<u8>, Option<Vec<u8>>),
    Ingest(&'static str, Rows),
    /// One ingestion of these parts, of which later ones win.
    IngestParts(Vec<(&'static str, Rows)>),
    Replace(BTreeMap<&'static str, Rows>),
    CreateKeyspace(&'static str),
    DropKeyspace(&'static str),
    Clear(&'static str),
    Sync,
    Flush(&'static str),
    Compact,
    FlushStep,
    CompactionStep,
    Checkpoint(String),
    Backup,
    /// Keeps so many backups.
    Prune(usize),
    Read,
    Open,
    Close,
    Kill,
    PowerLoss(u64),
}

impl Action {
    /// A put to the default keyspace.
    pub fn put(key_index: u8, value: &str, durability: Durability) -> Self {
        let write = Write {
            keyspace: DEFAULT_KEYSPACE,
            key: key(key_index),
            change: Change::Put(value.into()),
        };
        Self::Commit(vec![write], durability)
    }

    /// A range delete in the default keyspace.
    pub fn delete_range(keys: Range<u8>) -> Self {
        let write = Write {
            keyspace: DEFAULT_KEYSPACE,
            key: key(keys.start),
            change: Change::DeleteUpTo(key(keys.end)),
        };
        Self::Commit(vec![write], Durability::Buffered)
    }

    /// An ingestion into the default keyspace.
    pub fn ingest(keys: Range<u8>, value: &str) -> Self {
        let pairs = keys.map(|index| (key(index), value.into()));
        Self::Ingest(DEFAULT_KEYSPACE, pairs.collect())
    }

    /// One of each call that writes to an open store.
    pub fn each_write() -> [Self; 15] {
        let delete = Write {
            keyspace: DEFAULT_KEYSPACE,
            key: key(0),
            change: Change::Delete,
        };
        [
            Self::Transact(vec![delete.clone()], Durability::Buffered),
            Self::Unchecked(vec![delete]),
            Self::Update(DEFAULT_KEYSPACE, key(UNUSED_KEY), None),
            Self::IngestParts(vec![(DEFAULT_KEYSPACE, [(key(0), "any".into())].into())]),
            Self::ingest(0..1, "any"),
            Self::Replace([(DEFAULT_KEYSPACE, [(key(0), "any".into())].into())].into()),
            Self::put(0, "any", Durability::Buffered),
            Self::CreateKeyspace("unused"),
            Self::DropKeyspace(KEYSPACES[1]),
            Self::Clear(DEFAULT_KEYSPACE),
            Self::Sync,
            Self::Flush(DEFAULT_KEYSPACE),
            Self::Compact,
            Self::FlushStep,
            Self::CompactionStep,
        ]
    }

    /// The contents afterwards, if the call is one that changes them.
    pub fn applied_to(&self, before: &Contents) -> Option<Contents> {
        let mut after = before.clone();
        match self {
            Self::Commit(writes, _) | Self::Transact(writes, _) | Self::Unchecked(writes) => {
                for write in writes {
                    let (entries, key) = (after.get_mut(write.keyspace)?, &write.key);
                    match &write.change {
                        Change::Put(value) | Change::PutExpiring(value) => {
                            entries.insert(key.clone(), value.clone());
                        }
                        Change::PutExpired | Change::Delete => drop(entries.remove(key)),
                        Change::DeleteUpTo(end) => entries.retain(|it, _| it < key || it >= end),
                    }
                }
            }
            Self::Ingest(name, pairs) => after.get_mut(*name)?.extend(pairs.clone()),
            Self::Update(name, key, start) => {
                let entries = after.get_mut(*name)?;
                let old = entries.remove(key).unwrap_or_default();
                entries.extend(start.clone().map(|it| (key.clone(), [it, old].concat())));
            }
            Self::IngestParts(parts) => {
                for (name, pairs) in parts {
                    after.get_mut(*name)?.extend(pairs.clone());
                }
            }
            Self::Replace(keyspaces) => {
                for (name, pairs) in keyspaces {
                    after.get_mut(*name)?.clone_from(pairs);
                }
            }
            Self::CreateKeyspace(name) if !before.contains_key(*name) => {
                after.insert((*name).to_owned(), BTreeMap::new());
            }
            Self::DropKeyspace(name) => drop(after.remove(*name)?),
            Self::Clear(name) => after.get_mut(*name)?.clear(),
            _ => return None,
        }
        Some(after)
    }

    /// Whether success promises that this call and all before it survive a power loss.
    pub fn is_synced(&self) -> bool {
        matches!(
            self,
            Self::Commit(_, Durability::Synced)
                | Self::Transact(_, Durability::Synced)
                | Self::Ingest(..)
                | Self::IngestParts(_)
                | Self::Replace(_)
                | Self::CreateKeyspace(_)
                | Self::DropKeyspace(_)
                | Self::Clear(_)
                | Self::Sync
                | Self::Flush(_)
                | Self::Compact
                | Self::Open
                | Self::Close
        )
    }

    fn ends_the_process(&self) -> bool {
        matches!(self, Self::Close | Self::Kill | Self::PowerLoss(_))
    }
}

/// Settings and calls, all drawn from one seed.
pub struct Workload {
    pub seed: u64,
    pub options: Options,
    pub actions: Vec<Action>,
}

impl Workload {
    /// `len` actions, the opens that they need and a few extras, with memtables that fill every few batches.
    pub fn new(seed: u64, len: usize) -> Self {
        let rng = &mut Rng::with_seed(seed);
        let options = Options::new()
            .memtable_bytes(pick(rng, &[1 << 10, 4 << 10]))
            .table_bytes(pick(rng, &[1 << 10, 4 << 10]))
            .cache_bytes(pick(rng, &[0, 64 << 10]))
            .max_open_files(pick(rng, &[2, 64]))
            .read_mode(pick(rng, &[ReadMode::Mmap, ReadMode::Pread]))
            .filter(pick(
                rng,
                &[FilterKind::Ohbf, FilterKind::Bloom, FilterKind::None],
            ))
            .compression(pick(
                rng,
                &[
                    Compression::None,
                    Compression::Lz4,
                    Compression::Zstd,
                    Compression::Tokens,
                ],
            ));
        let mut live = vec![DEFAULT_KEYSPACE];
        let (mut actions, extras_rng) = (vec![Action::Open], &mut Rng::with_seed(!seed));
        for index in 0..len {
            let action = draw_action(rng, index, &mut live);
            let reopen = action.ends_the_process().then_some(Action::Open);
            actions.extend([action].into_iter().chain(reopen));
            actions.extend(draw_extras(extras_rng, len + index, &live));
        }
        Self {
            seed,
            options,
            actions,
        }
    }

    /// The same with a burst of unsynced puts after each commit, so that the log is often mapped.
    pub fn busy(seed: u64, len: usize) -> Self {
        let (mut workload, rng) = (Self::new(seed, len), &mut Rng::with_seed(seed));
        let options = workload.options.memtable_bytes(4 << 10);
        workload.options = options.read_mode(ReadMode::Mmap);
        for (index, action) in mem::take(&mut workload.actions).into_iter().enumerate() {
            let is_commit = matches!(action, Action::Commit(..));
            workload.actions.push(action);
            for put in (0..8).filter(|_| is_commit) {
                let value = format!("{index}.{put},").repeat(rng.usize(5..20));
                let put = Action::put(rng.u8(..KEYS), &value, Durability::Buffered);
                workload.actions.push(put);
            }
        }
        workload
    }

    /// Its flushes train a dictionary and reuse it, and its compaction trains another.
    pub fn with_dictionaries(read_mode: ReadMode) -> Self {
        let round = |seed: u64| {
            let write = |index: u8| {
                let seed = seed * u64::from(KEYS) + u64::from(index);
                let change = match seed % 15 {
                    0 => Change::Put(echo(seed, 200)),
                    5 => Change::Delete,
                    10 => Change::PutExpiring([&words(seed, 200), DEADLINE_MARK].concat()),
                    _ => Change::Put(words(seed, 12_000)),
                };
                Write {
                    keyspace: DEFAULT_KEYSPACE,
                    key: key(index),
                    change,
                }
            };
            let commit = Action::Commit((0..KEYS).map(write).collect(), Durability::Buffered);
            [commit, Action::Flush(DEFAULT_KEYSPACE), Action::Read]
        };
        let actions = [
            &[Action::Open][..],
            &round(0),
            &round(1),
            &[Action::Compact, Action::Read],
        ];
        Self {
            seed: 0,
            options: Options::new().memtable_bytes(1 << 20).read_mode(read_mode),
            actions: actions.concat(),
        }
    }
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

fn draw_action(rng: &mut Rng, index: usize, live: &mut Vec<&'static str>) -> Action {
    let named = pick(rng, &KEYSPACES[1..]);
    match rng.u8(..100) {
        0..20 if !live.contains(&named) => {
            live.push(named);
            Action::CreateKeyspace(named)
        }
        0..3 => {
            live.retain(|name| *name != named);
            Action::DropKeyspace(named)
        }
        20..22 => Action::Clear(pick(rng, live)),
        22..26 => Action::Sync,
        26..30 => Action::Flush(pick(rng, live)),
        30..33 => Action::Compact,
        33..39 => Action::FlushStep,
        39..45 => Action::CompactionStep,
        45..48 => Action::Checkpoint(format!("/copies/{index}")),
        48..50 => Action::Close,
        50..52 => Action::Kill,
        52..54 => Action::PowerLoss(rng.u64(..)),
        54..57 => Action::Read,
        57..62 => {
            let keys: Vec<_> = (0..rng.usize(1..10)).map(|_| key(rng.u8(..KEYS))).collect();
            let keyspace = pick(rng, live);
            let pairs = keys.into_iter().map(|key| (key, draw_value(rng, index)));
            Action::Ingest(keyspace, pairs.collect())
        }
        72..75 => {
            let names = [pick(rng, live), pick(rng, live)];
            let mut pairs = || {
                let pairs =
                    (0..rng.usize(..8)).map(|_| (key(rng.u8(..KEYS)), draw_value(rng, index)));
                pairs.collect()
            };
            Action::Replace(names.map(|name| (name, pairs())).into())
        }
        roll => {
            let writes = (0..rng.usize(1..6))
                .map(|_| draw_write(rng, index, live))
                .collect();
            let durability = if rng.u8(..4) == 0 {
                Durability::Synced
            } else {
                Durability::Buffered
            };
            match roll {
                62..72 => Action::Transact(writes, durability),
                _ => Action::Commit(writes, durability),
            }
        }
    }
}

/// The calls that come between the others now and then.
fn draw_extras(rng: &mut Rng, index: usize, live: &[&'static str]) -> Vec<Action> {
    match rng.u8(..100) {
        0..4 => {
            let start = (rng.u8(..4) > 0).then(|| format!("{index},").into());
            vec![Action::Update(pick(rng, live), key(rng.u8(..KEYS)), start)]
        }
        4..7 => {
            let parts = (0..rng.usize(2..5)).map(|part| {
                let keys: Vec<_> = (0..rng.usize(1..5)).map(|_| key(rng.u8(..KEYS))).collect();
                let value = [format!("{part} of ").into(), draw_value(rng, index)].concat();
                let pairs = keys.into_iter().map(|key| (key, value.clone()));
                (pick(rng, live), pairs.collect())
            });
            vec![Action::IngestParts(parts.collect())]
        }
        7..10 => vec![Action::Unchecked(vec![draw_write(rng, index, live)])],
        10..12 => vec![Action::Backup, Action::Prune(rng.usize(1..3))],
        _ => Vec::new(),
    }
}

/// A value names its batch, so that an older one cannot pass for it. A few span blocks.
fn draw_value(rng: &mut Rng, index: usize) -> Vec<u8> {
    let repeats = if rng.u8(..40) == 0 {
        1500
    } else {
        rng.usize(1..20)
    };
    format!("{index},").repeat(repeats).into_bytes()
}

fn draw_write(rng: &mut Rng, index: usize, live: &[&'static str]) -> Write {
    let first = rng.u8(..KEYS);
    let change = match rng.u8(..20) {
        0..3 => Change::Delete,
        3..5 => Change::DeleteUpTo(key(first + rng.u8(..8))),
        5 => Change::PutExpired,
        6..9 => Change::PutExpiring([&draw_value(rng, index), DEADLINE_MARK].concat()),
        _ => Change::Put(draw_value(rng, index)),
    };
    Write {
        keyspace: pick(rng, live),
        key: key(first),
        change,
    }
}
