//! The dictionaries that the parts of an ingestion share for one keyspace.
//!
//! Each one costs a training, and many would not stay in the CPU's cache. So a part first tries those of
//! the other parts, and those that it can borrow from the keyspace. But a dictionary holds pieces of
//! values, and an ingestion must not bring back what `compact` or `clear` has erased. So a replacement
//! borrows none, and a commit [checks](Dictionaries::may_hold_erased_values) what has been borrowed.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use parking_lot::Mutex;

use super::window::Window;
use crate::base::error::Result;
use crate::engine::store::Store;
use crate::engine::tuning::{MIN_WINDOW_VALUE_BYTES, PARTS_IN_JOB, SHARED_CODECS, WINDOW_BYTES};
use crate::table::codec::Codec;
use crate::table::tokens::Dictionary;
use crate::tree::dictionaries::in_use;
use crate::tree::keyspace::Identity;

pub(crate) struct Dictionaries {
    pub identity: Arc<Identity>,
    may_borrow: bool,
    /// Held while a codec is chosen, so that parts which start together train once between them.
    chosen: Mutex<Chosen>,
}

#[derive(Default)]
struct Chosen {
    /// The latest first, each with the size of the job that it was first chosen for.
    latest: VecDeque<(Codec, u64)>,
    borrowed_ids: BTreeSet<u64>,
    /// The values of all small parts so far, and how far that must get before one may train again.
    small_bytes: u64,
    next_training: u64,
}

impl Dictionaries {
    pub(super) fn new(identity: &Arc<Identity>, may_borrow: bool) -> Self {
        Self {
            identity: identity.clone(),
            may_borrow,
            chosen: Mutex::default(),
        }
    }

    /// The codec for a part from `window` on. `current` is the one that it has used so far.
    pub(super) fn for_long_part(
        &self,
        store: &Store,
        table_bytes: u64,
        window: &Window,
        current: &Codec,
    ) -> Result<Codec> {
        let (sizes, current) = ((WINDOW_BYTES, table_bytes), current.dictionary.clone());
        self.choose(store, &mut self.chosen.lock(), sizes, window, current)
    }

    /// The codec for a part that is all in `window`. Small parts train only as often as one long part
    /// would, and in between each takes the best of the latest codecs.
    pub(super) fn for_small_part(
        &self,
        store: &Store,
        table_bytes: u64,
        window: &Window,
    ) -> Result<Codec> {
        let (bytes, mut chosen) = (window.value_bytes, self.chosen.lock());
        chosen.small_bytes += bytes;
        let so_far = chosen.small_bytes.min(WINDOW_BYTES);
        if chosen.small_bytes >= chosen.next_training {
            chosen.next_training = chosen.small_bytes + so_far;
            let job_bytes = so_far.min(PARTS_IN_JOB * bytes);
            self.choose(store, &mut chosen, (job_bytes, table_bytes), window, None)?;
        }
        let mut codecs = vec![Codec::unsampled(None)];
        codecs.extend(chosen.latest.iter().map(|it| it.0.clone()));
        drop(chosen);
        let sample = window.sample(MIN_WINDOW_VALUE_BYTES / 4);
        let size = |codec: &Codec| codec.clone().estimate((bytes, table_bytes), &sample) as u64;
        // Of equals, this takes a chosen one, which knows whether LZ4 is worth trying.
        Ok(codecs
            .into_iter()
            .rev()
            .min_by_key(size)
            .unwrap_or_default())
    }

    fn choose(
        &self,
        store: &Store,
        chosen: &mut Chosen,
        sizes @ (job_bytes, _): (u64, u64),
        window: &Window,
        current: Option<Arc<Dictionary>>,
    ) -> Result<Codec> {
        let tree = store
            .timeline
            .views()
            .get(&self.identity)?
            .meta
            .tree
            .clone();
        // A dictionary that was made for much less data has too few tokens, which a trial cannot show.
        let is_enough = |bytes: u64| bytes > job_bytes / 2;
        let borrows = self.may_borrow
            && store.compact_calls.load(SeqCst) == 0
            && is_enough(tree.tables().map(|it| it.meta.uncompressed_bytes()).sum());
        let latest = chosen.latest.iter().filter(|it| is_enough(it.1));
        let known = current
            .into_iter()
            .chain(latest.filter_map(|it| it.0.dictionary.clone()))
            .chain(in_use(tree.tables().filter(|_| borrows)));
        let mut tried = BTreeSet::new();
        let known = known.filter(|it| tried.insert(it.id));
        let codec = Codec::choose(sizes, known, |bytes| Ok(window.sample(bytes)))?;

        let id = codec.dictionary_id();
        if id != 0 && tree.tables().any(|it| it.meta.dictionary_id == id) {
            chosen.borrowed_ids.insert(id);
        }
        let place = chosen
            .latest
            .iter()
            .position(|it| it.0.dictionary_id() == id);
        let earlier = place.and_then(|it| chosen.latest.remove(it));
        let job_bytes = earlier.map_or(job_bytes, |it| it.1);
        chosen.latest.push_front((codec.clone(), job_bytes));
        chosen.latest.truncate(SHARED_CODECS);
        Ok(codec)
    }

    pub(super) fn has_borrowed(&self, id: u64) -> bool {
        self.chosen.lock().borrowed_ids.contains(&id)
    }

    /// Whether the keyspace has got rid of a borrowed dictionary, or may be about to. If not, and the
    /// caller holds the writer's lock until its commit, any later `compact` covers the new tables too.
    pub(super) fn may_hold_erased_values(&self, store: &Store) -> bool {
        // Asked first, or the tree could be from before a `compact` that has ended since.
        let is_compacting = store.compact_calls.load(SeqCst) > 0;
        let borrowed_ids = self.chosen.lock().borrowed_ids.clone();
        let views = store.timeline.views();
        views.find(&self.identity).is_some_and(|view| {
            let is_kept = |&id: &u64| view.tree().tables().any(|it| it.meta.dictionary_id == id);
            borrowed_ids.iter().any(|id| is_compacting || !is_kept(id))
        })
    }
}
