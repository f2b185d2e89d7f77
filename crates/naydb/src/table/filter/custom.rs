//! Filters that the program brings. Their code is not trusted to be right.

use std::panic::catch_unwind;

use bytes::Bytes;
use parking_lot::Mutex;

use super::BuiltFilter;
use crate::base::error::{Error, Result};
use crate::base::options::{FilterKind, FilterName, FilterPolicy};
use crate::table::footer::Footer;

/// A policy that reads the bytes of another takes each for a stranger, and seldom passes four.
const WITNESSES: usize = 4;
const CACHE_LINE_BYTES: usize = 64;

/// The policies that were registered for this open.
pub(crate) struct Policies {
    known: Vec<&'static dyn FilterPolicy>,
    /// The log names each missing one once.
    reported: Mutex<Vec<FilterName>>,
}

impl Policies {
    pub fn new(known: &[&'static dyn FilterPolicy]) -> Self {
        Self {
            known: known.to_vec(),
            reported: Mutex::default(),
        }
    }

    fn find(&self, name: FilterName) -> Option<&'static dyn FilterPolicy> {
        let mut known = self.known.iter().copied();
        known.find(|policy| policy.name() == name.as_str())
    }

    pub fn lacks(&self, kind: FilterKind) -> bool {
        matches!(kind, FilterKind::Custom(name) if self.find(name).is_none())
    }

    pub(super) fn find_or_warn(&self, name: FilterName) -> Option<&'static dyn FilterPolicy> {
        if self.find(name).is_none() && self.is_news(name) {
            log::warn!(
                "the filter {name:?} is unknown to this program: tables that have it are read \
                 without it, and new ones get an OHBF"
            );
        }
        self.find(name)
    }

    fn is_news(&self, name: FilterName) -> bool {
        let mut reported = self.reported.lock();
        let is_news = !reported.contains(&name);
        if is_news {
            reported.push(name);
        }
        is_news
    }
}

/// A filter that denied one of its keys would hide that key, so each is checked before it is written.
pub(super) fn build(
    name: FilterName,
    policy: &'static dyn FilterPolicy,
    bits_per_key: f64,
    hashes: &[u64],
) -> Result<BuiltFilter> {
    let built = catch_unwind(|| {
        let bytes = aligned(&policy.build(hashes, bits_per_key));
        if !hashes.iter().all(|&hash| policy.may_contain(&bytes, hash)) {
            return Err(Error::faulty_policy(format!(
                "{name:?} denies a key that it was built from"
            )));
        }
        let rate = policy.predicted_rate(&bytes, hashes.len());
        Ok(BuiltFilter {
            kind: FilterKind::Custom(name),
            bytes,
            probes: 0,
            witnesses: hashes.iter().copied().take(WITNESSES).collect(),
            predicted_rate: rate.filter(|rate| (0.0..=1.0).contains(rate)),
        })
    });
    built.unwrap_or_else(|_| Err(Error::faulty_policy(format!("{name:?} panicked"))))
}

/// A copy that starts on a cache line, as it will when it is read back.
fn aligned(bytes: &[u8]) -> Bytes {
    let mut buffer = vec![0; bytes.len() + CACHE_LINE_BYTES];
    let skip = buffer.as_ptr().addr().wrapping_neg() % CACHE_LINE_BYTES;
    buffer[skip..][..bytes.len()].copy_from_slice(bytes);
    Bytes::from(buffer).slice(skip..skip + bytes.len())
}

pub(crate) struct CustomFilter {
    policy: &'static dyn FilterPolicy,
    bytes: Bytes,
}

impl CustomFilter {
    /// `None` if no policy has its name, or the one that has cannot have built it.
    pub(super) fn stored(
        name: FilterName,
        footer: &Footer,
        bytes: Bytes,
        policies: &Policies,
    ) -> Option<Self> {
        let policy = policies.find_or_warn(name)?;
        let mut witnesses = footer.filter_witnesses.iter();
        let is_held = |&hash| catch_unwind(|| policy.may_contain(&bytes, hash)).unwrap_or(false);
        if witnesses.all(is_held) {
            return Some(Self { policy, bytes });
        }
        if policies.is_news(name) {
            log::warn!(
                "the filter {name:?} has changed since it built a table, which is read without it"
            );
        }
        None
    }

    #[inline]
    pub(super) fn prefetch(&self, hash: u64) {
        let _ = catch_unwind(|| self.policy.prefetch(&self.bytes, hash));
    }

    /// "Maybe" is never wrong, so it stands in for an answer that panics.
    #[inline]
    pub(super) fn may_contain(&self, hash: u64) -> bool {
        catch_unwind(|| self.policy.may_contain(&self.bytes, hash)).unwrap_or(true)
    }
}
