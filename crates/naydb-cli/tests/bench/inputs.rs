//! Users' flags, keys, traces and property files.

use super::*;

#[test]
fn listed_keys_are_loaded_once_each() {
    let keys = format!(
        "\u{feff}pear\r\nfig\r\n\r\nplum\r\nfig\r\n{}\r\n",
        "k".repeat(64 << 10)
    );
    let report = json("--keys - --filter bloom --lookups 200", &keys);
    assert_eq!(number(&report, "keys.count"), 4.0);
    assert_eq!(report["keys"]["source"], "standard input");
    let message = refusal(folder().path(), "--keys -", "a\nb\na\n");
    assert!(message.contains("at least 4 distinct keys"), "{message}");
}

const SMALL: &str = "--filter bloom --value-bytes 10";

#[test]
fn a_column_of_a_table_gives_the_result_of_the_plain_list() {
    let keys = || (0..200).map(|at| at * at % 47);
    let rows = |row: &dyn Fn(usize, u32) -> String| -> String {
        keys().enumerate().map(|(at, key)| row(at, key)).collect()
    };
    let counts = |args: &str, input: &str| {
        let report = json(&format!("--trace - {SMALL} {args}"), input);
        [
            "keys.count",
            "settings.lookups",
            "results.0.miss_ratio",
            "results.0.mixed.blocks_read",
        ]
        .map(|path| number(&report, path))
    };
    let plain = counts("", &rows(&|_, key| format!("k{key}\n")));
    assert_eq!(plain[..3], [24.0, 200.0, 0.12]);

    let headed =
        "time,op,size,block\n".to_owned() + &rows(&|at, key| format!("{at},R,512,k{key}\n"));
    let bare = rows(&|at, key| format!("{at},k{key},12,100,7,get,0\n"));
    let hex = rows(&|_, key| hex::encode(format!("k{key}")) + "\n");
    assert_eq!(counts("--key-column block", &headed), plain);
    assert_eq!(counts("--key-column 4 --header", &headed), plain);
    assert_eq!(counts("--key-column 2 --no-header", &bare), plain);
    assert_eq!(counts("--hex --header", &format!("id\n{hex}")), plain);
    for table in [&headed, &bare] {
        let message = refusal(folder().path(), "--trace -", table);
        assert!(
            message.contains("--key-column") && message.contains("--whole-lines"),
            "{message}"
        );
    }
    assert_eq!(counts("--whole-lines", &bare)[0], 200.0);
    assert_eq!(counts("", "Paris\nBath, Maine\nRome\nTroy, Ohio\n")[0], 4.0);
}

#[test]
fn rows_with_spaces_or_bars_are_taken_whole_only_on_the_users_word() {
    let spaced = "GET a\nSET a 1\nGET b\nPING\nSET c 2\nGET d\nGET a\n";
    for trace in [spaced, &spaced.replace(' ', "|")] {
        let message = refusal(folder().path(), "--trace -", trace);
        for part in ["line 1: \"GET", "--key-column", "--whole-lines"] {
            assert!(message.contains(part), "{message}");
        }
        let report = json(&format!("--trace - --whole-lines {SMALL}"), trace);
        assert_eq!(number(&report, "keys.count"), 6.0);
    }
    let message = refusal(folder().path(), "--trace - --key-column 1", spaced);
    assert!(message.contains("--delimiter ' '"), "{message}");

    let dir = folder();
    fs::write(dir.path().join("trace"), spaced.replace("PING\n", "")).unwrap();
    let args =
        format!("--trace trace --key-column 2 --op-column 1 --ragged --no-header --json {SMALL}");
    let output = command(dir.path(), &args)
        .args(["--delimiter", " "])
        .output();
    let report: Value = serde_json::from_slice(&output.unwrap().stdout).unwrap();
    assert_eq!(number(&report, "keys.count"), 4.0);
}

#[test]
fn a_traces_first_access_is_skipped_only_on_the_users_word() {
    let args = format!("--trace - --key-column 1 {SMALL}");
    let trace = "apple,-\npear,1\nfig,2\nkiwi,3\nplum,4\n";
    let message = refusal(folder().path(), &args, trace);
    for part in ["\"apple,-\"", "--header", "--no-header"] {
        assert!(message.contains(part), "{message}");
    }
    for (flag, keys) in [("--no-header", 5.0), ("--header", 4.0)] {
        assert_eq!(
            number(&json(&format!("{args} {flag}"), trace), "keys.count"),
            keys
        );
    }
}

