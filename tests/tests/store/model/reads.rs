//! Makes a read of the store and of its model, and compares the answers.

use std::collections::{BTreeMap, VecDeque};
use std::iter;
use std::ops::Bound::{Excluded, Included, Unbounded};

use naydb::{Cursor, Iter, Key, Keyspace, Snapshot, Transaction, Value};

use super::history::{Bytes, Move, Name, Read, Span};
use super::writes::{Millis, time};

/// Expired rows stay in it, and each read leaves them out.
pub type Model = BTreeMap<Bytes, Row>;
pub type Models = BTreeMap<Name, Model>;

#[derive(Clone)]
pub struct Row {
    pub value: Bytes,
    pub deadline: Option<Millis>,
}

impl Row {
    pub fn lasting(value: &[u8]) -> Self {
        let (value, deadline) = (value.into(), None);
        Self { value, deadline }
    }

    pub fn is_live(&self, now: Millis) -> bool {
        self.deadline.is_none_or(|deadline| now < deadline)
    }
}

#[derive(Clone, Copy)]
pub enum Through<'a> {
    Keyspace,
    Snapshot(&'a Snapshot),
    Transaction(&'a Transaction),
}

/// A keyspace as it is now, or as a snapshot or transaction has it, and what it should hold.
pub struct Reader<'a> {
    pub keyspace: &'a Keyspace,
    pub through: Through<'a>,
    pub model: &'a Model,
    pub now: Millis,
}

macro_rules! ask {
    ($reader:ident.$call:ident($($argument:expr),*)) => {
        match $reader.through {
            Through::Keyspace => $reader.keyspace.$call($($argument),*),
            Through::Snapshot(snapshot) => snapshot.$call($reader.keyspace, $($argument),*),
            Through::Transaction(tx) => tx.$call($reader.keyspace, $($argument),*),
        }
    };
}

impl Reader<'_> {
    pub fn check(&self, read: &Read) {
        let row = |key: &Bytes| self.model.get(key).filter(|row| row.is_live(self.now));
        let expected = |key: &Bytes| row(key).map(|row| Value::from(&row.value[..]));
        let mut live = self.model.iter().filter(|(_, row)| row.is_live(self.now));
        match read {
            Read::Get(key) => {
                assert_eq!(ask!(self.get(key)).unwrap(), expected(key));
                assert_eq!(ask!(self.contains_key(key)).unwrap(), row(key).is_some());
                let lent = ask!(self.get_with(key, |value| Value::from(value)));
                assert_eq!(lent.unwrap(), expected(key));
                let deadline = row(key).and_then(|row| row.deadline).map(time);
                assert_eq!(ask!(self.deadline(key)).unwrap(), deadline);
            }
            Read::MultiGet(keys) => {
                let found = ask!(self.multi_get(keys));
                assert_eq!(
                    found.unwrap(),
                    keys.iter().map(expected).collect::<Vec<_>>()
                );
            }
            Read::FirstAndLast => {
                let (first, last) = (live.clone().next(), live.next_back());
                assert_eq!(ask!(self.first_key_value()).unwrap(), first.map(entry));
                assert_eq!(ask!(self.last_key_value()).unwrap(), last.map(entry));
            }
            Read::Scan(span, ends) => {
                let mut scan = self.scan(span);
                if let (Through::Keyspace, Span::Range(start, end)) = (self.through, span) {
                    let bytes = self
                        .keyspace
                        .approximate_bytes((start.clone(), end.clone()));
                    let has_data = live.any(|(key, _)| !key.is_empty() && span.contains(key));
                    assert!(bytes.unwrap() > 0 || !has_data);
                }
                // Two more, to see that both ends stay finished.
                scan.check(*ends, scan.expected.len() as u32 + 2, self.now);
            }
            Read::Keys(span, ends) => {
                let Scan { iter, mut expected } = self.scan(span);
                let mut keys = iter.keys();
                for step in 0..expected.len() as u32 + 2 {
                    let (found, row) = take(&mut keys, &mut expected, *ends, step, self.now);
                    assert_eq!(found, row.map(|(key, _)| key), "step {step}");
                }
            }
        }
    }

    pub fn check_everything(&self) {
        self.check(&Read::Scan(Span::ALL, 0));
        self.check(&Read::Scan(Span::ALL, u64::MAX));
        self.check(&Read::MultiGet(self.model.keys().cloned().collect()));
        let entries = ask!(self.iter()).entries().map(Result::unwrap);
        let live = self.model.iter().filter(|(_, row)| row.is_live(self.now));
        let expected = live.map(|(key, row)| (entry((key, row)), row.deadline.map(time)));
        assert!(
            entries
                .map(|it| ((it.key, it.value), it.deadline))
                .eq(expected)
        );
    }

    pub fn scan(&self, span: &Span) -> Scan {
        let iter = match span {
            Span::Range(Unbounded, Unbounded) => ask!(self.iter()),
            Span::Range(start, end) => ask!(self.range((start.clone(), end.clone()))),
            Span::Prefix(prefix) => ask!(self.prefix(prefix)),
        };
        let rows = self.model.iter().filter(|(key, _)| span.contains(key));
        let expected = rows.map(|(key, row)| (key.clone(), row.clone())).collect();
        Scan { iter, expected }
    }

    pub fn cursor(&self) -> Walk {
        Walk {
            cursor: ask!(self.cursor()),
            model: self.model.clone(),
            place: Place::New,
        }
    }
}

