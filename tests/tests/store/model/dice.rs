//! Draws a history from a seed alone, so that every set of options gets the same one.

use std::ops::Bound;

use fastrand::Rng;
use naydb::{Durability, MAX_KEY_BYTES};
use naydb_tests::values::{echo, event, noise, words};

use super::history::{
    Bytes, Call, Change, Flaw, KEYSPACES, Move, Name, Part, Read, SLOTS, Source, Span, Write,
};

/// With `has_long_values`, flushes and merges are often large enough to have a dictionary.
pub fn generate(seed: u64, calls: usize, has_long_values: bool) -> Vec<Call> {
    let mut rng = Rng::with_seed(seed);
    let mut keys: Vec<Bytes> = (0..rng.usize(200..1500))
        .map(|_| awkward_key(&mut rng).into())
        .collect();
    keys.extend(
        [
            vec![0xFF; MAX_KEY_BYTES],
            vec![b'k'; MAX_KEY_BYTES],
            Vec::new(),
        ]
        .map(Bytes::from),
    );
    let mut sorted = keys.clone();
    sorted.sort();
    sorted.dedup();
    let mut dice = Dice {
        rng,
        keys,
        sorted,
        has_long_values,
    };
    (0..calls).map(|_| dice.call()).collect()
}

/// Keys that are prefixes of each other, share long stretches, or are made of the bytes that pad
/// and that sort last.
fn awkward_key(rng: &mut Rng) -> Vec<u8> {
    const PIECES: [&[u8]; 7] = [
        b"\0",
        b"\xFF",
        b"\xFF\xFF\xFF",
        b"a",
        b"\x80",
        b"\0\0\0\0\0\0\0",
        b"https://example.org/",
    ];
    match rng.u8(..100) {
        0..40 => (0..rng.usize(..6))
            .flat_map(|_| PIECES[rng.usize(..PIECES.len())])
            .copied()
            .collect(),
        40..70 => format!("t{:02}/user{:08}", rng.u8(..12), rng.u16(..500)).into(),
        70..98 => (0..rng.usize(1..=40)).map(|_| rng.u8(..)).collect(),
        _ => [vec![b'k'; rng.usize(100..5000)], vec![rng.u8(..)]].concat(),
    }
}

struct Dice {
    rng: Rng,
    keys: Vec<Bytes>,
    sorted: Vec<Bytes>,
    has_long_values: bool,
}

impl Dice {
    fn call(&mut self) -> Call {
        let (keyspace, slot) = (self.keyspace(), self.rng.usize(..SLOTS));
        match self.rng.u16(..2070) {
            0..700 => Call::Write(self.write()),
            700..790 => Call::WriteIn(self.transaction(), self.write()),
            790..840 => Call::Commit(self.transaction()),
            840..842 => Call::Abandon(slot),
            842..866 => Call::PassTime(self.rng.u64(..130)),
            866..870 => Call::WrongClock {
                keyspace,
                compacts: self.rng.u8(..4) == 0,
            },
            870..882 => Call::Ingest(self.part(keyspace)),
            882..888 => Call::Refresh,
            888..900 => Call::StartCursor {
                slot,
                keyspace,
                source: self.source(),
            },
            900..1000 => {
                let durability = if self.rng.u8(..8) == 0 {
                    Durability::Synced
                } else {
                    Durability::Buffered
                };
                Call::Batch(
                    (0..self.rng.usize(..24)).map(|_| self.write()).collect(),
                    durability,
                )
            }
            1000..1080 => Call::Swap {
                keyspace,
                key: self.key(),
                value: self.value(),
                guess: self.rng.bool().then(|| self.value()),
            },
            1080..1160 => {
                let moves = (0..self.rng.usize(..30)).map(|_| self.cursor_move());
                Call::MoveCursor(slot, moves.collect())
            }
            1160..1820 => Call::Read {
                keyspace,
                source: self.source(),
                read: self.read(),
            },
            1820..1850 => Call::TakeSnapshot(slot),
            1850..1865 => Call::ReleaseSnapshot(slot),
            1865..1885 => Call::StartScan {
                slot,
                keyspace,
                source: self.source(),
                span: self.span(),
            },
            1885..1965 => Call::ContinueScan {
                slot,
                ends: self.ends(),
                steps: self.rng.u32(..40),
            },
            1965..1967 => Call::Clear(keyspace),
            1967..1969 => Call::Drop(KEYSPACES[self.rng.usize(1..KEYSPACES.len())]),
            1969..1974 => Call::Sync,
            1974..1986 => Call::Flush(keyspace),
            1986..1988 => Call::Compact(keyspace),
            1988 => Call::CompactAll,
            1989..1993 => Call::Settle,
            1993..1995 => Call::Verify,
            1995..1997 => Call::Checkpoint,
            2000..2050 => self.update(keyspace),
            2050..2058 => {
                let parts = (0..self.rng.usize(..6)).map(|_| {
                    let keyspace = self.keyspace();
                    self.part(keyspace)
                });
                Call::IngestParts(parts.collect(), self.rng.u8(..8) > 0)
            }
            2058..2068 => Call::CommitUnchecked(self.transaction()),
            2068.. => Call::Backup,
            _ => Call::Reopen {
                read_only_first: self.rng.bool(),
            },
        }
    }

