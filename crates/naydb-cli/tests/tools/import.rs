//! How `import` reads a file.

use crate::sandbox::Sandbox;

pub const CLEAN: &str = "key,value,city\n001,Zoë,Köln\n002,\"Smith, \"\"J\"\"\",Paris\n003,Bob,\n";
const STORED: &str = "001\tZoë\n002\tSmith, \"J\"\n003\tBob\n";

/// What `scan` and `import` print after importing a file. `arguments` start with its name.
#[track_caller]
pub fn import(arguments: &str, content: impl AsRef<[u8]>) -> (String, String) {
    let sandbox = Sandbox::new();
    sandbox.write(arguments.split(' ').next().unwrap(), content);
    let output = sandbox.run(&format!("import db {arguments}"));
    let summary = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(output.status.success(), "{arguments}: {summary}");
    (sandbox.ok("scan db"), summary)
}

/// Checks that importing a file fails with all of `parts`, before it creates a store.
#[track_caller]
pub fn refused(arguments: &str, content: impl AsRef<[u8]>, parts: &[&str]) {
    let sandbox = Sandbox::new();
    sandbox.write(arguments.split(' ').next().unwrap(), content);
    let parts = [parts, &["Nothing was stored"]].concat();
    sandbox.fails(&format!("import db {arguments}"), &parts);
    assert!(!sandbox.path("db").exists());
}

#[test]
fn untidy_tables_give_the_same_records() {
    let separated_by = |delimiter: &str| {
        CLEAN
            .replace(',', delimiter)
            .replace(&format!("Smith{delimiter}"), "Smith,")
    };
    let utf16 = format!("\u{feff}{}", separated_by("\t").replace('\n', "\r\n"));
    let files = [
        CLEAN.to_owned(),
        format!("\u{feff}{CLEAN}"),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.trim_end().to_owned(),
        format!("\n{}", CLEAN.replace('\n', "\n\n  \n")),
        CLEAN.replace('\n', ",\n"),
        format!("{CLEAN},,\n,,\n"),
        separated_by(";"),
        separated_by("\t"),
        separated_by("|"),
        CLEAN.replace("key,value", "KEY,Value"),
        CLEAN.replace("\n0", "\n\u{feff}0"),
        CLEAN.replace("\n003", "\n\"\",\"\",\"\"\n003"),
        format!("sep=:\n{}", separated_by(":")),
        "001,Zoë\n002,\"Smith, \"\"J\"\"\"\n003,Bob\n".to_owned(),
    ];
    let utf16 = utf16.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for file in files.map(String::into_bytes).into_iter().chain([utf16]) {
        for name in ["in.CSV", "in.txt"] {
            assert_eq!(
                import(name, &file).0,
                STORED,
                "{:?}",
                String::from_utf8_lossy(&file)
            );
        }
    }
    for file in [
        separated_by(", "),
        separated_by(" , ").replace("002 , ", "002,"),
    ] {
        assert_eq!(import("in.csv --trim", file).0, STORED);
    }
}

