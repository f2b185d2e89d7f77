//! `naydb bench` from end to end, at small sizes. These tests check counts, never times.

use std::fs;
use std::io::Write;
use std::path::Path;
use std::process::{Command, Output, Stdio};

use serde_json::Value;
use tempfile::TempDir;

/// Under `target/`, which is more likely to be on a disk than the system's temporary directory.
fn folder() -> TempDir {
    TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
}

/// Runs in `dir`, which is also the default place for the scratch directory.
fn command(dir: &Path, args: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_naydb"));
    command
        .arg("bench")
        .args(args.split_whitespace())
        .current_dir(dir);
    command.env("TMPDIR", dir).env("TMP", dir);
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    command
}

fn run(dir: &Path, args: &str, input: &str) -> Output {
    let mut child = command(dir, args).spawn().unwrap();
    child
        .stdin
        .take()
        .unwrap()
        .write_all(input.as_bytes())
        .unwrap();
    child.wait_with_output().unwrap()
}

fn printed(dir: &Path, args: &str, input: &str) -> String {
    let output = run(dir, args, input);
    assert_eq!(String::from_utf8_lossy(&output.stderr), "", "{args}");
    assert!(output.status.success(), "{args}");
    String::from_utf8(output.stdout).unwrap()
}

fn json(args: &str, input: &str) -> Value {
    let dir = folder();
    let report = printed(dir.path(), &format!("{args} --json"), input);
    assert_eq!(names(dir.path()), [""; 0], "{args} left files behind");
    serde_json::from_str(&report).unwrap()
}

fn refusal(dir: &Path, args: &str, input: &str) -> String {
    let output = run(dir, args, input);
    assert_eq!(
        (output.status.code(), &*output.stdout),
        (Some(2), &[][..]),
        "{args}"
    );
    String::from_utf8(output.stderr).unwrap()
}

fn names(dir: &Path) -> Vec<String> {
    let entries = fs::read_dir(dir)
        .unwrap()
        .map(|entry| entry.unwrap().file_name());
    let mut names: Vec<_> = entries.map(|name| name.into_string().unwrap()).collect();
    names.sort();
    names
}

fn rows(report: &Value) -> &[Value] {
    report["results"].as_array().unwrap()
}

/// The number at a path such as `absent.blocks_read`.
fn number(row: &Value, path: &str) -> f64 {
    let value = row.pointer(&format!("/{}", path.replace('.', "/")));
    value
        .and_then(Value::as_f64)
        .unwrap_or_else(|| panic!("no {path} in {row}"))
}

/// Twice the 95% interval is about four standard errors.
fn assert_rate_as_predicted(row: &Value) {
    let width = number(row, "rate_high") - number(row, "rate_low");
    let error = number(row, "measured_rate") - number(row, "predicted_rate");
    assert!(error.abs() <= width, "{row}");
}

#[test]
fn filters_skip_reads_at_their_predicted_rates() {
    let report = json("--count 40000", "");
    assert_eq!(report["tree"]["levels"].as_array().unwrap().len(), 3);
    assert!(number(&report, "tree.memtable_entries") > 0.0);
    let stores = rows(&report).iter().map(|row| {
        format!(
            "{} {}",
            row["filter"].as_str().unwrap(),
            number(row, "bits_per_key")
        )
    });
    assert_eq!(
        stores.collect::<Vec<_>>(),
        [
            "none 0", "bloom 12", "ohbf 12", "ohbf 4", "ohbf 8", "ohbf 16", "ohbf 20"
        ]
    );

    let [none, bloom, ohbf, ..] = rows(&report) else {
        unreachable!()
    };
    assert!(
        number(none, "absent.blocks_read") > 2.95,
        "absent keys must fall inside all three runs"
    );
    assert_eq!(number(none, "skipped_share"), 0.0);
    for row in [bloom, ohbf] {
        let saved = 1.0 - number(row, "absent.blocks_read") / number(none, "absent.blocks_read");
        assert!(
            saved > 0.99 && (saved - number(row, "skipped_share")).abs() < 1e-3,
            "{row}"
        );
        assert!(
            (number(row, "actual_bits_per_key") - 12.0).abs() < 0.1,
            "{row}"
        );
        assert_eq!(number(row, "absent.ended.not_found"), 1.0);
        assert_eq!(number(row, "present.ended.not_found"), 0.0);
        assert!((number(row, "mixed.ended.not_found") - 0.5).abs() < 0.02);
    }
    rows(&report)[1..].iter().for_each(assert_rate_as_predicted);

    if report["cold_unavailable"].is_null() {
        let pages = |keys| number(ohbf, &format!("cold.{keys}.kernel_bytes_read")) / 4096.0;
        assert!(pages("absent") <= 0.025, "{ohbf}");
        assert!((0.8..1.2).contains(&pages("present")), "{ohbf}");
    } else {
        assert!(ohbf["cold"].is_null());
    }
}

