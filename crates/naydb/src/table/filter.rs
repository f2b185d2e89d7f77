//! The filter in a table, of whichever kind: built from key hashes, probed in place.
//!
//! It holds the hash of each key, tombstones included. It also holds the hashes of the
//! [prefixes](super::Prefixes) that the footer names. Bit `i` is bit `i % 8` of byte `i / 8`.
//!
//! | Kind | The bits of a hash `h` |
//! |---|---|
//! | OHBF | Block `(h * blocks) >> 64`, of 64 bytes, is cut into `filter_probes` partitions that lie end to end. In each, bit `(h mod 2^48) mod size` is set. `ohbf`'s `partitions.rs` has the sizes |
//! | Bloom | For each `i` below `filter_probes`, bit `(p * bits) >> 64`, where `p` is `(h * 0xF1357AEA2E62A9C5^i) mod 2^64` |
//! | Bloom in format 1 | The same, where `p` is `(h + i * rotate_left(h, 32)) mod 2^64` |

mod bloom;
mod custom;

use bytes::Bytes;
use ohbf::FilterView;

pub use self::bloom::BloomFilter;
use self::custom::CustomFilter;
pub(crate) use self::custom::Policies;
use super::footer::Footer;
use crate::base::error::{Decoded, Error, Malformed, Result};
use crate::base::options::FilterKind;

/// A filter ready to be written.
#[derive(Default)]
pub(crate) struct BuiltFilter {
    pub kind: FilterKind,
    pub bytes: Bytes,
    /// How many bits each key sets, in a filter that is built in.
    pub probes: u8,
    /// A few of the hashes in a custom filter.
    pub witnesses: Vec<u64>,
    pub predicted_rate: Option<f64>,
}

/// A custom filter that is not among `policies` gives way to an OHBF.
pub(crate) fn build(
    kind: FilterKind,
    policies: &Policies,
    bits_per_key: f64,
    hashes: &[u64],
) -> Result<BuiltFilter> {
    if let FilterKind::Custom(name) = kind
        && let Some(policy) = policies.find_or_warn(name)
    {
        return custom::build(name, policy, bits_per_key, hashes);
    }
    let keys = hashes.len() as u64;
    Ok(match kind {
        FilterKind::None => BuiltFilter {
            kind,
            ..BuiltFilter::default()
        },
        FilterKind::Bloom => {
            let mut filter = BloomFilter::new(keys, bits_per_key);
            hashes.iter().for_each(|&hash| filter.insert_hash(hash));
            BuiltFilter {
                kind,
                predicted_rate: Some(filter.predicted_rate(keys)),
                probes: filter.probes,
                bytes: filter.bits.into(),
                witnesses: Vec::new(),
            }
        }
        FilterKind::Ohbf | FilterKind::Custom(_) => {
            let mut filter =
                ohbf::Filter::with_bits_per_key(keys, bits_per_key).map_err(Error::filter)?;
            filter.insert_hashes(hashes.iter().copied());
            BuiltFilter {
                kind: FilterKind::Ohbf,
                predicted_rate: Some(filter.predicted_rate()),
                probes: filter.partition_count(),
                bytes: filter.as_blocks().to_vec().into(),
                witnesses: Vec::new(),
            }
        }
    })
}

pub(crate) enum TableFilter {
    Ohbf(FilterView<Bytes>),
    Bloom(BloomFilter<Bytes>),
    Custom(CustomFilter),
    /// The table has none, or one that this program does not know.
    None,
}

impl TableFilter {
    /// `bytes` start on a cache line.
    pub fn new(footer: &Footer, bytes: Bytes, policies: &Policies) -> Decoded<Self> {
        let probes = footer.filter_probes;
        match footer.filter_kind {
            FilterKind::None => Some(Self::None),
            FilterKind::Bloom => BloomFilter::stored(bytes, probes, footer.format).map(Self::Bloom),
            FilterKind::Ohbf => FilterView::new(bytes, probes).ok().map(Self::Ohbf),
            FilterKind::Custom(name) => Some(
                CustomFilter::stored(name, footer, bytes, policies)
                    .map_or(Self::None, Self::Custom),
            ),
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
            Self::Ohbf(filter) => filter.prefetch(hash),
            _ => self.prefetch_other(hash),
        }
    }

    /// `false` is certain: the table lacks the key.
    #[inline(always)]
    pub fn may_contain(&self, hash: u64) -> bool {
        match self {
            Self::Ohbf(filter) => filter.contains_hash(hash),
            _ => self.other_may_contain(hash),
        }
    }

    // These two are out of line so that a lookup holds only the default filter's code.
    #[inline(never)]
    fn prefetch_other(&self, hash: u64) {
        match self {
            Self::Bloom(filter) => filter.prefetch(hash),
            Self::Custom(filter) => filter.prefetch(hash),
            Self::Ohbf(_) | Self::None => {}
        }
    }

    #[inline(never)]
    fn other_may_contain(&self, hash: u64) -> bool {
        match self {
            Self::Bloom(filter) => filter.contains_hash(hash),
            Self::Custom(filter) => filter.may_contain(hash),
            Self::Ohbf(_) | Self::None => true,
        }
    }
}