#[test]
fn flags_and_content_decide_what_is_read() {
    for (arguments, file, stored) in [
        (
            "a.csv --key-column NAME --value-column 3",
            "id,name,city\n1,Al,Rome\n",
            "Al\tRome\n",
        ),
        (
            "a.csv --key-column 2 --header",
            "id,name\n1,Al\n",
            "Al\t1\n",
        ),
        ("a.csv", "value,key\nv,k\n", "k\tv\n"),
        ("a.csv --no-header", "a,b\nc,d\n", "a\tb\nc\td\n"),
        ("a.csv --header", "land,2020\nfr,5\n", "fr\t5\n"),
        (
            "a.csv --skip-lines 2 --header",
            "Report\n\nk,v\na,b\n",
            "a\tb\n",
        ),
        (
            "a.csv --header",
            "k,v\na,\"one\r\n\ntwo\"\nb,5\" disk\n",
            "a\tone\\r\\n\\ntwo\nb\t5\" disk\n",
        ),
        ("a.csv --header", "k;v\na;1,5\nb;2,5\n", "a\t1,5\nb\t2,5\n"),
        ("a.csv --header", "k,v\na,1\na,2\n", "a\t2\n"),
        ("a.csv --trim", "key,value\n a , \"b,c\"\n", "a\tb,c\n"),
        ("a.csv --hex", "key,value\n61,00\n", "a\t\\x00\n"),
        (
            "a.tsv --no-quotes",
            "key\tvalue\na\t\"b\" c\n",
            "a\t\"b\" c\n",
        ),
        ("a", "k1\t{\"a\":1,\"b\":2}\n", "k1\t{\"a\":1,\"b\":2}\n"),
        (
            "a.csv --no-header",
            "Boston,MA\nSalem,MA\n",
            "Boston\tMA\nSalem\tMA\n",
        ),
        (
            "a.csv --no-header --key-column 1 --value-column 2",
            "Bern,CH,134794\nGraz,AT,291072\n",
            "Bern\tCH\nGraz\tAT\n",
        ),
        ("a.csv", "al@example.com,Al\n", "al@example.com\tAl\n"),
        ("a.csv --header", ",name\n0,Al\n", "0\tAl\n"),
        (
            "a.csv --key-column 1 --value-column 2020",
            "land,2019,2020\nChad,5,6\n",
            "Chad\t6\n",
        ),
        ("a.csv", "key,value\nkey,x\n", "key\tx\n"),
        (
            "a.csv --ragged",
            "key,value,w\na,1\nb,2,3,4\n",
            "a\t1\nb\t2\n",
        ),
        (
            "a.csv --comment #",
            "# a, b\nkey,value\na,\"1\n#2\"\n# \"c\nb,#\n",
            "a\t1\\n#2\nb\t#\n",
        ),
        (
            "a --format keys",
            "\u{feff}A\r\n\r\nb,c\r\n",
            "A\t\nb,c\t\n",
        ),
        ("a --format keys --hex", "00ff\n", "\\x00\\xff\t\n"),
        (
            "a",
            "\n{\"value\":{\"n\": 1.50},\"key\":7,\"x\":0}\r\n \n",
            "7\t{\"n\": 1.50}\n",
        ),
        (
            "a.jsonl --key-column id --value-column n",
            "{\"id\":\"\\u00e9\",\"n\":true}",
            "é\ttrue\n",
        ),
        ("a.csv", "", ""),
        ("a.csv", ",\n,\n", ""),
    ] {
        assert_eq!(import(arguments, file).0, stored, "{arguments}: {file:?}");
    }
}

#[test]
fn a_header_above_a_cell_of_many_lines_is_not_stored() {
    let text = "line\n".repeat(100_000);
    let file = format!("id,text\n1,\"{text}\"\n");
    refused("a.csv", &file, &["--header"]);
    let (stored, _) = import("a.csv --header", file);
    assert_eq!(stored, format!("1\t{}\n", text.replace('\n', "\\n")));
}

#[test]
fn a_fault_in_the_second_row_stores_the_first_only_if_that_is_data() {
    for fault in [&b"2,caf\xe9\n"[..], b"2,\"open\n"] {
        for (first, account) in [("key,value\n", "Nothing"), ("1,Al\n", "Stored 1 record")] {
            let sandbox = Sandbox::new();
            sandbox.write("a.csv", [first.as_bytes(), fault].concat());
            sandbox.fails("import db a.csv", &["line 2:", account]);
        }
        refused("a.csv", [b"id,name\n", fault].concat(), &["--header"]);
    }
}

#[test]
fn the_cells_key_and_value_choose_the_columns() {
    let file = "id,key,value\n1,a,x\n2,b,y\n";
    assert_eq!(import("a", file).0, "a\tx\nb\ty\n");
    assert_eq!(import("a --key-column id", file).0, "1\tx\n2\ty\n");
    assert_eq!(
        import("a --key-column value", "key,value\na,x\n").0,
        "x\ta\n"
    );
    refused("a", "key,value,key\na,x,b\n", &["several columns"]);
}

