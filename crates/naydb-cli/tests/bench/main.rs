//! `naydb bench` from end to end, at small sizes. These tests check counts, never times.

mod advice;
mod beyond_memory;
mod experiments;
mod inputs;
mod outputs;

use std::fs;
use std::io::Write;
use std::path::Path;
use std::process::{Command, Output, Stdio};

use serde_json::Value;
use tempfile::TempDir;

/// Under `target/`, which is more likely to be on a disk than the system's temporary directory.
fn folder() -> TempDir {
    TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
}

/// Runs in `dir`, which is also the default place for the scratch directory.
fn command(dir: &Path, args: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_naydb"));
    command
        .arg("bench")
        .args(args.split_whitespace())
        .current_dir(dir);
    command.env("TMPDIR", dir).env("TMP", dir);
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    command
}

fn run(dir: &Path, args: &str, input: &str) -> Output {
    let mut child = command(dir, args).spawn().unwrap();
    child
        .stdin
        .take()
        .unwrap()
        .write_all(input.as_bytes())
        .unwrap();
    child.wait_with_output().unwrap()
}

fn printed(dir: &Path, args: &str, input: &str) -> String {
    let output = run(dir, args, input);
    assert_eq!(String::from_utf8_lossy(&output.stderr), "", "{args}");
    assert!(output.status.success(), "{args}");
    String::from_utf8(output.stdout).unwrap()
}

fn json(args: &str, input: &str) -> Value {
    let dir = folder();
    let report = printed(dir.path(), &format!("{args} --json"), input);
    assert_eq!(names(dir.path()), [""; 0], "{args} left files behind");
    serde_json::from_str(&report).unwrap()
}

fn refusal(dir: &Path, args: &str, input: &str) -> String {
    let output = run(dir, args, input);
    assert_eq!(
        (output.status.code(), &*output.stdout),
        (Some(2), &[][..]),
        "{args}"
    );
    String::from_utf8(output.stderr).unwrap()
}

fn names(dir: &Path) -> Vec<String> {
    let entries = fs::read_dir(dir)
        .unwrap()
        .map(|entry| entry.unwrap().file_name());
    let mut names: Vec<_> = entries.map(|name| name.into_string().unwrap()).collect();
    names.sort();
    names
}

fn rows(report: &Value) -> &[Value] {
    report["results"].as_array().unwrap()
}

/// The number at a path such as `absent.blocks_read`.
fn number(row: &Value, path: &str) -> f64 {
    let value = row.pointer(&format!("/{}", path.replace('.', "/")));
    value
        .and_then(Value::as_f64)
        .unwrap_or_else(|| panic!("no {path} in {row}"))
}

/// Twice the 95% interval is about four standard errors.
fn assert_rate_as_predicted(row: &Value) {
    let width = number(row, "rate_high") - number(row, "rate_low");
    let error = number(row, "measured_rate") - number(row, "predicted_rate");
    assert!(error.abs() <= width, "{row}");
}
