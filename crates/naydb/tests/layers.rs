//! Holds the store's imports to one direction.

use std::fs;
use std::path::{Path, PathBuf};

/// The names of the `mod` items in `text`, in groups that blank lines separate.
fn module_groups(text: &str) -> Vec<Vec<&str>> {
    let names = |group| {
        let items = str::lines(group).filter(|line| !line.starts_with("//"));
        let names = items.filter_map(|line| line.split_once("mod ")?.1.strip_suffix(';'));
        names.collect::<Vec<_>>()
    };
    let groups = text.split("\n\n").map(names);
    groups.filter(|group| !group.is_empty()).collect()
}

/// The files of the module whose root is `path` with `.rs` added.
fn files_of(path: &Path) -> Vec<PathBuf> {
    let mut files = vec![path.with_extension("rs")];
    for entry in fs::read_dir(path).into_iter().flatten() {
        let path = entry.unwrap().path();
        if path.extension().is_some() {
            files.extend(files_of(&path.with_extension("")));
        }
    }
    files
}

/// The first name of each path that starts with `prefix`, outside comments.
fn imports(file: &Path, prefix: &str) -> Vec<String> {
    let text = fs::read_to_string(file).unwrap();
    let lines = text
        .lines()
        .filter(|line| !line.trim_start().starts_with("//"));
    let code = lines.collect::<Vec<_>>().join(" ");
    let is_name = |letter: char| letter.is_alphanumeric() || letter == '_';
    let mut names = Vec::new();
    for rest in code.split(prefix).skip(1) {
        let list = rest
            .strip_prefix('{')
            .and_then(|list| list.split(';').next());
        for path in list.map_or(vec![rest], |list| list.split(',').collect()) {
            names.push(
                path.trim_start()
                    .chars()
                    .take_while(|&it| is_name(it))
                    .collect(),
            );
        }
    }
    names
}

/// Checks the modules that `root` lists, which are in `dir`, and returns how many imports it saw.
fn check_order(root: &Path, dir: &Path, prefix: &str) -> usize {
    let text = fs::read_to_string(root).unwrap();
    let groups = module_groups(&text);
    let mut seen = 0;
    for (rank, group) in groups.iter().enumerate() {
        for module in group {
            for file in files_of(&dir.join(module)) {
                let mut names = imports(&file, prefix);
                if file.parent() == Some(dir) {
                    names.extend(imports(&file, "super::"));
                }
                for name in names.iter().filter(|name| name != module) {
                    let is_later = groups[rank..].concat().contains(&name.as_str());
                    assert!(!is_later, "{} imports {name}", file.display());
                    seen += 1;
                }
            }
        }
    }
    seen
}

#[test]
fn a_layer_imports_only_from_those_listed_before_it() {
    let src = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let layers = fs::read_to_string(src.join("lib.rs")).unwrap();
    assert_eq!(
        module_groups(&layers).concat().join(" "),
        "sync base structures fs wal memtable table tree read engine tools api unstable"
    );
    assert!(check_order(&src.join("lib.rs"), &src, "crate::") > 300);
}

#[test]
fn a_part_of_the_engine_imports_only_from_those_listed_before_it() {
    let engine = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/engine");
    assert!(check_order(&engine.with_extension("rs"), &engine, "crate::engine::") > 50);
}
