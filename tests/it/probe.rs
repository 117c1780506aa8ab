//! `--probe`, through the real binary.

use serde_json::Value;

use crate::project::{Output, Project, manifest, member};

/// A budget that no busy machine uses up.
const PROBE: [&str; 5] = ["--probe", "--probe-budget", "600", "--format", "json"];

pub fn probe(project: &Project, more: &[&str]) -> Output {
    let output = project.faultloc(&[&PROBE, more].concat()).expect_code(100);
    assert_eq!(output.json()["warnings"], Value::Array(Vec::new()));
    output
}

/// The lines that the lead removes and adds, without their indentation.
pub fn lead(output: &Output) -> Vec<String> {
    let json = output.json();
    let diff = json["probe"]["lead"]["diff"].as_str().unwrap_or_default();
    let changed = diff
        .lines()
        .filter(|line| line.starts_with(['-', '+']) && !line[1..].starts_with(['-', '+']));
    changed
        .map(|line| format!("{} {}", &line[..1], line[1..].trim()))
        .collect()
}

#[test]
fn a_lead_applies_and_turns_cargo_test_green() {
    let project = Project::copy("calendar");
    project.git(&["init", "-q"]);
    project.cargo(&["test", "--lib", "--no-run"]).expect_code(0);
    let before = project.files();
    let output = probe(&project, &[]);
    assert_eq!(lead(&output), ["- year % 400 != 0", "+ year % 400 == 0"]);
    assert_eq!(project.files(), before);
    let rebuild = project.cargo(&["test", "--lib", "--no-run"]).stderr;
    assert!(!rebuild.contains("Compiling"), "{rebuild}");

    let report = project.faultloc(&["report"]).stdout;
    assert!(
        report.contains("lead: this change makes 2 failing tests pass"),
        "{report}"
    );
    assert!(report.contains("  | +        year % 400 == 0"), "{report}");
    let markdown = project.faultloc(&["report", "--format", "markdown"]).stdout;
    assert!(markdown.contains("```diff\n--- a/src/lib.rs"), "{markdown}");

    project.write(
        "lead.diff",
        output.json()["probe"]["lead"]["diff"].as_str().unwrap(),
    );
    project.git(&["apply", "lead.diff"]);
    project.cargo(&["test"]).expect_code(0);
}

/// Both tests run every block, so coverage can tell none from another.
const POSTAGE: &str = "
pub fn postage(grams: u32, zone: u32) -> u32 {
    base(zone) * zone_factor(zone) + surcharge(grams)
}
fn base(zone: u32) -> u32 {
    (100 + zone * 10).min(150)
}
fn zone_factor(zone: u32) -> u32 {
    zone / 4 + 1
}
fn surcharge(grams: u32) -> u32 {
    u32::from(grams > 500) * 37 // FAULT
}
#[test] fn a() { assert_eq!(postage(20, 1), 110); }
#[test] fn b() { assert_eq!(postage(900, 5), 337); }
#[test] fn c() { assert_eq!(postage(500, 2), 157); }
";

#[test]
fn experiments_put_first_a_fault_that_coverage_cannot_single_out() {
    let project = Project::with_files(&[("src/lib.rs", POSTAGE)]);
    let passive = project
        .faultloc(&["--lib", "--save", "target/red.run"])
        .stdout;
    assert!(passive.contains("add --probe"), "{passive}");

    let output = probe(&project, &["--probe-run", "target/red.run"]);
    assert_eq!(output.rank_of(&project, "src/lib.rs", "FAULT"), Some(1));
    assert!(lead(&output)[1].contains("grams >= 500"));
    let reason = output.json()["ranking"][0]["reasons"][0].to_string();
    assert!(
        reason.contains(
            "`grams > 500` to `grams >= 500` on line 12 cures 1 of 1 failure and breaks none"
        ),
        "{reason}"
    );
    assert!(!project.faultloc(&["report"]).stdout.contains("add --probe"));

    project.write("src/lib.rs", POSTAGE.replace("37", "38"));
    let stale = project
        .faultloc(&["--probe", "--probe-run", "target/red.run"])
        .stdout;
    assert!(
        stale.contains("`src/lib.rs` has changed since the tests ran"),
        "{stale}"
    );
}

