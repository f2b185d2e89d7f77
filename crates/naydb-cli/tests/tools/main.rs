//! The store tools, tested by running the built `naydb` binary.

mod basics;
mod explain;
mod fields;
mod import;
mod maintain;
#[cfg(unix)]
mod manual;
mod sandbox;
#[cfg(unix)]
mod unix;
