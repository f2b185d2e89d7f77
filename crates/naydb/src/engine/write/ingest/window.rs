//! Decides which entries of a part are held back, so that a codec can be chosen from their values.
//!
//! A flush or a merge can sample its whole input first, but a part arrives as a stream, and sorted data
//! often changes its nature on the way: the users end and the orders begin. So a part holds back a
//! window of entries at its start, and others further on. The entries in the gaps between the windows go
//! straight into tables.

use std::collections::TryReserveError;

use crate::base::entry::{Entry, Kind};
use crate::base::write::Write;
use crate::engine::tuning::{
    GAP_PART, MAX_GAP_BYTES, MIN_PROBE_GAP_BYTES, MIN_SAMPLED_VALUES, PROBE_BYTES, WINDOW_BYTES,
};
use crate::table::codec::Codec;
use crate::table::tokens::MAX_VALUE_BYTES;

#[derive(Default)]
pub(super) struct Window {
    /// Each entry's key and then its stored value.
    bytes: Vec<u8>,
    entries: Vec<Held>,
    /// The size of the held values that are short enough for tokens.
    pub value_bytes: u64,
    /// Whether it is a short one, since the part has no dictionary and will most likely need none.
    is_probe: bool,
    /// How much is still to pass before it holds entries again.
    gap: u64,
    /// How much the codec has served for, and how many windows in a row have each changed the codec.
    steady_bytes: u64,
    changes: u64,
}

struct Held {
    start: u32,
    value_start: u32,
    end: u32,
    kind: Kind,
}

impl Window {
    /// For a part that has no codec to choose.
    pub fn closed() -> Self {
        Self {
            gap: u64::MAX,
            ..Self::default()
        }
    }

    /// Whether an entry of `bytes` falls in a gap. It then counts towards that.
    #[inline]
    pub fn lets_pass(&mut self, bytes: u64) -> bool {
        let passes = self.gap > 0;
        self.gap = self.gap.saturating_sub(bytes + size_of::<Held>() as u64);
        passes
    }

    #[inline]
    pub fn has_room_for(&self, bytes: u64) -> bool {
        let limit = if self.is_probe {
            PROBE_BYTES
        } else {
            WINDOW_BYTES
        };
        (self.bytes.len() + size_of_val(&self.entries[..])) as u64 + bytes <= limit
    }

    /// It must [have room](Self::has_room_for).
    #[inline]
    pub fn hold(&mut self, put: Write<'_>) -> Result<(), TryReserveError> {
        let start = self.bytes.len();
        // Doubling from any other size could take twice the memory of a full window.
        let capacity = (start + put.key.len() + put.stored_len()).next_power_of_two();
        self.bytes.try_reserve_exact(capacity - start)?;
        self.entries.try_reserve(1)?;
        self.bytes.extend_from_slice(put.key);
        put.store_in(&mut self.bytes);
        self.entries.push(Held {
            start: start as u32,
            value_start: (start + put.key.len()) as u32,
            end: self.bytes.len() as u32,
            kind: put.kind,
        });
        let len = put.stored_len() - put.kind.deadline_len();
        self.value_bytes += if len <= MAX_VALUE_BYTES {
            len as u64
        } else {
            0
        };
        Ok(())
    }

    #[inline]
    pub fn last_key(&self) -> Option<&[u8]> {
        self.entries.last().map(|held| self.entry(held).key)
    }

    pub fn puts(&self) -> impl Iterator<Item = Write<'_>> {
        self.entries.iter().map(|held| Write::of(self.entry(held)))
    }

    /// About `bytes` of the values that are short enough for tokens, from all over the window.
    pub fn sample(&self, bytes: u64) -> Vec<Vec<u8>> {
        let values = self.entries.iter().map(|held| {
            &self.bytes[held.value_start as usize + held.kind.deadline_len()..held.end as usize]
        });
        let values = values.filter(|it| (1..=MAX_VALUE_BYTES).contains(&it.len()));
        let count = values.clone().count() as u64;
        let wanted = MIN_SAMPLED_VALUES.max(count * bytes / self.value_bytes.max(1));
        // Even steps could fall in with a pattern, such as two kinds of record that alternate.
        let is_drawn = |nth: usize| ohbf::hash(&nth.to_le_bytes()) % count < wanted;
        let drawn = values.enumerate().filter(|&(nth, _)| is_drawn(nth));
        drawn.map(|(_, value)| value.to_vec()).collect()
    }

    /// Lets go of its entries, and starts a gap.
    ///
    /// The gaps grow while the codec serves, so that the windows soon cost next to nothing. They also grow
    /// if one window after another changes it. The values then drift, as timestamps do, and following them
    /// would give each few megabytes a table and a dictionary of their own.
    pub fn start_gap(&mut self, codec: &Codec, has_changed_codec: bool) {
        (self.steady_bytes, self.changes) = match has_changed_codec {
            true => (0, self.changes + 1),
            false => (self.steady_bytes + self.bytes.len() as u64, 0),
        };
        // One change of nature can take two windows: the one in which it falls, and the next.
        let for_drift = WINDOW_BYTES * self.changes.saturating_sub(2).pow(2);
        self.gap = MAX_GAP_BYTES.min(for_drift.max(self.steady_bytes / GAP_PART));
        self.is_probe = codec.dictionary.is_none();
        self.bytes.clear();
        self.entries.clear();
        self.value_bytes = 0;
        if self.is_probe {
            self.gap = self.gap.max(MIN_PROBE_GAP_BYTES);
            self.bytes.shrink_to(PROBE_BYTES as usize);
            self.entries.shrink_to_fit();
        }
        self.steady_bytes += self.gap;
    }

    #[inline]
    fn entry(&self, held: &Held) -> Entry<'_> {
        Entry {
            key: &self.bytes[held.start as usize..held.value_start as usize],
            seq: 0,
            kind: held.kind,
            value: &self.bytes[held.value_start as usize..held.end as usize],
        }
    }
}
