//! A store opened by a process of its own, in a memory cgroup that limits its heap and its share of
//! the page cache together. Only Linux has cgroups.
//!
//! A benchmark starts itself again as a process that calls [`serve`], and sends it [`Gets`] with
//! their right answers. So the data set takes none of the store's memory.

mod cgroup;

use std::io::{self, BufRead, Read, Write};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use self::cgroup::Cgroup;
pub use self::cgroup::Cgroups;
use crate::error::{Error, Result};
use crate::format::size;
use crate::script::Script;
use crate::system::kernel_bytes_read;

/// A process needs a few MiB whatever its store holds.
pub const LEAST_MEMORY_BYTES: u64 = 16 << 20;
/// The keys and values, before any compression, are this many times the memory.
pub const DATA_OVER_MEMORY: u64 = 8;
/// Gets are sent this many at a time, so that they take little of the confined memory. It is a
/// multiple of any likely batch.
const GETS_A_MESSAGE: usize = 2_048;

/// Keys, each with the [digest](crate::script::digest) of its value if it is present.
#[derive(Default)]
pub struct Gets {
    /// Whether the store is to use its batched get.
    pub is_batched: bool,
    /// The gets, in order.
    pub each: Vec<(Vec<u8>, Option<u64>)>,
}

impl Gets {
    /// The same gets, to be made one at a time.
    pub fn script(&self) -> Script {
        let mut script = Script::default();
        for (key, expected) in &self.each {
            script.get(key, *expected);
        }
        script
    }

    fn encode(is_batched: bool, each: &[(Vec<u8>, Option<u64>)]) -> Vec<u8> {
        let mut bytes = Vec::new();
        push_words(&mut bytes, [is_batched.into(), each.len() as u64]);
        for (key, expected) in each {
            let (is_present, digest) = (expected.is_some().into(), expected.unwrap_or(0));
            push_words(&mut bytes, [key.len() as u64, is_present, digest]);
            bytes.extend_from_slice(key);
        }
        bytes
    }

    fn decode(from: &mut impl Read) -> io::Result<Self> {
        let [is_batched, count] = read_words(from)?;
        let mut each = Vec::new();
        for _ in 0..count {
            let [key_bytes, is_present, digest] = read_words(from)?;
            let mut key = Vec::new();
            from.take(key_bytes).read_to_end(&mut key)?;
            each.push((key, (is_present == 1).then_some(digest)));
        }
        let is_batched = is_batched == 1;
        Ok(Self { is_batched, each })
    }
}

/// What some gets cost, in all.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Cost {
    /// Their time.
    pub elapsed: Duration,
    /// What the kernel fetched from the device for the store's process.
    pub device_bytes: u64,
}

/// The process of one store, which is ended when this is dropped.
pub struct Confined<'a> {
    process: Child,
    limit_bytes: u64,
    cgroup: Cgroup<'a>,
}

impl<'a> Confined<'a> {
    /// Runs `server`, which must call [`serve`], within `limit_bytes`. Its store must not be in the
    /// page cache: pages that another process has read do not count against the limit.
    ///
    /// # Errors
    ///
    /// If the cgroup cannot be made or the process cannot be started.
    pub fn start(cgroups: &'a Cgroups, server: &mut Command, limit_bytes: u64) -> Result<Self> {
        let cgroup = cgroups.make(limit_bytes)?;
        let process = server.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let confined = Self {
            process: process.map_err(Error::io("start", server.get_program().as_ref()))?,
            limit_bytes,
            cgroup,
        };
        confined.cgroup.admit(confined.process.id())?;
        Ok(confined)
    }

    /// Has the store make the `gets`.
    ///
    /// # Errors
    ///
    /// If the process ends, as it does when memory runs out or its store gives a wrong answer.
    pub fn ask(&mut self, gets: &Gets) -> Result<Cost> {
        let mut cost = Cost::default();
        for some in gets.each.chunks(GETS_A_MESSAGE) {
            let answer = self.exchange(&Gets::encode(gets.is_batched, some));
            let [nanos, device_bytes] = answer.map_err(|_| self.why_it_ended())?;
            cost.elapsed += Duration::from_nanos(nanos);
            cost.device_bytes += device_bytes;
        }
        Ok(cost)
    }

    fn exchange(&mut self, message: &[u8]) -> io::Result<[u64; 2]> {
        let Child { stdin, stdout, .. } = &mut self.process;
        stdin.as_mut().expect("it was piped").write_all(message)?;
        read_words(stdout.as_mut().expect("it was piped"))
    }

    fn why_it_ended(&mut self) -> Error {
        Error::Confinement(match self.process.wait() {
            _ if self.cgroup.ran_out_of_memory() => format!(
                "a store ran out of memory in {}: its filters, indexes and cache must fit",
                size(self.limit_bytes)
            ),
            Ok(status) => format!("a store's process ended early, with {status}"),
            Err(error) => format!("a store's process was lost: {error}"),
        })
    }
}

impl Drop for Confined<'_> {
    fn drop(&mut self) {
        // This closes its input, at which it ends.
        let _ = self.process.wait();
    }
}

/// A confined process's whole work: `open` the store, then `play` and time each message of gets
/// that comes on standard input.
///
/// # Errors
///
/// Those of `open` and `play`, and if the benchmark's pipes fail.
pub fn serve<S, E: From<Error>>(
    open: impl FnOnce() -> std::result::Result<S, E>,
    play: impl Fn(&S, &Gets) -> std::result::Result<Duration, E>,
) -> std::result::Result<(), E> {
    let broken = |error| Error::Confinement(format!("the pipe to the benchmark failed: {error}"));
    let (mut input, mut output) = (io::stdin().lock(), io::stdout().lock());
    // The first message comes only once this process is in its cgroup.
    if input.fill_buf().map_err(broken)?.is_empty() {
        return Ok(());
    }
    let store = open()?;
    while !input.fill_buf().map_err(broken)?.is_empty() {
        let gets = Gets::decode(&mut input).map_err(broken)?;
        let before = kernel_bytes_read().unwrap_or(0);
        let nanos = play(&store, &gets)?.as_nanos() as u64;
        let device_bytes = kernel_bytes_read().unwrap_or(before) - before;
        let mut answer = Vec::new();
        push_words(&mut answer, [nanos, device_bytes]);
        let sent = output.write_all(&answer).and_then(|()| output.flush());
        sent.map_err(broken)?;
    }
    Ok(())
}

fn push_words<const N: usize>(bytes: &mut Vec<u8>, words: [u64; N]) {
    bytes.extend(words.map(u64::to_le_bytes).as_flattened());
}

fn read_words<const N: usize>(from: &mut impl Read) -> io::Result<[u64; N]> {
    let mut words = [[0; 8]; N];
    from.read_exact(words.as_flattened_mut())?;
    Ok(words.map(u64::from_le_bytes))
}
