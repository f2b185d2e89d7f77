//! `--hex`: keys and values as they are, or in hexadecimal.

use std::borrow::Cow;
use std::ffi::OsStr;

use anyhow::{Result, anyhow};
use clap::Args;
use naydb_text::excerpt;

use crate::output::tell;

/// How keys and values are spelled on the way in and out.
#[derive(Args, Clone, Copy)]
pub struct Spelling {
    /// Give and show keys and values as hexadecimal
    #[arg(short = 'x', long)]
    pub hex: bool,
}

impl Spelling {
    /// The bytes that a command-line argument stands for.
    pub fn argument(self, argument: &OsStr) -> Result<Vec<u8>> {
        if self.hex {
            from_hex(&argument.to_string_lossy())
        } else {
            Ok(argument.as_encoded_bytes().to_vec())
        }
    }

    /// Says how to give `key` if it has the escapes of text output, as when it was pasted from
    /// `scan`. Returns whether it has.
    pub fn warn_of_escapes(self, key: &[u8]) -> bool {
        let Some(meant) = unescape(key).filter(|meant| !self.hex && meant != key) else {
            return false;
        };
        tell(&format!(
            "the backslashes in {} were taken as they stand; for the key that `scan` shows this \
             way, pass --hex and write it as {}",
            excerpt(&String::from_utf8_lossy(key)),
            hex::encode(meant)
        ));
        true
    }

    /// The bytes that a field of a file stands for.
    pub fn field(self, field: Cow<str>) -> Result<Vec<u8>> {
        if self.hex {
            from_hex(&field)
        } else {
            Ok(field.into_owned().into_bytes())
        }
    }
}

pub fn from_hex(text: &str) -> Result<Vec<u8>> {
    let digits = text.trim();
    let digits = digits.strip_prefix("0x").unwrap_or(digits);
    let mut bytes = vec![0; digits.len() / 2];
    hex::decode_to_slice(digits, &mut bytes).map_err(|_| {
        anyhow!(
            "{} is not hexadecimal: expected two of 0-9 and a-f for each byte",
            excerpt(text)
        )
    })?;
    Ok(bytes)
}

/// The bytes that text output shows as `shown`, or `None` if it has an escape that is not ours.
fn unescape(mut shown: &[u8]) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    loop {
        let (byte, rest) = match shown {
            [] => return Some(bytes),
            [b'\\', b'x', high, low, rest @ ..] => (hex::decode([*high, *low]).ok()?[0], rest),
            [b'\\', b't', rest @ ..] => (b'\t', rest),
            [b'\\', b'n', rest @ ..] => (b'\n', rest),
            [b'\\', b'r', rest @ ..] => (b'\r', rest),
            [b'\\', b'\\', rest @ ..] => (b'\\', rest),
            [b'\\', ..] => return None,
            [byte, rest @ ..] => (*byte, rest),
        };
        bytes.push(byte);
        shown = rest;
    }
}
