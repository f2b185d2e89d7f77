//! The arguments that commands share, and the three ways in which they open a store.

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use clap::Args;
use clap::builder::{PathBufValueParser, TypedValueParser};
use naydb::{DEFAULT_KEYSPACE, Db, Error, FilterKind, Keyspace, MAX_NAME_BYTES, Options};

use crate::output::{describe_torn_log, tell};

#[derive(Args)]
pub struct Dir {
    /// The store's directory
    #[arg(value_name = "DIR", value_hint = clap::ValueHint::DirPath)]
    #[arg(value_parser = PathBufValueParser::new().try_map(not_a_file))]
    pub path: PathBuf,
}

/// Catches `naydb import FILE DIR`.
fn not_a_file(path: PathBuf) -> Result<PathBuf> {
    ensure!(
        !path.is_file(),
        "this is a file, but the store's directory comes first"
    );
    Ok(path)
}

/// The store checks too, but only once it has been created.
pub fn keyspace_name(name: &str) -> Result<String> {
    ensure!(
        (1..=MAX_NAME_BYTES).contains(&name.len()),
        "a keyspace's name must have 1 to {MAX_NAME_BYTES} bytes"
    );
    Ok(name.to_owned())
}

impl Dir {
    /// Changes nothing and locks nobody out, so the store may be in use.
    pub fn read(&self) -> Result<Db> {
        // Tables that cannot be mapped each take a descriptor, as many as the system allows.
        let options = Options::new().follow(true).max_open_files(1 << 20);
        Ok(options.open(&self.path)?)
    }

    /// For writing to a store that must exist already.
    pub fn change(&self) -> Result<Db> {
        self.write(false)
    }

    pub fn create(&self) -> Result<Db> {
        self.write(true)
    }

    /// A writer removes the torn end of a log for good, so it is the one to mention it.
    fn write(&self, create: bool) -> Result<Db> {
        let db = Options::new().create_if_missing(create).open(&self.path)?;
        if let Some(warning) = describe_torn_log(db.recovery().dropped_log_bytes) {
            tell(&format!("warning: {warning}"));
        }
        for name in db.keyspace_names() {
            if let FilterKind::Custom(filter) = db.existing_keyspace(&name)?.options().filter {
                tell(&format!(
                    "warning: keyspace {name:?} is set to the filter {filter}, which is unknown here; \
                     tables that this command writes get ohbf in its place"
                ));
            }
        }
        Ok(db)
    }
}

/// What halted a store, in place of the advice to reopen it, which every command does anyway.
pub fn first_failure(error: anyhow::Error) -> anyhow::Error {
    match error.downcast_ref() {
        Some(Error::Halted { cause, .. }) => Error::clone(cause).into(),
        _ => error,
    }
}

/// `--keyspace` for commands that act on one keyspace.
#[derive(Args)]
pub struct OneKeyspace {
    /// The keyspace to use
    #[arg(short = 'k', long = "keyspace", value_name = "NAME", default_value = DEFAULT_KEYSPACE)]
    #[arg(value_parser = keyspace_name)]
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
        let names = self
            .name
            .clone()
            .map_or_else(|| db.keyspace_names(), |name| vec![name]);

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
