//! The bytes that reads return.

use std::borrow::Borrow;
use std::cell::RefCell;
use std::cmp::Ordering;
use std::hash::{Hash, Hasher};
use std::num::NonZeroUsize;
use std::ops::Deref;
use std::{fmt, mem};

use super::buffer::word_from;

/// Moving a larger [`Value`] about costs more than an allocation does.
const INLINE_BYTES: usize = 24;

/// A key returned by a scan.
pub type Key = Value;

/// Bytes read from the store. It dereferences to `[u8]` and compares with strings and bytes.
///
/// A value is a copy, so it pins no file and readers share no reference count. Short ones are
/// held inline and cost no allocation.
///
/// ```
/// let value = naydb::Value::from("blue");
/// assert_eq!(value, "blue");
/// assert_eq!(std::str::from_utf8(&value), Ok("blue"));
/// ```
#[derive(Clone)]
pub struct Value(Repr);

#[derive(Clone)]
enum Repr {
    /// `len` is the length plus one. That leaves 0 free to mark the other variant, so the enum needs no
    /// tag of its own.
    Inline {
        len: NonZeroUsize,
        bytes: Aligned,
    },
    Heap(Heap),
}

/// The inline bytes, aligned so that the compiler moves them in whole words.
#[derive(Clone)]
#[repr(align(8))]
struct Aligned([[u8; 8]; INLINE_BYTES / 8]);

/// Bytes whose allocation serves the thread's next value once they are dropped. Most programs drop each
/// value before they read the next, and this takes half the instructions of `malloc` and `free`.
#[derive(Clone)]
struct Heap(Vec<u8>);

/// A larger allocation is freed.
const MAX_SPARE_BYTES: usize = 4096;
/// A value takes over an allocation of at most twice its size and this much more.
const SLACK_BYTES: usize = 128;

thread_local! {
    /// The allocations of the last two values that the thread dropped, newest first. A scan's row needs
    /// both if its key is long.
    static SPARES: RefCell<[Vec<u8>; 2]> = const { RefCell::new([Vec::new(), Vec::new()]) };
}

impl Heap {
    #[inline(always)]
    fn copy_of(source: &[u8]) -> Self {
        let fitting = source.len()..2 * source.len() + SLACK_BYTES;
        let spare = SPARES.try_with(|spares| {
            let mut spares = spares.try_borrow_mut().ok()?;
            spares
                .iter_mut()
                .find(|it| fitting.contains(&it.capacity()))
                .map(mem::take)
        });
        let mut bytes = match spare {
            Ok(Some(spare)) => spare,
            _ => Vec::with_capacity(source.len()),
        };
        bytes.clear();
        bytes.extend_from_slice(source);
        Self(bytes)
    }
}

impl Drop for Heap {
    /// Swaps its allocation for the thread's oldest spare, which is then freed in its place.
    fn drop(&mut self) {
        let _ = SPARES.try_with(|spares| {
            if self.0.capacity() <= MAX_SPARE_BYTES
                && let Ok([newer, older]) = spares.try_borrow_mut().as_deref_mut()
            {
                mem::swap(newer, &mut self.0);
                if self.0.capacity() > 0 {
                    mem::swap(older, &mut self.0);
                }
            }
        });
    }
}

impl Value {
    /// The bytes, for where `&*value` would not do.
    ///
    /// ```
    /// let found = Some(naydb::Value::from("blue"));
    /// assert_eq!(found.as_ref().map(naydb::Value::as_slice), Some(&b"blue"[..]));
    /// ```
    #[inline]
    #[must_use]
    pub fn as_slice(&self) -> &[u8] {
        self
    }
}

impl From<&[u8]> for Value {
    #[inline(always)]
    fn from(source: &[u8]) -> Self {
        if source.len() > INLINE_BYTES {
            return Self(Repr::Heap(Heap::copy_of(source)));
        }
        // Bytes that `memcpy` has just stored would stall the CPU when the value is moved.
        let words = [
            word_from(source, 0),
            word_from(source, 8),
            word_from(source, 16),
        ];
        Self(Repr::Inline {
            len: NonZeroUsize::MIN.saturating_add(source.len()),
            bytes: Aligned(words),
        })
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        text.as_bytes().into()
    }
}

impl<const N: usize> From<&[u8; N]> for Value {
    fn from(bytes: &[u8; N]) -> Self {
        bytes[..].into()
    }
}

impl From<Vec<u8>> for Value {
    fn from(bytes: Vec<u8>) -> Self {
        Self(Repr::Heap(Heap(bytes)))
    }
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        text.into_bytes().into()
    }
}

impl From<Value> for Vec<u8> {
    fn from(value: Value) -> Self {
        match value.0 {
            Repr::Heap(mut bytes) => mem::take(&mut bytes.0),
            Repr::Inline { .. } => value.to_vec(),
        }
    }
}

impl Default for Value {
    fn default() -> Self {
        "".into()
    }
}

impl Deref for Value {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match &self.0 {
            Repr::Inline { len, bytes } => &bytes.0.as_flattened()[..len.get() - 1],
            Repr::Heap(bytes) => &bytes.0,
        }
    }
}

impl AsRef<[u8]> for Value {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl Borrow<[u8]> for Value {
    fn borrow(&self) -> &[u8] {
        self
    }
}

impl<T: AsRef<[u8]> + ?Sized> PartialEq<T> for Value {
    #[inline]
    fn eq(&self, other: &T) -> bool {
        **self == *other.as_ref()
    }
}

impl Eq for Value {}

impl PartialOrd for Value {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Value {
    fn cmp(&self, other: &Self) -> Ordering {
        (**self).cmp(&**other)
    }
}

impl Hash for Value {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (**self).hash(state);
    }
}

impl fmt::Debug for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "b\"{}\"", self.escape_ascii())
    }
}

#[cfg(feature = "serde")]
impl serde::Serialize for Value {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_holds_its_own_bytes_whatever_was_dropped_before() {
        let (mut rng, mut kept) = (fastrand::Rng::with_seed(1), Vec::new());
        for _ in 0..5000 {
            let most = [30, 300, 2 * MAX_SPARE_BYTES][rng.usize(..3)];
            let mut bytes = vec![0; rng.usize(..most)];
            rng.fill(&mut bytes);
            kept.push((Value::from(&bytes[..]), bytes));
            while !kept.is_empty() && rng.bool() {
                let (value, bytes) = kept.swap_remove(rng.usize(..kept.len()));
                assert_eq!(value, bytes);
                if rng.u8(..8) == 0 {
                    let owned = Vec::from(value);
                    assert!(owned == bytes && owned.capacity() < 2 * bytes.len() + SLACK_BYTES);
                }
            }
        }
    }
}
