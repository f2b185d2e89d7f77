//! The bytes that reads return.

use std::borrow::Borrow;
use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Deref;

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
    Inline { len: u8, bytes: Aligned },
    Heap(Box<[u8]>),
}

/// The compiler then moves it in whole words.
#[derive(Clone)]
#[repr(align(8))]
struct Aligned([u8; INLINE_BYTES]);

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
    #[inline]
    fn from(source: &[u8]) -> Self {
        if source.len() > INLINE_BYTES {
            return Self(Repr::Heap(source.into()));
        }
        let mut bytes = [0; INLINE_BYTES];
        bytes[..source.len()].copy_from_slice(source);
        Self(Repr::Inline {
            len: source.len() as u8,
            bytes: Aligned(bytes),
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
        Self(Repr::Heap(bytes.into()))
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
            Repr::Heap(bytes) => bytes.into(),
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
            Repr::Inline { len, bytes } => &bytes.0[..usize::from(*len)],
            Repr::Heap(bytes) => bytes,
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
