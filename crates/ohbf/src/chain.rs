//! The chain of layers behind both scalable filters.
//!
//! A key that some layer already passes is not added. Any other goes to the newest layer, and a
//! layer gets a successor only once it is full.

use std::iter;
use std::sync::atomic::Ordering::{Acquire, Release};

use crate::error::Error;
use crate::growth::ScalableOptions;
use crate::layer::{Layer, Snapshot};
use crate::sync::{AtomicUsize, OnceLock};

pub(crate) struct Chain {
    pub options: ScalableOptions,
    /// Most chains have only this one, so a lookup reaches it with no pointer to follow.
    first: Layer,
    /// The index of the newest layer. It is raised only once that layer is in its slot.
    newest: AtomicUsize,
    /// A slot for each further layer that there can be, so that adding one moves no other.
    later: OnceLock<Box<[OnceLock<Layer>]>>,
}

impl Chain {
    pub fn new(options: ScalableOptions) -> Result<Self, Error> {
        options.check()?;
        Ok(Self::of(options, [empty_layer(&options, 0)?]))
    }

    /// `layers` come oldest first. There is at least one, and all but the last are full.
    pub fn of(options: ScalableOptions, layers: impl IntoIterator<Item = Layer>) -> Self {
        let mut layers = layers.into_iter();
        let chain = Self {
            options,
            first: layers.next().expect("a chain has a layer"),
            newest: AtomicUsize::new(0),
            later: OnceLock::new(),
        };
        for (index, layer) in (1..).zip(layers) {
            chain.publish(index, layer);
        }
        chain
    }

    /// The layers that exist now, oldest first.
    #[inline(always)]
    pub fn layers(&self) -> impl Iterator<Item = &Layer> {
        iter::once(&self.first).chain(self.later_layers(self.newest()))
    }

    #[inline(always)]
    pub fn contains(&self, hash: u64) -> bool {
        self.contains_up_to(self.newest(), hash)
    }

    /// Adds a key, and returns whether it was new.
    #[inline]
    pub fn insert(&self, hash: u64) -> Result<bool, Error> {
        let mut index = self.newest();
        if self.contains_up_to(index, hash) {
            return Ok(false);
        }
        while !self.layer(index).try_insert(hash) {
            index += 1;
            self.grow_to(index)?;
        }
        Ok(true)
    }

    /// [`insert`](Self::insert), but quicker for having no other thread to allow for.
    #[inline]
    pub fn insert_mut(&mut self, hash: u64) -> Result<bool, Error> {
        if self.contains(hash) {
            return Ok(false);
        }
        if self.newest_mut().try_insert_mut(hash) {
            return Ok(true);
        }
        self.insert(hash)
    }

    pub fn clear(&mut self) {
        (self.newest, self.later) = (AtomicUsize::new(0), OnceLock::new());
        self.first.clear();
        self.options.forget_later_layers();
    }

    /// Of the layers that exist now, oldest first.
    pub fn snapshot(&self) -> Vec<Snapshot<'_>> {
        self.layers().map(Layer::snapshot).collect()
    }

    /// Acquires what [`publish`](Self::publish) released: the layers up to this one are in their
    /// slots, and those before it are full.
    #[inline(always)]
    fn newest(&self) -> usize {
        self.newest.load(Acquire)
    }

    #[inline(always)]
    fn contains_up_to(&self, newest: usize, hash: u64) -> bool {
        (newest > 0 && self.later_layers_contain(newest, hash))
            || self.first.filter.contains_hash(hash)
    }

    /// Asks the newest first, as they hold most of the keys.
    #[inline]
    fn later_layers_contain(&self, newest: usize, hash: u64) -> bool {
        let mut layers = self.later_layers(newest).rev();
        layers.any(|layer| layer.filter.contains_hash(hash))
    }

    #[inline(always)]
    fn later_layers(&self, newest: usize) -> impl DoubleEndedIterator<Item = &Layer> {
        let slots = match newest {
            0 => &[],
            _ => &self.later.get().expect(PUBLISHED)[..newest],
        };
        slots.iter().map(|slot| slot.get().expect(PUBLISHED))
    }

    #[inline(always)]
    fn layer(&self, index: usize) -> &Layer {
        self.later_layers(index).next_back().unwrap_or(&self.first)
    }

    #[inline(always)]
    fn newest_mut(&mut self) -> &mut Layer {
        let newest = self.newest();
        match self.later.get_mut() {
            Some(slots) => slots[newest - 1].get_mut().expect(PUBLISHED),
            None => &mut self.first,
        }
    }

    /// Threads that find no such layer each make one, and all but one drop theirs untouched.
    #[cold]
    fn grow_to(&self, index: usize) -> Result<(), Error> {
        if self.newest() < index {
            self.publish(index, empty_layer(&self.options, index)?);
        }
        Ok(())
    }

    fn publish(&self, index: usize, layer: Layer) {
        let empty_slots = || (1..self.options.reachable_layers()).map(|_| OnceLock::new());
        let slots = self.later.get_or_init(|| empty_slots().collect());
        slots[index - 1].get_or_init(|| layer);
        self.newest.fetch_max(index, Release);
    }
}

const PUBLISHED: &str = "a layer is in its slot before it is the newest";

fn empty_layer(options: &ScalableOptions, index: usize) -> Result<Layer, Error> {
    let filter = options.allocate(index)?.into();
    Ok(Layer::new(filter, options.capacity(index), 0))
}

impl Clone for Chain {
    fn clone(&self) -> Self {
        Self::of(self.options, self.snapshot().iter().map(Snapshot::to_layer))
    }
}