    /// The first is short and often commits. The others last through flushes and compactions.
    fn transaction(&mut self) -> usize {
        self.rng.usize(..3 * SLOTS).saturating_sub(2 * SLOTS)
    }

    fn source(&mut self) -> Source {
        match self.rng.u8(..10) {
            0..5 => Source::Keyspace,
            5..8 => Source::Snapshot(self.rng.usize(..SLOTS)),
            _ => Source::Transaction(self.transaction()),
        }
    }

    fn update(&mut self, keyspace: Name) -> Call {
        let key = self.key();
        let change = match (self.rng.u8(..8), self.value()) {
            (0, Some(value)) => Some(Change::Put(key.clone(), value)),
            (1, Some(value)) => Some(Change::PutWithTtl(key.clone(), value, 500)),
            (0 | 1, None) => Some(Change::Delete(key.clone())),
            (2, _) => Some(self.write().change),
            _ => None,
        };
        Call::Update {
            keyspace,
            key,
            value: self.value(),
            meanwhile: change.map(|change| Write { keyspace, change }),
        }
    }

    fn part(&mut self, keyspace: Name) -> Part {
        let (start, step) = (self.rng.usize(..self.sorted.len()), self.rng.usize(1..8));
        let keys = self.sorted[start..].iter().step_by(step);
        let keys: Vec<_> = keys.take(self.rng.usize(..80)).cloned().collect();
        let flaws = [Flaw::RepeatedKey, Flaw::EarlierKey, Flaw::FailedSource];
        let flaw = flaws.get(self.rng.usize(..10)).filter(|_| keys.len() > 1);
        let with_value = |key| (key, self.value().unwrap_or_default());
        let pairs = keys.into_iter().map(with_value).collect();
        let flaw = flaw.copied();
        Part {
            keyspace,
            pairs,
            flaw,
        }
    }

    fn cursor_move(&mut self) -> Move {
        match self.rng.u8(..24) {
            0 | 1 => Move::Seek(self.nearby_key()),
            2 | 3 => Move::SeekBack(self.nearby_key()),
            4 => Move::First,
            5 => Move::Last,
            6..15 => Move::Next,
            _ => Move::Prev,
        }
    }

    fn keyspace(&mut self) -> Name {
        KEYSPACES[match self.rng.u8(..100) {
            0..55 => 0,
            55..85 => 1,
            85..99 => 2,
            _ => 3,
        }]
    }

    /// A quarter of the calls go to a few keys, which gather many versions.
    fn key(&mut self) -> Bytes {
        let among = if self.rng.u8(..4) == 0 {
            8
        } else {
            self.keys.len()
        };
        self.keys[self.rng.usize(..among)].clone()
    }

