//! The sweep's recommendation.

use super::*;

const SWEEP: &str =
    "sweep -n 4k --lookups 6k --value-bytes 10 --filter none,ohbf --bits-per-key 14,4,9";

fn choices(report: &Value) -> Vec<String> {
    let advice = report["advice"].as_array().unwrap();
    advice
        .iter()
        .map(|advice| advice["rust"].to_string())
        .collect()
}

#[test]
fn the_advice_is_the_smallest_filter_within_the_limit_in_every_run() {
    let args = format!("{SWEEP} --miss-ratio 10%,60%,100%");
    let report = json(&args, "");
    assert_eq!(choices(&report), choices(&json(&args, "")));
    let [few, many, all] = &report["advice"].as_array().unwrap()[..] else {
        panic!("{report}")
    };
    for (advice, bits) in [(few, 9.0), (many, 14.0)] {
        assert_eq!(number(advice, "bits_per_key"), bits, "{advice}");
        assert_eq!(advice["allocation"], "per-level", "{advice}");
        for row in rows(&report) {
            if ["miss_ratio", "allocation"]
                .iter()
                .all(|&field| row[field] == advice[field])
            {
                let is_within = number(row, "mixed.wasted_reads") <= number(advice, "limit");
                assert_eq!(is_within, number(row, "bits_per_key") >= bits, "{row}");
            }
        }
    }
    assert!(
        all["reason"].as_str().unwrap().contains("try more bits"),
        "{all}"
    );
}

#[test]
fn bloom_is_not_advised_because_ohbf_just_misses_the_limit() {
    let args = "sweep -n 10k --lookups 20k --value-bytes 0 --filter ohbf,bloom \
        --allocation per-level --bits-per-key 10,14 --miss-ratio 90%";
    let advice = &json(args, "")["advice"][0];
    assert_eq!(advice["filter"], "ohbf", "{advice}");
    let reason = advice["reason"].as_str().unwrap();
    for words in ["try more bits", "ohbf per-level over", "bloom per-level 1"] {
        assert!(reason.contains(words), "{reason}");
    }
}

#[test]
fn a_hit_in_the_cache_is_not_taken_for_the_cost_of_a_wasted_read() {
    let args = "sweep -n 1k --lookups 2k --filter ohbf --bits-per-key 12 --allocation uniform \
        --miss-ratio 50%";
    for (flag, is_cached) in [
        ("", false),
        ("--read-mode pread", true),
        ("--compression lz4", true),
        ("--read-mode pread --cache-bytes 0", false),
    ] {
        let report = json(&format!("{args} {flag}"), "");
        let notes = report["notes"].to_string();
        assert_eq!(notes.contains("cache answered"), is_cached, "{notes}");
        assert!(!is_cached || report["read_ns"]["warm"].is_null(), "{flag}");
    }
}

#[test]
fn a_size_below_those_tried_is_not_ruled_out() {
    let args = "sweep -n 1k --lookups 1k --filter ohbf --bits-per-key 30,40 --miss-ratio 10%";
    let reason = json(args, "")["advice"][0]["reason"].to_string();
    for words in ["ohbf at most 3", "ohbf per-level at most "] {
        assert!(reason.contains(words), "{reason}");
    }
}

#[test]
fn doing_without_a_filter_is_not_advised_because_only_rivals_were_tried() {
    let args = "sweep -n 500 --lookups 200 --filter none,fuse --bits-per-key 12 --miss-ratio 90%";
    let report = json(args, "");
    assert_eq!(choices(&report), [""; 0]);
    assert!(report["notes"].to_string().contains("add ohbf to --filter"));
}

#[test]
fn no_saving_is_ruled_out_where_lookups_need_no_reads() {
    let args = "sweep -n 1k --lookups 1k --filter ohbf --bits-per-key 40 --miss-ratio 1";
    let reason = json(args, "")["advice"][0]["reason"].to_string();
    assert!(reason.contains("more bits may still pay"), "{reason}");
}

