//! The plan that both scalable filters follow: each layer's capacity, budget and size.

use std::iter;

use crate::error::{Error, check_capacity, check_fraction};
use crate::filter::Filter;
use crate::model::{HIGHEST_RATE, Shape};

pub(crate) const MAX_LAYERS: usize = 1024;
/// The share of its rate that a chain of equal layers keeps back, to divide evenly among the rest.
/// Each of those then gets at least 1/16,384 of the rate: about 32 bits a key in a chain of 1%.
const EVENLY_SHARED: f64 = 1.0 / 16.0;

/// How a [`ScalableFilter`](crate::ScalableFilter) or an
/// [`AtomicScalableFilter`](crate::AtomicScalableFilter) grows.
///
/// Layer `i`, from 0, holds `first_capacity * expansion^i` keys within a budget of
/// `rate * (1 - tightening) * tightening^i`. The budgets add up to at most `rate` however many
/// layers there are. A chain has at most 1,024. A key that already tests positive is not counted, so
/// a layer is sized for its capacity plus the false positives that it meets while filling.
///
/// With an expansion of 1 there are soon hundreds of layers, whose budgets would fall below what
/// any filter can keep. So such a chain stops tightening before less than a sixteenth of `rate` is
/// left, and all further layers share what is left equally.
///
/// ```
/// use ohbf::{ScalableFilter, ScalableOptions};
///
/// let options = ScalableOptions::new(1000, 0.01).expansion(2).tightening(0.5);
/// assert_eq!([0, 1, 2].map(|layer| options.budget(layer)), [0.005, 0.0025, 0.00125]);
/// let filter = ScalableFilter::with_options(options)?;
/// # Ok::<(), ohbf::Error>(())
/// ```
#[derive(Debug, Clone, Copy, PartialEq)]
#[must_use]
pub struct ScalableOptions {
    pub(crate) first_capacity: u64,
    pub(crate) rate: f64,
    pub(crate) expansion: u32,
    pub(crate) tightening: f64,
    pub(crate) scaling: bool,
    pub(crate) seed: u64,
    /// How many layers tightened in a chain of format 1 that went on past where a chain now stops.
    /// Their budgets are spent and cannot be shared again. It is 0 in any other chain.
    pub(crate) overtightened: usize,
}

impl ScalableOptions {
    /// A first layer for `first_capacity` keys, and `rate` as the budget of the whole chain.
    pub fn new(first_capacity: u64, rate: f64) -> Self {
        Self {
            first_capacity,
            rate,
            expansion: 2,
            tightening: 0.9,
            scaling: true,
            seed: 0,
            overtightened: 0,
        }
    }

    /// How many times the last layer's capacity each new one has, from 1 to 256; 2 by default.
    /// More means fewer layers to probe, but more memory lying idle just after one is added.
    pub fn expansion(mut self, factor: u32) -> Self {
        self.expansion = factor;
        self
    }

    /// What share of the last layer's budget each new one gets, between 0 and 1; 0.9 by default.
    /// Less makes the first layers smaller and the later ones larger.
    pub fn tightening(mut self, ratio: f64) -> Self {
        self.tightening = ratio;
        self
    }

    /// Spends the whole budget on one layer, and refuses new keys once that is full.
    ///
    /// ```
    /// use ohbf::{Error, ScalableFilter, ScalableOptions};
    ///
    /// let mut filter = ScalableFilter::with_options(ScalableOptions::new(1, 0.01).non_scaling())?;
    /// filter.insert("first")?;
    /// assert!(matches!(filter.insert("second"), Err(Error::Full { capacity: 1, .. })));
    /// assert!(filter.contains("first"));
    /// # Ok::<(), Error>(())
    /// ```
    pub fn non_scaling(mut self) -> Self {
        self.scaling = false;
        self
    }

    /// The seed that keys are hashed with; 0 by default.
    pub fn seed(mut self, seed: u64) -> Self {
        self.seed = seed;
        self
    }

    /// The false-positive rate that a layer, counted from 0, may spend; 0 for one that can never
    /// exist.
    #[must_use]
    pub fn budget(&self, layer: usize) -> f64 {
        if layer >= self.max_layers() {
            0.0
        } else if !self.scaling {
            self.rate
        } else {
            match self.tightening_layers() {
                count if layer < count => {
                    self.tightened(self.rate * (1.0 - self.tightening), layer)
                }
                count => self.tightened(self.rate, count) / (MAX_LAYERS - count) as f64,
            }
        }
    }

    /// Not `powi`, whose last digit depends on the platform.
    fn tightened(&self, budget: f64, times: usize) -> f64 {
        (0..times).fold(budget, |last, _| last * self.tightening)
    }

