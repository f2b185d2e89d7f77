//! `explain`, `stats` and `inspect`, checked against each other.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::sandbox::Sandbox;

fn items(array: &Value) -> impl Iterator<Item = &Value> + Clone {
    array.as_array().unwrap().iter()
}

fn false_positive(sandbox: &Sandbox) -> String {
    let db = sandbox.open("db");
    let mut absent = (0..2999).map(|index| format!("k{:04}", 2 * index + 1));
    let fools_a_filter = |key: &String| {
        db.get(key).unwrap();
        db.stats().total().false_positives > 0
    };
    absent.find(fools_a_filter).unwrap()
}

#[test]
fn explain_counts_what_stats_counts_for_the_same_get() {
    let sandbox = Sandbox::with_tree();
    let mut outcomes = BTreeSet::new();
    for key in [
        "a",
        "k0006",
        "k0008",
        "k3000",
        "k3001",
        &false_positive(&sandbox),
    ] {
        sandbox.write("key.txt", key);
        let stats = &sandbox.json("stats db --keys key.txt")["keyspaces"][0];
        let counted = |name: &str| {
            items(&stats["levels"])
                .map(|level| level[name].as_u64().unwrap())
                .sum::<u64>()
        };

        let explanation = sandbox.json(&format!("explain db {key}"));
        let (in_memory, on_disk): (Vec<_>, Vec<_>) =
            items(&explanation["steps"]).partition(|step| step["place"]["kind"] == "memtable");
        let ended = |steps: &[&Value], outcome: &str| {
            steps
                .iter()
                .filter(|step| step["outcome"] == outcome)
                .count() as u64
        };
        let blocks = on_disk.iter().flat_map(|step| items(&step["blocks"]));
        let probes = on_disk.iter().filter(|step| !step["filter"].is_null());

        for (name, cost) in explanation["cost"].as_object().unwrap() {
            let in_memory = stats["memtable"][name].as_u64().unwrap_or(0);
            assert_eq!(*cost, in_memory + counted(name), "{key}: {name}");
        }
        assert_eq!(stats["lookups"], 1);
        assert_eq!(stats["found"] == 1, explanation["found"], "{key}");
        assert_eq!(stats["memtable"]["hits"], ended(&in_memory, "hit"), "{key}");
        assert_eq!(
            stats["memtable"]["filter_negatives"],
            ended(&in_memory, "filtered"),
            "{key}"
        );
        assert_eq!(
            counted("range_skips"),
            ended(&on_disk, "out_of_range"),
            "{key}"
        );
        assert_eq!(counted("filter_probes"), probes.count() as u64, "{key}");
        assert_eq!(
            counted("filter_negatives"),
            ended(&on_disk, "filtered"),
            "{key}"
        );
        assert_eq!(
            counted("false_positives"),
            ended(&on_disk, "false_positive"),
            "{key}"
        );
        assert_eq!(
            counted("hits"),
            ended(&on_disk, "hit") + ended(&on_disk, "tombstone"),
            "{key}"
        );
        assert_eq!(
            counted("blocks_read"),
            blocks.clone().count() as u64,
            "{key}"
        );
        assert_eq!(
            counted("bytes_read"),
            blocks
                .map(|block| block["bytes"].as_u64().unwrap())
                .sum::<u64>()
        );
        outcomes.extend(
            on_disk
                .iter()
                .map(|step| step["outcome"].as_str().unwrap().to_owned()),
        );
    }
    assert_eq!(
        Vec::from_iter(outcomes),
        [
            "false_positive",
            "filtered",
            "hit",
            "out_of_range",
            "tombstone"
        ]
    );
}

#[test]
fn the_bits_shown_follow_from_the_hash_shown() {
    let sandbox = Sandbox::with_tree();
    let explanation = sandbox.json("explain db k3000");
    let hash = u64::from_str_radix(explanation["hash"].as_str().unwrap(), 16).unwrap();
    let probes: Vec<_> = items(&explanation["steps"])
        .map(|step| &step["filter"])
        .filter(|probe| probe["block"].is_u64())
        .collect();
    assert_eq!(probes.len(), 4);
    for probe in probes {
        let blocks = u128::from(probe["blocks"].as_u64().unwrap());
        assert_eq!(probe["block"], ((u128::from(hash) * blocks) >> 64) as u64);
        for bit in items(&probe["bits"]) {
            assert_eq!(
                bit["bit"],
                hash % (1 << 48) % bit["partition_size"].as_u64().unwrap()
            );
        }
        assert_eq!(
            probe["maybe"],
            items(&probe["bits"]).all(|bit| bit["set"] == true)
        );
    }
}

#[test]
fn inspect_accounts_for_every_table_and_every_filter_bit() {
    let sandbox = Sandbox::with_tree();
    let tree = sandbox.json("inspect db");
    let entries: Vec<_> = items(&tree["tables"])
        .map(|table| &table["entries"])
        .collect();
    assert_eq!(entries, [1, 1000, 1000, 1000]);

    let oldest = &tree["tables"][3];
    let file = format!("db/{}", oldest["file"].as_str().unwrap());
    let layout = sandbox.json(&format!("inspect db {}", oldest["table"]));
    assert_eq!(layout, sandbox.json(&format!("inspect db {file}")));
    assert_eq!(
        [&layout["smallest_key"], &layout["largest_key"]],
        ["k0000", "k5994"]
    );
    let length = sandbox.path(&file).metadata().unwrap().len();
    let sections = items(&layout["sections"]).map(|section| section["bytes"].as_u64().unwrap());
    assert_eq!(sections.sum::<u64>(), length);
    let bits = items(&layout["partitions"]).map(|partition| partition["size"].as_u64().unwrap());
    assert_eq!(bits.sum::<u64>(), 512);
    sandbox.fails("inspect db 999", &["no table 999"]);
}
