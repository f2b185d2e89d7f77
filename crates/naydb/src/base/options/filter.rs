//! Which filter a table has: one that is built in, or one that the program brings.

use std::fmt;
use std::panic::RefUnwindSafe;

use crate::base::error::{Decoded, Error, Malformed, Result};

/// The filter that a table embeds. It is displayed and serialised as its [name](Self::name).
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FilterKind {
    /// No filter: every lookup within a table's key range reads a block.
    None,
    /// A standard Bloom filter, as a baseline: a cache miss for each bit.
    Bloom,
    /// A blocked One-Hash Bloom Filter: one cache line for all bits.
    #[default]
    Ohbf,
    /// The [`FilterPolicy`] of this name.
    Custom(FilterName),
}

impl FilterKind {
    /// In the order in which format 1 numbers them.
    const BUILT_IN: [Self; 3] = [Self::None, Self::Bloom, Self::Ohbf];

    /// What the files call it: `none`, `bloom`, `ohbf`, or the name of the policy.
    pub fn name(&self) -> &str {
        match self {
            Self::None => "none",
            Self::Bloom => "bloom",
            Self::Ohbf => "ohbf",
            Self::Custom(name) => name.as_str(),
        }
    }

    pub(crate) fn decode(name: &[u8]) -> Decoded<Self> {
        let mut built_in = Self::BUILT_IN.into_iter();
        built_in
            .find(|kind| kind.name().as_bytes() == name)
            .or_else(|| FilterName::parse(name).map(Self::Custom))
            .ok_or(Malformed("a filter has an impossible name"))
    }

    pub(crate) fn decode_v1(code: u8) -> Decoded<Self> {
        let kind = Self::BUILT_IN.get(usize::from(code));
        kind.copied().ok_or(Malformed("unknown filter kind"))
    }

    /// The builders of options cannot fail, so they leave a bad name for [`Self::validate`] to refuse.
    pub(super) fn custom(name: &str) -> Self {
        Self::Custom(FilterName::parse(name.as_bytes()).unwrap_or(FilterName::REFUSED))
    }

    pub(super) fn validate(self) -> Result<()> {
        if self == Self::Custom(FilterName::REFUSED) {
            return Err(Error::invalid(NAME_RULE));
        }
        Ok(())
    }
}

impl fmt::Display for FilterKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

#[cfg(feature = "serde")]
impl serde::Serialize for FilterKind {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

/// A filter of your own: it builds bytes from the hashes of a table's keys, and probes them in place.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// use naydb::{FilterPolicy, Options};
///
/// /// One bit for each key.
/// struct Bitmap;
///
/// impl FilterPolicy for Bitmap {
///     fn name(&self) -> &str {
///         "bitmap"
///     }
///
///     fn build(&self, hashes: &[u64], bits_per_key: f64) -> Vec<u8> {
///         let mut filter = vec![0; (hashes.len() as f64 * bits_per_key / 8.0).ceil() as usize];
///         for hash in hashes {
///             let byte = (hash / 8) as usize % filter.len();
///             filter[byte] |= 1 << (hash % 8);
///         }
///         filter
///     }
///
///     fn may_contain(&self, filter: &[u8], hash: u64) -> bool {
///         filter[(hash / 8) as usize % filter.len()] & 1 << (hash % 8) != 0
///     }
/// }
///
/// let db = Options::new().custom_filter(&Bitmap).open(&dir)?;
/// db.put("k", "v")?;
/// db.flush()?;
/// assert_eq!(db.tables()[0].filter.name(), "bitmap");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # A program that lacks it
/// The store records only the name, so each open must
/// [register](crate::Options::register_filter) the policy. Any other program reads the tables
/// without their filters, which is slower and gives the same answers, and reports that in the log
/// and in [`Stats::unknown_filters`](crate::Stats::unknown_filters). The keyspace keeps its setting,
/// but the tables that such a program writes get an OHBF. So do those of [`repair`](crate::repair()).
///
/// # A faulty one
/// A new filter is asked for every hash that went into it. If it denies one, or the policy panics,
/// the flush or compaction fails with [`Error::Filter`] and changes nothing. A panic in a later probe
/// counts as "maybe". A stored filter is asked for a few of its hashes when its table is opened, and
/// counts as unknown if it denies one; [`verify`](crate::Db::verify) asks for them all.
pub trait FilterPolicy: Send + Sync + RefUnwindSafe {
    /// What tables call it, which must be a valid [`FilterName`]. If the meaning of its bytes
    /// changes, so must the name.
    fn name(&self) -> &str;

    /// The filter of one table, of about `bits_per_key` (1 to 64) for each hash. There is at least
    /// one hash. They are well mixed in all 64 bits and in no order, and some may repeat.
    fn build(&self, hashes: &[u64], bits_per_key: f64) -> Vec<u8>;

    /// `true` for every hash that `filter` was built from, and for few others. `filter` is what
    /// [`build`](Self::build) returned, and starts on a multiple of 64 bytes in memory.
    fn may_contain(&self, filter: &[u8], hash: u64) -> bool;

    /// Starts loading what a probe will read. A lookup calls this on the filters of all runs before
    /// it probes any, so that their cache misses overlap.
    fn prefetch(&self, filter: &[u8], hash: u64) {
        let _ = (filter, hash);
    }

    /// The expected false-positive rate of `filter`, which was built from `keys` hashes.
    fn predicted_rate(&self, filter: &[u8], keys: usize) -> Option<f64> {
        let _ = (filter, keys);
        None
    }
}

impl fmt::Debug for dyn FilterPolicy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// Policies of one name are the same to a store.
impl PartialEq for dyn FilterPolicy {
    fn eq(&self, other: &Self) -> bool {
        self.name() == other.name()
    }
}

const MAX_NAME_BYTES: usize = 32;
const RESERVED_NAMES: [&[u8]; 4] = [b"none", b"bloom", b"ohbf", b"custom"];
const NAME_RULE: &str = "a custom filter's name must be 1 to 32 ASCII letters, digits, `-`, `_` or \
                         `.`, other than none, bloom, ohbf and custom";

/// The name of a [`FilterPolicy`]: 1 to 32 ASCII letters, digits, `-`, `_` or `.`, other than
/// `none`, `bloom`, `ohbf` and `custom`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct FilterName {
    /// Padded with zeroes. It is held inline so that a [`FilterKind`] is `Copy`.
    text: [u8; MAX_NAME_BYTES],
}

impl FilterName {
    /// The empty name, which stands in for a bad one until the options are validated.
    const REFUSED: Self = Self {
        text: [0; MAX_NAME_BYTES],
    };

    /// Fails with [`Error::InvalidArgument`] if no filter may have this name.
    pub fn new(name: &str) -> Result<Self> {
        Self::parse(name.as_bytes())
            .ok_or_else(|| Error::invalid(format!("{NAME_RULE}, not {name:?}")))
    }

    fn parse(name: &[u8]) -> Option<Self> {
        let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"-_.".contains(byte);
        if name.is_empty() || !name.iter().all(is_plain) || RESERVED_NAMES.contains(&name) {
            return None;
        }
        let mut text = [0; MAX_NAME_BYTES];
        text.get_mut(..name.len())?.copy_from_slice(name);
        Some(Self { text })
    }

    /// The name as text.
    pub fn as_str(&self) -> &str {
        let padded = str::from_utf8(&self.text).unwrap_or_default();
        padded.trim_end_matches('\0')
    }
}

impl fmt::Display for FilterName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl fmt::Debug for FilterName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self.as_str(), f)
    }
}
