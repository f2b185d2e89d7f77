//! What clients ask of the state machine, and its answers.

use std::ops::{Bound, RangeBounds};
use std::{fmt, io};

use naydb::{Keyspace, MAX_KEY_BYTES, MAX_VALUE_BYTES, Transaction};
use serde::{Deserialize, Serialize, Serializer};
use serde_bytes::Bytes;

/// The most that a [`Command`]'s keys and values may come to: 255 MiB. Its log entry, which also
/// has an id, must fit in one of the store's values.
pub const MAX_COMMAND_BYTES: usize = MAX_VALUE_BYTES - (1 << 20);

/// One write to the replicated keyspace: the `D` of your openraft types.
///
/// A command that fails [`check`](Self::check) is serialized as [`Command::Refused`], and compares
/// equal to that. So it takes a few bytes of the log, its client gets [`Response::Refused`], and the
/// node goes on.
///
/// ```
/// use naydb_raft::Command;
///
/// assert!(Command::delete_range("a".."m").check().is_ok());
/// assert!(Command::put(vec![0; 100_000], "value").check().is_err());
/// ```
#[derive(Debug, Clone, Deserialize)]
#[non_exhaustive]
pub enum Command {
    /// See [`Keyspace::put`].
    Put {
        /// The key to set.
        #[serde(with = "serde_bytes")]
        key: Vec<u8>,
        /// Its new value.
        #[serde(with = "serde_bytes")]
        value: Vec<u8>,
    },
    /// See [`Keyspace::delete`].
    Delete {
        /// The key to remove.
        #[serde(with = "serde_bytes")]
        key: Vec<u8>,
    },
    /// See [`Keyspace::delete_range`].
    DeleteRange {
        /// The first key to remove.
        #[serde(with = "serde_bytes")]
        start: Vec<u8>,
        /// The first key to keep after those, if any.
        #[serde(with = "serde_bytes")]
        end: Option<Vec<u8>>,
    },
    /// See [`Keyspace::compare_and_swap`].
    CompareAndSwap {
        /// The key to set.
        #[serde(with = "serde_bytes")]
        key: Vec<u8>,
        /// What it must hold. `None` stands for no value.
        #[serde(with = "serde_bytes")]
        expected: Option<Vec<u8>>,
        /// What it is to hold.
        #[serde(with = "serde_bytes")]
        new: Option<Vec<u8>>,
    },
    /// Stands in the log for a command that was too large. It changes nothing.
    Refused {
        /// Which limit that command exceeded.
        problem: String,
    },
}

/// A [`Command`] as it is serialized. Its variants and fields have the same names and order.
#[derive(PartialEq, Serialize)]
#[serde(rename = "Command")]
enum Logged<'a> {
    Put {
        key: &'a Bytes,
        value: &'a Bytes,
    },
    Delete {
        key: &'a Bytes,
    },
    DeleteRange {
        start: &'a Bytes,
        end: Option<&'a Bytes>,
    },
    CompareAndSwap {
        key: &'a Bytes,
        expected: Option<&'a Bytes>,
        new: Option<&'a Bytes>,
    },
    Refused {
        problem: String,
    },
}

/// What became of a [`Command`]: the `R` of your openraft types.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Response {
    /// It took effect. openraft's own entries get this answer too.
    Done,
    /// A compare-and-swap found another value, and wrote nothing.
    Conflict {
        /// What the key holds instead.
        #[serde(with = "serde_bytes")]
        current: Option<Vec<u8>>,
    },
    /// It fails [`Command::check`], so every node passed over it.
    Refused {
        /// Why.
        problem: String,
    },
}

impl Command {
    /// Sets the value of `key`.
    pub fn put(key: impl Into<Vec<u8>>, value: impl Into<Vec<u8>>) -> Self {
        let (key, value) = (key.into(), value.into());
        Self::Put { key, value }
    }

    /// Removes `key`, if it is there.
    pub fn delete(key: impl Into<Vec<u8>>) -> Self {
        Self::Delete { key: key.into() }
    }

    /// Removes all keys in `range`. `""..` has every key.
    pub fn delete_range<K: AsRef<[u8]>>(range: impl RangeBounds<K>) -> Self {
        let successor = |key: &K| [key.as_ref(), &[0]].concat();
        let start = match range.start_bound() {
            Bound::Included(key) => key.as_ref().to_vec(),
            Bound::Excluded(key) => successor(key),
            Bound::Unbounded => Vec::new(),
        };
        let end = match range.end_bound() {
            Bound::Included(key) => Some(successor(key)),
            Bound::Excluded(key) => Some(key.as_ref().to_vec()),
            Bound::Unbounded => None,
        };
        Self::DeleteRange { start, end }
    }