#[test]
fn a_third_column_is_left_out_only_if_the_user_chose_the_other_two() {
    let flags = ["--key-column", "--value-column"];
    for arguments in [
        "a",
        "a --header",
        "a --no-header",
        "a --no-header --key-column 1",
    ] {
        refused(arguments, "k1,[1,2]\nk2,[3,4]\n", &flags);
    }
    let file = "1,a,\n2,b,c\n";
    let sandbox = Sandbox::new();
    sandbox.write("a", file);
    sandbox.fails(
        "import db a",
        &["line 2: \"c\"", flags[1], "Stored 1 record"],
    );
    assert_eq!(
        import("a --key-column 1 --value-column 2", file).0,
        "1\ta\n2\tb\n"
    );
}

#[test]
fn a_dump_with_arrows_is_not_split_at_the_commas_of_its_values() {
    for file in [
        "u1 ==> 1,2\nu2 ==> 3,4\n",
        "u1 ==> 1,2\nu2 ==> 3,4\nKeys in range: 2\n",
        "/a => 1,2\n/b => 3,4\n",
        "size = 1,5\n",
    ] {
        for arguments in ["a", "a --no-header"] {
            refused(arguments, file, &["line 1:", "separated by", "--delimiter"]);
        }
    }
    assert_eq!(import("a --delimiter ,", "a -> b,1\n").0, "a -> b\t1\n");
}

#[test]
fn only_trim_drops_spaces() {
    let (stored, summary) = import("a --no-header", "a, b\nc, d\n");
    assert_eq!(stored, "a\t b\nc\t d\n");
    assert!(summary.contains("--trim"), "{summary}");
    assert_eq!(
        import("a --no-header --trim", "a, b\nc, d\n").0,
        "a\tb\nc\td\n"
    );
    for row in ["\" \",\" \"", " , "] {
        assert_eq!(
            import("a", format!("key,value\n{row}\nb,1\n")).0,
            " \t \nb\t1\n"
        );
    }
}

#[test]
fn a_byte_order_mark_inside_quotes_is_text() {
    let (stored, _) = import("a", "key,value\n\"\u{feff}a\",\"1\n\u{feff}2\"\n");
    assert_eq!(stored, "\u{feff}a\t1\\n\u{feff}2\n");
}

#[test]
fn every_format_can_have_comments() {
    let (stored, _) = import("a --format keys --comment #", "# note\ncom\n#x\norg\n");
    assert_eq!(stored, "com\t\norg\t\n");
    let (stored, _) = import("a --comment #", "# note\n{\"key\":1,\"value\":2}\n# end");
    assert_eq!(stored, "1\t2\n");
    refused("a --format keys", "# note\ncom\norg\n", &["--comment"]);
}

#[test]
fn utf16_without_its_mark_is_refused() {
    for order in [u16::to_le_bytes, u16::to_be_bytes] {
        let file = Vec::from_iter(CLEAN.encode_utf16().flat_map(order));
        for arguments in ["a", "a --format keys", "a.jsonl"] {
            refused(arguments, &file, &["line 1:", "byte-order mark"]);
        }
    }
}

#[test]
fn any_cells_that_a_csv_writer_quotes_are_read_back() {
    let pieces = [
        "a",
        " ",
        "\"",
        ",",
        "\r",
        "\n",
        "\u{feff}é🦀",
        &"x".repeat(5111),
    ];
    let mut random = fastrand::Rng::with_seed(1);
    let mut writer = csv::Writer::from_writer(Vec::new());
    let mut values = Vec::new();
    for key in 0..500 {
        let value: String = (0..random.usize(..6))
            .map(|_| pieces[random.usize(..8)])
            .collect();
        writer.write_record([&format!("{key:03}"), &value]).unwrap();
        values.push(value.into_bytes());
    }
    let sandbox = Sandbox::new();
    sandbox.write("a.csv", writer.into_inner().unwrap());
    assert!(sandbox.run("import db a.csv --no-header").status.success());
    let stored: Vec<_> = sandbox
        .open("db")
        .iter()
        .map(|row| row.unwrap().1.to_vec())
        .collect();
    assert!(stored == values);
}

