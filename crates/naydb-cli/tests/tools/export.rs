//! `import` reads back what `export` writes.

use std::fs::File;

use crate::sandbox::Sandbox;

#[test]
fn export_and_import_keep_every_byte_of_every_keyspace() {
    let sandbox = Sandbox::new();
    let names = ["default", "users", "na\"me é"];
    let pieces: [&[u8]; 12] = [
        b"a",
        b" ",
        b"\"",
        b"\\",
        b"\r",
        b"\n",
        b"\0",
        b"\xff",
        b"\x7f",
        "é🦀".as_bytes(),
        "\u{feff}".as_bytes(),
        "\u{2028}\u{fffd}".as_bytes(),
    ];
    let mut random = fastrand::Rng::with_seed(1);
    let mut bytes = || -> Vec<u8> {
        (0..random.usize(..5))
            .flat_map(|_| pieces[random.usize(..12)].to_vec())
            .collect()
    };
    let contents = |dir| {
        let db = sandbox.open(dir);
        names.map(|name| {
            let entries = db
                .existing_keyspace(name)
                .unwrap()
                .iter()
                .map(Result::unwrap);
            entries
                .map(|(key, value)| (key.to_vec(), value.to_vec()))
                .collect::<Vec<_>>()
        })
    };
    for name in names {
        let keyspace = sandbox.open("db").keyspace(name).unwrap();
        (0..1000).for_each(|_| keyspace.put(bytes(), bytes()).unwrap());
        keyspace
            .put(vec![0xfe; naydb::MAX_KEY_BYTES], vec![b'\n'; 300_000])
            .unwrap();
    }
    for (copy, options) in [("copy", ""), ("hex-copy", "--hex")] {
        sandbox.write("dump", sandbox.ok(&format!("export db {options}")));
        let dump = File::open(sandbox.path("dump")).unwrap();
        assert!(
            sandbox
                .command(&format!("import {copy} -"))
                .stdin(dump)
                .output()
                .unwrap()
                .status
                .success()
        );
        assert!(contents(copy) == contents("db"));
    }

    sandbox.write("users", sandbox.ok("export db -k users"));
    sandbox.ok("import other users -k people");
    assert_eq!(
        sandbox.ok("scan other -k people"),
        sandbox.ok("scan db -k users")
    );
}
