//! The progress bar, and the points at which a run can be interrupted.

use std::sync::atomic::{AtomicBool, Ordering};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::error::{Error, Result};

pub(crate) struct Progress<'a> {
    /// Draws on standard error, and only if that is a terminal.
    bar: ProgressBar,
    stop: &'a AtomicBool,
}

impl<'a> Progress<'a> {
    pub(crate) fn new(stop: &'a AtomicBool) -> Self {
        let style =
            ProgressStyle::with_template("{msg:24} [{wide_bar}] {percent:>3}% {elapsed:>4}")
                .expect("the template is valid")
                .progress_chars("=> ");
        let bar = ProgressBar::new(1)
            .with_style(style)
            .with_finish(ProgressFinish::AndClear);
        Self { bar, stop }
    }

    pub(crate) fn phase(&self, name: &str, steps: u64) {
        self.bar.set_message(name.to_owned());
        self.bar.set_position(0);
        self.bar.set_length(steps);
    }

    /// For work that knows its own phase and how much of it is done.
    pub(crate) fn show(&self, phase: &str, share_done: f64) -> Result<()> {
        if self.bar.message() != phase {
            self.phase(phase, 1_000);
        }
        self.bar.set_position((share_done * 1_000.0) as u64);
        self.advance(0)
    }

    pub(crate) fn clear(&self) {
        self.bar.finish_and_clear();
    }

    /// Fails once the run has been interrupted, so that callers unwind and clean up.
    pub(crate) fn advance(&self, steps: u64) -> Result<()> {
        self.bar.inc(steps);
        if self.stop.load(Ordering::Relaxed) {
            Err(Error::Interrupted)
        } else {
            Ok(())
        }
    }
}
