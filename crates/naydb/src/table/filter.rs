//! The filter in a table, of whichever kind: built from key hashes, probed in place.

mod bloom;

use bytes::Bytes;
use ohbf::FilterView;

pub use self::bloom::BloomFilter;
use crate::base::error::{Decoded, Error, Malformed, Result};
use crate::base::options::FilterKind;

/// A filter ready to be written.
#[derive(Default)]
pub(crate) struct BuiltFilter {
    pub bytes: Vec<u8>,
    /// How many bits each key sets.
    pub probes: u8,
    pub predicted_rate: f64,
}

pub(crate) fn build(kind: FilterKind, bits_per_key: f64, hashes: &[u64]) -> Result<BuiltFilter> {
    let keys = hashes.len() as u64;
    Ok(match kind {
        FilterKind::None => BuiltFilter::default(),
        FilterKind::Bloom => {
            let mut filter = BloomFilter::new(keys, bits_per_key);
            hashes.iter().for_each(|&hash| filter.insert_hash(hash));
            BuiltFilter {
                predicted_rate: filter.predicted_rate(),
                probes: filter.probes,
                bytes: filter.bits,
            }
        }
        FilterKind::Ohbf => {
            let mut filter =
                ohbf::Filter::with_bits_per_key(keys, bits_per_key).map_err(Error::filter)?;
            filter.insert_hashes(hashes.iter().copied());
            let (probes, predicted_rate) = (filter.partition_count(), filter.predicted_rate());
            BuiltFilter {
                bytes: filter.as_blocks().to_vec(),
                probes,
                predicted_rate,
            }
        }
    })
}

pub(crate) enum TableFilter {
    None,
    Bloom(BloomFilter<Bytes>),
    Ohbf(FilterView<Bytes>),
}

impl TableFilter {
    pub fn new(kind: FilterKind, bytes: Bytes, probes: u8) -> Decoded<Self> {
        match kind {
            FilterKind::None => Some(Self::None),
            FilterKind::Bloom => (!bytes.is_empty()).then(|| {
                Self::Bloom(BloomFilter {
                    bits: bytes,
                    probes,
                })
            }),
            FilterKind::Ohbf => FilterView::new(bytes, probes).ok().map(Self::Ohbf),
        }
        .ok_or(Malformed("the filter has an impossible shape"))
    }

    #[inline]
    pub fn exists(&self) -> bool {
        !matches!(self, Self::None)
    }

    #[inline]
    pub fn prefetch(&self, hash: u64) {
        match self {
            Self::None => {}
            Self::Bloom(filter) => filter.prefetch(hash),
            Self::Ohbf(filter) => filter.prefetch(hash),
        }
    }

    /// `false` is certain: the table lacks the key.
    #[inline(always)]
    pub fn may_contain(&self, hash: u64) -> bool {
        match self {
            Self::None => true,
            Self::Bloom(filter) => filter.contains_hash(hash),
            Self::Ohbf(filter) => filter.contains_hash(hash),
        }
    }
}
