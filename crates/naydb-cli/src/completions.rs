//! `naydb completions`.

use std::io::{self, Write};

use clap::{Args, Command};
use clap_complete::Shell;

/// Print a completion script for a shell
#[derive(Args)]
#[command(after_help = "Examples:
  source <(naydb completions bash)
  naydb completions fish > ~/.config/fish/completions/naydb.fish")]
pub struct Completions {
    /// The shell to complete for
    shell: Shell,
}

impl Completions {
    pub fn run(self, mut command: Command) -> io::Result<()> {
        // `generate` panics if a write fails, so it gets a buffer.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut command, "naydb", &mut script);
        io::stdout().write_all(&script)
    }
}
