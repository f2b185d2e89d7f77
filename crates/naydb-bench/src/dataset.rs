//! The keys of one run, generated or listed, behind one pair of calls.

use indexmap::IndexSet;

use crate::error::{Error, Result};
use crate::keys::{KeyShape, Keys, shuffled};
use crate::settings::{Experiment, KeySource, MAX_KEY_BYTES, Settings};
use crate::text::escape_controls;

/// Bytes of keys and values in each store when no count is given.
const DEFAULT_STORE_BYTES: u64 = 128 << 20;
/// A little more than the store adds to each entry of a memtable.
const MEMTABLE_OVERHEAD_BYTES: u64 = 80;

enum Source {
    Generated(Keys),
    /// Distinct, in order of first appearance.
    Listed(IndexSet<Vec<u8>>),
}

pub(crate) struct Dataset {
    source: Source,
    /// The key shape, or the file's name with its control characters escaped.
    pub(crate) name: String,
    /// The index of every present key, in random order.
    pub(crate) order: Vec<u64>,
    /// The index of each listed key, with repeats.
    pub(crate) accesses: Vec<u64>,
    /// The mean length of a key.
    pub(crate) key_bytes: usize,
    pub(crate) value_bytes: usize,
}

impl Dataset {
    pub(crate) fn new(source: KeySource, settings: &Settings) -> Result<Self> {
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
                let key_bytes = key_bytes.unwrap_or(if shape == KeyShape::Url { 80 } else { 16 });
                let divisor = if settings.experiment == Experiment::Sweep {
                    2
                } else {
                    1
                };
                let fitting = DEFAULT_STORE_BYTES / (key_bytes + settings.value_bytes) as u64;
                let count = count.unwrap_or(fitting.clamp(100, 500_000) / divisor);
                let keys = Keys::new(shape, count, settings.seed).key_bytes(key_bytes);
                Ok(Self {
                    name: shape.to_string(),
                    order: keys.load_order(),
                    source: Source::Generated(keys),
                    accesses: Vec::new(),
                    key_bytes,
                    value_bytes: settings.value_bytes,
                })
            }
        }
    }

    fn listed(name: &str, keys: Vec<Vec<u8>>, settings: &Settings) -> Result<Self> {
        let name = escape_controls(name).to_string();
        let mut distinct = IndexSet::new();
        let accesses = keys
            .into_iter()
            .map(|key| distinct.insert_full(key).0 as u64)
            .collect();
        let count = distinct.len() as u64;
        if count < KeySource::MIN_COUNT {
            return Err(Error::Settings(format!(
                "{name}: a tree needs at least {} distinct keys, one a line; found {count}",
                KeySource::MIN_COUNT,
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
            source: Source::Listed(distinct),
            value_bytes: settings.value_bytes,
        })
    }

    pub(crate) fn count(&self) -> u64 {
        self.order.len() as u64
    }

    pub(crate) fn entry_bytes(&self) -> u64 {
        (self.key_bytes + self.value_bytes).max(1) as u64
    }

    /// What an entry takes of a memtable's budget.
    pub(crate) fn memtable_entry_bytes(&self) -> u64 {
        self.entry_bytes() + MEMTABLE_OVERHEAD_BYTES
    }

    /// Indexes from `count` up give new keys to insert.
    pub(crate) fn present(&self, index: u64, key: &mut Vec<u8>) {
        match &self.source {
            Source::Generated(keys) => keys.present(index, key),
            Source::Listed(keys) if index < self.count() => key.clone_from(&keys[index as usize]),
            Source::Listed(keys) => neighbour(keys, index, '+', key),
        }
    }

    /// Every index gives another key, and successive ones lie far apart.
    pub(crate) fn absent(&self, index: u64, key: &mut Vec<u8>) {
        let place = index % self.count();
        let index = index - place + self.order[place as usize];
        match &self.source {
            Source::Generated(keys) => keys.absent(index, key),
            Source::Listed(keys) => neighbour(keys, index, '-', key),
        }
    }
}

/// A key that sorts beside a listed one and, holding a line feed, cannot be listed itself.
fn neighbour(keys: &IndexSet<Vec<u8>>, index: u64, mark: char, key: &mut Vec<u8>) {
    key.clone_from(&keys[index as usize % keys.len()]);
    key.truncate(MAX_KEY_BYTES);
    key.extend_from_slice(format!("\n{mark}{index}").as_bytes());
}
