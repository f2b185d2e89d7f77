//! `naydb settings`: what a keyspace remembers. `compact` takes the same changes.

use std::io::{self, Write};
use std::ops::RangeInclusive;

use anyhow::{Context, Result, ensure};
use clap::Args;
use naydb::{Compression, Db, FilterBits, FilterKind, Keyspace, KeyspaceOptions, MAX_KEY_BYTES};
use naydb_text::escape_controls;
use serde::Serialize;

use crate::output::{Out, Style, filter_family, prefixes_note, size, write_keyspace_heading};
use crate::parse::{amount, one_of};
use crate::store::{AnyKeyspace, Dir, OneKeyspace};

/// Show a keyspace's filter and compression, or change them
#[derive(Args)]
#[command(
    after_help = "A change creates the store and the keyspace if need be. It applies to the tables written
after it; `naydb compact` rewrites the others, and takes these options too. It reaches one keyspace
unless you pass --all-keyspaces. New keyspaces start with the settings of `default`.

JSON fields: `keyspace`, `filter`, `custom_filter`, `filter_bits` (`average`, uniform or per_level),
`filter_last_level`, `prefix_len`, `prefix_delimiter` (a byte's number), `compression`,
`compression_level`, `block_bytes`, `unchanged_keyspaces` (those that a change left alone).
Each keyspace has a line.

Examples:
  naydb settings data
  naydb settings data --all-keyspaces --bits-per-key 16
  naydb settings data --keyspace posts --prefix-delimiter /
  naydb settings data --keyspace events --compression zstd --compression-level 9 --block-bytes 16KiB"
)]
pub struct Settings {
    #[command(flatten)]
    dir: Dir,
    #[command(flatten)]
    keyspace: OneKeyspace,
    /// Show or change every keyspace
    #[arg(long, conflicts_with = "name")]
    all_keyspaces: bool,
    #[command(flatten)]
    style: Style,
    #[command(flatten)]
    changes: Changes,
}

/// The store checks their ranges too, but only once it has been created.
#[derive(Args, Default, PartialEq)]
#[command(next_help_heading = "Settings to change")]
pub struct Changes {
    /// The filter in each table
    #[arg(long, value_name = "KIND")]
    #[arg(value_parser = one_of(&[FilterKind::Ohbf, FilterKind::Bloom, FilterKind::None]))]
    filter: Option<FilterKind>,
    /// The filters' average size, from 1 to 64; small runs get more than large ones
    #[arg(long, value_name = "BITS", value_parser = bits)]
    bits_per_key: Option<f64>,
    /// Give every table exactly --bits-per-key
    #[arg(long, requires = "bits_per_key")]
    uniform: bool,
    /// Put the first N bytes of each key into the filters, for scans of a prefix; 0 for none
    #[arg(long, value_name = "N")]
    #[arg(value_parser = clap::value_parser!(u32).range(..=MAX_KEY_BYTES as i64))]
    prefix_len: Option<u32>,
    /// Put each prefix that ends with this byte into the filters: a character, a byte such as 0x1f, or `none`
    #[arg(long, value_name = "BYTE", value_parser = delimiter)]
    prefix_delimiter: Option<Delimiter>,
    /// How tables are compressed; only a program built with the `zstd` feature reads zstd
    #[arg(long, value_name = "KIND")]
    #[arg(value_parser = one_of(&[Compression::Tokens, Compression::None, Compression::Lz4, Compression::Zstd]))]
    compression: Option<Compression>,
    /// The level of zstd, from -7 to 22
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    #[arg(value_parser = clap::value_parser!(i32).range(-7..=22))]
    compression_level: Option<i32>,
    /// The size of a data block before compression, from 1KiB to 64KiB
    #[arg(long, value_name = "BYTES", value_parser = block_bytes)]
    block_bytes: Option<usize>,
}

#[derive(Clone, Copy, PartialEq)]
struct Delimiter(Option<u8>);

fn delimiter(text: &str) -> Result<Delimiter> {
    let byte = match text.as_bytes() {
        b"none" => return Ok(Delimiter(None)),
        &[byte] => Some(byte),
        [b'0', b'x', high, _] if high.is_ascii_hexdigit() => {
            u8::from_str_radix(&text[2..], 16).ok()
        }
        _ => None,
    };
    let byte = byte.context("expected one ASCII character, a byte such as 0x1f, or `none`")?;
    Ok(Delimiter(Some(byte)))
}

fn bits(text: &str) -> Result<f64> {
    let bits = text.parse().ok().filter(|it| (1.0..=64.0).contains(it));
    bits.context("expected a number from 1 to 64, such as 12 or 9.5")
}

fn block_bytes(text: &str) -> Result<usize> {
    const ALLOWED: RangeInclusive<usize> = 1 << 10..=64 << 10;
    let bytes = amount(text)?;
    ensure!(ALLOWED.contains(&bytes), "expected 1KiB to 64KiB");
    Ok(bytes)
}

