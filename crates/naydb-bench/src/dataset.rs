//! The keys of one run, generated or listed, behind one pair of calls.

use indexmap::IndexSet;

use crate::confined::DATA_OVER_MEMORY;
use crate::error::{Error, Result};
use crate::keys::{KeyShape, Keys, shuffled};
use crate::settings::{Experiment, KeySource, MAX_COUNT, MAX_KEY_BYTES, Settings};
use crate::values::Values;
use naydb_text::escape_controls;

/// Bytes of keys and values in each store when no count is given.
const DEFAULT_STORE_BYTES: u64 = 128 << 20;
/// A little more than the store adds to each entry of a memtable.
const MEMTABLE_OVERHEAD_BYTES: u64 = 80;

enum Source {
    Generated(Keys),
    /// Distinct, in order of first appearance.
    Listed(IndexSet<Vec<u8>>),
}

/// The entries that a store is loaded with, each known by its index, and keys that it lacks.
///
/// ```
/// use naydb_bench::Dataset;
/// use naydb_bench::keys::KeyShape;
///
/// let data = Dataset::generated(KeyShape::Random, 1_000, 100, 42);
/// let (mut key, mut value) = (Vec::new(), Vec::new());
/// data.entry(data.load_order()[0], &mut key, &mut value);
/// assert_eq!((key.len(), value.len()), (16, 100));
/// ```
pub struct Dataset {
    source: Source,
    /// The key shape, or the file's name with its control characters escaped.
    pub(crate) name: String,
    /// The index of every present key, in random order.
    pub(crate) order: Vec<u64>,
    /// The index of each listed key, with repeats.
    pub(crate) accesses: Vec<u64>,
    /// The mean length of a key.
    pub(crate) key_bytes: usize,
    /// The greatest length of a listed key, which may be far above the mean.
    pub(crate) longest_key_bytes: usize,
    values: Values,
    /// The mean length of a value.
    pub(crate) value_bytes: usize,
}

impl Dataset {
    /// `count` keys of `shape` at its usual length, each with a compressible value of `value_bytes`.
    pub fn generated(shape: KeyShape, count: u64, value_bytes: usize, seed: u64) -> Self {
        Self::with_key_bytes(shape, count, usual_key_bytes(shape), value_bytes, seed)
    }

    /// The same keys with other `values`. A list's values keep their own lengths.
    #[must_use]
    pub fn with_values(mut self, values: Values) -> Self {
        // Few keys take only the first of a list's values, which may be unlike the rest.
        if let Values::Listed(list) = &values {
            self.value_bytes = list.mean_bytes(self.count());
        }
        self.values = values;
        self
    }

    fn with_key_bytes(
        shape: KeyShape,
        count: u64,
        key_bytes: usize,
        value_bytes: usize,
        seed: u64,
    ) -> Self {
        let keys = Keys::new(shape, count, seed).key_bytes(key_bytes);
        Self {
            name: shape.to_string(),
            order: keys.load_order(),
            source: Source::Generated(keys),
            accesses: Vec::new(),
            key_bytes,
            longest_key_bytes: key_bytes,
            values: Values::Compressible,
            value_bytes,
        }
    }

    pub(crate) fn new(source: KeySource, settings: &Settings) -> Result<Self> {
        Ok(Self::of_keys(source, settings)?.with_values(settings.values.clone()))
    }

    fn of_keys(source: KeySource, settings: &Settings) -> Result<Self> {
        source.check()?;
        match source {
            KeySource::Listed { name, keys } => Self::listed(&name, keys, settings),
            KeySource::Generated { .. } if settings.experiment == Experiment::Trace => {
                Err(Error::Settings("a trace needs a list of keys".into()))
            }
            KeySource::Generated {
                shape,
                count,
                key_bytes,
            } => {
                let key_bytes = key_bytes.unwrap_or(usual_key_bytes(shape));
                let count = count.map_or_else(|| default_count(key_bytes, settings), Ok)?;
                Ok(Self::with_key_bytes(
                    shape,
                    count,
                    key_bytes,
                    settings.value_bytes,
                    settings.seed,
                ))
            }
        }
    }

    fn listed(name: &str, keys: Vec<Vec<u8>>, settings: &Settings) -> Result<Self> {
        let name = escape_controls(name).to_string();
        let mut distinct = IndexSet::new();
        let accesses: Vec<_> = keys
            .into_iter()
            .map(|key| distinct.insert_full(key).0 as u64)
            .collect();
        let count = distinct.len() as u64;
        if count < KeySource::MIN_COUNT {
            return Err(Error::Settings(format!(
                "{name}: a tree needs at least {} distinct keys; found {count}",
                KeySource::MIN_COUNT,
            )));
        }
        if !settings.accesses.is_empty() && settings.accesses.len() != accesses.len() {
            return Err(Error::Settings(format!(
                "{name}: a trace needs one operation for each key"
            )));
        }
        Ok(Self {
            name,
            order: shuffled(count, settings.seed),
            accesses,
            key_bytes: distinct
                .iter()
                .map(Vec::len)
                .sum::<usize>()
                .div_ceil(distinct.len()),
            longest_key_bytes: distinct.iter().map(Vec::len).max().unwrap_or(0),
            source: Source::Listed(distinct),
            values: Values::Compressible,
            value_bytes: settings.value_bytes,
        })
    }

