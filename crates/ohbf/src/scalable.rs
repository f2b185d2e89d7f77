//! The filters that grow: one for a single owner and one to share, both over the same chain.

use std::fmt;
use std::hash::Hash;

use crate::batch::Lookahead;
use crate::calls::lookups;
use crate::chain::Chain;
use crate::error::Error;
use crate::growth::{ScalableInfo, ScalableOptions};
use crate::hashing::seeded_hash;
use crate::layer::Layer;
use crate::view::Probe;

/// A Bloom filter for an unknown number of keys: a chain of ever larger and stricter layers whose
/// rates add up to less than one budget (Almeida et al., 2007). One hash serves all layers.
///
/// The budget bounds the false-positive rate and nothing else. Memory grows with the keys, keys
/// cannot be deleted, and someone who picks queries after seeing answers can exceed it, if only
/// by repeating one false positive.
///
/// ```
/// let mut seen = ohbf::ScalableFilter::new(100, 0.01)?;
/// assert!(seen.insert("first")?);
/// assert!(!seen.insert("first")?);
/// for id in 0..10_000u32 {
///     seen.insert_value(id)?;
/// }
/// assert!(seen.contains("first") && seen.contains_value(7u32));
///
/// let info = seen.info();
/// assert!(info.layers.len() > 1 && info.predicted_rate < 0.01);
/// assert!(info.layers.iter().all(|layer| layer.predicted_rate <= layer.budget));
/// # Ok::<(), ohbf::Error>(())
/// ```
#[derive(Clone)]
pub struct ScalableFilter(pub(crate) Chain);

/// A [`ScalableFilter`] that takes inserts through `&self`, with the same budget and limits.
///
/// A lookup never waits, and one that starts after an insert has returned never misses it. It is
/// quickest while there is one layer, so start with the likely count. Threads that add the same
/// key at the same moment may each be told that it was new, and each use capacity.
///
/// It can be cloned or [saved](Self::write_to) while others insert. The copy holds every key whose
/// insert had returned before the call, and keeps its budget as it grows further. Converting to
/// and from a `ScalableFilter` copies nothing.
///
/// ```
/// use ohbf::AtomicScalableFilter;
///
/// let seen = AtomicScalableFilter::new(100, 0.01)?;
/// seen.insert("before")?;
/// let saved = std::thread::scope(|scope| {
///     scope.spawn(|| seen.insert("meanwhile"));
///     seen.to_bytes()
/// });
/// assert!(seen.contains("before") && seen.contains("meanwhile"));
/// assert!(AtomicScalableFilter::from_bytes(&saved)?.contains("before"));
/// # Ok::<(), ohbf::Error>(())
/// ```
#[derive(Clone)]
pub struct AtomicScalableFilter(pub(crate) Chain);

