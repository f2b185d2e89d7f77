//! The calls that are the same for several kinds of filter, written once.

/// The lookups of all four filters, built on their `seed`, `bytes`, `contains_hash` and `prefetch`.
macro_rules! lookups {
    () => {
        /// The hash of `key` under this filter's seed, for the `_hash` methods. With seed 0 it is
        /// [`hash`](crate::hash).
        #[inline(always)]
        #[must_use]
        pub fn hash(&self, key: impl AsRef<[u8]>) -> u64 {
            crate::hashing::seeded_hash(key.as_ref(), self.seed())
        }

        /// The hash of an integer, a tuple or any other [`Hash`] value under this filter's seed,
        /// for the `_hash` methods. [`hash_value`](crate::hash_value) says when it is the same on
        /// every platform.
        #[inline(always)]
        #[must_use]
        pub fn hash_value(&self, value: impl std::hash::Hash) -> u64 {
            crate::hashing::seeded_hash_value(value, self.seed())
        }

        /// Whether `key` may have been inserted. `false` is certain.
        #[inline(always)]
        #[must_use]
        pub fn contains(&self, key: impl AsRef<[u8]>) -> bool {
            self.contains_hash(self.hash(key))
        }

        /// Whether `value` may have been given to [`insert_value`](Self::insert_value), with the
        /// same type. `false` is certain.
        #[inline(always)]
        #[must_use]
        pub fn contains_value(&self, value: impl std::hash::Hash) -> bool {
            self.contains_hash(self.hash_value(value))
        }

        /// The answer for each key, in order. Once the filter outgrows the cache, it reads a few
        /// dozen keys ahead and fetches their blocks together, which is several times as fast.
        #[inline]
        pub fn contains_batch(
            &self,
            keys: impl IntoIterator<Item: AsRef<[u8]>>,
        ) -> impl Iterator<Item = bool> {
            self.contains_hashes(keys.into_iter().map(|key| self.hash(key)))
        }

        /// [`contains_batch`](Self::contains_batch) for keys that are already hashed.
        #[inline]
        pub fn contains_hashes(
            &self,
            hashes: impl IntoIterator<Item = u64>,
        ) -> impl Iterator<Item = bool> {
            crate::batch::Answers::new(
                crate::batch::Lookahead::new(
                    hashes.into_iter(),
                    crate::batch::outgrows_cache(self.bytes()),
                ),
                #[inline(always)]
                |ahead| self.prefetch(ahead),
                #[inline(always)]
                |hash| self.contains_hash(hash),
            )
        }
    };
}

pub(crate) use lookups;
