//! Scripts of point lookups at a given miss ratio.

use crate::confined::Gets;
use crate::dataset::Dataset;
use crate::script::{Script, digest};

/// Draws lookups: present keys uniformly, and absent keys without repeats, so that each filter
/// probe is an independent trial.
pub(crate) struct Lookups<'a> {
    data: &'a Dataset,
    rng: fastrand::Rng,
    absent_drawn: u64,
    /// The indexes of the present keys, if they are not all of `data`'s.
    pub(crate) stored: Option<&'a [u64]>,
}

impl<'a> Lookups<'a> {
    pub(crate) fn new(data: &'a Dataset, seed: u64) -> Self {
        Self {
            data,
            rng: fastrand::Rng::with_seed(seed),
            absent_drawn: 0,
            stored: None,
        }
    }

    pub(crate) fn script(&mut self, miss_ratio: f64, steps: u64) -> Script {
        let mut script = Script::default();
        self.draw(miss_ratio, steps, |key, expected| script.get(key, expected));
        script
    }

    /// The same for a store in another process.
    pub(crate) fn gets(&mut self, miss_ratio: f64, steps: u64) -> Gets {
        let mut gets = Gets::default();
        self.draw(miss_ratio, steps, |key, expected| {
            gets.each.push((key.into(), expected))
        });
        gets
    }

    /// Hands `add` each key, with the digest of its value if it is present.
    fn draw(&mut self, miss_ratio: f64, steps: u64, mut add: impl FnMut(&[u8], Option<u64>)) {
        let (mut key, mut value) = (Vec::new(), Vec::new());
        for _ in 0..steps {
            if self.rng.f64() < miss_ratio {
                self.data.absent(self.absent_drawn, &mut key);
                self.absent_drawn += 1;
                add(&key, None);
            } else {
                let index = match self.stored {
                    Some(stored) => stored[self.rng.usize(..stored.len())],
                    None => self.rng.u64(..self.data.count()),
                };
                self.data.entry(index, &mut key, &mut value);
                add(&key, Some(digest(&value)));
            }
        }
    }
}
