//! What an `import` that fails leaves in the store.

use crate::import::{CLEAN, refused};
use crate::sandbox::Sandbox;

#[test]
fn a_file_refused_at_its_start_creates_no_store() {
    let titled = |title: &str| format!("{title}{CLEAN}");
    for (arguments, file, line, cause) in [
        ("a.csv", titled("```csv\n").as_str(), 1, "code fence"),
        (
            "a.csv --key-column mail",
            CLEAN,
            1,
            "no column \"mail\"; the columns are 1 \"key\", 2",
        ),
        ("a.csv --key-column a", "a,a\n1,2\n", 1, "several columns"),
        ("a.csv", "a;1,5\nb;2,5\n", 1, "choose with --delimiter"),
        ("a.csv", "\nalpha\nbeta\n", 2, "--format keys"),
        ("a.csv", "key,value,w\na,1\n", 2, "--ragged"),
        ("a.csv", "key,value\na, \"1,2\"\n", 2, "--trim"),
        (
            "a",
            "{\"key\":1,\"value\":1,\"key\":2}",
            1,
            "two fields \"key\"",
        ),
        ("a.csv --ragged", "key,value,w\na\n", 2, "has 1 column"),
        ("a.csv", &titled("# made by hand\n"), 1, "--comment"),
        ("a --format keys --hex", "\nxyz\n", 2, "not hexadecimal"),
        (
            "a",
            "{\"key\":1,\"value\":1,\"keyspace\":\"\"}",
            1,
            "keyspace's name",
        ),
        (
            "a.json",
            "[{\"key\":\"a\",\"value\":\"b\"}]",
            1,
            "JSON array",
        ),
        ("a", "{\n\"key\":\"a\"}", 1, "several lines"),
        ("a", "{\"id\":1}", 1, "no field \"key\" among [\"id\"]"),
    ] {
        refused(arguments, file, &[&format!("line {line}:"), cause]);
    }
}

#[test]
fn a_failed_import_stores_exactly_the_records_before_the_fault() {
    let long_key = format!("{},v\n", "k".repeat(naydb::MAX_KEY_BYTES + 1));
    let faults: [(&str, &[u8], &str); 14] = [
        ("csv", b"a,b,c\n", "has 3 columns"),
        ("csv", b"a\n", "has 1 column"),
        ("csv", b"a,\"b\n", "double quote"),
        ("csv", b"a,\"b\nc,\"d\"\n", "double quote"),
        ("csv", b"a,\"b\"c\n", "double quote"),
        ("csv", b"a,caf\xe9\n", "not UTF-8"),
        ("csv", b"a,b\0\n", "not UTF-8"),
        ("csv", long_key.as_bytes(), "key is longer"),
        ("jsonl", b"{\"key\":\"a\",\"val\n", "bad JSON at column 15"),
        ("jsonl", b"{\"key\":\"a\",\"value\":null}\n", "null"),
        (
            "jsonl",
            b"{\"key\":\"\\ud800\",\"value\":1}\n",
            "not valid Unicode",
        ),
        (
            "jsonl",
            b"{\"key_hex\":\"f\",\"value\":1}\n",
            "not hexadecimal",
        ),
        (
            "jsonl",
            b"{\"key\":\"a\",\"value\":1,\"keyspace\":\"\"}\n",
            "name",
        ),
        ("jsonl", b"// the end\n", "not a JSON object"),
    ];
    for (format, fault, cause) in faults {
        let record = |n| match format {
            "csv" => format!("{n},v\r\n"),
            _ => format!("{{\"key\":{n},\"value\":0}}\r\n"),
        };
        // More than one batch, and a blank line for the count of lines to trip over.
        let good = (1..=5000).map(record).collect::<String>() + "\r\n";
        let sandbox = Sandbox::new();
        sandbox.write(
            "in",
            [good.as_bytes(), fault, record(0).as_bytes()].concat(),
        );
        let account = "Stored 5,000 records, up to and including the one on line 5000.";
        sandbox.fails("import db in", &["line 5002:", cause, account]);
        assert_eq!(sandbox.ok("scan db").lines().count(), 5000);
    }
}
