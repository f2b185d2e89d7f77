//! The crate's one error type.

use std::io;

/// Why a filter could not be made, loaded, merged or added to.
///
/// ```
/// use ohbf::{Error, Filter};
///
/// assert_eq!(Filter::with_rate(0, 0.01), Err(Error::ZeroCapacity));
/// assert!(matches!(Filter::from_bytes(b"junk"), Err(Error::Damaged { .. })));
/// ```
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A filter was asked for no keys.
    #[error("a filter needs a capacity of at least one key")]
    ZeroCapacity,

    /// A number lies outside its range, or is NaN.
    #[error("{name} must be {allowed}, not {value:?}")]
    #[non_exhaustive]
    OutOfRange {
        /// What the number stands for.
        name: &'static str,
        /// The values that it may take.
        allowed: &'static str,
        /// The value given.
        value: f64,
    },

    /// No filter keeps this rate with this many keys: one 64-bit hash cannot tell keys apart so
    /// finely.
    #[error("no filter of {keys} keys can keep a false-positive rate as low as {rate:e}")]
    #[non_exhaustive]
    RateTooLow {
        /// The keys that the filter or layer had to hold.
        keys: u64,
        /// The rate that it had to keep.
        rate: f64,
    },

    /// The filter or layer would exceed the limit of 1 TiB.
    #[error("a filter for {keys} keys would exceed the limit of 1 TiB")]
    #[non_exhaustive]
    TooLarge {
        /// The keys that it had to hold.
        keys: u64,
    },

    /// The allocator refused the filter's memory.
    #[error("could not allocate {bytes} bytes for a filter")]
    #[non_exhaustive]
    OutOfMemory {
        /// The size asked for.
        bytes: u64,
    },

    /// The filter is non-scaling, or has its limit of 1,024 layers, and takes no more keys.
    #[error("the filter is full: it holds its capacity of {capacity} keys and may not grow")]
    #[non_exhaustive]
    Full {
        /// The keys that it holds.
        capacity: u64,
    },

    /// Two filters cannot be merged, because a key has other bits in one than in the other.
    #[error("filters can be merged only if they have the same size, partitions and seed")]
    Incompatible,

    /// The bytes are not a whole, unchanged filter of the expected type.
    #[error("not a valid saved filter: {problem}")]
    #[non_exhaustive]
    Damaged {
        /// What is wrong with them.
        problem: &'static str,
    },

    /// The bytes are intact, but in a format that only a later version of this crate reads.
    #[error("the filter was saved in format {version}, which needs a newer version of ohbf")]
    #[non_exhaustive]
    NewerFormat {
        /// The format's number.
        version: u8,
    },
}

/// For callers that return [`io::Result`]. [`io::Error::downcast`] gives the error back.
impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        let kind = match error {
            Error::Damaged { .. } | Error::NewerFormat { .. } => io::ErrorKind::InvalidData,
            Error::OutOfMemory { .. } => io::ErrorKind::OutOfMemory,
            Error::Full { .. } => io::ErrorKind::StorageFull,
            _ => io::ErrorKind::InvalidInput,
        };
        Self::new(kind, error)
    }
}

pub(crate) const fn damaged(problem: &'static str) -> Error {
    Error::Damaged { problem }
}

pub(crate) fn check_capacity(keys: u64) -> Result<(), Error> {
    if keys == 0 {
        Err(Error::ZeroCapacity)
    } else {
        Ok(())
    }
}

pub(crate) fn check_fraction(name: &'static str, value: f64) -> Result<(), Error> {
    if value > 0.0 && value < 1.0 {
        Ok(())
    } else {
        Err(Error::OutOfRange {
            name,
            allowed: "above 0 and below 1",
            value,
        })
    }
}
