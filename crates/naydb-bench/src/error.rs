//! Why a benchmark stopped.

use std::io;
use std::path::{Path, PathBuf};

use crate::ladder::LadderError;

pub(crate) type Result<T> = std::result::Result<T, Error>;

/// Why a benchmark stopped. Its files are gone by the time the caller sees this.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The settings cannot be run; the message names the one at fault.
    #[error("{0}")]
    Settings(String),
    /// The store failed.
    #[error(transparent)]
    Store(#[from] naydb::Error),
    /// The filter ladder failed.
    #[error(transparent)]
    Ladder(LadderError),
    /// A file operation outside the store failed.
    #[error("cannot {action} {}: {cause}", path.display())]
    Io {
        /// What was being done.
        action: &'static str,
        /// What it was being done to.
        path: PathBuf,
        /// The system's answer.
        cause: io::Error,
    },
    /// The store's answer was not the one expected.
    #[error("wrong answer for the key {key}: {problem}")]
    WrongAnswer {
        /// The start of the key, quoted and escaped.
        key: String,
        /// How the answer was wrong.
        problem: &'static str,
    },
    /// A store could not be held to a limit on its memory, or its process ended early.
    #[error("{0}")]
    Confinement(String),
    /// A script made a request that the store has no call for.
    #[error("this store has no {0}")]
    Unsupported(&'static str),
    /// The caller's stop flag was raised.
    #[error("interrupted")]
    Interrupted,
}

impl From<LadderError> for Error {
    fn from(error: LadderError) -> Self {
        match error {
            LadderError::Interrupted => Self::Interrupted,
            other => Self::Ladder(other),
        }
    }
}

impl Error {
    pub(crate) fn io(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io {
            action,
            path: path.to_owned(),
            cause,
        }
    }
}
