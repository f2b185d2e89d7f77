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
fn prefixes_are_set_shown_and_cleared() {
    let sandbox = Sandbox::with_tree();
    sandbox.ok("compact db --prefix-len 3 --prefix-delimiter /");
    let note = "holds 3-byte prefixes and prefixes that end with '/' too";
    let table = &sandbox.json("inspect db")["tables"][0]["table"];
    assert!(sandbox.ok(&format!("inspect db {table}")).contains(note));
    assert!(sandbox.ok("settings db --filter bloom").contains(note));
    let text = sandbox.ok("settings db --prefix-len 0 --prefix-delimiter 0x1b");
    assert!(
        text.contains("holds prefixes that end with 0x1b too"),
        "{text}"
    );
    assert_eq!(sandbox.json("settings db")["prefix_delimiter"], 27);
    assert!(
        !sandbox
            .ok("settings db --prefix-delimiter none")
            .contains("prefixes")
    );
}

#[test]
fn stats_and_inspect_show_what_tokens_save() {
    let sandbox = Sandbox::new();
    let row = |id| format!("{id},customer {id} has ordered a parcel to be left at the door\n");
    sandbox.write("in.csv", (0..10_000).map(row).collect::<String>());
    sandbox.ok("settings db --compression none");
    sandbox.ok("import db in.csv --no-header");
    assert!(!sandbox.ok("stats db").contains("compression"));

    sandbox.ok("compact db --compression tokens");
    let table = &sandbox.json("inspect db")["tables"][0];
    let saved = &sandbox.json("stats db")["keyspaces"][0]["levels"][0]["saved_bytes"];
    assert!(*saved == table["saved_bytes"] && saved.as_u64() > table["bytes"].as_u64());
    let inspect = format!("inspect db {}", table["table"]);
    for command in ["stats db", &inspect] {
        assert!(
            sandbox.ok(command).contains("compression saves"),
            "{command}"
        );
    }
    let layout = sandbox.json(&inspect);
    let sections = layout["sections"].as_array().unwrap();
    let bytes: u64 = sections
        .iter()
        .map(|it| it["bytes"].as_u64().unwrap())
        .sum();
    assert!(sections.len() == 6 && table["bytes"] == bytes, "{layout}");
    assert_eq!(sections[4]["bytes"], layout["dictionary_bytes"]);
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
        ("--prefix-delimiter ::", "one ASCII character"),
        ("--prefix-delimiter é", "one ASCII character"),
        ("--prefix-delimiter 0x+1", "one ASCII character"),
        ("--prefix-len 70000", "65536"),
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
