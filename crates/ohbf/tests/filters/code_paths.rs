//! Runs a test again on each code path, which takes a process for each.

use std::env;
use std::io::{self, Write};
use std::process::Command;

/// Tells [`run_on_each`] which path this process took.
pub fn announce() {
    println!("code path: {}", ohbf::CodePath::current());
}

/// This test binary, under the emulator in `TEST_RUNNER` if there is one. Wine needs no telling.
fn this_binary() -> Command {
    let runner = env::var("TEST_RUNNER").ok().filter(|_| cfg!(unix));
    let runner = runner.iter().flat_map(|it| it.split_whitespace());
    let mut words = runner.map(Into::into).chain([env::current_exe().unwrap()]);
    let mut command = Command::new(words.next().unwrap());
    command.args(words);
    command
}

/// Runs `test`, which must call [`announce`], in a process on each code path.
#[expect(clippy::explicit_write)]
pub fn run_on_each(test: &str) {
    let paths: &[_] = match env::consts::ARCH {
        "x86_64" => &["portable", "avx2", "avx512"],
        "aarch64" => &["portable", "neon"],
        _ => &["portable"],
    };
    for &path in paths {
        let output = this_binary()
            .args(["--exact", test, "--include-ignored", "--nocapture"])
            .env("OHBF_PATH", path)
            .output()
            .unwrap();
        let printed = String::from_utf8_lossy(&output.stdout);
        assert!(
            output.status.success() && printed.contains("1 passed"),
            "{output:?}"
        );
        if !printed.contains(&format!("code path: {path}")) {
            assert!(path.starts_with("avx"), "every such CPU runs {path}");
            // Not `eprintln`, whose output is hidden when a test passes.
            writeln!(io::stderr(), "skipped: this CPU lacks the {path} path").unwrap();
        }
    }
}
