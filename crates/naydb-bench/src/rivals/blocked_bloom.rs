//! A Bloom filter with all of a key's bits in one cache line, to the design of RocksDB's
//! `FastLocalBloomImpl`.
//!
//! ```text
//! filter = line:64* probes:u8
//! ```

#[cfg(target_arch = "x86_64")]
mod avx2;

use naydb::FilterPolicy;

use super::mixing::scale;

type Line = [u8; 64];

/// Each probe is the top nine bits of the one before, times this.
const GOLDEN_RATIO: u32 = 0x9E37_79B9;

/// RocksDB's default filter: a Bloom filter in one cache line, probed eight bits at a time with AVX2.
#[derive(Debug, Clone, Copy)]
pub struct BlockedBloom;

impl FilterPolicy for BlockedBloom {
    fn name(&self) -> &str {
        "blocked-bloom"
    }

    fn build(&self, hashes: &[u64], bits_per_key: f64) -> Vec<u8> {
        /// How many keys ahead a line is fetched.
        const AHEAD: usize = 8;
        let count = (hashes.len() as f64 * bits_per_key / 512.0).ceil() as usize;
        let probes = best_probes(bits_per_key);
        let mut filter = vec![0; count * size_of::<Line>() + 1];
        filter[count * size_of::<Line>()] = probes;
        for (index, &hash) in hashes.iter().enumerate() {
            if let Some(&later) = hashes.get(index + AHEAD) {
                self.prefetch(&filter, later);
            }
            let line: &mut Line = &mut filter.as_chunks_mut().0[scale(hash, count)];
            for bit in bits(hash as u32, probes) {
                line[bit / 8] |= 1 << (bit % 8);
            }
        }
        filter
    }

    fn may_contain(&self, filter: &[u8], hash: u64) -> bool {
        let (lines, probes) = parts(filter);
        let line = &lines[scale(hash, lines.len())];
        #[cfg(target_arch = "x86_64")]
        if let Some(answer) = avx2::contains(line, hash as u32, probes) {
            return answer;
        }
        contains(line, hash as u32, probes)
    }

    fn prefetch(&self, filter: &[u8], hash: u64) {
        let (lines, _) = parts(filter);
        ohbf::prefetch_line(lines[scale(hash, lines.len())].as_ptr());
    }

    fn predicted_rate(&self, filter: &[u8], _keys: usize) -> Option<f64> {
        let (lines, probes) = parts(filter);
        let mut sum = 0.0;
        for line in lines {
            let words = line.as_chunks().0.iter();
            let set: u32 = words.map(|&it| u64::from_le_bytes(it).count_ones()).sum();
            sum += (f64::from(set) / 512.0).powi(probes.into());
        }
        Some(sum / lines.len() as f64)
    }
}

#[inline]
fn parts(filter: &[u8]) -> (&[Line], u8) {
    let (lines, rest) = filter.as_chunks();
    (lines, rest[0])
}

#[inline]
fn bits(mut hash: u32, probes: u8) -> impl Iterator<Item = usize> {
    (0..probes).map(move |_| {
        let bit = hash >> 23;
        hash = hash.wrapping_mul(GOLDEN_RATIO);
        bit as usize
    })
}

fn contains(line: &Line, hash: u32, probes: u8) -> bool {
    bits(hash, probes).all(|bit| line[bit / 8] & 1 << (bit % 8) != 0)
}

/// As RocksDB's authors measured it: fewer than for a standard Bloom filter, since some lines are crowded.
fn best_probes(bits_per_key: f64) -> u8 {
    /// The most thousandths of a bit a key for 1 probe, for 2, and so on.
    const LIMITS: [u32; 12] = [
        2_080, 3_580, 5_100, 6_640, 8_300, 10_070, 11_720, 14_001, 16_050, 18_300, 22_001, 25_501,
    ];
    let millibits = (bits_per_key * 1e3).round() as u32;
    match LIMITS.iter().position(|&limit| millibits <= limit) {
        Some(index) => index as u8 + 1,
        None => ((millibits - 1) / 2_000 - 1).min(24) as u8,
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_probes_are_as_many_as_rocksdb_takes() {
        let bits = [
            1.0, 10.0, 12.0, 24.0, 28.0, 28.001, 30.0, 50.0, 50.001, 64.0,
        ];
        assert_eq!(
            bits.map(super::best_probes),
            [1, 6, 8, 12, 12, 13, 13, 23, 24, 24]
        );
    }
}
