//! `--memory`.

use super::*;

#[test]
fn a_filter_spares_the_device_or_the_refusal_says_what_the_system_lacks() {
    let dir = folder();
    let args = "--memory 16MiB -n 48k --value-bytes 1k --values random --levels 2 --level-ratio 1 \
        --filter none,ohbf,ribbon --lookups 1100 --json";
    let output = run(dir.path(), args, "");
    assert_eq!(names(dir.path()), [""; 0]);
    if !output.status.success() {
        let message = String::from_utf8(output.stderr).unwrap();
        let lacks = [
            "Delegate=yes",
            "the cgroups of Linux",
            "cannot measure beyond memory",
        ];
        assert!(lacks.iter().any(|it| message.contains(it)), "{message}");
        return;
    }
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    let findings = report["findings"].to_string();
    assert!(findings.contains("with ohbf, 12 bits"), "{findings}");
    if report["notes"].to_string().contains("a cache of its own") {
        return;
    }
    let pages = |filter: &str, miss_ratio: f64| {
        let mut rows = report["beyond_memory"]["rows"].as_array().unwrap().iter();
        let row = rows.find(|row| row["filter"] == filter && row["miss_ratio"] == miss_ratio);
        number(row.unwrap(), "device_pages")
    };
    // At least two thirds of the data are out of memory, and an absent key visits two runs.
    assert!(pages("none", 1.0) > 1.2, "{report}");
    for filter in ["ohbf", "ribbon"] {
        assert!(pages(filter, 1.0) < 0.05, "{report}");
        assert!(pages(filter, 0.0) > 0.6, "{report}");
    }
}

#[test]
fn a_senseless_size_is_refused_before_anything_is_loaded() {
    let dir = folder();
    for (args, words) in [
        ("--memory 64", "at least 16.00 MiB"),
        ("--memory 64MiB --threads 2", "cannot be used with"),
        ("--memory 64MiB --trace -", "cannot be used with"),
    ] {
        let message = refusal(dir.path(), args, "");
        assert!(message.contains(words), "{message}");
    }
}
