//! `verify`, `compact`, `checkpoint`, `backup` and `repair`.

use std::fs;
use std::io::{self, Write};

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
        "backup db shelf",
    ] {
        sandbox.fails(command, &[&name, "naydb repair"]);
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
    let sizes = sandbox.json("checkpoint db backups/copy");
    let [copied, linked] = ["copied_bytes", "linked_bytes"].map(|it| sizes[it].as_u64().unwrap());
    assert!(copied < 100 && sizes["bytes"] == copied + linked, "{sizes}");
    sandbox.ok("put db k0000 changed");
    sandbox.ok("compact db");
    sandbox.fails("checkpoint db backups/copy", &["copy"]);
    assert_eq!(sandbox.ok("export backups/copy"), records);
}

#[test]
fn backups_are_made_beside_a_writer_and_the_newest_are_kept() {
    let sandbox = Sandbox::with_tree();
    let writer = sandbox.open("db");
    let first = sandbox.json("backup db shelf --keep 2");
    assert_eq!(first["copied_bytes"], first["bytes"]);
    writer.put("live", "second").unwrap();
    let second = sandbox.json("backup db shelf --keep 2");
    assert_eq!(second["linked_bytes"], first["bytes"]);
    writer.put("live", "third").unwrap();
    let text = sandbox.ok("backup db shelf --keep 2");
    assert!(
        text.contains("removed") && text.ends_with("backup-000001\n"),
        "{text}"
    );
    assert!(!sandbox.path("shelf/backup-000001").exists());
    assert_eq!(sandbox.ok("get shelf/backup-000002 live"), "second\n");
    assert_eq!(
        sandbox.ok("export shelf/backup-000003"),
        sandbox.ok("export db")
    );

    let _reader = sandbox.open("shelf/backup-000002");
    sandbox.fails(
        "backup db shelf --keep 1",
        &["made", "backup-000004", "in use"],
    );
    sandbox.fails("backup db shelf --keep 0", &["--keep"]);
    sandbox.fails("backup db db/shelf", &["within the store"]);
    sandbox.ok("put other k v");
    sandbox.fails("backup other shelf --keep 1", &["another store"]);
}

#[test]
fn repair_keeps_every_key_outside_the_range_that_it_reports() {
    let sandbox = Sandbox::with_tree();
    let records = sandbox.ok("scan db");
    let name = damage_oldest_table(&sandbox);
    let original = sandbox.files("db");

    let report = sandbox.lossy_repair("db repaired");
    assert!(original == sandbox.files("db"));
    let damage = &report["damage"][0];
    assert_eq!(report["complete"], false);
    assert_eq!(
        [&damage["file"], &damage["loss"], &damage["keyspace"]],
        [&name, "keys", "default"]
    );
    let at_risk =
        damage["smallest_key"].as_str().unwrap()..=damage["largest_key"].as_str().unwrap();
    sandbox.ok("verify repaired");
    let kept = sandbox.ok("scan repaired");
    let lost: Vec<_> = records
        .lines()
        .filter(|record| !kept.contains(record))
        .collect();
    assert_eq!(lost[0], "k0000\tv0");
    assert!(
        lost.iter().all(|record| at_risk.contains(&&record[..5])),
        "{lost:?}"
    );

    let text = sandbox.exits("repair db again", 3);
    assert!(
        text.starts_with(&name) && text.contains("may be missing"),
        "{text}"
    );
    sandbox.fails("repair db again", &["occupied"]);
    sandbox.fails("repair db db/inside", &["outside"]);
}

#[test]
fn repair_exits_with_3_after_a_loss_even_if_nobody_reads_its_report() {
    let sandbox = Sandbox::with_tree();
    damage_oldest_table(&sandbox);
    let report = sandbox.lossy_repair("db read --hex");
    assert_eq!(
        report["damage"][0]["smallest_key_hex"],
        hex::encode("k0000")
    );
    let (reader, writer) = io::pipe().unwrap();
    drop(reader);
    let status = sandbox.command("repair db unread").stdout(writer).status();
    assert_eq!(status.unwrap().code(), Some(3));
}

#[test]
fn repair_copies_a_sound_store_whole_and_one_without_a_manifest_too() {
    let sandbox = Sandbox::with_tree();
    let records = sandbox.ok("export db");
    assert!(
        sandbox
            .ok("repair db sound")
            .contains("no damage was found")
    );
    fs::remove_file(sandbox.path("db/naydb.manifest")).unwrap();
    sandbox.fails("get db k0000", &["naydb.manifest", "naydb repair"]);
    assert_eq!(
        sandbox.lossy_repair("db found")["damage"][0]["loss"],
        "any_key"
    );
    for copy in ["sound", "found"] {
        assert_eq!(sandbox.ok(&format!("export {copy}")), records);
    }
}

#[test]
fn the_torn_end_of_a_log_is_reported() {
    let sandbox = Sandbox::new();
    // The files of an open store are what a kill would leave. A closed log has no torn end.
    let live = sandbox.open("live");
    live.put("k", "v").unwrap();
    fs::create_dir(sandbox.path("db")).unwrap();
    for (path, bytes) in sandbox.files("live") {
        fs::write(sandbox.path("db").join(path.file_name().unwrap()), bytes).unwrap();
    }
    let mut paths = sandbox.files("db").into_keys();
    let log = paths
        .find(|path| path.extension().unwrap() == "wal")
        .unwrap();
    fs::File::options()
        .append(true)
        .open(log)
        .unwrap()
        .write_all(b"torn")
        .unwrap();
    assert_eq!(sandbox.json("verify db")["dropped_log_bytes"], 4);
    let put = sandbox.run("put db other v");
    assert!(
        put.status.success()
            && String::from_utf8(put.stderr)
                .unwrap()
                .contains("left out 4 bytes")
    );
    assert_eq!(sandbox.ok("get db k"), "v\n");
}
