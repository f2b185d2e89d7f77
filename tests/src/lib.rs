//! What the tests across crates share.

pub mod sim;

#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
#[doc = include_str!("../../docs/guide.md")]
#[doc = include_str!("../../docs/options.md")]
struct Manual;
