//! Holds the source to the rules in `docs/architecture.md`.

use std::path::Path;

use walkdir::WalkDir;

fn read(path: &str) -> String {
    fs_err::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(path)).unwrap()
}

/// The top-level modules, in the order in which `lib.rs` declares them.
fn modules() -> Vec<String> {
    let declared = |line: &str| Some(line.strip_prefix("mod ")?.strip_suffix(';')?.to_owned());
    read("src/lib.rs").lines().filter_map(declared).collect()
}

fn source_of(module: &str) -> String {
    let path = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("src")
        .join(module);
    let entries = [path.with_extension("rs"), path]
        .into_iter()
        .flat_map(WalkDir::new)
        .flatten();
    let files = entries.filter(|entry| entry.path().extension() == Some("rs".as_ref()));
    files
        .map(|file| fs_err::read_to_string(file.path()).unwrap())
        .collect()
}

#[test]
fn the_page_lists_the_modules_in_their_order() {
    let page = read("docs/architecture.md");
    let page = page.split("## Invariants").next().unwrap();
    let listed = page
        .lines()
        .filter_map(|line| line.strip_prefix("| `")?.split('`').next());
    assert_eq!(Vec::from_iter(listed), modules());
}

#[test]
fn a_module_imports_only_from_earlier_ones() {
    let modules = modules();
    for (index, module) in modules.iter().enumerate() {
        let source = source_of(module);
        assert!(!source.is_empty(), "{module}");
        let code = source
            .lines()
            .filter(|line| !line.trim_start().starts_with("//"));
        for paths in code.filter_map(|line| Some(line.split_once("crate::")?.1)) {
            let firsts: Vec<_> = match paths.strip_prefix('{') {
                Some(list) => list.split([',', ' ', '}']).collect(),
                None => paths.split([':', ';']).take(1).collect(),
            };
            let later = &modules[index + 1..];
            assert!(
                later.iter().all(|later| !firsts.contains(&&**later)),
                "{module} uses {paths}"
            );
        }
    }
}

#[test]
fn libraries_stay_in_their_modules() {
    for (library, home) in [("clap::", "cli"), ("ra_ap_", "source")] {
        let mut users = modules();
        users.retain(|module| source_of(module).contains(library));
        assert_eq!(users, [home]);
    }
}
