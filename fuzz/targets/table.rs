//! A table: its blocks, filter, fences, large entries, dictionary and footer.
#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| naydb_fuzz::use_edited_store(".table", input));
