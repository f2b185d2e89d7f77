//! The one reader of users' files, for `import`, `--keys`, `--trace` and YCSB's properties.
//!
//! Bytes become [`Text`]. That is read by the line, as a list of [`Keys`] or as a [`Table`].

mod dialect;
mod header;
mod key_file;
mod keys;
mod layout;
mod rows;
mod table;
mod text;

pub use dialect::looks_like_json;
pub use header::is_named;
pub use key_file::KeyFile;
pub use keys::Keys;
pub use layout::Layout;
pub use rows::Row;
pub use table::{Records, Table};
pub use text::{Line, MAX_RECORD_BYTES, Text};
