//! The size and compression of data blocks.

use naydb::{Compression, KeyspaceOptions, Options, TableLayout};

use crate::support::{noise, scratch};

/// The one table of `count` records with values of `value(number)`, all read back.
fn table(options: KeyspaceOptions, count: u32, value: impl Fn(u32) -> Vec<u8>) -> TableLayout {
    let (_dir, db) = scratch(Options::new().default_keyspace(options));
    for number in 0..count {
        db.put(number.to_be_bytes(), value(number)).unwrap();
    }
    db.compact().unwrap();
    for number in 0..count {
        assert!(db.get(number.to_be_bytes()).unwrap().unwrap() == value(number));
    }
    assert_eq!(db.verify().unwrap().entries, u64::from(count));
    db.inspect_table(db.tables()[0].number).unwrap()
}

#[test]
fn blocks_have_the_size_that_was_asked_for() {
    for bytes in [1 << 10, 4 << 10, 5000, 16 << 10, 64 << 10] {
        let layout = table(KeyspaceOptions::new().block_bytes(bytes), 20_000, |_| {
            Vec::new()
        });
        let ideal = layout.data.end.div_ceil(bytes as u64) as usize;
        assert!(
            layout.blocks.abs_diff(ideal) <= ideal / 50,
            "{bytes}: {layout:?}"
        );
    }
}

#[test]
fn a_large_value_is_alone_even_in_a_block_that_has_room() {
    let value = |number: u32| {
        noise(
            number.into(),
            if number.is_multiple_of(2) {
                10
            } else {
                16 << 10
            },
        )
    };
    let options = KeyspaceOptions::new().block_bytes(64 << 10);
    assert_eq!(table(options, 9, value).blocks, 9);
}

#[test]
fn a_stronger_compression_a_higher_level_and_a_larger_block_each_save_space() {
    let json = |number: u32| {
        let (town, age) = (
            ["Oslo", "Lima", "Pune"][number as usize % 3],
            number * 7 % 90,
        );
        format!(r#"{{"id":{number},"town":"{town}","age":{age},"active":true}}"#).into_bytes()
    };
    let with = |compression| KeyspaceOptions::new().compression(compression);
    let sizes = [
        with(Compression::None),
        with(Compression::Lz4),
        with(Compression::Zstd).compression_level(1),
        with(Compression::Zstd).compression_level(12),
        with(Compression::Zstd)
            .compression_level(12)
            .block_bytes(16 << 10),
    ]
    .map(|options| table(options, 3000, json).data.end);
    assert!(sizes.is_sorted_by(|a, b| a > b), "{sizes:?}");
}

#[test]
fn sizes_and_levels_out_of_range_are_refused() {
    let (_dir, db) = scratch(Options::new());
    for (options, name) in [
        (db.options().block_bytes(1023), "block_bytes"),
        (db.options().block_bytes(65_537), "block_bytes"),
        (db.options().compression_level(23), "compression_level"),
        (db.options().compression_level(-8), "compression_level"),
    ] {
        let error = db.keyspace_with("new", options).unwrap_err();
        assert!(error.to_string().contains(name), "{error}");
    }
}
