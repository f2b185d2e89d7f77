//! What a script asks of a store, and naydb's answers.

use naydb::Db;

use super::digest::{Answers, digest};
use crate::error::Error;

/// One thread's handle to a store, with whatever the store lets a caller reuse between requests.
///
/// Reads return a [`digest`] or lend their rows, so that no store has to copy its bytes.
///
/// # Errors
///
/// Every call fails if the store does. Those with a default fail unless the store overrides them.
pub trait Session {
    /// The store's failures, and a script's complaints about its answers.
    type Error: From<Error>;

    /// The digest of the key's value.
    fn get(&mut self, key: &[u8]) -> Result<Option<u64>, Self::Error>;

    /// Lends `visit` up to `rows` keys and values, from `start` on.
    fn scan(&mut self, start: &[u8], rows: usize, visit: Visit) -> Result<(), Self::Error>;

    /// The digests of the values found, in the order of `keys`.
    fn multi_get(&mut self, _keys: &[&[u8]]) -> Result<Answers, Self::Error> {
        Err(Error::Unsupported("batched get").into())
    }

    /// Stores a value, in the log but without a sync.
    fn put(&mut self, _key: &[u8], _value: &[u8]) -> Result<(), Self::Error> {
        Err(Error::Unsupported("logged put").into())
    }

    /// Removes a key, in the log but without a sync.
    fn delete(&mut self, _key: &[u8]) -> Result<(), Self::Error> {
        Err(Error::Unsupported("logged delete").into())
    }
}

/// Takes the key and the value of each row of a scan.
pub type Visit<'a> = &'a mut dyn FnMut(&[u8], &[u8]);

impl Session for &Db {
    type Error = Error;

    #[inline]
    fn get(&mut self, key: &[u8]) -> Result<Option<u64>, Error> {
        Ok(naydb::Keyspace::get(self, key)?.map(|value| digest(&value)))
    }

    fn scan(&mut self, start: &[u8], rows: usize, visit: Visit) -> Result<(), Error> {
        for row in self.range(start..).take(rows) {
            let (key, value) = row?;
            visit(&key, &value);
        }
        Ok(())
    }

    fn put(&mut self, key: &[u8], value: &[u8]) -> Result<(), Error> {
        Ok(naydb::Keyspace::put(self, key, value)?)
    }

    fn delete(&mut self, key: &[u8]) -> Result<(), Error> {
        Ok(naydb::Keyspace::delete(self, key)?)
    }
}
