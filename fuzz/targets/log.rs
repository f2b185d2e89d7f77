//! The log.
#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| naydb_fuzz::use_edited_store(".wal", input));
