//! Inputs that are huge or endless, in a process that may have 1.5 GB of addresses.

use std::process::{Command, Output};

use naydb::MAX_VALUE_BYTES;

use crate::sandbox::{BINARY, Sandbox};

/// Runs a shell script, in which `naydb` has its memory capped and `fill COUNT CHAR` prints a run.
fn capped(sandbox: &Sandbox, script: &str) -> Output {
    let functions = r#"
        naydb() { (ulimit -v 1500000; exec "$0" "$@"); }
        fill() { yes "$2$2$2$2$2$2$2$2" | tr -d '\n' | head -c "$1"; }
    "#;
    let mut command = Command::new("sh");
    command.args(["-c", &format!("{functions}{script}"), BINARY]);
    command.current_dir(sandbox.path("")).output().unwrap()
}

#[track_caller]
fn check_refusals(cases: &[(&str, &str, &str)]) {
    let sandbox = Sandbox::new();
    for (input, arguments, cause) in cases {
        let output = capped(&sandbox, &format!("{{ {input}; }} | naydb {arguments}"));
        let message = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(2), "{input}: {message}");
        assert!(message.contains(cause), "{input}: {message}");
        assert!(sandbox.files("").is_empty(), "{input}");
    }
}

#[test]
fn a_huge_or_endless_row_is_refused() {
    let import = "import db -";
    check_refusals(&[
        (
            "printf 1,; fill 270000000 x",
            import,
            "line 1: the value is longer",
        ),
        (
            r#"printf 'key,value\n1,"'; yes a"#,
            import,
            "line 2: a column opens with a double quote",
        ),
        (
            "printf 1,; fill 999999999 x",
            import,
            "line 1: the row is longer",
        ),
        (
            "printf 1,; fill 999999999 ,",
            import,
            "line 1: the row has more than",
        ),
        ("cat /dev/zero", import, "line 1: this is not UTF-8 text"),
    ]);
}

#[test]
fn a_huge_or_endless_line_of_json_is_refused() {
    let import = "import db -";
    check_refusals(&[
        (
            r#"printf '{"key":1,"value":"'; fill 999999999 x"#,
            import,
            "line 1: the line is longer",
        ),
        (
            r#"printf '{"key":1,"value":"'; fill 530000000 x; printf '\\n"}'"#,
            import,
            "line 1: field \"value\": it is longer",
        ),
        (
            r#"printf {; seq -f '"%.0f":0,' 200000 | tr -d '\n'"#,
            import,
            "over 100000 fields",
        ),
    ]);
}

#[test]
fn an_endless_key_trace_or_workload_is_refused() {
    check_refusals(&[
        (
            "fill 999999999 x",
            "import db - --format keys",
            "line 1: the line is longer",
        ),
        (
            "fill 999999999 x",
            "bench --keys -",
            "line 1: the line is longer",
        ),
        (
            "yes $(fill 30000 x)",
            "bench --trace -",
            "not enough memory for more keys",
        ),
        (
            "seq -f 'k%.0f=1' 999999999",
            "bench ycsb -P -",
            "too long for a workload",
        ),
    ]);
}

#[test]
fn the_largest_value_is_imported_and_survives_export_and_import() {
    let sandbox = Sandbox::new();
    // One control character makes `export` write the whole value in hexadecimal.
    let script = format!(
        r#"{{ printf '1,"\1'; fill {} x; echo '"'; }} | naydb import db - &&
        naydb export db | naydb import copy -"#,
        MAX_VALUE_BYTES - 1
    );
    let output = capped(&sandbox, &script);
    assert!(output.status.success(), "{output:?}");
    let mut expected = vec![b'x'; MAX_VALUE_BYTES];
    expected[0] = 1;
    assert!(*sandbox.open("copy").get("1").unwrap().unwrap() == *expected);
}
