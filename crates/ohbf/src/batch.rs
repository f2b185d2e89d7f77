//! Runs ahead of a stream of lookups or inserts, so that their cache misses overlap.

/// How many hashes are in flight. Enough to cover a miss to memory; more gains nothing.
const DEPTH: usize = 64;
/// A filter of up to this size stays in the second-level cache, where running ahead would make a
/// batch a fifth slower than single calls.
const CACHED_BYTES: usize = 512 << 10;

/// Whether a filter of this size is large enough for a batch to gain by running ahead.
pub(crate) fn outgrows_cache(bytes: usize) -> bool {
    bytes > CACHED_BYTES
}

/// Hands on the hashes of `source` in order, each some steps after it was announced, or at once
/// and unannounced if it is not to run ahead.
pub(crate) struct Lookahead<I> {
    source: std::iter::Fuse<I>,
    runs_ahead: bool,
    ring: [u64; DEPTH],
    /// Where the next hash goes: just after the newest, and on the oldest if the ring is full.
    slot: usize,
    waiting: usize,
}

impl<I: Iterator<Item = u64>> Lookahead<I> {
    pub fn new(source: I, runs_ahead: bool) -> Self {
        Self {
            source: source.fuse(),
            runs_ahead,
            ring: [0; DEPTH],
            slot: 0,
            waiting: 0,
        }
    }

    #[inline(always)]
    pub fn next(&mut self, announce: impl Fn(u64)) -> Option<u64> {
        if !self.runs_ahead {
            return self.source.next();
        }
        for hash in &mut self.source {
            announce(hash);
            let oldest = std::mem::replace(&mut self.ring[self.slot % DEPTH], hash);
            self.slot = self.slot.wrapping_add(1);
            if self.waiting == DEPTH {
                return Some(oldest);
            }
            self.waiting += 1;
        }
        let oldest = self.ring[self.slot.wrapping_sub(self.waiting) % DEPTH];
        self.waiting = self.waiting.checked_sub(1)?;
        Some(oldest)
    }

    /// Like calling `next` to the end, but a fifth quicker, as the counters stay in registers.
    #[inline(always)]
    pub fn fold<S>(
        self,
        mut state: S,
        announce: impl Fn(&S, u64),
        mut step: impl FnMut(S, u64) -> S,
    ) -> S {
        if !self.runs_ahead {
            for hash in self.source {
                state = step(state, hash);
            }
            return state;
        }
        let (mut ring, mut slot, mut waiting) = (self.ring, self.slot, self.waiting);
        for hash in self.source {
            announce(&state, hash);
            let oldest = std::mem::replace(&mut ring[slot % DEPTH], hash);
            slot = slot.wrapping_add(1);
            if waiting == DEPTH {
                state = step(state, oldest);
            } else {
                waiting += 1;
            }
        }
        let rest = (1..=waiting)
            .rev()
            .map(|age| ring[slot.wrapping_sub(age) % DEPTH]);
        rest.fold(state, step)
    }

    pub fn size_hint(&self) -> (usize, Option<usize>) {
        let (least, most) = self.source.size_hint();
        let most = most.and_then(|most| most.checked_add(self.waiting));
        (least.saturating_add(self.waiting), most)
    }
}

/// The answers to a batch of lookups.
pub(crate) struct Answers<I, P, C> {
    hashes: Lookahead<I>,
    prefetch: P,
    contains: C,
}

impl<I: Iterator<Item = u64>, P: Fn(u64), C: Fn(u64) -> bool> Answers<I, P, C> {
    #[inline]
    pub fn new(hashes: Lookahead<I>, prefetch: P, contains: C) -> Self {
        Self {
            hashes,
            prefetch,
            contains,
        }
    }
}

impl<I: Iterator<Item = u64>, P: Fn(u64), C: Fn(u64) -> bool> Iterator for Answers<I, P, C> {
    type Item = bool;

    #[inline(always)]
    fn next(&mut self) -> Option<bool> {
        let hash = self.hashes.next(&self.prefetch)?;
        Some((self.contains)(hash))
    }

    #[inline(always)]
    fn fold<S, F: FnMut(S, bool) -> S>(self, state: S, mut step: F) -> S {
        self.hashes.fold(
            state,
            |_, ahead| (self.prefetch)(ahead),
            #[inline(always)]
            |state, hash| step(state, (self.contains)(hash)),
        )
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.hashes.size_hint()
    }
}
