//! Pipes, terminals and full disks.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::process::Command;

use rustix::fs::{Mode, OFlags};
use rustix::pty::{self, OpenptFlags};

use crate::sandbox::{BINARY, Sandbox};

/// What a terminal receives from a command.
fn on_terminal(mut command: Command) -> String {
    let screen = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
    pty::grantpt(&screen)
        .and_then(|()| pty::unlockpt(&screen))
        .unwrap();
    let name = pty::ptsname(&screen, Vec::new()).unwrap();
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    let terminal = rustix::fs::open(name, flags, Mode::empty()).unwrap();
    let mut child = command
        .stdout(terminal.try_clone().unwrap())
        .stderr(terminal)
        .spawn()
        .unwrap();
    drop(command);
    let mut shown = Vec::new();
    // Linux ends a terminal's output with an error instead of an empty read.
    let _ = File::from(screen).read_to_end(&mut shown);
    child.wait().unwrap();
    String::from_utf8(shown).unwrap().replace("\r\n", "\n")
}

#[test]
fn stored_control_bytes_never_reach_a_terminal() {
    let sandbox = Sandbox::new();
    let nasty = "\x1b[2J\u{9b}\u{202e}";
    sandbox.ok(&format!("put db k{nasty} v{nasty}"));
    sandbox
        .open("db")
        .keyspace("n\u{202e}")
        .unwrap()
        .put("k", "v\u{202e}")
        .unwrap();
    sandbox.ok("compact db");
    assert_eq!(
        on_terminal(sandbox.command(&format!("get db k{nasty}"))),
        "v\\x1b[2J\\xc2\\x9b\\xe2\\x80\\xae\n"
    );
    let (explain, bad_path) = (format!("explain db k{nasty}"), format!("scan {nasty}"));
    for command in [
        "scan db",
        "export db",
        "inspect db",
        "stats db",
        "stats db --json",
        &explain,
        &bad_path,
    ] {
        let shown = on_terminal(sandbox.command(command));
        assert!(
            shown.ends_with('\n') && !shown.contains(['\x1b', '\u{9b}', '\u{202e}']),
            "{shown:?}"
        );
    }
}

#[test]
fn a_refused_argument_is_shown_with_its_control_bytes_escaped() {
    let sandbox = Sandbox::new();
    for start in ["get db --", "scan db --limit=", "frob"] {
        let arguments = format!("{start}\x1b[2J\u{9b}");
        assert_eq!(sandbox.run(&arguments).status.code(), Some(2));
        let mut command = sandbox.command(&arguments);
        command.env("TERM", "xterm").env_remove("NO_COLOR");
        let shown = on_terminal(command);
        assert!(
            shown.contains(r"\x1b[2J\xc2\x9b") && !shown.contains(['\x1b', '\u{9b}']),
            "{shown:?}"
        );
    }
}

#[test]
fn progress_shows_on_a_terminal_only() {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", "key,value\na,1\n");
    let mut import = sandbox.command("import db in.csv");
    import.env("TERM", "xterm").env_remove("NO_COLOR");
    let shown = on_terminal(import);
    assert!(
        shown.contains("importing") && shown.ends_with("imported 1 record\n"),
        "{shown:?}"
    );
    assert_eq!(sandbox.ok("import db in.csv"), "imported 1 record\n");

    let mut backup = sandbox.command("backup db shelf");
    backup.env("TERM", "xterm").env_remove("NO_COLOR");
    let shown = on_terminal(backup);
    assert!(shown.contains("copying 0 B of "), "{shown:?}");
}

#[test]
fn a_closed_pipe_ends_a_command_quietly() {
    let sandbox = Sandbox::with_tree();
    for command in [
        "scan db",
        "scan db --json",
        "export db",
        "get db k0002",
        "stats db",
        "completions zsh",
    ] {
        let (reader, writer) = io::pipe().unwrap();
        drop(reader);
        let output = sandbox.command(command).stdout(writer).output().unwrap();
        assert_eq!(
            (output.status.code(), output.stderr),
            (Some(0), vec![]),
            "{command}"
        );
    }
}

#[test]
#[cfg(target_os = "linux")]
fn output_that_cannot_be_written_is_an_error() {
    let sandbox = Sandbox::with_tree();
    for command in ["export db", "get db k0002 --raw"] {
        let full = File::options().write(true).open("/dev/full").unwrap();
        let output = sandbox.command(command).stdout(full).output().unwrap();
        assert_eq!(output.status.code(), Some(2));
        assert!(
            String::from_utf8(output.stderr)
                .unwrap()
                .contains("No space left")
        );
    }
}

#[test]
fn arguments_need_not_be_utf8() {
    let sandbox = Sandbox::new();
    let put = sandbox
        .command("put db")
        .args([OsStr::from_bytes(b"\xff"), OsStr::new("")])
        .status();
    assert!(put.unwrap().success());
    assert_eq!(sandbox.ok("scan db --hex"), "ff\t\n");
}

#[test]
fn an_import_that_runs_out_of_space_says_what_it_stored() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "in.csv",
        (0..40_000)
            .map(|n| format!("{n:05},{n:0100}\n"))
            .collect::<String>(),
    );
    let script = "trap '' XFSZ; ulimit -f 2000; exec \"$0\" import db in.csv";
    let output = Command::new("sh")
        .args(["-c", script, BINARY])
        .current_dir(sandbox.path(""))
        .output()
        .unwrap();
    let message = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(2), "{message}");
    let stored = sandbox.ok("scan db --keys-only").lines().count();
    assert!(message.contains("File too large"), "{message}");
    assert!(
        message.contains(&format!("including the one on line {stored}.")),
        "{stored}: {message}"
    );
}