#[test]
fn each_cause_gets_a_lead_that_says_what_it_cures() {
    let project = Project::library(
        "pub fn is_adult(age: u32) -> bool {
    age > 18
}
pub fn fee(days: u32) -> u32 {
    days + 5
}
#[test] fn child() { assert!(!is_adult(17) && is_adult(19)); }
#[test] fn eighteen() { assert!(is_adult(18)); }
#[test] fn fee_7() { assert_eq!(fee(7), 2); }
#[test] fn fee_9() { assert_eq!(fee(9), 4); }
#[test] fn fee_of_a_month() { assert_eq!(fee(30), 20); }
#[test] fn positive() { assert!(fee(6) > 0); }
",
    );
    let json = probe(&project, &["--lib"]).json();
    assert_eq!(json["probe"]["lead"], Value::Null);
    let leads = json["probe"]["partial_leads"].as_array().unwrap();
    let cured = Vec::from_iter(leads.iter().map(|lead| lead["cured"].to_string()));
    assert_eq!(cured, [r#"["fee_7","fee_9"]"#, r#"["eighteen"]"#]);

    let report = project.faultloc(&["report", "--failing", "fee"]).stdout;
    let claim = "partial lead: this change makes 2 of 4 failing tests pass (fee_7, fee_9)";
    assert!(
        report.contains(claim) && report.contains("+    days - 5"),
        "{report}"
    );
    assert_eq!(report.matches("partial lead").count(), 1);
}

#[test]
fn awkward_code_is_probed_and_the_tree_is_left_alone() {
    let library = "\u{feff}#![no_std]
#![forbid(unsafe_code)]
#![deny(warnings)]
extern crate alloc;
use alloc::vec::Vec;
const fn first() -> u32 { 1 + 0 }
const FIRST: u32 = first();
macro_rules! counter {
    ($name:ident, $kind:ty) => {
        pub fn $name(limit: $kind, label: &str) -> Vec<$kind> {
            let (mut all, mut next) = (Vec::with_capacity(label.len()), FIRST);
            while next < limit {
                all.push(next);
                next += 1;
            }
            all
        }
    };
}
counter!(count, u32);
"
    .replace('\n', "\r\n");
    // It records what it saw beside the sources, by both of the ways that tests find them.
    let tests = r#"extern crate demo;
#[test] fn none() { assert!(demo::count(0, "").is_empty()); }
#[test] fn three() {
    let seen = format!("{:?}", demo::count(3, "é"));
    std::fs::write("seen.txt", &seen).unwrap();
    std::fs::write(concat!(env!("CARGO_MANIFEST_DIR"), "/seen.txt"), &seen).unwrap();
    assert_eq!(seen, include_str!("../expected.txt"));
}"#;
    let project = Project::with_files(&[
        ("Cargo.toml", &manifest("").replace("2021", "2015")),
        ("src/lib.rs", &library),
        ("tests/it.rs", tests),
        ("expected.txt", "[1, 2, 3]"),
    ]);
    project
        .faultloc(&["--test", "it", "--save", "target/red.run"])
        .expect_code(100);
    project.write("seen.txt", "the user's");
    let before = project.files();
    let output = probe(&project, &["--probe-run", "target/red.run"]);
    assert_eq!(
        lead(&output),
        ["- while next < limit {", "+ while next <= limit {"]
    );
    assert_eq!(project.files(), before);
}

#[cfg(unix)]
#[test]
fn no_change_reaches_the_user_through_a_link() {
    let project = Project::with_files(&[("code/lib.rs", POSTAGE)]);
    std::os::unix::fs::symlink(project.root.join("code"), project.root.join("src")).unwrap();
    project.cargo(&["generate-lockfile"]).expect_code(0);
    let before = project.files();
    assert!(!lead(&probe(&project, &["--lib"])).is_empty());
    assert_eq!(project.files(), before);
}

