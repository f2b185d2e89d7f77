//! Results go to standard output; progress goes to standard error, and only if it is a terminal.

use std::borrow::Cow;
use std::fmt::{self, Display};
use std::io::{self, BufWriter, ErrorKind, StdoutLock, Write};
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use clap::Args;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use naydb::FilterKind;
use naydb_text::{Column, grid};
pub use naydb_text::{count as number, counted, size};
use naydb_text::{escape, escape_controls};
use serde::Serialize;

use crate::spelling::Spelling;

pub type Out = BufWriter<StdoutLock<'static>>;

/// Runs `write` on buffered standard output, and reports a failure of the last write too.
pub fn print(write: impl FnOnce(&mut Out) -> Result<()>) -> Result<()> {
    let mut out = BufWriter::with_capacity(64 << 10, io::stdout().lock());
    write(&mut out)?;
    Ok(out.flush()?)
}

/// Whether `error` comes from writing to a pipe that nobody reads any more.
pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.chain().any(|cause| {
        let kind = match cause.downcast_ref::<serde_json::Error>() {
            Some(json) => json.io_error_kind(),
            None => cause.downcast_ref().map(io::Error::kind),
        };
        kind == Some(ErrorKind::BrokenPipe)
    })
}

/// Writes one line to standard error. If that is gone, there is no one left to tell.
pub fn tell(message: &str) {
    let _ = writeln!(io::stderr(), "naydb: {}", escape_controls(message));
}

/// `--json`.
#[derive(Args, Clone, Copy)]
pub struct Style {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

impl Style {
    /// Prints `report` as JSON, or else lets `as_text` describe it.
    pub fn print(
        self,
        report: &impl Serialize,
        as_text: impl FnOnce(&mut Out) -> io::Result<()>,
    ) -> Result<()> {
        print(|out| {
            if self.json {
                write_json(out, report)
            } else {
                Ok(as_text(out)?)
            }
        })
    }
}

/// Writes `value` as one line of JSON.
pub fn write_json(out: &mut Out, value: &impl Serialize) -> Result<()> {
    value.serialize(&mut serde_json::Serializer::with_formatter(
        &mut *out,
        TerminalSafe,
    ))?;
    Ok(out.write_all(b"\n")?)
}

/// Escapes the controls that JSON allows bare, but that a terminal would obey.
struct TerminalSafe;

impl serde_json::ser::Formatter for TerminalSafe {
    fn write_string_fragment<W: Write + ?Sized>(
        &mut self,
        out: &mut W,
        text: &str,
    ) -> io::Result<()> {
        let mut written = 0;
        for (at, found) in text.match_indices(naydb_text::steers_terminal) {
            out.write_all(&text.as_bytes()[written..at])?;
            found
                .encode_utf16()
                .try_for_each(|unit| write!(out, "\\u{unit:04x}"))?;
            written = at + found.len();
        }
        out.write_all(&text.as_bytes()[written..])
    }
}

/// A key or value on one line.
pub fn show(bytes: &[u8], spelling: Spelling) -> impl Display {
    fmt::from_fn(move |f| {
        if spelling.hex {
            f.write_str(&hex::encode(bytes))
        } else {
            escape(bytes).fmt(f)
        }
    })
}

/// Like [`show`], but cut to fit in a table or a sentence.
pub fn show_start(bytes: &[u8], spelling: Spelling) -> String {
    const SHOWN_BYTES: usize = 48;
    if bytes.len() <= SHOWN_BYTES {
        return show(bytes, spelling).to_string();
    }
    let starts_character = |&at: &usize| bytes[at] & 0xc0 != 0x80;
    let end = (SHOWN_BYTES - 3..=SHOWN_BYTES)
        .rfind(starts_character)
        .unwrap_or(SHOWN_BYTES);
    format!("{}...", show(&bytes[..end], spelling))
}

pub fn file_name(path: &Path) -> Cow<'_, str> {
    path.file_name().unwrap_or_default().to_string_lossy()
}

pub fn describe_torn_log(dropped_bytes: u64) -> Option<String> {
    let bytes = counted(dropped_bytes, "byte");
    (dropped_bytes > 0).then(|| {
        format!("left out {bytes} at the end of a log, from a write that was never synced")
    })
}

/// A rate as a percentage, or `-` if there is none.
pub fn percent(rate: Option<f64>) -> String {
    rate.map_or_else(|| "-".to_owned(), naydb_text::percent)
}

/// Writes `rows` in columns. A heading that starts with `<` aligns its column left, not right.
pub fn write_table<const N: usize>(
    out: &mut Out,
    headings: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> io::Result<()> {
    let mut columns = headings.map(|heading| Column {
        heading: heading.trim_start_matches('<').to_owned(),
        numeric: !heading.starts_with('<'),
        cells: Vec::new(),
    });
    for row in rows {
        for (column, cell) in columns.iter_mut().zip(row) {
            column.cells.push(cell);
        }
    }
    writeln!(out, "{}", grid(&columns))
}

/// The line that opens a keyspace's part of a report, after a blank one unless it is the first.
pub fn write_keyspace_heading(out: &mut Out, position: usize, name: &str) -> io::Result<()> {
    let gap = if position == 0 { "" } else { "\n" };
    writeln!(out, "{gap}keyspace {}", escape_controls(name))
}

/// JSON calls every filter of a program's own `custom`, and gives its name in a field beside that.
pub fn filter_family(kind: &FilterKind) -> &str {
    match kind {
        FilterKind::Custom(_) => "custom",
        built_in => built_in.name(),
    }
}

/// A spinner that clears itself when dropped.
pub fn spinner(activity: &'static str) -> ProgressBar {
    let style = ProgressStyle::with_template("{spinner} {prefix} {msg} ({elapsed})");
    let bar = ProgressBar::new_spinner()
        .with_style(style.expect("the template is valid"))
        .with_prefix(activity)
        .with_finish(ProgressFinish::AndClear);
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(120));
    }
    bar
}

pub fn with_spinner<T>(activity: &'static str, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let _spinner = spinner(activity);
    work()
}

/// What follows the description of a filter that holds prefixes as well as keys.
pub fn prefixes_note(len: usize, delimiter: Option<u8>) -> String {
    let fixed = (len > 0).then(|| format!("{len}-byte prefixes"));
    let delimited = delimiter.map(|byte| match byte.is_ascii_graphic() {
        true => format!("prefixes that end with '{}'", char::from(byte)),
        false => format!("prefixes that end with {byte:#04x}"),
    });
    let kinds: Vec<_> = fixed.into_iter().chain(delimited).collect();
    match kinds.is_empty() {
        true => String::new(),
        false => format!(", holds {} too", kinds.join(" and ")),
    }
}

/// What compression has done for files of `bytes`.
pub fn saving(bytes: u64, saved_bytes: u64) -> String {
    let plain = bytes + saved_bytes;
    let ratio = plain as f64 / bytes as f64;
    format!(
        "saves {} of {}, a ratio of {ratio:.2}",
        size(saved_bytes),
        size(plain)
    )
}
