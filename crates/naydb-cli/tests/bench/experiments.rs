//! What each experiment measures.

use super::*;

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
    let note = report["notes"][0].as_str().unwrap();
    assert!(note.starts_with("The memtable was shrunk"), "{note}");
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
fn the_stores_take_compression_read_mode_and_cache_size() {
    let args = "-n 2k --lookups 200 --miss-ratio 90% --filter bloom";
    let plain = json(&format!("{args} --compression none"), "");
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
    let default = json(args, "");
    assert_eq!(default["settings"]["compression"], "tokens");
    assert!(bytes(&default) < 0.9 * bytes(&plain));
    let random = json(&format!("{args} --values random"), "");
    assert!(bytes(&random) > 0.97 * bytes(&plain));
    let zstd = json(&format!("{args} --compression zstd"), "");
    assert!(bytes(&zstd) < 0.9 * bytes(&plain));
}

#[test]
fn lu_s_table_is_computed_as_published_and_measured_as_computed() {
    let report = json("lu --lookups 60k", "");
    let rows = report["lu"]["rows"].as_array().unwrap();
    let published = rows.iter().filter(|row| !row["published_rate"].is_null());
    assert_eq!((rows.len(), published.clone().count()), (20, 8));
    for row in published {
        let ratio = number(row, "computed_rate") / number(row, "published_rate");
        assert!((ratio - 1.0).abs() < 5e-5, "{row}");
    }
    for row in rows {
        let width = number(row, "measured_rate.high") - number(row, "measured_rate.low");
        let error = number(row, "measured_rate.value") - number(row, "computed_rate");
        assert!(error.abs() <= width, "{row}");
    }
}

#[test]
fn wasted_reads_grow_with_the_levels_only_under_equal_bits() {
    let report = json("monkey -n 7k,31k --lookups 10k --value-bytes 0", "");
    let [
        uniform,
        monkey,
        per_level,
        deep_uniform,
        deep_monkey,
        deep_per_level,
    ] = rows(&report)
    else {
        panic!("{report}")
    };
    assert_eq!(
        [uniform, deep_uniform].map(|row| number(row, "runs")),
        [3.0, 5.0]
    );
    let wasted = |row| number(row, "absent.wasted_reads");
    assert!((wasted(deep_uniform) / wasted(uniform) - 5.0 / 3.0).abs() < 0.15);
    assert!(wasted(deep_monkey) / wasted(monkey) < 1.4);
    assert!(wasted(deep_per_level) / wasted(per_level) < 1.4);
    let bits = |row| number(row, "actual_bits_per_key");
    assert!((bits(deep_monkey) - bits(deep_uniform)).abs() < 0.05);

    let report = json(
        "-n 4040 --levels 2 --level-ratio 3 --lookups 50 --filter none",
        "",
    );
    let entries = |level| number(&report, &format!("tree.levels.{level}.entries"));
    assert_eq!([entries(0), entries(1)], [1_001.0, 3_003.0]);
}

#[test]
fn a_popular_false_positive_wastes_far_more_than_the_rate() {
    let report = json("skew -n 5k --lookups 200k --filter ohbf", "");
    let figure = |path| number(&rows(&report)[0], path);
    assert!(figure("mixed.wasted_reads_median") < figure("absent.wasted_reads"));
    assert!(figure("mixed.wasted_reads_max") > 2.0 * figure("absent.wasted_reads_max"));
}

#[test]
fn every_rival_runs_beside_ohbf_called_alike_and_the_wins_of_both_are_named() {
    let rivals = "ohbf,bloom,blocked-bloom,split-block,fuse,ribbon";
    let args = format!(
        "sweep -n 10k --levels 1 --lookups 20k --value-bytes 0 --miss-ratio 1 \
        --allocation uniform --bits-per-key 9 --filter {rivals}"
    );
    let report = json(&args, "");
    assert_eq!(rows(&report).len(), 7);
    for (row, name) in rows(&report)
        .iter()
        .zip(rivals.split(',').chain(["ohbf-policy"]))
    {
        assert_eq!(row["filter"], name);
        assert!(number(row, "skipped_share") > 0.95, "{row}");
        assert!(number(row, "build_ns.value") > 0.0, "{row}");
    }
    let findings = report["findings"].to_string();
    let beat =
        |one, other| findings.contains(&format!("Where {one} beat {other}: false-positive rate"));
    for (winner, loser) in [("ribbon", "ohbf-policy"), ("ohbf-policy", "split-block")] {
        assert!(beat(winner, loser) && !beat(loser, winner), "{findings}");
    }
}

#[test]
fn a_comparison_has_only_the_filters_that_were_asked_for_and_starts_with_its_findings() {
    let dir = folder();
    let args = "-n 2k --lookups 200 --filter ohbf,bloom,fuse --report page.html";
    let text = printed(dir.path(), args, "");
    assert!(
        text.starts_with("At 12 bits a key") && text.contains(" of 3 filters."),
        "{text}"
    );
    assert!(
        !text.contains("ladder") && !text.contains(", 20 bits"),
        "{text}"
    );
}

#[test]
fn values_come_from_a_file_with_one_key_for_each() {
    let dir = folder();
    let values: String = (0..700).map(|at| format!("{at:040}\r\n")).collect();
    fs::write(dir.path().join("v.txt"), values).unwrap();
    let args = "--values v.txt --lookups 200 --filter ohbf";
    for (args, said) in [
        (args.to_owned(), "700 values of 40 bytes from v.txt"),
        (
            format!("ycsb {args} -n 900 --workload a,e"),
            "repeating the 700 of v.txt",
        ),
    ] {
        let text = printed(dir.path(), &args, "");
        assert!(text.contains(said), "{text}");
    }
    let message = refusal(dir.path(), &format!("{args} --value-bytes 9"), "");
    assert!(message.contains("keep their own lengths"), "{message}");
}

#[test]
fn a_rivals_lower_rate_is_named_though_it_is_a_little_larger_than_ohbf() {
    for ohbf in ["ohbf", "ohbf-policy"] {
        let report = json(
            &format!("-n 20k --value-bytes 0 --filter {ohbf},ribbon"),
            "",
        );
        let bits = |at: usize| number(&rows(&report)[at], "actual_bits_per_key");
        assert!(bits(1) > 1.005 * bits(0), "{report}");
        let findings = report["findings"].to_string();
        let win = "Where ribbon beat ohbf-policy: false-positive rate";
        assert!(findings.contains(win), "{findings}");
    }
}