#[test]
fn a_flag_maps_the_codes_of_operations() {
    let args = format!("--trace - --key-column lbn --op-column op {SMALL}");
    let trace = "op,lbn\n28,1\n2a,1\n35,9\n28,1\n2A,2\n28,3\ndelete,1\n28,1\n28,4\n";
    let message = refusal(folder().path(), &args, trace);
    assert!(
        message.contains("line 2: \"28\"") && message.contains("--op-map"),
        "{message}"
    );
    let report = json(&format!("{args} --op-map 28=get,2a=set,35=skip"), trace);
    let counts = [
        "keys.count",
        "results.0.mixed.operations",
        "results.0.miss_ratio",
    ];
    assert_eq!(counts.map(|path| number(&report, path)), [4.0, 8.0, 0.8]);
    let message = refusal(folder().path(), &format!("{args} --op-map 28=frob"), "");
    assert!(message.contains("as in 28=get"), "{message}");
}

#[test]
fn absent_keys_stay_absent_whatever_bytes_are_listed() {
    // Each of these is what the laboratory would first try as an absent neighbour of `a`.
    let mut keys = "61\n".to_owned();
    for index in 0..50 {
        keys += &(hex::encode(format!("a\n-{index}")) + "\n");
    }
    let report = json(&format!("--keys - --hex --lookups 500 {SMALL}"), &keys);
    assert_eq!(number(&report, "results.0.absent.ended.not_found"), 1.0);
}

