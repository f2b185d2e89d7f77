//! `settings`, and what the tools say of a filter that the command does not know.

use naydb::{FilterBits, FilterKind, KeyspaceOptions, Options};
use naydb_bench::rivals::Ribbon;
use serde_json::json;

use crate::sandbox::Sandbox;

#[test]
fn a_change_keeps_the_other_settings_and_reaches_the_tables() {
    let sandbox = Sandbox::with_tree();
    let before = sandbox.files("db");
    assert!(
        sandbox
            .ok("settings db")
            .contains("ohbf, 12 bits a key on average")
    );
    assert!(sandbox.files("db") == before);

    sandbox.ok("settings db --compression zstd --compression-level -3 --block-bytes 16KiB");
    sandbox.ok("compact db --filter bloom --bits-per-key 9.5 --uniform");
    let expected = KeyspaceOptions::new()
        .filter(FilterKind::Bloom)
        .filter_bits(FilterBits::Uniform(9.5))
        .compression(naydb::Compression::Zstd)
        .compression_level(-3)
        .block_bytes(16 << 10);
    assert_eq!(sandbox.open("db").options(), expected);
    let table = &sandbox.json("inspect db")["tables"][0]["table"];
    let layout = sandbox.json(&format!("inspect db {table}"));
    assert_eq!(
        [&layout["filter"], &layout["compression"]],
        ["bloom", "zstd"]
    );
    assert_eq!(sandbox.ok("get db k0008"), "new\n");

    sandbox.ok("settings new --keyspace events --filter none");
    assert_eq!(sandbox.json("settings new -k events")["filter"], "none");
    assert_eq!(sandbox.json("settings new")["filter"], "ohbf");
}

#[test]
fn a_change_names_the_keyspaces_that_it_left_alone_or_reaches_them_all() {
    let sandbox = Sandbox::new();
    sandbox.ok("put db k v --keyspace users");
    let text = sandbox.ok("settings db --compression lz4");
    assert!(
        text.contains("left alone: users; --all-keyspaces"),
        "{text}"
    );
    let changed = sandbox.json("settings db --keyspace users --filter bloom");
    assert_eq!(changed["unchanged_keyspaces"], json!(["default"]));

    let text = sandbox.ok("settings db --all-keyspaces --compression zstd");
    assert!(!text.contains("left alone"), "{text}");
    assert_eq!(sandbox.ok("settings db --all-keyspaces"), text);
    for (name, filter) in [("default", "ohbf"), ("users", "bloom")] {
        let settings = sandbox.json(&format!("settings db -k {name}"));
        assert_eq!(
            [&settings["compression"], &settings["filter"]],
            ["zstd", filter]
        );
    }
    sandbox.fails(
        "settings db --all-keyspaces -k users",
        &["cannot be used with"],
    );
}

#[test]
fn a_bad_setting_is_named_and_creates_nothing() {
    let sandbox = Sandbox::new();
    for (change, cause) in [
        ("", "no store"),
        ("--filter cuckoo", "ohbf, bloom, none"),
        ("--bits-per-key 9,5", "1 to 64"),
        ("--bits-per-key NaN", "1 to 64"),
        ("--uniform", "--bits-per-key"),
        ("--compression-level 23", "-7..=22"),
        ("--block-bytes 1MiB", "1KiB to 64KiB"),
    ] {
        sandbox.fails(&format!("settings db {change}"), &[cause]);
    }
    assert!(!sandbox.path("db").exists());
}

#[test]
fn an_unknown_filter_is_reported_and_its_setting_kept() {
    let sandbox = Sandbox::new();
    let options = Options::new().custom_filter(&Ribbon);
    let db = options.open(sandbox.path("db")).unwrap();
    db.put("k", "v").and_then(|()| db.flush()).unwrap();
    drop(db);

    assert_eq!(sandbox.ok("get db k"), "v\n");
    for command in ["explain db k", "inspect db", "stats db"] {
        let text = sandbox.ok(command);
        assert!(
            text.contains("ribbon") && text.contains("unknown"),
            "{text}"
        );
    }
    assert!(
        sandbox
            .ok("verify db")
            .contains("1 table with a filter that is unknown")
    );
    let table = &sandbox.json("inspect db")["tables"][0];
    assert_eq!(table["filter"], "custom");
    assert_eq!(table["filter_name"], "ribbon");
    assert_eq!(sandbox.json("settings db")["filter"], "custom");
    let stats = sandbox.json("stats db");
    assert_eq!(stats["keyspaces"][0]["unknown_filters"], json!(["ribbon"]));

    let warning = String::from_utf8(sandbox.run("compact db --compression lz4").stderr).unwrap();
    assert!(
        warning.contains("ribbon") && warning.contains("ohbf"),
        "{warning}"
    );
    assert_eq!(sandbox.json("inspect db")["tables"][0]["filter"], "ohbf");
    assert_eq!(sandbox.json("settings db")["custom_filter"], "ribbon");
}
