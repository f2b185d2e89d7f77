//! The probe in plain Rust: no division, and no branch that depends on the key.
//!
//! `x * ceil(2^64 / p)`, wrapped to 64 bits, is the fractional part of `x / p` in fixed point, and
//! `p` times that is `x % p`. It is exact because `x` and `p` together have fewer than 64 bits
//! (Lemire, Kaser and Kurz, 2019).

use crate::partitions::{Block, Partition, X_BITS, is_set, set};

/// Some partitions, each with its reciprocal.
pub(super) struct Divisors(Vec<Divisor>);

struct Divisor {
    reciprocal: u64,
    partition: Partition,
}

impl Divisors {
    pub fn new(partitions: impl Iterator<Item = Partition>) -> Self {
        let divisor = |partition: Partition| Divisor {
            reciprocal: u64::MAX / u64::from(partition.size) + 1,
            partition,
        };
        Self(partitions.map(divisor).collect())
    }

    #[inline(always)]
    pub fn contains(&self, block: &Block, hash: u64) -> bool {
        self.bits(hash)
            .fold(true, |all, bit| all & is_set(block, bit))
    }

    // Where vectors are the rule, inlining this would only bloat the callers.
    #[cfg_attr(any(target_arch = "x86_64", target_arch = "aarch64"), cold)]
    #[inline]
    pub fn insert(&self, block: &mut Block, hash: u64) {
        self.bits(hash).for_each(|bit| set(block, bit));
    }

    /// The key's bit in each partition, counted from the start of the block.
    #[inline(always)]
    fn bits(&self, hash: u64) -> impl Iterator<Item = u32> {
        let x = hash % (1 << X_BITS);
        self.0.iter().map(move |divisor| {
            let fraction = u128::from(x.wrapping_mul(divisor.reciprocal));
            divisor.partition.start + ((fraction * u128::from(divisor.partition.size)) >> 64) as u32
        })
    }
}
