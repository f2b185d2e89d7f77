//! The `naydb` command.

fn main() {}
