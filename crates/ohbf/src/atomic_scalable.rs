//! The filter that grows while many threads fill it.

use std::iter;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::atomic::AtomicFilter;
use crate::error::Error;
use crate::filter::Filter;
use crate::growth::{ScalableInfo, ScalableOptions};
use crate::hashing::seeded_hash;
use crate::scalable::ScalableFilter;
use crate::view::Probe;

/// A [`ScalableFilter`] that takes inserts through `&self`, with the same budget and limits.
///
/// A lookup never waits, and one that starts after an insert has returned never misses it. It is
/// quickest while there is one layer, so start with the likely count. Converting to and from a
/// `ScalableFilter`, which can be saved, copies no bits.
///
/// ```
/// let seen = ohbf::AtomicScalableFilter::new(100, 0.01)?;
/// std::thread::scope(|scope| {
///     let other = scope.spawn(|| seen.insert("left"));
///     seen.insert("right").and(other.join().unwrap())
/// })?;
/// assert!(seen.contains("left") && seen.contains("right"));
/// # Ok::<(), ohbf::Error>(())
/// ```
#[derive(Debug)]
pub struct AtomicScalableFilter {
    first: Layer,
    options: ScalableOptions,
}

#[derive(Debug)]
struct Layer {
    filter: AtomicFilter,
    next: OnceLock<Box<Layer>>,
    index: usize,
    capacity: u64,
    claims: Box<Claims>,
}

/// How many inserts have asked for a place in a layer; those past its capacity go to the next.
/// Every insert writes this, so it keeps away from the cache lines that lookups read.
#[derive(Debug)]
#[repr(align(128))]
struct Claims(AtomicU64);

impl Layer {
    fn new(options: &ScalableOptions, index: usize, filter: Filter, count: u64) -> Self {
        Self {
            filter: filter.into(),
            next: OnceLock::new(),
            index,
            capacity: options.capacity(index),
            claims: Box::new(Claims(count.into())),
        }
    }

    fn count(&self) -> u64 {
        self.claims.0.load(Relaxed).min(self.capacity)
    }

    #[inline(always)]
    fn and_later(&self) -> impl Iterator<Item = &Self> {
        iter::successors(Some(self), |layer| layer.next.get().map(Box::as_ref))
    }

    #[inline(never)]
    fn or_later_contains(&self, hash: u64) -> bool {
        self.and_later()
            .any(|layer| layer.filter.contains_hash(hash))
    }

    /// The next layer. Threads that find none each make one, and all but one drop theirs untouched.
    #[cold]
    fn grow(&self, options: &ScalableOptions) -> Result<&Self, Error> {
        if let Some(next) = self.next.get() {
            return Ok(next);
        }
        let index = self.index + 1;
        let next = Box::new(Self::new(options, index, options.allocate(index)?, 0));
        Ok(self.next.get_or_init(|| next))
    }
}

impl AtomicScalableFilter {
    /// A chain that starts with room for `first_capacity` keys and stays within `rate`.
    ///
    /// # Errors
    /// Those of [`ScalableFilter::new`].
    pub fn new(first_capacity: u64, rate: f64) -> Result<Self, Error> {
        ScalableFilter::new(first_capacity, rate).map(Self::from)
    }

    /// A chain that grows as `options` say.
    ///
    /// # Errors
    /// Those of [`ScalableFilter::with_options`].
    pub fn with_options(options: ScalableOptions) -> Result<Self, Error> {
        ScalableFilter::with_options(options).map(Self::from)
    }

    /// The seed that keys are hashed with.
    #[must_use]
    pub fn seed(&self) -> u64 {
        self.options.seed
    }

    /// The hash of `key` under this filter's seed, for the `_hash` methods.
    #[inline(always)]
    #[must_use]
    pub fn hash(&self, key: impl AsRef<[u8]>) -> u64 {
        seeded_hash(key.as_ref(), self.options.seed)
    }

