//! Stores openraft's and the application's types as MessagePack.
//!
//! Fields go by name, so a type may gain optional ones.
//!
//! No format keeps every value: MessagePack turns `Some(None)` into `None`, and serde drops the
//! scope of an IPv6 address before any format sees it. So each record is read back and compared
//! before it is stored.

use std::fmt::{self, Debug, Write};
use std::io;

use naydb::Keyspace;
use rmp_serde::{Deserializer, Serializer};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Starts a record whose values chose their human-readable forms, such as text for an address. No
/// MessagePack value starts with this byte.
const READABLE: u8 = 0xc1;

/// Returns bytes that decode to a value equal to `record`.
pub(crate) fn encode<T: Serialize + DeserializeOwned + PartialEq + Debug>(
    record: &T,
) -> io::Result<Vec<u8>> {
    encode_checked(record, |read: T| is_intact(&read, record))
}

/// Whether `read` has all that `written` had.
///
/// A value that holds a NaN is unequal even to itself, so then the two are compared as `Debug` prints
/// them. The order of the text is ignored, since a hash map prints its pairs in any order.
pub(crate) fn is_intact<T: PartialEq + Debug>(read: &T, written: &T) -> bool {
    read == written || (written.ne(written) && ByteCounts::of(read) == ByteCounts::of(written))
}

/// How often each byte occurs in a value's `Debug` text.
#[derive(PartialEq)]
struct ByteCounts([u64; 256]);

impl ByteCounts {
    fn of(value: &impl Debug) -> Self {
        let mut counts = Self([0; 256]);
        let _ = write!(counts, "{value:?}");
        counts
    }
}

impl Write for ByteCounts {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for byte in text.bytes() {
            self.0[usize::from(byte)] += 1;
        }
        Ok(())
    }
}

/// Returns bytes of `record` that decode to a value which `is_equal` accepts.
pub(crate) fn encode_checked<T: DeserializeOwned>(
    record: &impl Serialize,
    is_equal: impl Fn(T) -> bool,
) -> io::Result<Vec<u8>> {
    let checked = |bytes: Result<Vec<u8>, rmp_serde::encode::Error>| {
        let bytes = bytes.map_err(|cause| format!("it cannot be encoded: {cause}"))?;
        match parse(&bytes).map(&is_equal) {
            Ok(true) => Ok(bytes),
            Ok(false) => Err("it would read back as an unequal value".to_owned()),
            Err(cause) => Err(format!("it would not read back: {cause}")),
        }
    };
    // Within a tagged enum or a flattened field, serde reads only the human-readable forms.
    checked(rmp_serde::to_vec_named(record))
        .or_else(|problem| checked(to_readable(record)).map_err(|_| problem))
        .map_err(|problem| io::Error::new(io::ErrorKind::InvalidInput, problem))
}

fn to_readable(record: &impl Serialize) -> Result<Vec<u8>, rmp_serde::encode::Error> {
    let mut serializer = Serializer::new(vec![READABLE])
        .with_struct_map()
        .with_human_readable();
    record.serialize(&mut serializer)?;
    Ok(serializer.into_inner())
}

fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, rmp_serde::decode::Error> {
    match bytes {
        [READABLE, rest @ ..] => {
            T::deserialize(&mut Deserializer::from_read_ref(rest).with_human_readable())
        }
        _ => rmp_serde::from_slice(bytes),
    }
}

/// `keyspace` and `key` say where `bytes` are from.
pub(crate) fn decode<T: DeserializeOwned>(
    keyspace: &Keyspace,
    key: &[u8],
    bytes: &[u8],
) -> io::Result<T> {
    parse(bytes).map_err(|cause| {
        let (key, name) = (key.escape_ascii(), keyspace.name());
        invalid(format!(
            "cannot decode \"{key}\" in keyspace {name:?}: {cause}"
        ))
    })
}

pub(crate) fn read<T: DeserializeOwned>(keyspace: &Keyspace, key: &[u8]) -> io::Result<Option<T>> {
    keyspace
        .get_with(key, |bytes| decode(keyspace, key, bytes))?
        .transpose()
}

pub(crate) fn invalid(problem: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, problem.into())
}

/// Passes over a write that a store which is open only for reading can do without.
pub(crate) fn unless_read_only(written: io::Result<()>) -> io::Result<()> {
    match written.map_err(io::Error::downcast::<naydb::Error>) {
        Ok(()) | Err(Ok(naydb::Error::ReadOnly)) => Ok(()),
        Err(error) => Err(error.map_or_else(|other| other, io::Error::from)),
    }
}
