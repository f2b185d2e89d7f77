//! The store tools, tested by running the built `naydb` binary.

mod basics;
mod expiry;
mod explain;
mod export;
mod failed_imports;
mod fields;
mod header;
mod import;
#[cfg(target_os = "linux")]
mod limits;
mod maintain;
#[cfg(unix)]
mod manual;
mod ranges;
mod sandbox;
mod settings;
mod sorted;
#[cfg(unix)]
mod unix;
