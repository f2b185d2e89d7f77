//! Seeded keys that any store can be loaded with.
//!
//! Every key is a function of its index, so a workload needs no list of keys in memory.
//!
//! ```
//! use naydb_bench::keys::{KeyShape, Keys};
//!
//! let (keys, mut key) = (Keys::new(KeyShape::Url, 1_000, 42), Vec::new());
//! for index in keys.load_order() {
//!     keys.present(index, &mut key);
//!     assert!(key.starts_with(b"https://"));
//! }
//! ```

use std::fmt;

use serde::Serialize;

/// The shortest generated key: eight bytes keep all random keys distinct.
pub const MIN_KEY_BYTES: usize = 8;

const URL_HOSTS: u64 = 256;
const URL_FOLDERS_PER_HOST: u64 = 16;
/// Four to eight letters each, which holds a URL between 60 and 100 bytes.
const WORDS: [&str; 32] = [
    "news", "shop", "blog", "docs", "maps", "wiki", "food", "city", "music", "video", "sport",
    "books", "games", "photo", "store", "cloud", "travel", "garden", "market", "health", "review",
    "search", "archive", "science", "weather", "product", "library", "history", "category",
    "business", "articles", "download",
];

/// What generated keys look like.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum KeyShape {
    /// Uniformly random bytes.
    Random,
    /// Zero-padded decimal numbers: even ones are present and odd ones absent.
    Sequential,
    /// URLs of 60 to 100 bytes in 4,096 folders on 256 hosts.
    Url,
}

impl KeyShape {
    /// Every shape.
    pub const ALL: &[Self] = &[Self::Random, Self::Sequential, Self::Url];
}

impl fmt::Display for KeyShape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Random => "random",
            Self::Sequential => "sequential",
            Self::Url => "url",
        })
    }
}

/// Two endless, disjoint sequences of distinct keys: those to store and those never stored.
#[derive(Clone, Debug)]
pub struct Keys {
    shape: KeyShape,
    count: u64,
    salt: u64,
    key_bytes: usize,
}

impl Keys {
    /// Keys for a store that will be loaded with the first `count` present ones.
    pub fn new(shape: KeyShape, count: u64, seed: u64) -> Self {
        Self {
            shape,
            count,
            salt: mix(seed),
            key_bytes: 16,
        }
    }

    /// Sets the length of random and sequential keys: 16 by default, [`MIN_KEY_BYTES`] at least.
    #[must_use]
    pub fn key_bytes(mut self, bytes: usize) -> Self {
        self.key_bytes = bytes.max(MIN_KEY_BYTES);
        self
    }

    /// How many keys are loaded.
    pub fn count(&self) -> u64 {
        self.count
    }

    /// The indexes `0..count` in a seeded random order.
    pub fn load_order(&self) -> Vec<u64> {
        shuffled(self.count, self.salt)
    }

    /// Replaces `key` with a present key. Indexes from `count` up serve later inserts.
    pub fn present(&self, index: u64, key: &mut Vec<u8>) {
        self.write(2 * index, key);
    }

    /// Replaces `key` with a key that no index makes present.
    ///
    /// Absent keys are spread like the loaded ones, so a table's key range cannot stand in for
    /// its filter. Sequential ones ascend with the index: draw indexes at random.
    pub fn absent(&self, index: u64, key: &mut Vec<u8>) {
        if self.shape != KeyShape::Sequential {
            return self.write(2 * index + 1, key);
        }
        // The odd numbers between the loaded keys run out, so later laps take a suffix.
        let gaps = self.count.saturating_sub(1).max(1);
        self.write(2 * (index % gaps) + 1, key);
        if index >= gaps {
            key.extend_from_slice(format!("-{}", index / gaps).as_bytes());
        }
    }

    fn write(&self, id: u64, key: &mut Vec<u8>) {
        key.clear();
        let unique = mix(id ^ self.salt);
        match self.shape {
            KeyShape::Random => {
                let mut word = unique;
                while key.len() < self.key_bytes {
                    key.extend_from_slice(&word.to_be_bytes());
                    word = mix(word);
                }
                key.truncate(self.key_bytes);
            }
            KeyShape::Sequential => {
                let digits = id.to_string();
                key.resize(self.key_bytes.saturating_sub(digits.len()), b'0');
                key.extend_from_slice(digits.as_bytes());
            }
            KeyShape::Url => write_url(unique, key),
        }
    }
}

fn write_url(unique: u64, key: &mut Vec<u8>) {
    let mut rng = fastrand::Rng::with_seed(unique);
    let host = rng.u64(..URL_HOSTS);
    let folder = rng.u64(..URL_FOLDERS_PER_HOST);
    let mut word = |index: u64, before: &str, after: &str| {
        for part in [before, WORDS[index as usize % WORDS.len()], after] {
            key.extend_from_slice(part.as_bytes());
        }
    };
    word(host, "https://www.", "-");
    word(host / 32 * 4 + host, "", ".example/");
    word(host + folder / 4 * 7, "", "/");
    word(host * 3 + folder, "", "/");
    for _ in 0..rng.u8(1..=3) {
        word(rng.u64(..), "", "-");
    }
    let nibbles = (0..16)
        .rev()
        .map(|place| (unique >> (4 * place)) as usize & 15);
    key.extend(nibbles.map(|nibble| b"0123456789abcdef"[nibble]));
}

/// The numbers `0..count` in a seeded random order.
pub(crate) fn shuffled(count: u64, seed: u64) -> Vec<u64> {
    let mut order: Vec<u64> = (0..count).collect();
    fastrand::Rng::with_seed(seed).shuffle(&mut order);
    order
}

/// A step of SplitMix64. It is a bijection, so distinct inputs give distinct keys.
pub(crate) fn mix(input: u64) -> u64 {
    let mut x = input.wrapping_add(0x9E37_79B9_7F4A_7C15);
    x = (x ^ (x >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    x = (x ^ (x >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
    x ^ (x >> 31)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    fn collect(count: u64, write: impl Fn(u64, &mut Vec<u8>)) -> BTreeSet<Vec<u8>> {
        let key_at = |index| {
            let mut key = b"left over".to_vec();
            write(index, &mut key);
            key
        };
        (0..count).map(key_at).collect()
    }

    #[test]
    fn keys_are_distinct_and_absent_ones_lie_between_present_ones() {
        for &shape in KeyShape::ALL {
            let keys = Keys::new(shape, 10_000, 7).key_bytes(8);
            let present = collect(10_000, |index, key| keys.present(index, key));
            let absent = collect(30_000, |index, key| keys.absent(index, key));
            assert_eq!((present.len(), absent.len()), (10_000, 30_000), "{shape}");
            assert!(present.is_disjoint(&absent), "{shape}");
            let range = present.first().unwrap().clone()..present.last().unwrap().clone();
            assert!(absent.range(range).count() >= 29_970, "{shape}");
        }
    }

    #[test]
    fn urls_are_60_to_100_bytes_in_many_folders() {
        let keys = Keys::new(KeyShape::Url, 100_000, 1);
        let urls = collect(100_000, |index, key| keys.present(index, key));
        assert!(urls.iter().all(|url| (60..=100).contains(&url.len())));
        let folder = |url: &Vec<u8>| url[..url.iter().rposition(|&b| b == b'/').unwrap()].to_vec();
        assert_eq!(urls.iter().map(folder).collect::<BTreeSet<_>>().len(), 4096);
    }
}