    /// Sets `key` to `new` if it holds `expected`. `None` stands for no value.
    pub fn compare_and_swap(
        key: impl Into<Vec<u8>>,
        expected: Option<&[u8]>,
        new: Option<&[u8]>,
    ) -> Self {
        Self::CompareAndSwap {
            key: key.into(),
            expected: expected.map(Vec::from),
            new: new.map(Vec::from),
        }
    }

    /// Says whether the command is within the limits of size. You may refuse one that is not
    /// without proposing it.
    ///
    /// # Errors
    /// [`io::ErrorKind::InvalidInput`] past [`MAX_KEY_BYTES`] or [`MAX_COMMAND_BYTES`].
    pub fn check(&self) -> io::Result<()> {
        let key_bytes = match self {
            Self::Put { key, .. } | Self::Delete { key } | Self::CompareAndSwap { key, .. } => {
                key.len()
            }
            Self::DeleteRange { .. } | Self::Refused { .. } => 0,
        };
        within_limit("key", key_bytes, MAX_KEY_BYTES)?;
        within_limit("command", self.bytes(), MAX_COMMAND_BYTES)
    }

    pub(crate) fn bytes(&self) -> usize {
        let len = |bytes: &Option<Vec<u8>>| bytes.as_ref().map_or(0, Vec::len);
        match self {
            Self::Put { key, value } => key.len() + value.len(),
            Self::Delete { key } => key.len(),
            Self::DeleteRange { start, end } => start.len() + len(end),
            Self::CompareAndSwap { key, expected, new } => key.len() + len(expected) + len(new),
            Self::Refused { problem } => problem.len(),
        }
    }

    fn logged(&self) -> Logged<'_> {
        if let Err(problem) = self.check() {
            let problem = problem.to_string();
            return Logged::Refused { problem };
        }
        match self {
            Self::Put { key, value } => Logged::Put {
                key: Bytes::new(key),
                value: Bytes::new(value),
            },
            Self::Delete { key } => Logged::Delete {
                key: Bytes::new(key),
            },
            Self::DeleteRange { start, end } => Logged::DeleteRange {
                start: Bytes::new(start),
                end: end.as_deref().map(Bytes::new),
            },
            Self::CompareAndSwap { key, expected, new } => Logged::CompareAndSwap {
                key: Bytes::new(key),
                expected: expected.as_deref().map(Bytes::new),
                new: new.as_deref().map(Bytes::new),
            },
            Self::Refused { problem } => Logged::Refused {
                problem: problem.clone(),
            },
        }
    }

    pub(crate) fn apply(self, tx: &mut Transaction, data: &Keyspace) -> naydb::Result<Response> {
        // An error for a committed entry would stop every node, and again at each restart.
        if let Err(problem) = self.check() {
            let problem = problem.to_string();
            return Ok(Response::Refused { problem });
        }
        match self {
            Self::Put { key, value } => tx.put(data, key, value),
            Self::Delete { key } => tx.delete(data, key),
            Self::DeleteRange { start, end: None } => tx.delete_range(data, start..),
            Self::DeleteRange {
                start,
                end: Some(end),
            } => tx.delete_range(data, start..end),
            Self::CompareAndSwap { key, expected, new } => {
                let current = tx.get_with(data, &key, <[u8]>::to_vec)?;
                if current != expected {
                    return Ok(Response::Conflict { current });
                }
                match new {
                    Some(value) => tx.put(data, key, value),
                    None => tx.delete(data, key),
                }
            }
            Self::Refused { problem } => return Ok(Response::Refused { problem }),
        }
        Ok(Response::Done)
    }
}

impl Serialize for Command {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.logged().serialize(serializer)
    }
}

impl PartialEq for Command {
    fn eq(&self, other: &Self) -> bool {
        self.logged() == other.logged()
    }
}

impl Eq for Command {}

pub(crate) fn within_limit(what: &str, bytes: usize, limit: usize) -> io::Result<()> {
    if bytes > limit {
        let problem = format!("the {what} is too large: {bytes} bytes, and the limit is {limit}");
        return Err(io::Error::new(io::ErrorKind::InvalidInput, problem));
    }
    Ok(())
}

/// openraft puts this in its traces, so it leaves out the keys and values.
impl fmt::Display for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = match self {
            Self::Put { .. } => "put",
            Self::Delete { .. } => "delete",
            Self::DeleteRange { .. } => "range delete",
            Self::CompareAndSwap { .. } => "compare-and-swap",
            Self::Refused { problem } => return write!(f, "refused: {problem}"),
        };
        write!(f, "{kind} of {} bytes", self.bytes())
    }
}
