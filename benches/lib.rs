//! Criterion benchmarks; each file beside this one is a `cargo bench` target.
