//! Requests with their right answers, prepared before the clock starts.

use naydb::Db;

use crate::dataset::Dataset;
use crate::error::{Error, Result};
use crate::keys::{fill_value, value_matches};
use crate::text::escape;

const LOAD_BATCH_STEPS: usize = 1_000;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Action {
    Miss,
    Hit,
    Put,
    MissThenPut,
    HitThenPut,
    /// Reads this many rows, or up to the end of the store.
    Scan(usize),
}

/// The key is `bytes[start..value]`, and the value `bytes[value..end]`.
pub(crate) struct Step {
    action: Action,
    start: usize,
    value: usize,
    end: usize,
}

pub(crate) struct Script {
    bytes: Vec<u8>,
    steps: Vec<Step>,
    value_bytes: usize,
    /// A scan may fall short only if it has reached this key.
    pub(crate) largest_key: Vec<u8>,
}

impl Script {
    pub(crate) fn new(value_bytes: usize) -> Self {
        Self {
            bytes: Vec::new(),
            steps: Vec::new(),
            value_bytes,
            largest_key: Vec::new(),
        }
    }

    /// The same action on each of these present keys.
    pub(crate) fn of(data: &Dataset, action: Action, indexes: &[u64]) -> Self {
        let (mut script, mut key) = (Self::new(data.value_bytes), Vec::new());
        for &index in indexes {
            data.present(index, &mut key);
            script.push(action, &key);
        }
        script
    }

    pub(crate) fn push(&mut self, action: Action, key: &[u8]) {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(key);
        let value = self.bytes.len();
        if !matches!(action, Action::Miss | Action::Scan(_)) {
            self.bytes.resize(value + self.value_bytes, 0);
            fill_value(key, &mut self.bytes[value..]);
        }
        self.steps.push(Step {
            action,
            start,
            value,
            end: self.bytes.len(),
        });
    }

    pub(crate) fn steps(&self) -> &[Step] {
        &self.steps
    }

    pub(crate) fn run(&self, db: &Db) -> Result<()> {
        self.steps
            .iter()
            .try_for_each(|step| self.perform(db, step))
    }

    /// Stores every key with its value in batches, which spares a system call for each.
    pub(crate) fn load(&self, db: &Db) -> Result<()> {
        for steps in self.steps.chunks(LOAD_BATCH_STEPS) {
            let mut batch = db.batch();
            for step in steps {
                let (key, value) = self.entry(step);
                batch.put(db, key, value);
            }
            batch.commit()?;
        }
        Ok(())
    }

    #[inline]
    fn entry(&self, step: &Step) -> (&[u8], &[u8]) {
        (
            &self.bytes[step.start..step.value],
            &self.bytes[step.value..step.end],
        )
    }

    #[inline]
    pub(crate) fn perform(&self, db: &Db, step: &Step) -> Result<()> {
        let (key, value) = self.entry(step);
        match step.action {
            Action::Miss | Action::MissThenPut => get(db, key, None)?,
            Action::Hit | Action::HitThenPut => get(db, key, Some(value))?,
            Action::Scan(rows) => self.scan(db, key, rows)?,
            Action::Put => {}
        }
        if matches!(
            step.action,
            Action::Put | Action::MissThenPut | Action::HitThenPut
        ) {
            db.put(key, value)?;
        }
        Ok(())
    }

    fn scan(&self, db: &Db, start: &[u8], rows: usize) -> Result<()> {
        let (mut last, mut read) = (None::<naydb::Key>, 0);
        for row in db.range(start..).take(rows) {
            let (key, value) = row?;
            let in_order = last.as_deref().map_or(*key == *start, |last| *last < *key);
            if !in_order || !value_matches(&key, &value, self.value_bytes) {
                return Err(wrong(start, "a scan from it gave a wrong row"));
            }
            (last, read) = (Some(key), read + 1);
        }
        if read < rows && last.is_none_or(|last| *last < *self.largest_key) {
            return Err(wrong(start, "a scan from it ended early"));
        }
        Ok(())
    }
}

#[inline]
fn get(db: &Db, key: &[u8], expected: Option<&[u8]>) -> Result<()> {
    match (db.get(key)?.as_deref(), expected) {
        (found, _) if found == expected => Ok(()),
        (None, _) => Err(wrong(key, "it was stored but not found")),
        (_, None) => Err(wrong(key, "it was found but never stored")),
        _ => Err(wrong(key, "its value is not the one stored")),
    }
}

#[cold]
fn wrong(key: &[u8], problem: &'static str) -> Error {
    Error::WrongAnswer {
        key: format!("\"{}\"", escape(&key[..key.len().min(100)])),
        problem,
    }
}

/// Draws lookups: present keys uniformly, and absent keys without repeats, so that each filter
/// probe is an independent trial.
pub(crate) struct Lookups<'a> {
    data: &'a Dataset,
    rng: fastrand::Rng,
    absent_drawn: u64,
}

impl<'a> Lookups<'a> {
    pub(crate) fn new(data: &'a Dataset, seed: u64) -> Self {
        Self {
            data,
            rng: fastrand::Rng::with_seed(seed),
            absent_drawn: 0,
        }
    }

    pub(crate) fn script(&mut self, miss_ratio: f64, steps: u64) -> Script {
        let (mut script, mut key) = (Script::new(self.data.value_bytes), Vec::new());
        for _ in 0..steps {
            if self.rng.f64() < miss_ratio {
                self.data.absent(self.absent_drawn, &mut key);
                self.absent_drawn += 1;
                script.push(Action::Miss, &key);
            } else {
                self.data
                    .present(self.rng.u64(..self.data.count()), &mut key);
                script.push(Action::Hit, &key);
            }
        }
        script
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_of_wrong_answer_is_caught() {
        let dir = tempfile::tempdir().unwrap();
        let db = Db::open(dir.path()).unwrap();
        let run = |action, key: &str| {
            let mut script = Script::new(20);
            script.largest_key = b"z".to_vec();
            script.push(action, key.as_bytes());
            script.run(&db).map_err(|error| error.to_string())
        };
        let problem = |action, key| run(action, key).unwrap_err();
        db.put("a", "not its value").unwrap();
        run(Action::MissThenPut, "c").unwrap();
        run(Action::Hit, "c").unwrap();
        run(Action::Scan(1), "c").unwrap();

        assert!(problem(Action::Hit, "b").ends_with("\"b\": it was stored but not found"));
        assert!(problem(Action::Miss, "c").ends_with("found but never stored"));
        assert!(problem(Action::HitThenPut, "a").ends_with("not the one stored"));
        assert!(problem(Action::Scan(1), "a").ends_with("a wrong row"));
        assert!(problem(Action::Scan(1), "b").ends_with("a wrong row"));
        assert!(problem(Action::Scan(2), "c").ends_with("ended early"));
    }
}