/// A scan under way, and the entries that it has yet to give unless they expire first.
pub struct Scan {
    iter: Iter,
    expected: VecDeque<(Bytes, Row)>,
}

impl Scan {
    pub fn check(&mut self, ends: u64, steps: u32, now: Millis) {
        for step in 0..steps {
            let (found, expected) = take(&mut self.iter, &mut self.expected, ends, step, now);
            assert_eq!(found, expected, "step {step}");
        }
    }
}

/// The next item of a scan and of its model, from the end that `ends` gives for `step`.
fn take<T>(
    scan: &mut impl DoubleEndedIterator<Item = naydb::Result<T>>,
    rows: &mut VecDeque<(Bytes, Row)>,
    ends: u64,
    step: u32,
    now: Millis,
) -> (Option<T>, Option<(Key, Value)>) {
    let (found, pop): (_, fn(&mut VecDeque<_>) -> _) = match ends.rotate_right(step) & 1 {
        0 => (scan.next(), VecDeque::pop_front),
        _ => (scan.next_back(), VecDeque::pop_back),
    };
    let expected = iter::from_fn(|| pop(rows)).find(|(_, row)| row.is_live(now));
    let expected = expected.map(|(key, row)| entry((&key, &row)));
    (found.transpose().unwrap(), expected)
}

/// A cursor, and the rows that it was made on.
pub struct Walk {
    cursor: Cursor,
    model: Model,
    place: Place,
}

enum Place {
    New,
    Before,
    On(Bytes),
    After,
}

impl Walk {
    pub fn check(&mut self, step: &Move, now: Millis) {
        let (found, is_forward) = match step {
            Move::Seek(key) => (self.cursor.seek(key), true),
            Move::SeekBack(key) => (self.cursor.seek_back(key), false),
            Move::First => (self.cursor.first(), true),
            Move::Last => (self.cursor.last(), false),
            Move::Next => (self.cursor.next(), true),
            Move::Prev => (self.cursor.prev(), false),
        };
        let bound = match (step, &self.place) {
            (Move::Seek(key) | Move::SeekBack(key), _) => Some(Included(key.clone())),
            (Move::Next | Move::Prev, Place::On(key)) => Some(Excluded(key.clone())),
            (Move::Next, Place::After) | (Move::Prev, Place::Before) => None,
            _ => Some(Unbounded),
        };
        let is_live = |(_, row): &(_, &Row)| row.is_live(now);
        let expected = bound.and_then(|bound| match is_forward {
            true => self.model.range((bound, Unbounded)).find(is_live),
            false => self.model.range((Unbounded, bound)).rfind(is_live),
        });
        let lent = expected.map(|(key, row)| (&key[..], &row.value[..]));
        assert_eq!(found.unwrap(), lent, "{step:?}");
        let deadline = expected.and_then(|(_, row)| row.deadline).map(time);
        assert_eq!(self.cursor.deadline(), deadline);
        assert_eq!(self.cursor.current().unwrap(), lent);
        self.place = match expected {
            Some((key, _)) => Place::On(key.clone()),
            None if is_forward => Place::After,
            None => Place::Before,
        };
    }
}

fn entry((key, row): (&Bytes, &Row)) -> (Key, Value) {
    (key[..].into(), row.value[..].into())
}
