//! `get`, `put`, `delete` and `scan`, and the habits that all commands share.

use serde_json::json;

use crate::sandbox::Sandbox;

const READING: [&str; 10] = [
    "get db k0002",
    "scan db",
    "export db",
    "explain db k0002",
    "stats db",
    "inspect db",
    "verify db",
    "checkpoint db copy",
    "backup db shelf",
    "repair db repaired",
];

#[test]
fn a_key_is_put_read_and_deleted() {
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.ok("put db zoë -5"), "");
    assert_eq!(sandbox.ok("get db zoë"), "-5\n");
    assert_eq!(
        sandbox.json("get db zoë"),
        json!({"key": "zoë", "value": "-5"})
    );
    assert_eq!(sandbox.ok("delete db zoë"), "");
    let missing = sandbox.run("get db zoë");
    assert_eq!(
        (missing.status.code(), missing.stdout, missing.stderr),
        (Some(1), vec![], vec![])
    );
}

#[test]
fn binary_goes_in_and_out_as_hex_or_as_a_file() {
    let sandbox = Sandbox::new();
    sandbox.ok("put db --hex 00FF 0x1b0a");
    assert_eq!(sandbox.ok("get db --hex 00ff"), "1b0a\n");
    assert_eq!(sandbox.ok("scan db"), "\\x00\\xff\t\\x1b\\n\n");
    assert_eq!(
        sandbox.json("scan db"),
        json!({"key_hex": "00ff", "value_hex": "1b0a"})
    );
    sandbox.write("keys", "00ff\n01\n");
    assert_eq!(
        sandbox.json("stats db --keys keys --hex")["keyspaces"][0]["found"],
        1
    );
    sandbox.fails("get db --hex 0g", &["\"0g\" is not hexadecimal"]);

    let every_byte: Vec<u8> = (0..=255).collect();
    sandbox.write("blob", &every_byte);
    sandbox.ok("put db blob --file blob");
    assert_eq!(sandbox.run("get db blob --raw").stdout, every_byte);
}

#[test]
fn a_miss_of_a_key_pasted_from_scan_says_how_to_give_it() {
    let sandbox = Sandbox::new();
    sandbox.ok("put db --hex 00ff090a0d5c41 01");
    let shown = sandbox.ok("scan db --keys-only");
    for (command, status) in [
        ("get db", 1),
        ("explain db", 0),
        ("delete db", 0),
        ("scan db --prefix", 0),
        ("size db --from", 0),
    ] {
        let output = sandbox.run(&format!("{command} {shown}"));
        let message = String::from_utf8(output.stderr).unwrap();
        assert!(
            message.contains("--hex and write it as 00ff090a0d5c41\n"),
            "{command}: {message}"
        );
        assert_eq!(output.status.code(), Some(status), "{command}");
    }

    sandbox.ok(r"put db C:\temp v");
    assert_eq!(sandbox.ok(r"get db C:\temp"), "v\n");
    assert_eq!(sandbox.ok(r"delete db C:\temp"), "");
    assert_eq!(sandbox.exits(r"get db C:\Users", 1), "");
}

#[test]
fn stats_estimates_the_keys_and_counts_no_reads_but_those_asked_of_it() {
    let sandbox = Sandbox::with_tree();
    let stats = &sandbox.json("stats db")["keyspaces"][0];
    let keys = stats["approximate_len"].as_u64().unwrap();
    assert!(keys.abs_diff(2999) < 750, "{keys}");
    for count in [
        &stats["lookups"],
        &stats["cache_hits"],
        &stats["memtable"]["hits"],
        &stats["levels"][0]["blocks_read"],
    ] {
        assert!(count.is_null(), "{stats}");
    }
    let text = sandbox.ok("stats db");
    assert!(
        text.contains(" keys\n") && !text.contains("lookup"),
        "{text}"
    );
}

