//! Requests with their right answers, made before the clock starts and played to each store.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::data::{Answers, Dataset, digest};
use crate::store::{Session, Store};

/// Reading the clock costs about as much as the quickest get.
const REQUESTS_PER_CLOCK_READ: usize = 256;

/// A key or value in a script's buffer.
#[derive(Clone, Copy)]
pub struct Span {
    start: u32,
    end: u32,
}

pub enum Request {
    Get {
        key: Span,
        expected: Option<u64>,
    },
    MultiGet {
        keys: Box<[Span]>,
        expected: Answers,
    },
    Scan {
        start: Span,
        rows: u32,
        expected: Answers,
    },
    Put {
        key: Span,
        value: Span,
    },
}

#[derive(Default)]
pub struct Script {
    bytes: Vec<u8>,
    pub requests: Vec<Request>,
}

impl Script {
    /// Gets of the loaded keys at `indexes`.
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
            data.keys.absent(index, &mut key);
            script.get(&key, None);
        }
        script
    }

    pub fn get(&mut self, key: &[u8], expected: Option<u64>) {
        let key = self.keep(key);
        self.requests.push(Request::Get { key, expected });
    }

    pub fn scan(&mut self, start: &[u8], rows: u32, expected: Answers) {
        let start = self.keep(start);
        self.requests.push(Request::Scan {
            start,
            rows,
            expected,
        });
    }

    pub fn put(&mut self, key: &[u8], value: &[u8]) {
        let (key, value) = (self.keep(key), self.keep(value));
        self.requests.push(Request::Put { key, value });
    }

    /// Copies `bytes` into the script, for a request to refer to.
    pub fn keep(&mut self, bytes: &[u8]) -> Span {
        let offset = |len| u32::try_from(len).expect("a script is under 4 GiB");
        let start = offset(self.bytes.len());
        self.bytes.extend_from_slice(bytes);
        Span {
            start,
            end: offset(self.bytes.len()),
        }
    }

    /// Plays every request and returns the time taken.
    pub fn play(&self, store: &dyn Store) -> Result<Duration> {
        Ok(self.play_for(store, Duration::MAX)?.1)
    }

    /// Plays until the script or `limit` ends, and returns the nanoseconds a request took.
    pub fn nanos_each(&self, store: &dyn Store, limit: Duration) -> Result<f64> {
        let (played, elapsed) = self.play_for(store, limit)?;
        Ok(elapsed.as_nanos() as f64 / played as f64)
    }

    /// Plays until the script or `limit` ends, and returns the requests played and the time taken.
    pub fn play_for(&self, store: &dyn Store, limit: Duration) -> Result<(usize, Duration)> {
        let mut session = store.session()?;
        let mut played = 0;
        let start = Instant::now();
        for requests in self.requests.chunks(REQUESTS_PER_CLOCK_READ) {
            for request in requests {
                self.perform(request, &mut *session)?;
            }
            played += requests.len();
            if start.elapsed() >= limit {
                break;
            }
        }
        Ok((played, start.elapsed()))
    }

    /// Makes one request, and fails if the answer is wrong.
    #[inline]
    pub fn perform(&self, request: &Request, session: &mut dyn Session) -> Result<()> {
        let bytes = |span: &Span| &self.bytes[span.start as usize..span.end as usize];
        let (right, key) = match request {
            Request::Get { key, expected } => (session.get(bytes(key))? == *expected, key),
            Request::MultiGet { keys, expected } => {
                let batch: Vec<_> = keys.iter().map(bytes).collect();
                (session.multi_get(&batch)? == *expected, &keys[0])
            }
            Request::Scan {
                start,
                rows,
                expected,
            } => (
                session.scan(bytes(start), *rows as usize)? == *expected,
                start,
            ),
            Request::Put { key, value } => return session.put(bytes(key), bytes(value)),
        };
        ensure!(
            right,
            "wrong answer to the request at key {}",
            bytes(key).escape_ascii()
        );
        Ok(())
    }
}

/// `count` uniform draws from `0..below`.
pub fn uniform(below: u64, count: usize) -> impl Iterator<Item = u64> {
    (0..count).map(move |_| fastrand::u64(..below))
}

#[cfg(test)]
mod tests {
    use naydb_bench::keys::KeyShape;

    use super::*;
    use crate::data::Model;
    use crate::store::Engine;

    #[test]
    fn every_store_passes_right_scripts_and_fails_wrong_ones() -> Result<()> {
        let data = Dataset::new(KeyShape::Url, 1_000, 100);
        let other_values = Dataset::new(KeyShape::Url, 1_000, 99);
        let scan = |data| {
            let mut script = Script::default();
            script.scan(
                b"https://www.m",
                50,
                Model::new(data).scan(b"https://www.m", 50),
            );
            script
        };
        for &engine in Engine::ALL {
            let dir = tempfile::tempdir()?;
            let store = engine.open(dir.path(), &data)?;
            store.load(&data)?;
            Script::present(&data, 0..1_000).play(&*store)?;
            Script::absent(&data, 0..1_000).play(&*store)?;
            scan(&data).play(&*store)?;
            let never_loaded = Script::present(&data, 1_000..1_001);
            for wrong in [
                never_loaded,
                Script::present(&other_values, 0..1),
                scan(&other_values),
            ] {
                let error = wrong.play(&*store).unwrap_err();
                assert!(
                    error.to_string().starts_with("wrong answer"),
                    "{engine}: {error}"
                );
            }
        }
        Ok(())
    }
}