#[test]
fn a_sweep_has_a_row_for_each_combination_and_repeats_from_its_seed() {
    let sweep = "sweep -n 2000 --lookups 500 --key-shape sequential --filter none,ohbf \
        --bits-per-key 5,9 --miss-ratio 0.2,1 --threads 1,2 --seed 9";
    let report = json(sweep, "");
    assert_eq!(rows(&report).len(), (1 + 2 * 2) * 2 * 2);

    let table = printed(folder().path(), &format!("{sweep} --csv"), "");
    let mut table = csv::Reader::from_reader(table.as_bytes());
    let headings = table.headers().unwrap().clone();
    let records: Vec<_> = table.records().map(Result::unwrap).collect();
    assert_eq!(records.len(), rows(&report).len());
    for field in [
        "bits_per_key",
        "threads",
        "filter_bytes",
        "absent.false_positives",
        "mixed.ended.levels.3",
    ] {
        let column = headings
            .iter()
            .position(|heading| heading == field)
            .unwrap();
        for (record, row) in records.iter().zip(rows(&report)) {
            let difference = record[column].parse::<f64>().unwrap() - number(row, field);
            assert!(difference.abs() < 1e-12, "{field}");
        }
    }
}

#[test]
fn a_trace_reaches_the_tables() {
    // Every key comes twice, the second time long after the first.
    let trace: String = (0..12_000u64)
        .map(|at| format!("{}\r\n", at % 6_000 * 7_919 % 10_007))
        .collect();
    let report = json("--trace -", &trace);
    assert_eq!(
        (number(&report, "keys.count"), rows(&report).len()),
        (6_000.0, 7)
    );
    for row in rows(&report) {
        assert_eq!(number(row, "mixed.operations"), 12_000.0);
        assert_eq!(number(row, "mixed.ended.not_found"), 0.5);
        assert!(number(row, "present.ended.memtable") < 0.05, "{row}");
    }
    assert!(number(&rows(&report)[2], "skipped_share") > 0.98);
    assert_rate_as_predicted(&rows(&report)[2]);
}

#[test]
fn ycsb_runs_every_workload_and_a_writer() {
    let report = json(
        "ycsb -n 3000 --lookups 2000 --key-shape url --filter ohbf --threads 2 --miss-ratio 0.25",
        "",
    );
    let workloads: Vec<_> = rows(&report).iter().map(|row| &row["workload"]).collect();
    assert_eq!(workloads, ["A", "B", "C", "D", "E", "F", "C+writer"]);
    let [_, _, c, _, e, _, with_writer] = rows(&report) else {
        unreachable!()
    };
    assert!((number(c, "mixed.ended.not_found") - 0.25).abs() < 0.04);
    assert!(number(e, "mixed.blocks_read") > 1.0);
    assert!(number(with_writer, "writes_per_second") > 0.0);
}

#[test]
fn a_writer_that_misses_its_rate_is_reported_and_two_points_make_no_chart() {
    let dir = folder();
    let args = "ycsb -n 500 --lookups 2000 --filter none,ohbf --workload c --threads 1 \
        --write-rate 10M --value-bytes 10k --report page.html";
    let text = printed(dir.path(), args, "");
    assert!(
        text.contains("The writer missed its rate of 10,000,000"),
        "{text}"
    );
    let page = fs::read_to_string(dir.path().join("page.html")).unwrap();
    assert!(page.contains("Throughput by workload") && !page.contains("latency against"));
}

#[test]
fn the_ladder_has_its_three_tables_in_every_form() {
    let args = "filters -n 2000 --large-count 5000 --chain-count 3000 --lookups 2000 --threads 2";
    let report = json(args, "");
    let csv = printed(folder().path(), &format!("{args} --csv"), "");
    for table in ["rungs", "sharing", "chains"] {
        let rows = report["ladder"][table].as_array().unwrap().len();
        assert!(rows > 1 && rows == csv.lines().filter(|line| line.starts_with(table)).count());
    }
    let text = printed(folder().path(), args, "");
    for title in [
        "ladder: 2,000 keys",
        "ladder: 5,000 keys",
        "shared by threads",
        "as it grows",
    ] {
        assert!(text.contains(title), "{title}");
    }
}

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
    assert_eq!(counts("--key-column 4", &headed), plain);
    assert_eq!(counts("--key-column 2", &bare), plain);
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
        trace += &format!("get,{key}\nget,{key}\nSET,{key}\nget,{key}\n");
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
fn the_stores_take_compression_read_mode_and_cache_size() {
    let args = "-n 2k --lookups 200 --miss-ratio 90% --filter bloom";
    let plain = json(args, "");
    let tuned = json(
        &format!("{args} --compression lz4 --read-mode pread --cache-bytes 1MiB"),
        "",
    );
    assert_eq!(number(&tuned, "keys.count"), 2_000.0);
    assert_eq!(number(&tuned, "results.0.miss_ratio"), 0.9);
    assert_eq!(number(&tuned, "settings.cache_bytes"), 1_048_576.0);
    assert_eq!(tuned["settings"]["read_mode"], "pread");
    let bytes = |report| number(report, "tree.levels.2.bytes");
    assert!(bytes(&tuned) < 0.9 * bytes(&plain));
}