#[test]
fn a_trace_with_operations_gets_sets_and_deletes() {
    let mut trace = "op,key\n".to_owned();
    for key in 0..100 {
        let set = ["SET", "W"][key % 2];
        trace += &format!("get,{key}\nR,{key}\n{set},{key}\nget,{key}\n");
        if key >= 50 {
            trace += &format!("delete,{0}\nget,{0}\n", key - 50);
        }
    }
    let args = format!("--trace - --key-column key --op-column op {SMALL}");
    let report = json(&format!("sweep {args} --bits-per-key 6,9"), &trace);
    assert_eq!(rows(&report).len(), 2 * 2);
    for row in rows(&report) {
        assert_eq!(number(row, "mixed.operations"), 500.0);
        assert!(
            (number(row, "miss_ratio") - 250.0 / 350.0).abs() < 1e-9,
            "{row}"
        );
        assert!(number(row, "mixed.writes.operations") > 0.0);
    }
    for (trace, expected) in [
        (
            "op,key\nget,a\nfrob,b\n",
            "line 3: \"frob\" is not an operation",
        ),
        ("op,key\nget,a\nget,\n", "line 3: the key's column is empty"),
        (
            "op,key\nget,a\nget,b\nget,c\nget,d\n",
            "the trace only reads",
        ),
    ] {
        let message = refusal(folder().path(), &args, trace);
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn a_ycsb_property_file_sets_the_workload_and_names_what_it_ignores() {
    let file = "# mine\r\nrecordcount=500\r\noperationcount = 4400\r\nreadproportion=0.75\r\n\
        updateproportion=0.25\r\nfieldcount=3\r\nfieldlength=7\r\nreadallfields=true\r\n\
        requestdistribution=latest\r\ninsertorder=ordered\r\n";
    let output = run(folder().path(), "ycsb -P - --filter ohbf --json", file);
    assert_eq!(
        String::from_utf8(output.stderr).unwrap(),
        "naydb: warning: standard input, line 10: ignored \"insertorder=ordered\"\n"
    );
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(number(&report, "keys.count"), 500.0);
    assert_eq!(number(&report, "settings.value_bytes"), 21.0);
    assert_eq!(report["settings"]["mix"]["distribution"], "latest");
    let [row] = rows(&report) else {
        panic!("{report}")
    };
    assert_eq!(number(row, "mixed.operations"), 4400.0);
    let [reads, writes] =
        ["reads", "writes"].map(|kind| number(row, &format!("mixed.{kind}.operations")));
    assert!((writes / (reads + writes) - 0.25).abs() < 0.04, "{row}");

    for (file, expected) in [
        (
            "requestdistribution=hotspot",
            "line 1: requestdistribution is \"hotspot\"",
        ),
        ("operationcount=0", "line 1: operationcount is \"0\""),
        ("# only a comment\n", "there are no settings in it"),
        ("\nreadproportion=0,5", "line 2: readproportion is \"0,5\""),
        (
            "readproportion=0\nupdateproportion=0",
            "every proportion is 0",
        ),
        (
            "minscanlength=9\nmaxscanlength=3",
            "shortest scan must be from 1 to 3",
        ),
    ] {
        let message = refusal(folder().path(), "ycsb -P -", file);
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn what_is_not_a_list_of_keys_is_refused_by_line() {
    let dir = folder();
    for (keys, expected) in [
        (
            format!("a\n{}", "x".repeat(65_537)),
            "line 2: the key is longer than the limit of 65536 bytes",
        ),
        ("```\na\n```\n".into(), "line 1: this is a code fence"),
        (
            "key\na\n".into(),
            "line 1: \"key\" could be a header or data",
        ),
    ] {
        let message = refusal(dir.path(), "--keys -", &keys);
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn senseless_settings_are_refused_by_name() {
    let dir = folder();
    for (args, expected) in [
        ("--count 0", "count of keys must be from 4"),
        (
            "--count 18446744073709551615",
            "count of keys must be from 4",
        ),
        (
            "--bits-per-key NaN",
            "bits a key must be from 1 to 64, not NaN",
        ),
        ("sweep --bits-per-key 8,8", "8 is given twice"),
        ("--miss-ratio 50", "miss ratio must be from 0 to 1, not 50"),
        ("ycsb --threads 0", "threads must be from 1"),
        ("--key-bytes 4", "key bytes must be from 8"),
        (
            "--key-shape url --key-bytes 20",
            "URL keys are 60 to 100 bytes",
        ),
        ("--value-bytes 999999999999", "value bytes must be from 0"),
        ("--count 1,000", "write a thousand as 1000 or 1k"),
        ("sweep --allocation monkey", "only `bench monkey`"),
        ("-n 10 --levels 12", "10 keys cannot fill 12 levels"),
        ("monkey --levels 2,99", "levels must be from 1 to 20"),
        ("monkey --level-ratio 0", "level ratio must be from 1"),
        ("skew --miss-ratio 0.5", "only for absent keys"),
        ("lu --lookups 0", "lookups must be from 1"),
        ("--keys 5000", "write --count 5000"),
        (
            "filters -n 0 --large-count 0 --chain-count 0",
            "nothing to measure",
        ),
        (
            "filters -n 0 --large-count 0 --chain-count 5",
            "nothing to measure",
        ),
        ("--keys 1M", "write --count 1M"),
        ("--key-column 2", "need --keys or --trace"),
        (
            "--keys - --key-column 2 --op-column 1",
            "--op-column needs --trace",
        ),
        ("--trace missing.txt", "missing.txt"),
        ("--trace - --count 5", "cannot be used with"),
        (
            "--report missing/page.html",
            "cannot write the report to missing/page.html",
        ),
    ] {
        let message = refusal(dir.path(), args, "");
        assert!(message.contains(expected), "{args}: {message}");
    }
    assert_eq!(names(dir.path()), [""; 0]);
}

#[test]
fn lines_of_json_are_not_taken_for_keys() {
    for args in ["--trace -", "--trace - --key-column key"] {
        for trace in ["{\"key\":\"a\"}\n", "{\"at\":1,\"key\":\"a\"}\n"] {
            let message = refusal(folder().path(), args, &trace.repeat(5));
            assert!(message.contains("line 1: this is JSON"), "{message}");
        }
    }
}

#[test]
fn the_only_column_may_be_chosen_by_name_though_its_keys_have_spaces() {
    let trace = "City\nNew York\nSan Jose\nLos Angeles\nLa Paz\n";
    let report = json(&format!("--trace - --key-column city {SMALL}"), trace);
    assert_eq!(number(&report, "keys.count"), 4.0);
}

#[test]
fn the_length_of_a_files_values_is_that_of_the_ones_loaded() {
    let dir = folder();
    let lines = "short\n".repeat(100) + &format!("{}\n", "long".repeat(250)).repeat(100);
    fs::write(dir.path().join("v.txt"), lines).unwrap();
    for (count, words) in [
        (100, "100 values of 5 bytes from v.txt"),
        (300, "300 values of 337 bytes, repeating the 200 of v.txt"),
    ] {
        let args = format!("--values v.txt -n {count} --lookups 22 --filter none");
        let text = printed(dir.path(), &args, "");
        assert!(text.contains(words), "{text}");
    }
    let args = "--values v.txt --keys - --lookups 22 --filter none --json";
    let report = serde_json::from_str(&printed(dir.path(), args, "a\nb\nc\nd\n")).unwrap();
    assert_eq!(number(&report, "settings.value_bytes"), 5.0);
}