#[test]
fn the_fewest_hunks_are_undone() {
    let source = |tax: &str, fee: &str, net: &str, label: &str| {
        format!(
            "const TAX: &str = \"{tax}\";\n\
             pub fn label() -> String {{\n    {label}\n}}\n\
             fn fee() -> &'static str {{\n    \"{fee}\"\n}}\n\
             pub fn bill() -> String {{\n    let net = \"{net}\";\n    label();\n    [net, fee(), TAX].concat()\n}}\n\
             #[test] fn bills() {{ assert_eq!(bill(), \"nft\"); }}\n\
             #[test] fn labels() {{ assert_eq!(label(), \"l\"); }}\n"
        )
    };
    let project = Project::with_files(&[("src/lib.rs", &source("t", "f", "n", "\"l\".into()"))]);
    project.git(&["init", "-q"]);
    project.git(&["add", "."]);
    project.git(&["commit", "-qm", "Start"]);
    let innocent = "String::from(\"l\")";

    project.write("src/lib.rs", source("t", "F", "N", innocent));
    let in_two_functions = probe(&project, &["--lib"]);
    assert_eq!(
        lead(&in_two_functions),
        [
            "- \"F\"",
            "+ \"f\"",
            "- let net = \"N\";",
            "+ let net = \"n\";"
        ]
    );

    project.write("src/lib.rs", source("T", "f", "n", innocent));
    let in_a_constant = probe(&project, &["--lib"]);
    assert_eq!(
        lead(&in_a_constant),
        ["- const TAX: &str = \"T\";", "+ const TAX: &str = \"t\";"]
    );
    assert_eq!(project.git(&["diff", "--cached", "--name-only"]), "");
}

#[test]
fn doctests_are_probed_and_can_refute_a_lead() {
    let library = |example: &str, test: &str| {
        format!(
            "/// ```\n/// {example}\n/// ```\npub fn is_open() -> bool {{\n    false\n}}\n{test}"
        )
    };
    let project = Project::with_files(&[("src/lib.rs", &library("assert!(demo::is_open());", ""))]);
    assert_eq!(lead(&probe(&project, &[])), ["- false", "+ true"]);

    project.write(
        "src/lib.rs",
        library(
            "assert!(!demo::is_open());",
            "#[test] fn t() { assert!(is_open()) }",
        ),
    );
    let output = probe(&project, &[]);
    assert_eq!(output.json()["probe"]["lead"], Value::Null);
    assert!(output.json()["probe"]["experiments"].as_u64() > Some(0));
}

#[test]
fn its_builds_are_incremental_even_if_the_user_s_are_not() {
    let project = Project::library(POSTAGE);
    probe(&project, &["--lib"]);
    let entries = walkdir::WalkDir::new(project.root.join("target"));
    let caches = entries
        .into_iter()
        .flatten()
        .map(walkdir::DirEntry::into_path);
    let caches = Vec::from_iter(caches.filter(|path| path.ends_with("query-cache.bin")));
    let ours = project.root.join("target/faultloc/probe");
    assert!(!caches.is_empty() && caches.iter().all(|path| path.starts_with(&ours)));
}

#[test]
fn a_spent_budget_still_gives_the_ranking() {
    let project = Project::with_files(&[("src/lib.rs", POSTAGE)]);
    let output = project
        .faultloc(&["--lib", "--probe", "--probe-budget", "0.001"])
        .expect_code(100);
    assert!(
        output.stdout.contains("raise `--probe-budget`"),
        "{}",
        output.stdout
    );
    assert!(output.stdout.contains("#1"));
    project.faultloc(&["--probe-budget", "5"]).expect_code(2);
}

