//! Runs the `console` examples of the manual and compares what they print with what it shows.
//!
//! With `NAYDB_UPDATE_MANUAL=1`, what they print replaces what it shows.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use crate::sandbox::{BINARY, Sandbox};

/// All that a shell command prints, with the built binary on the path.
fn run(sandbox: &Sandbox, command: &str) -> String {
    let binaries = Path::new(BINARY).parent().unwrap();
    let output = Command::new("sh")
        .args(["-c", &format!("exec 2>&1; {command}")])
        .env(
            "PATH",
            format!("{}:{}", binaries.display(), env::var("PATH").unwrap()),
        )
        .current_dir(sandbox.path(""))
        .output();
    String::from_utf8(output.unwrap().stdout).unwrap()
}

/// `page` with the output of each example as it is today.
fn with_fresh_output(page: &str) -> String {
    let sandbox = Sandbox::new();
    let (mut fresh, mut in_example) = (String::new(), false);
    for line in page.split_inclusive('\n') {
        let is_fence = line.starts_with("```");
        if is_fence {
            in_example = line.starts_with("```console");
        }
        if is_fence || !in_example {
            fresh += line;
        } else if let Some(command) = line.strip_prefix("$ ") {
            fresh += line;
            fresh += &run(&sandbox, command);
        }
    }
    fresh
}

/// Returns the page as it should be.
fn check(page: &str) -> String {
    let docs = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs");
    let text = fs::read_to_string(docs.join(page)).unwrap();
    assert!(text.contains("```console\n$ naydb"));
    let fresh = with_fresh_output(&text);
    if env::var_os("NAYDB_UPDATE_MANUAL").is_some() {
        fs::write(docs.join(page), &fresh).unwrap();
    } else {
        assert!(
            text == fresh,
            "{page} is out of date; run this test with NAYDB_UPDATE_MANUAL=1, then check the prose. \
             First change: {:?}",
            text.lines()
                .zip(fresh.lines())
                .find(|(old, new)| old != new)
        );
    }

    for link in text
        .split("](")
        .skip(1)
        .flat_map(|rest| rest.split([')', '#']).next())
    {
        assert!(
            docs.join(link).exists(),
            "{page} links to the missing {link}"
        );
    }
    fresh
}

#[test]
fn the_walk_through_the_read_path_is_true() {
    let page = check("read-path.md");
    for (heading, shown) in [
        ("An absent key", "0 data blocks read"),
        ("A present key", "outcome  hit"),
        ("A false positive", "outcome  false positive"),
    ] {
        let mut sections = page.split("\n## ");
        let section = sections.find(|text| text.starts_with(heading)).unwrap();
        assert!(section.contains(shown), "{heading} needs another key");
    }
}

#[test]
fn the_command_line_reference_is_true() {
    check("command-line.md");
}