    /// How many layers have budgets that tighten, before the others share what is left.
    pub(crate) fn tightening_layers(&self) -> usize {
        if self.expansion > 1 || !self.scaling {
            return MAX_LAYERS;
        }
        let shares_left =
            iter::successors(Some(self.tightening), |left| Some(left * self.tightening));
        let enough = shares_left
            .take(MAX_LAYERS)
            .take_while(|&left| left >= EVENLY_SHARED);
        enough.count().max(self.overtightened)
    }

    /// Records that the first `layers` were sized for budgets that tighten, as all are in format 1.
    pub(crate) fn set_tightened(&mut self, layers: usize) {
        self.overtightened = 0;
        if layers > self.tightening_layers() {
            self.overtightened = layers;
        }
    }

    /// The freed layers give their budgets back, and the first keeps the one that it was sized for.
    pub(crate) fn forget_later_layers(&mut self) {
        self.set_tightened(self.overtightened.min(1));
    }

    pub(crate) fn capacity(&self, layer: usize) -> u64 {
        self.first_capacity
            .saturating_mul(u64::from(self.expansion).saturating_pow(layer as u32))
    }

    pub(crate) fn max_layers(&self) -> usize {
        if self.scaling { MAX_LAYERS } else { 1 }
    }

    /// No chain gets more layers than this: a capacity that has doubled 64 times is too large.
    pub(crate) fn reachable_layers(&self) -> usize {
        match self.expansion {
            1 => self.max_layers(),
            _ => self.max_layers().min(64),
        }
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        check_capacity(self.first_capacity)?;
        check_fraction("the false-positive rate", self.rate)?;
        check_fraction("the tightening ratio", self.tightening)?;
        if !(1..=256).contains(&self.expansion) {
            let value = self.expansion.into();
            return Err(Error::OutOfRange {
                name: "expansion",
                allowed: "from 1 to 256",
                value,
            });
        }
        Ok(())
    }

    /// An empty filter for this layer.
    pub(crate) fn allocate(&self, layer: usize) -> Result<Filter, Error> {
        if layer >= self.max_layers() {
            return Err(Error::Full {
                capacity: (0..layer).map(|full| self.capacity(full)).sum(),
            });
        }
        let (capacity, budget) = (self.capacity(layer), self.budget(layer));
        if budget == 0.0 {
            return Err(Error::RateTooLow {
                keys: capacity,
                rate: budget,
            });
        }
        // A key that already tests positive is not counted, so by the time the count reaches the
        // capacity the layer is as full as if it had taken those keys too.
        let rate = budget.min(HIGHEST_RATE);
        let uncounted = (capacity as f64 * rate / (1.0 - rate)).round() as u64;
        Filter::with_shape(
            Shape::for_rate(capacity.saturating_add(uncounted), budget)?,
            self.seed,
        )
    }

    /// Describes a chain from each layer's count, bytes and predicted rate.
    pub(crate) fn describe(&self, layers: impl Iterator<Item = (u64, usize, f64)>) -> ScalableInfo {
        let describe_layer = |(index, (count, bytes, predicted_rate))| LayerInfo {
            capacity: self.capacity(index),
            count,
            bytes: bytes as u64,
            budget: self.budget(index),
            predicted_rate,
        };
        let layers: Vec<_> = layers.enumerate().map(describe_layer).collect();
        let either = |rate: f64, layer: &LayerInfo| rate + (1.0 - rate) * layer.predicted_rate;
        ScalableInfo {
            capacity: layers.iter().map(|layer| layer.capacity).sum(),
            count: layers.iter().map(|layer| layer.count).sum(),
            bytes: layers.iter().map(|layer| layer.bytes).sum(),
            budget: self.rate,
            predicted_rate: layers.iter().fold(0.0, either),
            layers,
        }
    }
}

/// The state of a scalable filter.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct ScalableInfo {
    /// The layers, oldest first.
    pub layers: Vec<LayerInfo>,
    /// How many keys these layers hold when full.
    pub capacity: u64,
    /// How many inserts found their key new.
    pub count: u64,
    /// The memory that the layers' bits take.
    pub bytes: u64,
    /// The false-positive rate that the chain stays within.
    pub budget: f64,
    /// The chance that an absent key tests positive now, from the bits that are set.
    pub predicted_rate: f64,
}

/// The state of one layer of a scalable filter.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct LayerInfo {
    /// How many keys it holds when full.
    pub capacity: u64,
    /// How many keys it holds.
    pub count: u64,
    /// The memory that its bits take.
    pub bytes: u64,
    /// Its share of the chain's false-positive rate.
    pub budget: f64,
    /// The chance that an absent key tests positive in it now, from the bits that are set.
    pub predicted_rate: f64,
}
