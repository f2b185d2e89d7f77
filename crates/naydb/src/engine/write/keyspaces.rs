//! Creates, configures and drops keyspaces. Each is one change of the manifest.

use std::sync::Arc;

use crate::base::entry::SeqNo;
use crate::base::error::{Error, Result};
use crate::base::limits::{MAX_NAME_BYTES, check_size};
use crate::base::options::KeyspaceOptions;
use crate::engine::store::{Store, Writer};
use crate::engine::{flush, logs};
use crate::tree::keyspace::{DEFAULT_KEYSPACE_ID, Identity, KeyspaceMeta};

pub(crate) fn find(store: &Store, name: &str) -> Result<KeyspaceMeta> {
    let views = store.timeline.views();
    let view = views
        .by_id
        .iter()
        .find(|view| view.meta.identity.name == name);
    view.map(|view| view.meta.clone())
        .ok_or_else(|| Error::NoKeyspace {
            name: name.to_owned(),
        })
}

/// Finds or creates a keyspace. `options`, if given, replace the ones that it remembers.
pub(crate) fn open(
    store: &Store,
    name: &str,
    options: Option<&KeyspaceOptions>,
) -> Result<Arc<Identity>> {
    check_size("keyspace name", name.len(), MAX_NAME_BYTES)?;
    if name.is_empty() {
        return Err(Error::invalid("a keyspace's name must not be empty"));
    }
    if let Some(options) = options {
        options.validate()?;
        let state = store.state();
        let remembered = state.manifest.keyspaces.values().map(|it| &it.options);
        store.options.check_filter_of(options, remembered)?;
    }
    if let Ok(keyspace) = find(store, name)
        && options.is_none_or(|options| *options == keyspace.options)
    {
        return Ok(keyspace.identity);
    }

    let writer = store.writer.lock();
    let seq = prepare_change(store, &writer)?;
    let keyspace = find(store, name).unwrap_or_else(|_| {
        let manifest = &store.state().manifest;
        let inherited = manifest.keyspaces[&DEFAULT_KEYSPACE_ID].options.clone();
        KeyspaceMeta::empty(manifest.next_keyspace, name.to_owned(), inherited)
    });
    let identity = keyspace.identity.clone();
    store.commit_manifest(&[], |manifest| {
        manifest.last_seq = seq;
        manifest.next_keyspace = manifest.next_keyspace.max(identity.id + 1);
        let keyspace = manifest.keyspaces.entry(identity.id).or_insert(keyspace);
        if let Some(options) = options {
            keyspace.options = options.clone();
        }
    })?;
    Ok(identity)
}

pub(crate) fn remove(store: &Store, name: &str) -> Result<()> {
    let writer = store.writer.lock();
    store.health.check_writable()?;
    let id = find(store, name)?.identity.id;
    if id == DEFAULT_KEYSPACE_ID {
        return Err(Error::invalid(
            "the default keyspace cannot be dropped, only cleared",
        ));
    }
    let seq = prepare_change(store, &writer)?;
    store.commit_manifest(&[], |manifest| {
        manifest.last_seq = seq;
        manifest.keyspaces.remove(&id);
    })?;
    drop(writer);
    free_space(store);
    Ok(())
}

/// Returns the sequence number for a change to a keyspace, which its commit must make the manifest's
/// `last_seq`. A follower that reads the logs with an older manifest finds that number missing, and stops.
pub(super) fn prepare_change(store: &Store, writer: &Writer) -> Result<SeqNo> {
    // A manifest is durable at once, and a crash must not keep this change but lose an earlier write.
    logs::sync_locked(store, writer)?;
    Ok(store.timeline.published() + 1)
}

/// Deletes the tables of a keyspace that is gone, and the logs too if they were mostly its own.
pub(super) fn free_space(store: &Store) {
    store.delete_obsolete();
    if flush::logs_are_mostly_dead(store) {
        // The keyspace is gone either way, and a flush that fails is reported as such.
        let _ = flush::flush_all(store);
    }
}
