//! A temporary directory in which to run the binary.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};

use naydb::{Db, Options};
use tempfile::TempDir;

pub const BINARY: &str = env!("CARGO_BIN_EXE_naydb");

pub struct Sandbox(TempDir);

impl Sandbox {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// Holds the store `db`, with three runs of interleaved keys `k0000`, `k0002`, ... `k5998`,
    /// a newest run that deletes `k0006`, and `k0008` overwritten in the memtable.
    pub fn with_tree() -> Self {
        let sandbox = Self::new();
        let db = sandbox.open("db");
        for run in 0..3 {
            for index in (run..3000).step_by(3) {
                db.put(format!("k{:04}", 2 * index), format!("v{index}"))
                    .unwrap();
            }
            db.flush().unwrap();
        }
        db.delete("k0006").unwrap();
        db.flush().unwrap();
        db.put("k0008", "new").unwrap();
        sandbox
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn open(&self, name: &str) -> Db {
        Options::new()
            .auto_compaction(false)
            .open(self.path(name))
            .unwrap()
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    /// Every file of a directory, with its content.
    pub fn files(&self, dir: &str) -> BTreeMap<PathBuf, Vec<u8>> {
        let paths = fs::read_dir(self.path(dir))
            .unwrap()
            .map(|entry| entry.unwrap().path());
        paths
            .map(|path| (path.clone(), fs::read(path).unwrap()))
            .collect()
    }

    /// `naydb` with `arguments`, which are split at spaces.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(BINARY);
        command
            .args(arguments.split_whitespace())
            .current_dir(self.0.path())
            .stdin(Stdio::null());
        command
    }

    pub fn run(&self, arguments: &str) -> Output {
        self.command(arguments).output().unwrap()
    }

    /// Standard output of a command that must succeed and keep standard error clean.
    #[track_caller]
    pub fn ok(&self, arguments: &str) -> String {
        self.exits(arguments, 0)
    }

    /// Standard output of a command that must exit with `status` and keep standard error clean.
    #[track_caller]
    pub fn exits(&self, arguments: &str, status: i32) -> String {
        let output = self.run(arguments);
        assert_eq!(String::from_utf8_lossy(&output.stderr), "", "{arguments}");
        assert_eq!(output.status.code(), Some(status), "{arguments}");
        String::from_utf8(output.stdout).unwrap()
    }

    #[track_caller]
    pub fn json(&self, arguments: &str) -> serde_json::Value {
        serde_json::from_str(&self.ok(&format!("{arguments} --json"))).unwrap()
    }

    /// The report of a repair that must exit with 3, for lost data.
    #[track_caller]
    pub fn lossy_repair(&self, arguments: &str) -> serde_json::Value {
        serde_json::from_str(&self.exits(&format!("repair {arguments} --json"), 3)).unwrap()
    }

    /// Checks that a command exits with 2 and that its message has all of `parts`.
    #[track_caller]
    pub fn fails(&self, arguments: &str, parts: &[&str]) {
        let output = self.run(arguments);
        let message = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(2), "{arguments}: {message}");
        for part in parts {
            assert!(
                message.contains(part),
                "{arguments}: no {part:?} in {message:?}"
            );
        }
    }
}
