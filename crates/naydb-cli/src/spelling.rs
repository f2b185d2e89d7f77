//! `--hex`: keys and values as they are, or in hexadecimal.

use std::ffi::OsStr;

use anyhow::{Result, anyhow};
use clap::Args;
use naydb_bench::text::excerpt;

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

    /// The bytes that a field of a file stands for.
    pub fn field(self, field: String) -> Result<Vec<u8>> {
        if self.hex {
            from_hex(&field)
        } else {
            Ok(field.into_bytes())
        }
    }
}

pub fn from_hex(text: &str) -> Result<Vec<u8>> {
    let digits = text.trim();
    hex::decode(digits.strip_prefix("0x").unwrap_or(digits)).map_err(|_| {
        anyhow!(
            "{} is not hexadecimal: expected two of 0-9 and a-f for each byte",
            excerpt(text)
        )
    })
}
