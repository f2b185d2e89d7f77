//! Every command, argument, flag and named value.

use crate::sandbox::Sandbox;

const KEYSPACE: &str = "-k name, --keyspace name, -x, --hex";
const OUTPUT: &str = "--json, --csv, --report page.html";
const STORES: &str = "--keys file, -n 9, --count 9, --key-bytes 9, --value-bytes 9, \
    --key-shape random, --key-shape sequential, --key-shape url, --filter none,bloom,ohbf, \
    --bits-per-key 8,9.5, --allocation uniform,per-level, --miss-ratio 0,0.5, --threads 1,2, \
    --lookups 9, --seed 9, --dir dir";

/// Each command with its arguments, and the flags that it takes.
#[rustfmt::skip]
const COMMANDS: &[(&str, &[&str])] = &[
    ("get db key", &[KEYSPACE, "--json, --raw"]),
    ("put db key", &[KEYSPACE, "--json, value, -f file, --file file"]),
    ("delete db key", &[KEYSPACE, "--json"]),
    ("scan db", &[KEYSPACE, "--json, -p a, --prefix a, --from a, --to a, -r, --reverse",
        "-n 9, --limit 9, --keys-only"]),
    ("import db file", &[KEYSPACE, "--json, --skip-lines 9, --header, --no-header",
        "--format jsonl, --format csv, --format tsv, --format keys",
        "--key-column 1, --key-column name, --value-column 2, --value-column name",
        "-d ;, --delimiter ;, --comment #, --no-quotes, --ragged, --trim"]),
    ("export db", &[KEYSPACE, "--json"]),
    ("explain db key", &[KEYSPACE, "--json"]),
    ("stats db", &[KEYSPACE, "--json, --keys file"]),
    ("inspect db", &[KEYSPACE, "--json, 7"]),
    ("verify db", &["--json"]),
    ("compact db", &["--json, -k name, --keyspace name"]),
    ("checkpoint db new", &["--json"]),
    ("repair db new", &["--json, -x, --hex"]),
    ("bench", &[STORES, OUTPUT, "--trace file"]),
    ("bench sweep", &[STORES, OUTPUT]),
    ("bench ycsb", &[STORES, OUTPUT, "--workload A,B,C,D,E,F, --write-rate 9"]),
    ("bench filters", &[OUTPUT, "-n 9, --count 9, --large-count 9, --chain-count 9",
        "--bits-per-key 9.5, --lookups 9, --threads 2, --seed 9"]),
    ("completions", &["bash, elvish, fish, powershell, zsh"]),
];

/// Arguments are parsed from the left, so `--help` is reached only if all before it were taken,
/// and the command itself does not run.
#[test]
fn every_flag_is_still_taken() {
    let sandbox = Sandbox::new();
    for (command, flags) in COMMANDS {
        for flag in flags.iter().flat_map(|flags| flags.split(", ")) {
            let help = sandbox.ok(&format!("{command} {flag} --help"));
            assert!(help.contains("Usage: naydb"), "{command} {flag}");
        }
    }
    for flag in ["-h", "help get", "-V", "--version"] {
        assert!(sandbox.ok(flag).contains("naydb"), "{flag}");
    }
    for wrong in ["--no-such-flag", "--filter no-such-filter", "--seed"] {
        sandbox.fails(&format!("bench {wrong} --help"), &["error"]);
    }
}
