//! What the tests across crates share.

pub mod sim;
pub mod values;

use std::env;
use std::process::Command;

/// Starts the running test binary again, under the emulator in `TEST_RUNNER` if there is one.
/// Wine needs no telling: what a Windows program starts runs under it too.
pub fn this_binary() -> Command {
    let runner = env::var("TEST_RUNNER").ok().filter(|_| cfg!(unix));
    let runner = runner.iter().flat_map(|it| it.split_whitespace());
    let mut words = runner.map(Into::into).chain([env::current_exe().unwrap()]);
    let mut command = Command::new(words.next().unwrap());
    command.args(words);
    command
}

#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
#[doc = include_str!("../../docs/guide.md")]
#[doc = include_str!("../../docs/options.md")]
struct Manual;
