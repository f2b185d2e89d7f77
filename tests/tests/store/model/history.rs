//! The calls that a history is made of.

use std::ops::{Bound, RangeBounds};
use std::rc::Rc;

use naydb::{DEFAULT_KEYSPACE, Durability};

pub type Bytes = Rc<[u8]>;
pub type Name = &'static str;

pub const KEYSPACES: [Name; 4] = [DEFAULT_KEYSPACE, "users", "../ünï/code", "idle"];
/// How many snapshots, transactions, cursors and part-read scans may each be held at once.
pub const SLOTS: usize = 4;

#[derive(Debug)]
pub enum Call {
    Write(Write),
    Batch(Vec<Write>, Durability),
    /// Expects `guess`, or without one, whatever is there.
    Swap {
        keyspace: Name,
        key: Bytes,
        value: Option<Bytes>,
        guess: Option<Option<Bytes>>,
    },
    /// Puts `value` before the first bytes of the key's own, or with none, deletes the key. The closure
    /// makes the write `meanwhile` when it is first called.
    Update {
        keyspace: Name,
        key: Bytes,
        value: Option<Bytes>,
        meanwhile: Option<Write>,
    },
    /// One ingestion of these parts, which is committed or else dropped.
    IngestParts(Vec<Part>, bool),
    Ingest(Part),
    Read {
        keyspace: Name,
        source: Source,
        read: Read,
    },
    /// Like a read, it starts a transaction if the slot has none.
    WriteIn(usize, Write),
    Commit(usize),
    CommitUnchecked(usize),
    Abandon(usize),
    /// So many milliseconds.
    PassTime(u64),
    /// The clock is a day ahead while the keyspace is read, and flushed or compacted.
    WrongClock {
        keyspace: Name,
        compacts: bool,
    },
    Refresh,
    StartCursor {
        slot: usize,
        keyspace: Name,
        source: Source,
    },
    MoveCursor(usize, Vec<Move>),
    TakeSnapshot(usize),
    ReleaseSnapshot(usize),
    StartScan {
        slot: usize,
        keyspace: Name,
        source: Source,
        span: Span,
    },
    ContinueScan {
        slot: usize,
        ends: u64,
        steps: u32,
    },
    Clear(Name),
    Drop(Name),
    Sync,
    Flush(Name),
    Compact(Name),
    CompactAll,
    Settle,
    /// Flushes and settles, after which the default keyspace may hold only so much garbage.
    Idle,
    Verify,
    Checkpoint,
    Backup,
    Reopen {
        read_only_first: bool,
    },
}

/// The pairs ascend. A flaw comes after the last of them.
#[derive(Debug)]
pub struct Part {
    pub keyspace: Name,
    pub pairs: Vec<(Bytes, Bytes)>,
    pub flaw: Option<Flaw>,
}

#[derive(Debug, Clone)]
pub struct Write {
    pub keyspace: Name,
    pub change: Change,
}

/// Times are in milliseconds from the moment of the call.
#[derive(Debug, Clone)]
pub enum Change {
    Put(Bytes, Bytes),
    PutWithTtl(Bytes, Bytes, u64),
    PutUntil(Bytes, Bytes, i64),
    Delete(Bytes),
    DeleteAll(Span),
}

#[derive(Debug, Clone, Copy)]
pub enum Flaw {
    RepeatedKey,
    EarlierKey,
    FailedSource,
}

/// What a read goes through.
#[derive(Debug, Clone, Copy)]
pub enum Source {
    Keyspace,
    Snapshot(usize),
    Transaction(usize),
}

#[derive(Debug)]
pub enum Move {
    Seek(Bytes),
    SeekBack(Bytes),
    First,
    Last,
    Next,
    Prev,
}

#[derive(Debug)]
pub enum Read {
    Get(Bytes),
    MultiGet(Vec<Bytes>),
    FirstAndLast,
    /// Each bit of the number says from which end to take the next entry.
    Scan(Span, u64),
    Keys(Span, u64),
}

#[derive(Debug, Clone)]
pub enum Span {
    Range(Bound<Bytes>, Bound<Bytes>),
    Prefix(Bytes),
}

impl Span {
    pub const ALL: Self = Self::Range(Bound::Unbounded, Bound::Unbounded);

    pub fn contains(&self, key: &Bytes) -> bool {
        match self {
            Self::Range(start, end) => (start.as_ref(), end.as_ref()).contains(key),
            Self::Prefix(prefix) => key.starts_with(prefix),
        }
    }

    pub fn of_key(key: &Bytes) -> Self {
        Self::Range(Bound::Included(key.clone()), Bound::Included(key.clone()))
    }

    /// Whether any key could be in both. If so, the later of their first keys is.
    pub fn meets(&self, other: &Self) -> bool {
        let first = self.first_key().max(other.first_key());
        self.contains(&first) && other.contains(&first)
    }

    fn first_key(&self) -> Bytes {
        match self {
            Self::Range(Bound::Included(key), _) | Self::Prefix(key) => key.clone(),
            Self::Range(Bound::Excluded(key), _) => [key, &[0][..]].concat().into(),
            Self::Range(Bound::Unbounded, _) => Bytes::default(),
        }
    }
}
