//! A transaction beside its model, which says whether the commit must conflict.
//!
//! It says so exactly, but for two doubts. A scan may have looked at a value that it did not return,
//! and that has expired since. And a cursor may count as a read of any part of its keyspace.

use std::ops::Bound::{Included, Unbounded};

use naydb::{Db, Error, Keyspace, Transaction};

use super::history::{Bytes, Change, Name, Read, Span, Write};
use super::reads::{Models, Through};
use super::writes::{self, Millis, span_of};

pub struct OpenTransaction {
    transaction: Transaction,
    at_the_start: Models,
    /// As they were at the start, with its own writes on top.
    models: Models,
    /// Each with the time of its call.
    writes: Vec<(Write, Millis)>,
    reads: Vec<(Name, Span)>,
    /// The keyspaces on which it has made a cursor.
    cursors: Vec<Name>,
    /// What others have written or cleared since the start.
    later_writes: Vec<(Name, Span)>,
    cleared: Vec<Name>,
    /// Whether any of that was a put or a delete. A range delete may be of nothing.
    has_later_commit: bool,
    started: Millis,
    /// The deadlines of the others' values that it has seen live.
    seen_deadlines: Vec<(Name, Millis)>,
    /// Those of all the values that it may have seen, its own among them.
    nearby_deadlines: Vec<(Name, Millis)>,
}

impl OpenTransaction {
    pub fn new(db: &Db, models: &Models, now: Millis) -> Self {
        Self {
            transaction: db.transaction(),
            at_the_start: models.clone(),
            models: models.clone(),
            writes: Vec::new(),
            reads: Vec::new(),
            cursors: Vec::new(),
            later_writes: Vec::new(),
            cleared: Vec::new(),
            has_later_commit: false,
            started: now,
            seen_deadlines: Vec::new(),
            nearby_deadlines: Vec::new(),
        }
    }

    pub fn view(&self) -> (Through<'_>, &Models) {
        (Through::Transaction(&self.transaction), &self.models)
    }

    pub fn write(&mut self, keyspace: &Keyspace, write: &Write, now: Millis) {
        writes::add_to_transaction(&mut self.transaction, keyspace, &write.change, now);
        writes::apply(&mut self.models, write, now);
        self.writes.push((write.clone(), now));
        assert_eq!(self.transaction.len(), self.writes.len());
        if let Change::PutWithTtl(key, ..) | Change::PutUntil(key, ..) = &write.change {
            let deadline = self.models[write.keyspace][key].deadline;
            self.nearby_deadlines
                .extend(deadline.map(|it| (write.keyspace, it)));
        }
    }

    pub fn note_read(&mut self, name: Name, read: &Read, now: Millis) {
        match read {
            Read::Get(key) => self.note_key(name, key, now),
            Read::MultiGet(keys) => keys.iter().for_each(|key| self.note_key(name, key, now)),
            Read::Scan(span, _) | Read::Keys(span, _) => self.note_all_of(name, span.clone(), now),
            Read::FirstAndLast => {
                let rows = self.models.entry(name).or_default().iter();
                let live = rows.filter(|(_, row)| row.is_live(now));
                let mut keys = live.map(|(key, _)| Included(key.clone()));
                let first = keys.clone().next().unwrap_or(Unbounded);
                let last = keys.next_back().unwrap_or(Unbounded);
                self.note_all_of(name, Span::Range(Unbounded, first), now);
                self.note_all_of(name, Span::Range(last, Unbounded), now);
            }
        }
    }

    /// A key that it has written itself is not read from the store.
    fn note_key(&mut self, name: Name, key: &Bytes, now: Millis) {
        if !self.has_written(name, key) {
            self.note_all_of(name, Span::of_key(key), now);
        }
    }

    fn has_written(&self, name: Name, key: &Bytes) -> bool {
        let mut own = self.writes.iter().filter(|(it, _)| it.keyspace == name);
        own.any(|(write, _)| span_of(&write.change).contains(key))
    }

