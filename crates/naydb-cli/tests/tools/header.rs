//! What `import` does with a table's first row.

use crate::import::{import, refused};
use crate::sandbox::Sandbox;

/// What `scan` prints for the comma-separated `rows`.
fn scanned<'a>(rows: impl Iterator<Item = &'a str>) -> String {
    let mut rows = Vec::from_iter(rows.map(|row| row.replace(',', "\t") + "\n"));
    rows.sort();
    rows.concat()
}

#[test]
fn a_first_row_that_could_be_a_header_is_refused_until_a_flag_says() {
    for file in [
        "apple,red\nbanana,yellow\ncherry,dark\n",
        "host,localhost\nport,5432\n",
        "alice,N/A\nbob,31\ncarol,27\n",
        "code,English\nde,German\nen,English\n",
        "country,people\nPeru,34\n",
        "AA,Land A\nAB,Land B\n",
        "k1,a\nk2,b\n",
        "col1,col2\n9f86d0,3.5\n",
        "sha256,price/kg\n9f86d0,3.5\n",
        "md5sum,name\na94a8fe5ccb19ba6,birch\n",
        "dc:title,AddressLine1\nDune: Part 2,Flat 12 Abbey Road\n",
        "Date/Time,Event\n01/02/2024,login\n",
        "file.name,size\nREADME.md,12\n",
        "@odata.id,name\n0,Al\n",
        "Unnamed: 0,name\n0,Al\n",
        "2024 sales,2025\n7,8\n",
    ] {
        let shown = format!("line 1: {:?}", file.lines().next().unwrap());
        refused("a.csv", file, &[&shown, "--header", "--no-header"]);
        assert_eq!(import("a.csv --no-header", file).0, scanned(file.lines()));
        assert_eq!(
            import("a.csv --header", file).0,
            scanned(file.lines().skip(1))
        );
    }
}

#[test]
fn a_first_record_with_an_empty_value_is_no_title() {
    let file = "alice,\nbob,31\ncarol,27\n";
    refused("a", file, &["\"alice,\"", "--header", "--no-header"]);
    assert_eq!(import("a --no-header", file).0, scanned(file.lines()));
    assert_eq!(import("a", "1,\n2,b\n").0, "1\t\n2\tb\n");
}

#[test]
fn a_first_row_that_cannot_be_a_header_is_stored() {
    let (stored, summary) = import("a", "apple,red\n\n,\n");
    assert_eq!(stored, "apple\tred\n");
    assert!(summary.contains("line 1 is the only row"), "{summary}");
    for key in [
        "7",
        "-1.5e3",
        "2024-01-05",
        "2024-01-05T12:00:00Z",
        "10.0.0.1",
        "3734056e-c9ef-4b1d-8a55-0c2f6d1e9b47",
        "a94a8fe5ccb19ba6",
        "0xABCDEF123456",
        "/etc/hosts",
        "src/main.rs",
        "https://example.com",
        "al@example.com",
        "user:1",
        "user:1:name",
    ] {
        let file = format!("{key},birch\nroot,oak\n");
        let (stored, summary) = import("a.csv", &file);
        assert_eq!(stored, scanned(file.lines()));
        assert!(summary.contains("--header skips it"), "{summary}");
    }
}

