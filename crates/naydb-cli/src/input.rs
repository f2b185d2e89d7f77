//! Users' text files. [`Lines`] is the only decoder: [`Keys`] and `naydb import` both read through
//! it, so they accept the same files and word their complaints alike.

mod decode;
mod error;
mod keys;
mod lines;

pub use error::Error;
pub use keys::{Keys, read_keys};
pub use lines::{Line, Lines};
