//! The arguments that commands share, and the three ways in which they open a store.

use std::ffi::OsStr;
use std::path::PathBuf;

use anyhow::{Result, anyhow, bail};
use clap::Args;
use naydb::{DEFAULT_KEYSPACE, Db, Error, Keyspace, Options};
use naydb_bench::text::excerpt;

#[derive(Args)]
pub struct Dir {
    /// The store's directory
    #[arg(value_name = "DIR", value_hint = clap::ValueHint::DirPath)]
    pub path: PathBuf,
}

impl Dir {
    /// Creates nothing and changes nothing.
    pub fn read(&self) -> Result<Db> {
        Ok(Options::new().read_only(true).open(&self.path)?)
    }

    /// For writing to a store that must exist already.
    pub fn change(&self) -> Result<Db> {
        Ok(Options::new().create_if_missing(false).open(&self.path)?)
    }

    pub fn create(&self) -> Result<Db> {
        Ok(Db::open(&self.path)?)
    }
}

/// `--keyspace` for commands that act on one keyspace.
#[derive(Args)]
pub struct OneKeyspace {
    /// The keyspace to use
    #[arg(short = 'k', long = "keyspace", value_name = "NAME", default_value = DEFAULT_KEYSPACE)]
    pub name: String,
}

impl OneKeyspace {
    pub fn find(&self, db: &Db) -> Result<Keyspace> {
        find_keyspace(db, &self.name)
    }
}

/// `--keyspace` for commands that cover the whole store without it.
#[derive(Args)]
pub struct AnyKeyspace {
    /// Only this keyspace [default: all]
    #[arg(short = 'k', long = "keyspace", value_name = "NAME")]
    pub name: Option<String>,
}

impl AnyKeyspace {
    /// In order of name, so that equal stores print alike.
    pub fn find(&self, db: &Db) -> Result<Vec<Keyspace>> {
        let mut names = self
            .name
            .clone()
            .map_or_else(|| db.keyspace_names(), |name| vec![name]);
        names.sort();
        names.iter().map(|name| find_keyspace(db, name)).collect()
    }
}

fn find_keyspace(db: &Db, name: &str) -> Result<Keyspace> {
    match db.existing_keyspace(name) {
        Err(error @ Error::NoKeyspace { .. }) => {
            bail!("{error}; the store has: {}", db.keyspace_names().join(", "))
        }
        found => Ok(found?),
    }
}

/// `--hex`: how keys and values are spelled on the way in and out.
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
