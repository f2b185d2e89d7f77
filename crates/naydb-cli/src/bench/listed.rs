//! The user's own keys for `--keys` and `--trace`, and what a trace does with each.

use std::hint::black_box;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use clap::Args;
use naydb_bench::{Access, KeySource};
use naydb_text::excerpt;

use crate::input::KeyFile;
use crate::spelling::Spelling;
use crate::write::check_sizes;

/// The whole list is held in memory.
const MAX_LIST_KEYS: usize = 100_000_000;
const MAX_LIST_BYTES: u64 = 8 << 30;
/// About what a key takes in the list beside its own bytes.
const KEY_OVERHEAD_BYTES: u64 = 56;
/// How much the list grows between two checks that the system has memory left.
const CHECK_BYTES: u64 = 16 << 20;

#[derive(Args, Default, PartialEq)]
#[command(next_help_heading = "Options for --keys and --trace")]
pub struct FileFlags {
    /// The column of a trace that says get, set or delete [default: get, and put if absent]
    #[arg(long, value_name = "COLUMN", requires = "key_column")]
    pub op_column: Option<String>,
    /// What the codes in --op-column mean: get, set, delete or skip, as in 28=get,2a=set
    #[arg(long, value_name = "CODE=OP,...", value_delimiter = ',', value_parser = op_code)]
    #[arg(requires = "op_column")]
    op_map: Vec<OpCode>,
    /// The keys are written in hexadecimal
    #[arg(short = 'x', long)]
    hex: bool,
    #[command(flatten)]
    file: KeyFile,
}

#[derive(Clone, PartialEq)]
struct OpCode {
    code: String,
    /// `None` if the rows with this code are left out.
    access: Option<Access>,
}

impl FileFlags {
    /// The keys in order, with repeats, and what is done with each if the file says so.
    pub fn read(&self, path: &Path) -> Result<(KeySource, Vec<Access>)> {
        let (mut list, mut accesses) = (List::default(), Vec::new());
        let name = self
            .file
            .read(path, self.op_column.as_deref(), &mut |key, operation| {
                if let Some(operation) = operation {
                    let Some(access) = self.access(operation.trim())? else {
                        return Ok(());
                    };
                    accesses.push(access);
                }
                list.add(Spelling { hex: self.hex }.field(key.into())?)
            })?;
        let keys = list.keys;
        Ok((KeySource::Listed { name, keys }, accesses))
    }

    fn access(&self, operation: &str) -> Result<Option<Access>> {
        let mut codes = self.op_map.iter();
        if let Some(mapped) = codes.rfind(|it| it.code.eq_ignore_ascii_case(operation)) {
            return Ok(mapped.access);
        }
        access_named(operation).map(Some).with_context(|| {
            format!(
                "{} is not an operation; expected get, set or delete, or a code that --op-map \
                 explains, as in --op-map 28=get,2a=set,35=skip",
                excerpt(operation)
            )
        })
    }
}

#[derive(Default)]
struct List {
    keys: Vec<Vec<u8>>,
    /// The sum of the keys' lengths.
    bytes: u64,
    /// The memory that the list may take before the next check.
    checked_memory: u64,
}

impl List {
    fn add(&mut self, key: Vec<u8>) -> Result<()> {
        check_sizes(&key, &[])?;
        self.bytes += key.len() as u64;
        ensure!(
            self.keys.len() < MAX_LIST_KEYS && self.bytes <= MAX_LIST_BYTES,
            "the list passes the limit of {MAX_LIST_KEYS} keys or {} GiB",
            MAX_LIST_BYTES >> 30
        );
        let memory = self.bytes + self.keys.len() as u64 * KEY_OVERHEAD_BYTES;
        if memory > self.checked_memory {
            self.checked_memory = memory + CHECK_BYTES;
            // A failed allocation aborts, so ask in advance for what the list and the laboratory's
            // index of it will need. The memory is not touched, and is given back at once.
            let wanted = usize::try_from(memory + 4 * CHECK_BYTES).unwrap_or(usize::MAX);
            ensure!(
                black_box(&mut Vec::<u8>::new()).try_reserve(wanted).is_ok(),
                "there is not enough memory for more keys; use a part of the file, as with `head`"
            );
        }
        self.keys.push(key);
        Ok(())
    }
}

fn op_code(argument: &str) -> Result<OpCode> {
    const EXPECTED: &str = "expected a code, = and one of get, set, delete and skip, as in 28=get";
    let (code, name) = argument.rsplit_once('=').context(EXPECTED)?;
    let access = access_named(name.trim());
    ensure!(access.is_some() || name.trim() == "skip", EXPECTED);
    let code = code.trim().to_owned();
    Ok(OpCode { code, access })
}

/// Takes the words of memcached, YCSB and block traces too.
fn access_named(name: &str) -> Option<Access> {
    let is_in = |names: &str| names.split(' ').any(|it| it.eq_ignore_ascii_case(name));
    if is_in("get gets read r") {
        Some(Access::Get)
    } else if is_in("set put write w insert update add replace cas append prepend incr decr") {
        Some(Access::Set)
    } else {
        is_in("delete del remove").then_some(Access::Delete)
    }
}
