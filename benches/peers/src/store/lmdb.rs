//! LMDB through heed: loaded in one transaction, and read in one transaction a turn.
#![allow(unsafe_code)]

use std::ops::Bound;
use std::path::Path;

use anyhow::Result;
use heed::types::Bytes;
use heed::{CommitOrAbort, Database, Env, EnvFlags, EnvOpenOptions, RoTxn, WithTls};
use naydb_bench::Dataset;
use naydb_bench::script::{Session, Visit, digest};

use super::{AnySession, Store};
use crate::data::for_each;

type Table = Database<'static, Bytes, Bytes>;

struct Lmdb {
    env: Env,
    table: Table,
}

pub fn open(dir: &Path, cache_bytes: usize) -> Result<Box<dyn Store>> {
    let mut options = EnvOpenOptions::new();
    options.map_size(cache_bytes.next_power_of_two());
    // SAFETY: these flags keep LMDB's locking, and only this handle touches the files while it is
    // open.
    let env = unsafe {
        options
            .flags(EnvFlags::WRITE_MAP | EnvFlags::NO_READ_AHEAD)
            .open(dir)?
    };
    let table = env
        .create_databases_and_commit(env.write_txn()?, |opener, txn| {
            opener
                .create_database(txn, None)
                .map(CommitOrAbort::<_, ()>::Commit)
        })?
        .unwrap_commit();
    Ok(Box::new(Lmdb { env, table }))
}

impl Store for Lmdb {
    fn session(&self) -> Result<AnySession<'_>> {
        let txn = self.env.read_txn()?;
        Ok(Box::new(LmdbSession {
            txn,
            table: self.table,
        }))
    }

    fn load(&self, data: &Dataset) -> Result<()> {
        let mut txn = self.env.write_txn()?;
        for_each(data, |key, value| {
            Ok(self.table.put(&mut txn, key, value)?)
        })?;
        Ok(txn.commit()?)
    }
}

struct LmdbSession<'a> {
    txn: RoTxn<'a, WithTls>,
    table: Table,
}

impl Session for LmdbSession<'_> {
    type Error = anyhow::Error;

    fn get(&mut self, key: &[u8]) -> Result<Option<u64>> {
        Ok(self.table.get(&self.txn, key)?.map(digest))
    }

    fn scan(&mut self, start: &[u8], rows: usize, visit: Visit) -> Result<()> {
        // LMDB refuses an empty key, even as a bound.
        let start = if start.is_empty() {
            Bound::Unbounded
        } else {
            Bound::Included(start)
        };
        for row in self
            .table
            .range(&self.txn, &(start, Bound::Unbounded))?
            .take(rows)
        {
            let (key, value) = row?;
            visit(key, value);
        }
        Ok(())
    }
}
