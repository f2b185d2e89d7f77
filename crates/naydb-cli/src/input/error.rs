//! A fault in a file, with its place.

use std::fmt;

use naydb_bench::text::escape_controls;

/// Why a text file was refused. Displays as `keys.txt, line 3: the cause`.
#[derive(Debug, Clone)]
pub struct Error {
    /// The file's path, or `standard input`.
    pub file: String,
    /// The line at fault, counted from 1, if the fault lies in one.
    pub line: Option<u64>,
    /// What is wrong and, where there is one, the remedy.
    pub cause: String,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", escape_controls(&self.file))?;
        if let Some(line) = self.line {
            write!(f, ", line {line}")?;
        }
        write!(f, ": {}", escape_controls(&self.cause))
    }
}

impl std::error::Error for Error {}
