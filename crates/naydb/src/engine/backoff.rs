//! Spaces out a background thread's attempts at a job that keeps failing.

use std::time::{Duration, Instant};

use super::tuning::RETRY_WAITS;

#[derive(Debug, Clone, Default)]
pub(crate) struct Backoff {
    wait: Duration,
    until: Option<Instant>,
}

impl Backoff {
    pub fn is_waiting(&self) -> bool {
        self.until.is_some_and(|until| Instant::now() < until)
    }

    /// Whether the last attempt failed.
    pub fn has_failed(&self) -> bool {
        self.until.is_some()
    }

    pub fn record(&mut self, succeeded: bool) {
        if succeeded {
            *self = Self::default();
        } else {
            self.wait = (2 * self.wait).clamp(RETRY_WAITS.start, RETRY_WAITS.end);
            self.until = Some(Instant::now() + self.wait);
        }
    }
}
