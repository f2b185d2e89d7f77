//! The writes that depend on what their key holds: compare-and-swap, and the update that is built on it.

use std::slice;
use std::sync::Arc;

use super::admission::{self, Load};
use super::retry::retry;
use super::{prefetch, write_one};
use crate::base::entry::SeqNo;
use crate::base::error::{Error, Result};
use crate::base::value::Value;
use crate::base::write::Write;
use crate::engine::store::Store;
use crate::engine::tuning::MAX_TRIES;
use crate::tree::keyspace::Identity;

/// Sets `key` to `new` if it holds `expected`, and keeps its deadline. Otherwise it returns what the key
/// does hold.
///
/// If the key held `expected`, with no deadline, at the number `seen_at`, and nothing has been written
/// since, then it is not looked up again.
pub(crate) fn compare_and_swap(
    store: &Store,
    identity: &Arc<Identity>,
    key: &[u8],
    (expected, seen_at): (Option<&[u8]>, Option<SeqNo>),
    new: Option<&[u8]>,
) -> Result<Result<(), Option<Value>>> {
    let write = match new {
        Some(value) => Write::put(key, value, None)?,
        None => Write::delete(key)?,
    };
    let writer = admission::admit(store, slice::from_ref(identity), Load::of(write))?;
    let mut deadline = None;
    if seen_at != Some(store.timeline.published()) {
        let found = store.timeline.read_key(identity, None, |reader| {
            reader.get(key, true, |stored| match expected {
                Some(expected) if expected == stored.value => Ok(stored.deadline),
                _ => Err(Value::from(stored.value)),
            })
        })?;
        match found {
            Some(Ok(found)) => deadline = found,
            None if expected.is_none() => {}
            found => return Ok(Err(found.and_then(Result::err))),
        }
    }
    write_one(store, writer, identity, write.until(deadline)).map(Ok)
}

/// Sets `key` to what `change` makes of its value. `change` runs with no lock held, so it may do anything,
/// and it runs again if the value has changed meanwhile.
pub(crate) fn update<V: AsRef<[u8]>>(
    store: &Store,
    identity: &Arc<Identity>,
    key: &[u8],
    mut change: impl FnMut(Option<&[u8]>) -> Option<V>,
) -> Result<Option<V>> {
    // The write needs the memtable's index in any case, so that cache miss can overlap with the filter's.
    prefetch(store, [(identity.id, key)]);
    let attempt = || {
        let seq = store.timeline.published();
        let found = store.timeline.read_key(identity, None, |reader| {
            reader.get(key, true, |it| (Value::from(it.value), it.deadline))
        })?;
        let (old, deadline) = found.unzip();
        let new = change(old.as_deref());
        // A value with a deadline can go without any write.
        let expected = (old.as_deref(), deadline.flatten().is_none().then_some(seq));
        let new_bytes = new.as_ref().map(V::as_ref);
        let swapped = compare_and_swap(store, identity, key, expected, new_bytes)?;
        Ok(swapped.is_ok().then_some(new))
    };
    retry(store, attempt, |it: &Result<_>| matches!(it, Ok(None)))?.ok_or_else(|| {
        Error::invalid(format!(
            "the key changed during each of {MAX_TRIES} tries to update it: the closure of an \
             update must not write its own key"
        ))
    })
}
