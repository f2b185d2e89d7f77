//! The one error type.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// The result of any call that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Everything that can go wrong. The message names the cause, and the file if there is one.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// use naydb::{Db, Error};
///
/// let db = Db::open(&dir)?;
/// assert!(matches!(Db::open(&dir), Err(Error::InUse { .. })));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
// With a narrower tag, a row in a `Result` is moved in pieces that stall the CPU, which slows an iterator.
#[repr(u64)]
pub enum Error {
    /// The operating system refused a file operation.
    #[error("cannot {action} {}: {cause}", path.display())]
    #[non_exhaustive]
    Io {
        /// What was being done, such as `sync`.
        action: &'static str,
        /// The file or directory.
        path: PathBuf,
        /// What the operating system said.
        cause: Arc<io::Error>,
    },

    /// A file is missing or does not hold what was written to it.
    #[error("{} is damaged at offset {offset}: {problem}", path.display())]
    #[non_exhaustive]
    Damaged {
        /// The file.
        path: PathBuf,
        /// Where the damaged block, record or section starts.
        offset: u64,
        /// Which check failed.
        problem: &'static str,
    },

    /// The store is already open, in this process or another.
    #[error("the store in {} is in use: it is already open, here or in another process", path.display())]
    #[non_exhaustive]
    InUse {
        /// The store's directory.
        path: PathBuf,
    },

    /// There is no store, and the options do not allow creating one.
    #[error("there is no store in {}", path.display())]
    #[non_exhaustive]
    NoStore {
        /// The directory.
        path: PathBuf,
    },

    /// The directory holds something else. It was left untouched.
    #[error("{} is not a naydb store: it holds other files", path.display())]
    #[non_exhaustive]
    NotAStore {
        /// The directory.
        path: PathBuf,
    },

    /// A later version of naydb wrote this file. It was left untouched.
    #[error("{} has format version {version}, which needs a newer naydb", path.display())]
    #[non_exhaustive]
    NewerFormat {
        /// The file.
        path: PathBuf,
        /// The version that it declares.
        version: u32,
    },

    /// The store or a setting needs a Cargo feature that this build lacks. Nothing was changed.
    #[error("{what} needs the `{feature}` feature, which this build of naydb lacks")]
    #[non_exhaustive]
    MissingFeature {
        /// The file or the setting.
        what: String,
        /// The feature, such as `zstd`.
        feature: &'static str,
    },

    /// A copy of a store needs a directory that is empty or does not exist.
    #[error("{} is occupied: the destination must be empty or not exist yet", path.display())]
    #[non_exhaustive]
    Occupied {
        /// The destination.
        path: PathBuf,
    },

    /// The call would change a store that was opened read-only.
    #[error("the store was opened read-only")]
    ReadOnly,

    /// The handle came to this process by `fork`, from the process that opened the store for
    /// writing. Nothing was read or written.
    #[error("the store in {} belongs to the process that opened it: open it after forking", path.display())]
    #[non_exhaustive]
    Forked {
        /// The store's directory.
        path: PathBuf,
    },

    /// The keyspace was never created, or has been dropped.
    #[error("keyspace {name:?} does not exist or was dropped")]
    #[non_exhaustive]
    NoKeyspace {
        /// Its name.
        name: String,
    },

    /// Something is past its size limit. Nothing was written.
    #[error("the {what} is too large: {bytes} bytes, and the limit is {limit}")]
    #[non_exhaustive]
    TooLarge {
        /// `key`, `value`, `batch`, `transaction`, `keyspace name` or `manifest`.
        what: &'static str,
        /// Its size.
        bytes: usize,
        /// The largest size allowed.
        limit: usize,
    },

    /// Something that a [`Transaction`](crate::Transaction) read was written, or has expired, since
    /// it began. Nothing was written, and it can be run again.
    #[error("the transaction conflicts with a later write to keyspace {keyspace:?}")]
    #[non_exhaustive]
    Conflict {
        /// The name of the keyspace.
        keyspace: String,
    },

    /// An option or argument makes no sense. Nothing was written.
    #[error("{problem}")]
    #[non_exhaustive]
    InvalidArgument {
        /// What is wrong and what is allowed.
        problem: String,
    },

