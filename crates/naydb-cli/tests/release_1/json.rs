//! The JSON of the command, and of the library's reports, against `fields.txt`.

use std::collections::BTreeSet;
use std::fs;

use naydb::{Compression, FilterBits, FilterKind, Loss, Outcome};
use serde_json::{Value, json};

use crate::sandbox::Sandbox;

const LISTING: &str = include_str!("fields.txt");

/// Fields whose text is one of a few names, which scripts compare with.
const NAMED: [&str; 7] = [
    "allocation",
    "compression",
    "filter",
    "kind",
    "loss",
    "outcome",
    "sharing",
];

/// Adds `path`, and `path:type` or `path=name`, for `value` and for all that it holds.
fn describe(path: &str, value: &Value, found: &mut BTreeSet<String>) {
    let shape = match value {
        Value::Null => ":null".into(),
        Value::Bool(_) => ":bool".into(),
        Value::Number(number) if number.is_f64() => ":float".into(),
        Value::Number(_) => ":int".into(),
        Value::String(name) if NAMED.contains(&path.rsplit('.').next().unwrap()) => {
            format!("={name}")
        }
        Value::String(_) => ":text".into(),
        Value::Array(items) => {
            for item in items {
                describe(&format!("{path}[]"), item, found);
            }
            ":list".into()
        }
        Value::Object(fields) => {
            for (name, field) in fields {
                describe(&format!("{path}.{name}"), field, found);
            }
            ":object".into()
        }
    };
    found.extend([path.to_owned(), format!("{path}{shape}")]);
}

/// Checks that, between them, `outputs` have every field that is listed under `name`.
#[track_caller]
fn check(name: &str, outputs: &[Value]) {
    let mut found = BTreeSet::new();
    for output in outputs {
        describe(name, output, &mut found);
    }
    let mut listed = Vec::new();
    for line in LISTING.lines() {
        let mut words = line.split_whitespace();
        let object = words.next().unwrap_or_default();
        if object.split(['.', '[']).next() == Some(name) {
            listed.extend(words.map(|field| format!("{object}.{field}")));
        }
    }
    assert!(!listed.is_empty(), "nothing is listed for {name}");
    // Not every system can empty its page cache.
    if found.contains("bench.cold_unavailable:text") {
        listed.retain(|field| !field.starts_with("bench.results[].cold"));
    }
    listed.retain(|field| !found.contains(field));
    assert!(listed.is_empty(), "gone or changed: {listed:#?}");
}

/// Damages the first block of the oldest table, so that a repair loses keys.
fn damage(sandbox: &Sandbox) {
    let path = sandbox.open("db").tables().pop().unwrap().path;
    let mut bytes = fs::read(&path).unwrap();
    bytes[..200].fill(0xff);
    fs::write(path, bytes).unwrap();
}

const KEYS: [&str; 4] = ["a", "k0000", "k0006", "k0008"];

#[test]
fn the_tools_print_every_field() {
    let sandbox = Sandbox::with_tree();
    sandbox.write("in.csv", "key,value\n1,2\n");
    sandbox.write("keys.txt", "k0000\nk0001\n");
    let run = |name: &str, calls: &[&str]| {
        let print = |arguments| sandbox.json(&format!("{name} {arguments}"));
        check(name, &Vec::from_iter(calls.iter().map(print)));
    };
    let table = &sandbox.json("inspect db")["tables"][3]["table"];
    run("get", &["db k0000", "db 6b30303030 --hex"]);
    run("scan", &["db -n 1", "db -n 1 --hex"]);
    run(
        "explain",
        &["db a", "db k0000", "db k0006", "db 6b30303038 --hex"],
    );
    run("stats", &["db --keys keys.txt"]);
    run("inspect", &["db", "db --hex", &format!("db {table}")]);
    run("verify", &["db"]);
    run("checkpoint", &["db copy"]);
    run("compact", &["copy"]);
    run("put", &["new k v", "new 6b 76 --hex"]);
    run("export", &["new", "new --hex"]);
    run("delete", &["new k", "new 6b --hex"]);
    run("import", &["new in.csv"]);
    damage(&sandbox);
    run("repair", &["db repaired", "db again --hex"]);
}

#[test]
fn the_laboratory_prints_every_field() {
    let sandbox = Sandbox::new();
    let trace: String = (0..3000).map(|n| format!("k{}\n", n % 2000)).collect();
    sandbox.write("trace.txt", trace);
    let dir = env!("CARGO_TARGET_TMPDIR");
    let run = |arguments: &str| {
        let mut command = sandbox.command(&format!("bench {arguments} --json"));
        let output = command.env("TMPDIR", dir).output().unwrap();
        assert!(output.status.success(), "{arguments}: {output:?}");
        serde_json::from_slice(&output.stdout).unwrap()
    };
    let calls = [
        "-n 2000 --lookups 200 --filter none,bloom,ohbf",
        "--trace trace.txt --filter ohbf",
        "sweep -n 2000 --lookups 200 --filter ohbf --bits-per-key 8 --miss-ratio 0.5",
        "ycsb -n 2000 --lookups 200 --filter ohbf --workload A --threads 1",
        "filters -n 1000 --large-count 0 --chain-count 1000 --lookups 1000",
    ];
    check("bench", &calls.map(run));
}

#[test]
fn the_library_serializes_every_field() {
    let sandbox = Sandbox::with_tree();
    let db = sandbox.open("db");
    let table = db.tables()[3].number;
    check(
        "Explanation",
        &KEYS.map(|key| json!(db.explain(key).unwrap())),
    );
    check("Stats", &[json!(db.stats())]);
    check("TableLayout", &[json!(db.inspect_table(table).unwrap())]);
    check("KeyspaceOptions", &[json!(db.options())]);
    check("RecoveryReport", &[json!(db.recovery())]);
    check("VerifyReport", &[json!(db.verify().unwrap())]);
    drop(db);
    damage(&sandbox);
    let report = naydb::repair(sandbox.path("db"), sandbox.path("repaired"));
    check("RepairReport", &[json!(report.unwrap())]);
}

/// Those that the reports above do not show.
#[test]
fn the_library_serializes_every_variant() {
    let filters = [FilterKind::None, FilterKind::Bloom];
    assert_eq!(json!(filters), json!(["none", "bloom"]));
    assert_eq!(json!(Compression::Lz4), "lz4");
    assert_eq!(
        json!([
            FilterBits::Average(1.0),
            FilterBits::Uniform(2.0),
            FilterBits::PerLevel(vec![3.0])
        ]),
        json!([{"average": 1.0}, {"uniform": 2.0}, {"per_level": [3.0]}])
    );
    assert_eq!(
        json!([Outcome::FalsePositive, Outcome::Missing]),
        json!(["false_positive", "missing"])
    );
    assert_eq!(
        json!([Loss::Nothing, Loss::AnyKey]),
        json!([{"kind": "nothing"}, {"kind": "any_key"}])
    );
}
