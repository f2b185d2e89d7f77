//! Creates, configures, clears and drops keyspaces. Each is one change of the manifest.

use std::sync::Arc;

use parking_lot::MutexGuard;

use crate::base::error::{Error, Result};
use crate::base::limits::{MAX_NAME_BYTES, check_size};
use crate::base::options::KeyspaceOptions;
use crate::engine::store::{Store, Writer};
use crate::engine::write::expected_keys;
use crate::tree::view::{DEFAULT_KEYSPACE_ID, Tree, View};

pub(crate) fn find(store: &Store, name: &str) -> Result<Arc<Tree>> {
    let tree = store
        .state()
        .trees()
        .find(|tree| tree.name == name)
        .cloned();
    tree.ok_or_else(|| Error::NoKeyspace {
        name: name.to_owned(),
    })
}

/// Finds or creates a keyspace. `options`, if given, replace the ones that it remembers.
pub(crate) fn open(
    store: &Store,
    name: &str,
    options: Option<&KeyspaceOptions>,
) -> Result<Arc<Tree>> {
    check_size("keyspace name", name.len(), MAX_NAME_BYTES)?;
    if name.is_empty() {
        return Err(Error::invalid("a keyspace's name must not be empty"));
    }
    options.map(KeyspaceOptions::validate).transpose()?;
    if let Ok(tree) = find(store, name)
        && options.is_none_or(|options| *options == tree.view().options)
    {
        return Ok(tree);
    }

    let _writer = synced_writer(store)?;
    let existing = find(store, name);
    store.commit(&[], |state| {
        let existing = existing.ok().and_then(|tree| state.view_mut(tree.id));
        if let Some(view) = existing {
            view.options = options.unwrap_or(&view.options).clone();
            return Ok(());
        }
        let options = options
            .unwrap_or(&state.keyspaces[&DEFAULT_KEYSPACE_ID].1.options)
            .clone();
        let view = Arc::new(View::empty(
            options,
            expected_keys(&store.options, state.keyspaces.len() + 1),
        )?);
        let id = state.next_keyspace;
        state.next_keyspace += 1;
        state
            .keyspaces
            .insert(id, (Tree::new(id, name.to_owned(), view.clone()), view));
        Ok(())
    })?;
    find(store, name)
}

/// A clear takes a sequence number. The logs still hold the older writes, and recovery skips them.
pub(crate) fn clear(store: &Store, tree: &Tree) -> Result<()> {
    let writer = synced_writer(store)?;
    tree.live_view()?;
    let seq = store.snapshots.published() + 1;
    store.commit(&[], |state| {
        let expected_keys = expected_keys(&store.options, state.keyspaces.len());
        if let Some((_, view)) = state.keyspaces.get_mut(&tree.id) {
            let empty = Arc::new(View {
                cleared_at: seq,
                ..View::empty(view.options.clone(), expected_keys)?
            });
            store
                .snapshots
                .remember_cleared(tree.id, seq, std::mem::replace(view, empty));
        }
        Ok(())
    })?;
    store.snapshots.publish(seq);
    drop(writer);
    store.snapshots.forget_cleared();
    store.sweep();
    Ok(())
}

pub(crate) fn remove(store: &Store, name: &str) -> Result<()> {
    let writer = synced_writer(store)?;
    let tree = find(store, name)?;
    if tree.id == DEFAULT_KEYSPACE_ID {
        return Err(Error::invalid(
            "the default keyspace cannot be dropped, only cleared",
        ));
    }
    store.commit(&[], |state| {
        state.keyspaces.remove(&tree.id);
        Ok(())
    })?;
    drop(writer);
    store.sweep();
    Ok(())
}

/// A manifest is durable at once, so the writes before it must be too: a crash may not keep a
/// later change and lose an earlier one.
fn synced_writer(store: &Store) -> Result<MutexGuard<'_, Writer>> {
    let writer = store.writer.lock();
    store.guarded(|| writer.log()?.sync())?;
    Ok(writer)
}
