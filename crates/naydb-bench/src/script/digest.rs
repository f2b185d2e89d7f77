//! Digests, by which answers are checked where they lie, with no copy of the right ones.

/// Fletcher's checksum over 64-bit words. It depends on every byte and on their order, and takes a
/// few nanoseconds for 100 bytes, so that checking answers adds little to any store's time.
///
/// ```
/// use naydb_bench::script::digest;
/// assert_ne!(digest(b"12345678abcdefgh"), digest(b"abcdefgh12345678"));
/// ```
#[inline]
pub fn digest(bytes: &[u8]) -> u64 {
    let (words, tail) = bytes.as_chunks();
    let mut sum = bytes.len() as u64;
    for &byte in tail {
        sum = sum.rotate_left(8) ^ u64::from(byte);
    }
    let mut sum_of_sums = 0u64;
    for word in words {
        sum = sum.wrapping_add(u64::from_le_bytes(*word));
        sum_of_sums = sum_of_sums.wrapping_add(sum);
    }
    sum.wrapping_add(sum_of_sums << 1)
}

/// A digest of a sequence of answers, in which their order counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Answers {
    count: u64,
    digest: u64,
}

impl Answers {
    /// Adds a key or a value, by its [`digest`].
    #[inline]
    pub fn push(&mut self, digest: u64) {
        self.count += 1;
        self.digest = self.digest.wrapping_mul(31).wrapping_add(digest);
    }

    /// Adds a row of a scan, by its key and the [`digest`] of its value.
    #[inline]
    pub fn push_row(&mut self, key: &[u8], value: u64) {
        self.push(digest(key) ^ value);
    }
}

#[cfg(test)]
mod tests {
    use super::digest;

    #[test]
    fn every_bit_and_the_length_count() {
        let bytes = [7; 103];
        for bit in 0..8 * bytes.len() {
            let mut changed = bytes;
            changed[bit / 8] ^= 1 << (bit % 8);
            assert_ne!(digest(&changed), digest(&bytes), "bit {bit}");
        }
        assert_ne!(digest(&[0; 16]), digest(&[0; 24]));
    }
}
