//! The values that stores are loaded with: records that compress, random bytes, or the user's own.
//!
//! ```
//! use naydb_bench::values::Values;
//!
//! let (values, mut value) = (Values::Compressible, Vec::new());
//! values.write(0, b"a key", 100, &mut value);
//! assert!(value.starts_with(b"{\"id\":") && value.len() == 100);
//! ```

mod events;
mod list;

use std::fmt;
use std::path::Path;
use std::str::FromStr;
use std::sync::Arc;

use fastrand::Rng;
use serde::{Serialize, Serializer};
use xxhash_rust::xxh3::xxh3_64_with_seed;

pub use self::list::ValueList;
use crate::error::Error;

/// Where values come from. It parses from `compressible`, `random` or the path of a file.
#[derive(Clone, Debug)]
pub enum Values {
    /// JSON events, cut to the length asked for.
    Compressible,
    /// Bytes that no compression shrinks.
    Random,
    /// These values in turn, at their own lengths. After the last they start again.
    Listed(Arc<ValueList>),
}

impl Values {
    /// `compressible`, `random`, or else the values of the file at this path.
    ///
    /// # Errors
    ///
    /// If there is no such file, and those of [`ValueList::read`].
    pub fn from_source(source: &Path) -> Result<Self, Error> {
        Ok(match source.to_str() {
            Some("compressible") => Self::Compressible,
            Some("random") => Self::Random,
            _ if source.try_exists().is_ok_and(|exists| !exists) => {
                return Err(Error::Settings(format!(
                    "cannot read values from {}: there is no such file, and the values that can be \
                     generated are `compressible` and `random`",
                    source.display()
                )));
            }
            _ => Self::Listed(Arc::new(ValueList::read(source)?)),
        })
    }

    /// Replaces `value` with the one for the entry at `index`, whose key is `key`.
    pub fn write(&self, index: u64, key: &[u8], value_bytes: usize, value: &mut Vec<u8>) {
        let mut rng = Rng::with_seed(xxh3_64_with_seed(key, 1));
        value.clear();
        match self {
            Self::Compressible => events::write(&mut rng, value_bytes, value),
            Self::Random => {
                value.resize(value_bytes, 0);
                rng.fill(value);
            }
            Self::Listed(list) => value.extend_from_slice(list.get(index)),
        }
    }

    /// A copy whose first call of [`fits`](Self::fits) is as quick as the later ones. Otherwise the
    /// first store to be timed would pay for hashing a whole list.
    pub(crate) fn ready_to_check(&self) -> Self {
        if let Self::Listed(list) = self {
            list.hashes();
        }
        self.clone()
    }

    /// Whether [`write`](Self::write) can give `key` this value. A key does not tell its index, so
    /// any value of a list passes.
    pub(crate) fn fits(
        &self,
        key: &[u8],
        value: &[u8],
        value_bytes: usize,
        scratch: &mut Vec<u8>,
    ) -> bool {
        if let Self::Listed(list) = self {
            return list.contains(value);
        }
        self.write(0, key, value_bytes, scratch);
        scratch == value
    }

    /// The mean length of a value, if generated ones have `value_bytes`.
    pub fn mean_bytes(&self, value_bytes: usize) -> usize {
        match self {
            Self::Listed(list) => list.mean_bytes(list.count()),
            _ => value_bytes,
        }
    }

    pub(crate) fn longest_bytes(&self, value_bytes: usize) -> usize {
        match self {
            Self::Listed(list) => list.longest_bytes(),
            _ => value_bytes,
        }
    }
}

impl FromStr for Values {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Self::from_source(Path::new(text))
    }
}

impl fmt::Display for Values {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Compressible => "compressible",
            Self::Random => "random",
            Self::Listed(list) => list.name(),
        })
    }
}

impl Serialize for Values {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(self)
    }
}

#[cfg(test)]
mod tests {
    use naydb::{Compression, Options};

    use super::*;

    #[test]
    fn a_generated_value_fits_only_its_own_key_length_and_bytes() {
        for values in [Values::Compressible, Values::Random] {
            let fits = |key, value: &[u8]| values.fits(key, value, 100, &mut Vec::new());
            let mut value = b"left over".to_vec();
            values.write(7, b"a", 100, &mut value);
            assert!(fits(b"a", &value) && !fits(b"b", &value) && !fits(b"a", &value[..99]));
            for at in 0..100 {
                let mut changed = value.clone();
                changed[at] ^= 1;
                assert!(!fits(b"a", &changed), "{values}, byte {at}");
            }
        }
    }

    #[test]
    fn a_misspelt_kind_is_told_the_kinds() {
        let refusal = "Random!".parse::<Values>().unwrap_err().to_string();
        assert!(
            refusal.ends_with("`compressible` and `random`"),
            "{refusal}"
        );
    }

    #[test]
    fn events_compress_like_real_records_and_random_bytes_do_not() {
        for (values, shares) in [(Values::Compressible, 0.4..0.7), (Values::Random, 1.0..1.1)] {
            let dir = tempfile::tempdir().unwrap();
            let options = Options::new().compression(Compression::Lz4);
            let (db, mut value) = (options.open(dir.path()).unwrap(), Vec::new());
            for index in 0..1_000u64 {
                values.write(index, &index.to_be_bytes(), 500, &mut value);
                db.put(index.to_be_bytes(), &value).unwrap();
            }
            db.flush().unwrap();
            let file_bytes = db.tables()[0].path.metadata().unwrap().len();
            let share = file_bytes as f64 / 500_000.0;
            assert!(shares.contains(&share), "{values}: {share}");
        }
    }
}