#[test]
fn likely_slips_are_reported() {
    for (file, note) in [
        (
            "k,v\na,b\nc, d\n",
            "1 record with spaces around the key or value (--trim drops them), first on line 3",
        ),
        (
            "k,v\n,b\n,c\n",
            "2 records with an empty key, first on line 2",
        ),
        (
            "k,v\na,1\nb,2\na,3\n",
            "warning: 1 of the records replaced an earlier one with the same key, first on line 4",
        ),
        (
            "k,v\na,1\nTotal,1\n",
            "warning: stored \"Total\" from line 3",
        ),
        ("\n", "the file has no records"),
    ] {
        let (_, summary) = import("a.csv --header", file);
        assert!(summary.contains(note), "{file:?}: {summary}");
    }
}

#[test]
fn a_deadline_with_a_short_year_deletes_nothing() {
    for deadline in ["30-01-31T12:00:00Z", "31-01-30 12:00:00 +01:00"] {
        let file = format!("key,value,naydb_deadline\na,1,{deadline}\n");
        for arguments in ["a", "a --sorted"] {
            refused(arguments, &file, &["line 2:", "is not a deadline"]);
        }
    }
}

#[test]
fn of_two_columns_of_deadlines_the_user_chooses() {
    let file = "key,value,naydb_deadline,naydb_deadline\na,1,,2001-01-01T00:00:00Z\n";
    refused("a", file, &["line 1:", "--deadline-column"]);
    assert_eq!(import("a --deadline-column 4", file).0, "");
}

#[test]
fn json_fields_are_found_in_any_letter_case() {
    let file = r#"{"Key":"a","VALUE":"1"}
        {"key":"b","Key":"x","value":"2"}
        {"key":"c","value":"3","Naydb_Deadline":"2001-01-01T00:00:00Z"}"#;
    assert_eq!(import("a", file).0, "a\t1\nb\t2\n");
    refused("a", r#"{"Key":1,"KEY":2,"value":3}"#, &["several fields"]);
}

#[test]
fn the_field_that_names_a_keyspace_is_found_in_any_letter_case() {
    let sandbox = Sandbox::new();
    sandbox.write("in.jsonl", r#"{"Keyspace":"b","Key":"k","Value":"v"}"#);
    sandbox.ok("import db in.jsonl");
    assert_eq!(sandbox.ok("scan db --keyspace b"), "k\tv\n");
    assert_eq!(sandbox.ok("scan db"), "");
}

#[test]
fn a_cell_of_many_lines_is_not_split_into_keys() {
    let parts = ["line 1:", "double quote"];
    refused("a --format keys", "\"one\ntwo\"\nthree\n", &parts);
}

#[test]
fn the_end_mark_of_windows_is_not_stored() {
    for (arguments, file) in [
        ("a --format keys", "\x1a"),
        ("a --format keys", "a\x1a"),
        ("a --no-header", "a,1\x1a"),
    ] {
        refused(arguments, file, &["line 1:", "Ctrl-Z"]);
    }
}

#[test]
fn aligned_columns_are_not_shifted() {
    let sandbox = Sandbox::new();
    sandbox.write("a", "10 a x\n 9 b y\n");
    let run = |flags: &str| {
        let arguments = format!("import db a --no-header --key-column 2 --value-column 3 {flags}");
        sandbox
            .command(&arguments)
            .args(["-d", " "])
            .output()
            .unwrap()
    };
    for flags in ["", "--ragged"] {
        let message = String::from_utf8(run(flags).stderr).unwrap();
        assert!(
            message.contains("line 2:") && message.contains("--trim"),
            "{message}"
        );
    }
    assert!(run("--trim").status.success());
    assert_eq!(sandbox.ok("scan db"), "a\tx\nb\ty\n");
}