    /// The keys in `span` that had a deadline at the start.
    fn deadlines_in(&self, name: Name, span: &Span) -> Vec<(Bytes, Millis)> {
        let rows = self.at_the_start.get(name).into_iter().flatten();
        let expiring = rows.filter_map(|(key, row)| Some((key, row.deadline?)));
        let within =
            expiring.filter(|&(key, deadline)| deadline > self.started && span.contains(key));
        within
            .map(|(key, deadline)| (key.clone(), deadline))
            .collect()
    }

    /// It has been given every row of `span`.
    fn note_all_of(&mut self, name: Name, span: Span, now: Millis) {
        for (key, deadline) in self.deadlines_in(name, &span) {
            if now < deadline && !self.has_written(name, &key) {
                self.seen_deadlines.push((name, deadline));
            }
        }
        self.note_span(name, span);
    }

    pub fn note_span(&mut self, name: Name, span: Span) {
        self.note_deadlines_near(name, &span);
        self.reads.push((name, span));
    }

    pub fn note_cursor(&mut self, name: Name) {
        self.note_deadlines_near(name, &Span::ALL);
        self.cursors.push(name);
    }

    fn note_deadlines_near(&mut self, name: Name, span: &Span) {
        let deadlines = self.deadlines_in(name, span).into_iter();
        self.nearby_deadlines
            .extend(deadlines.map(|(_, it)| (name, it)));
    }

    pub fn note_later_write(&mut self, write: &Write) {
        let span = span_of(&write.change);
        self.later_writes.push((write.keyspace, span));
        self.has_later_commit |= !matches!(write.change, Change::DeleteAll(_));
    }

    pub fn note_clear(&mut self, name: Name) {
        self.cleared.push(name);
    }

    /// After the keyspace has been dropped. A transaction that has used it can write nothing.
    pub fn without_keyspace(mut self, name: Name) -> Option<Self> {
        if self.reads.iter().any(|it| it.0 == name)
            || self.writes.iter().any(|it| it.0.keyspace == name)
        {
            let committed = self.transaction.commit();
            assert_eq!(committed.is_ok(), self.writes.is_empty(), "{committed:?}");
            return None;
        }
        if self.cursors.contains(&name) {
            return None;
        }
        self.models.remove(name);
        self.at_the_start.remove(name);
        self.later_writes.retain(|it| it.0 != name);
        self.cleared.retain(|it| *it != name);
        Some(self)
    }

    /// Returns its writes.
    pub fn commit_unchecked(self) -> Vec<(Write, Millis)> {
        self.transaction.commit_unchecked().unwrap();
        self.writes
    }

    /// Returns its writes, unless it conflicted.
    pub fn commit(self, now: Millis) -> Option<Vec<(Write, Millis)>> {
        let has_changed = |(name, read): &&(Name, Span)| {
            let mut later = self.later_writes.iter();
            self.cleared.contains(name) || later.any(|it| it.0 == *name && it.1.meets(read))
        };
        let changed: Vec<_> = self.reads.iter().filter(has_changed).collect();
        let has_passed = |(_, deadline): &&(Name, Millis)| *deadline <= now;
        let expired = self.seen_deadlines.iter().find(has_passed);
        match self.transaction.commit() {
            Ok(()) => {
                let is_stale = expired.is_some() && self.has_later_commit;
                assert!(
                    !is_stale || self.writes.is_empty(),
                    "it saw {expired:?} live"
                );
                assert!(changed.is_empty() || self.writes.is_empty(), "{changed:?}");
                Some(self.writes)
            }
            Err(Error::Conflict { keyspace, .. }) => {
                assert!(!self.writes.is_empty(), "it only read");
                let has_cursor = self.cursors.iter().any(|name| *name == keyspace);
                let was_written = self.cleared.iter().any(|name| *name == keyspace)
                    || self.later_writes.iter().any(|it| it.0 == keyspace);
                let mut may_have_expired = self.nearby_deadlines.iter().filter(has_passed);
                assert!(
                    changed.iter().any(|it| it.0 == keyspace)
                        || has_cursor && was_written
                        || may_have_expired.any(|it| it.0 == keyspace),
                    "a false conflict"
                );
                None
            }
            Err(error) => panic!("{error}"),
        }
    }
}
