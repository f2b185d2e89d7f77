//! The entries that stores are loaded with, and a model of what they should hold.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;

use anyhow::Result;
use naydb_bench::Dataset;
use naydb_bench::keys::KeyShape;
use naydb_bench::script::{Answers, digest};
use naydb_bench::values::{ValueList, Values};

const SEED: u64 = 1;
/// No store compresses across so much, so values that repeat at this distance help none.
const POOL_BYTES: usize = 16 << 20;

pub fn dataset(shape: KeyShape, count: u64, values: &Values, value_bytes: usize) -> Dataset {
    Dataset::generated(shape, count, value_bytes, SEED).with_values(values.clone())
}

/// A data set for the rows that make each entry on the clock. Generating an event takes as long as
/// a fast put, so those are made now and then copied. A file's values keep their own lengths.
pub fn quick_dataset(
    shape: KeyShape,
    count: u64,
    values: &Values,
    value_bytes: usize,
) -> Result<Dataset> {
    let Values::Compressible = values else {
        return Ok(dataset(shape, count, values, value_bytes));
    };
    let pool = (0..count.min((POOL_BYTES / value_bytes) as u64)).map(|index| {
        let mut value = Vec::new();
        values.write(index, &index.to_le_bytes(), value_bytes, &mut value);
        value
    });
    let pool = Values::Listed(Arc::new(ValueList::new("compressible", pool)?));
    Ok(dataset(shape, count, &pool, value_bytes))
}

/// Visits every entry, in the same random order each time.
pub fn for_each(data: &Dataset, visit: impl FnMut(&[u8], &[u8]) -> Result<()>) -> Result<()> {
    for_each_of(data, data.load_order().iter().copied(), visit)
}

/// Visits every entry in key order. That fills a B-tree's pages and lays them out in order, as a
/// full compaction does for an LSM store.
pub fn for_each_ascending(
    data: &Dataset,
    visit: impl FnMut(&[u8], &[u8]) -> Result<()>,
) -> Result<()> {
    for_each_of(data, Sorted::new(data).indexes(), visit)
}

fn for_each_of(
    data: &Dataset,
    indexes: impl Iterator<Item = u64>,
    mut visit: impl FnMut(&[u8], &[u8]) -> Result<()>,
) -> Result<()> {
    let (mut key, mut value) = (Vec::new(), Vec::new());
    for index in indexes {
        data.entry(index, &mut key, &mut value);
        visit(&key, &value)?;
    }
    Ok(())
}

/// `count` uniform draws from `0..below`.
pub fn uniform(below: u64, count: usize) -> impl Iterator<Item = u64> {
    (0..count).map(move |_| fastrand::u64(..below))
}

/// Keys and values that are made before the clock starts, since that takes as long as a fast put.
#[derive(Default)]
pub struct Entries {
    bytes: Vec<u8>,
    /// Where each entry's key starts, where its value starts, and where that ends.
    bounds: Vec<[usize; 3]>,
}

impl Entries {
    pub fn new(data: &Dataset, indexes: impl Iterator<Item = u64>) -> Self {
        let (mut entries, mut key, mut value) = (Self::default(), Vec::new(), Vec::new());
        for index in indexes {
            data.entry(index, &mut key, &mut value);
            entries.push(&key, &value);
        }
        entries
    }

    pub fn push(&mut self, key: &[u8], value: &[u8]) {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(key);
        self.bytes.extend_from_slice(value);
        self.bounds
            .push([start, start + key.len(), self.bytes.len()]);
    }

    pub fn get(&self, at: usize) -> (&[u8], &[u8]) {
        let [key, value, end] = self.bounds[at];
        (&self.bytes[key..value], &self.bytes[value..end])
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&[u8], &[u8])> {
        (0..self.bounds.len()).map(|at| self.get(at))
    }
}

/// A data set in key order: the index of each entry, and the digests of its key and value in one.
pub struct Sorted(Vec<[u64; 2]>);

impl Sorted {
    pub fn new(data: &Dataset) -> Self {
        let entries = Entries::new(data, 0..data.count());
        let mut rows = Vec::new();
        for (index, (key, value)) in (0..).zip(entries.iter()) {
            rows.push((key, [index, digest(key) ^ digest(value)]));
        }
        rows.sort_unstable();
        Self(rows.into_iter().map(|(_, row)| row).collect())
    }

    pub fn encode(&self) -> Vec<u8> {
        let words = self.0.as_flattened().iter();
        words.flat_map(|word| word.to_le_bytes()).collect()
    }

    /// `None` if `bytes` were cut short.
    pub fn decode(bytes: &[u8], data: &Dataset) -> Option<Self> {
        let rows = bytes.as_chunks::<8>().0.as_chunks::<2>().0;
        let decoded = rows.iter().map(|row| row.map(u64::from_le_bytes));
        (rows.len() as u64 == data.count()).then(|| Self(decoded.collect()))
    }

    /// The index of the entry that has `rank` keys before it.
    pub fn index(&self, rank: u64) -> u64 {
        self.0[rank as usize][0]
    }

    pub fn indexes(&self) -> impl Iterator<Item = u64> {
        self.0.iter().map(|[index, _]| *index)
    }

    /// What a scan of up to `rows` rows from the key of this `rank` finds.
    pub fn scan(&self, rank: u64, rows: usize) -> Answers {
        let mut answers = Answers::default();
        for &[_, row] in self.0[rank as usize..].iter().take(rows) {
            answers.push(row);
        }
        answers
    }
}

/// What a store that is being written to should hold: each key with the digest of its value.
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