    /// The key shape, or the name of the list of keys.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Where the values come from.
    pub fn values(&self) -> &Values {
        &self.values
    }

    /// The mean length of a value.
    pub fn value_bytes(&self) -> usize {
        self.value_bytes
    }

    /// The count, length and source of the values, in words.
    pub fn describe_values(&self) -> String {
        let [keys, bytes] = [self.count(), self.value_bytes as u64].map(naydb_text::count);
        match &self.values {
            values @ Values::Listed(list) if list.count() < self.count() => format!(
                "{keys} values of {bytes} bytes, repeating the {} of {values}",
                naydb_text::count(list.count()),
            ),
            values @ Values::Listed(_) => format!("{keys} values of {bytes} bytes from {values}"),
            values => format!("{keys} {values} values of {bytes} bytes"),
        }
    }

    /// The index of every entry, in a seeded random order.
    pub fn load_order(&self) -> &[u64] {
        &self.order
    }

    /// How many entries are loaded.
    pub fn count(&self) -> u64 {
        self.order.len() as u64
    }

    /// The mean length of a key and its value.
    pub fn entry_bytes(&self) -> u64 {
        (self.key_bytes + self.value_bytes).max(1) as u64
    }

    /// What an entry takes of a memtable's budget.
    pub(crate) fn memtable_entry_bytes(&self) -> u64 {
        self.entry_bytes() + MEMTABLE_OVERHEAD_BYTES
    }

    /// Replaces `key` and `value` with the entry at `index`.
    pub fn entry(&self, index: u64, key: &mut Vec<u8>, value: &mut Vec<u8>) {
        self.present(index, key);
        self.values.write(index, key, self.value_bytes, value);
    }

    /// Replaces `key` with the one at `index`. Indexes from `count` up give new keys to insert.
    pub fn present(&self, index: u64, key: &mut Vec<u8>) {
        match &self.source {
            Source::Generated(keys) => keys.present(index, key),
            Source::Listed(keys) if index < self.count() => key.clone_from(&keys[index as usize]),
            Source::Listed(keys) => neighbour(keys, index, '+', key),
        }
    }

    /// Replaces `key` with one that is never stored. Every index gives another, and successive
    /// ones lie far apart.
    pub fn absent(&self, index: u64, key: &mut Vec<u8>) {
        let place = index % self.count();
        let index = index - place + self.order[place as usize];
        match &self.source {
            Source::Generated(keys) => keys.absent(index, key),
            Source::Listed(keys) => neighbour(keys, index, '-', key),
        }
    }
}

fn default_count(key_bytes: usize, settings: &Settings) -> Result<u64> {
    let entry_bytes = (key_bytes + settings.values.mean_bytes(settings.value_bytes)) as u64;
    if let Some(memory_bytes) = settings.memory_bytes {
        let count = memory_bytes.saturating_mul(DATA_OVER_MEMORY) / entry_bytes;
        if count > MAX_COUNT {
            return Err(Error::Settings(format!(
                "data of {DATA_OVER_MEMORY} times that memory would take over {} keys; choose less \
                 memory, longer values or a count of keys",
                crate::format::count(MAX_COUNT)
            )));
        }
        return Ok(count.max(KeySource::MIN_COUNT));
    }
    let mut count = (DEFAULT_STORE_BYTES / entry_bytes).min(500_000);
    if settings.experiment == Experiment::Sweep {
        count /= 2;
    }
    // Values that repeat would compress better than the user's own.
    if let Values::Listed(list) = &settings.values {
        count = count.min(list.count());
    }
    Ok(count.max(100))
}

/// For URLs, whose length varies, the mean.
fn usual_key_bytes(shape: KeyShape) -> usize {
    if shape == KeyShape::Url { 80 } else { 16 }
}

/// A key that sorts beside a listed one, and is not listed itself.
fn neighbour(keys: &IndexSet<Vec<u8>>, index: u64, mark: char, key: &mut Vec<u8>) {
    key.clone_from(&keys[index as usize % keys.len()]);
    key.truncate(MAX_KEY_BYTES);
    key.extend_from_slice(format!("\n{mark}{index}").as_bytes());
    while keys.contains(key) {
        key.push(b'\n');
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::values::ValueList;

    #[test]
    fn the_mean_length_is_that_of_the_values_which_the_keys_take() {
        let list = ValueList::new("list", [vec![0; 10], vec![0; 20], vec![0; 900]]);
        let values = Values::Listed(list.unwrap().into());
        let mean = |count| {
            let data = Dataset::generated(KeyShape::Random, count, 100, 1);
            data.with_values(values.clone()).value_bytes()
        };
        assert_eq!([0, 2, 3, 4].map(mean), [0, 15, 310, 235]);
    }
}
