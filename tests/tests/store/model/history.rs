//! A history of calls, drawn from a seed alone, so that every set of options gets the same one.

use std::ops::Bound;
use std::rc::Rc;

use fastrand::Rng;
use naydb::{DEFAULT_KEYSPACE, Durability, MAX_KEY_BYTES};

pub type Bytes = Rc<[u8]>;
pub type Name = &'static str;

pub const KEYSPACES: [Name; 4] = [DEFAULT_KEYSPACE, "users", "../ünï/code", "idle"];
/// How many snapshots, and how many part-read scans, may be held at once.
pub const SLOTS: usize = 4;

#[derive(Debug)]
pub enum Call {
    Write(Write),
    Batch(Vec<Write>, Durability),
    /// Expects `guess`, or without one, whatever is there.
    Swap {
        write: Write,
        guess: Option<Option<Bytes>>,
    },
    Read {
        keyspace: Name,
        snapshot: Option<usize>,
        read: Read,
    },
    TakeSnapshot(usize),
    ReleaseSnapshot(usize),
    StartScan {
        slot: usize,
        keyspace: Name,
        span: Span,
    },
    ContinueScan {
        slot: usize,
        ends: u64,
        steps: u32,
    },
    Clear(Name),
    Drop(Name),
    Sync,
    Flush(Name),
    Compact(Name),
    CompactAll,
    Settle,
    Verify,
    Checkpoint,
    Reopen {
        read_only_first: bool,
    },
}

#[derive(Debug)]
pub struct Write {
    pub keyspace: Name,
    pub key: Bytes,
    pub value: Option<Bytes>,
}

#[derive(Debug)]
pub enum Read {
    Get(Bytes),
    MultiGet(Vec<Bytes>),
    FirstAndLast,
    /// Each bit of the number says from which end to take the next entry.
    Scan(Span, u64),
}

#[derive(Debug)]
pub enum Span {
    Range(Bound<Bytes>, Bound<Bytes>),
    Prefix(Bytes),
}

impl Span {
    pub const ALL: Self = Self::Range(Bound::Unbounded, Bound::Unbounded);
}

pub fn generate(seed: u64, calls: usize) -> Vec<Call> {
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
    let mut dice = Dice { rng, keys };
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
}

impl Dice {
    fn call(&mut self) -> Call {
        let (keyspace, slot) = (self.keyspace(), self.rng.usize(..SLOTS));
        match self.rng.u16(..2000) {
            0..900 => Call::Write(self.write()),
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
                write: self.write(),
                guess: self.rng.bool().then(|| self.value()),
            },
            1080..1820 => Call::Read {
                keyspace,
                snapshot: self.rng.bool().then_some(slot),
                read: self.read(),
            },
            1820..1850 => Call::TakeSnapshot(slot),
            1850..1865 => Call::ReleaseSnapshot(slot),
            1865..1885 => Call::StartScan {
                slot,
                keyspace,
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
            _ => Call::Reopen {
                read_only_first: self.rng.bool(),
            },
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
        let mut value = vec![self.rng.u8(..); len];
        if self.rng.bool() {
            self.rng.fill(&mut value);
        }
        Some(value.into())
    }

    fn write(&mut self) -> Write {
        Write {
            keyspace: self.keyspace(),
            key: self.key(),
            value: self.value(),
        }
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
