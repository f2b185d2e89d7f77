//! Benchmarks; `Cargo.toml` lists the `cargo bench` targets beside this file.
