//! Chooses the codec for a flush, merge or ingestion, from a sample of its values.
//!
//! A dictionary that the keyspace has already is worth more than its ratio: merges copy the values that
//! it has encoded, and one dictionary stays in the CPU's cache where many would not. So a new one is
//! trained only if a trial on a small sample does clearly better.

use std::sync::Arc;

use super::{Codec, ValueEncoder};
use crate::base::entry::Kind;
use crate::base::error::Result;
use crate::table::tokens::{self, Dictionary, MAX_TOKENS};

/// Training on this much takes about 60 ms. Twice as much would save under 1% more.
pub(crate) const MAX_SAMPLE_BYTES: u64 = 1 << 20;
/// The trial trains on this part of the job, which adds about a twentieth to its time.
const TRIAL_PART: u64 = 256;
const MIN_TRIAL_BYTES: u64 = 16 << 10;
/// A smaller job or table has no dictionary, since its copies would cost more than they save.
const MIN_JOB_BYTES: u64 = 128 << 10;
/// A token takes 16 bytes of memory, so a dictionary takes under 2% of the data that it was made for.
const JOB_BYTES_PER_TOKEN: u64 = 1 << 10;
/// The share of the size that a trial must save. Training in full then saves as much again.
const MIN_TRIAL_GAIN: f64 = 0.05;
/// The same for trying LZ4 on every value, which slows the job down.
const MIN_LZ4_GAIN: f64 = 0.03;

impl Codec {
    /// The job's values have about `job_bytes`, and go into tables of `table_bytes`. `known` has the
    /// dictionaries that may be used again, best first. `draw` gives about so many bytes of values that
    /// are short enough for tokens, from all over the job.
    pub fn choose(
        (job_bytes, table_bytes): (u64, u64),
        known: impl IntoIterator<Item = Arc<Dictionary>>,
        mut draw: impl FnMut(u64) -> Result<Vec<Vec<u8>>>,
    ) -> Result<Self> {
        if job_bytes.min(table_bytes) < MIN_JOB_BYTES {
            return Ok(Self::unsampled(None));
        }
        // A dictionary does better on the values that it was trained on, so others must judge it.
        let trial_bytes = (job_bytes / TRIAL_PART).clamp(MIN_TRIAL_BYTES, MAX_SAMPLE_BYTES / 4);
        let (mut trial, mut judges) = (Vec::new(), Vec::new());
        for (nth, value) in draw(trial_bytes + trial_bytes / 2)?.into_iter().enumerate() {
            [&mut trial, &mut judges][usize::from(nth % 3 == 1)].push(value);
        }
        // The job may still have a few short values that the sample missed.
        if judges.is_empty() {
            return Ok(Self::unsampled(None));
        }
        let size = |dictionary: Option<&Arc<Dictionary>>, tries_lz4| {
            let dictionary = dictionary.cloned();
            Self {
                dictionary,
                tries_lz4,
            }
            .estimate((job_bytes, table_bytes), &judges)
        };

        let (mut dictionary, mut least) = (None, size(None, true));
        if !looks_random(&judges) {
            let max_tokens = MAX_TOKENS.min((job_bytes / JOB_BYTES_PER_TOKEN) as usize);
            let train = |sample: &[_]| Arc::new(tokens::train(sample, max_tokens));
            for known in known {
                let bytes = size(Some(&known), true);
                if bytes < least * (1.0 - MIN_TRIAL_GAIN) {
                    (dictionary, least) = (Some(known), bytes);
                }
            }
            if size(Some(&train(&trial)), true) < least * (1.0 - MIN_TRIAL_GAIN) {
                dictionary = Some(train(&draw(MAX_SAMPLE_BYTES.min(job_bytes / 4))?));
                least = size(dictionary.as_ref(), true);
            }
        }
        let tries_lz4 = least < size(dictionary.as_ref(), false) * (1.0 - MIN_LZ4_GAIN);
        Ok(Self {
            dictionary,
            tries_lz4,
        })
    }

    /// The size of `job_bytes` of values like `sample`, with each table's two copies of the dictionary.
    pub fn estimate(self, (job_bytes, table_bytes): (u64, u64), sample: &[Vec<u8>]) -> f64 {
        let copies = 2 * self.dictionary.as_ref().map_or(0, |it| it.save().len());
        let (mut encoder, mut raw, mut encoded) = (ValueEncoder::new(self), 1, 1);
        for value in sample {
            raw += value.len();
            encoded += encoder.encode(Kind::Value, value).1.len();
        }
        let bytes = job_bytes as f64 * encoded as f64 / raw as f64;
        bytes + copies as f64 * (bytes / table_bytes as f64).max(1.0)
    }
}

/// Whether two of the bytes are hardly more often equal than random ones are. Tokens cannot shorten
/// such values, and this finds that out in a thousandth of a trial's time.
fn looks_random(values: &[Vec<u8>]) -> bool {
    let mut counts = [0.0; 256];
    values
        .iter()
        .flatten()
        .for_each(|&byte| counts[usize::from(byte)] += 1.0);
    let equal_pairs: f64 = counts.iter().map(|count| count * (count - 1.0)).sum();
    equal_pairs * 256.0 <= 1.05 * counts.iter().sum::<f64>().powi(2)
}
