//! Runs ahead of a stream of lookups or inserts, so that their cache misses overlap.

/// How many hashes are in flight. Enough to cover a miss to memory; more gains nothing.
const DEPTH: usize = 32;

/// Hands on the hashes of `source` in order, each some steps after it was announced.
pub(crate) struct Lookahead<I> {
    source: std::iter::Fuse<I>,
    ring: [u64; DEPTH],
    taken: usize,
    given: usize,
}

impl<I: Iterator<Item = u64>> Lookahead<I> {
    pub fn new(source: I) -> Self {
        Self {
            source: source.fuse(),
            ring: [0; DEPTH],
            taken: 0,
            given: 0,
        }
    }

    #[inline(always)]
    pub fn next(&mut self, announce: impl Fn(u64)) -> Option<u64> {
        while self.taken.wrapping_sub(self.given) < DEPTH
            && let Some(hash) = self.source.next()
        {
            announce(hash);
            self.ring[self.taken % DEPTH] = hash;
            self.taken = self.taken.wrapping_add(1);
        }
        (self.given != self.taken).then(|| {
            let hash = self.ring[self.given % DEPTH];
            self.given = self.given.wrapping_add(1);
            hash
        })
    }
}
