//! Requests with their right answers, prepared before the clock starts and played to any store.
//!
//! ```
//! use naydb_bench::script::{Script, digest};
//!
//! # let dir = tempfile::tempdir()?;
//! let db = naydb::Db::open(dir.path())?;
//! let mut script = Script::default();
//! script.get(b"plum", None);
//! script.put(b"plum", b"purple");
//! script.get(b"plum", Some(digest(b"purple")));
//! script.run(&mut &db)?;
//! assert!(script.run(&mut &db).is_err(), "the key is no longer absent");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod digest;
mod session;

pub use digest::{Answers, digest};
pub use session::{Session, Visit};

use std::hint::black_box;

use crate::dataset::Dataset;
use crate::error::Error;
use crate::values::Values;
use naydb_text::escape;

/// A list of requests. Their keys and values lie in one buffer, which holds up to 4 GiB.
#[derive(Default)]
pub struct Script {
    bytes: Vec<u8>,
    steps: Vec<Step>,
}

/// One request of a [`Script`].
pub struct Step {
    key: Span,
    request: Request,
}

impl Step {
    pub(crate) fn writes(&self) -> bool {
        matches!(
            self.request,
            Request::Put(_) | Request::Delete | Request::GetThenPut(_)
        )
    }
}

/// A key or value in a script's buffer.
#[derive(Clone, Copy)]
struct Span {
    start: u32,
    end: u32,
}

/// The rare requests are boxed, so that a script of gets takes little of the processor's caches.
enum Request {
    Get(Option<u64>),
    Put(Span),
    Delete,
    GetThenPut(Box<(Option<u64>, Span)>),
    MultiGet(Box<(Vec<Span>, Answers)>),
    Scan(Box<(usize, Answers)>),
    OpenScan(Box<OpenScan>),
}

/// A scan whose rows are not known beforehand, because other clients insert keys meanwhile.
struct OpenScan {
    rows: usize,
    values: Values,
    value_bytes: usize,
    /// The scan may fall short only if it has reached this key.
    largest_key: Span,
}

impl Script {
    /// Gets of the entries at `indexes`.
    pub fn present(data: &Dataset, indexes: impl Iterator<Item = u64>) -> Self {
        let (mut script, mut key, mut value) = (Self::default(), Vec::new(), Vec::new());
        for index in indexes {
            data.entry(index, &mut key, &mut value);
            script.get(&key, Some(digest(&value)));
        }
        script
    }

    /// Gets of the absent keys at `indexes`.
    pub fn absent(data: &Dataset, indexes: impl Iterator<Item = u64>) -> Self {
        let (mut script, mut key) = (Self::default(), Vec::new());
        for index in indexes {
            data.absent(index, &mut key);
            script.get(&key, None);
        }
        script
    }

    /// Puts of the entries at `indexes`.
    pub fn puts(data: &Dataset, indexes: impl Iterator<Item = u64>) -> Self {
        let (mut script, mut key, mut value) = (Self::default(), Vec::new(), Vec::new());
        for index in indexes {
            data.entry(index, &mut key, &mut value);
            script.put(&key, &value);
        }
        script
    }

    /// Adds a get that must find a value with the `expected` [`digest()`], or none.
    pub fn get(&mut self, key: &[u8], expected: Option<u64>) {
        self.push(key, Request::Get(expected));
    }

    /// Adds a put.
    pub fn put(&mut self, key: &[u8], value: &[u8]) {
        let value = self.keep(value);
        self.push(key, Request::Put(value));
    }

    /// Adds a delete.
    pub fn delete(&mut self, key: &[u8]) {
        self.push(key, Request::Delete);
    }

    /// Adds a get and a put, which count as one step.
    pub fn get_then_put(&mut self, key: &[u8], expected: Option<u64>, value: &[u8]) {
        let value = self.keep(value);
        self.push(key, Request::GetThenPut(Box::new((expected, value))));
    }