    /// A key that may be stored, or one right beside it.
    fn nearby_key(&mut self) -> Bytes {
        let key = self.key();
        match self.rng.u8(..8) {
            0 => key[..self.rng.usize(..=key.len())].into(),
            1 if key.len() < MAX_KEY_BYTES => {
                [&key[..], &[self.rng.u8(..2) * 0xFF]].concat().into()
            }
            _ => key,
        }
    }

    /// Sizes gather around those where the store changes its ways: none, inline, a page.
    fn value(&mut self) -> Option<Bytes> {
        let len = match self.rng.u16(..1000) {
            0..250 => return None,
            250..330 => 0,
            330..900 => self.rng.usize(1..60),
            900..985 => self.rng.usize(120..135),
            985..998 => self.rng.usize(3900..4200),
            _ => self.rng.usize(60_000..70_000),
        };
        if self.has_long_values {
            let (seed, len) = (self.rng.u64(..), if len < 60 { 60 * len } else { len });
            return Some(match self.rng.u8(..10) {
                0 => noise(seed, len).into(),
                1 => echo(seed, len).into(),
                2 => event(seed).into(),
                _ => words(seed, len).into(),
            });
        }
        let mut value = vec![self.rng.u8(..); len];
        if self.rng.bool() {
            self.rng.fill(&mut value);
        }
        Some(value.into())
    }

    fn write(&mut self) -> Write {
        let (keyspace, key) = (self.keyspace(), self.key());
        let change = match (self.value(), self.rng.u16(..1000)) {
            (_, 0) => Change::DeleteAll(self.span()),
            (_, 1..30) => Change::DeleteAll(self.narrow_span()),
            (None, _) => Change::Delete(key),
            (Some(value), 30..120) => Change::PutWithTtl(key, value, self.rng.u64(..1000)),
            (Some(value), 120..200) => Change::PutUntil(key, value, self.rng.i64(-100..1000)),
            (Some(value), _) => Change::Put(key, value),
        };
        Write { keyspace, change }
    }

    fn read(&mut self) -> Read {
        match self.rng.u8(..20) {
            0..12 => Read::Get(self.nearby_key()),
            12..14 => Read::MultiGet(
                (0..self.rng.usize(..100))
                    .map(|_| self.nearby_key())
                    .collect(),
            ),
            14 => Read::FirstAndLast,
            15 => Read::Keys(self.span(), self.ends()),
            16 | 17 => Read::Scan(self.narrow_span(), self.ends()),
            _ => Read::Scan(self.span(), self.ends()),
        }
    }

    /// Half of the ranges end before they start.
    fn span(&mut self) -> Span {
        if self.rng.bool() {
            return Span::Range(self.bound(), self.bound());
        }
        let key = self.nearby_key();
        Span::Prefix(key[..self.rng.usize(..12).min(key.len())].into())
    }

    /// Of a few keys, so that deleting it leaves most of the data.
    fn narrow_span(&mut self) -> Span {
        let key = self.key();
        if self.rng.u8(..4) == 0 && key.len() > 8 {
            return Span::Prefix(key[..key.len() - self.rng.usize(..4)].into());
        }
        let widest = [4, 4, 12, 60][self.rng.usize(..4)];
        let last = self.sorted.partition_point(|it| *it < key) + self.rng.usize(..widest);
        let mut bound = |key| match self.rng.bool() {
            true => Bound::Included(key),
            false => Bound::Excluded(key),
        };
        let start = bound(key);
        let end = self.sorted.get(last).cloned();
        Span::Range(start, end.map_or(Bound::Unbounded, bound))
    }

    fn bound(&mut self) -> Bound<Bytes> {
        match self.rng.u8(..5) {
            0 => Bound::Unbounded,
            1 | 2 => Bound::Included(self.nearby_key()),
            _ => Bound::Excluded(self.nearby_key()),
        }
    }

    fn ends(&mut self) -> u64 {
        [0, u64::MAX, self.rng.u64(..)][self.rng.usize(..3)]
    }
}