#[cfg(unix)]
#[test]
fn ctrl_c_prints_what_is_known() {
    use std::io::{BufRead, BufReader};
    use std::process::Stdio;

    let project = Project::library(POSTAGE);
    let mut command = project.faultloc_command(&[&PROBE[..], &["--lib"]].concat());
    let mut child = command
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut status_lines = BufReader::new(child.stderr.take().unwrap()).lines();
    status_lines.find(|line| line.as_ref().unwrap().contains("Probing"));
    Output::of(
        project
            .command("kill")
            .args(["-INT", &child.id().to_string()]),
    )
    .expect_code(0);
    let output = Output::from(child.wait_with_output().unwrap()).expect_code(100);
    assert!(
        output.json()["warnings"]
            .to_string()
            .contains("the probe was stopped")
    );
    assert!(output.rank_of(&project, "src/lib.rs", "FAULT").is_some());
}

#[test]
fn a_mistake_in_the_flags_does_not_cost_the_run() {
    let project = Project::library(POSTAGE);
    project
        .faultloc(&["--lib", "--probe", "--failing", "typo"])
        .expect_code(2);
    project.faultloc(&["report"]).expect_code(100);
}

#[test]
fn files_outside_a_workspace_without_git_can_be_read() {
    if !cargo_faultloc::internals::can_restrict_writes() {
        return;
    }
    let source = r#"pub fn price() -> u32 {
        units::kilos(include_str!("../../data/weight").parse().unwrap()) - 1
    }
    #[test] fn prices() { assert_eq!(price().to_string(), std::fs::read_to_string("../data/price").unwrap()) }"#;
    let project = Project::with_files(&[
        (
            "Cargo.toml",
            &manifest("[dependencies]\nunits.path = '../units'"),
        ),
        ("../units/Cargo.toml", &member("units", "")),
        (
            "../units/src/lib.rs",
            "pub fn kilos(count: u32) -> u32 { count * 1000 }",
        ),
        ("../data/weight", "3"),
        ("../data/price", "3001"),
        ("src/lib.rs", source),
    ]);
    assert!(lead(&probe(&project, &["--lib"]))[1].ends_with("+ 1"));
}

#[test]
fn the_build_runs_no_altered_code() {
    let writes_table = r#"fn main() {
        println!("cargo:rerun-if-changed=build.rs");
        std::fs::write("table.txt", calc::size().to_string()).unwrap();
    }"#;
    let size = |size| format!("pub const fn size() -> u32 {{\n    {size}\n}}\n");
    let dependencies =
        "[dependencies]\ncalc.path = 'calc'\n[build-dependencies]\ncalc.path = 'calc'";
    let project = Project::with_files(&[
        ("Cargo.toml", &manifest(dependencies)),
        ("build.rs", writes_table),
        ("calc/Cargo.toml", &member("calc", "")),
        ("calc/src/lib.rs", &size(10)),
        (
            "src/lib.rs",
            "/// ```\n/// assert_eq!(demo::half(), 5);\n/// ```\npub fn half() -> u32 { calc::size() / 2 }",
        ),
    ]);
    project.commit();
    project.write("calc/src/lib.rs", size(12));
    assert_eq!(lead(&probe(&project, &[])), ["- 12", "+ 10"]);
    assert_eq!(project.read("table.txt"), "12");
}

#[test]
fn a_probe_adds_to_the_saved_run_and_changes_nothing_in_it() {
    let project = Project::copy("assorted");
    let selection = ["--lib", "invoice"];
    let faultloc = |flags: &[&str]| {
        project
            .faultloc_json(&[flags, &selection].concat())
            .expect_code(100)
    };
    let before = faultloc(&["--save", "a.run"]);
    let after = faultloc(&["--probe", "--probe-run", "a.run", "--save", "b.run"]);
    let shown =
        |output: &crate::project::Output| output.json()["ranking"].as_array().unwrap().len();
    assert_eq!(
        shown(&after),
        shown(&before) + 1,
        "the long block is divided"
    );
    let load = |name| cargo_faultloc::internals::load_run(&project.root.join(name)).unwrap();
    let mut probed = load("b.run");
    assert!(probed.probe.take().is_some());
    assert_eq!(probed, load("a.run"));
}