#[test]
fn a_trace_whose_reads_cause_merges_gives_the_same_counts_in_every_run() {
    let mut trace = "op,key\n".to_owned();
    for key in 0..420 {
        trace += &format!("set,{}\n", key * 211 % 421);
        trace += &"get,2x\n".repeat(100);
    }
    let args = "sweep --trace - --key-column key --op-column op --value-bytes 10 \
        --filter none,ohbf --allocation uniform --bits-per-key 12";
    let reports = [json(args, &trace), json(args, &trace)];
    let [first, second] = reports.each_ref().map(|report| {
        let counts = |row| ["runs", "mixed.blocks_read"].map(|path| number(row, path));
        rows(report).iter().map(counts).collect::<Vec<_>>()
    });
    assert_eq!(first, second);
    let notes = reports[0]["notes"].to_string();
    assert!(notes.contains("different trees"), "{first:?} {notes}");
}

#[test]
fn the_advice_says_when_the_default_allocation_needs_more_bits_than_uniform() {
    let args = "sweep -n 4k --lookups 6k --value-bytes 10 --filter ohbf --miss-ratio 10%";
    let said = |args: &str, input: &str| json(args, input)["advice"][0]["reason"].to_string();
    let loses = "default allocation, per-level, needs more bits";
    assert!(!said(args, "").contains(loses));

    // Keys that count upwards as text, with a return to an early one after each.
    let trace: String = (0..20_484)
        .map(|key| format!("{key}\n{}\n", key / 7))
        .collect();
    let reason = said(
        "sweep --trace - --filter ohbf --bits-per-key 4,6,8,10,12",
        &trace,
    );
    assert_eq!(
        reason.contains(loses),
        reason.contains("use ohbf, "),
        "{reason}"
    );
}

#[test]
fn miss_ratios_near_one_keep_their_own_names_and_columns() {
    let args = "sweep -n 100 --lookups 50 --filter ohbf --bits-per-key 9 \
        --miss-ratio 7%,99.99%,0.99999 --details";
    let text = printed(folder().path(), args, "");
    let headings = text.split("Wasted reads a lookup\n").nth(1).unwrap();
    for name in ["7% absent", "99.99% absent", "99.999% absent"] {
        assert!(headings.lines().next().unwrap().contains(name), "{text}");
        assert!(text.contains(&format!("For {name}, use")), "{text}");
    }
}

#[test]
fn the_advice_comes_first_with_its_rows_and_the_other_tables_only_on_request() {
    let args = format!("{SWEEP} --miss-ratio 10%");
    let text = printed(folder().path(), &args, "");
    let lines: Vec<_> = text.lines().collect();
    assert!(
        lines[0].starts_with("For 10% absent, use ohbf per-level, 9 bits"),
        "{text}"
    );
    assert!(
        lines[2].contains("naydb settings DIR --keyspace default"),
        "{text}"
    );
    for (line, store) in lines[6..10]
        .iter()
        .zip(["no filter", " 4 bits", " 9 bits *", " 14 bits"])
    {
        assert!(line.contains(store), "{text}");
    }
    assert!(
        lines.len() < 40 && text.ends_with("add --details.\n"),
        "{text}"
    );
}

#[test]
fn no_filter_is_advised_where_none_can_save_a_read() {
    let report = json(&format!("{SWEEP} --levels 1 --miss-ratio 0"), "");
    assert_eq!(report["advice"][0]["filter"], "none");
}

#[test]
fn the_command_that_is_printed_applies_the_advice() {
    use naydb::FilterBits::{Average, Uniform};

    for (allocation, bits) in [("per-level", Average(9.5)), ("uniform", Uniform(9.5))] {
        let args = "sweep -n 100 --lookups 50 --filter bloom --bits-per-key 9.5 --miss-ratio 1";
        let report = json(&format!("{args} --allocation {allocation}"), "");
        let words = report["advice"][0]["command"].as_str().unwrap().split(' ');
        let dir = folder();
        let mut naydb = Command::new(env!("CARGO_BIN_EXE_naydb"));
        let output = naydb
            .args(words.skip(1))
            .current_dir(&dir)
            .output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
        let options = naydb::Db::open(dir.path().join("DIR")).unwrap().options();
        assert_eq!(
            (options.filter, options.filter_bits),
            (naydb::FilterKind::Bloom, bits)
        );
    }
}
