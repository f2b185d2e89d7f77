//! Users' text, on its way in from files and out to terminals.
//!
//! [`Lines`] is the only decoder: [`Keys`] and `naydb import` both read through it, so they
//! accept the same files and word their complaints alike.

mod decode;
mod escape;
mod keys;
mod lines;

pub use escape::{escape, escape_controls, steers_terminal};
pub use keys::{Keys, MAX_LIST_BYTES, MAX_LIST_KEYS, read_keys};
pub use lines::{Line, Lines};

use std::fmt;

/// Why a text file was refused. Displays as `keys.txt, line 3: the cause`.
#[derive(Debug, Clone)]
#[non_exhaustive]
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

/// The start of `text` in quotes, short enough for a message.
///
/// ```
/// assert_eq!(naydb_bench::text::excerpt("a\tb"), r#""a\tb""#);
/// ```
pub fn excerpt(text: &str) -> String {
    const SHOWN_CHARS: usize = 40;
    match text.char_indices().nth(SHOWN_CHARS) {
        Some((end, _)) => format!("\"{}...\"", escape_controls(&text[..end])),
        None => format!("\"{}\"", escape_controls(text)),
    }
}