    /// A filter could not be built, for want of memory or by the fault of a
    /// [`FilterPolicy`](crate::FilterPolicy).
    #[error("cannot build a filter: {problem}")]
    #[non_exhaustive]
    Filter {
        /// Why not.
        problem: String,
        /// Whether the policy is at fault.
        by_policy: bool,
    },

    /// A write, flush or compaction panicked.
    #[error("a storage job panicked: {message}")]
    #[non_exhaustive]
    Panicked {
        /// The panic's message.
        message: String,
    },

    /// An earlier failure left the state on disk unknown, and stopped all writing. Reads still
    /// work. [`Db::resume`](crate::Db::resume) or reopening recovers.
    #[error("the store takes no writes until it is resumed or reopened: {cause}")]
    #[non_exhaustive]
    Halted {
        /// The earlier failure.
        cause: Box<Error>,
    },
}

impl Error {
    pub(crate) fn io(action: &'static str, path: &Path, cause: io::Error) -> Self {
        let (path, cause) = (path.to_owned(), Arc::new(cause));
        Self::Io {
            action,
            path,
            cause,
        }
    }

    pub(crate) fn invalid(problem: impl Into<String>) -> Self {
        Self::InvalidArgument {
            problem: problem.into(),
        }
    }

    pub(crate) fn out_of_memory(path: &Path) -> Self {
        Self::io(
            "find memory for a write to",
            path,
            io::ErrorKind::OutOfMemory.into(),
        )
    }

    pub(crate) fn needs_zstd(what: impl ToString) -> Self {
        Self::MissingFeature {
            what: what.to_string(),
            feature: "zstd",
        }
    }

    pub(crate) fn filter(cause: impl ToString) -> Self {
        Self::Filter {
            problem: cause.to_string(),
            by_policy: false,
        }
    }

    pub(crate) fn faulty_policy(problem: String) -> Self {
        Self::Filter {
            problem,
            by_policy: true,
        }
    }

    pub(crate) fn io_kind(&self) -> io::ErrorKind {
        match self {
            Self::Io { cause, .. } => cause.kind(),
            Self::Halted { cause } => cause.io_kind(),
            Self::Damaged { .. } | Self::NotAStore { .. } => io::ErrorKind::InvalidData,
            Self::InUse { .. } | Self::Conflict { .. } => io::ErrorKind::ResourceBusy,
            Self::NoStore { .. } | Self::NoKeyspace { .. } => io::ErrorKind::NotFound,
            Self::NewerFormat { .. } | Self::MissingFeature { .. } => io::ErrorKind::Unsupported,
            Self::Occupied { .. } => io::ErrorKind::AlreadyExists,
            Self::ReadOnly | Self::Forked { .. } => io::ErrorKind::PermissionDenied,
            Self::TooLarge { .. } | Self::InvalidArgument { .. } => io::ErrorKind::InvalidInput,
            Self::Filter { by_policy, .. } if !by_policy => io::ErrorKind::OutOfMemory,
            Self::Filter { .. } | Self::Panicked { .. } => io::ErrorKind::Other,
        }
    }
}

/// For `?` in a function that returns [`io::Result`]. The kind is the operating system's, or the
/// nearest one, and [`io::Error::downcast`] gives the original back.
impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        Self::new(error.io_kind(), error)
    }
}

/// What a decoder found wrong. Decoders see only bytes, so their caller adds the place.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Malformed(pub &'static str);

pub(crate) type Decoded<T> = Result<T, Malformed>;

impl Malformed {
    pub const LACKS_DICTIONARY: Self = Self("a value needs a dictionary that is missing");

    /// These two findings are not damage: the bytes are sound, and this build cannot read them.
    pub const NEEDS_ZSTD: Self = Self("it is compressed with zstd");
    pub const NEEDS_NEWER: Self = Self("it has a field that this release does not know");

    #[cold]
    pub fn at(self, path: &Path, offset: u64) -> Error {
        if self == Self::NEEDS_ZSTD {
            return Error::needs_zstd(path.display());
        }
        Error::Damaged {
            path: path.to_owned(),
            offset,
            problem: self.0,
        }
    }
}

/// Fails with `problem` unless `holds`.
#[inline]
pub(crate) fn ensure(holds: bool, problem: &'static str) -> Decoded<()> {
    if holds {
        Ok(())
    } else {
        Err(Malformed(problem))
    }
}
