//! Deleting, measuring and inspecting ranges of keys.

use serde_json::json;

use crate::sandbox::Sandbox;

fn with_keys(keys: &[&[u8]]) -> Sandbox {
    let sandbox = Sandbox::new();
    let db = sandbox.open("db");
    for key in keys {
        db.put(key, "v").unwrap();
    }
    db.flush().unwrap();
    sandbox
}

const KEYS: [&[u8]; 5] = [b"a", b"b", b"b1", b"c", b"d"];

#[test]
fn delete_removes_exactly_what_scan_lists() {
    for (range, gone, left) in [
        ("--prefix b", "b\nb1\n", "a\nc\nd\n"),
        ("--from b --to d", "b\nb1\nc\n", "a\nd\n"),
        ("--from c", "c\nd\n", "a\nb\nb1\n"),
        ("--to b1", "a\nb\n", "b1\nc\nd\n"),
        ("--prefix x", "", "a\nb\nb1\nc\nd\n"),
    ] {
        let sandbox = with_keys(&KEYS);
        assert_eq!(sandbox.ok(&format!("scan db --keys-only {range}")), gone);
        assert_eq!(sandbox.ok(&format!("delete db {range}")), "");
        assert_eq!(sandbox.ok("scan db --keys-only"), left, "{range}");
    }
}

#[test]
fn a_prefix_may_end_in_the_greatest_byte() {
    let sandbox = with_keys(&[b"a", b"a\xff", b"a\xff\xff", b"b", b"\xff", b"\xff\x01"]);
    let printed = sandbox.json("delete db --hex --prefix 61ff");
    assert_eq!(printed, json!({ "prefix_hex": "61ff" }));
    sandbox.ok("delete db --hex --prefix ff");
    assert_eq!(sandbox.ok("scan db --keys-only --reverse"), "b\na\n");
}

#[test]
fn a_slip_deletes_nothing() {
    let sandbox = with_keys(&KEYS);
    for (slip, message) in [
        ("", "required"),
        ("--force", "required"),
        ("--prefix", "value is required"),
        ("--from --to c", "value is required"),
        ("--prefix=", "--prefix is empty"),
        ("--prefix= --force", "--prefix is empty"),
        ("--hex --prefix 0x", "--prefix is empty"),
        ("--from= --to c", "--from is empty"),
        ("--from b --to=", "--to is empty"),
        ("--from c --to b", "does not sort before"),
        ("--prefix b c", "cannot be used with"),
        ("--prefix b --all", "cannot be used with"),
        ("a --all", "cannot be used with"),
        ("--from a", "--force"),
        ("--from 0 --to z", "--force"),
    ] {
        sandbox.fails(&format!("delete db {slip}"), &[message]);
    }
    assert_eq!(sandbox.ok("scan db").lines().count(), KEYS.len());
}

#[test]
fn a_keyspace_can_be_emptied_on_purpose() {
    for how in ["--all", "--from a --force"] {
        let sandbox = with_keys(&KEYS);
        sandbox.ok("put db k v --keyspace other");
        sandbox.ok(&format!("delete db {how}"));
        let left: serde_json::Value = serde_json::from_str(&sandbox.ok("export db")).unwrap();
        assert_eq!(
            left,
            json!({ "keyspace": "other", "key": "k", "value": "v" })
        );
        sandbox.ok("delete db --from a");
    }
}

#[test]
fn size_follows_the_range() {
    let sandbox = Sandbox::new();
    sandbox.ok("settings db --compression none");
    let pairs = (0..4000).map(|index| (format!("{index:04}"), [0; 200]));
    sandbox.open("db").ingest(pairs).unwrap();
    let bytes = |range| {
        sandbox.json(&format!("size db {range}"))["bytes"]
            .as_f64()
            .unwrap()
    };
    assert!(bytes("") > 800_000.0);
    for (range, share) in [
        ("--prefix 1", 0.25),
        ("--from 1 --to 3", 0.5),
        ("--from 5", 0.0),
    ] {
        assert!((bytes(range) / bytes("") - share).abs() < 0.02, "{range}");
    }
    assert_eq!(sandbox.ok("size db --prefix x"), "about 0 B\n");
}

#[test]
fn the_reports_show_range_tombstones() {
    let sandbox = with_keys(&KEYS);
    sandbox.ok("delete db --prefix b");
    sandbox.open("db").flush().unwrap();
    assert!(
        sandbox
            .ok("explain db b1")
            .contains("a later range delete covers it")
    );
    assert_eq!(
        sandbox.json("explain db b1")["steps"][0]["outcome"],
        "range_deleted"
    );
    assert!(sandbox.ok("stats db").contains("  1 range tombstone\n"));
    assert_eq!(
        sandbox.json("stats db")["keyspaces"][0]["range_tombstones"],
        1
    );

    let table = sandbox.open("db").stats().range_table.unwrap();
    let file = format!("db/{table:06}.table");
    assert!(sandbox.path(&file).exists());
    for arguments in ["inspect db".to_owned(), format!("inspect db {file}")] {
        assert!(
            sandbox
                .ok(&arguments)
                .contains(&format!("table {table} holds the range tombstones"))
        );
    }
    assert_eq!(
        sandbox.json(&format!("inspect db {table}")),
        json!({ "keyspace": "default", "table": table, "range_tombstones": 1 })
    );
}