/// The two differ only in how they insert: with `&mut self`, or with `&self`.
macro_rules! scalable_calls {
    ($type:ident, $insert:ident, &$($mut:tt)?) => {
        impl $type {
            /// A chain that starts with room for `first_capacity` keys and stays within `rate`.
            ///
            /// # Errors
            /// Those of [`Filter::with_rate`](crate::Filter::with_rate).
            pub fn new(first_capacity: u64, rate: f64) -> Result<Self, Error> {
                Self::with_options(ScalableOptions::new(first_capacity, rate))
            }

            /// A chain that grows as `options` say.
            ///
            /// # Errors
            /// Those of [`new`](Self::new), and [`Error::OutOfRange`] for any senseless option.
            pub fn with_options(options: ScalableOptions) -> Result<Self, Error> {
                Chain::new(options).map(Self)
            }

            /// The seed that keys are hashed with.
            #[inline(always)]
            #[must_use]
            pub fn seed(&self) -> u64 {
                self.0.options.seed
            }

            /// Adds a key, and returns whether it was new. One that already tests positive,
            /// rightly or not, changes nothing and uses no capacity.
            ///
            /// # Errors
            /// If the key needs a further layer: [`Error::Full`], [`Error::RateTooLow`],
            /// [`Error::TooLarge`] or [`Error::OutOfMemory`]. The key is then not added, and all
            /// earlier keys stay.
            #[inline]
            pub fn insert(&$($mut)? self, key: impl AsRef<[u8]>) -> Result<bool, Error> {
                self.insert_hash(self.hash(key))
            }

            /// [`insert`](Self::insert) for an integer, a tuple or any other
            /// [`Hash` value](crate::hash_value).
            ///
            /// # Errors
            /// Those of [`insert`](Self::insert).
            #[inline]
            pub fn insert_value(&$($mut)? self, value: impl Hash) -> Result<bool, Error> {
                self.insert_hash(self.hash_value(value))
            }

            /// [`insert`](Self::insert) for a key that is already [hashed](Self::hash). An id is
            /// not a hash: give that to [`insert_value`](Self::insert_value).
            ///
            /// # Errors
            /// Those of [`insert`](Self::insert).
            pub fn insert_hash(&$($mut)? self, hash: u64) -> Result<bool, Error> {
                self.0.$insert(hash)
            }

            /// Adds many keys, reading a few dozen ahead to fetch their blocks.
            ///
            /// # Errors
            /// Those of [`insert`](Self::insert). The keys before the one that failed are added,
            /// and no others.
            pub fn insert_batch(
                &$($mut)? self,
                keys: impl IntoIterator<Item: AsRef<[u8]>>,
            ) -> Result<(), Error> {
                let seed = self.seed();
                self.insert_hashes(keys.into_iter().map(|key| seeded_hash(key.as_ref(), seed)))
            }

            /// [`insert_batch`](Self::insert_batch) for keys that are already hashed.
            ///
            /// # Errors
            /// Those of [`insert_batch`](Self::insert_batch).
            pub fn insert_hashes(
                &$($mut)? self,
                hashes: impl IntoIterator<Item = u64>,
            ) -> Result<(), Error> {
                // A chain that is small now may outgrow the cache during the batch.
                let mut hashes = Lookahead::new(hashes.into_iter(), true);
                while let Some(hash) = hashes.next(|ahead| self.prefetch(ahead)) {
                    self.0.$insert(hash)?;
                }
                Ok(())
            }

            lookups!();

            /// [`contains`](Self::contains) for a key that is already [hashed](Self::hash).
            #[inline(always)]
            #[must_use]
            pub fn contains_hash(&self, hash: u64) -> bool {
                self.0.contains(hash)
            }

            /// Starts to load this hash's first block in every layer, so that a lookup shortly after
            /// does not wait for memory.
            #[inline]
            pub fn prefetch(&self, hash: u64) {
                for layer in self.0.layers() {
                    layer.filter.prefetch(hash);
                }
            }

            /// The block and the bits that a lookup of this hash tests in the oldest layer that
            /// says "maybe", or in the first if none does.
            #[must_use]
            pub fn explain_hash(&self, hash: u64) -> Probe {
                self.0.explain(hash)
            }

            /// Removes all keys and frees all layers but the first, keeping the options.
            pub fn clear(&mut self) {
                self.0.clear();
            }

            /// How many inserts found their key new. It reads no bits.
            #[must_use]
            pub fn count(&self) -> u64 {
                self.0.layers().map(Layer::count).sum()
            }

            /// About how many keys the layers hold, judged by the bits that are set. Reads the
            /// whole filter; [`count`](Self::count) does not.
            #[must_use]
            pub fn estimated_count(&self) -> u64 {
                self.0.layers().map(|layer| layer.filter.estimated_count()).sum()
            }

            /// The share of all layers' bits that are set, from 0 to 1. Reads the whole filter.
            #[must_use]
            pub fn fill(&self) -> f64 {
                self.0.fill()
            }

            /// The chance that an absent key tests positive now, from the bits that are set.
            /// Reads the whole filter.
            #[must_use]
            pub fn predicted_rate(&self) -> f64 {
                self.info().predicted_rate
            }

            /// Capacity, count, memory and rates, in all and for each layer. Reads the whole
            /// filter.
            #[must_use]
            pub fn info(&self) -> ScalableInfo {
                self.0.info()
            }

            fn bytes(&self) -> usize {
                self.0.layers().map(|layer| layer.filter.bytes()).sum()
            }
        }

        impl fmt::Debug for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($type))
                    .field("options", &self.0.options)
                    .field("layers", &self.0.layers().count())
                    .field("count", &self.count())
                    .finish()
            }
        }
    };
}

scalable_calls!(ScalableFilter, insert_mut, &mut);
scalable_calls!(AtomicScalableFilter, insert, &);

/// What the two filters report.
impl Chain {
    fn explain(&self, hash: u64) -> Probe {
        let filters = || self.layers().map(|layer| &layer.filter);
        let passing = filters().find(|filter| filter.contains_hash(hash));
        let filter = passing.or(filters().next()).expect("a chain has a layer");
        filter.explain_hash(hash)
    }

    fn fill(&self) -> f64 {
        let (mut set, mut all) = (0.0, 0.0);
        for Layer { filter, .. } in self.layers() {
            set += filter.fill() * filter.bytes() as f64;
            all += filter.bytes() as f64;
        }
        set / all
    }

    fn info(&self) -> ScalableInfo {
        let state = |layer: &Layer| {
            let filter = &layer.filter;
            (layer.count(), filter.bytes(), filter.predicted_rate())
        };
        self.options.describe(self.layers().map(state))
    }
}

impl From<ScalableFilter> for AtomicScalableFilter {
    fn from(filter: ScalableFilter) -> Self {
        Self(filter.0)
    }
}

impl From<AtomicScalableFilter> for ScalableFilter {
    fn from(shared: AtomicScalableFilter) -> Self {
        Self(shared.0)
    }
}

/// Filters are equal if they have the same options, counts and bits.
impl PartialEq for ScalableFilter {
    fn eq(&self, other: &Self) -> bool {
        let same = |(ours, theirs): (&Layer, &Layer)| {
            ours.count() == theirs.count()
                && ours.filter.shape() == theirs.filter.shape()
                && ours.filter.blocks().eq(theirs.filter.blocks())
        };
        self.0.options == other.0.options
            && self.0.layers().count() == other.0.layers().count()
            && self.0.layers().zip(other.0.layers()).all(same)
    }
}

/// Options that hold a NaN are refused, so every filter equals itself.
impl Eq for ScalableFilter {}
