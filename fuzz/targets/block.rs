//! The first block of a table, on its own.
#![no_main]

use naydb_fuzz::{edited, file};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if let [choice, edits @ ..] = input {
        let (_, table) = file(".table", *choice);
        naydb::unstable::decoders::read_block(&edited(table, edits), b"apricot");
    }
});