#[test]
fn what_is_not_a_list_of_keys_is_refused_by_line() {
    let dir = folder();
    for (keys, expected) in [
        (
            format!("a\n{}", "x".repeat(65_537)),
            "line 2: the key has 65537 bytes",
        ),
        ("```\na\n```\n".into(), "line 1: this is a code fence"),
        (
            "key\na\n".into(),
            "line 1: \"key\" looks like a column heading",
        ),
    ] {
        let message = refusal(dir.path(), "--keys -", &keys);
        assert!(message.contains(expected), "{message}");
    }
}

#[cfg(unix)]
#[test]
fn the_page_is_self_contained_and_keeps_a_file_name_as_text() {
    let dir = folder();
    let keys: String = (0..1_000).map(|key| format!("{key}\n")).collect();
    fs::write(dir.path().join("<script>.txt"), keys).unwrap();
    let text = printed(
        dir.path(),
        "--keys <script>.txt --lookups 2000 --report page.html",
        "",
    );
    let page = fs::read_to_string(dir.path().join("page.html")).unwrap();
    assert!(page.contains("&lt;script&gt;.txt") && !page.contains("<script"));
    assert!(
        !page
            .replace("http://www.w3.org/2000/svg", "")
            .contains("http")
    );
    let finding = text
        .lines()
        .find(|line| line.contains("ohbf skipped"))
        .unwrap();
    assert!(page.find(finding).unwrap() < page.find("<svg").unwrap());
    let command = "naydb bench --keys '&lt;script&gt;.txt' --lookups 2000";
    assert!(page.find(command).unwrap() < page.find(finding).unwrap());
    assert_eq!(
        page.matches("<svg").count(),
        page.matches("class=\"caption\"").count()
    );
    for chart in [
        "False-positive rate against bits a key",
        "Wasted reads against filter memory",
        "Warm read latency against false-positive rate",
        "Warm latency percentiles",
        "Where lookups ended, by level",
        "The filter ladder",
    ] {
        assert!(page.contains(&format!("<figcaption>{chart}")), "{chart}");
    }
}

#[test]
fn other_files_are_left_alone() {
    let dir = folder();
    let small = "-n 100 --lookups 50 --filter none";
    fs::write(dir.path().join("notes.html"), "mine").unwrap();
    let message = refusal(dir.path(), &format!("{small} --report notes.html"), "");
    assert!(
        message.contains("notes.html: the file exists and is not a naydb report"),
        "{message}"
    );
    for place in [".", "new/deeper"] {
        printed(
            dir.path(),
            &format!("{small} --dir {place} --report report.html"),
            "",
        );
    }
    assert_eq!(names(dir.path()), ["notes.html", "report.html"]);
    assert_eq!(
        fs::read_to_string(dir.path().join("notes.html")).unwrap(),
        "mine"
    );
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
        ("--keys 5000", "write --count 5000"),
        (
            "filters -n 0 --large-count 0 --chain-count 0",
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

#[cfg(unix)]
#[test]
fn ctrl_c_leaves_no_files() {
    use std::os::unix::process::ExitStatusExt;

    let dir = folder();
    let mut child = command(
        dir.path(),
        "sweep -n 20000 --lookups 1000000000 --report page.html",
    )
    .spawn()
    .unwrap();
    let holds_a_store = |name: &String| dir.path().join(name).join("0").exists();
    while !names(dir.path()).iter().any(holds_a_store) {
        assert!(child.try_wait().unwrap().is_none(), "the sweep ended early");
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
    let kill = format!("kill -INT {}", child.id());
    assert!(
        Command::new("sh")
            .args(["-c", &kill])
            .status()
            .unwrap()
            .success()
    );
    assert_eq!(child.wait().unwrap().signal(), Some(2));
    assert_eq!(names(dir.path()), [""; 0]);
}
