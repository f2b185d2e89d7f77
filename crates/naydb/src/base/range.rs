//! Ranges of keys.

use std::ops::{self, Bound, RangeBounds};

use crate::base::key::{after_prefix, compare, shared_len, successor};
use crate::base::limits::MAX_KEY_BYTES;

/// The keys that a scan covers. Any Rust range of strings or bytes converts into one.
///
/// ```
/// use naydb::KeyRange;
/// use std::ops::Bound;
///
/// assert_eq!(KeyRange::from("a".."z"), KeyRange::from(b"a".to_vec()..b"z".to_vec()));
/// assert_eq!(KeyRange::from(..="z"), KeyRange::from((Bound::Unbounded, Bound::Included("z"))));
/// ```
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct KeyRange {
    pub(crate) start: Vec<u8>,
    /// Exclusive.
    pub(crate) end: Option<Vec<u8>>,
}

impl KeyRange {
    fn new<K: AsRef<[u8]>>(bounds: &impl RangeBounds<K>) -> Self {
        let start = match bounds.start_bound() {
            Bound::Included(key) => first_key_from(key.as_ref()),
            Bound::Excluded(key) => first_key_after(key.as_ref()),
            Bound::Unbounded => Some(Vec::new()),
        };
        let end = match bounds.end_bound() {
            Bound::Included(key) => first_key_after(key.as_ref()),
            Bound::Excluded(key) => first_key_from(key.as_ref()),
            Bound::Unbounded => None,
        };
        start.map_or_else(Self::empty, |start| Self { start, end })
    }

    /// Exactly the keys that start with `prefix`.
    ///
    /// ```
    /// # use naydb::KeyRange;
    /// assert_eq!(KeyRange::of_prefix("user:"), KeyRange::from("user:".."user;"));
    /// ```
    pub fn of_prefix(prefix: impl AsRef<[u8]>) -> Self {
        let prefix = prefix.as_ref();
        if prefix.len() > MAX_KEY_BYTES {
            return Self::empty();
        }
        Self {
            start: prefix.to_vec(),
            end: after_prefix(prefix),
        }
    }

    pub(crate) fn empty() -> Self {
        Self {
            start: Vec::new(),
            end: Some(Vec::new()),
        }
    }

    /// From `first` to `last`, both included.
    pub(crate) fn inclusive(first: &[u8], last: &[u8]) -> Self {
        Self {
            start: first.to_vec(),
            end: Some(successor(last)),
        }
    }

    /// Ranges that ascend without overlap, and hold the keys of all `ranges`.
    pub(crate) fn union(ranges: impl Iterator<Item = Self>) -> Vec<Self> {
        let mut ranges: Vec<_> = ranges.filter(|range| !range.is_empty()).collect();
        ranges.sort_by(|a, b| a.start.cmp(&b.start));
        ranges.dedup_by(|next, joined| {
            let overlaps = !joined.ends_before(&next.start);
            if overlaps {
                joined.end = joined
                    .end
                    .take()
                    .zip(next.end.take())
                    .map(|(a, b)| a.max(b));
            }
            overlaps
        });
        ranges
    }

    /// The longest prefix that all its keys have.
    pub(crate) fn common_prefix(&self) -> &[u8] {
        let (start, end) = (&self.start[..], self.end.as_deref());
        let shared = end.map_or(0, |end| shared_len(start, end));
        // From `ab…` up to exactly `ac`, every key has the `b` too, and any 0xFF bytes right after it.
        let from = match (start.get(shared), end.map(|end| &end[shared..])) {
            (_, None) => 0,
            (Some(&byte), Some(&[last])) if byte.checked_add(1) == Some(last) => shared + 1,
            _ => return &start[..shared],
        };
        &start[..from
            + start[from..]
                .iter()
                .take_while(|&&it| it == u8::MAX)
                .count()]
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.ends_before(&self.start)
    }

    pub(crate) fn contains(&self, key: &[u8]) -> bool {
        !self.starts_after(key) && !self.ends_before(key)
    }

    #[inline]
    pub(crate) fn starts_after(&self, key: &[u8]) -> bool {
        !self.start.is_empty() && compare(key, &self.start).is_lt()
    }

    #[inline(always)]
    pub(crate) fn ends_before(&self, key: &[u8]) -> bool {
        self.end
            .as_deref()
            .is_some_and(|end| compare(key, end).is_ge())
    }
}

/// The first possible key that is not before `bound`, if there is one. It divides the keys just as
/// `bound` does, and however long `bound` is, it is no longer than a key.
fn first_key_from(bound: &[u8]) -> Option<Vec<u8>> {
    if bound.len() <= MAX_KEY_BYTES {
        return Some(bound.to_vec());
    }
    first_key_after(bound)
}

/// The same for the first possible key that is after `bound`.
pub(crate) fn first_key_after(bound: &[u8]) -> Option<Vec<u8>> {
    match bound.get(..MAX_KEY_BYTES) {
        Some(longest_key) => after_prefix(longest_key),
        None => Some(successor(bound)),
    }
}

macro_rules! from_bounds {
    ($($bounds:ty),*) => {$(
        impl<K: AsRef<[u8]>> From<$bounds> for KeyRange {
            fn from(bounds: $bounds) -> Self {
                Self::new::<K>(&bounds)
            }
        }
    )*};
}

from_bounds!(ops::Range<K>, ops::RangeInclusive<K>, ops::RangeFrom<K>);
from_bounds!(
    ops::RangeTo<K>,
    ops::RangeToInclusive<K>,
    (Bound<K>, Bound<K>)
);

impl From<ops::RangeFull> for KeyRange {
    fn from(_: ops::RangeFull) -> Self {
        Self::default()
    }
}
