//! The public handles. They check their arguments and delegate.

mod batch;
mod db;
mod iter;
mod keyspace;
mod snapshot;
mod upkeep;

pub use self::batch::Batch;
pub use self::db::Db;
pub use self::iter::Iter;
pub use self::keyspace::{Conflict, Keyspace};
pub use self::snapshot::Snapshot;