#[test]
fn a_title_gets_the_count_of_lines_to_skip() {
    for (table, flags) in [
        ("key,value,city\n1,Al,Rome\n", ""),
        (
            "id,name,city\n1,Al,Rome\n",
            "--key-column id --value-column name",
        ),
        (
            "id,name,city\n1,Al,Rome\n",
            "--key-column 1 --value-column 2 --header",
        ),
    ] {
        for title in [
            "Customers\n",
            "Customers, May\n\n",
            "Customers,,\n,,\n",
            "2024-05-01,,\n",
            "Customers\nExported,2024-05-01\n\n",
        ] {
            let file = format!("{title}{table}");
            let skip = format!("--skip-lines {}", title.lines().count());
            refused(&format!("a.csv {flags}"), &file, &["line 1:", &skip]);
            assert_eq!(import(&format!("a.csv {flags} {skip}"), file).0, "1\tAl\n");
        }
    }
    for (file, skip) in [
        ("Exported,2024-05-01\n\nid,name\n1,Al\n", "--skip-lines 2"),
        ("2024,May\nKey,Value\na,b\n", "--skip-lines 1"),
        ("2024,\nid,name\n1,Al\n", "--skip-lines 1"),
        ("Who,,Where\nkey,value,city\n1,Al,Rome\n", "--skip-lines 1"),
    ] {
        refused("a.csv", file, &["line 1:", skip]);
    }
}

#[test]
fn a_second_header_is_neither_stored_nor_dropped_on_a_guess() {
    let sandbox = Sandbox::new();
    sandbox.write("a", "key,value\na,1\nkey,value\nb,2\n");
    let flags = "--skip-lines 1 --no-header";
    sandbox.fails("import db a", &["line 3:", "repeats the header", flags]);
    assert_eq!(sandbox.ok("scan db"), "a\t1\n");
    sandbox.ok(&format!("import db a {flags}"));
    assert_eq!(sandbox.ok("scan db"), "a\t1\nb\t2\nkey\tvalue\n");
}

#[test]
fn a_second_header_is_found_in_any_case_order_and_spacing() {
    for header in ["KEY,Value", "key,value,", "key, value ", "value,key"] {
        let sandbox = Sandbox::new();
        sandbox.write("a", format!("key,value\na,1\n{header}\nb,2\n"));
        sandbox.fails("import db a", &["line 3:", "repeats the header"]);
        assert_eq!(sandbox.ok("scan db"), "a\t1\n");
    }
    assert_eq!(import("a --header", ",0\n0,0\n").0, "0\t0\n");
}

#[test]
fn a_header_that_was_sorted_in_among_the_rows_is_not_stored() {
    let file = String::from_iter((100..200).map(|key| format!("{key},v\n"))) + "key,value\n";
    let sandbox = Sandbox::new();
    sandbox.write("a", &file);
    let parts = ["line 101:", "a header", "--no-header", "Nothing was stored"];
    sandbox.fails("import db a --sorted", &parts);
    assert_eq!(import("a --no-header", &file).0, scanned(file.lines()));
}

#[test]
fn the_dashes_under_a_header_are_not_stored() {
    for file in [
        "key,value\r\n---,-----\r\na,1\r\n",
        "| key | value |\n|:--|---|\n| a | 1 |\n",
    ] {
        refused("a", file, &["line 2:", "underlines the header"]);
    }
    assert_eq!(import("a", "key,value\n-,-\n").0, "-\t-\n");
}

#[test]
fn a_lists_header_is_not_stored_because_the_list_is_short_or_has_a_stray_word() {
    for file in [
        "Email\nal@example.com\n",
        "id\n1\n2\nN/A\n",
        "name\nk1\nroot\nk2\n",
    ] {
        refused("a --format keys", file, &["line 1:", "--no-header"]);
        let stored = import("a --format keys --header", file).0;
        assert_eq!(stored.lines().count(), file.lines().count() - 1);
    }
}

#[test]
fn a_list_has_one_header_at_most() {
    for file in ["Customers\n\nkey\na\nb\n", "sep=,\n\nid\n1\n2\n"] {
        refused(
            "a --format keys --header",
            file,
            &["line 3:", "--skip-lines 2"],
        );
        let stored = import("a --format keys --header --skip-lines 2", file).0;
        assert_eq!(stored.lines().count(), 2);
    }
    let sandbox = Sandbox::new();
    sandbox.write("a", "id\n1\nid\n2\n");
    sandbox.fails(
        "import db a --format keys --header",
        &["line 3:", "repeats the header"],
    );
}