    /// Adds a batched get of the entries at `indexes`.
    pub fn multi_get(&mut self, data: &Dataset, indexes: impl Iterator<Item = u64>) {
        let (mut keys, mut expected) = (Vec::new(), Answers::default());
        let (mut key, mut value) = (Vec::new(), Vec::new());
        for index in indexes {
            data.entry(index, &mut key, &mut value);
            keys.push(self.keep(&key));
            expected.push(digest(&value));
        }
        self.push(&key, Request::MultiGet(Box::new((keys, expected))));
    }

    /// Adds a scan of up to `rows` rows, which must be the `expected` ones.
    pub fn scan(&mut self, start: &[u8], rows: usize, expected: Answers) {
        self.push(start, Request::Scan(Box::new((rows, expected))));
    }

    /// Adds a scan from a stored key, whose rows must ascend and have their keys' own values.
    pub(crate) fn open_scan(
        &mut self,
        start: &[u8],
        rows: usize,
        data: &Dataset,
        largest_key: &[u8],
    ) {
        let scan = OpenScan {
            rows,
            values: data.values().ready_to_check(),
            value_bytes: data.value_bytes,
            largest_key: self.keep(largest_key),
        };
        self.push(start, Request::OpenScan(Box::new(scan)));
    }

    /// The requests in order, for [`perform`](Self::perform).
    pub fn steps(&self) -> &[Step] {
        &self.steps
    }

    /// Makes every request.
    ///
    /// # Errors
    ///
    /// If the store fails or gives a wrong answer.
    pub fn run<S: Session + ?Sized>(&self, session: &mut S) -> Result<(), S::Error> {
        for step in &self.steps {
            self.perform(session, step)?;
        }
        Ok(())
    }

    /// Makes one of this script's requests.
    ///
    /// # Errors
    ///
    /// If the store fails or gives a wrong answer.
    #[inline]
    pub fn perform<S: Session + ?Sized>(
        &self,
        session: &mut S,
        step: &Step,
    ) -> Result<(), S::Error> {
        let key = self.bytes(step.key);
        match &step.request {
            Request::Get(expected) => check_get(key, session.get(key)?, *expected)?,
            Request::Put(value) => session.put(key, self.bytes(*value))?,
            Request::Delete => session.delete(key)?,
            Request::GetThenPut(request) => {
                let (expected, value) = **request;
                check_get(key, session.get(key)?, expected)?;
                session.put(key, self.bytes(value))?;
            }
            Request::MultiGet(request) => {
                let (keys, expected) = &**request;
                let keys: Vec<_> = keys.iter().map(|&key| self.bytes(key)).collect();
                if session.multi_get(&keys)? != *expected {
                    return Err(wrong(key, "a batch that ends with it gave wrong values").into());
                }
            }
            Request::Scan(request) => {
                let (rows, expected) = **request;
                let mut found = Answers::default();
                session.scan(key, rows, &mut |key, value| {
                    found.push_row(key, digest(value))
                })?;
                if found != expected {
                    return Err(wrong(key, "a scan from it gave wrong rows").into());
                }
            }
            Request::OpenScan(scan) => self.perform_open_scan(session, key, scan)?,
        }
        Ok(())
    }

    /// Makes these `steps` so that no get can start before the last one has its answer, as when
    /// each value names the next key. Otherwise a processor overlaps their waits for memory.
    ///
    /// # Errors
    ///
    /// If the store fails or gives a wrong answer.
    pub fn perform_in_chain<S: Session + ?Sized>(
        &self,
        session: &mut S,
        steps: &[Step],
    ) -> Result<(), S::Error> {
        let mut zero = 0;
        for step in steps {
            let Request::Get(expected) = step.request else {
                self.perform(session, step)?;
                continue;
            };
            let key = &self.bytes[step.key.start as usize + zero..step.key.end as usize];
            let found = session.get(key)?;
            // The processor must wait for the value to learn that this is 0.
            zero = black_box(found.unwrap_or(0) ^ expected.unwrap_or(0)) as usize;
            check_get(key, found, expected)?;
        }
        Ok(())
    }

