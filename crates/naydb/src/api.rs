//! The public handles. They check their arguments and call the engine.

mod batch;
mod copies;
mod cursor;
mod db;
mod entry;
mod gathered;
mod ingestion;
mod iter;
mod keyspace;
mod reads;
mod replacement;
mod snapshot;
mod transaction;
mod upkeep;
mod writes;

pub use self::batch::Batch;
pub use self::cursor::Cursor;
pub use self::db::Db;
pub use self::entry::{AsEntry, Entry};
pub use self::ingestion::Ingestion;
pub use self::iter::{Entries, Iter, Keys};
pub use self::keyspace::Keyspace;
pub use self::replacement::Replacement;
pub use self::snapshot::Snapshot;
pub use self::transaction::Transaction;
pub use self::writes::Conflict;