impl Changes {
    /// The settings that no option names stay as they are.
    pub fn apply(&self, db: &Db, keyspace: &Keyspace) -> Result<()> {
        let mut options = keyspace.options();
        if let Some(kind) = self.filter {
            options = options.filter(kind);
        }
        match self.bits_per_key {
            Some(bits) if self.uniform => options.filter_bits = FilterBits::Uniform(bits),
            Some(bits) => options.filter_bits = FilterBits::Average(bits),
            None => {}
        }
        options.prefix_len = self.prefix_len.map_or(options.prefix_len, |it| it as usize);
        options.prefix_delimiter = self
            .prefix_delimiter
            .map_or(options.prefix_delimiter, |it| it.0);
        options.compression = self.compression.unwrap_or(options.compression);
        options.compression_level = self.compression_level.unwrap_or(options.compression_level);
        options.block_bytes = self.block_bytes.unwrap_or(options.block_bytes);
        db.keyspace_with(keyspace.name(), options)?;
        Ok(())
    }
}

#[derive(Serialize)]
struct Report<'a> {
    keyspace: &'a str,
    filter: &'a str,
    custom_filter: Option<&'a str>,
    filter_bits: &'a FilterBits,
    filter_last_level: bool,
    prefix_len: usize,
    prefix_delimiter: Option<u8>,
    compression: Compression,
    compression_level: i32,
    block_bytes: usize,
    unchanged_keyspaces: Option<&'a [String]>,
}

impl Settings {
    pub fn run(self) -> Result<()> {
        let is_change = self.changes != Changes::default();
        let db = if is_change {
            self.dir.create()?
        } else {
            self.dir.read()?
        };
        let keyspaces = if self.all_keyspaces {
            AnyKeyspace { name: None }.find(&db)?
        } else if is_change {
            vec![db.keyspace(&self.keyspace.name)?]
        } else {
            vec![self.keyspace.find(&db)?]
        };
        for keyspace in keyspaces.iter().filter(|_| is_change) {
            self.changes.apply(&db, keyspace)?;
        }
        let mut others = db.keyspace_names();
        others.retain(|name| !self.all_keyspaces && *name != self.keyspace.name);
        for (position, keyspace) in keyspaces.iter().enumerate() {
            self.show(position, keyspace, is_change.then_some(&others))?;
        }
        Ok(())
    }

    fn show(
        &self,
        position: usize,
        keyspace: &Keyspace,
        unchanged: Option<&[String]>,
    ) -> Result<()> {
        let (name, options) = (keyspace.name(), keyspace.options());
        let report = Report {
            keyspace: name,
            filter: filter_family(&options.filter),
            custom_filter: match &options.filter {
                FilterKind::Custom(name) => Some(name.as_str()),
                _ => None,
            },
            filter_bits: &options.filter_bits,
            filter_last_level: options.filter_last_level,
            prefix_len: options.prefix_len,
            prefix_delimiter: options.prefix_delimiter,
            compression: options.compression,
            compression_level: options.compression_level,
            block_bytes: options.block_bytes,
            unchanged_keyspaces: unchanged,
        };
        self.style.print(&report, |out| {
            write_keyspace_heading(out, position, name)?;
            write_options(out, &options)?;
            write_unchanged(out, unchanged.unwrap_or_default())
        })
    }
}

fn write_unchanged(out: &mut Out, names: &[String]) -> io::Result<()> {
    const SHOWN_NAMES: usize = 10;
    if names.is_empty() {
        return Ok(());
    }
    let (shown, rest) = names.split_at(names.len().min(SHOWN_NAMES));
    write!(out, "left alone: {}", escape_controls(&shown.join(", ")))?;
    if !rest.is_empty() {
        write!(out, " and {} more", rest.len())?;
    }
    writeln!(out, "; --all-keyspaces changes every keyspace")
}

fn write_options(out: &mut Out, options: &KeyspaceOptions) -> io::Result<()> {
    match options.filter {
        FilterKind::Custom(name) => write!(out, "  filter       {name} (custom)")?,
        built_in => write!(out, "  filter       {built_in}")?,
    }
    if options.filter != FilterKind::None {
        match &options.filter_bits {
            FilterBits::Average(bits) => write!(out, ", {bits} bits a key on average")?,
            FilterBits::Uniform(bits) => write!(out, ", {bits} bits a key in every table")?,
            FilterBits::PerLevel(bits) => write!(out, ", {bits:?} bits a key by level")?,
            other => write!(out, ", {other:?}")?,
        }
        if !options.filter_last_level {
            write!(out, ", none on the last level")?;
        }
        write!(
            out,
            "{}",
            prefixes_note(options.prefix_len, options.prefix_delimiter)
        )?;
    }
    write!(out, "\n  compression  {}", options.compression)?;
    if options.compression == Compression::Zstd {
        write!(out, ", level {}", options.compression_level)?;
    }
    writeln!(out, "\n  block size   {}", size(options.block_bytes as u64))
}
