//! Constants, macros, attributes and patterns are suspects, and lone braces are not.

use crate::project::{Output, Project};

const RATES: &str = r#"
const RATES: [u32; 3] = [5, 10, 20];
const UNUSED: u32 = 7;

pub fn rate(band: usize) -> u32 {
    if band == 2 { RATES[band] } else { 0 }
}

pub fn label(band: usize) -> String {
    format!("{}%", rate(band))
}

#[test] fn low() { assert_eq!(label(0), "0%"); }
#[test] fn top() { assert_eq!(label(2), "20%"); }
"#;

/// Each ranked place as "function: the text of its lines".
fn suspects(project: &Project, output: &Output) -> Vec<String> {
    let json = output.json();
    let describe = |place: &serde_json::Value| {
        let text = project.read(place["file"].as_str().unwrap());
        let numbers = place["lines"].as_array().unwrap().iter();
        let lines = numbers.map(|number| {
            text.lines()
                .nth(number.as_u64().unwrap() as usize - 1)
                .unwrap()
                .trim()
        });
        format!(
            "{}: {}",
            place["function"].as_str().unwrap(),
            Vec::from_iter(lines).join(" ")
        )
    };
    json["ranking"]
        .as_array()
        .unwrap()
        .iter()
        .map(describe)
        .collect()
}

#[test]
fn a_changed_constant_comes_before_an_innocent_change_to_code() {
    let project = Project::library(RATES);
    project.commit();
    let tidied = "let percent = rate(band);\n    format!(\"{percent}%\")";
    let changed = RATES
        .replace("20]", "200]")
        .replace("format!(\"{}%\", rate(band))", tidied);
    project.write("src/lib.rs", changed);
    for flags in [&["--lib"][..], &["--lib", "--probe"]] {
        let output = project.faultloc_json(flags).expect_code(100);
        assert_eq!(
            suspects(&project, &output)[0],
            "RATES: const RATES: [u32; 3] = [5, 10, 200];"
        );
        assert_eq!(output.rank_of(&project, "src/lib.rs", "UNUSED"), None);
    }
    let by_formula = project.faultloc(&["report", "--formula", "ochiai", "--format", "json"]);
    assert_eq!(
        by_formula.rank_of(&project, "src/lib.rs", "const RATES"),
        None
    );
}

#[test]
fn what_a_failing_test_used_is_ranked_wherever_it_is_declared() {
    let rows = Vec::from_iter((0..400).map(|row| format!("    {row},\n")));
    let table = format!(
        "pub const SIZE: usize = 400;\npub static TABLE: [u32; SIZE] = [\n{}];\n",
        rows.concat()
    );
    let project = Project::with_files(&[
        (".gitignore", "key.rs"),
        ("src/key.rs", "pub const KEY: &str = \"opensesame7\";"),
        ("src/table.rs", &table),
        (
            "src/lib.rs",
            "mod key;
            mod table;
            macro_rules! twice {
                ($value:expr) => { $value * 2 };
            }
            #[derive(Default)]
            pub enum Kind {
                Small,
                #[default]
                Large,
                Huge,
            }
            pub fn size(kind: Kind) -> u32 {
                let row = match kind {
                    Kind::Small
                    | Kind::Huge => 0,
                    Kind::Large => 300,
                };
                let mut size = twice!(table::TABLE[row]);
                if key::KEY.is_empty() {
                    size = 0;
                }
                size
            }
            #[test] fn large() { assert_eq!(size(Kind::default()), 600); }",
        ),
    ]);
    project.commit();
    project.write("src/table.rs", table.replace(" 300,", " 3000,"));
    let output = project
        .faultloc_json(&["--lib", "--save", "target/saved.run"])
        .expect_code(100);
    let mut found = suspects(&project, &output);
    assert_eq!(found[0], "TABLE: 299, 3000, 301, 302, 303,");
    assert!(
        found.iter().all(|suspect| !suspect.ends_with(": }")),
        "{found:?}"
    );
    found.retain(|suspect| !suspect.starts_with("demo::size") || suspect.contains("Small"));
    found.sort();
    assert_eq!(
        found,
        [
            "Kind::Large: #[default] Large,",
            "SIZE: pub const SIZE: usize = 400;",
            "TABLE: 299, 3000, 301, 302, 303,",
            "TABLE: pub static TABLE: [u32; SIZE] = [ 0, 1, 2, 3,",
            "demo::size: Kind::Small | Kind::Huge => 0,",
            "twice!: macro_rules! twice { ($value:expr) => { $value * 2 }; }",
        ]
    );
    let saved = cargo_faultloc::internals::load_run(&project.root.join("target/saved.run"));
    assert!(!format!("{saved:?}").contains("opensesame7"));
}

#[test]
fn a_constant_that_only_a_test_reads_is_a_suspect_unless_it_is_the_tests_own() {
    let project = Project::with_files(&[
        (
            "src/lib.rs",
            "pub const DAYS: u32 = 8;\n#[test] fn week() { assert_eq!(DAYS, 7); }",
        ),
        (
            "tests/year.rs",
            "const WEEKS: u32 = 52;\n#[test] fn year() { assert_eq!(demo::DAYS * WEEKS, 364); }",
        ),
    ]);
    let output = project.faultloc_json(&["--tests"]).expect_code(100);
    assert_eq!(
        suspects(&project, &output),
        ["DAYS: pub const DAYS: u32 = 8;"]
    );
}
