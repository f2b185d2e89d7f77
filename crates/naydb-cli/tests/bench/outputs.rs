//! The page, and the files that a run leaves.

use super::*;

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
    let command = "<span>--keys </span><span>'&lt;script&gt;.txt' </span>";
    assert!(page.find(finding).unwrap() < page.find(command).unwrap());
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

#[test]
fn json_has_the_fields_that_the_laboratorys_docs_list() {
    let report = json("-n 2000 --lookups 200 --filter ohbf", "");
    for (place, fields) in [
        (
            "",
            "command machine settings keys tree results advice read_ns \
             cold_unavailable ladder lu findings notes",
        ),
        (
            "/results/0",
            "filter bits_per_key allocation filter_bytes actual_bits_per_key build_ns entries runs \
             workload miss_ratio threads writes_per_second skipped_share predicted_rate \
             measured_rate rate_low rate_high ideal_rate absent present mixed cold",
        ),
        (
            "/results/0/absent",
            "operations per_second mean_ns mean_low_ns mean_high_ns p50_ns p99_ns p999_ns reads \
             writes blocks_read wasted_reads range_skips bytes_read kernel_bytes_read \
             wasted_reads_median wasted_reads_max filter_negatives false_positives",
        ),
        ("/results/0/absent/ended", "memtable levels not_found"),
    ] {
        for field in fields.split(' ') {
            let path = format!("{place}/{field}");
            assert!(report.pointer(&path).is_some(), "{path}");
        }
    }
}
