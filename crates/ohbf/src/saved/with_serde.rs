//! Serde sees a filter as the byte string of its saved format, checksum and all.

use std::fmt;

use serde::de::{self, Deserialize, Deserializer, SeqAccess, Visitor};
use serde::ser::{Serialize, Serializer};

use crate::atomic::AtomicFilter;
use crate::error::Error;
use crate::filter::Filter;
use crate::scalable::{AtomicScalableFilter, ScalableFilter};

macro_rules! as_saved_bytes {
    ($type:ty) => {
        impl Serialize for $type {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.serialize_bytes(&self.to_bytes())
            }
        }

        impl<'de> Deserialize<'de> for $type {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                // Some formats lend out only short byte strings, so ask for an owned one.
                deserializer.deserialize_byte_buf(Loader(Self::from_bytes))
            }
        }
    };
}

as_saved_bytes!(Filter);
as_saved_bytes!(AtomicFilter);
as_saved_bytes!(ScalableFilter);
as_saved_bytes!(AtomicScalableFilter);

struct Loader<T>(fn(&[u8]) -> Result<T, Error>);

impl<'de, T> Visitor<'de> for Loader<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the bytes of a saved filter")
    }

    fn visit_bytes<E: de::Error>(self, bytes: &[u8]) -> Result<T, E> {
        (self.0)(bytes).map_err(E::custom)
    }

    /// Formats without byte strings, such as JSON, hold a list of numbers.
    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<T, A::Error> {
        let mut bytes = Vec::new();
        while let Some(byte) = list.next_element()? {
            bytes.push(byte);
        }
        self.visit_bytes(&bytes)
    }
}
