//! The entries that stores hold, and the digests by which their answers are checked.

use std::collections::BTreeMap;
use std::ops::Bound;

use anyhow::Result;
use naydb_bench::keys::{KeyShape, Keys, fill_value};

pub const VALUE_BYTES: usize = 100;
const SEED: u64 = 1;

/// Reads every byte, at a cost of a few nanoseconds that no store's figure is dominated by.
#[inline]
pub fn digest(bytes: &[u8]) -> u64 {
    let (words, tail) = bytes.as_chunks();
    let words = words.iter().map(|word| u64::from_le_bytes(*word));
    let tail = tail
        .iter()
        .fold(0, |word, &byte| word << 8 | u64::from(byte));
    words.fold(tail.wrapping_add(bytes.len() as u64), u64::wrapping_add)
}

/// A digest of a sequence of answers, in which their order counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Answers {
    pub count: u64,
    digest: u64,
}

impl Answers {
    #[inline]
    pub fn push(&mut self, digest: u64) {
        self.count += 1;
        self.digest = self.digest.wrapping_mul(31).wrapping_add(digest);
    }

    #[inline]
    pub fn push_row(&mut self, key: &[u8], value: &[u8]) {
        self.push(digest(key) ^ digest(value));
    }
}

/// What a store is loaded with.
pub struct Dataset {
    pub shape: KeyShape,
    pub keys: Keys,
    pub value_bytes: usize,
}

impl Dataset {
    pub fn new(shape: KeyShape, count: u64, value_bytes: usize) -> Self {
        let keys = Keys::new(shape, count, SEED);
        Self {
            shape,
            keys,
            value_bytes,
        }
    }

    pub fn count(&self) -> u64 {
        self.keys.count()
    }

    /// Replaces `key` and `value` with the entry at `index`.
    pub fn entry(&self, index: u64, key: &mut Vec<u8>, value: &mut Vec<u8>) {
        self.keys.present(index, key);
        value.resize(self.value_bytes, 0);
        fill_value(key, value);
    }

    /// Visits every entry, in the same random order each time.
    pub fn for_each(&self, mut visit: impl FnMut(&[u8], &[u8]) -> Result<()>) -> Result<()> {
        let (mut key, mut value) = (Vec::new(), Vec::new());
        self.keys.load_order().into_iter().try_for_each(|index| {
            self.entry(index, &mut key, &mut value);
            visit(&key, &value)
        })
    }

    /// Room for every store to cache all of the data, with keys of up to 100 bytes.
    pub fn cache_bytes(&self) -> usize {
        (256 << 20) + 2 * self.count() as usize * (100 + self.value_bytes)
    }
}

/// What a store should hold: each key with the digest of its value.
pub struct Model(BTreeMap<Box<[u8]>, u64>);

impl Model {
    pub fn new(data: &Dataset) -> Self {
        let (mut key, mut value) = (Vec::new(), Vec::new());
        let entries = (0..data.count()).map(|index| {
            data.entry(index, &mut key, &mut value);
            (key.as_slice().into(), digest(&value))
        });
        Self(entries.collect())
    }

    pub fn put(&mut self, key: &[u8], value: &[u8]) {
        self.0.insert(key.into(), digest(value));
    }

    pub fn get(&self, key: &[u8]) -> Option<u64> {
        self.0.get(key).copied()
    }

    pub fn scan(&self, start: &[u8], rows: usize) -> Answers {
        let range = (Bound::Included(start), Bound::Unbounded);
        let mut answers = Answers::default();
        for (key, value) in self.0.range::<[u8], _>(range).take(rows) {
            answers.push(digest(key) ^ value);
        }
        answers
    }
}
