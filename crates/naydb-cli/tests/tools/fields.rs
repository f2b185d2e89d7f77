//! The names in `--json` output. Scripts rely on them, and some come from the store's own types,
//! so the list in `--help` is checked against what each command prints.

use std::collections::BTreeSet;
use std::fs;

use serde_json::Value;

use crate::sandbox::Sandbox;

fn names_in(json: &Value) -> BTreeSet<&str> {
    match json {
        Value::Object(fields) => fields
            .iter()
            .flat_map(|(name, inner)| names_in(inner).into_iter().chain([name.as_str()]))
            .collect(),
        Value::Array(items) => items.iter().flat_map(names_in).collect(),
        _ => BTreeSet::new(),
    }
}

/// The names in backquotes in the paragraphs of `help` that list the fields of `command`.
fn documented<'a>(help: &'a str, command: &str) -> BTreeSet<&'a str> {
    let variant = match command {
        "inspect TABLE" => "With TABLE",
        _ => "Without TABLE",
    };
    help.split("\n\n")
        .filter(|text| text.starts_with("JSON fields") || text.starts_with(variant))
        .flat_map(|fields| fields.split('`').skip(1).step_by(2))
        .collect()
}

#[test]
fn json_has_exactly_the_fields_that_the_help_lists() {
    let sandbox = Sandbox::with_tree();
    sandbox.write("in.csv", "1,2\n");
    let table = sandbox.json("inspect db")["tables"][3].clone();
    let check = |command: &str, arguments: &str| {
        let name = command.split(' ').next().unwrap();
        let printed = sandbox.json(&format!("{name} {arguments}"));
        let help = sandbox.ok(&format!("{name} --help"));
        assert_eq!(names_in(&printed), documented(&help, command), "{command}");
    };
    check("get", "db k0000");
    check("scan", "db --limit 1");
    check("size", "db");
    check("explain", "db k0000");
    check("stats", "db");
    check("inspect", "db");
    check("inspect TABLE", &format!("db {}", table["table"]));
    check("settings", "db");
    check("verify", "db");
    check("checkpoint", "db copy");
    check("backup", "db shelf");
    check("put", "copy k v");
    check("delete", "copy k");
    check("import", "copy in.csv");
    check("compact", "copy");
    fs::remove_file(sandbox.path("db").join(table["file"].as_str().unwrap())).unwrap();
    let (report, help) = (
        sandbox.lossy_repair("db repaired"),
        sandbox.ok("repair --help"),
    );
    assert_eq!(names_in(&report), documented(&help, "repair"));
}

#[test]
fn under_hex_each_key_and_value_has_its_own_field() {
    let sandbox = Sandbox::with_tree();
    for (command, fields) in [
        ("get db 6b30303030", &["key", "value"][..]),
        ("scan db -r -n 1 -p 6b", &["key", "value"]),
        ("explain db 6b30303030", &["key", "value"]),
        ("inspect db", &["smallest_key", "largest_key"]),
        ("put db 6b 76", &["key"]),
        ("delete db 6b", &["key"]),
    ] {
        let printed = sandbox.json(&format!("{command} -x"));
        let names = names_in(&printed);
        for field in fields {
            let has_hex = names.contains(&*format!("{field}_hex"));
            assert!(has_hex && !names.contains(field), "{command}: {printed}");
        }
    }
}
