//! Runs the `console` examples of the manual and compares what they print with what it shows.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use crate::sandbox::{BINARY, Sandbox};

fn check(page: &str) {
    let docs = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs");
    let text = fs::read_to_string(docs.join(page)).unwrap();
    let sandbox = Sandbox::new();
    let search_path = format!(
        "{}:{}",
        Path::new(BINARY).parent().unwrap().display(),
        env::var("PATH").unwrap()
    );

    let blocks = text
        .split("```console")
        .skip(1)
        .map(|block| block.split("\n```").next().unwrap());
    let examples: Vec<_> = blocks
        .flat_map(|block| block.split("\n$ ").skip(1))
        .collect();
    assert!(!examples.is_empty());
    for example in examples {
        let (command, shown) = example.split_once('\n').unwrap_or((example, ""));
        let output = Command::new("sh")
            .args(["-c", &format!("exec 2>&1; {command}")])
            .env("PATH", &search_path)
            .current_dir(sandbox.path(""))
            .output();
        let printed = String::from_utf8(output.unwrap().stdout).unwrap();
        assert!(
            printed.trim_end() == shown.trim_end(),
            "{page} is out of date:\n$ {command}\n{printed}"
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
}

#[test]
fn the_command_line_reference_is_true() {
    check("command-line.md");
}