    fn perform_open_scan<S: Session + ?Sized>(
        &self,
        session: &mut S,
        start: &[u8],
        scan: &OpenScan,
    ) -> Result<(), S::Error> {
        let (mut last, mut read, mut right) = (Vec::new(), 0, true);
        let mut scratch = Vec::new();
        session.scan(start, scan.rows, &mut |key, value| {
            let in_order = if read == 0 {
                key == start
            } else {
                *last < *key
            };
            right &= in_order && scan.values.fits(key, value, scan.value_bytes, &mut scratch);
            key.clone_into(&mut last);
            read += 1;
        })?;
        if !right {
            return Err(wrong(start, "a scan from it gave a wrong row").into());
        }
        if read < scan.rows && (read == 0 || *last < *self.bytes(scan.largest_key)) {
            return Err(wrong(start, "a scan from it ended early").into());
        }
        Ok(())
    }

    fn push(&mut self, key: &[u8], request: Request) {
        let key = self.keep(key);
        self.steps.push(Step { key, request });
    }

    fn keep(&mut self, bytes: &[u8]) -> Span {
        let offset = |len| u32::try_from(len).expect("a script is under 4 GiB");
        let start = offset(self.bytes.len());
        self.bytes.extend_from_slice(bytes);
        let end = offset(self.bytes.len());
        Span { start, end }
    }

    #[inline]
    fn bytes(&self, span: Span) -> &[u8] {
        &self.bytes[span.start as usize..span.end as usize]
    }
}

#[inline]
fn check_get(key: &[u8], found: Option<u64>, expected: Option<u64>) -> Result<(), Error> {
    match (found, expected) {
        _ if found == expected => Ok(()),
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::keys::KeyShape;

    #[test]
    fn every_kind_of_wrong_answer_is_caught() {
        let dir = tempfile::tempdir().unwrap();
        let db = naydb::Db::open(dir.path()).unwrap();
        let run = |add: &dyn Fn(&mut Script)| {
            let mut script = Script::default();
            add(&mut script);
            script.run(&mut &db).map_err(|error| error.to_string())
        };
        let problem = |add: &dyn Fn(&mut Script)| run(add).unwrap_err();
        let (data, mut value) = (&Dataset::generated(KeyShape::Random, 1, 20, 1), Vec::new());
        data.values().write(0, b"c", 20, &mut value);
        let stored = Some(digest(&value));
        let mut row = Answers::default();
        row.push_row(b"c", digest(&value));
        db.put("a", "not its value").unwrap();
        run(&|s| s.get_then_put(b"c", None, &value)).unwrap();
        run(&|s| s.get(b"c", stored)).unwrap();
        run(&|s| s.open_scan(b"c", 1, data, b"z")).unwrap();
        run(&|s| s.scan(b"b", 5, row)).unwrap();

        assert!(problem(&|s| s.get(b"b", stored)).ends_with("\"b\": it was stored but not found"));
        assert!(problem(&|s| s.get(b"c", None)).ends_with("found but never stored"));
        assert!(problem(&|s| s.get_then_put(b"a", stored, b"")).ends_with("not the one stored"));
        assert!(problem(&|s| s.open_scan(b"a", 1, data, b"z")).ends_with("a wrong row"));
        assert!(problem(&|s| s.open_scan(b"b", 1, data, b"z")).ends_with("a wrong row"));
        assert!(problem(&|s| s.open_scan(b"c", 2, data, b"z")).ends_with("ended early"));
        assert!(problem(&|s| s.scan(b"a", 5, row)).ends_with("wrong rows"));
        run(&|s| s.delete(b"c")).unwrap();
        assert!(problem(&|s| s.get(b"c", stored)).ends_with("not found"));
    }
}
