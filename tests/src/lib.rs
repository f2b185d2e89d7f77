//! What the tests across crates share.

pub mod sim;
pub mod values;

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

/// The files of a store in `tests/fixtures`, by name.
pub fn fixture_files(fixture: &str) -> BTreeMap<String, Vec<u8>> {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures");
    let read = |file: fs::DirEntry| {
        let name = file.file_name().into_string().unwrap();
        (name, fs::read(file.path()).unwrap())
    };
    let files = fs::read_dir(fixtures.join(fixture)).unwrap();
    files.flatten().map(read).collect()
}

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
