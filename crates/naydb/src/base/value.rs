//! The bytes that reads return.

use std::borrow::Borrow;
use std::cell::Cell;
use std::cmp::Ordering;
use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::{fmt, mem};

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
    Inline { len: u32, bytes: Aligned },
    Heap(Heap),
}

/// The compiler then moves it in whole words.
#[derive(Clone)]
#[repr(align(8))]
struct Aligned([[u8; 8]; INLINE_BYTES / 8]);

/// Bytes whose allocation serves the thread's next value once they are dropped. Most programs drop each
/// value before they read the next, and `malloc` and `free` would be a sixth of a hit or of a scan's row.
#[derive(Clone)]
struct Heap(Vec<u8>);

/// A larger allocation is freed.
const MAX_SPARE_BYTES: usize = 4096;
/// A value takes over an allocation of at most twice its size and this much more.
const SLACK_BYTES: usize = 128;

thread_local!(static SPARE: Cell<Vec<u8>> = const { Cell::new(Vec::new()) });

impl Heap {
    #[inline(always)]
    fn copy_of(source: &[u8]) -> Self {
        let mut spare = SPARE.try_with(Cell::take).unwrap_or_default();
        if !(source.len()..=2 * source.len() + SLACK_BYTES).contains(&spare.capacity()) {
            spare = Vec::with_capacity(source.len());
        }
        spare.clear();
        spare.extend_from_slice(source);
        Self(spare)
    }
}

impl Drop for Heap {
    #[inline(always)]
    fn drop(&mut self) {
        if self.0.capacity() <= MAX_SPARE_BYTES {
            let _ = SPARE.try_with(|spare| spare.set(mem::take(&mut self.0)));
        }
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
        let words = [0, 8, 16].map(|start| word_from(source, start).to_le_bytes());
        Self(Repr::Inline {
            len: source.len() as u32,
            bytes: Aligned(words),
        })
    }
}

/// Up to eight of `bytes` from `start`, the first lowest. A value that is put together in registers is
/// quicker than one that `memcpy` fills, which the CPU cannot move on until those stores are done.
#[inline(always)]
fn word_from(bytes: &[u8], start: usize) -> u64 {
    let rest = bytes.get(start..).unwrap_or_default();
    match (rest.first_chunk(), bytes.last_chunk()) {
        (Some(&word), _) => u64::from_le_bytes(word),
        (None, Some(&last)) => u64::from_le_bytes(last) >> 8 >> (8 * (7 - rest.len())),
        (None, None) => rest
            .iter()
            .rfold(0, |word, &byte| word << 8 | u64::from(byte)),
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
            Repr::Inline { len, bytes } => &bytes.0.as_flattened()[..*len as usize],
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
