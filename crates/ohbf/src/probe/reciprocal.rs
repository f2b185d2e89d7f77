//! Remainders in 32-bit lanes, without dividing.
//!
//! With `x = low + high * 2^24`, the fractional part of `x / p` is that of
//! `low * (1 / p) + high * (2^24 % p / p)`. In 32-bit fixed point, wrapping drops the whole part,
//! and multiplying what is left by `p` gives `x % p`. A bias keeps the rounding errors positive,
//! and they stay under `1 / p`, so the result is exact.

pub(super) const LIMB_BITS: u32 = 24;
pub(super) const LIMB_MASK: u32 = (1 << LIMB_BITS) - 1;

/// Division by one size, in fixed point.
#[derive(Clone, Copy)]
pub(super) struct Reciprocal {
    pub factors: [u32; 2],
    pub bias: u32,
}

impl Reciprocal {
    pub fn new(size: u32) -> Self {
        let size = f64::from(size);
        let unit = (1u64 << 32) as f64;
        let exact = [1.0, f64::from(1 << LIMB_BITS) % size].map(|weight| weight * unit / size);
        let errors = exact.map(|factor| (factor.round() - factor) * f64::from(LIMB_MASK));
        // Keeping only the fraction's upper 16 bits loses up to 2^16 more.
        let worst_loss: f64 = errors.iter().map(|error| -error.min(0.0)).sum();
        let worst_gain: f64 = errors.iter().map(|error| error.max(0.0)).sum();
        let bias = (worst_loss + 65_536.0).ceil() + 1.0;
        assert!(
            bias + worst_gain < unit / size,
            "remainders by {size} would not be exact"
        );
        // The low limb is passed unmasked, so the high factor takes back what its extra byte adds.
        let [low, high] = exact.map(|factor| factor.round() as u32);
        Self {
            factors: [low, high.wrapping_sub(low << LIMB_BITS)],
            bias: bias as u32,
        }
    }
}
