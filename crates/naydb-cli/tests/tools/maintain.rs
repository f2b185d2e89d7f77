//! `verify`, `compact` and `checkpoint`.

use std::fs;

use crate::sandbox::Sandbox;

/// Changes a byte of the oldest table's first record, and returns the file's name.
fn damage_oldest_table(sandbox: &Sandbox) -> String {
    let name = sandbox.json("inspect db")["tables"][3]["file"]
        .as_str()
        .unwrap()
        .to_owned();
    let path = sandbox.path("db").join(&name);
    let mut bytes = fs::read(&path).unwrap();
    let at = bytes.windows(2).position(|pair| pair == b"v0").unwrap();
    bytes[at] ^= 1;
    fs::write(path, bytes).unwrap();
    name
}

#[test]
fn damage_is_an_error_that_names_the_file() {
    let sandbox = Sandbox::with_tree();
    assert_eq!(sandbox.json("verify db")["tables"], 4);
    let name = damage_oldest_table(&sandbox);
    for command in [
        "verify db",
        "get db k0000",
        "explain db k0000",
        "export db",
        "compact db",
    ] {
        sandbox.fails(command, &[&name]);
    }
}

#[test]
fn compact_leaves_one_run_with_the_same_records() {
    let sandbox = Sandbox::with_tree();
    let records = sandbox.ok("export db");
    let sizes = sandbox.json("compact db");
    assert!(
        sizes["bytes_after"].as_u64() < sizes["bytes_before"].as_u64(),
        "{sizes}"
    );
    let tables = &sandbox.json("inspect db")["tables"];
    assert_eq!(tables.as_array().unwrap().len(), 1);
    assert_eq!([&tables[0]["entries"], &tables[0]["tombstones"]], [2999, 0]);
    assert_eq!(sandbox.ok("export db"), records);
}

#[test]
fn a_checkpoint_is_a_store_of_its_own() {
    let sandbox = Sandbox::with_tree();
    let records = sandbox.ok("export db");
    sandbox.ok("checkpoint db backups/copy");
    sandbox.ok("put db k0000 changed");
    sandbox.ok("compact db");
    sandbox.fails("checkpoint db backups/copy", &["copy"]);
    assert_eq!(sandbox.ok("export backups/copy"), records);
}