    /// Adds a key, and returns whether it was new. Threads that add the same key at the same
    /// moment may each be told so, and each use capacity.
    ///
    /// # Errors
    /// Those of [`ScalableFilter::insert`].
    #[inline]
    pub fn insert(&self, key: impl AsRef<[u8]>) -> Result<bool, Error> {
        self.insert_hash(self.hash(key))
    }

    /// [`insert`](Self::insert) for a key that is already [hashed](Self::hash).
    ///
    /// # Errors
    /// Those of [`ScalableFilter::insert`].
    pub fn insert_hash(&self, hash: u64) -> Result<bool, Error> {
        let mut last = &self.first;
        for layer in self.first.and_later() {
            if layer.filter.contains_hash(hash) {
                return Ok(false);
            }
            last = layer;
        }
        while last.claims.0.fetch_add(1, Relaxed) >= last.capacity {
            last = last.grow(&self.options)?;
        }
        last.filter.set_bits(hash);
        Ok(true)
    }

    /// Whether `key` may have been inserted. `false` is certain.
    #[inline]
    #[must_use]
    pub fn contains(&self, key: impl AsRef<[u8]>) -> bool {
        self.contains_hash(self.hash(key))
    }

    /// [`contains`](Self::contains) for a key that is already [hashed](Self::hash).
    #[inline(always)]
    #[must_use]
    pub fn contains_hash(&self, hash: u64) -> bool {
        self.first.filter.contains_hash(hash)
            || self
                .first
                .next
                .get()
                .is_some_and(|next| next.or_later_contains(hash))
    }

    /// Starts to load this hash's block in every layer, so that a lookup shortly after does not
    /// wait for memory.
    #[inline]
    pub fn prefetch(&self, hash: u64) {
        self.first
            .and_later()
            .for_each(|layer| layer.filter.prefetch(hash));
    }

    /// How many inserts found their key new. Unlike [`info`](Self::info), it reads no bits.
    #[must_use]
    pub fn count(&self) -> u64 {
        self.first.and_later().map(Layer::count).sum()
    }

    /// The block and the bits that a lookup of this hash tests in the layer that says "maybe", or
    /// in the first if none does.
    #[must_use]
    pub fn explain_hash(&self, hash: u64) -> Probe {
        let mut layers = self.first.and_later();
        let layer = layers.find(|layer| layer.filter.contains_hash(hash));
        layer.unwrap_or(&self.first).filter.explain_hash(hash)
    }

    /// Capacity, count, memory and rates, in all and for each layer. Reads the whole filter.
    #[must_use]
    pub fn info(&self) -> ScalableInfo {
        let state = |layer: &Layer| {
            (
                layer.count(),
                layer.filter.bytes(),
                layer.filter.predicted_rate(),
            )
        };
        self.options.describe(self.first.and_later().map(state))
    }
}

impl From<ScalableFilter> for AtomicScalableFilter {
    fn from(chain: ScalableFilter) -> Self {
        let (options, mut room) = (chain.options, chain.room);
        let newest_first = chain
            .layers
            .into_iter()
            .enumerate()
            .rev()
            .map(|(index, filter)| {
                let count = options.capacity(index) - std::mem::take(&mut room);
                Layer::new(&options, index, filter, count)
            });
        let link = |next: Layer, layer| Layer {
            next: Box::new(next).into(),
            ..layer
        };
        Self {
            first: newest_first.reduce(link).expect("a chain has a layer"),
            options,
        }
    }
}

impl From<AtomicScalableFilter> for ScalableFilter {
    fn from(AtomicScalableFilter { first, options }: AtomicScalableFilter) -> Self {
        let mut chain = Self {
            options,
            layers: Vec::new(),
            room: 0,
        };
        let mut next = Some(first);
        while let Some(layer) = next {
            chain.room = layer.capacity - layer.count();
            chain.layers.push(layer.filter.into());
            next = layer.next.into_inner().map(|boxed| *boxed);
        }
        chain
    }
}
