//! `import --sorted`.

use crate::sandbox::Sandbox;

#[test]
fn a_sorted_file_replaces_older_values() {
    let sandbox = Sandbox::new();
    sandbox.ok("put db a old --keyspace from");
    sandbox.ok("put db c old --keyspace from");
    sandbox.write("in.csv", "key,value\na,1\nb,2\n");
    assert_eq!(
        sandbox.json("import db in.csv --sorted --keyspace from")["records"],
        2
    );
    assert_eq!(
        sandbox.ok("scan db --keyspace from"),
        "a\t1\nb\t2\nc\told\n"
    );

    sandbox.write("out.jsonl", sandbox.ok("export db"));
    sandbox.ok("import copy out.jsonl --sorted");
    assert_eq!(sandbox.ok("export copy"), sandbox.ok("export db"));
}

#[test]
fn a_sorted_import_keeps_deadlines() {
    let sandbox = Sandbox::new();
    sandbox.ok("put db b old");
    let file =
        "key,value,naydb_deadline\na,1,2999-01-01T00:00:00Z\nb,2,2001-01-01T00:00:00Z\nc,3,\n";
    sandbox.write("in.csv", file);
    let report = sandbox.ok("import db in.csv --sorted --ttl 1h --json");
    assert!(report.contains("1 record had expired"), "{report}");
    assert_eq!(sandbox.ok("scan db"), "a\t1\nc\t3\n");

    let export = sandbox.ok("export db");
    assert_eq!(export.matches("naydb_deadline").count(), 2, "{export}");
    assert!(export.contains("2999-01-01T00:00:00"), "{export}");
    sandbox.write("out.jsonl", &export);
    sandbox.ok("import copy out.jsonl --sorted");
    assert_eq!(sandbox.ok("export copy"), export);
}

#[test]
fn a_fault_anywhere_stores_nothing() {
    let sandbox = Sandbox::new();
    sandbox.ok("put db b old");
    for (second, cause) in [
        (r#"{"key":"a","value":""}"#, "sorts before"),
        (r#"{"key":"b","value":""}"#, "repeats"),
        (r#"{"key":"c""#, "bad JSON"),
        (
            r#"{"key":"c","value":"","keyspace":"other"}"#,
            "second keyspace",
        ),
        (r#"{"key":"c","value":"","naydb_deadline":"soon"}"#, "soon"),
    ] {
        sandbox.write(
            "in.jsonl",
            format!("{{\"key\":\"b\",\"value\":\"new\"}}\n\n{second}\n"),
        );
        sandbox.fails(
            "import db in.jsonl --sorted",
            &["line 3", cause, "Nothing was stored"],
        );
        assert_eq!(sandbox.ok("scan db"), "b\told\n");
    }
}
