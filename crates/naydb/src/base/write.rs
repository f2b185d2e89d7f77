//! A put, delete or range delete, as a user asks for it.

use super::clock::Timestamp;
use super::entry::{Entry, Kind};
use super::error::Result;
use super::limits::{MAX_KEY_BYTES, MAX_VALUE_BYTES, check_size};
use super::range::KeyRange;

/// One write that is within the limits of size. A batch gives it a sequence number, which makes it
/// an [`Entry`].
#[derive(Clone, Copy)]
pub(crate) struct Write<'a> {
    pub key: &'a [u8],
    pub kind: Kind,
    deadline: Option<Timestamp>,
    value: &'a [u8],
}

impl<'a> Write<'a> {
    #[inline]
    pub fn put(key: &'a [u8], value: &'a [u8], deadline: Option<Timestamp>) -> Result<Self> {
        check_size("key", key.len(), MAX_KEY_BYTES)?;
        check_size("value", value.len(), MAX_VALUE_BYTES)?;
        Ok(Self {
            key,
            kind: deadline.map_or(Kind::Value, |_| Kind::ExpiringValue),
            deadline,
            value,
        })
    }

    #[inline]
    pub fn delete(key: &'a [u8]) -> Result<Self> {
        let kind = Kind::Tombstone;
        Self::put(key, &[], None).map(|put| Self { kind, ..put })
    }

    pub fn delete_range(range: &'a KeyRange) -> Self {
        // An entry's empty value means "no end", so an empty range is written with other bounds.
        let (start, end): (&[u8], &[u8]) = if range.is_empty() {
            (&[0], &[0])
        } else {
            (&range.start, range.end.as_deref().unwrap_or_default())
        };
        Self {
            key: start,
            kind: Kind::RangeTombstone,
            deadline: None,
            value: end,
        }
    }

    /// The same with `deadline`, if there is one and this is a put.
    pub fn until(self, deadline: Option<Timestamp>) -> Self {
        match deadline {
            Some(_) if self.kind.is_put() => Self {
                kind: Kind::ExpiringValue,
                deadline,
                ..self
            },
            _ => self,
        }
    }

    /// The write that made `entry`.
    pub fn of(entry: Entry<'a>) -> Self {
        Self {
            key: entry.key,
            kind: entry.kind,
            // An entry's value starts with its deadline already.
            deadline: None,
            value: entry.value,
        }
    }

    /// The size of the value that its entry holds, which includes any deadline.
    #[inline]
    pub fn stored_len(&self) -> usize {
        self.deadline.map_or(0, |_| size_of::<Timestamp>()) + self.value.len()
    }

    /// That value, which is put together in `scratch` if it has a deadline.
    #[inline]
    pub fn stored<'s>(&self, scratch: &'s mut Vec<u8>) -> &'s [u8]
    where
        'a: 's,
    {
        if self.deadline.is_none() {
            return self.value;
        }
        scratch.clear();
        self.store_in(scratch);
        scratch
    }

    /// Appends that value to `out`.
    #[inline]
    pub fn store_in(&self, out: &mut Vec<u8>) {
        if let Some(deadline) = self.deadline {
            out.extend(deadline.to_le_bytes());
        }
        out.extend_from_slice(self.value);
    }
}
