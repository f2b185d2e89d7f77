//! Whether a store takes writes, and what has gone wrong with it.

use std::panic::{self, AssertUnwindSafe};
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use parking_lot::Mutex;

use crate::base::error::{Error, Result};
use crate::base::stats::UpkeepStats;

pub(crate) struct Health {
    path: PathBuf,
    is_read_only: bool,
    /// Set while `halted_by` is, so that a write need not take its lock.
    is_halted: AtomicBool,
    halted_by: Mutex<Option<Error>>,
    /// How many jobs have failed, and why the last did.
    failures: Mutex<(u64, Option<Error>)>,
    stall_micros: AtomicU64,
}

impl Health {
    pub(super) fn new(path: &Path, is_read_only: bool) -> Self {
        Self {
            path: path.to_owned(),
            is_read_only,
            is_halted: AtomicBool::new(false),
            halted_by: Mutex::default(),
            failures: Mutex::default(),
            stall_micros: AtomicU64::new(0),
        }
    }

    #[inline]
    pub fn is_halted(&self) -> bool {
        self.is_halted.load(Acquire)
    }

    #[inline]
    pub fn check_writable(&self) -> Result<()> {
        if self.is_halted()
            && let Some(cause) = self.halted_by.lock().clone()
        {
            let cause = Box::new(cause);
            return Err(Error::Halted { cause });
        }
        if self.is_read_only {
            return Err(Error::ReadOnly);
        }
        Ok(())
    }

    /// Runs a job that changes files, if the store is writable. Nobody knows how far a job that
    /// panics has got, so that halts the store.
    #[inline]
    pub fn guard<T>(&self, job: impl FnOnce() -> Result<T>) -> Result<T> {
        self.check_writable()?;
        panic::catch_unwind(AssertUnwindSafe(job)).unwrap_or_else(|panic| {
            let text = panic.downcast_ref::<String>().map(String::as_str);
            let message = text
                .or(panic.downcast_ref().copied())
                .unwrap_or("no message");
            self.halt_on_error(Err(Error::Panicked {
                message: message.to_owned(),
            }))
        })
    }

    /// For a step whose failure leaves the state on disk unknown. The store then writes and deletes
    /// nothing more.
    #[inline]
    pub fn halt_on_error<T>(&self, result: Result<T>) -> Result<T> {
        result.inspect_err(|error| self.halt(error))
    }

    #[cold]
    pub fn halt(&self, error: &Error) {
        let mut halted_by = self.halted_by.lock();
        if halted_by.is_none() {
            *halted_by = Some(error.clone());
            self.is_halted.store(true, Release);
            drop(halted_by);
            let path = self.path.display();
            log::error!("the store in {path} takes no more writes: {error}");
        }
    }

    pub(super) fn leave_halt(&self) -> bool {
        let mut halted_by = self.halted_by.lock();
        self.is_halted.store(false, Release);
        halted_by.take().is_some()
    }

    /// [`guard`](Self::guard) for a job of upkeep, whose failure may have no caller to go to.
    pub fn run_job<T>(&self, name: &str, job: impl FnOnce() -> Result<T>) -> Result<T> {
        self.guard(job).inspect_err(|error| {
            if !matches!(error, Error::Halted { .. } | Error::ReadOnly) {
                log::warn!("{name} failed: {error}");
                let (count, last) = &mut *self.failures.lock();
                (*count, *last) = (*count + 1, Some(error.clone()));
            }
        })
    }

    pub fn add_stall(&self, time: Duration) {
        self.stall_micros
            .fetch_add(time.as_micros() as u64, Relaxed);
    }

    pub fn stall_micros(&self) -> u64 {
        self.stall_micros.load(Relaxed)
    }

    /// Takes the total over from a manifest.
    pub fn set_stall_micros(&self, micros: u64) {
        self.stall_micros.store(micros, Relaxed);
    }

    pub fn add_to(&self, stats: &mut UpkeepStats) {
        let (count, last) = &*self.failures.lock();
        stats.failed_jobs = *count;
        stats.last_failure = last.as_ref().map(Error::to_string);
        stats.stall_micros = self.stall_micros();
        stats.halted = self.is_halted();
    }
}
