//! The entries that stores are loaded with, and a model of what they should hold.

use std::collections::BTreeMap;
use std::ops::Bound;

use anyhow::Result;
use naydb_bench::Dataset;
use naydb_bench::keys::KeyShape;
use naydb_bench::script::{Answers, digest};

pub const VALUE_BYTES: usize = 100;
const SEED: u64 = 1;

pub fn dataset(shape: KeyShape, count: u64, value_bytes: usize) -> Dataset {
    Dataset::generated(shape, count, value_bytes, SEED)
}

/// Visits every entry, in the same random order each time.
pub fn for_each(data: &Dataset, mut visit: impl FnMut(&[u8], &[u8]) -> Result<()>) -> Result<()> {
    let (mut key, mut value) = (Vec::new(), Vec::new());
    for &index in data.load_order() {
        data.entry(index, &mut key, &mut value);
        visit(&key, &value)?;
    }
    Ok(())
}

/// `count` uniform draws from `0..below`.
pub fn uniform(below: u64, count: usize) -> impl Iterator<Item = u64> {
    (0..count).map(move |_| fastrand::u64(..below))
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
            answers.push_row(key, *value);
        }
        answers
    }
}