#[test]
fn stats_reads_its_keys_as_the_laboratory_does() {
    let sandbox = Sandbox::with_tree();
    sandbox.write("keys", "name,hits\nk0000,7\nk0001,3\n");
    sandbox.fails("stats db --keys keys", &["--key-column", "--whole-lines"]);
    sandbox.fails(
        "stats db --keys keys --key-column 1",
        &["--header", "--no-header"],
    );
    let stats = &sandbox.json("stats db --keys keys --key-column name")["keyspaces"][0];
    assert_eq!([&stats["lookups"], &stats["found"]], [2, 1]);
    sandbox.fails("stats db --header", &["need --keys"]);
    sandbox.write("keys", " \n");
    sandbox.fails("stats db --keys keys", &["there are no keys"]);
}

#[test]
fn keyspaces_are_separate_and_only_writes_create_them() {
    let sandbox = Sandbox::new();
    sandbox.ok("put db k one");
    sandbox.ok("put db k two --keyspace users");
    assert_eq!(sandbox.ok("get db k"), "one\n");
    assert_eq!(sandbox.ok("get db k -k users"), "two\n");
    for command in [
        "get db k",
        "delete db k",
        "scan db",
        "export db",
        "explain db k",
        "compact db",
    ] {
        sandbox.fails(&format!("{command} -k usres"), &["usres", "default, users"]);
    }
}

#[test]
fn scan_honours_bounds_direction_and_limit() {
    let sandbox = Sandbox::with_tree();
    let keys = |options| {
        sandbox
            .ok(&format!("scan db --keys-only {options}"))
            .replace('\n', " ")
    };
    assert_eq!(keys("--prefix k000"), "k0000 k0002 k0004 k0008 ");
    assert_eq!(
        keys("--from k0002 --to k0010 --reverse"),
        "k0008 k0004 k0002 "
    );
    assert_eq!(keys("--reverse --limit 2"), "k5998 k5996 ");
    assert_eq!(keys("--from -5 --limit 1"), "k0000 ");
    assert_eq!(keys("--from k9 --to k0"), "");
    assert_eq!(
        sandbox.ok("scan db --hex --prefix 6b30303038"),
        "6b30303038\t6e6577\n"
    );
}

#[test]
fn only_put_and_import_create_a_store() {
    let sandbox = Sandbox::new();
    for command in READING.into_iter().chain(["delete db k", "compact db"]) {
        sandbox.fails(command, &["db"]);
    }
    sandbox.fails(
        &format!("put db {} v", "k".repeat(naydb::MAX_KEY_BYTES + 1)),
        &["limit"],
    );
    sandbox.fails("put db k --file missing", &["missing"]);
    sandbox.fails("put db k v --keyspace=", &["keyspace's name"]);
    assert!(sandbox.files("").is_empty());
}

#[test]
fn a_file_in_place_of_the_directory_is_named_as_such() {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", "1,2\n");
    sandbox.fails("import in.csv db", &["directory comes first"]);
}

#[test]
fn reading_commands_change_no_byte() {
    let sandbox = Sandbox::with_tree();
    let before = sandbox.files("db");
    for command in READING {
        assert!(!sandbox.ok(command).is_empty());
    }
    assert!(before == sandbox.files("db"));
}

#[test]
fn a_store_in_use_can_be_read_but_not_written() {
    let sandbox = Sandbox::with_tree();
    let writer = sandbox.open("db");
    writer.put("live", "unsynced").unwrap();
    let before = sandbox.files("db");
    let [followers @ .., repair] = READING;
    for command in ["put db k v", repair] {
        sandbox.fails(command, &["in use"]);
    }
    for command in followers {
        assert!(!sandbox.ok(command).is_empty());
    }
    assert!(sandbox.ok("get db live").contains("unsynced"));
    assert!(before == sandbox.files("db"));
}

#[test]
fn every_tool_has_examples_and_completions() {
    let sandbox = Sandbox::new();
    let script = sandbox.ok("completions bash");
    let writing = ["put", "delete", "import", "compact"];
    for name in READING
        .iter()
        .chain(&writing)
        .flat_map(|command| command.split(' ').next())
    {
        assert!(
            sandbox
                .ok(&format!("{name} --help"))
                .contains(&format!("\n  naydb {name} data"))
        );
        assert!(script.contains(&format!("naydb,{name})")), "{name}");
    }
    sandbox.fails("get db", &["<KEY>"]);
}
